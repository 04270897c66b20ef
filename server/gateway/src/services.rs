//! What all the calls of one gateway share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leadkey_auth::{Identity, Sealer};
use leadkey_blobs::Objects;
use leadkey_budget::Budgets;
use leadkey_cache::Cache;
use leadkey_catalog::TableNames;
use leadkey_feed::{FeedSource, Feeds};
use leadkey_schema::Schema;
use leadkey_store::{Store, TableDefinition};
use tokio_util::task::TaskTracker;

use crate::item_locks::ItemLocks;
use crate::memory::{DecodedValues, MemoryLimiter, ResponseMemory};
use crate::route::Route;
use crate::tenure::Tenure;

/// What a gateway is made of. All but the schema and table names can outlive it, across reloads.
#[derive(Clone)]
pub struct Parts {
    pub schema: Arc<Schema>,
    pub tables: TableNames,
    pub store: Arc<dyn Store>,
    pub identity: Arc<Identity>,
    pub budgets: Arc<Budgets>,
    pub sealer: Arc<Sealer>,
    pub cache: Arc<Cache>,
    pub large: LargeValues,
    pub responses: Arc<ResponseMemory>,
    /// Without one, every watch is refused.
    pub feed: Option<FeedSource>,
    /// Writes run here, so that they finish when their caller has gone, and can be awaited at shutdown.
    pub writes: TaskTracker,
    pub tenure: Tenure,
}

/// What a gateway needs for large fields. The default has nowhere to keep objects.
#[derive(Clone, Default)]
pub struct LargeValues {
    pub limiter: Arc<MemoryLimiter>,
    pub objects: Option<Arc<Objects>>,
}

/// The parts, and the state that is made anew for each schema.
#[derive(Clone)]
pub(crate) struct Services {
    pub parts: Parts,
    /// Keeps the cache entries of one schema from another's.
    pub generation: u64,
    /// One for each of the schema's methods.
    pub routes: Arc<[Route]>,
    pub definitions: Vec<TableDefinition>,
    pub item_locks: ItemLocks,
    pub decoded: DecodedValues,
    pub feeds: Option<Arc<Feeds>>,
}

impl Services {
    pub fn new(parts: Parts) -> Self {
        static GENERATIONS: AtomicU64 = AtomicU64::new(0);
        let Parts { schema, budgets, cache, sealer, writes, .. } = &parts;
        let feeds = |source| Feeds::new(source, schema.clone(), cache.clone(), sealer.clone(), writes.clone());
        Self {
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            routes: schema.methods.iter().map(|method| Route::new(schema, method, budgets)).collect(),
            definitions: schema.table_definitions(),
            item_locks: ItemLocks::default(),
            decoded: DecodedValues::default(),
            feeds: parts.feed.clone().map(feeds),
            parts,
        }
    }
}
