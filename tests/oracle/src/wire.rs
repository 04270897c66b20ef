//! Protobuf's binary form of plain maps. Compiling each schema for a reflective codec would cost more than its calls.

use prost::Message as _;
use prost::encoding::{decode_varint, encode_varint};
use tonic_types::pb::{ErrorInfo, Status};

use crate::decimal::Decimal;
use crate::schema::message::{Field, Label, Message, STATES, Type};
use crate::value::{DAY, Map, NOW, SECOND, Value, intern};

pub fn encode(message: &Message, map: &Map) -> Vec<u8> {
    let mut out = Vec::new();
    for field in &message.fields {
        match (map.get(field.name), field.label) {
            (None, _) => {}
            (Some(list), Label::List | Label::Set) => {
                list.as_list().iter().for_each(|value| put_value(&mut out, field.number, &field.kind, value));
            }
            (Some(entries), Label::Map) => {
                for (key, value) in entries.as_map() {
                    put_message(&mut out, field.number, |entry| {
                        put_bytes(entry, 1, key.as_bytes());
                        put_value(entry, 2, &field.kind, value);
                    });
                }
            }
            (Some(value), _) => put_value(&mut out, field.number, &field.kind, value),
        }
    }
    out
}

fn put_varint(out: &mut Vec<u8>, number: u32, value: i64) {
    encode_varint(u64::from(number) << 3, out);
    encode_varint(value as u64, out);
}

fn put_bytes(out: &mut Vec<u8>, number: u32, bytes: &[u8]) {
    encode_varint(u64::from(number) << 3 | 2, out);
    encode_varint(bytes.len() as u64, out);
    out.extend(bytes);
}

fn put_message(out: &mut Vec<u8>, number: u32, fill: impl FnOnce(&mut Vec<u8>)) {
    let mut inner = Vec::new();
    fill(&mut inner);
    put_bytes(out, number, &inner);
}

fn put_value(out: &mut Vec<u8>, number: u32, kind: &Type, value: &Value) {
    match (value, kind) {
        (Value::Bool(flag), _) => put_varint(out, number, i64::from(*flag)),
        (Value::Int(integer), _) => put_varint(out, number, *integer),
        (Value::Double(decimal), _) => {
            encode_varint(u64::from(number) << 3 | 1, out);
            out.extend(decimal.to_f64().to_le_bytes());
        }
        (Value::Text(name), Type::Enum) => {
            put_varint(out, number, STATES.iter().position(|state| state == name).unwrap_or(0) as i64);
        }
        (Value::Text(text), _) => put_bytes(out, number, text.as_bytes()),
        (Value::Time(time), _) => put_message(out, number, |timestamp| {
            put_varint(timestamp, 1, time / SECOND);
            put_varint(timestamp, 2, time % SECOND);
        }),
        (Value::List(paths), _) => put_message(out, number, |mask| {
            paths.iter().for_each(|path| put_bytes(mask, 1, path.as_text().as_bytes()));
        }),
        (Value::Map(map), Type::Message(message)) => put_bytes(out, number, &encode(message, map)),
        (Value::Map(map), _) => put_message(out, number, |fields| put_struct(fields, map)),
    }
}

fn put_struct(out: &mut Vec<u8>, map: &Map) {
    for (key, value) in map {
        let member = match value {
            Value::Double(_) => 2,
            Value::Text(_) => 3,
            Value::Bool(_) => 4,
            _ => 5,
        };
        put_message(out, 1, |entry| {
            put_bytes(entry, 1, key.as_bytes());
            put_message(entry, 2, |kind| put_value(kind, member, &Type::Struct, value));
        });
    }
}

/// One field on the wire: a number, or bytes.
#[derive(Clone, Copy, Default)]
struct Record<'a> {
    number: u32,
    integer: u64,
    bytes: Option<&'a [u8]>,
}

fn records(mut input: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let tag = decode_varint(&mut input).ok()?;
        let mut record = Record { number: (tag >> 3) as u32, ..Record::default() };
        match tag & 7 {
            0 => record.integer = decode_varint(&mut input).ok()?,
            1 => record.integer = u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?),
            _ => {
                let length = decode_varint(&mut input).ok()? as usize;
                record.bytes = Some(input.split_off(..length)?);
            }
        }
        Some(record)
    })
}

impl<'a> Record<'a> {
    fn bytes(self) -> &'a [u8] {
        self.bytes.unwrap_or_default()
    }

    fn text(self) -> String {
        String::from_utf8_lossy(self.bytes()).into()
    }

    fn member(self, number: u32) -> Self {
        records(self.bytes()).find(|record| record.number == number).unwrap_or_default()
    }
}

/// Sets are sorted, a time near the present becomes [`NOW`], and a generated id becomes the name of its format.
pub fn decode(message: &Message, bytes: &[u8]) -> Map {
    let mut map = Map::new();
    for record in records(bytes) {
        let Some(field) = message.fields.iter().find(|field| field.number == record.number) else {
            map.insert("(unknown field)", Value::Int(record.number.into()));
            continue;
        };
        if field.is_repeated() {
            let mut list = map.remove(field.name).map_or(Vec::new(), |list| list.as_list().to_vec());
            list.extend(elements(field, record));
            if field.label == Label::Set {
                list.sort();
            }
            field.set(&mut map, Value::List(list));
        } else if field.label == Label::Map {
            let entries = crate::value::child(&mut map, field.name);
            entries.insert(intern(&record.member(1).text()), value(&field.kind, record.member(2)));
        } else if field.name == "generated_id" {
            field.set(&mut map, Value::text(id_format(&record.text())));
        } else {
            field.set(&mut map, value(&field.kind, record));
        }
    }
    map
}

/// An id of no known format is left as it is.
fn id_format(id: &str) -> &str {
    let fits = |layout: &str| {
        id.len() == layout.len()
            && id.chars().zip(layout.chars()).all(|(digit, wanted)| match wanted {
                'x' => matches!(digit, '0'..='9' | 'a'..='f'),
                'v' => "89ab".contains(digit),
                'C' => "0123456789ABCDEFGHJKMNPQRSTVWXYZ".contains(digit),
                literal => digit == literal,
            })
    };
    let layouts = [
        ("ULID", "CCCCCCCCCCCCCCCCCCCCCCCCCC"),
        ("UUID_V4", "xxxxxxxx-xxxx-4xxx-vxxx-xxxxxxxxxxxx"),
        ("UUID_V7", "xxxxxxxx-xxxx-7xxx-vxxx-xxxxxxxxxxxx"),
    ];
    layouts.into_iter().find(|(_, layout)| fits(layout)).map_or(id, |(name, _)| name)
}

fn elements(field: &Field, record: Record) -> Vec<Value> {
    match (record.bytes, &field.kind) {
        (Some(packed), Type::Double) => {
            let doubles = packed.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes));
            doubles.map(|double| Value::Double(Decimal::from_f64(double))).collect()
        }
        _ => vec![value(&field.kind, record)],
    }
}

fn value(kind: &Type, record: Record) -> Value {
    match kind {
        Type::Text | Type::Mask => Value::Text(record.text()),
        Type::Int32 | Type::Int64 => Value::Int(record.integer as i64),
        Type::Bool => Value::Bool(record.integer != 0),
        Type::Double => Value::Double(Decimal::from_f64(f64::from_bits(record.integer))),
        Type::Enum => Value::text(STATES.get(record.integer as usize).unwrap_or(&"(unknown)")),
        Type::Time => {
            let seconds = (record.member(1).integer as i64).saturating_mul(SECOND);
            let time = seconds.saturating_add(record.member(2).integer as i64);
            Value::Time(if (*NOW..*NOW + 7 * DAY).contains(&time) { *NOW } else { time })
        }
        Type::Struct => {
            let entries = records(record.bytes()).map(|entry| {
                let member = records(entry.member(2).bytes()).next().unwrap_or_default();
                let kind = match member.number {
                    2 => Type::Double,
                    3 => Type::Text,
                    4 => Type::Bool,
                    _ => Type::Struct,
                };
                (intern(&entry.member(1).text()), value(&kind, member))
            });
            Value::Map(entries.collect())
        }
        Type::Status => Value::Text(reason(&Status::decode(record.bytes()).unwrap_or_default())),
        Type::Message(message) => Value::Map(decode(message, record.bytes())),
    }
}

/// `OK`, or the reason in the `ErrorInfo`.
pub fn reason(status: &Status) -> String {
    let info = status.details.iter().find(|detail| detail.type_url.ends_with("ErrorInfo"));
    match info.and_then(|info| ErrorInfo::decode(info.value.as_slice()).ok()) {
        Some(info) => info.reason,
        None if status.code == 0 => "OK".into(),
        None => format!("code {}", status.code),
    }
}
