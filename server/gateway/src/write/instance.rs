//! A step as it applies to one item, with the random values that it keeps through every attempt.

use aws_lc_rs::rand;
use leadkey_error::Result;
use leadkey_schema::expr::Bindings;
use leadkey_schema::types::Role;
use leadkey_schema::{Entity, Key, Step, Verb, Writes};
use leadkey_store::clock::since_1970;
use leadkey_store::{Item, Text, Value};
use ulid::Ulid;

use crate::bind;
use crate::context::Context;
use crate::handle::Address;

pub(super) struct Instance<'a> {
    /// The step's position.
    pub at: usize,
    pub step: &'a Step,
    pub entity: &'a Entity,
    /// Its position in the step's `for_each`, and the value there.
    pub element: usize,
    pub each: Item,
    /// Any id that the item is given.
    pub id: Text,
    pub etag: Text,
    pub luck: u32,
}

impl<'a> Instance<'a> {
    pub fn all(context: &'a Context, writes: &'a Writes) -> Result<Vec<Self>> {
        let mut instances = Vec::new();
        for (at, step) in writes.steps.iter().enumerate() {
            let entity = &context.schema()[step.entity];
            let generates = step.verb.may_create() && entity.fields.iter().any(|field| field.role == Role::GeneratedId);
            let if_needed = |needed: bool| if needed { unique_id() } else { Text::default() };
            instances.extend(bind::elements(context, step)?.into_iter().enumerate().map(|(element, each)| Self {
                at,
                element,
                step,
                entity,
                each,
                id: if_needed(generates),
                etag: if_needed(entity.etag.is_some() && step.verb.writes()),
                luck: fastrand::u32(..),
            }));
        }
        Ok(instances)
    }

    /// The item's address, and the record of its key fields.
    pub fn address(&self, context: &Context, bindings: &Bindings<'_>) -> Result<(Address, Item)> {
        let entity = self.entity;
        let mut record = bind::record(entity, &self.step.key, bindings)?;
        for (at, field) in entity.key.fields.iter().map(|at| (*at, &entity.fields[*at])) {
            let filled = match field.role {
                Role::GeneratedId if self.step.verb.may_create() && entity.key_value(at, &record).is_none() => {
                    Some(Value::S(self.id.clone()))
                }
                Role::CreateTime if self.step.verb == Verb::Create => field.ty.store(Value::N(context.permit.now))?,
                _ => None,
            };
            filled.into_iter().for_each(|value| record.insert(field.attribute.clone(), value));
        }
        let shard = match (entity.key.shard(entity, &record), self.step.verb) {
            (None, Verb::Create) => random_shard(&entity.key, self.luck),
            (shard, _) => shard,
        };
        if let Some((field, shard)) = entity.shard.zip(shard) {
            record.insert(entity.fields[field].attribute.clone(), i64::from(shard).into());
        }
        Ok((Address::of(context, entity, &record, shard)?, record))
    }
}

pub(super) fn random_shard(key: &Key, luck: u32) -> Option<u32> {
    key.shards.as_ref().map(|shards| shards.first + luck % shards.count)
}

/// A ULID whose first ten random bits are the microsecond, so that ids sort by time more finely.
pub(super) fn unique_id() -> Text {
    let mut random = [0; 16];
    if rand::fill(&mut random).is_err() {
        fastrand::fill(&mut random);
    }
    let now = since_1970();
    let rest = u128::from(now.subsec_micros() % 1000) << 70 | u128::from_le_bytes(random) >> (128 - 70);
    Text::from(&*Ulid::from_parts(now.as_millis() as u64, rest).array_to_str(&mut [0; ulid::ULID_LEN]))
}
