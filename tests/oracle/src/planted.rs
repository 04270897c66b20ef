//! Items in DynamoDB JSON, spelled as other writers spell them.

use chrono::{DateTime, FixedOffset, SecondsFormat};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::case::Planted;
use crate::schema::Schema;
use crate::schema::message::{Field, Label, Message, Storage, Type};
use crate::site::{Site, sharded};
use crate::value::{DAY, Map, SECOND, Value, join, rfc3339};

/// An attribute of every planted item that no field declares.
pub const UNDECLARED: &str = "legacy";

/// What other code stores for "never". The last is Go's unset time.
const NO_EXPIRY: [&str; 3] = ["0", "-1", "-62135596800"];
const NOT_DELETED: [&str; 3] = ["", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"];

type Attributes = serde_json::Map<String, Json>;

pub fn stored(schema: &Schema, site: Site, item: &Planted) -> Json {
    let (partition, sort) = site.table_key(schema, &item.key());
    let item = Planted { fields: site.to_real(schema, &item.fields), ..*item };
    let text = |name| item.fields.get(name).map_or("", Value::as_text);
    let (shelf, id) = (text("shelf_id"), text("id"));
    let mut keys = vec![("PK", partition), ("SK", sort)];
    if !text("owner").is_empty() && (!schema.sparse || item.fields.contains_key("admin")) {
        let seq = item.fields.get("seq").map_or(0, Value::as_int);
        keys.push(("OwnerPK", sharded(site.partition(0, text("owner")), id, schema.index_shards)));
        keys.push(("OwnerSK", format!("{seq:020}#{shelf}#{id}")));
    }
    if !text("topic").is_empty() {
        keys.extend([("TopicPK", site.partition(0, text("topic"))), ("TopicSK", format!("{shelf}#{id}"))]);
    }
    let mut stored = attributes(schema, &item);
    for (name, key) in keys {
        stored[name] = json!({"S": key});
    }
    stored[UNDECLARED] = json!({"L": [{"N": "1.5"}, {"NULL": true}]});
    stored
}

/// The attributes of an item's fields.
pub fn attributes(schema: &Schema, item: &Planted) -> Json {
    message(schema.entity(item.entity), &item.fields, item.spelling, !schema.released).into()
}

/// `is_liberal` allows the spellings that release 0.1.0 cannot read.
fn message(message: &Message, fields: &Map, spelling: u64, is_liberal: bool) -> Attributes {
    let mut attributes = Attributes::new();
    for field in message.fields.iter().filter(|field| field.storage != Storage::KeyOnly) {
        // Each field has its own choices, so that removing one field does not respell the others.
        let rng = Rng::with_seed(spelling.wrapping_add(field.number.into()));
        let attribute = Speller { field, rng, is_liberal }.field(fields.get(field.name));
        attributes.extend(attribute.map(|attribute| (field.attribute(), attribute)));
    }
    attributes
}

struct Speller<'a> {
    field: &'a Field,
    rng: Rng,
    is_liberal: bool,
}

impl Speller<'_> {
    /// Whether to store a value in another way than its field says.
    fn strays(&mut self) -> bool {
        self.is_liberal && self.rng.u8(..3) == 0
    }

    fn field(&mut self, value: Option<&Value>) -> Option<Json> {
        let field = self.field;
        let can_be_empty =
            field.kind != Type::Enum && field.name != "etag" && (field.label != Label::Set || self.is_liberal);
        let is_number_or_time = matches!(field.kind, Type::Int32 | Type::Int64 | Type::Double | Type::Time);
        match (value, self.rng.u8(..3)) {
            (Some(value), _) => Some(self.whole(value)),
            (None, 0) => Some(json!({"NULL": true})),
            (None, 1) if self.is_liberal && field.name == "expire_time" => {
                Some(json!({"N": self.rng.choice(NO_EXPIRY)}))
            }
            (None, 1) if self.is_liberal && field.name == "delete_time" => {
                Some(json!({"S": self.rng.choice(NOT_DELETED)}))
            }
            (None, 1) if is_number_or_time && !field.is_repeated() && self.strays() => Some(json!({"S": ""})),
            (None, 1) if can_be_empty => field.default().map(|value| self.whole(&value)),
            (None, _) => None,
        }
    }

    fn whole(&mut self, value: &Value) -> Json {
        let field = self.field;
        if matches!(value, Value::List(_) | Value::Map(_)) && (field.storage == Storage::AsJson) != self.strays() {
            return json!({"S": json_text(value)});
        }
        let Value::List(list) = value else { return self.value(value) };
        let fits_a_set = !list.is_empty() && value.reads_back_from_a_set();
        if !fits_a_set || (field.label == Label::Set) == self.strays() {
            return json!({"L": Vec::from_iter(list.iter().map(|value| self.value(value)))});
        }
        let members = Vec::from_iter(list.iter().map(|member| match member {
            Value::Time(time) => self.time(*time),
            Value::Text(text) => text.clone(),
            number => number.to_string(),
        }));
        if field.kind == Type::Double { json!({"NS": members}) } else { json!({"SS": members}) }
    }

    fn value(&mut self, value: &Value) -> Json {
        let field = self.field;
        match value {
            Value::Bool(flag) if field.kind == Type::Bool && (field.storage == Storage::AsNumber) != self.strays() => {
                json!({"N": u8::from(*flag).to_string()})
            }
            Value::Bool(flag) if field.kind == Type::Bool && self.strays() => json!({"S": flag.to_string()}),
            Value::Bool(flag) => json!({"BOOL": flag}),
            Value::Int(_) | Value::Double(_)
                if field.kind != Type::Struct && (field.storage == Storage::AsText) != self.strays() =>
            {
                json!({"S": value.to_string()})
            }
            Value::Int(_) | Value::Double(_) => json!({"N": value.to_string()}),
            Value::Text(text) if text.parse::<u8>().is_ok() && self.is_liberal && self.rng.bool() => json!({"N": text}),
            Value::Text(text) => json!({"S": text}),
            Value::Time(time) if field.name == "expire_time" || field.storage == Storage::AsNumber => {
                let seconds = format!("{}.{:09}", time / SECOND, time % SECOND);
                json!({"N": seconds.trim_end_matches('0').trim_end_matches('.')})
            }
            Value::Time(time) => json!({"S": self.time(*time)}),
            Value::List(_) => unreachable!("no list holds a list"),
            Value::Map(map) => match field.message() {
                Some(inner) => json!({"M": message(inner, map, self.rng.u64(..), self.is_liberal)}),
                None => {
                    let entries = map.iter().map(|(key, value)| (key.to_string(), self.value(value)));
                    json!({"M": Attributes::from_iter(entries)})
                }
            },
        }
    }

    fn time(&mut self, time: i64) -> String {
        let utc = DateTime::from_timestamp_nanos(time);
        if self.strays() {
            let formats =
                ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%MZ", "%Y-%m-%dT%H:%M", "%Y-%m-%d"];
            let usable = if time % DAY == 0 { formats.len() } else { 2 };
            return utc.format(formats[self.rng.usize(..usable)]).to_string();
        }
        if self.rng.bool() {
            return rfc3339(time);
        }
        let zone = FixedOffset::east_opt(7200).expect("two hours is a valid offset");
        utc.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::Nanos, false)
    }
}

/// With spaces, as Python writes it, so that a write which only prints it anew is noticed.
fn json_text(value: &Value) -> String {
    match value {
        Value::Text(text) => json!(text).to_string(),
        Value::Time(time) => json!(rfc3339(*time)).to_string(),
        Value::List(list) => format!("[{}]", join(list.iter().map(json_text), ", ")),
        Value::Map(map) => {
            format!(
                "{{{}}}",
                join(map.iter().map(|(key, value)| format!("{}: {}", json!(key), json_text(value))), ", ")
            )
        }
        Value::Bool(_) | Value::Int(_) | Value::Double(_) => value.to_string(),
    }
}
