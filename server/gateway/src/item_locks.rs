//! A write that reads first locks its item, so that the writes of one sidecar do not keep making each other retry.

use std::sync::Arc;

use leadkey_cache::CacheTag;
use leadkey_store::ItemKey;
use tokio::sync::{Mutex, MutexGuard};

const STRIPES: usize = 4096;

/// This only saves retries: each write is still conditioned on what it read. A write takes at most one lock, so writes
/// cannot deadlock.
#[derive(Clone)]
pub(crate) struct ItemLocks(Arc<[Mutex<()>]>);

impl Default for ItemLocks {
    fn default() -> Self {
        Self((0..STRIPES).map(|_| Mutex::new(())).collect())
    }
}

impl ItemLocks {
    pub async fn lock(&self, key: &ItemKey) -> MutexGuard<'_, ()> {
        self.0[CacheTag::item(key).0 as usize % STRIPES].lock().await
    }
}
