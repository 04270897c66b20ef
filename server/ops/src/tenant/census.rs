//! What a pass over the tables found of a tenant's.

use std::collections::BTreeMap;

use leadkey_planner::stored::Stored;
use leadkey_store::{Item, ItemKey, Text};
use serde::{Deserialize, Serialize};

use super::{Ownership, Tenant};

const DOUBTFUL_KEYS: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Census {
    pub items: u64,
    /// Of large values. An export has those that its items refer to; a count and an erasure, the orphans too.
    pub objects: u64,
    pub tables: Vec<TableCensus>,
    /// Items that name the tenant, or lie in its table, and that the schema does not make its own.
    pub doubtful: u64,
    /// The first of those.
    pub doubtful_keys: Vec<ItemKey>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TableCensus {
    pub table: Text,
    pub items: u64,
    pub entities: BTreeMap<Text, u64>,
}

impl Census {
    pub(super) fn new(tenant: &Tenant<'_>) -> Self {
        let tables = tenant.tables().into_iter().map(|table| TableCensus { table, ..Default::default() }).collect();
        Self { items: 0, objects: 0, tables, doubtful: 0, doubtful_keys: Vec::new() }
    }

    /// Gives whether the item is the tenant's.
    pub(super) fn count(&mut self, tenant: &Tenant<'_>, table: usize, item: &Item) -> bool {
        self.sift(tenant, table, item).map(|stored| self.add(table, stored.as_ref())).is_some()
    }

    pub(super) fn add(&mut self, table: usize, stored: Option<&Stored<'_, '_>>) {
        let Some(counts) = self.tables.get_mut(table) else { return };
        (self.items, counts.items) = (self.items + 1, counts.items + 1);
        if let Some(stored) = stored {
            *counts.entities.entry(stored.entity.name.clone()).or_default() += 1;
        }
    }

    /// `Some` where the item is the tenant's, with its entity if it has one. Only a doubtful item is counted.
    pub(super) fn sift<'i>(
        &mut self,
        tenant: &'i Tenant<'_>,
        at: usize,
        item: &'i Item,
    ) -> Option<Option<Stored<'i, 'i>>> {
        let table = tenant.tables.get(at)?;
        match tenant.ownership(table, item) {
            Ownership::Theirs(stored) => return Some(stored),
            Ownership::Doubtful => {
                self.doubtful += 1;
                if self.doubtful_keys.len() < DOUBTFUL_KEYS {
                    self.doubtful_keys
                        .push(ItemKey { table: table.definition.name.clone(), key: table.definition.key.of(item) });
                }
            }
            Ownership::ShownInReceipt | Ownership::Others => {}
        }
        None
    }
}
