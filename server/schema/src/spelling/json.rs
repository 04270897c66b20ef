//! Values as plain JSON text. Numbers keep all their digits.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leadkey_store::{Value, limits};
use serde_json::value::RawValue;

use crate::types::members;

pub fn parse(text: &str) -> Option<Value> {
    convert(serde_json::from_str(text).ok()?, limits::NESTING)
}

fn convert(json: &RawValue, levels: usize) -> Option<Value> {
    let (text, levels) = (json.get(), levels.checked_sub(1)?);
    Some(match text.as_bytes().first()? {
        b'{' => {
            let entries = serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()?.into_iter();
            Value::M(entries.map(|(name, value)| Some((name, convert(value, levels)?))).collect::<Option<_>>()?)
        }
        b'[' => {
            let elements = serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter();
            Value::L(elements.map(|value| convert(value, levels)).collect::<Option<_>>()?)
        }
        b'"' => Value::S(serde_json::from_str::<String>(text).ok()?.into()),
        b't' | b'f' => Value::Bool(text == "true"),
        b'n' => Value::Null,
        _ => Value::N(text.parse().ok()?),
    })
}

/// A set is written as an array, and bytes as base64.
pub(super) fn print(value: &Value) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let array = |list: &[Value]| format!("[{}]", Vec::from_iter(list.iter().map(print)).join(","));
    match value {
        Value::S(text) => quoted(text),
        Value::N(number) => number.to_string(),
        Value::B(bytes) => quoted(&BASE64_STANDARD.encode(bytes)),
        Value::Bool(flag) => flag.to_string(),
        Value::Null => "null".into(),
        Value::L(list) => array(list),
        Value::Ss(_) | Value::Ns(_) | Value::Bs(_) => array(&members(value)),
        Value::M(map) => {
            let entries = map.iter().map(|(name, value)| format!("{}:{}", quoted(name), print(value)));
            format!("{{{}}}", Vec::from_iter(entries).join(","))
        }
    }
}
