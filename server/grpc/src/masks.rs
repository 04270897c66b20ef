//! Quoted keys in the field masks of a JSON request, such as ``labels.`Ann Example` ``.
//!
//! Protobuf's JSON form splits a mask at commas, rewrites capitals and refuses underscores, even between backticks.
//! So quoted text passes through the parser as decimal code points, which it leaves alone.

use prost_reflect::{DynamicMessage, MessageDescriptor, ReflectMessage, Value};
use serde_json::Value as Json;

const FIELD_MASK: &str = "google.protobuf.FieldMask";

/// The request with its quoted keys escaped, or `None` if it has none.
pub fn escape(kind: &MessageDescriptor, json: &str) -> Option<Json> {
    if !json.contains('`') && !json.contains("\\u0060") {
        return None;
    }
    let mut request = serde_json::from_str(json).ok()?;
    escape_within(kind, &mut request).then_some(request)
}

fn escape_within(kind: &MessageDescriptor, json: &mut Json) -> bool {
    let mut found = false;
    match json {
        Json::String(mask) if kind.full_name() == FIELD_MASK => {
            found = mask.contains('`');
            *mask = map_quoted(mask, |key| key.chars().map(|letter| format!("{} ", u32::from(letter))).collect());
        }
        Json::Array(elements) => elements.iter_mut().for_each(|element| found |= escape_within(kind, element)),
        // The members of a `Struct` or an `Any` are not its fields.
        Json::Object(members) if kind.package_name() != "google.protobuf" => {
            for (name, member) in members {
                let field = kind.get_field_by_json_name(name).or_else(|| kind.get_field_by_name(name));
                let Some(inner) = field.and_then(|field| field.kind().as_message().cloned()) else { continue };
                if !inner.is_map_entry() {
                    found |= escape_within(&inner, member);
                } else if let Some(inner) = inner.map_entry_value_field().kind().as_message() {
                    let values = member.as_object_mut().into_iter().flat_map(|entries| entries.values_mut());
                    values.for_each(|value| found |= escape_within(inner, value));
                }
            }
        }
        _ => {}
    }
    found
}

/// Undoes [`escape`] in the parsed request.
pub fn unescape(message: &mut DynamicMessage) {
    let is_mask = message.descriptor().full_name() == FIELD_MASK;
    message.fields_mut().for_each(|(_, value)| unescape_within(value, is_mask));
}

fn unescape_within(value: &mut Value, is_mask: bool) {
    match value {
        Value::String(path) if is_mask => {
            *path = map_quoted(path, |key| key.split(' ').filter_map(|it| char::from_u32(it.parse().ok()?)).collect());
        }
        Value::Message(message) => unescape(message),
        Value::List(elements) => elements.iter_mut().for_each(|element| unescape_within(element, is_mask)),
        Value::Map(entries) => entries.values_mut().for_each(|entry| unescape_within(entry, is_mask)),
        _ => {}
    }
}

/// A doubled backtick inside a key closes one quotation and opens the next, so it needs no case of its own.
fn map_quoted(text: &str, map: impl Fn(&str) -> String) -> String {
    let parts = text.split('`').enumerate().map(|(at, part)| if at % 2 == 1 { map(part) } else { part.into() });
    Vec::from_iter(parts).join("`")
}
