//! Refuses a write that would store what a live sidecar of another schema would misread.

use leadkey_error::{Error, Result};
use leadkey_schema::types::{Field, ScopeSet};
use leadkey_schema::{Entity, Schema};
use leadkey_store::{Item, Value};

use crate::commit::Action;

/// `stored` is what the action finds. Such an entity is never written blind.
#[inline]
pub(crate) fn check_write(entity: &Entity, action: &Action, stored: Option<&Item>) -> Result<()> {
    let expiry = entity.expire_time.filter(|at| entity.held_back.fields.contains(at)).map(|at| &entity.fields[at]);
    if expiry.is_none() && entity.held_back.readers.is_empty() {
        return Ok(());
    }
    // The store will refuse an update that has no outcome.
    let Ok(Some(after)) = action.outcome(stored) else { return Ok(()) };
    if let Some(field) = expiry
        && let Some(time @ Value::N(_)) = after.get(&field.attribute)
        && stored.and_then(|item| item.get(&field.attribute)) != Some(time)
    {
        return Err(unknown_to_others(entity, field));
    }
    for (schema, theirs) in &entity.held_back.readers {
        let unreadable = |item| unreadable_field(schema, &schema[*theirs], item);
        if let Some(field) = unreadable(&after).filter(|_| stored.is_none_or(|item| unreadable(item).is_none())) {
            let why = format!("a sidecar of another schema is live, and could not read this `{field}`");
            return Err(Error::schema_pending(why).with_field(field));
        }
    }
    Ok(())
}

/// For an etag or version that the caller gave.
#[inline]
pub(crate) fn check_guard(entity: &Entity, field: usize) -> Result<()> {
    if entity.held_back.fields.contains(&field) {
        Err(unknown_to_others(entity, &entity.fields[field]))
    } else {
        Ok(())
    }
}

fn unknown_to_others(entity: &Entity, field: &Field) -> Error {
    let why = format!("a sidecar of another schema is live, and does not know `{}` of `{}`", field.name, entity.name);
    Error::schema_pending(why).with_field(field.name.as_str())
}

fn unreadable_field(schema: &Schema, entity: &Entity, item: &Item) -> Option<String> {
    let (recognized, mut record) = (schema.recognize(entity, item)?, item.clone());
    let is_plain = |at: usize| entity.fields[at].large.is_none();
    let read = (entity.hydrate(schema, &mut record, &recognized))
        .and_then(|_| schema.messages.encode_some(entity.message, &record, ScopeSet::ALL, is_plain, &mut Vec::new()));
    read.err().map(|fault| fault.field().split(['.', '[']).next().unwrap_or_default().to_owned())
}
