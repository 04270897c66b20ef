//! The embedded backend's keys of `[backend]`.

use std::collections::BTreeMap;
use std::time::Duration;

use leadkey_store::limits;
use serde::Deserialize;

use crate::{KeyMask, OpenError};

pub(crate) const MB: u64 = 1 << 20;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The bound on the engine's caches and write buffers.
    pub memory_mb: u32,
    /// How long changes are kept, and so how far back a restore can go.
    #[serde(deserialize_with = "leadkey_store::duration::any")]
    pub history: Duration,
    #[serde(deserialize_with = "leadkey_store::duration::any")]
    pub ttl_sweep_interval: Duration,
    /// Writes are refused while the disk has less free. Default: what a compaction may need, up to 1,024.
    pub disk_reserve_mb: Option<u32>,
    pub simulation: Option<Simulation>,
    #[serde(skip)]
    pub key_mask: KeyMask,
    /// Whether expired items and old changes are removed. A command that opens the directory leaves them.
    #[serde(skip)]
    pub forgets: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            memory_mb: 256,
            history: Duration::from_hours(24),
            ttl_sweep_interval: Duration::from_mins(1),
            disk_reserve_mb: None,
            simulation: None,
            key_mask: KeyMask::default(),
            forgets: true,
        }
    }
}

/// The limits and faults of the real service that an emulator lacks.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Simulation {
    pub seed: u64,
    pub partition_read_units: u32,
    pub partition_write_units: u32,
    /// The size at which a partition splits, and the limit of an item collection under a local index.
    pub partition_mb: u32,
    /// How long a partition is throttled before it splits.
    #[serde(deserialize_with = "leadkey_store::duration::any")]
    pub split_after: Duration,
    /// The most by which a global index trails its table.
    #[serde(deserialize_with = "leadkey_store::duration::any")]
    pub index_lag: Duration,
    /// The most by which the one lagging replica of three trails.
    #[serde(deserialize_with = "leadkey_store::duration::any")]
    pub replica_lag: Duration,
    /// How long a transaction holds its items.
    #[serde(deserialize_with = "leadkey_store::duration::any")]
    pub transaction_time: Duration,
    /// The share of writes that get no reply. Half of those were applied.
    pub lost_replies: f64,
    /// By deployed name. Any other table is on demand, with DynamoDB's default quota.
    pub tables: BTreeMap<String, TableLimit>,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            seed: 0,
            partition_read_units: limits::PARTITION_READ_UNITS,
            partition_write_units: limits::PARTITION_WRITE_UNITS,
            partition_mb: (limits::PARTITION_BYTES / MB) as u32,
            split_after: Duration::from_secs(30),
            index_lag: Duration::from_millis(200),
            replica_lag: Duration::from_millis(50),
            transaction_time: Duration::from_millis(5),
            lost_replies: 0.001,
            tables: BTreeMap::new(),
        }
    }
}

/// Units a second for a table, and as many again for each of its global indexes.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableLimit {
    pub read_units: u32,
    pub write_units: u32,
    /// Provisioned capacity saves up to five minutes of unused units for a burst; an on-demand maximum does not.
    #[serde(default)]
    pub provisioned: bool,
}

impl Settings {
    /// [`Engine::open`](crate::Engine::open) does this too.
    pub fn check(&self) -> Result<(), OpenError> {
        let require = |rule: bool, text| if rule { Ok(()) } else { Err(OpenError::Setting(text)) };
        require(self.memory_mb >= 32, "`memory_mb` must be at least 32")?;
        require(self.history >= Duration::from_secs(1), "`history` must be at least 1s")?;
        require(!self.ttl_sweep_interval.is_zero(), "`ttl_sweep_interval` must be above zero")?;
        let Some(simulation) = &self.simulation else { return Ok(()) };
        require((0.0..=1.0).contains(&simulation.lost_replies), "`simulation.lost_replies` must be from 0 to 1")?;
        let delays = [simulation.index_lag, simulation.replica_lag, simulation.transaction_time];
        require(delays.iter().all(|delay| *delay <= Duration::from_mins(1)), "a simulated delay must be at most 1m")?;
        let mut amounts = [simulation.partition_read_units, simulation.partition_write_units, simulation.partition_mb]
            .into_iter()
            .chain(simulation.tables.values().flat_map(|limit| [limit.read_units, limit.write_units]));
        require(amounts.all(|amount| amount > 0), "simulated units and sizes must be at least 1")
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        u64::from(self.memory_mb) * MB
    }

    pub(crate) fn partition_bytes(&self) -> u64 {
        self.simulation.as_ref().map_or(limits::PARTITION_BYTES, |simulation| u64::from(simulation.partition_mb) * MB)
    }
}
