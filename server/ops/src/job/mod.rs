//! What every long command runs on: a capacity limit, retries, progress, and a checkpoint to resume from.

mod backoff;
mod checkpoint;
mod pace;
mod requests;
mod sweep;

use std::collections::BTreeMap;
use std::sync::Arc;

use leadkey_store::{IndexDefinition, Store, TableAdmin, Text};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::backoff::retry;
pub use self::checkpoint::Checkpoint;
use self::pace::Meter;
pub use self::pace::{Limits, Rate, TableLimits};
pub(crate) use self::requests::each_at_once;
pub use self::sweep::{Round, Sweep};
use crate::{Offloaded, Progress, Result};

type Reporter<'a> = Box<dyn FnMut(&Progress) + Send + 'a>;

pub struct Job<'a> {
    store: &'a dyn Store,
    limits: Limits,
    admin: Option<&'a dyn TableAdmin>,
    meters: tokio::sync::Mutex<BTreeMap<Text, Arc<Meter>>>,
    checkpoint: Option<Checkpoint>,
    pub(crate) offloaded: Option<Offloaded<'a>>,
    progress: Mutex<(Progress, Reporter<'a>)>,
}

/// What this run of a job used.
#[derive(Debug, Serialize)]
pub struct Usage {
    pub read_units: f64,
    pub write_units: f64,
    pub limits: BTreeMap<Text, TableLimits>,
    pub resumed: bool,
}

impl<'a> Job<'a> {
    /// With no limit, no checkpoint and no reports.
    pub fn new(store: &'a dyn Store) -> Self {
        Self {
            store,
            limits: Limits::default(),
            admin: None,
            meters: Default::default(),
            checkpoint: None,
            offloaded: None,
            progress: Mutex::new((Progress::default(), Box::new(|_| ()))),
        }
    }

    /// What `limits` leaves open is derived from each table's own capacity, on a backend that has such a thing.
    pub fn limited(self, admin: &'a dyn TableAdmin, limits: Limits) -> Self {
        Self { limits, admin: Some(admin), ..self }
    }

    pub fn resumable(self, checkpoint: Option<Checkpoint>) -> Self {
        Self { checkpoint, ..self }
    }

    /// Exports, loads and erasures then take the objects of large values along with the items.
    pub fn with_objects(self, offloaded: Option<Offloaded<'a>>) -> Self {
        Self { offloaded, ..self }
    }

    /// `report` is called after every request.
    pub fn reporting(self, report: impl FnMut(&Progress) + Send + 'a) -> Self {
        Self { progress: Mutex::new((Progress::default(), Box::new(report))), ..self }
    }

    /// Whether there is a checkpoint to resume from.
    pub fn can_resume(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(Checkpoint::is_in_use)
    }

    /// For a job that has run to its end.
    pub fn finish(self) -> Result<Usage> {
        let Progress { read_units, write_units, .. } = self.progress.into_inner().0;
        let limits = self.meters.into_inner().into_iter().map(|(table, meter)| (table, meter.limits())).collect();
        let resumed = self.checkpoint.map(Checkpoint::remove).transpose()?.unwrap_or(false);
        Ok(Usage { read_units, write_units, limits, resumed })
    }

    /// The state that an interrupted run last saved.
    pub(crate) fn resume<State: DeserializeOwned>(&self) -> Result<Option<State>> {
        Ok(self.checkpoint.as_ref().map(Checkpoint::read).transpose()?.flatten())
    }

    pub(crate) fn is_checkpoint_due(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(Checkpoint::is_due)
    }

    /// All the work that `state` counts as done must be durable.
    pub(crate) fn save(&self, state: &impl Serialize) -> Result<()> {
        self.checkpoint.as_ref().map_or(Ok(()), |checkpoint| checkpoint.write(state))
    }

    pub(crate) fn save_if_due(&self, state: &impl Serialize) -> Result<()> {
        if self.is_checkpoint_due() { self.save(state) } else { Ok(()) }
    }

    pub(crate) fn advance(&self, update: impl FnOnce(&mut Progress)) {
        let (progress, report) = &mut *self.progress.lock();
        update(progress);
        report(progress);
    }

    /// Those that the table has, whatever a schema declares; none for a job that is not [`limited`](Self::limited).
    pub(crate) async fn indexes(&self, table: &Text) -> leadkey_store::Result<Vec<IndexDefinition>> {
        let Some(admin) = self.admin else { return Ok(Vec::new()) };
        Ok(retry(|| admin.describe_table(table)).await?.map(|table| table.indexes).unwrap_or_default())
    }

    async fn meter(&self, table: &Text) -> leadkey_store::Result<Arc<Meter>> {
        let mut meters = self.meters.lock().await;
        if let Some(meter) = meters.get(table) {
            return Ok(meter.clone());
        }
        let has_both_limits = self.limits.read.is_some() && self.limits.write.is_some();
        let capacity = match self.admin.and_then(TableAdmin::provisioner) {
            Some(provisioner) if !has_both_limits => Some(retry(|| provisioner.throughput(table)).await?),
            _ => None,
        };
        Ok(meters.entry(table.clone()).or_insert(Meter::new(self.limits, capacity.as_deref()).into()).clone())
    }
}
