//! Items to responses.

use leadkey_store::{Item, Value};
use prost::encoding::WireType;

use super::json::encode_json;
use super::scalar::Slot;
use super::wire::{write_bytes, write_nested};
use crate::fault::{Fault, Result};
use crate::types::{Field, Json, MessageId, Messages, Proto, Role, Scalar, ScopeSet, Type, members};

impl Messages {
    /// Appends the fields of `item` that a caller with these scopes may see.
    pub fn encode(&self, message: MessageId, item: &Item, scopes: ScopeSet, out: &mut Vec<u8>) -> Result<()> {
        self.encode_some(message, item, scopes, |_| true, out)
    }

    /// As [`Self::encode`], for the fields at the positions that are `wanted`.
    #[inline]
    pub fn encode_some(
        &self,
        message: MessageId,
        item: &Item,
        scopes: ScopeSet,
        wanted: impl Fn(usize) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let fields = &self[message].fields;
        for (_, field) in fields.iter().enumerate().filter(|(at, _)| wanted(*at)) {
            // Other writers store NULL for the members of a oneof that are not set, and a `Value` could hold that.
            let is_set = |stored: &&Value| !matches!(stored, Value::Null) || !field.has_rival_in(fields, item);
            self.encode_field(field, item.get(&field.attribute).filter(is_set), scopes, out)
                .map_err(|fault| fault.within(&field.name))?;
        }
        Ok(())
    }

    #[inline]
    pub fn encode_field(
        &self,
        field: &Field,
        stored: Option<&Value>,
        scopes: ScopeSet,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if !scopes.covers(field.read_scopes) {
            return Ok(());
        }
        let number = field.number;
        let Some(stored) =
            stored.filter(|value| !matches!(value, Value::Null) || matches!(field.ty, Type::Json(Json::Value)))
        else {
            if field.role == Role::Etag {
                write_bytes(number, crate::etag::NONE.as_bytes(), out);
            }
            return Ok(());
        };
        match (&field.ty, stored) {
            // Most of a response is plain text, which needs no conversion.
            (Type::Scalar(Scalar { proto: Proto::String, wrapped: false, .. }), Value::S(text)) if !field.presence => {
                if !text.is_empty() {
                    write_bytes(number, text.as_bytes(), out);
                }
                Ok(())
            }
            (Type::Scalar(scalar), _) if !field.presence => scalar.encode(stored, Slot::UnlessDefault(number), out),
            (Type::List(element), Value::L(list)) => self.encode_elements(element, list, number, scopes, out),
            (Type::Set(member), _) if field.ty.kind() == Some(stored.kind()) => {
                self.encode_elements(&Type::Scalar(member.clone()), &members(stored), number, scopes, out)
            }
            (Type::Map(key, element), Value::M(map)) => map.iter().try_for_each(|(name, value)| {
                write_nested(number, out, |out| {
                    key.encode(&map_key(key, name)?, Slot::Always(1), out)?;
                    self.encode_value(element, value, 2, scopes, out)
                })
            }),
            (ty, _) => self.encode_value(ty, stored, number, scopes, out),
        }
    }

    fn encode_elements(
        &self,
        ty: &Type,
        list: &[Value],
        number: u32,
        scopes: ScopeSet,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match ty.scalar().filter(|scalar| scalar.wire_type() != WireType::LengthDelimited && !list.is_empty()) {
            Some(scalar) => write_nested(number, out, |out| {
                list.iter().try_for_each(|value| scalar.encode(value, Slot::Packed, out))
            }),
            None => list.iter().try_for_each(|value| self.encode_value(ty, value, number, scopes, out)),
        }
    }

    pub fn encode_value(
        &self,
        ty: &Type,
        stored: &Value,
        number: u32,
        scopes: ScopeSet,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match (ty, stored) {
            (Type::Scalar(scalar), _) => scalar.encode(stored, Slot::Always(number), out),
            (Type::Message(id), Value::M(item)) => write_nested(number, out, |out| self.encode(*id, item, scopes, out)),
            (Type::Json(json), _) if ty.kind().is_none_or(|kind| kind == stored.kind()) => {
                write_nested(number, out, |out| encode_json(*json, stored, out))
            }
            (_, Value::Null) => write_nested(number, out, |_| Ok(())),
            _ => Err(ty.mismatch(stored)),
        }
    }
}

/// The key that a stored map's entry has in the proto map.
pub fn map_key(key: &Proto, name: &str) -> Result<Value> {
    let parsed = match key {
        Proto::String => Some(Value::S(name.into())),
        Proto::Bool => name.parse().ok().map(Value::Bool),
        _ => name.parse().ok().map(Value::N),
    };
    parsed.ok_or_else(|| Fault::stored("has a key that does not fit the map's key type"))
}
