//! For tables that could not be checked at the start. An index that projects less than the schema says gives items
//! that lack fields, and no error, so each is compared with the schema before its first page is used, and is
//! not read until it has been.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use leadkey_catalog::TableNames;
use leadkey_store::{
    Batch, Error, Hits, Item, ItemKey, Metered, Page, Query, Result, Scan, Search, Store, TableAdmin, TableDefinition,
    Text, Write,
};
use parking_lot::RwLock;

use super::shape;

pub struct CheckedIndexes {
    store: Arc<dyn Store>,
    checker: Arc<Checker>,
}

struct Checker {
    admin: Arc<dyn TableAdmin>,
    /// Under the schema's names.
    tables: Vec<TableDefinition>,
    names: TableNames,
    /// By deployed table and index.
    passed: RwLock<HashSet<(Text, Text)>>,
}

impl CheckedIndexes {
    pub fn new(
        store: Arc<dyn Store>,
        admin: Arc<dyn TableAdmin>,
        tables: Vec<TableDefinition>,
        names: TableNames,
    ) -> Self {
        Self { store, checker: Arc::new(Checker { admin, tables, names, passed: RwLock::default() }) }
    }

    /// The read comes first, so that a tenant who has no table cannot use up the control plane's rate.
    async fn checked<T>(&self, table: &Text, index: Option<&Text>, read: Result<T>) -> Result<T> {
        if let (Some(index), Ok(_) | Err(Error::Invalid(_))) = (index, &read) {
            self.checker.check((table.clone(), index.clone())).await?;
        }
        read
    }
}

impl Checker {
    async fn check(&self, place: (Text, Text)) -> Result<()> {
        if self.passed.read().contains(&place) {
            return Ok(());
        }
        let (table, index) = (place.0.as_str(), place.1.as_str());
        let wanted = self.tables.iter().find(|wanted| wanted.name == self.names.logical(table));
        let Some(wanted) = wanted.and_then(|wanted| wanted.index(index)) else { return Ok(()) };
        let difference = match self.admin.describe_keys(table).await {
            Ok(None) => return Err(Error::NoSuchTable(table.into())),
            Ok(Some(deployed)) => match deployed.index(index) {
                Some(existing) => shape::index_difference(wanted, existing, &deployed),
                None => Some("it is missing; run `leadkey table apply`".into()),
            },
            Err(Error::Failed(cause)) => {
                Some(format!("it cannot be compared with the schema, which needs `dynamodb:DescribeTable`: {cause}"))
            }
            Err(error) => return Err(error),
        };
        if let Some(difference) = difference {
            return Err(Error::Failed(format!("table `{table}`: index `{index}`: {difference}")));
        }
        self.passed.write().insert(place);
        Ok(())
    }
}

#[async_trait]
impl Store for CheckedIndexes {
    fn for_tenant(&self, tenant: &str) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self { store: self.store.for_tenant(tenant)?, checker: self.checker.clone() }))
    }

    async fn query(&self, query: &Query) -> Result<Metered<Page>> {
        self.checked(&query.table, query.index.as_ref(), self.store.query(query).await).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Metered<Page>> {
        self.checked(&scan.table, scan.index.as_ref(), self.store.scan(scan).await).await
    }

    async fn search(&self, search: &Search) -> Result<Metered<Hits>> {
        self.checked(&search.table, Some(&search.index), self.store.search(search).await).await
    }

    async fn get(&self, key: &ItemKey, consistent: bool) -> Result<Metered<Option<Item>>> {
        self.store.get(key, consistent).await
    }

    async fn batch_get(&self, table: &str, keys: &[Item], consistent: bool) -> Result<Metered<Batch>> {
        self.store.batch_get(table, keys, consistent).await
    }

    async fn transact_get(&self, keys: &[ItemKey]) -> Result<Metered<Vec<Option<Item>>>> {
        self.store.transact_get(keys).await
    }

    async fn write(&self, write: Arc<Write>) -> Result<Metered<Option<Item>>> {
        self.store.write(write).await
    }

    async fn transact(&self, writes: Arc<[Write]>, token: &str) -> Result<Metered<()>> {
        self.store.transact(writes, token).await
    }

    async fn batch_put(&self, table: &str, items: &[Item]) -> Result<Metered<Vec<Item>>> {
        self.store.batch_put(table, items).await
    }
}
