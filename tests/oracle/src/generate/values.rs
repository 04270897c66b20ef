//! Values for fields, from pools so small that calls often meet the same ones.

use fastrand::Rng;

use super::{chance, pick};
use crate::decimal::Decimal;
use crate::schema::Schema;
use crate::schema::message::{Field, Label, STATES, Type};
use crate::value::{DAY, Map, NOW, Name, Value, intern};

pub const SHELVES: [&str; 2] = ["s", "t"];
pub const IDS: [&str; 5] = ["a", "ab", "b", "c", "d"];
/// Its last letter is `ς` in the standard lower case, and `σ` where each character is lowered alone.
const GREEK_ID: &str = "ΟΔΟΣ";
pub const KEYS: [Name; 5] = ["k", "colour", "Ann Example", "a.b", "*"];
const DOUBLES: [&str; 6] = ["0", "0.1", "0.2", "100", "0.3333333333333333", "-1.5"];

pub fn ids(schema: &Schema) -> [Name; 5] {
    let mut ids = IDS;
    if schema.lower_ids {
        ids[4] = GREEK_ID;
    }
    ids
}

/// The id, in any case where keys ignore that.
pub fn spelling(rng: &mut Rng, schema: &Schema, id: Name) -> Name {
    if schema.lower_ids { pick(rng, &[id, intern(&id.to_lowercase()), intern(&id.to_uppercase())]) } else { id }
}

pub fn scalar(rng: &mut Rng, field: &Field) -> Value {
    match &field.kind {
        Type::Text if matches!(field.like, "owner" | "topic") => Value::text(pick(rng, &["", "x", "x", "x", "y z"])),
        Type::Text => Value::text(pick(rng, &["", "a", "ab", "b", "12", "Né 𝄞"])),
        Type::Int32 if chance(rng, 30) => Value::Int(i32::MAX.into()),
        Type::Int32 | Type::Int64 => Value::Int(pick(rng, &[0, 0, 1, 2, 3, 10, -1])),
        Type::Bool => Value::Bool(rng.bool()),
        Type::Double => Value::Double(Decimal::parse(pick(rng, &DOUBLES))),
        Type::Enum => Value::text(pick(rng, &STATES)),
        Type::Time if field.like == "expire_time" => Value::Time(*NOW + pick(rng, &[-90, 90, 90, 180, 180]) * DAY),
        Type::Time => Value::Time(*NOW + pick(rng, &[-90 * DAY, -90 * DAY + 123_456_000, 90 * DAY])),
        Type::Struct => Value::Map(free_form(rng, true)),
        Type::Message(inner) => Value::Map(message(rng, inner.fields.iter(), 60)),
        Type::Mask | Type::Status => unreachable!("no entity has such a field"),
    }
}

pub fn nonempty(rng: &mut Rng, field: &Field) -> Value {
    std::iter::repeat_with(|| scalar(rng, field)).find(|value| *value != Value::text("")).expect("it never ends")
}

pub fn value(rng: &mut Rng, field: &Field) -> Value {
    let length = rng.usize(..4);
    match field.label {
        Label::List | Label::Set => Value::List((0..length).map(|_| nonempty(rng, field)).collect()),
        Label::Map => Value::Map((0..length).map(|_| (pick(rng, &KEYS), nonempty(rng, field))).collect()),
        _ => scalar(rng, field),
    }
}

fn free_form(rng: &mut Rng, is_outer: bool) -> Map {
    let mut map = Map::new();
    for _ in 0..rng.usize(..3) {
        let choices = [Value::text("v"), Value::Bool(false), Value::Double(Decimal::parse("2.5"))];
        map.insert(pick(rng, &KEYS), pick(rng, &choices));
    }
    if is_outer && rng.bool() {
        map.insert("inner", Value::Map(free_form(rng, false)));
    }
    map
}

/// Gives values to about this percentage of the fields, and to one member of a `oneof` at most.
pub fn message<'a>(rng: &mut Rng, fields: impl Iterator<Item = &'a Field>, percent: u8) -> Map {
    let mut map = Map::new();
    for field in fields {
        if chance(rng, percent) && !(field.name == "desk" && map.contains_key("phone")) {
            field.set(&mut map, value(rng, field));
        }
    }
    map
}

/// A path of a mask: the field, or a value inside it. A few are invalid.
pub fn mask_path(rng: &mut Rng, field: &Field) -> Value {
    let key = match pick(rng, &KEYS) {
        key @ ("k" | "colour") if rng.bool() => key.to_owned(),
        "*" if chance(rng, 40) => "*".to_owned(),
        key => format!("`{key}`"),
    };
    let inside = match &field.kind {
        _ if chance(rng, 35) => None,
        Type::Message(inner) => Some(pick(rng, &inner.fields).name.to_owned()),
        Type::Struct if chance(rng, 30) => Some(format!("inner.{key}")),
        Type::Struct => Some(key),
        _ => (field.label == Label::Map).then_some(key),
    };
    Value::Text(inside.map_or(field.name.into(), |inside| format!("{}.{inside}", field.name)))
}
