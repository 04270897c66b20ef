//! A record as a response shows it.

use leadkey_schema::codec::wire::{write_bytes, write_nested};
use leadkey_schema::types::Field;
use leadkey_schema::{Fault, Output, etag};
use leadkey_store::{Item, Value};

use crate::Invocation;

/// Appends a record in its place. `others` writes the other fields of the message that wraps it, where one does.
#[inline]
pub fn push(
    call: &Invocation<'_>,
    output: &Output,
    record: &Item,
    others: impl FnOnce(&mut Vec<u8>),
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let fields = |out: &mut Vec<u8>| encode(call, output, record, |_| false, out);
    // An item's encoded size is close to its stored one, and growing a buffer in steps would copy it often.
    out.reserve(record.size() + 32);
    match (output.number, output.member) {
        (None, _) => fields(out),
        (Some(number), None) => write_nested(number, out, fields),
        (Some(number), Some(member)) => {
            write_nested(number, out, |out| write_nested(member, out, fields).map(|()| others(out)))
        }
    }
}

/// Appends the record's fields, without those that are omitted, hidden from the caller or `left_out`.
#[inline]
pub fn encode(
    call: &Invocation<'_>,
    output: &Output,
    record: &Item,
    left_out: impl Fn(usize) -> bool,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let (entity, response) = (&call.schema[output.entity], &call.method.response);
    let suffix = response.etag_suffixes.iter().find(|(id, _)| *id == entity.id).map(|(_, suffix)| suffix);
    let marked = entity.etag.zip(suffix);
    let is_shown = |at| !response.omits(entity.id, at) && !left_out(at);
    let has_none = |field: &Field| {
        field.ty.load(record.get(&field.attribute).unwrap_or(&Value::Null)).is_ok_and(|it| *it == 0.into())
    };
    let unversioned =
        entity.version.zip(entity.no_version).filter(|(at, _)| is_shown(*at) && has_none(&entity.fields[*at]));
    let is_wanted = |at| {
        is_shown(at)
            && marked.is_none_or(|(etag, _)| etag != at)
            && unversioned.is_none_or(|(version, _)| version != at)
    };
    call.schema.messages.encode_some(entity.message, record, call.scopes, is_wanted, out)?;
    if let Some((at, none)) = unversioned {
        let field = &entity.fields[at];
        call.schema.messages.encode_field(field, field.ty.store(Value::N(none))?.as_ref(), call.scopes, out)?;
    }
    if let Some((at, suffix)) = marked {
        let field = &entity.fields[at];
        let stored = record.get(&field.attribute).unwrap_or(&Value::Null);
        let own = field.ty.load(stored).map_err(|fault| fault.within(&field.name))?;
        let own = if *stored == Value::Null { etag::NONE } else { own.as_text().unwrap_or_default() };
        write_bytes(field.number, [own, suffix].concat().as_bytes(), out);
    }
    Ok(())
}
