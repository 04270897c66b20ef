//! The stored type of a field, from its proto type, `encoding` and `time_format`.

use std::sync::Arc;

use leadkey_store::{Kind as StoredKind, Text};
use prost_reflect::{EnumDescriptor, FieldDescriptor, Kind};

use super::messages::Purpose;
use super::{Compiler, ensure};
use crate::options::{self, Encoding};
use crate::problem::{Checked, Issue, refuse};
use crate::types::{EnumType, Integer, Json, Proto, Scalar, Storage, TimeFormat, Type};

impl Compiler {
    pub(super) fn type_of(
        &mut self,
        field: &FieldDescriptor,
        declared: &options::Field,
        purpose: Purpose,
    ) -> Checked<Type> {
        let (name, kind, encoding) = (field.name(), field.kind(), declared.encoding());
        if encoding == Encoding::Json {
            let ty = self.type_of(field, &options::Field { encoding: 0, ..declared.clone() }, purpose)?;
            ensure!(
                ty.scalar().is_none(),
                "`{name}` is one value, so takes no JSON",
                "JSON is for messages, lists and maps"
            );
            return Ok(ty);
        }
        let mut element = |kind: Kind, encoding| self.element(&kind, encoding, &declared.time_format, purpose, name);
        if encoding == Encoding::Set {
            return match element(kind, Encoding::Unspecified)? {
                Type::Scalar(member) if field.is_list() && member.kind() != StoredKind::Bool => Ok(Type::Set(member)),
                _ => refuse(
                    format!("`{name}` cannot be a set"),
                    "a set is a repeated field of text, numbers, bytes, enums or times",
                ),
            };
        }
        Ok(match kind.as_message().filter(|_| field.is_map()) {
            Some(entry) => {
                let key = proto_of(&entry.map_entry_key_field().kind())?.map_or(Proto::String, |(key, _)| key);
                Type::Map(key, Box::new(element(entry.map_entry_value_field().kind(), encoding)?))
            }
            None if field.is_list() => Type::List(Box::new(element(kind, encoding)?)),
            None => element(kind, encoding)?,
        })
    }

    fn element(
        &mut self,
        kind: &Kind,
        encoding: Encoding,
        time_format: &str,
        purpose: Purpose,
        name: &str,
    ) -> Checked<Type> {
        if let Some((proto, wrapped)) = proto_of(kind)? {
            let (proto, storage) = storage(proto, encoding, time_format, purpose, name)?;
            return Ok(Type::Scalar(Scalar { proto, storage, wrapped, is_exact: false }));
        }
        ensure!(
            encoding == Encoding::Unspecified && time_format.is_empty(),
            "`{name}` is a message, which takes no `time_format`, and no `encoding` but JSON",
            "put the option on the message's own fields",
        );
        let message = kind.as_message().ok_or_else(super::already_reported)?;
        Ok(match message.full_name() {
            "google.protobuf.Value" => Type::Json(Json::Value),
            "google.protobuf.Struct" => Type::Json(Json::Struct),
            "google.protobuf.ListValue" => Type::Json(Json::List),
            _ => Type::Message(self.message(message, purpose)),
        })
    }
}

/// The scalar that a proto type is, and whether a wrapper message holds it.
fn proto_of(kind: &Kind) -> Checked<Option<(Proto, bool)>> {
    let proto = match kind {
        Kind::Double => Proto::Double,
        Kind::Float => Proto::Float,
        Kind::Int32 => Proto::Integer(Integer::Int32),
        Kind::Int64 => Proto::Integer(Integer::Int64),
        Kind::Uint32 => Proto::Integer(Integer::Uint32),
        Kind::Uint64 => Proto::Integer(Integer::Uint64),
        Kind::Sint32 => Proto::Integer(Integer::Sint32),
        Kind::Sint64 => Proto::Integer(Integer::Sint64),
        Kind::Fixed32 => Proto::Integer(Integer::Fixed32),
        Kind::Fixed64 => Proto::Integer(Integer::Fixed64),
        Kind::Sfixed32 => Proto::Integer(Integer::Sfixed32),
        Kind::Sfixed64 => Proto::Integer(Integer::Sfixed64),
        Kind::Bool => Proto::Bool,
        Kind::String => Proto::String,
        Kind::Bytes => Proto::Bytes,
        Kind::Enum(descriptor) => Proto::Enum(Arc::new(enum_type(descriptor)?)),
        Kind::Message(message) => match message.full_name() {
            "google.protobuf.Timestamp" => Proto::Timestamp,
            "google.protobuf.Duration" => Proto::Duration,
            "google.type.Date" => Proto::Date,
            _ => {
                let wrapped =
                    message.get_field(1).filter(|_| message.parent_file().name() == "google/protobuf/wrappers.proto");
                return wrapped.map_or(Ok(None), |value| Ok(proto_of(&value.kind())?.map(|(proto, _)| (proto, true))));
            }
        },
    };
    Ok(Some((proto, false)))
}

fn enum_type(descriptor: &EnumDescriptor) -> Checked<EnumType> {
    let mut values: Vec<(i32, Text, Text)> = Vec::new();
    for value in descriptor.values() {
        let stored_as = options::read::<options::OnEnumValue>(value.options()).stored_as;
        let (name, spelling) = (descriptor.name(), stored_as.as_deref().unwrap_or(value.name()));
        ensure!(
            values.iter().all(|(number, _, other)| other != spelling || *number == value.number()),
            "two values of `{name}` are stored as `{spelling}`",
            "give each value its own `stored_as`",
        );
        values.push((value.number(), value.name().into(), spelling.into()));
    }
    let zero_is_unspecified =
        values.iter().any(|(number, _, spelling)| *number == 0 && spelling.ends_with("UNSPECIFIED"));
    Ok(EnumType { name: descriptor.full_name().into(), values, zero_is_unspecified })
}

fn storage(
    proto: Proto,
    encoding: Encoding,
    time_format: &str,
    purpose: Purpose,
    name: &str,
) -> Checked<(Proto, Storage)> {
    let is_time = matches!(proto, Proto::Timestamp | Proto::Date);
    let is_number = matches!(proto, Proto::Integer(_) | Proto::Float | Proto::Double | Proto::Duration);
    if !time_format.is_empty() {
        ensure!(
            is_time && matches!(encoding, Encoding::Unspecified | Encoding::String),
            "`{name}` is not a time stored as text, so takes no `time_format`",
            "it applies to google.protobuf.Timestamp and google.type.Date without an epoch encoding",
        );
        let format = TimeFormat::new(time_format).ok_or_else(|| {
            let hint = "use strftime with at least the year, such as `%Y-%m-%dT%H:%M:%S%.3fZ`";
            Issue::new(format!("times cannot be written and read back as `{time_format}`"), hint)
        })?;
        return Ok((proto, Storage::Formatted(Arc::new(format))));
    }
    let storage = match (&proto, encoding) {
        (Proto::String, Encoding::Number) => return Ok((Proto::Decimal, Storage::Logical)),
        (Proto::Timestamp, Encoding::Unspecified) if purpose == Purpose::Request => Storage::Logical,
        (Proto::Timestamp, Encoding::Unspecified | Encoding::String) => Storage::Formatted(TimeFormat::rfc_3339()),
        (Proto::Date, Encoding::Unspecified | Encoding::String) => Storage::Formatted(TimeFormat::date()),
        (Proto::Timestamp | Proto::Date | Proto::Duration, Encoding::EpochSeconds) => Storage::Epoch { places: 0 },
        (Proto::Timestamp | Proto::Date | Proto::Duration, Encoding::EpochMillis) => Storage::Epoch { places: 3 },
        (Proto::Enum(_), Encoding::Unspecified | Encoding::String) => Storage::Text,
        (Proto::Enum(_), Encoding::Number) | (Proto::String, Encoding::String) | (_, Encoding::Unspecified) => {
            Storage::Logical
        }
        (_, Encoding::String) if is_number => Storage::Text,
        (_, Encoding::Number) if is_number || proto == Proto::Timestamp => Storage::Logical,
        (Proto::Bool, Encoding::Number) => Storage::Bit,
        _ => {
            let hint = "STRING is for numbers, NUMBER for strings, enums, bools and timestamps, SET for repeated fields, and the epochs for times";
            return refuse(format!("the encoding of `{name}` does not fit its type"), hint);
        }
    };
    Ok((proto, storage))
}
