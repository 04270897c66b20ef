//! An entity's key in its table, or in one index.

use std::borrow::Cow;

use leadkey_store::{Item, TableDefinition, Value};

use crate::expr::Predicate;
use crate::fault::Result;
use crate::key_spellings::Spellings;
use crate::template::{Slot, Spans, Template};
use crate::{Entity, Former};

#[derive(Debug, Clone)]
pub struct Key {
    /// Among the table's indexes; `None` for the table's own key.
    pub index: Option<usize>,
    pub partition: Vec<Template>,
    pub sort: Vec<Template>,
    pub when: Predicate,
    pub shards: Option<Shards>,
    /// The fields that the templates and the shard are made from.
    pub fields: Vec<usize>,
    pub formerly: Option<Box<Former<Self>>>,
    /// Whether this is another key's earlier form.
    pub is_former: bool,
    /// The same key as other writers spell it.
    pub(crate) spellings: Spellings,
}

/// Where the parts of a key end, if one holds its delimiter. Two items with one key can differ only in this.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Parts(Vec<(usize, Spans)>);

impl Parts {
    /// Whether the key alone says where they end.
    pub fn are_plain(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn note(&mut self, template: usize, spans: Option<Spans>) {
        self.0.extend(spans.map(|spans| (template, spans)));
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Shards {
    pub first: u32,
    pub count: u32,
    /// The field that is hashed; `None` picks a shard at random.
    pub by: Option<usize>,
}

impl Shards {
    pub fn all(&self) -> std::ops::Range<u32> {
        self.first..self.first + self.count
    }
}

impl Key {
    pub fn templates(&self) -> impl Iterator<Item = &Template> + Clone {
        self.partition.iter().chain(&self.sort)
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.templates().flat_map(|template| &template.slots)
    }

    pub fn partition_slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.partition.iter().flat_map(|template| &template.slots)
    }

    /// Of two keys that fit an item, the one with more of these claims it.
    pub(crate) fn literal_bytes(&self) -> usize {
        self.templates().map(Template::literal_bytes).sum()
    }

    pub fn partition_holds(&self, field: usize) -> bool {
        self.partition_slots().any(|slot| slot.field == Some(field))
    }

    /// Whether the key holds the field only in lower case.
    pub fn folds(&self, field: usize) -> bool {
        self.slots().filter(|slot| slot.field == Some(field)).map(|slot| slot.lower).reduce(|a, b| a && b) == Some(true)
    }

    /// Whether the record has every value that the templates need.
    pub fn is_complete(&self, entity: &Entity, record: &Item) -> bool {
        self.slots()
            .all(|slot| slot.or_empty || slot.field.is_none_or(|field| entity.key_value(field, record).is_some()))
    }

    /// The shard that the record's own values decide; `None` where there is none, or it is yet to be picked.
    pub fn shard(&self, entity: &Entity, record: &Item) -> Option<u32> {
        let shards = self.shards.as_ref()?;
        let Some(by) = shards.by else {
            let field = entity.shard.filter(|_| self.index.is_none())?;
            return record.get(&entity.fields[field].attribute)?.as_number()?.to_i128()?.try_into().ok();
        };
        let folded = self.slots().find(|slot| slot.field == Some(by)).filter(|_| self.folds(by));
        let checksum = match entity.key_value(by, record).as_deref() {
            Some(Value::S(text)) if let Some(slot) = folded => crc32fast::hash(slot.cased(text).as_bytes()),
            Some(Value::S(text)) => crc32fast::hash(text.as_bytes()),
            Some(Value::B(bytes)) => crc32fast::hash(bytes),
            Some(Value::N(number)) => crc32fast::hash(number.to_text().as_bytes()),
            _ => 0,
        };
        Some(shards.first + checksum % shards.count)
    }

    /// The shard in an item's stored key.
    pub fn stored_shard(&self, item: &Item) -> Option<u32> {
        self.partition.iter().find_map(|template| {
            let at = template.slots.iter().position(|slot| slot.field.is_none())?;
            let key = item.get(&template.attribute)?;
            key.as_text()?[template.matches(key)?[at].clone()].parse().ok()
        })
    }

    /// Every attribute of a new key.
    pub fn render(&self, entity: &Entity, record: &Item, shard: Option<u32>) -> Result<Item> {
        self.render_stored(entity, record, shard, |_| false).map(|(key, _)| key)
    }

    /// Every attribute of a key in which the parts of the fields that are `excused` may hold their delimiters.
    pub fn render_stored(
        &self,
        entity: &Entity,
        record: &Item,
        shard: Option<u32>,
        excused: impl Fn(usize) -> bool,
    ) -> Result<(Item, Parts)> {
        render(self.templates(), entity, record, shard, excused)
    }

    pub fn render_partition(&self, entity: &Entity, record: &Item, shard: Option<u32>) -> Result<Item> {
        render(self.partition.iter(), entity, record, shard, |_| true).map(|(key, _)| key)
    }

    /// Whether a record that is stored in the partition of these fields belongs there by its own. Other code may have
    /// changed a field and left an index key, or have stored a part that holds the delimiter.
    pub fn is_in_partition(&self, entity: &Entity, record: &Item, fields: &Item) -> bool {
        let agrees = |slot: &Slot| {
            let Some(field) = slot.field else { return true };
            match [record, fields].map(|record| entity.key_value(field, record)) {
                [Some(own), Some(asked)] => own == asked || slot.is_same_part(&own, &asked),
                [None, _] if self.index.is_none() => true,
                [own, asked] => own == asked,
            }
        };
        // One form of a key can spell a partition that the other form gives to other values.
        let is_certain = self.index.is_none()
            && self.formerly.is_none()
            && !self.partition_slots().any(|slot| slot.may_hold_delimiter);
        is_certain || self.partition_slots().all(agrees)
    }

    /// Whether the index attributes of a record are not as a write would leave them. `meets_when` says whether it
    /// belongs in the index. One that does not may stay there, if all the attributes are needed for something else.
    pub fn is_stale(&self, entity: &Entity, table: &TableDefinition, record: &Item, meets_when: bool) -> bool {
        if self.index.is_none() {
            return false;
        }
        if !meets_when || !self.is_complete(entity, record) {
            let others = entity.indexes.iter().filter(|other| other.index != self.index).flat_map(Self::templates);
            return self.templates().map(|template| &template.attribute).any(|attribute| {
                entity.is_for_indexes_alone(table, attribute) && others.clone().all(|its| its.attribute != attribute)
            });
        }
        let value_of = |slot: &Slot| entity.part_value(slot, record);
        let is_right = |template: &Template| {
            let Some(key) = record.get(&template.attribute) else { return false };
            let spans = template.matches(key).map(|spans| template.resplit(key, &spans, value_of).unwrap_or(spans));
            let has =
                |spans: &Spans, at, slot| value_of(slot).is_none_or(|value| template.has_part(key, spans, at, value));
            spans.is_some_and(|spans| template.slots.iter().enumerate().all(|(at, slot)| has(&spans, at, slot)))
        };
        !self.forms().any(|form| form.templates().all(is_right))
    }
}

fn render<'a>(
    templates: impl Iterator<Item = &'a Template>,
    entity: &Entity,
    record: &Item,
    shard: Option<u32>,
    excused: impl Fn(usize) -> bool,
) -> Result<(Item, Parts)> {
    let value_of = |slot: &Slot| match slot.field {
        Some(field) => entity.key_value(field, record),
        None => shard.map(|shard| Cow::Owned(i64::from(shard).into())),
    };
    let mut parts = Parts::default();
    let attributes = templates.enumerate().map(|(at, template)| {
        let (key, spans) = template.render_stored(value_of, |slot| slot.field.is_some_and(&excused))?;
        parts.note(at, spans);
        Ok((template.attribute.clone(), key))
    });
    Ok((attributes.collect::<Result<_>>()?, parts))
}
