//! Whether every value that one type has stored reads the same as another type.

use leadkey_schema::types::{EnumType, Json, Proto, Scalar, Storage, Type, join_seconds};
use leadkey_store::{Kind, Value};

/// Why not, as the end of a sentence about the field. Messages are compared field by field elsewhere.
pub fn change(old: &Type, new: &Type) -> Option<String> {
    match (old, new) {
        (Type::Scalar(old), Type::Scalar(new)) | (Type::Set(old), Type::Set(new)) => scalar_change(old, new, false),
        (Type::List(old), Type::List(new)) => change(old, new),
        (Type::Map(old_key, old), Type::Map(key, new)) if key == old_key || *key == Proto::String => change(old, new),
        (Type::Message(_), Type::Message(_)) | (_, Type::Json(Json::Value)) => None,
        (_, Type::Json(_)) if old.kind() == new.kind() => None,
        _ => {
            let kind = |ty: &Type| ty.kind().map_or("any type", Kind::name);
            Some(match old.kind() == new.kind() {
                true => format!("is stored as {} with other contents than its new type takes", kind(old)),
                false => format!("is stored as {}, and is now read as {}", kind(old), kind(new)),
            })
        }
    }
}

/// Whether a bool has gained or lost `encoding: NUMBER`. Reads take both forms either way.
pub fn is_respelt(old: &Type, new: &Type) -> bool {
    let is_bool = |ty: &Type| ty.scalar().is_some_and(|scalar| scalar.proto == Proto::Bool);
    is_bool(old) && is_bool(new) && old.kind() != new.kind()
}

/// A key holds an enum's zero value too, which an attribute leaves out where it is unspecified.
pub fn scalar_change(old: &Scalar, new: &Scalar, in_key: bool) -> Option<String> {
    let is_time = |scalar: &Scalar| matches!(scalar.proto, Proto::Timestamp | Proto::Date);
    let reads = old.kind() == new.kind()
        && match (&old.proto, &new.proto) {
            (Proto::Enum(old_values), Proto::Enum(values)) if old.storage == Storage::Text => {
                return spelling_change(old_values, values, in_key);
            }
            (Proto::Enum(old), Proto::Enum(new)) => {
                let has_moved = |(number, name, _): &&(i32, _, _)| {
                    new.values.iter().any(|(now, same, _)| same == name && now != number)
                };
                return old
                    .values
                    .iter()
                    .find(has_moved)
                    .map(|(number, name, _)| format!("holds {number} for `{name}`, which now has another number"));
            }
            (_, Proto::String) => true,
            (Proto::Integer(old), Proto::Integer(new)) => {
                new.range().contains(old.range().start()) && new.range().contains(old.range().end())
            }
            (Proto::Integer(integer), Proto::Double) => *integer.range().end() <= u32::MAX.into(),
            (Proto::Integer(_) | Proto::Float | Proto::Double, Proto::Decimal) | (Proto::Float, Proto::Double) => true,
            _ if is_time(old) && is_time(new) => reads_the_same_times(old, new),
            _ => (&old.proto, &old.storage) == (&new.proto, &new.storage),
        };
    (!reads).then(|| format!("is stored as {}, and is now read as {}", shown(old), shown(new)))
}

fn reads_the_same_times(old: &Scalar, new: &Scalar) -> bool {
    // Every part differs in the first, so that parts that changed places show; the second has no fraction.
    [join_seconds(1_614_834_367, 123_456_789), join_seconds(1_703_980_800, 0)].into_iter().all(|time| {
        let Ok(stored) = old.store(Value::N(time)) else { return false };
        matches!((old.load(&stored), new.load(&stored)), (Ok(before), Ok(now)) if before == now)
    })
}

fn spelling_change(old: &EnumType, new: &EnumType, in_key: bool) -> Option<String> {
    let mut stored = old.values.iter().filter(|(number, ..)| *number != 0 || in_key || !old.zero_is_unspecified);
    stored.find_map(|(number, name, spelling)| match new.values.iter().find(|(_, _, other)| other == spelling) {
        None => Some(format!("holds `{spelling}`, which no value of its enum is now stored as")),
        Some((now, now_name, _)) if now != number && now_name != name => {
            Some(format!("holds `{spelling}` for `{name}`, which now reads as `{now_name}`"))
        }
        Some(_) => None,
    })
}

pub fn shown(scalar: &Scalar) -> String {
    let value = match &scalar.proto {
        Proto::Integer(integer) => format!("{integer:?}").to_lowercase(),
        Proto::Enum(_) => "an enum".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    match &scalar.storage {
        Storage::Formatted(format) => format!("a time in the form `{format}`"),
        Storage::Epoch { places: 0 } => format!("{value} in seconds"),
        Storage::Epoch { .. } => format!("{value} in milliseconds"),
        _ => format!("{} ({value})", scalar.kind()),
    }
}
