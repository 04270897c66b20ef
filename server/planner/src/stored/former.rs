//! What it takes to bring an item from the forms that `formerly` gives to the present ones.

use leadkey_schema::types::Field;
use leadkey_schema::{Fit, Key};
use leadkey_store::{Change, Condition, Item, Text, Value, condition_fits};

use super::Stored;

impl<'s> Stored<'s, '_> {
    /// The key that the item moves to; `None` where it has that one. An error says why it has none.
    pub fn present_key(&self) -> Result<Option<Item>, String> {
        let (key, form) = (&self.entity.key, self.form());
        if key.former().is_none_or(|former| !former.has_templates_of(form)) {
            return Ok(None);
        }
        let stored = self.schema.table_of(self.entity).key.of(self.item);
        let record = self.record().map_err(|fault| fault.to_string())?;
        let tried = self.keys_tried(key, &record);
        if tried.contains(&stored) {
            return Ok(None);
        }
        // A time may be spelt in several ways, and keeps its own, so that the item keeps its place in a list.
        let keeps_place = |moved: &Item| key.place_in_order(moved) == form.place_in_order(&stored);
        let stays_ours = |moved: &Item| {
            let item = self.item.clone().into_iter().chain(moved.clone()).collect();
            Stored::identify(self.schema, self.entity.table, &item)
                .is_some_and(|it| it.entity.id == self.entity.id && it.owner() == self.owner())
        };
        tried.into_iter().find(|moved| keeps_place(moved) && stays_ours(moved)).map(Some).ok_or_else(|| {
            let refused = key.render(self.entity, &record, key.shard(self.entity, &record)).err();
            refused.map_or("its fields make no new key that reads back as its own".into(), |fault| fault.to_string())
        })
    }

    /// For a misfiled item: whether the former key makes it one of the entity's, though the present one claims its key.
    pub fn is_shadowed(&self) -> bool {
        let former = self.entity.key.former().and_then(|former| self.entity.match_form(former, self.item));
        former
            .is_some_and(|it| matches!(self.entity.hydrate(self.schema, &mut self.item.clone(), &it), Ok(Fit::Own(_))))
    }

    /// Each field that the item has in its earlier form, with what to store instead. A value that does not fit its
    /// field is left as it is.
    pub fn former_fields(&self) -> Vec<(&'s Field, Option<Value>)> {
        let messages = &self.schema.messages;
        let converted = |field: &'s Field| {
            let (former, stored) = field.former().zip(messages.held_formerly(field, self.item))?;
            let value = match messages.converted(former, field, stored)? {
                _ if former.has_type_of(field) => Some(stored.clone()),
                Some(value) => messages.spelt(field, value, None, true).ok()?,
                None => None,
            };
            Some((field, value))
        };
        self.entity.fields.iter().filter_map(converted).collect()
    }

    /// The item with its [`Self::former_fields`] converted, and the update that does so if they are as they were read.
    /// It leaves the etag, version and update time alone.
    pub fn converted(&self) -> (Item, Change, Vec<Condition>) {
        let mut draft = self.draft(self.item.clone());
        for (field, value) in self.former_fields() {
            draft.use_attributes(field);
            for attribute in field.attributes() {
                draft.put(attribute, None);
                draft.written.insert(attribute);
            }
            draft.put(&field.attribute, value);
        }
        let (item, conditions) = (draft.after.clone(), draft.conditions());
        (item, draft.into_update(Vec::new()), conditions)
    }

    /// Conditions that hold until a write changes the item. `None` where they are too many for one expression.
    pub fn while_unchanged(&self) -> Option<Vec<Condition>> {
        let (entity, mut draft) = (self.entity, self.draft(Item::new()));
        let guards = Vec::from_iter(entity.etag.into_iter().chain(entity.version).map(|at| &entity.fields[at]));
        guards.iter().for_each(|guard| draft.use_attributes(guard));
        let by_guards = (!guards.is_empty()).then(|| draft.conditions());
        let of_fields = entity.fields.iter().filter(|field| !field.key_only).flat_map(Field::attributes);
        let of_indexes = entity.indexes.iter().flat_map(Key::templates).map(|template| &template.attribute);
        let held = self.item.iter().map(|(attribute, _)| attribute);
        draft.used.extend(of_fields.chain(of_indexes).chain(held).map(Text::as_str));
        let by_values = draft.conditions();
        if condition_fits(&Condition::And(by_values.clone())) { Some(by_values) } else { by_guards }
    }
}
