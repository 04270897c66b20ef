//! An entity's key in its table, or in one index.

use std::borrow::Cow;

use leadkey_store::{Item, Value};

use crate::Entity;
use crate::expr::Predicate;
use crate::fault::Result;
use crate::template::{Slot, Template, lower};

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
        let checksum = match entity.key_value(by, record).as_deref() {
            Some(Value::S(text)) if self.folds(by) => crc32fast::hash(lower(text).as_bytes()),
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

    /// Every attribute of the key.
    pub fn render(&self, entity: &Entity, record: &Item, shard: Option<u32>) -> Result<Item> {
        render(self.templates(), entity, record, shard)
    }

    /// Whether a record that an index has in the partition of these fields belongs there by its own. Other code may
    /// have changed a field and left the key.
    pub fn is_in_partition(&self, entity: &Entity, record: &Item, fields: &Item) -> bool {
        let differs = |field: usize| {
            let attribute = &entity.fields[field].attribute;
            record.get(attribute) != fields.get(attribute)
        };
        if self.index.is_none() || !self.partition_slots().filter_map(|slot| slot.field).any(differs) {
            return true;
        }
        let [own, asked] = [record, fields].map(|record| self.render_partition(entity, record, Some(0)).ok());
        own == asked
    }

    pub fn render_partition(&self, entity: &Entity, record: &Item, shard: Option<u32>) -> Result<Item> {
        render(self.partition.iter(), entity, record, shard)
    }
}

fn render<'a>(
    templates: impl Iterator<Item = &'a Template>,
    entity: &Entity,
    record: &Item,
    shard: Option<u32>,
) -> Result<Item> {
    let value_of = |slot: &Slot| match slot.field {
        Some(field) => entity.key_value(field, record),
        None => shard.map(|shard| Cow::Owned(i64::from(shard).into())),
    };
    templates.map(|template| Ok((template.attribute.clone(), template.render(value_of)?))).collect()
}
