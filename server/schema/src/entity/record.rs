//! From an item to a *record*: its values in their declared forms, with those that only its keys hold.

use leadkey_store::{Item, Text, Value};
use smallvec::SmallVec;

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
        for field in self.fields.iter().filter(|field| !field.key_only) {
            if field.formerly.is_some() && schema.messages.read_former(field, item)? {
                continue;
            }
            if let Some(conformed) = item.get(&field.attribute).and_then(|it| schema.messages.conformed(field, it)) {
                item.insert(field.attribute.clone(), conformed);
            }
        }
        let (form, mut parts, mut shard) = (recognized.form(self), Parts::default(), None);
        for (position, (template, spans)) in form.templates().zip(&recognized.spans).enumerate() {
            let moved = self.resplit(template, spans, item);
            if !self.read_table_key(template, moved.as_ref().unwrap_or(spans), item, &mut shard)? {
                return Ok(Fit::Misfiled);
            }
            parts.note(position, moved);
        }
        if let Some(shard) = shard
            && !self.belongs_on(form, &shard, item)
            && !self.key.former().is_some_and(|it| it.has_templates_of(form) && self.belongs_on(it, &shard, item))
        {
            return Ok(Fit::Misfiled);
        }
        for template in self.indexes.iter().flat_map(Key::templates) {
            let lacks = |field: &Field| field.key_only && item.get(&field.attribute).is_none();
            if template.slots.iter().any(|slot| slot.field.is_some_and(|field| lacks(&self.fields[field])))
                && let Some(spans) = item.get(&template.attribute).and_then(|key| template.matches(key))
            {
                self.read_index_key(template, &self.resplit(template, &spans, item).unwrap_or(spans), item)?;
            }
        }
        Ok(Fit::Own(parts))
    }

    fn resplit(&self, template: &Template, spans: &Spans, item: &Item) -> Option<Spans> {
        template.slots.iter().any(|slot| slot.may_hold_delimiter).then_some(())?;
        template.resplit(item.get(&template.attribute)?, spans, |slot| self.part_value(slot, item))
    }

    /// Fills in the fields that have no attribute, and says whether the others agree with the key. It notes the `shard`.
    fn read_table_key(
        &self,
        template: &Template,
        spans: &Spans,
        item: &mut Item,
        shard: &mut Option<Value>,
    ) -> Result<bool> {
        let Some(key) = item.get(&template.attribute) else { return Ok(false) };
        let mut absent = SmallVec::<[(Text, Value); 2]>::new();
        for (at, slot) in template.slots.iter().enumerate() {
            let Some(field) = slot.field.map(|field| &self.fields[field]) else {
                *shard = template.read(key, spans, at)?;
                continue;
            };
            let earlier = || absent.iter().find(|(attribute, _)| *attribute == field.attribute).map(|(_, value)| value);
            let held = self.part_value(slot, item).or_else(earlier);
            let read = if held.is_none() && slot.reads_back() { template.read(key, spans, at)? } else { None };
            if held.or(read.as_ref()).is_some_and(|value| !template.has_part(key, spans, at, value)) {
                return Ok(false);
            }
            absent.extend(read.map(|value| (field.attribute.clone(), value)));
        }
        absent.into_iter().for_each(|(attribute, value)| item.insert(attribute, value));
        Ok(true)
    }

    /// Whether the record's fields pick this shard, by one form of the key. A SHARD field that has no attribute is
    /// filled in.
    fn belongs_on(&self, form: &Key, shard: &Value, record: &mut Item) -> bool {
        let Some(by) = form.shards.as_ref().and_then(|shards| shards.by) else {
            let Some(attribute) = self.shard.map(|field| &self.fields[field].attribute) else { return true };
            if let Some(held) = record.get(attribute).filter(|held| !is_nothing(held)) {
                return held == shard;
            }
            record.insert(attribute.clone(), shard.clone());
            return true;
        };
        let picks_it = |key: &Key| key.shard(self, record).is_some_and(|own| *shard == i64::from(own).into());
        // A time is hashed as it is spelt, and a field with no attribute may be unknown.
        picks_it(form)
            || form.sigma_spellings(record.iter().map(|(_, value)| value)).first().is_some_and(picks_it)
            || self.key_value(by, record).is_none()
            || !self.fields[by].ty.has_one_spelling()
    }

    fn read_index_key(&self, template: &Template, spans: &Spans, item: &mut Item) -> Result<()> {
        for (at, slot) in template.slots.iter().enumerate().filter(|(_, slot)| slot.reads_back()) {
            if let Some(field) = slot.field.map(|field| &self.fields[field]).filter(|field| field.key_only)
                && item.get(&field.attribute).is_none()
                && let Some(key) = item.get(&template.attribute)
                && let Some(value) = template.read(key, spans, at)?
            {
                item.insert(field.attribute.clone(), value);
            }
        }
        Ok(())
    }

    /// What the record holds for a part of a key, if anything.
    #[inline]
    pub(crate) fn part_value<'a>(&self, slot: &Slot, record: &'a Item) -> Option<&'a Value> {
        record.get(&self.fields[slot.field?].attribute).filter(|value| !is_nothing(value))
    }
}

fn is_nothing(value: &Value) -> bool {
    matches!(value, Value::Null) || value.is_empty()
}
