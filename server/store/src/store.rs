//! The traits that a backend implements.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Batch, Hits, Item, ItemKey, Metered, Page, Query, Result, Scan, Search, TableDefinition, Text, Write};

/// Reads and writes with DynamoDB's rules, limits and capacity units.
///
/// Each call is one attempt: a store never retries. A write whose future is dropped may still be applied.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The view that one tenant's calls must use, where the backend enforces their [`Grant`](crate::Grant)s itself.
    fn for_tenant(&self, _tenant: &str) -> Option<Arc<dyn Store>> {
        None
    }

    async fn get(&self, key: &ItemKey, consistent: bool) -> Result<Metered<Option<Item>>>;

    /// Up to 100 distinct keys.
    async fn batch_get(&self, table: &str, keys: &[Item], consistent: bool) -> Result<Metered<Batch>>;

    /// Up to 100 distinct keys, read at one instant and answered in order.
    async fn transact_get(&self, keys: &[ItemKey]) -> Result<Metered<Vec<Option<Item>>>>;

    async fn query(&self, query: &Query) -> Result<Metered<Page>>;

    async fn scan(&self, scan: &Scan) -> Result<Metered<Page>>;

    /// Whether the table holds no item. A backend that can tell without reading one needs a narrower permission.
    async fn is_empty(&self, table: &str) -> Result<bool> {
        let scan =
            Scan { table: table.into(), index: None, segment: 0, segments: 1, consistent: true, limit: 1, after: None };
        self.scan(&scan).await.map(|page| page.value == Page::default())
    }

    /// The items of one partition of a vector index that are closest to a vector. It may be approximate, and lag.
    async fn search(&self, search: &Search) -> Result<Metered<Hits>>;

    /// Durable on return. Gives the new item of an update, the old item of a delete, and nothing for a put.
    async fn write(&self, write: Arc<Write>) -> Result<Metered<Option<Item>>>;

    /// All or nothing, on up to 100 distinct items. For ten minutes, the same writes with the same `token`
    /// (1 to 36 characters) succeed without being applied again.
    async fn transact(&self, writes: Arc<[Write]>, token: &str) -> Result<Metered<()>>;

    /// Puts up to 25 items with distinct keys, unconditionally. Gives back those to send again.
    async fn batch_put(&self, table: &str, items: &[Item]) -> Result<Metered<Vec<Item>>>;
}

/// Creates and describes tables.
#[async_trait]
pub trait TableAdmin: Send + Sync + 'static {
    /// Where tables have settings such as capacity and replicas.
    fn provisioner(&self) -> Option<&dyn crate::settings::Provisioner> {
        None
    }

    /// Where items can be erased from the past too.
    fn change_log(&self) -> Option<&dyn crate::ChangeLog> {
        None
    }

    async fn list_tables(&self) -> Result<Vec<Text>>;

    async fn describe_table(&self, table: &str) -> Result<Option<TableDefinition>>;

    /// As [`Self::describe_table`], but may leave out the TTL attribute, which DynamoDB tells only at a low rate.
    async fn describe_keys(&self, table: &str) -> Result<Option<TableDefinition>> {
        self.describe_table(table).await
    }

    /// Returns once the table can be used. A table that exists is [`Invalid`](crate::Error::Invalid).
    async fn create_table(&self, definition: &TableDefinition) -> Result<()>;

    /// Adds a global index while the table serves, and returns once it can be queried.
    async fn add_index(&self, table: &str, index: &crate::IndexDefinition) -> Result<()>;

    /// Turns on deletion of items whose `attribute`, in epoch seconds, has passed.
    async fn enable_ttl(&self, table: &str, attribute: &str) -> Result<()>;
}
