//! The simulation's throughput limits, and what it learns from the requests that it throttles.

use std::time::Duration;

use leadkey_store::Item;
use tokio::time::Instant;

use super::Access;
use crate::{Simulation, TableLimit};

pub const KEY_RANGE: &str = "KeyRangeThroughput";
const DEFAULT_QUOTA: TableLimit = TableLimit { read_units: 40_000, write_units: 40_000, provisioned: false };
const BURST_SECONDS: f64 = 300.0;
/// A pause in throttling this long ends a spell of heat.
const COOLING: Duration = Duration::from_secs(2);
const TRACKED_KEYS: usize = 8;
/// A few requests do not yet tell one key from the rest.
const HOT_AFTER: u64 = 10;

/// The limits of one table or global index. Arrays are by [`Access`].
pub struct Limits {
    pub split_after: Duration,
    partition_rates: [u32; 2],
    table: Option<TableLimit>,
    buckets: [Bucket; 2],
}

/// The limits and throttles of one partition.
pub struct Heat {
    pub throttled: u64,
    buckets: [Bucket; 2],
    /// The first and last throttle of the current spell.
    spell: Option<(Instant, Instant)>,
    /// The busiest keys of the latest spell, by the space-saving algorithm.
    keys: Vec<BusyKey>,
    reported: bool,
}

struct BusyKey {
    hash: u32,
    key: Item,
    count: u64,
    /// The part of `count` that was taken over from a key that it displaced.
    inherited: u64,
}

/// Admits a request while any units are left, and takes its cost afterwards, so it can be overdrawn.
struct Bucket {
    rate: f64,
    most: f64,
    units: f64,
    filled: Instant,
}

impl Limits {
    pub fn new(simulation: &Simulation, table: &str) -> Self {
        let table = simulation.tables.get(table).copied();
        let TableLimit { read_units, write_units, provisioned } = table.unwrap_or(DEFAULT_QUOTA);
        Self {
            split_after: simulation.split_after,
            partition_rates: [simulation.partition_read_units, simulation.partition_write_units],
            table,
            buckets: [read_units, write_units]
                .map(|rate| Bucket::new(rate, if provisioned { BURST_SECONDS } else { 1.0 })),
        }
    }

    /// DynamoDB gives a table enough partitions for the capacity that is provisioned.
    pub fn partitions_needed(&self) -> u64 {
        let [reads, writes] = self.partition_rates;
        let needed = |table: TableLimit| table.read_units.div_ceil(reads).max(table.write_units.div_ceil(writes));
        self.table.filter(|table| table.provisioned).map_or(0, needed).min(4096).into()
    }

    /// DynamoDB's name for the limit that has no units left, if any.
    pub fn exceeded(&mut self, heat: &mut Heat, access: Access) -> Option<&'static str> {
        if self.buckets[access as usize].is_empty() {
            return Some(match self.table {
                Some(table) if table.provisioned => "ProvisionedThroughput",
                Some(_) => "MaxOnDemandThroughput",
                None => "AccountLimit",
            });
        }
        heat.buckets[access as usize].is_empty().then_some(KEY_RANGE)
    }

    pub fn spend(&mut self, heat: &mut Heat, access: Access, units: f64) {
        self.buckets[access as usize].units -= units;
        heat.buckets[access as usize].units -= units;
    }
}

impl Heat {
    pub fn new(limits: &Limits) -> Self {
        let buckets = limits.partition_rates.map(|rate| Bucket::new(rate, 1.0));
        Self { throttled: 0, buckets, spell: None, keys: Vec::new(), reported: false }
    }

    /// Counts a request's key during a spell. Gives the hot key the first time that the spell has one.
    pub fn note(&mut self, hash: u32, key: impl FnOnce() -> Item, throttled: bool) -> Option<&Item> {
        let now = Instant::now();
        self.spell.take_if(|(_, last)| now - *last >= COOLING);
        if throttled {
            if self.spell.is_none() {
                self.keys.clear();
                self.reported = false;
            }
            self.spell.get_or_insert((now, now)).1 = now;
            self.throttled += 1;
        }
        self.spell?;
        if let Some(known) = self.keys.iter_mut().find(|known| known.hash == hash) {
            known.count += 1;
        } else {
            self.keys.sort_by_key(|known| std::cmp::Reverse(known.count));
            let displaced = if self.keys.len() == TRACKED_KEYS { self.keys.pop() } else { None };
            let inherited = displaced.map_or(0, |displaced| displaced.count);
            self.keys.push(BusyKey { hash, key: key(), count: inherited + 1, inherited });
        }
        let news = !self.reported && self.hot_key().is_some();
        self.reported |= news;
        if news { self.hot_key() } else { None }
    }

    /// The key of more than half the requests of the latest spell. A scan has none.
    pub fn hot_key(&self) -> Option<&Item> {
        let total: u64 = self.keys.iter().map(|known| known.count).sum();
        let hot = self.keys.iter().find(|known| total >= HOT_AFTER && 2 * (known.count - known.inherited) > total);
        hot.map(|hot| &hot.key).filter(|key| !key.is_empty())
    }

    /// Once a spell has lasted, the hash that parts the busy keys. One key alone cannot be split.
    pub fn split_point(&mut self, after: Duration) -> Option<u32> {
        self.spell.filter(|(first, last)| *last - *first >= after && self.keys.len() > 1)?;
        self.keys.sort_by_key(|known| known.hash);
        self.keys.get(self.keys.len() / 2).map(|middle| middle.hash)
    }
}

impl Bucket {
    fn new(rate: u32, seconds: f64) -> Self {
        let rate = f64::from(rate);
        Self { rate, most: rate * seconds, units: rate, filled: Instant::now() }
    }

    fn is_empty(&mut self) -> bool {
        let now = Instant::now();
        self.units = self.most.min(self.units + (now - self.filled).as_secs_f64() * self.rate);
        self.filled = now;
        self.units <= 0.0
    }
}
