//! The partition keys that cost the most, and those that are throttled the most, in fixed memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use leadkey_store::{Item, Text, Value};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

/// A key with more than one part in this many of the total is never missed.
const KEPT: usize = 512;
/// A report covers the current window and the one before.
const WINDOW: Duration = Duration::from_secs(60);
/// Cheaper requests are sampled, in proportion to their cost.
const ALWAYS_COUNTED_UNITS: f64 = 16.0;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Partition {
    pub table: Text,
    pub index: Option<Text>,
    pub tenant: Option<Text>,
    /// Users' data, which leaves here only through a mask.
    pub key: Item,
}

#[derive(Default)]
pub struct HotKeys {
    counts_all: AtomicBool,
    units: Mutex<Tally>,
    throttles: Mutex<Tally>,
}

#[derive(Debug, Serialize)]
pub struct HotKeysReport {
    /// By capacity units, estimated from a sample.
    pub hottest: Vec<Ranked>,
    /// By throttled requests.
    pub most_throttled: Vec<Ranked>,
}

#[derive(Debug, Serialize)]
pub struct Ranked {
    pub table: Text,
    pub index: Option<Text>,
    pub tenant: Option<Text>,
    pub key: String,
    pub count: f64,
}

impl HotKeys {
    /// Stops sampling, which would miss most of a few calls made by hand.
    pub fn count_every_request(&self) {
        self.counts_all.store(true, Ordering::Relaxed);
    }

    /// `partitions` is called only where the request is sampled. They split its cost evenly.
    pub fn served(&self, units: f64, partitions: impl FnOnce() -> Vec<Partition>) {
        let always_counted = if self.counts_all.load(Ordering::Relaxed) { 0.0 } else { ALWAYS_COUNTED_UNITS };
        if fastrand::f64() * always_counted < units {
            let partitions = partitions();
            let each = units.max(always_counted) / partitions.len() as f64;
            self.units.lock().add(partitions, each);
        }
    }

    pub fn throttled(&self, partitions: Vec<Partition>) {
        self.throttles.lock().add(partitions, 1.0);
    }

    /// `mask` is the catalog's `TableNames::key_mask`.
    pub fn report(&self, top: usize, mask: impl Fn(&str, &Item) -> Item) -> HotKeysReport {
        let ranked = |tally: &Mutex<Tally>| {
            let counted = tally.lock().top(top);
            Vec::from_iter(counted.into_iter().map(|(Partition { table, index, tenant, key }, count)| Ranked {
                key: text_of(&mask(&table, &key)),
                table,
                index,
                tenant,
                count,
            }))
        };
        HotKeysReport { hottest: ranked(&self.units), most_throttled: ranked(&self.throttles) }
    }
}

fn text_of(key: &Item) -> String {
    let parts = key.iter().map(|(_, value)| match value {
        Value::S(text) => text.to_string(),
        Value::N(number) => number.to_string(),
        binary => serde_json::to_string(binary).unwrap_or_default(),
    });
    Vec::from_iter(parts).join(", ")
}

/// Misra and Gries's summary: counts can fall short, by at most the total over [`KEPT`].
#[derive(Default)]
struct Tally {
    began: Option<Instant>,
    current: HashMap<Partition, f64>,
    previous: HashMap<Partition, f64>,
}

impl Tally {
    fn roll(&mut self) {
        let age = self.began.map_or(Duration::MAX, |began| began.elapsed());
        if age >= WINDOW {
            self.previous = std::mem::take(&mut self.current);
            self.began = Some(Instant::now());
        }
        if age >= 2 * WINDOW {
            self.previous.clear();
        }
    }

    fn add(&mut self, partitions: Vec<Partition>, each: f64) {
        self.roll();
        partitions.into_iter().for_each(|partition| *self.current.entry(partition).or_default() += each);
        if self.current.len() >= 2 * KEPT {
            let mut counts: Vec<_> = self.current.values().copied().collect();
            let (_, &mut cut, _) = counts.select_nth_unstable_by(KEPT, |a, b| b.total_cmp(a));
            self.current.retain(|_, count| {
                *count -= cut;
                *count > 0.0
            });
        }
    }

    fn top(&mut self, top: usize) -> Vec<(Partition, f64)> {
        self.roll();
        let mut both = self.previous.clone();
        self.current.iter().for_each(|(partition, count)| *both.entry(partition.clone()).or_default() += count);
        let mut ranked: Vec<_> = both.into_iter().collect();
        ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        ranked.truncate(top);
        ranked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(key: String) -> Vec<Partition> {
        vec![Partition {
            table: "shop".into(),
            index: None,
            tenant: None,
            key: Item::from_iter([("PK", Value::S(key.into()))]),
        }]
    }

    #[tokio::test(start_paused = true)]
    async fn a_hot_key_stands_out_among_countless_others_and_fades_when_it_cools() {
        fastrand::seed(1);
        let keys = HotKeys::default();
        for number in 0..200_000 {
            keys.served(1.0, || one(if number % 50 == 0 { "hot".into() } else { number.to_string() }));
        }
        let report = keys.report(usize::MAX, |_, key| key.clone()).hottest;
        assert!(report.len() < 2 * KEPT);
        assert!(report[0].key == "hot" && (3000.0..5000.0).contains(&report[0].count), "{:?}", report[0]);
        tokio::time::advance(2 * WINDOW).await;
        assert!(keys.report(1, |_, key| key.clone()).hottest.is_empty());
    }
}
