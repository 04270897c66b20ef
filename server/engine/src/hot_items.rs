//! Decoded items that are often read, so that a get need not search the tree.
//!
//! A commit removes nothing. It stamps the keys that it writes before any view shows it, and an entry counts only
//! where no stamp is later than the view that it was read from, or the view that asks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use leadkey_store::{Item, Result};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::xxh3_64;

use crate::format::key::Key;

/// Keys that share a stripe cost each other a miss, never a stale answer.
const STRIPES: usize = 1 << 15;
/// Copying a larger item costs more than finding it.
const LARGEST_BYTES: usize = 16 << 10;
const ENTRY_OVERHEAD: usize = 256;

pub struct HotItems {
    entries: Cache<Key, Arc<Entry>, ByBytes, foldhash::fast::RandomState>,
    /// The last commit that wrote a key of each stripe.
    written: Box<[AtomicU64]>,
}

struct Entry {
    item: Item,
    size: usize,
    commit: u64,
}

#[derive(Clone)]
struct ByBytes;

impl HotItems {
    pub fn new(bytes: u64) -> Self {
        let entries = Cache::with((bytes >> 11) as usize, bytes, ByBytes, Default::default(), Default::default());
        Self { entries, written: (0..STRIPES).map(|_| AtomicU64::new(0)).collect() }
    }

    pub fn stamp(&self, key: &[u8], commit: u64) {
        self.stripe(key).store(commit, SeqCst);
    }

    /// The item as of `commit`, and its size. `read` finds it there.
    pub fn get(
        &self,
        key: Key,
        commit: u64,
        read: impl FnOnce(&[u8]) -> Result<Option<(Item, usize)>>,
    ) -> Result<Option<(Item, usize)>> {
        let entry = self.entries.get(&key);
        // Loaded second, or it could miss the commit that the entry was read from.
        let written = self.stripe(&key).load(SeqCst);
        if let Some(entry) = entry.filter(|entry| written <= entry.commit.min(commit)) {
            return Ok(Some((entry.item.clone_with_room(), entry.size)));
        }
        let found = read(&key)?;
        if let Some((item, size)) = found.as_ref().filter(|(_, size)| *size <= LARGEST_BYTES && written <= commit) {
            self.entries.insert(key, Arc::new(Entry { item: item.clone(), size: *size, commit }));
        }
        Ok(found)
    }

    fn stripe(&self, key: &[u8]) -> &AtomicU64 {
        &self.written[xxh3_64(key) as usize % STRIPES]
    }
}

impl Weighter<Key, Arc<Entry>> for ByBytes {
    fn weight(&self, key: &Key, entry: &Arc<Entry>) -> u64 {
        (ENTRY_OVERHEAD + key.capacity() + entry.size + entry.item.values_within() * Item::ATTRIBUTE_BYTES) as u64
    }
}
