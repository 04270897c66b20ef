//! The narrowest protobuf type that holds all the sampled values of an attribute.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use leadkey_schema::types::{Integer, Proto, Scalar, Storage, TimeFormat};
use leadkey_store::{Item, Kind, Text, Value};

pub const DATE: &str = "%Y-%m-%d";
const TIME_FORMATS: [&str; 8] = [
    DATE,
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%dT%H:%M:%S%.3f",
    "%Y-%m-%dT%H:%M:%S%.3fZ",
    "%Y-%m-%dT%H:%M:%S%.6f",
    "%Y-%m-%dT%H:%M:%S%.6fZ",
    "%Y-%m-%d %H:%M:%S",
];
/// Maps below this are free-form data.
const DEEPEST_MESSAGE: usize = 4;
/// With more names than this, a map's names are data.
const MOST_FIELDS: usize = 40;

#[derive(Clone, PartialEq)]
pub enum Shape {
    Text,
    /// Text in this format.
    Time(&'static str),
    Integer,
    Decimal,
    Bool,
    Bytes,
    Set(Box<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>),
    Message(Vec<(Text, Shape)>),
    /// Free-form data of this type, or of any.
    Free(Option<Kind>),
}

impl Shape {
    pub fn of(values: &[&Value]) -> Self {
        Self::at(values, 0)
    }

    /// For an attribute that is declared, and that no item has.
    pub fn of_kind(kind: Kind) -> Self {
        match kind {
            Kind::S => Self::Text,
            Kind::N => Self::Decimal,
            Kind::B => Self::Bytes,
            Kind::Bool => Self::Bool,
            Kind::Ss => Self::Set(Self::Text.into()),
            Kind::Ns => Self::Set(Self::Decimal.into()),
            Kind::Bs => Self::Set(Self::Bytes.into()),
            Kind::L | Kind::M => Self::Free(Some(kind)),
            Kind::Null => Self::Free(None),
        }
    }

    fn at(values: &[&Value], depth: usize) -> Self {
        let values = Vec::from_iter(values.iter().copied().filter(|value| **value != Value::Null));
        let Some(kind) =
            values.first().map(|first| first.kind()).filter(|kind| values.iter().all(|it| it.kind() == *kind))
        else {
            return Self::Free(None);
        };
        let is_whole = |value: &Value| value.as_number().and_then(|number| Integer::Int64.fit(number)).is_some();
        match kind {
            Kind::S => time_format(&values).map_or(Self::Text, Self::Time),
            Kind::N if values.iter().all(|value| is_whole(value)) => Self::Integer,
            Kind::Ns if values.iter().all(|set| leadkey_schema::types::members(set).iter().all(is_whole)) => {
                Self::Set(Self::Integer.into())
            }
            Kind::L if depth < DEEPEST_MESSAGE => {
                let lists =
                    values.iter().filter_map(|value| if let Value::L(list) = value { Some(list) } else { None });
                Self::element(&Vec::from_iter(lists.flatten()), depth).map_or(Self::Free(Some(kind)), Self::List)
            }
            Kind::M if depth < DEEPEST_MESSAGE => Self::of_maps(
                values.iter().filter_map(|value| if let Value::M(map) = value { Some(map) } else { None }),
                depth,
            ),
            _ => Self::of_kind(kind),
        }
    }

    /// Protobuf has no list or map of lists or maps, nor a null in one.
    fn element(values: &[&Value], depth: usize) -> Option<Box<Self>> {
        let shape = Self::at(values, depth + 1);
        let fits = !matches!(shape, Self::Set(_) | Self::List(_) | Self::Map(_) | Self::Free(None))
            && !values.contains(&&Value::Null);
        fits.then(|| shape.into())
    }

    fn of_maps<'a>(maps: impl Iterator<Item = &'a Item>, depth: usize) -> Self {
        let members = by_name(maps);
        let is_data = |name: &&&Text| {
            name.is_empty()
                || name.contains('@')
                || name.bytes().filter(u8::is_ascii_digit).count() > 1
                || !name.contains(char::is_alphabetic)
        };
        if (1..=MOST_FIELDS).contains(&members.len()) && !members.keys().any(|name| is_data(&name)) {
            return Self::Message(
                members.into_iter().map(|(name, values)| (name.clone(), Self::at(&values, depth + 1))).collect(),
            );
        }
        let element = Self::element(&Vec::from_iter(members.values().flatten().copied()), depth);
        match element {
            Some(element) if members.keys().all(|name| !name.is_empty()) => Self::Map(element),
            _ => Self::Free(Some(Kind::M)),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Time(_))
    }
}

/// Each attribute's values.
pub fn by_name<'a>(items: impl Iterator<Item = &'a Item>) -> BTreeMap<&'a Text, Vec<&'a Value>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    items.flat_map(Item::iter).for_each(|(name, value)| values.entry(name).or_default().push(value));
    values
}

/// The format in which every value reads, and is written back the same.
fn time_format(values: &[&Value]) -> Option<&'static str> {
    static TIMES: LazyLock<Vec<(&str, Scalar)>> = LazyLock::new(|| {
        let stored = |format| {
            Some(Scalar {
                storage: Storage::Formatted(Arc::new(TimeFormat::new(format)?)),
                ..Scalar::plain(Proto::Timestamp)
            })
        };
        TIME_FORMATS.into_iter().filter_map(|format| Some((format, stored(format)?))).collect()
    });
    let survives = |scalar: &Scalar, value: &Value| {
        scalar.load(value).and_then(|time| scalar.store(time.into_owned())).is_ok_and(|again| again == *value)
    };
    TIMES.iter().find(|(_, scalar)| values.iter().all(|value| survives(scalar, value))).map(|(format, _)| *format)
}
