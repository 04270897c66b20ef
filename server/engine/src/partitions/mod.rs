//! The partitions of a table or index: ranges of the hash, each with its size and traffic.
//!
//! Rows are stored in hash order, so a split moves no data. It changes only how traffic is counted and limited.

mod limits;
mod mask;

use leadkey_store::{Error, Item, KeySchema, Result, Text};
use limits::{Heat, Limits};
pub use mask::KeyMask;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::format::{SLOTS, Sizes, SpaceId};

const HASHES: u64 = 1 << 32;
/// As a new on-demand table has.
const FIRST_PARTITIONS: u64 = 4;
/// Size splits no partition narrower than this, which bounds their number whatever the sizes say.
const NARROWEST: u64 = HASHES >> 14;

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

pub struct Partitions {
    pub space: SpaceId,
    table: Text,
    index: Option<Text>,
    split_bytes: u64,
    simulated: bool,
    mask: KeyMask,
    state: Mutex<State>,
}

struct State {
    sizes: Sizes,
    /// In hash order, and never empty.
    partitions: Vec<Partition>,
    limits: Option<Limits>,
}

struct Partition {
    hashes: std::ops::Range<u64>,
    /// By [`Access`].
    units: [f64; 2],
    heat: Option<Heat>,
}

/// One partition. Traffic counts from when the engine opened or the partition was split off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartitionReport {
    pub table: Text,
    pub index: Option<Text>,
    pub first_hash: u32,
    pub last_hash: u32,
    /// Exact up to 64 partitions of equal range, and estimated for narrower ones.
    pub items: u64,
    pub bytes: u64,
    pub read_units: f64,
    pub write_units: f64,
    /// Requests that the simulation throttled.
    pub throttled: u64,
    /// The partition key of most requests while the partition was last throttled, if there was one.
    pub hot_key: Option<Item>,
}

impl Partitions {
    pub fn new(space: SpaceId, table: &Text, index: Option<&Text>, settings: &Settings) -> Self {
        let limits = settings.simulation.as_ref().map(|simulation| Limits::new(simulation, table));
        let count = limits.as_ref().map_or(FIRST_PARTITIONS, |limits| limits.partitions_needed().max(FIRST_PARTITIONS));
        let partitions =
            (0..count).map(|n| Partition::new(n * HASHES / count..(n + 1) * HASHES / count, limits.as_ref()));
        Self {
            space,
            table: table.clone(),
            index: index.cloned(),
            split_bytes: settings.partition_bytes(),
            simulated: limits.is_some(),
            mask: settings.key_mask.clone(),
            state: Mutex::new(State { sizes: Sizes::EMPTY, partitions: partitions.collect(), limits }),
        }
    }

    /// Under the simulation, throttles a request for `item` where its partition or its table has no units left.
    pub fn admit(&self, access: Access, hash: u32, schema: &KeySchema, item: &Item) -> Result<()> {
        if !self.simulated {
            return Ok(());
        }
        let mut state = self.state.lock();
        let position = state.position(hash);
        let State { partitions, limits: Some(limits), .. } = &mut *state else { return Ok(()) };
        let Some(heat) = &mut partitions[position].heat else { return Ok(()) };
        let exceeded = limits.exceeded(heat, access);
        let key = || item.select(schema.partition.iter().map(|attribute| &attribute.name));
        if let Some(key) = heat.note(hash, key, exceeded == Some(limits::KEY_RANGE)) {
            let (table, index) = (self.table.as_str(), self.index.as_deref());
            let key = self.mask.apply(table, key);
            tracing::warn!(table, index, ?key, "hot partition key: DynamoDB would throttle it");
        }
        if let Some(hash) = heat.split_point(limits.split_after) {
            state.split(position, hash.into());
        }
        let Some(limit) = exceeded else { return Ok(()) };
        let resource = if self.index.is_some() { "Index" } else { "Table" };
        Err(Error::Throttled {
            reason: format!("{resource}{}{limit}Exceeded", ["Read", "Write"][access as usize]).into(),
        })
    }

    pub fn charge(&self, access: Access, hash: u32, units: f64) {
        let mut state = self.state.lock();
        let position = state.position(hash);
        let State { partitions, limits, .. } = &mut *state;
        let partition = &mut partitions[position];
        partition.units[access as usize] += units;
        if let Some((limits, heat)) = limits.as_mut().zip(partition.heat.as_mut()) {
            limits.spend(heat, access, units);
        }
    }

    pub fn sizes(&self) -> Sizes {
        self.state.lock().sizes.clone()
    }

    /// Takes the sizes after a commit, and halves each partition that has outgrown its limit.
    pub fn resize(&self, sizes: Sizes) {
        let mut state = self.state.lock();
        state.sizes = sizes;
        let mut position = 0;
        while let Some(hashes) = state.partitions.get(position).map(|partition| partition.hashes.clone()) {
            if share(&state.sizes.bytes, &hashes) > self.split_bytes && hashes.end - hashes.start > NARROWEST {
                state.split(position, hashes.start.midpoint(hashes.end));
            } else {
                position += 1;
            }
        }
    }

    pub fn report(&self) -> Vec<PartitionReport> {
        let state = self.state.lock();
        let report = |Partition { hashes, units, heat }: &Partition| PartitionReport {
            table: self.table.clone(),
            index: self.index.clone(),
            first_hash: hashes.start as u32,
            last_hash: (hashes.end - 1) as u32,
            items: share(&state.sizes.items, hashes),
            bytes: share(&state.sizes.bytes, hashes),
            read_units: units[Access::Read as usize],
            write_units: units[Access::Write as usize],
            throttled: heat.as_ref().map_or(0, |heat| heat.throttled),
            hot_key: heat.as_ref().and_then(Heat::hot_key).map(|key| self.mask.apply(&self.table, key)),
        };
        state.partitions.iter().map(report).collect()
    }
}

impl State {
    fn position(&self, hash: u32) -> usize {
        self.partitions.partition_point(|partition| partition.hashes.end <= hash.into())
    }

    fn split(&mut self, position: usize, at: u64) {
        let hashes = self.partitions[position].hashes.clone();
        let halves = [hashes.start..at, at..hashes.end].map(|half| Partition::new(half, self.limits.as_ref()));
        self.partitions.splice(position..=position, halves);
    }
}

impl Partition {
    fn new(hashes: std::ops::Range<u64>, limits: Option<&Limits>) -> Self {
        Self { hashes, units: [0.0; 2], heat: limits.map(Heat::new) }
    }
}

/// The part of the slots' counts that falls in a range of the hash, taking each slot as evenly filled.
fn share(slots: &[u64; SLOTS], hashes: &std::ops::Range<u64>) -> u64 {
    const WIDTH: u64 = HASHES / SLOTS as u64;
    let part = |slot: u64| {
        let overlap = hashes.end.min((slot + 1) * WIDTH) - hashes.start.max(slot * WIDTH);
        (u128::from(slots[slot as usize]) * u128::from(overlap) / u128::from(WIDTH)) as u64
    };
    (hashes.start / WIDTH..hashes.end.div_ceil(WIDTH)).map(part).sum()
}
