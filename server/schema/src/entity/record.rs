//! From an item to a *record*: its values in their declared forms, with those that only its keys hold.

use leadkey_store::{Item, Value};

use crate::fault::Result;
use crate::template::{Slot, Spans, Template};
use crate::types::Field;
use crate::{Entity, Key, Parts, Recognized, Schema};

/// Whether an item whose key fits an entity's templates is one of its items.
#[derive(Debug, PartialEq)]
pub enum Fit {
    Own(Parts),
    /// Its fields make another key. Shown, it would pass for the item that has that key.
    Misfiled,
}

impl Entity {
    /// Turns an item into a record. The table key stands in for any absent attribute, an index key only for fields
    /// that have no attribute.
    pub fn hydrate(&self, schema: &Schema, item: &mut Item, recognized: &Recognized) -> Result<Fit> {
        for field in &self.fields {
            if let Some(stored) = item.get_mut(&field.attribute)
                && let Some(conformed) = schema.messages.conformed(field, stored)
            {
                *stored = conformed;
            }
        }
        let mut parts = Parts::default();
        for (at, (template, spans)) in self.key.templates().zip(&recognized.spans).enumerate() {
            let moved = self.resplit(template, spans, item);
            let spans = moved.as_ref().unwrap_or(spans);
            self.read_back(template, spans, true, item)?;
            let key = item.get(&template.attribute).unwrap_or(&Value::Null);
            if !template.is_made_of(key, spans, |slot| self.part_value(slot, item)) {
                return Ok(Fit::Misfiled);
            }
            parts.note(at, moved);
        }
        if !self.is_on_its_shard(item) {
            return Ok(Fit::Misfiled);
        }
        for template in self.indexes.iter().flat_map(Key::templates) {
            let lacks = |field: &Field| field.key_only && item.get(&field.attribute).is_none();
            if template.slots.iter().any(|slot| slot.field.is_some_and(|field| lacks(&self.fields[field])))
                && let Some(spans) = item.get(&template.attribute).and_then(|key| template.matches(key))
            {
                self.read_back(template, &self.resplit(template, &spans, item).unwrap_or(spans), false, item)?;
            }
        }
        Ok(Fit::Own(parts))
    }

    fn resplit(&self, template: &Template, spans: &Spans, item: &Item) -> Option<Spans> {
        template.slots.iter().any(|slot| slot.may_hold_delimiter).then_some(())?;
        template.resplit(item.get(&template.attribute)?, spans, |slot| self.part_value(slot, item))
    }

    fn is_on_its_shard(&self, record: &Item) -> bool {
        let Some(shards) = &self.key.shards else { return true };
        // A time is hashed as it is spelt, and a field with no attribute may be unknown.
        let is_known = |by: usize| self.key_value(by, record).is_some() && self.fields[by].ty.has_one_spelling();
        let released = self.key.sigma_spellings(record.iter().map(|(_, value)| value)).first();
        let is_here = |key: &Key| key.shard(self, record).is_none_or(|own| Some(own) == key.stored_shard(record));
        !shards.by.is_none_or(is_known) || is_here(&self.key) || released.is_some_and(is_here)
    }

    fn read_back(&self, template: &Template, spans: &Spans, is_table_key: bool, item: &mut Item) -> Result<()> {
        for (at, slot) in template.slots.iter().enumerate().filter(|(_, slot)| slot.reads_back()) {
            let Some(field) = slot.field.or(self.shard.filter(|_| is_table_key)) else { continue };
            let field = &self.fields[field];
            if (is_table_key || field.key_only)
                && item.get(&field.attribute).is_none_or(is_nothing)
                && let Some(key) = item.get(&template.attribute)
                && let Some(value) = template.read(key, spans, at)?
            {
                item.insert(field.attribute.clone(), value);
            }
        }
        Ok(())
    }

    /// What the record holds for a part of a key, if anything.
    pub(crate) fn part_value<'a>(&self, slot: &Slot, record: &'a Item) -> Option<&'a Value> {
        record.get(&self.fields[slot.field?].attribute).filter(|value| !is_nothing(value))
    }
}

fn is_nothing(value: &Value) -> bool {
    *value == Value::Null || value.is_empty()
}
