//! Items in DynamoDB JSON, spelled as other writers spell them.

use chrono::{DateTime, FixedOffset, SecondsFormat};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::case::Planted;
use crate::schema::message::{Field, Label, Message, Storage, Type};
use crate::schema::{Entity, Schema};
use crate::value::{Map, SECOND, Value, rfc3339};

/// An attribute of every planted item that no field declares.
pub const UNDECLARED: &str = "legacy";

type Attributes = serde_json::Map<String, Json>;

pub fn stored(schema: &Schema, slot: usize, tenant: &str, item: &Planted) -> Json {
    let text = |name| item.fields.get(name).map_or("", Value::as_text);
    let (shelf, id) = (text("shelf_id"), text("id"));
    let partition = |part: &str, shards: u32| match shards {
        1 => format!("s{slot}#{tenant}#{part}"),
        _ => format!("s{slot}#{tenant}#{part}#{}", crc32fast::hash(id.as_bytes()) % shards),
    };
    let mut keys = match item.entity {
        Entity::Book => vec![("PK", partition(shelf, schema.table_shards)), ("SK", format!("BOOK#{id}"))],
        _ => vec![("PK", partition(shelf, 1)), ("SK", "SHELF".into())],
    };
    if !text("owner").is_empty() && (!schema.sparse || item.fields.contains_key("admin")) {
        let seq = item.fields.get("seq").map_or(0, Value::as_int);
        keys.push(("OwnerPK", partition(text("owner"), schema.index_shards)));
        keys.push(("OwnerSK", format!("{seq:020}#{shelf}#{id}")));
    }
    if !text("topic").is_empty() {
        keys.extend([("TopicPK", partition(text("topic"), 1)), ("TopicSK", format!("{shelf}#{id}"))]);
    }
    let mut attributes = message(schema.entity(item.entity), &item.fields, item.spelling);
    attributes.extend(keys.into_iter().map(|(name, key)| (name.into(), json!({"S": key}))));
    attributes.insert(UNDECLARED.into(), json!({"L": [{"N": "1.5"}, {"NULL": true}]}));
    attributes.into()
}

fn message(message: &Message, fields: &Map, spelling: u64) -> Attributes {
    let mut attributes = Attributes::new();
    for field in message.fields.iter().filter(|field| field.storage != Storage::KeyOnly) {
        // Each field has its own choices, so that removing one field does not respell the others.
        let rng = &mut Rng::with_seed(spelling.wrapping_add(field.number.into()));
        let can_be_empty = field.label != Label::Set && field.kind != Type::Enum && field.name != "etag";
        let attribute = match (fields.get(field.name), rng.u8(..3)) {
            (Some(value), _) => Some(attribute(field, value, rng)),
            (None, 0) => Some(json!({"NULL": true})),
            (None, 1) if can_be_empty => field.default().map(|value| attribute(field, &value, rng)),
            (None, _) => None,
        };
        attributes.extend(attribute.map(|attribute| (field.attribute(), attribute)));
    }
    attributes
}

fn attribute(field: &Field, value: &Value, rng: &mut Rng) -> Json {
    match value {
        Value::Bool(flag) => json!({"BOOL": flag}),
        Value::Int(_) if field.storage == Storage::AsText => json!({"S": value.to_string()}),
        Value::Int(_) | Value::Double(_) => json!({"N": value.to_string()}),
        Value::Text(text) => json!({"S": text}),
        Value::Time(time) if field.name == "expire_time" => json!({"N": (time / SECOND).to_string()}),
        Value::Time(time) if rng.bool() => json!({"S": rfc3339(*time)}),
        Value::Time(time) => {
            let zone = FixedOffset::east_opt(7200).expect("two hours is a valid offset");
            let local = DateTime::from_timestamp_nanos(*time).with_timezone(&zone);
            json!({"S": local.to_rfc3339_opts(SecondsFormat::Nanos, false)})
        }
        Value::List(set) if field.label == Label::Set => json!({"SS": Vec::from_iter(set.iter().map(Value::as_text))}),
        Value::List(list) => json!({"L": Vec::from_iter(list.iter().map(|value| attribute(field, value, rng)))}),
        Value::Map(map) => match field.message() {
            Some(inner) => json!({"M": message(inner, map, rng.u64(..))}),
            None => {
                let entries = map.iter().map(|(key, value)| (key.to_string(), attribute(field, value, rng)));
                json!({"M": Attributes::from_iter(entries)})
            }
        },
    }
}
