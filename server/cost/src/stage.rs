//! Tables in which every item that one write expects is there, at its typical size, and which bill as DynamoDB does.

use std::collections::HashMap;

use leadkey_planner::Action;
use leadkey_schema::expr::Predicate;
use leadkey_schema::{EntityId, RECEIPTS_TABLE, Schema, Verb};
use leadkey_store::capacity::{of_failure, of_write, read_units};
use leadkey_store::{Capacity, Change, Error, Item, ItemKey, Result, TableDefinition};

use super::Typicals;

pub struct Stage<'a> {
    pub schema: &'a Schema,
    pub tables: &'a [TableDefinition],
    pub typicals: &'a Typicals,
    /// The items that the call will come to, in the order of its steps.
    pub expected: Vec<Expected>,
    pub entities: Vec<EntityId>,
    pub items: HashMap<ItemKey, Option<Item>>,
    pub used: Capacity,
    pub receipt_bytes: usize,
}

pub struct Expected {
    pub entity: EntityId,
    pub verb: Verb,
    /// What the item meets; `None` where there is no item yet.
    pub condition: Option<Predicate>,
    /// Whether Leadkey would ever read it.
    pub may_be_read: bool,
}

impl<'a> Stage<'a> {
    fn is_of(&self, entity: EntityId, key: &ItemKey) -> bool {
        let entity = &self.schema[entity];
        let marked = Item::from_iter(key.key.clone().into_iter().chain(entity.marker.iter().cloned()));
        self.schema.table_of(entity).name == key.table && self.schema.recognize(entity, &marked).is_some()
    }

    /// A key that is new to the call is that of the first expected item that it fits.
    fn item(&mut self, key: &ItemKey, fits: impl Fn(&Expected) -> bool) -> Option<Item> {
        if let Some(item) = self.items.get(key) {
            return item.clone();
        }
        let position = self.expected.iter().position(|it| fits(it) && self.is_of(it.entity, key));
        let item = position.map(|at| self.expected.remove(at)).and_then(|Expected { entity, condition, .. }| {
            self.typicals.get(&entity)?.at(self.schema, &self.schema[entity], &key.key, &condition?)
        });
        self.items.insert(key.clone(), item.clone());
        item
    }

    fn table(&self, name: &str) -> Result<&'a TableDefinition> {
        self.tables.iter().find(|table| table.name == name).ok_or_else(|| Error::NoSuchTable(name.into()))
    }

    pub fn read(&mut self, key: &ItemKey) -> Result<Option<Item>> {
        let (table, item) = (self.table(&key.table)?, self.item(key, |it| it.may_be_read));
        let bytes = item.as_ref().map_or(0, |item| table.billed_size(item, item.size()));
        self.used.add(&key.table, None, read_units(bytes, true), 0.0);
        Ok(item)
    }

    pub fn commit(&mut self, actions: Vec<Action>) -> Result<()> {
        let transactional = Action::need_transaction(&actions);
        let stored = |action: &Action| {
            let creates = matches!(action.change, Change::Put(_));
            self.item(action.address.key(), |it| creates == (it.verb == Verb::Create))
        };
        let before = Vec::from_iter(actions.iter().map(stored));
        let failed = (0..actions.len()).filter(|at| !actions[*at].holds(before[*at].as_ref()));
        let failures = Vec::from_iter(failed.map(|at| (at, before[at].clone())));
        if !failures.is_empty() {
            let writes = Vec::from_iter(actions.into_iter().map(Action::into_write));
            self.used.merge(&of_failure(&writes, &failures, transactional));
            return Err(Error::ConditionFailed(failures));
        }
        for (action, before) in actions.iter().zip(before) {
            let (key, mut after) = (action.address.key(), action.outcome(before.as_ref())?);
            let table = self.table(&key.table)?;
            let entity = self.entities.iter().find(|entity| self.is_of(**entity, key));
            if let Some(typical) = entity.and_then(|entity| self.typicals.get(entity)) {
                after = after.map(|item| typical.filled(table, item));
            }
            if table.name == RECEIPTS_TABLE {
                // Rounded, as the times in its response make it a byte or two longer from one run to the next.
                self.receipt_bytes += after.as_ref().map_or(0, super::stored_bytes).next_multiple_of(64);
            }
            self.used.merge(&of_write(table, before.as_ref(), after.as_ref(), transactional));
        }
        Ok(())
    }
}
