//! One item during a step: its record before and after, the stored values that were used, and what was written.

use std::collections::BTreeSet;

use leadkey_error::Error;
use leadkey_schema::types::Field;
use leadkey_schema::{Entity, MOVED_AWAY, Schema, Tenancy};
use leadkey_store::{Item, TableDefinition, Value};

/// Why a step has no outcome.
pub(crate) enum Halt {
    NeedsRead,
    NeedsPacking,
    Refused(Error),
}

pub(crate) type Planning<T> = Result<T, Halt>;

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Base<'a> {
    /// The live item, as it was read.
    Stored(&'a Item),
    /// There is no live item: nothing, or one that is dead or another's.
    Vacant(Option<&'a Item>),
    /// The item is taken to be live, and only its key is known. Using anything else halts with [`Halt::NeedsRead`].
    Unread,
}

#[derive(Clone, Copy, PartialEq)]
enum Touch {
    None,
    Assigned,
    /// Assigned a value that owes nothing to the old one.
    Replaced,
    /// Changed by the store, to a value that is not known here.
    InPlace,
}

pub(crate) struct Draft<'a> {
    pub entity: &'a Entity,
    pub table: &'a TableDefinition,
    pub base: Base<'a>,
    /// Records. Before looking at a field of either, call `use_before` or `use_after`.
    pub before: Item,
    pub after: Item,
    touched: Vec<Touch>,
    /// Attributes whose stored values the outcome depends on.
    pub used: BTreeSet<&'a str>,
    /// Attributes that are to be as in `after`.
    pub written: BTreeSet<&'a str>,
}

impl<'a> Draft<'a> {
    pub fn new(entity: &'a Entity, table: &'a TableDefinition, base: Base<'a>, record: Item) -> Self {
        let touched = vec![Touch::None; entity.fields.len()];
        let (used, written) = Default::default();
        Self { entity, table, base, after: record.clone(), before: record, touched, used, written }
    }

    pub fn is_new(&self) -> bool {
        matches!(self.base, Base::Vacant(_))
    }

    pub fn is_touched(&self, field: usize) -> bool {
        self.is_new() || self.touched[field] != Touch::None
    }

    /// The live item, for a choice that need not hold at the commit. `None` where the item is new.
    pub fn peek(&self) -> Planning<Option<&'a Item>> {
        match self.base {
            Base::Stored(item) => Ok(Some(item)),
            Base::Vacant(_) => Ok(None),
            Base::Unread => Err(Halt::NeedsRead),
        }
    }

    /// Makes the field's old value safe to use: the write will be conditioned on it.
    pub fn use_before(&mut self, at: usize) -> Planning<()> {
        let (entity, field) = (self.entity, &self.entity.fields[at]);
        let is_address =
            entity.key.fields.contains(&at) || entity.shard == Some(at) || entity.tenancy == Tenancy::Owned(at);
        match self.base {
            Base::Vacant(_) => {}
            Base::Unread if is_address && !entity.key.folds(at) && self.before.get(&field.attribute).is_some() => {}
            Base::Unread => return Err(Halt::NeedsRead),
            Base::Stored(_) if !field.key_only => self.use_attributes(field),
            Base::Stored(_) if is_address => {}
            Base::Stored(_) => {
                let templates = entity.indexes.iter().flat_map(|key| key.templates());
                let holders = templates.filter(|template| template.slots.iter().any(|slot| slot.field == Some(at)));
                self.used.extend(holders.map(|template| template.attribute.as_str()));
            }
        }
        Ok(())
    }

    pub fn use_attributes(&mut self, field: &'a Field) {
        self.used.extend(field.attributes().map(|attribute| attribute.as_str()));
    }

    pub fn use_after(&mut self, field: usize) -> Planning<()> {
        if self.is_assigned(field) { Ok(()) } else { self.use_before(field) }
    }

    pub fn is_assigned(&self, field: usize) -> bool {
        matches!(self.touched[field], Touch::Assigned | Touch::Replaced)
    }

    pub fn is_replaced(&self, field: usize) -> bool {
        self.touched[field] == Touch::Replaced
    }

    pub fn note_replaced(&mut self, field: usize) {
        self.touched[field] = Touch::Replaced;
    }

    /// As [`Self::use_standing`], with the rivals that matter and the attributes that must agree with the key.
    pub fn use_identity(&mut self, schema: &'a Schema) {
        let entity = self.entity;
        let rivals = if entity.yields_to_a_marker { &entity.rivals[..] } else { &[] };
        self.use_standing(rivals.iter().map(|rival| &schema[*rival]));
        let fields = entity
            .key
            .fields
            .iter()
            .chain(&entity.shard)
            .map(|field| &entity.fields[*field])
            .filter(|field| !field.key_only);
        self.used.extend(fields.map(|field| field.attribute.as_str()));
    }

    /// Uses all that decides whose the item is, which entity it is of, and whether it is live.
    pub fn use_standing(&mut self, rivals: impl Iterator<Item = &'a Entity>) {
        let entity = self.entity;
        let times = entity.expire_time.into_iter().chain(entity.delete_time).map(|field| &entity.fields[field]);
        let fields = times.chain(entity.tenant()).filter(|field| !field.key_only);
        self.used.extend(fields.map(|field| field.attribute.as_str()));
        let markers = rivals.chain([entity]).flat_map(|entity| &entity.marker);
        self.used.extend(markers.map(|(attribute, _)| attribute.as_str()));
        self.used.extend(entity.key.moving_from().map(|_| MOVED_AWAY));
    }

    pub fn assign(&mut self, at: usize, mut value: Option<Value>) {
        let field = &self.entity.fields[at];
        let mut index_keys = self.table.indexes.iter().flat_map(|index| index.typed_attributes());
        // An item without an index's key is not in it. That is right for an empty value, but zero is a value.
        let mut vectors = self.table.indexes.iter().filter_map(|index| index.vector.as_ref());
        if field.key_only
            || index_keys.any(|key| key.name == field.attribute)
            || vectors.any(|it| it.attribute == field.attribute)
        {
            let default = || field.stored_default().filter(|_| !field.key_only);
            value = value.or_else(default).filter(|value| !value.is_empty() && *value != Value::Null);
        }
        self.touched[at] = Touch::Assigned;
        self.put(&field.attribute, value);
        if !field.key_only && !self.is_new() {
            self.written.insert(&field.attribute);
        }
    }

    pub fn assign_index_key(&mut self, attribute: &'a str, value: Option<Value>) {
        self.put(attribute, value);
        self.written.insert(attribute);
    }

    pub fn note_changed_in_place(&mut self, field: usize) {
        self.touched[field] = Touch::InPlace;
    }

    pub fn put(&mut self, attribute: &str, value: Option<Value>) {
        match value {
            Some(value) => self.after.insert(attribute, value),
            None => drop(self.after.remove(attribute)),
        }
    }
}
