//! Requests to items.

use std::borrow::Cow;

use leadkey_store::{Item, ItemBuilder, Text, Value, limits};
use prost::encoding::WireType;

use super::wire::{Wire, fields, first_fields, merge, message_entry};
use crate::fault::{Fault, Result};
use crate::types::{Field, MessageId, Messages, Proto, Type, set_of};

/// Far above what fits in a request's items, and a bound on the memory that a request can take.
const MAX_VALUES: usize = 1_000_000;
/// An entity may lie a few messages deep in its request. The item's own depth is checked when it is written.
const MAX_DEPTH: usize = limits::NESTING + 4;

impl Messages {
    /// The populated fields of an encoded message, in stored form. Unknown fields are skipped, as protobuf does.
    pub fn decode(&self, message: MessageId, encoded: &[u8]) -> Result<Item> {
        Decoder { messages: self, values: 0 }.message(message, encoded, 0)
    }
}

pub(super) struct Decoder<'a> {
    messages: &'a Messages,
    values: usize,
}

/// What has been seen of one field so far.
#[derive(Default)]
enum Seen<'a> {
    #[default]
    Nothing,
    Payload(Wire<'a>),
    Message(Cow<'a, [u8]>),
    Elements(Vec<Value>),
    Entries(Vec<(Text, Value)>),
}

impl Decoder<'_> {
    fn message(&mut self, id: MessageId, encoded: &[u8], depth: usize) -> Result<Item> {
        let declared = &self.messages[id].fields;
        let mut seen: smallvec::SmallVec<[Seen<'_>; 12]> = declared.iter().map(|_| Seen::Nothing).collect();
        for field in fields(encoded) {
            let (number, wire) = field?;
            let Ok(at) = declared.binary_search_by_key(&number, |field| field.number) else { continue };
            let field = &declared[at];
            if field.oneof.is_some() {
                let siblings = declared.iter().zip(&mut seen).filter(|(other, _)| other.oneof == field.oneof);
                siblings.filter(|(other, _)| other.number != number).for_each(|(_, seen)| *seen = Seen::Nothing);
            }
            self.see(field, wire, &mut seen[at], depth).map_err(|fault| fault.within(&field.name))?;
        }
        let populated = seen.iter().filter(|seen| !matches!(seen, Seen::Nothing)).count();
        let mut item = ItemBuilder::with_capacity(populated);
        for (field, seen) in declared.iter().zip(seen) {
            if let Some(value) = self.finish(field, seen, depth).map_err(|fault| fault.within(&field.name))? {
                item.push(field.attribute.clone(), value);
            }
        }
        Ok(item.finish())
    }

    fn see<'a>(&mut self, field: &Field, wire: Wire<'a>, seen: &mut Seen<'a>, depth: usize) -> Result<()> {
        match (&field.ty, &mut *seen) {
            (Type::List(_) | Type::Set(_), Seen::Nothing) => *seen = Seen::Elements(Vec::new()),
            (Type::Map(..), Seen::Nothing) => *seen = Seen::Entries(Vec::new()),
            _ => {}
        }
        match (&field.ty, &mut *seen) {
            (Type::List(element), Seen::Elements(list)) => self.elements(element, wire, list, depth + 1)?,
            (Type::Set(member), Seen::Elements(list)) => {
                self.elements(&Type::Scalar(member.clone()), wire, list, depth)?
            }
            (Type::Map(key, element), Seen::Entries(entries)) if is_message(element) => {
                let (name, value) = message_entry(wire.bytes()?)?;
                entries.push((map_key(key, name)?, self.value(element, Some(Wire::Bytes(&value)), depth + 1)?));
            }
            (Type::Map(key, element), Seen::Entries(entries)) => {
                let [name, value] = first_fields(wire.bytes()?)?;
                entries.push((map_key(key, name)?, self.value(element, value, depth + 1)?));
            }
            (ty, _) if !is_message(ty) => *seen = Seen::Payload(wire),
            (_, Seen::Message(earlier)) => merge(earlier, wire.bytes()?),
            _ => *seen = Seen::Message(wire.bytes()?.into()),
        }
        Ok(())
    }

    fn finish(&mut self, field: &Field, seen: Seen<'_>, depth: usize) -> Result<Option<Value>> {
        Ok(match seen {
            Seen::Nothing => None,
            Seen::Payload(wire) if !field.presence && wire.is_zero() => None,
            Seen::Payload(wire) => Some(self.value(&field.ty, Some(wire), depth)?),
            Seen::Message(encoded) => Some(self.value(&field.ty, Some(Wire::Bytes(&encoded)), depth)?),
            Seen::Elements(list) if matches!(field.ty, Type::Set(_)) => set_of(list),
            Seen::Elements(list) => (!list.is_empty()).then_some(Value::L(list)),
            Seen::Entries(entries) => Some(Value::M(entries.into())),
        })
    }

    fn elements(&mut self, ty: &Type, wire: Wire<'_>, list: &mut Vec<Value>, depth: usize) -> Result<()> {
        let mut push = |wire| {
            let position = list.len();
            list.push(self.value(ty, Some(wire), depth).map_err(|fault| fault.within(&format!("[{position}]")))?);
            Ok(())
        };
        match (ty.scalar().map(|scalar| scalar.wire_type()), wire) {
            (Some(wire_type), Wire::Bytes(mut packed)) if wire_type != WireType::LengthDelimited => {
                while !packed.is_empty() {
                    push(Wire::read(wire_type, &mut packed)?)?;
                }
                Ok(())
            }
            _ => push(wire),
        }
    }

    /// One value that is not a repeated field.
    fn value(&mut self, ty: &Type, wire: Option<Wire<'_>>, depth: usize) -> Result<Value> {
        self.count(depth)?;
        let encoded = || wire.map_or(Ok(&[][..]), Wire::bytes);
        match ty {
            Type::Scalar(scalar) => scalar.decode(wire),
            Type::Message(id) => self.message(*id, encoded()?, depth + 1).map(Value::M),
            Type::Json(json) => self.json(*json, encoded()?, depth),
            Type::List(_) | Type::Set(_) | Type::Map(..) => Err(super::wire::malformed()),
        }
    }

    pub(super) fn count(&mut self, depth: usize) -> Result<()> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(Fault::request(format_args!("takes the request past {MAX_VALUES} values")));
        }
        if depth > MAX_DEPTH {
            return Err(Fault::request(format_args!("is nested more than {} levels deep", limits::NESTING)));
        }
        Ok(())
    }
}

/// On the wire, where times and wrappers are messages too.
fn is_message(ty: &Type) -> bool {
    ty.scalar().is_none_or(|it| it.wrapped || matches!(it.proto, Proto::Timestamp | Proto::Date | Proto::Duration))
}

pub(super) fn map_key(key: &Proto, wire: Option<Wire<'_>>) -> Result<Text> {
    match key.decode(wire)? {
        Value::S(text) if text.is_empty() => Err(Fault::request("has an empty key, which DynamoDB cannot store")),
        Value::S(text) => Ok(text),
        Value::Bool(flag) => Ok(if flag { "true" } else { "false" }.into()),
        number => Ok(number.as_number().unwrap_or_default().to_text()),
    }
}
