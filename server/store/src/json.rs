//! DynamoDB JSON, such as `{"sku": {"S": "A1"}}`: the serde form of [`Item`] and [`Value`].

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::de::{Error, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Item, Kind, Number, Text, Value};

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_key(self.kind().name())?;
        match self {
            Self::S(text) => map.serialize_value(text),
            Self::N(number) => map.serialize_value(&number.to_text()),
            Self::B(bytes) => map.serialize_value(&BASE64_STANDARD.encode(bytes)),
            Self::Bool(flag) => map.serialize_value(flag),
            Self::Null => map.serialize_value(&true),
            Self::L(list) => map.serialize_value(list),
            Self::M(item) => map.serialize_value(item),
            Self::Ss(set) => map.serialize_value(set),
            Self::Ns(set) => map.serialize_value(&Vec::from_iter(set.iter().map(|number| number.to_text()))),
            Self::Bs(set) => map.serialize_value(&Vec::from_iter(set.iter().map(|b| BASE64_STANDARD.encode(b)))),
        }?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ItemVisitor)
    }
}

struct ItemVisitor;

impl<'de> Visitor<'de> for ItemVisitor {
    type Value = Item;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(r#"an item in DynamoDB JSON, such as {"id": {"S": "1"}}"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Item, A::Error> {
        let mut attributes = Vec::<(Text, Value)>::new();
        while let Some(attribute) = map.next_entry()? {
            attributes.push(attribute);
        }
        attributes.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        match attributes.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(A::Error::custom(format!("attribute `{}` is given twice", pair[0].0))),
            None => Ok(attributes.into()),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(r#"a typed value in DynamoDB JSON, such as {"S": "text"} or {"N": "1"}"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let name = map.next_key::<Text>()?.unwrap_or_default();
        let kind = Kind::named(&name).ok_or_else(|| {
            A::Error::custom(format!("`{name}` is not a DynamoDB type: use S, N, B, BOOL, NULL, L, M, SS, NS or BS"))
        })?;
        let value = match kind {
            Kind::S => Value::S(map.next_value()?),
            Kind::N => Value::N(number(map.next_value()?)?),
            Kind::B => Value::B(binary(map.next_value()?)?),
            Kind::Bool => Value::Bool(map.next_value()?),
            Kind::Null if map.next_value()? => Value::Null,
            Kind::Null => return Err(A::Error::custom("NULL must be true")),
            Kind::L => Value::L(map.next_value()?),
            Kind::M => Value::M(map.next_value()?),
            Kind::Ss => Value::Ss(set(map.next_value()?, Ok)?),
            Kind::Ns => Value::Ns(set(map.next_value()?, number)?),
            Kind::Bs => Value::Bs(set(map.next_value()?, binary)?),
        };
        match map.next_key::<Text>()? {
            Some(other) => Err(A::Error::custom(format!("a value has one type, but this has `{name}` and `{other}`"))),
            None => Ok(value),
        }
    }
}

fn number<E: Error>(text: Text) -> Result<Number, E> {
    text.parse().map_err(|error| E::custom(format!("`{text:.60}` {error}")))
}

fn binary<E: Error>(text: Text) -> Result<Bytes, E> {
    BASE64_STANDARD.decode(text).map(Bytes::from).map_err(|error| E::custom(format!("not base64: {error}")))
}

fn set<T: Ord, E: Error>(members: Vec<Text>, parse: fn(Text) -> Result<T, E>) -> Result<BTreeSet<T>, E> {
    let given = members.len();
    let set = members.into_iter().map(parse).collect::<Result<BTreeSet<_>, E>>()?;
    match set.len() {
        0 => Err(E::custom("a set may not be empty")),
        distinct if distinct < given => Err(E::custom("a set holds a member twice")),
        _ => Ok(set),
    }
}

/// A `SmallVec` as a list.
pub(crate) mod small_list {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(list: &[impl Serialize], serializer: S) -> Result<S::Ok, S::Error> {
        list.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>, const N: usize>(
        deserializer: D,
    ) -> Result<smallvec::SmallVec<[T; N]>, D::Error> {
        Vec::deserialize(deserializer).map(Into::into)
    }
}
