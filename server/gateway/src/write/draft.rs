//! One item's write while it is being planned: what is known of the item, what changes, and what must still hold.

use std::collections::{BTreeMap, BTreeSet};

use leadkey_error::Error;
use leadkey_schema::Entity;
use leadkey_store::{Action, Change, Condition, Item, Path, TableDefinition, Term, Text, Value};

use super::packing::Unpacked;

/// Why planning cannot go on.
pub(super) enum Halt {
    NeedsRead,
    NeedsPacking(Box<Unpacked>),
    Refused(Error),
}

pub(super) type Planning<T> = Result<T, Halt>;

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Base<'a> {
    /// The item is assumed to exist, and only its key is known.
    Unread,
    /// The live item, as it was read.
    Stored(&'a Item),
    /// There is no live item: nothing, or a dead one.
    Vacant(Option<&'a Item>),
}

#[derive(Clone, Copy, PartialEq)]
enum Touch {
    None,
    Assigned,
    /// Changed by the store, to a value that is not known here.
    InPlace,
}

pub(super) struct Draft<'a> {
    pub entity: &'a Entity,
    pub table: &'a TableDefinition,
    pub base: Base<'a>,
    /// Records. Before using a field of either, call `know_before` or `know_after`.
    pub before: Item,
    pub after: Item,
    touched: Vec<Touch>,
    /// Attributes whose values, as read, the plan depends on.
    pinned: BTreeSet<&'a str>,
    /// Index attributes to set or remove.
    pub index_keys: BTreeMap<&'a str, Option<Value>>,
    in_place: Vec<Action>,
    pub conditions: Vec<Condition>,
}

impl<'a> Draft<'a> {
    pub fn new(entity: &'a Entity, table: &'a TableDefinition, base: Base<'a>, record: Item) -> Self {
        Self {
            entity,
            table,
            base,
            after: record.clone(),
            before: record,
            touched: vec![Touch::None; entity.fields.len()],
            pinned: BTreeSet::new(),
            index_keys: BTreeMap::new(),
            in_place: Vec::new(),
            conditions: Vec::new(),
        }
    }

    pub fn is_new(&self) -> bool {
        matches!(self.base, Base::Vacant(_))
    }

    pub fn is_touched(&self, field: usize) -> bool {
        self.is_new() || self.touched[field] != Touch::None
    }

    /// Whether the write sets or removes anything.
    pub fn changes_item(&self) -> bool {
        (0..self.touched.len()).any(|field| self.is_touched(field))
    }

    /// Makes the field's old value safe to use: the write will be conditioned on it.
    pub fn know_before(&mut self, at: usize) -> Planning<()> {
        let (entity, field) = (self.entity, &self.entity.fields[at]);
        let is_address = entity.key.fields.contains(&at)
            || entity.shard == Some(at)
            || entity.tenancy == leadkey_schema::Tenancy::Owned(at);
        match self.base {
            Base::Vacant(_) => {}
            Base::Unread if is_address && !entity.key.folds(at) && self.before.get(&field.attribute).is_some() => {}
            Base::Unread => return Err(Halt::NeedsRead),
            Base::Stored(_) if !field.key_only => self.pin(&field.attribute),
            Base::Stored(_) if is_address => {}
            Base::Stored(_) => {
                let holders = entity.indexes.iter().flat_map(|key| key.templates());
                holders
                    .filter(|template| template.slots.iter().any(|slot| slot.field == Some(at)))
                    .for_each(|template| self.pin(&template.attribute));
            }
        }
        Ok(())
    }

    pub fn know_after(&mut self, field: usize) -> Planning<()> {
        if self.touched[field] == Touch::Assigned { Ok(()) } else { self.know_before(field) }
    }

    pub fn pin(&mut self, attribute: &'a str) {
        self.pinned.insert(attribute);
    }

    /// Pins all that decides whose the item is, which entity it is of, and whether it is live.
    pub fn pin_standing(&mut self, rivals: impl Iterator<Item = &'a Entity>) {
        let entity = self.entity;
        let fields = entity.expire_time.into_iter().chain(entity.delete_time).map(|field| &entity.fields[field]);
        fields.chain(entity.tenant()).filter(|field| !field.key_only).for_each(|field| self.pin(&field.attribute));
        rivals.chain([entity]).flat_map(|entity| &entity.marker).for_each(|(attribute, _)| self.pin(attribute));
    }

    pub fn assign(&mut self, field: usize, value: Option<Value>) {
        let (attribute, zero) = (&self.entity.fields[field].attribute, || self.entity.fields[field].stored_default());
        self.touched[field] = Touch::Assigned;
        // An item without an index's key is not in it. That is right for an empty value, but zero is a value.
        let is_index_key =
            self.table.indexes.iter().flat_map(|index| index.typed_attributes()).any(|it| it.name == attribute);
        match if is_index_key { value.or_else(zero).filter(|value| value.size() > 0) } else { value } {
            Some(value) => self.after.insert(attribute.clone(), value),
            None => drop(self.after.remove(attribute)),
        }
    }

    pub fn change_in_place(&mut self, field: usize, action: Action, condition: Condition) {
        self.touched[field] = Touch::InPlace;
        self.in_place.push(action);
        self.conditions.push(condition);
    }

    /// The whole of a new item.
    pub fn into_put(mut self, key: &Item) -> (Change, Vec<Condition>) {
        let mut item = std::mem::take(&mut self.after);
        self.entity.fields.iter().filter(|field| field.key_only).for_each(|field| drop(item.remove(&field.attribute)));
        let index_keys = std::mem::take(&mut self.index_keys)
            .into_iter()
            .filter_map(|(attribute, value)| Some((Text::from(attribute), value?)));
        let item =
            item.into_iter().chain(self.entity.marker.iter().cloned()).chain(index_keys).chain(key.clone()).collect();
        (Change::Put(item), self.into_conditions())
    }

    /// Only what changes, so that attributes which the schema does not name stay.
    pub fn into_update(mut self) -> (Change, Vec<Condition>) {
        let mut assigned = std::mem::take(&mut self.index_keys);
        for (field, _) in self
            .entity
            .fields
            .iter()
            .zip(&self.touched)
            .filter(|(field, touch)| **touch == Touch::Assigned && !field.key_only)
        {
            assigned.entry(&field.attribute).or_insert_with(|| self.after.remove(&field.attribute));
        }
        let mut actions = std::mem::take(&mut self.in_place);
        actions.extend(assigned.into_iter().map(|(attribute, value)| match value {
            Some(value) => Action::Set(Path::new(attribute), Term::Value(value)),
            None => Action::Remove(Path::new(attribute)),
        }));
        (if actions.is_empty() { Change::Check } else { Change::Update(actions) }, self.into_conditions())
    }

    pub fn into_conditions(self) -> Vec<Condition> {
        let key = Path::new(self.table.partition_attribute());
        let mut conditions = self.conditions;
        let read = match self.base {
            Base::Vacant(None) => return vec![Condition::Missing(key)],
            Base::Unread => None,
            Base::Stored(item) | Base::Vacant(Some(item)) => Some(item),
        };
        conditions.push(Condition::Exists(key));
        if let Some(item) = read {
            conditions.extend(self.pinned.into_iter().filter(|attribute| !self.table.key.has(attribute)).map(
                |attribute| {
                    let path = Path::new(attribute);
                    item.get(attribute).map_or_else(
                        || Condition::Missing(path.clone()),
                        |value| Condition::equals(path.clone(), value.clone()),
                    )
                },
            ));
        }
        conditions
    }
}
