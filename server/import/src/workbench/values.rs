//! A model's items. Workbench does not check what is typed into a map or list, so those are not always DynamoDB JSON.

use leadkey_store::{Item, Kind, Value};
use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::names::shown;

pub struct ModelItem {
    pub item: Item,
    /// Whether it had to be read as what it seems to mean.
    pub is_mended: bool,
}

impl<'de> Deserialize<'de> for ModelItem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let strict = match serde_json::from_str(text) {
            Ok(item) => return Ok(Self { item, is_mended: false }),
            Err(error) => error,
        };
        let Ok(Json::Object(attributes)) = serde_json::from_str(text) else {
            return Err(D::Error::custom(without_position(&strict)));
        };
        let mut item = Item::new();
        for (name, json) in &attributes {
            let value = typed(json).unwrap_or_else(|| strictly(json));
            item.insert(
                name,
                value.map_err(|problem| D::Error::custom(format!("attribute {}: {problem}", shown(name))))?,
            );
        }
        // Such as an attribute that is given twice.
        if attributes.values().all(|json| strictly(json).is_ok()) {
            return Err(D::Error::custom(without_position(&strict)));
        }
        Ok(Self { item, is_mended: true })
    }
}

fn strictly(json: &Json) -> Result<Value, String> {
    Value::deserialize(json).map_err(|error| error.to_string())
}

/// `None` unless it is an object whose one name is a type's.
fn typed(json: &Json) -> Option<Result<Value, String>> {
    let (name, inner) = json.as_object().filter(|object| object.len() == 1)?.iter().next()?;
    let kind = Kind::named(name)?;
    Some(strictly(json).or_else(|problem| {
        // The editor may also have kept the JSON as text.
        let parsed = inner.as_str().and_then(|text| serde_json::from_str::<Json>(text).ok());
        match (kind, parsed.as_ref().unwrap_or(inner)) {
            (Kind::M | Kind::L, inner @ (Json::Object(_) | Json::Array(_))) => {
                let value = if inner.get(name).is_some() { loosely(inner) } else { plain(inner) };
                value.and_then(|value| if value.kind() == kind { Ok(value) } else { Err(problem) })
            }
            (Kind::N | Kind::Bool, inner) => plain(inner).ok().filter(|value| value.kind() == kind).ok_or(problem),
            _ => Err(problem),
        }
    }))
}

fn loosely(json: &Json) -> Result<Value, String> {
    typed(json).unwrap_or_else(|| plain(json))
}

/// Its members may be typed all the same.
fn plain(json: &Json) -> Result<Value, String> {
    Ok(match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => Value::N(number.to_string().parse().map_err(|error| format!("{number} {error}"))?),
        Json::String(text) => Value::S(text.into()),
        Json::Array(list) => Value::L(list.iter().map(loosely).collect::<Result<_, _>>()?),
        Json::Object(map) => {
            Value::M(map.iter().map(|(name, json)| Ok((name, loosely(json)?))).collect::<Result<_, String>>()?)
        }
    })
}

/// The position would be within the item, and the model's reader adds that in the file.
fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem).into()
}
