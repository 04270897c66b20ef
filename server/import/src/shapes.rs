//! The narrowest protobuf type that holds all the sampled values of an attribute.

use std::collections::BTreeMap;

use leadkey_schema::types::Integer;
use leadkey_store::{Item, Kind, Text, Value};

use super::blanks::Blanks;
use super::times::{self, Epoch};

/// Maps below this are free-form data.
const DEEPEST_MESSAGE: usize = 4;
/// With more names than this, a map's names are data.
const MOST_FIELDS: usize = 40;

#[derive(Clone, PartialEq)]
pub enum Shape {
    Text,
    /// Text in this format.
    Time(&'static str),
    /// A time as a number.
    Epoch(Epoch),
    Integer,
    Decimal,
    Bool,
    /// A boolean as 1 or 0.
    Flag,
    Bytes,
    Set(Box<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>),
    Message(Vec<Member>),
    /// Free-form data of this type, or of any.
    Free(Option<Kind>),
    /// The same, as JSON text.
    Json(Option<Kind>),
}

/// A field of a nested message.
#[derive(Clone, PartialEq)]
pub struct Member {
    pub attribute: Text,
    pub shape: Shape,
    pub blanks: Blanks,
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
            Kind::S => times::exact_format(&values).map_or(Self::Text, Self::Time),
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
        let maps = Vec::from_iter(maps);
        let members = by_name(maps.iter().copied());
        let is_data = |name: &&&Text| {
            name.is_empty()
                || name.contains('@')
                || name.bytes().filter(u8::is_ascii_digit).count() > 1
                || !name.contains(char::is_alphabetic)
        };
        let element = || Self::element(&Vec::from_iter(members.values().flatten().copied()), depth);
        // The maps of a message have most of their names in common, and are seldom empty.
        let held: usize = members.values().map(Vec::len).sum();
        let is_scattered = maps.iter().any(|map| map.is_empty()) || 3 * held < members.len() * maps.len();
        let is_map = members.keys().any(|name| is_data(&name)) || (is_scattered && element().is_some());
        if (1..=MOST_FIELDS).contains(&members.len()) && !is_map {
            let member = |(name, values): (&Text, Vec<&Value>)| {
                let blanks = Blanks::count(&values, maps.len());
                Member { attribute: name.clone(), shape: Self::at(&values, depth + 1).fitting(blanks), blanks }
            };
            return Self::Message(members.into_iter().map(member).collect());
        }
        match element() {
            Some(element) if members.keys().all(|name| !name.is_empty()) => Self::Map(element),
            _ => Self::Free(Some(Kind::M)),
        }
    }

    /// Only a field without presence can store an empty list or map for a caller who gives none.
    pub fn fitting(self, blanks: Blanks) -> Self {
        match self {
            Self::Free(Some(Kind::L)) if blanks.empty > 0 => Self::List(Self::Free(None).into()),
            Self::Free(Some(Kind::M)) if blanks.empty > 0 => Self::Map(Self::Free(None).into()),
            shape => shape,
        }
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Time(_) | Self::Epoch(_)) && *self != Self::Time(times::DATE)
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
