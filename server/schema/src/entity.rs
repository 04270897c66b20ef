//! Entities: telling which one an item is, whose it is, and what its keys hold.
//!
//! A *record* is an item together with the field values read back from its keys.

use std::borrow::Cow;
use std::cmp::Reverse;

use leadkey_store::{IndexDefinition, Item, Number, TableDefinition, Text, Value};
use prost_reflect::MessageDescriptor;
use smallvec::SmallVec;

use crate::fault::{Fault, Result};
use crate::template::{Slot, Spans, Template};
use crate::types::{Field, Large, MessageId};
use crate::{Key, Schema};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct EntityId(pub usize);

#[derive(Debug, Clone)]
pub struct Entity {
    pub id: EntityId,
    pub name: Text,
    pub descriptor: MessageDescriptor,
    pub message: MessageId,
    /// The message's fields, then one for `{$tenant}` where the message has none.
    pub fields: Vec<Field>,
    pub table: usize,
    pub key: Key,
    pub indexes: Vec<Key>,
    pub marker: Vec<(Text, Value)>,
    pub tenancy: Tenancy,
    pub unique: Vec<usize>,
    pub etag: Option<usize>,
    pub version: Option<usize>,
    pub expire_time: Option<usize>,
    pub delete_time: Option<usize>,
    pub shard: Option<usize>,
    /// Entities that may match one of this one's keys as well as it does, or better.
    pub rivals: Vec<EntityId>,
    /// Whether a rival's marker could claim an item that has this entity's key and marker.
    pub yields_to_a_marker: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenancy {
    Shared,
    /// The field that holds the tenant.
    Owned(usize),
}

/// An item's table key, taken apart.
pub struct Recognized {
    spans: SmallVec<[Spans; 2]>,
    /// `None` for a shared item, and for one whose tenant attribute is missing.
    pub owner: Option<Text>,
}

impl Schema {
    /// `Some` if the item, of which only the table key and markers are needed, is of this entity and no other.
    pub fn recognize(&self, entity: &Entity, item: &Item) -> Option<Recognized> {
        let mut own = entity.match_key(item).filter(|_| entity.is_marked(item))?;
        let rank = |entity: &Entity, matched: &Recognized| {
            let tenant_length = matched.owner.as_ref().map_or(0, Text::len);
            (entity.literal_bytes(), Reverse(tenant_length), entity.is_marked(item).then_some(entity.marker.len()))
        };
        let beats_own =
            |rival: &Entity| rival.match_key(item).is_some_and(|its| rank(rival, &its) >= rank(entity, &own));
        if entity.rivals.iter().any(|rival| beats_own(&self[*rival])) {
            return None;
        }
        let attribute = entity.tenant().filter(|field| !field.key_only).and_then(|field| item.get(&field.attribute));
        match (&own.owner, attribute.and_then(Value::as_text)) {
            (Some(in_key), Some(in_attribute)) if in_key != in_attribute => return None,
            (None, in_attribute) => own.owner = in_attribute.map(Text::from),
            _ => {}
        }
        Some(own)
    }

    /// The table key of a record, refused where it would be taken for another entity's or tenant's.
    pub fn address(&self, entity: &Entity, record: &Item, shard: Option<u32>) -> Result<Item> {
        let key = entity.key.render(entity, record, shard)?;
        if !entity.rivals.is_empty() {
            let marked = key.clone().into_iter().chain(entity.marker.iter().cloned()).collect();
            if self.recognize(entity, &marked).is_none() {
                // The culprit holds another template's literal text, so is likely the longest.
                let length = |field: usize| entity.key_value(field, record).map_or(0, |value| value.size());
                let given = entity.key.fields.iter().copied().filter(|field| entity.tenancy != Tenancy::Owned(*field));
                let name =
                    given.max_by_key(|field| length(*field)).map_or("$tenant", |field| &entity.fields[field].name);
                return Err(Fault::request("makes a key that would read back as another entity's").within(name));
            }
        }
        Ok(key)
    }
}

impl Entity {
    pub fn tenant(&self) -> Option<&Field> {
        if let Tenancy::Owned(field) = self.tenancy { Some(&self.fields[field]) } else { None }
    }

    /// Each `large` field, with its position.
    pub fn large_fields(&self) -> impl Iterator<Item = (usize, &Field, Large)> {
        self.fields.iter().enumerate().filter_map(|(at, field)| Some((at, field, field.large?)))
    }

    /// The tenant of a record.
    pub fn owner<'a>(&self, record: &'a Item) -> Option<&'a str> {
        record.get(&self.tenant()?.attribute)?.as_text()
    }

    /// The table's own key, or this entity's in the table's index `index`.
    pub fn key_in(&self, index: Option<usize>) -> Option<&Key> {
        std::iter::once(&self.key).chain(&self.indexes).find(|key| key.index == index)
    }

    /// A field's stored value as keys see it: zero and false are set, and empty text is not.
    pub fn key_value<'a>(&self, field: usize, record: &'a Item) -> Option<Cow<'a, Value>> {
        let field = &self.fields[field];
        match record.get(&field.attribute) {
            None | Some(Value::Null) => {
                let scalar = field.scalar().filter(|scalar| !field.presence && scalar.has_zero())?;
                scalar.store(scalar.default()).ok().map(Cow::Owned)
            }
            Some(value) => (value.size() > 0).then_some(Cow::Borrowed(value)),
        }
    }

    /// When the item expires, in epoch seconds. Zero is how existing tables say never.
    pub fn expiry(&self, item: &Item) -> Option<Number> {
        item.get(&self.fields[self.expire_time?].attribute)?.as_number().filter(|time| !time.is_zero())
    }

    /// False for an item that has expired or is soft-deleted.
    pub fn is_live(&self, item: &Item, now: Number) -> bool {
        let deleted = self.delete_time.and_then(|field| item.get(&self.fields[field].attribute));
        matches!(deleted, None | Some(Value::Null)) && self.expiry(item).is_none_or(|expiry| expiry > now)
    }

    /// Turns an item into a record. The table key stands in for any absent attribute, an index key only for fields
    /// that have no attribute.
    pub fn hydrate(&self, item: &mut Item, recognized: &Recognized) -> Result<()> {
        for (template, spans) in self.key.templates().zip(&recognized.spans) {
            self.read_back(template, spans, true, item)?;
        }
        for template in self.indexes.iter().flat_map(Key::templates) {
            let lacks = |field: &Field| field.key_only && item.get(&field.attribute).is_none();
            if template.slots.iter().any(|slot| slot.field.is_some_and(|field| lacks(&self.fields[field])))
                && let Some(spans) = item.get(&template.attribute).and_then(|key| template.matches(key))
            {
                self.read_back(template, &spans, false, item)?;
            }
        }
        Ok(())
    }

    fn read_back(&self, template: &Template, spans: &Spans, is_table_key: bool, item: &mut Item) -> Result<()> {
        for (at, slot) in template.slots.iter().enumerate().filter(|(_, slot)| slot.reads_back()) {
            let Some(field) = slot.field.or(self.shard.filter(|_| is_table_key)) else { continue };
            let field = &self.fields[field];
            if (is_table_key || field.key_only)
                && matches!(item.get(&field.attribute), None | Some(Value::Null))
                && let Some(key) = item.get(&template.attribute)
                && let Some(value) = template.read(key, spans, at)?
            {
                item.insert(field.attribute.clone(), value);
            }
        }
        Ok(())
    }

    /// The attributes that the index would need to hold this entity whole. With any, a read fetches each item.
    pub fn unprojected<'a>(&'a self, schema: &'a Schema, index: &IndexDefinition) -> Vec<&'a Text> {
        let table = schema.table_of(self);
        let own_key = self.indexes.iter().find(|key| key.index.is_some_and(|at| table.indexes[at].name == index.name));
        let holders = |at: usize, key: &'a Key| {
            let reads_back = move |slot: &Slot| slot.field == Some(at) && slot.reads_back();
            key.templates().filter(move |template| template.slots.iter().any(reads_back)).map(|it| &it.attribute)
        };
        let is_in = |at: usize, key: Option<&'a Key>| key.is_some_and(|key| holders(at, key).next().is_some());
        let rivals = self.rivals.iter().filter(|_| self.yields_to_a_marker).map(|rival| &schema[*rival]);
        let mut needed = Vec::from_iter(rivals.chain([self]).flat_map(|it| &it.marker).map(|(attribute, _)| attribute));
        for (at, field) in self.fields.iter().enumerate() {
            match field.key_only {
                _ if is_in(at, Some(&self.key)) || self.shard == Some(at) => {}
                false => needed.push(&field.attribute),
                true if is_in(at, own_key) => {}
                // An item may be out of any other index, so each that holds the field is needed.
                true => needed.extend(self.indexes.iter().flat_map(|key| holders(at, key))),
            }
        }
        needed.retain(|attribute| !table.projects(index, attribute));
        needed
    }

    /// Whether nothing but indexes needs this attribute, so that an item can leave them by losing it.
    pub fn is_for_indexes_alone(&self, table: &TableDefinition, attribute: &str) -> bool {
        !table.key.has(attribute)
            && self.fields.iter().all(|field| field.attribute != attribute)
            && self.marker.iter().all(|(marker, _)| marker != attribute)
    }

    pub(crate) fn literal_bytes(&self) -> usize {
        self.key.templates().map(Template::literal_bytes).sum()
    }

    fn is_marked(&self, item: &Item) -> bool {
        self.marker.iter().all(|(attribute, value)| item.get(attribute) == Some(value))
    }

    /// Takes the table key apart if it fits the templates, whoever else it fits.
    pub fn match_key(&self, item: &Item) -> Option<Recognized> {
        let mut recognized = Recognized { spans: SmallVec::new(), owner: None };
        for template in self.key.templates() {
            let key = item.get(&template.attribute)?;
            let spans = template.matches(key)?;
            for (at, slot) in template.slots.iter().enumerate() {
                if slot.field.is_some_and(|field| self.tenancy == Tenancy::Owned(field)) {
                    let Ok(Some(Value::S(tenant))) = template.read(key, &spans, at) else { return None };
                    if *recognized.owner.get_or_insert_with(|| tenant.clone()) != tenant {
                        return None;
                    }
                }
            }
            recognized.spans.push(spans);
        }
        Some(recognized)
    }
}
