//! Entities, and what their items' attributes say: whose an item is, and whether it is live.

mod recognize;
mod record;

use std::borrow::Cow;

use leadkey_store::{IndexDefinition, Item, Number, TableDefinition, Text, Value, limits};
use prost_reflect::MessageDescriptor;

pub use self::recognize::Recognized;
pub use self::record::Fit;
use crate::template::Slot;
use crate::types::{Field, Large, MessageId};
use crate::{Key, Schema, tenant_of};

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
    pub held_back: crate::HeldBack,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenancy {
    Shared,
    /// The field that holds the tenant.
    Owned(usize),
}

/// The earliest TTL that DynamoDB acts on.
pub fn oldest_expiry(now: Number) -> Number {
    now.checked_sub(limits::TTL_AGE_SECONDS.into()).unwrap_or_default()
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
                false => needed.extend(field.attributes()),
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
}
