//! Encoded responses, kept until they are too old or a write touches what they were read from.
//!
//! A write removes nothing. It stamps its tags in a ledger, and an entry counts only while no stamp is as late as
//! the start of its read. That one rule also covers a read that raced the write.

mod flight;
mod ledger;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use leadkey_error::{Reason, Result};
use leadkey_store::Number;
use serde::Deserialize;
use smallvec::SmallVec;
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::flight::Flights;
pub use self::flight::{FlightRole, Leader};
pub use self::ledger::CacheTag;
pub use self::ledger::INDEX_LAG;
use self::ledger::Ledger;

/// How long after a write a replica may still return the item as it was. Fills are consistent meanwhile.
const REPLICA_LAG: Duration = Duration::from_secs(60);
/// What an entry takes besides its key and response.
const ENTRY_OVERHEAD: usize = 480;
/// Tenants are counted by hash, so that their number takes no memory.
const TENANT_STRIPES: usize = 1 << 13;
const OUTBOX: usize = 1 << 16;
const MB: u64 = 1024 * 1024;

/// The `[cache]` section.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub max_mb: u32,
    /// The most that one tenant's entries may take; by default a quarter of `max_mb`.
    pub tenant_max_mb: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_mb: 64, tenant_max_mb: None }
    }
}

/// A write, as other sidecars need to hear of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Invalidation {
    pub tag: u64,
    /// For how long nothing read from the tag may be kept.
    pub hold_ms: u32,
}

pub struct Cache {
    entries: moka::sync::Cache<Arc<[u8]>, Arc<Entry>, foldhash::fast::RandomState>,
    ledger: Ledger,
    flights: Flights,
    tenant_bytes: Arc<[AtomicI64]>,
    tenant_limit: i64,
    outbox: ArcSwapOption<mpsc::Sender<Invalidation>>,
    overflowed: AtomicBool,
}

pub type CacheTags = SmallVec<[CacheTag; 2]>;

pub struct Entry {
    pub result: Result<Bytes>,
    pub began: Instant,
    pub tags: CacheTags,
    /// When the first of its items expires, in seconds since 1970.
    pub expiry: Option<Number>,
    /// Past this age it is of no use, even as a stale answer.
    pub lifetime: Duration,
    pub tenant_hash: u64,
}

impl Cache {
    pub fn new(settings: Settings) -> Arc<Self> {
        let tenant_bytes: Arc<[AtomicI64]> = (0..TENANT_STRIPES).map(|_| AtomicI64::new(0)).collect();
        let (refunds, max_bytes) = (tenant_bytes.clone(), u64::from(settings.max_mb) * MB);
        let entries = moka::sync::Cache::builder()
            .max_capacity(max_bytes)
            .weigher(|key: &Arc<[u8]>, entry: &Arc<Entry>| entry.weight(key))
            .expire_after(Lifetimes)
            .eviction_listener(move |key, entry, _| {
                refunds[entry.tenant_stripe()].fetch_sub(entry.weight(&key).into(), Relaxed);
            })
            .build_with_hasher(Default::default());
        Arc::new(Self {
            entries,
            ledger: Ledger::new(),
            flights: Flights::default(),
            tenant_bytes,
            tenant_limit: settings.tenant_max_mb.map_or(max_bytes / 4, |mb| u64::from(mb) * MB) as i64,
            outbox: ArcSwapOption::empty(),
            overflowed: AtomicBool::new(false),
        })
    }

    /// This sidecar's writes from now on, for a fleet link to pass on.
    pub fn subscribe(&self) -> mpsc::Receiver<Invalidation> {
        let (sender, receiver) = mpsc::channel(OUTBOX);
        self.outbox.store(Some(Arc::new(sender)));
        receiver
    }

    /// Whether the subscriber has missed writes by falling behind, since this was last asked.
    pub fn take_overflowed(&self) -> bool {
        self.overflowed.swap(false, Relaxed)
    }

    /// Another sidecar's writes.
    pub fn apply_remote(&self, invalidations: &[Invalidation]) {
        for Invalidation { tag, hold_ms } in invalidations {
            self.ledger.mark(CacheTag(*tag), Duration::from_millis((*hold_ms).into()).min(REPLICA_LAG));
        }
    }

    /// As if everything had just been written.
    pub fn clear(&self) {
        self.ledger.mark_all();
    }

    /// For a write that other sidecars hear of by themselves.
    pub fn invalidate_here(&self, tag: CacheTag, hold: Duration) {
        self.ledger.mark(tag, hold);
    }

    pub fn invalidate(&self, tag: CacheTag, hold: Duration) {
        self.ledger.mark(tag, hold);
        let invalidation = Invalidation { tag: tag.0, hold_ms: hold.as_millis() as u32 };
        if self.outbox.load().as_ref().is_some_and(|outbox| outbox.try_send(invalidation).is_err()) {
            self.overflowed.store(true, Relaxed);
        }
    }

    /// The entry, if it is younger than `max_age`, no write has touched it and none of its items has expired.
    pub fn find(&self, key: &[u8], max_age: Duration, now: Number) -> Option<Arc<Entry>> {
        let is_good =
            |entry: &Arc<Entry>| entry.is_unexpired(now) && self.is_current(&entry.tags, entry.began, max_age);
        self.entries.get(key).filter(is_good)
    }

    /// A reader may share a read only if that read's answer could have come from the cache.
    pub fn join(&self, key: &[u8], tags: &[CacheTag], max_age: Duration) -> FlightRole<'_> {
        self.flights.join(key, |began| self.is_current(tags, began, max_age))
    }

    /// Whether a replica might not have the last write to these tags yet.
    pub fn may_lag(&self, tags: &[CacheTag]) -> bool {
        let now = Instant::now();
        now.checked_sub(REPLICA_LAG).is_none_or(|since| self.ledger.written_since(tags, since))
    }

    /// Hands a finished read to its followers, and keeps it if it is an answer.
    pub fn complete(&self, leader: Leader<'_>, entry: Entry) {
        let is_answer = entry.result.as_ref().err().is_none_or(|error| error.reason() == Reason::NotFound);
        let entry = Arc::new(entry);
        if is_answer && self.is_current(&entry.tags, entry.began, entry.lifetime) {
            self.keep(&leader.key, entry.clone());
        }
        leader.announce.send_replace(Some(entry));
    }

    fn keep(&self, key: &Arc<[u8]>, entry: Arc<Entry>) {
        let (used, weight) = (&self.tenant_bytes[entry.tenant_stripe()], i64::from(entry.weight(key)));
        if used.load(Relaxed) + weight > self.tenant_limit {
            // The entry that this one replaces may be what fills the tenant's share.
            self.entries.invalidate(key);
        }
        if used.fetch_add(weight, Relaxed) + weight <= self.tenant_limit {
            self.entries.insert(key.clone(), entry);
        } else {
            used.fetch_sub(weight, Relaxed);
        }
    }

    fn is_current(&self, tags: &[CacheTag], began: Instant, max_age: Duration) -> bool {
        began.elapsed() < max_age && !self.ledger.written_since(tags, began)
    }
}

impl Entry {
    pub fn is_unexpired(&self, now: Number) -> bool {
        self.expiry.is_none_or(|expiry| expiry > now)
    }

    fn weight(&self, key: &[u8]) -> u32 {
        let bytes =
            ENTRY_OVERHEAD + key.len() + size_of_val(&self.tags[..]) + self.result.as_ref().map_or(256, Bytes::len);
        bytes.try_into().unwrap_or(u32::MAX)
    }

    fn tenant_stripe(&self) -> usize {
        self.tenant_hash as usize % TENANT_STRIPES
    }
}

/// Only frees memory: `find` judges age by itself.
struct Lifetimes;

impl moka::Expiry<Arc<[u8]>, Arc<Entry>> for Lifetimes {
    fn expire_after_create(&self, _: &Arc<[u8]>, entry: &Arc<Entry>, _: std::time::Instant) -> Option<Duration> {
        Some(entry.lifetime)
    }

    fn expire_after_update(
        &self,
        _: &Arc<[u8]>,
        entry: &Arc<Entry>,
        _: std::time::Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(entry.lifetime)
    }
}
