//! Two versions of a schema on three sidecars, through rollouts, rollbacks and outages.
//!
//! Every call must be right, or `SCHEMA_PENDING` where `docs/schema-changes.md` allows that. Calls go one at a time, so
//! the [`model`] knows each answer, while sidecars poll and `backfill` runs beside them.

mod breaks;
mod calls;
mod events;
mod model;
mod operator;
mod pair;
mod progress;
mod reads;
mod report;
mod version;
mod writes;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fastrand::Rng;

use self::model::Model;
use self::operator::Backfill;
use self::pair::{Pair, Side};
use self::progress::{Progress, SLOTS, Slot};
use self::reads::Listing;
pub use self::report::Failure;
use self::report::{Entry, Fault};
pub use self::version::Feature;
use crate::fleet::{Binary, Fleet, Sidecar};

const POLL_INTERVAL: Duration = Duration::from_millis(150);

#[derive(Debug, Default, Clone, Copy)]
pub struct Counts {
    pub pairs: u64,
    pub events: u64,
    pub calls: u64,
    /// Those of the calls that were `SCHEMA_PENDING`.
    pub pending: u64,
}

struct Run<'a> {
    rng: Rng,
    fleet: Fleet,
    pair: Pair,
    sidecars: [Option<Sidecar>; SLOTS],
    /// The proxy's copy of each slot's `is_cut_off`.
    cut_off: Arc<[AtomicBool; SLOTS]>,
    backfill: Option<Backfill>,
    /// A backfill has been started with this pair's new schema.
    has_backfilled: bool,
    progress: Progress,
    model: Model,
    listings: Vec<Listing>,
    /// For each tenant.
    tokens: [String; 2],
    history: Vec<Entry>,
    counts: &'a mut Counts,
}

/// Runs the pair of this seed. The seed fixes the schemas, but timing can change the history.
pub async fn check(
    binary: &Binary,
    seed: u64,
    change: Option<Feature>,
    counts: &mut Counts,
) -> Result<(), Box<Failure>> {
    let (mut rng, fleet) = (Rng::with_seed(seed), Fleet::new(binary, Some(POLL_INTERVAL)));
    let pair = Pair::generate(seed, change, &mut rng);
    counts.pairs += 1;
    let mut run = Run {
        rng,
        cut_off: events::add_faults(&fleet.proxy),
        tokens: model::TENANTS.map(|tenant| fleet.authorization(tenant)),
        fleet,
        pair: pair.clone(),
        sidecars: Default::default(),
        backfill: None,
        has_backfilled: false,
        progress: Progress::new([Slot::EMPTY; SLOTS]),
        model: Model::default(),
        listings: Vec::new(),
        history: Vec::new(),
        counts,
    };
    run.all().await.map_err(|fault| Failure { seed, pair, fault, history: run.history }.into())
}

impl Run<'_> {
    async fn all(&mut self) -> Result<(), Fault> {
        self.apply_tables(&self.pair.old).await?;
        for slot in 0..2 {
            self.start(slot, Side::Old).await?;
        }
        self.fill().await?;
        self.apply_tables(&self.pair.new).await?;
        self.wander(18, 80).await?;
        self.complete().await?;
        self.wander(6, 30).await?;
        self.complete().await?;
        if let Some(pair) = self.pair.clean_up() {
            self.record("the schema with `formerly` is now the old one, and the new one is without");
            let slots = self.progress.slots.map(|slot| Slot { side: Side::Old, ..slot });
            (self.pair, self.progress, self.has_backfilled) = (pair, Progress::new(slots), false);
            self.wander(8, 70).await?;
            self.complete().await?;
        }
        self.accept_a_break().await
    }

    /// Random events with calls between them. `forward` is the percentage of starts that are of the new schema.
    async fn wander(&mut self, events: usize, forward: u8) -> Result<(), Fault> {
        for _ in 0..events {
            self.event(forward).await?;
            let calls = self.rng.usize(..16);
            self.calls(calls).await?;
            // What one schema has just stored shows only while the other still runs.
            if self.progress.is_live(Side::Old) && self.progress.is_live(Side::New) && self.rng.u8(..3) == 0 {
                self.read_everything().await?;
            }
        }
        Ok(())
    }

    fn record(&mut self, event: impl ToString) {
        self.counts.events += 1;
        self.history.push(Entry::Event(event.to_string()));
    }
}
