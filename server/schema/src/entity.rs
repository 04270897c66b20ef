//! Entities: telling which one an item is, whose it is, and what its keys hold.
//!
//! A *record* is an item together with the field values read back from its keys.

use std::borrow::Cow;
use std::cmp::Reverse;

use leadkey_store::{IndexDefinition, Item, Number, TableDefinition, Text, Value, limits};
use prost_reflect::MessageDescriptor;
use smallvec::SmallVec;

use crate::fault::{Fault, Result};
use crate::template::{Slot, Spans, Template, fold};
use crate::types::{Field, Large, MessageId};
use crate::{Key, Parts, Schema, tenant_of};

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
    /// What a read shows for an item that has no version yet, where some write can be given it back.
    pub no_version: Option<Number>,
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
    /// Whether `owner` is lower-cased, so that an attribute may spell it otherwise.
    is_folded: bool,
}

impl Recognized {
    /// Whether the key allows that the item is this tenant's.
    pub fn may_belong_to(&self, tenant: &str) -> bool {
        self.owner.as_ref().is_none_or(|owner| owner == tenant || (self.is_folded && fold(owner) == fold(tenant)))
    }

    /// `None` where two parts of the key name different tenants.
    fn note_owner(&mut self, tenant: Text, is_folded: bool) -> Option<()> {
        match &self.owner {
            Some(owner) if is_folded => return (fold(owner) == fold(&tenant)).then_some(()),
            _ if !self.may_belong_to(&tenant) => return None,
            _ => (self.owner, self.is_folded) = (Some(tenant), is_folded),
        }
        Some(())
    }
}

/// Whether an item whose key fits an entity's templates is one of its items.
#[derive(Debug, PartialEq)]
pub enum Fit {
    Own(Parts),
    /// Its fields make another key. Shown, it would pass for the item that has that key.
    Misfiled,
}

/// The earliest TTL that DynamoDB acts on.
pub fn oldest_expiry(now: Number) -> Number {
    now.checked_sub(limits::TTL_AGE_SECONDS.into()).unwrap_or_default()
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
        if let Some(in_attribute) = attribute.and_then(tenant_of) {
            if !own.may_belong_to(&in_attribute) {
                return None;
            }
            (own.owner, own.is_folded) = (Some(in_attribute.into()), false);
        }
        Some(own)
    }

    /// The table key of a record in one `spelling` of the entity's, refused where it would be taken for another entity's
    /// or tenant's. Unless its parts are plain, only another writer can have stored it.
    pub fn address(&self, entity: &Entity, spelling: &Key, record: &Item, shard: Option<u32>) -> Result<(Item, Parts)> {
        let (key, parts) = spelling.render_stored(entity, record, shard, |_| true)?;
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
        Ok((key, parts))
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
    pub fn owner<'a>(&self, record: &'a Item) -> Option<Cow<'a, str>> {
        tenant_of(record.get(&self.tenant()?.attribute)?)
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

    /// What the record holds for a part of a key, if anything.
    pub(crate) fn part_value<'a>(&self, slot: &Slot, record: &'a Item) -> Option<&'a Value> {
        record.get(&self.fields[slot.field?].attribute).filter(|value| !is_nothing(value))
    }

    /// When the item expires, in epoch seconds. DynamoDB never expires an item whose TTL is years past.
    pub fn expiry(&self, item: &Item, now: Number) -> Option<Number> {
        let field = &self.fields[self.expire_time?];
        let time = item.get(&field.attribute).filter(|stored| !field.is_no_time(stored))?.as_number()?;
        (time >= oldest_expiry(now)).then_some(time)
    }

    /// False for an item that has expired or is soft-deleted.
    pub fn is_live(&self, item: &Item, now: Number) -> bool {
        let is_set = |field: &Field| item.get(&field.attribute).is_some_and(|stored| !field.is_no_time(stored));
        !self.delete_time.is_some_and(|field| is_set(&self.fields[field]))
            && self.expiry(item, now).is_none_or(|expiry| expiry > now)
    }

    /// Whether a caller's version means "still has none". Zero cannot, where it does not travel on the wire.
    pub fn is_no_version(&self, given: &Value) -> bool {
        let given = self.version.and_then(|field| self.fields[field].ty.load(given).ok()?.as_number());
        given.is_some_and(|given| given.is_zero() || Some(given) == self.no_version)
    }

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
        if let Some((field, owner)) = self.tenant().zip(recognized.owner.as_ref()).filter(|_| recognized.is_folded) {
            item.insert(field.attribute.clone(), Value::S(owner.clone()));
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
        let released = self.key.released_spelling(record.iter().map(|(_, value)| value));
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
        let mut recognized = Recognized { spans: SmallVec::new(), owner: None, is_folded: false };
        for template in self.key.templates() {
            let key = item.get(&template.attribute)?;
            let spans = template.matches(key)?;
            for (at, slot) in template.slots.iter().enumerate() {
                if slot.field.is_some_and(|field| self.tenancy == Tenancy::Owned(field)) {
                    let tenant = match template.read(key, &spans, at).ok()?? {
                        Value::S(tenant) => tenant,
                        number => tenant_of(&number)?.into(),
                    };
                    recognized.note_owner(tenant, !slot.reads_back())?;
                }
            }
            recognized.spans.push(spans);
        }
        Some(recognized)
    }
}

fn is_nothing(value: &Value) -> bool {
    *value == Value::Null || value.is_empty()
}
