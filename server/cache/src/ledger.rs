//! When each part of the data was last written, in constant memory.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use leadkey_schema::{Entity, Key};
use leadkey_store::{Item, ItemKey, TableDefinition, Value};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Tags that share a stripe cost each other a miss, never a stale answer.
const STRIPES: usize = 1 << 17;

/// How long a global index may go on showing an item as it was.
pub const INDEX_LAG: Duration = Duration::from_secs(2);

/// Something that a cached answer depends on. The hash is the same on every sidecar.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CacheTag(pub u64);

impl CacheTag {
    pub fn item(key: &ItemKey) -> Self {
        key.key.iter().fold(Self(1).and(&key.table), |tag, (_, value)| tag.and_value(value))
    }

    /// Every item of the table, and so of its local indexes, that has the partition key of `key`.
    pub fn partition(table: &str, attribute: &str, key: &Item) -> Self {
        key.get(attribute).into_iter().fold(Self(2).and(table), Self::and_value)
    }

    /// A tenant's items of an entity, or with no owner the shared ones, in any global index. A write does not always
    /// learn which partition of an index its item left, and a sidecar with a newer schema may read more indexes.
    pub fn indexed(table: &str, key: &Key, owner: Option<&str>) -> Self {
        Self(3).and(table).and_entity(key).and(owner.unwrap_or_default())
    }

    /// The same for all tenants.
    pub fn all_indexed(table: &str, key: &Key) -> Self {
        Self(4).and(table).and_entity(key)
    }

    /// All of a table, for an answer that relies on the table's feed of changes.
    pub fn table(table: &str) -> Self {
        Self(5).and(table)
    }

    /// What a write to an item touches in its table, each with how long it lags behind the write.
    pub fn of_item(table: &TableDefinition, key: &ItemKey) -> impl Iterator<Item = (Self, Duration)> + use<> {
        let partition = Self::partition(&key.table, table.partition_attribute(), &key.key);
        [(Self::item(key), Duration::ZERO), (partition, Duration::ZERO)].into_iter()
    }

    /// The same in global indexes.
    pub fn of_indexes(table: &str, entity: &Entity, owner: Option<&str>) -> impl Iterator<Item = (Self, Duration)> {
        let of_form = move |key| [Self::indexed(table, key, owner), Self::all_indexed(table, key)];
        entity.key.forms().flat_map(of_form).map(|tag| (tag, INDEX_LAG))
    }

    fn and(self, part: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64_with_seed(part.as_ref(), self.0))
    }

    /// By the literal text of its table key, since a rollout may rename the entity. A key that moves has both tags.
    fn and_entity(self, key: &Key) -> Self {
        key.templates().fold(self, |tag, template| {
            template.slots.iter().fold(tag.and(&template.prefix), |tag, slot| tag.and(&slot.suffix))
        })
    }

    fn and_value(self, key: &Value) -> Self {
        match key {
            Value::S(text) => self.and(text),
            Value::B(bytes) => self.and(bytes),
            number => self.and(number.as_number().unwrap_or_default().to_text()),
        }
    }
}

pub(super) struct Ledger {
    start: Instant,
    /// Nanoseconds from `start`, plus one; zero is never. A time in the future holds the tag until then.
    written: Box<[AtomicU64]>,
    all_written: AtomicU64,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            written: (0..STRIPES).map(|_| AtomicU64::new(0)).collect(),
            all_written: AtomicU64::new(0),
        }
    }

    pub fn mark(&self, tag: CacheTag, hold: Duration) {
        self.written[tag.0 as usize % STRIPES].fetch_max(self.ticks(Instant::now() + hold), SeqCst);
    }

    pub fn mark_all(&self) {
        self.all_written.fetch_max(self.ticks(Instant::now()), SeqCst);
    }

    /// Whether any of the tags was written at or after `since`.
    pub fn written_since(&self, tags: &[CacheTag], since: Instant) -> bool {
        let stamps = tags.iter().map(|tag| &self.written[tag.0 as usize % STRIPES]).chain([&self.all_written]);
        let since = self.ticks(since);
        stamps.into_iter().any(|stamp| stamp.load(SeqCst) >= since)
    }

    fn ticks(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.start).as_nanos() as u64 + 1
    }
}
