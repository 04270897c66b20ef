//! A store in which every item that a write expects is there, at its typical size, and which bills as DynamoDB does.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use leadkey_schema::expr::Predicate;
use leadkey_schema::{EntityId, RECEIPTS_TABLE, Schema, Verb};
use leadkey_store::capacity::{of_write, read_units};
use leadkey_store::{
    Batch, Capacity, Change, Error, Hits, Item, ItemKey, Metered, Page, Query, Result, Scan, Search, Store,
    TableDefinition, Write, apply,
};
use parking_lot::Mutex;

use super::Typicals;

pub struct Stage {
    pub schema: Arc<Schema>,
    pub tables: Vec<TableDefinition>,
    pub typicals: Arc<Typicals>,
    pub scene: Mutex<Scene>,
}

/// One call.
#[derive(Default)]
pub struct Scene {
    /// The items that the call will come to, in the order of its steps.
    pub cast: Vec<Role>,
    pub entities: Vec<EntityId>,
    pub items: HashMap<ItemKey, Option<Item>>,
    pub used: Capacity,
    pub receipt_bytes: usize,
}

pub struct Role {
    pub entity: EntityId,
    pub verb: Verb,
    /// What the item meets; `None` where there is no item yet.
    pub condition: Option<Predicate>,
    /// Whether Leadkey would ever read it.
    pub may_be_read: bool,
}

impl Stage {
    fn is_of(&self, entity: EntityId, key: &ItemKey) -> bool {
        let entity = &self.schema[entity];
        let marked = Item::from_iter(key.key.clone().into_iter().chain(entity.marker.iter().cloned()));
        self.schema.table_of(entity).name == key.table && self.schema.recognize(entity, &marked).is_some()
    }

    /// A key that is new to the call is that of the first role that it fits.
    fn item(&self, scene: &mut Scene, key: &ItemKey, fits: impl Fn(&Role) -> bool) -> Option<Item> {
        if let Some(item) = scene.items.get(key) {
            return item.clone();
        }
        let role = scene
            .cast
            .iter()
            .position(|role| fits(role) && self.is_of(role.entity, key))
            .map(|at| scene.cast.remove(at));
        let item = role.and_then(|role| {
            self.typicals.get(&role.entity)?.at(&self.schema, &self.schema[role.entity], &key.key, &role.condition?)
        });
        scene.items.insert(key.clone(), item.clone());
        item
    }

    fn table(&self, name: &str) -> Result<&TableDefinition> {
        self.tables.iter().find(|table| table.name == name).ok_or_else(|| Error::NoSuchTable(name.into()))
    }

    fn read(&self, keys: impl Iterator<Item = ItemKey>, consistent: bool) -> Result<Metered<Vec<Option<Item>>>> {
        let (mut scene, mut capacity, mut items) = (self.scene.lock(), Capacity::default(), Vec::new());
        for key in keys {
            let (table, item) = (self.table(&key.table)?, self.item(&mut scene, &key, |role| role.may_be_read));
            let bytes = item.as_ref().map_or(0, |item| table.billed_size(item, item.size()));
            capacity.add(&key.table, None, read_units(bytes, consistent), 0.0);
            items.push(item);
        }
        scene.used.merge(&capacity);
        Ok(Metered { value: items, capacity })
    }

    /// Gives each item after its write, or before its removal.
    fn commit(&self, writes: &[Write], transactional: bool) -> Result<Metered<Vec<Option<Item>>>> {
        let mut scene = self.scene.lock();
        let stored = |write: &Write| {
            let creates = matches!(write.change, Change::Put(_));
            self.item(&mut scene, &write.target, |role| creates == (role.verb == Verb::Create))
        };
        let before = Vec::from_iter(writes.iter().map(stored));
        let fails = |at: &usize| {
            writes[*at].condition.as_ref().is_some_and(|it| !it.holds(before[*at].as_ref().unwrap_or(&Item::new())))
        };
        let failures = Vec::from_iter((0..writes.len()).filter(fails).map(|at| (at, before[at].clone())));
        if !failures.is_empty() {
            return Err(Error::ConditionFailed(failures));
        }
        let (mut capacity, mut items) = (Capacity::default(), Vec::new());
        for (Write { target, change, .. }, before) in writes.iter().zip(before) {
            let table = self.table(&target.table)?;
            let after = match change {
                Change::Put(item) => Some(item.clone()),
                Change::Update(actions) => Some(apply(actions, before.as_ref().unwrap_or(&target.key))?),
                Change::Check => before.clone(),
                Change::Delete => None,
            };
            let typical =
                scene.entities.iter().find(|entity| self.is_of(**entity, target)).and_then(|it| self.typicals.get(it));
            let after = after.map(|item| match typical {
                Some(typical) => typical.filled(table, item),
                None => item,
            });
            if table.name == RECEIPTS_TABLE {
                // Rounded, as the times in its response make it a byte or two longer from one run to the next.
                scene.receipt_bytes += after.as_ref().map_or(0, super::stored_bytes).next_multiple_of(64);
            }
            capacity.merge(&of_write(table, before.as_ref(), after.as_ref(), transactional));
            items.push(after.or(before));
        }
        scene.used.merge(&capacity);
        Ok(Metered { value: items, capacity })
    }
}

fn only<T>(Metered { mut value, capacity }: Metered<Vec<Option<T>>>) -> Metered<Option<T>> {
    Metered { value: value.pop().flatten(), capacity }
}

fn unused<T>() -> Result<T> {
    Err(Error::Failed("a write made a request that the cost model does not answer".into()))
}

#[async_trait]
impl Store for Stage {
    async fn get(&self, key: &ItemKey, consistent: bool) -> Result<Metered<Option<Item>>> {
        self.read([key.clone()].into_iter(), consistent).map(only)
    }

    async fn batch_get(&self, table: &str, keys: &[Item], consistent: bool) -> Result<Metered<Batch>> {
        let Metered { value, capacity } =
            self.read(keys.iter().map(|key| ItemKey { table: table.into(), key: key.clone() }), consistent)?;
        Ok(Metered { value: Batch { items: value.into_iter().flatten().collect(), unprocessed: Vec::new() }, capacity })
    }

    async fn write(&self, write: Arc<Write>) -> Result<Metered<Option<Item>>> {
        let mut written = only(self.commit(std::slice::from_ref(&write), false)?);
        written.value.take_if(|_| matches!(write.change, Change::Put(_)));
        Ok(written)
    }

    async fn transact(&self, writes: Arc<[Write]>, _: &str) -> Result<Metered<()>> {
        Ok(Metered { value: (), capacity: self.commit(&writes, true)?.capacity })
    }

    async fn transact_get(&self, _: &[ItemKey]) -> Result<Metered<Vec<Option<Item>>>> {
        unused()
    }

    async fn query(&self, _: &Query) -> Result<Metered<Page>> {
        unused()
    }

    async fn scan(&self, _: &Scan) -> Result<Metered<Page>> {
        unused()
    }

    async fn search(&self, _: &Search) -> Result<Metered<Hits>> {
        unused()
    }

    async fn batch_put(&self, _: &str, _: &[Item]) -> Result<Metered<Vec<Item>>> {
        unused()
    }
}
