//! Tries a schema on a stored item: whether a get would find it, and what a create would have stored.

use leadkey_error::Result;
use leadkey_schema::expr::Expr;
use leadkey_schema::types::{Role, ScopeSet};
use leadkey_schema::{Binding, Key, Spelling};
use leadkey_store::{Item, Number, Value};

use super::{Stored, refusal};
use crate::bind;
use crate::draft::{Base, Draft};
use crate::overlay::Overlay;

impl Stored<'_, '_> {
    /// Whether a get by the fields of its `record` looks at its key.
    pub fn is_reachable(&self, record: &Item) -> bool {
        let stored = self.schema.table_of(self.entity).key.of(self.item);
        self.entity.key.forms().any(|form| self.keys_tried(form, record).contains(&stored))
    }

    /// Where a get by the fields of its `record` looks, by one form of the key.
    pub(super) fn keys_tried(&self, key: &Key, record: &Item) -> Vec<Item> {
        let (schema, entity) = (self.schema, self.entity);
        let given = |field: &usize| {
            let value = entity.fields[*field].scalar()?.shown(record.get(&entity.fields[*field].attribute)?).ok()?;
            Some(Binding { field: *field, value: Expr::Constant(value) })
        };
        let (bound, bindings) =
            (Vec::from_iter(key.fields.iter().chain(&entity.shard).filter_map(given)), self.bindings(Number::ZERO));
        let Ok(asked) = bind::record(entity, &bound, &bindings) else { return Vec::new() };
        let sigmas = key.sigma_spellings(asked.iter().map(|(_, value)| value));
        let own = [key].into_iter().chain(sigmas).map(|key| Spelling { key, record: asked.clone() });
        let others = key.finer_spellings(entity, &asked, &bound, &bindings);
        let made = |Spelling { key: spelling, record }| {
            let shard = spelling.shard(entity, &record).or(key.stored_shard(self.item));
            schema.address(entity, spelling, &record, shard).ok().map(|(made, _)| made)
        };
        own.chain(others).chain(key.fraction_spellings(entity, &asked)).filter_map(made).collect()
    }

    /// The item that a `create` would store, given what a read shows of its `record`. It has the stored etag, version
    /// and times, or none, and stays on its random shards.
    pub fn rebuilt(&self, record: &Item, now: Number) -> Result<Item> {
        let (schema, entity, messages) = (self.schema, self.entity, &self.schema.messages);
        let is_packed = |at: usize| entity.fields[at].large.is_some();
        let mut shown = Vec::new();
        messages.encode_some(entity.message, record, ScopeSet::ALL, |at| !is_packed(at), &mut shown)?;
        let given = messages.decode(entity.message, &shown)?;

        let mut draft = Draft::new(entity, schema.table_of(entity), Base::Vacant(None), Item::new());
        for (at, field) in entity.fields.iter().enumerate() {
            let held = record.get(&field.attribute).filter(|held| **held != Value::Null);
            let value = match (field.role, field.scalar()) {
                (Role::Etag | Role::Version | Role::Tenant, _) => held.cloned(),
                _ if is_packed(at) => held.filter(|held| !field.is_unset(held)).cloned().or_else(|| field.when_new()),
                // A request may hold a key's time more finely than it is stored.
                (_, Some(scalar)) if let Some(value) = given.get(&field.attribute) => Some(scalar.rewritten(value)?),
                _ => Overlay::new(schema, ScopeSet::ALL).fresh(field, given.get(&field.attribute))?,
            };
            draft.assign(at, value);
        }
        let table_shard = entity.key.stored_shard(self.item);
        for key in &entity.indexes {
            let first = key.shards.as_ref().map_or(0, |shards| shards.first);
            let random = key.stored_shard(self.item).unwrap_or(0).saturating_sub(first);
            draft.place(key, &self.bindings(now), table_shard, random).map_err(refusal)?;
        }
        let key = entity.key.render(entity, &draft.after, entity.key.shard(entity, &draft.after).or(table_shard))?;
        for (attribute, value) in draft.spell(messages).map_err(refusal)? {
            draft.put(attribute, value);
        }
        Ok(draft.into_item(&key))
    }
}
