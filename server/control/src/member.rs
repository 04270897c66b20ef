//! A sidecar's leases on the tables of one layout.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use leadkey_schema::Schema;
use leadkey_store::clock::since_1970;
use tokio::time::Instant;

use crate::admission::Admission;
use crate::lease::{HEARTBEAT, Holder, Lease};
use crate::peers::Peers;
use crate::record::Snapshot;
use crate::settle::{Judge, RACES, lost_races};
use crate::storage::back_off;
use crate::{Control, Error, Hosting, Layout, Result, Stage, Table};

/// With more tables than this, an idle sidecar asks less often, so that it costs no more.
const TABLES_AT_FULL_RATE: usize = 8;
const SLOWEST: u32 = 15;

pub struct Member {
    control: Arc<Control>,
    holder: Holder,
    peers: Peers,
    seats: Vec<Seat>,
    /// How many times longer than usual an idle member waits.
    slowdown: u32,
    last_failure: Option<Instant>,
}

struct Seat {
    table: Table,
    /// Without leases.
    snapshot: Snapshot,
    acknowledged: u64,
    /// The version that the last renewal answered.
    answered: u64,
    renewed: Instant,
}

impl Member {
    /// Takes a lease on each table, or on none. With `force`, no break stops it.
    pub async fn join(
        control: Arc<Control>,
        layout: Arc<Layout>,
        tables: &[Table],
        holder: Holder,
        force: bool,
    ) -> Result<Self> {
        let slowdown =
            u32::try_from(tables.len().div_ceil(TABLES_AT_FULL_RATE)).map_or(SLOWEST, |it| it.clamp(1, SLOWEST));
        let mut member =
            Self { control, holder, peers: Peers::new(layout), seats: Vec::new(), slowdown, last_failure: None };
        // A schema that one table refuses must leave no mark on another.
        let mut breaks = Vec::new();
        for table in tables.iter().filter(|_| !force && tables.len() > 1) {
            let (snapshot, is_empty) = member.survey(table).await?;
            match member.admission(table, &snapshot, is_empty).check() {
                Err(Error::Refused(found)) => breaks.extend(found),
                checked => checked?,
            }
        }
        if !breaks.is_empty() {
            breaks.dedup();
            return Err(Error::Refused(breaks));
        }
        for table in tables {
            if let Err(error) = member.take_seat(table, force).await {
                let _ = member.leave().await;
                return Err(error);
            }
        }
        Ok(member)
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.peers.own
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.seats.iter().map(|seat| &seat.table)
    }

    /// How long to wait before the next [`Self::refresh`].
    pub fn pause(&self) -> Duration {
        let is_idle = !self.seats.iter().any(|seat| seat.snapshot.is_in_motion());
        self.control.poll_interval * if is_idle { self.slowdown } else { 1 }
    }

    /// Reads what has changed. With `surely`, it also makes sure that the leases are still held.
    pub async fn refresh(&mut self, surely: bool) -> Result<()> {
        let refreshed = self.read_changes(surely).await;
        self.last_failure = refreshed.as_ref().err().map(|_| Instant::now()).or(self.last_failure);
        refreshed
    }

    /// What the sidecar may do by what it has read, and how many things are pending on each table.
    pub fn stage(&self) -> (Stage, Vec<(&Table, usize)>) {
        let mut stage = Stage::default();
        let pending =
            self.seats.iter().map(|seat| (&seat.table, stage.add(&self.peers, &seat.table, &seat.snapshot).len()));
        let pending = pending.collect();
        (stage, pending)
    }

    /// The schema to serve in the present stage.
    pub fn schema(&self, stage: &Stage) -> Arc<Schema> {
        stage.apply(&self.peers)
    }

    /// Renews the leases that need it. `has_caught_up` says that every call which is still running began in the present
    /// stage. Gives whether a record has changed meanwhile, so that there is a new stage to take.
    pub async fn renew(&mut self, has_caught_up: bool) -> Result<bool> {
        let mut has_changed = false;
        for at in 0..self.seats.len() {
            let seat = &self.seats[at];
            let version = seat.snapshot.version;
            let acknowledged = if has_caught_up { version } else { seat.acknowledged };
            let is_due = self.control.hosting == Hosting::DynamoDb && seat.renewed.elapsed() >= self.heartbeat();
            if acknowledged == seat.acknowledged && seat.answered == version && !is_due {
                continue;
            }
            self.control.renew_lease(&seat.table, &self.lease(acknowledged)).await?;
            // Whoever leaves settles too. This is for the last to acknowledge, and for leases that fall silent.
            let settled = match seat.snapshot.is_in_motion() {
                true => Some(self.control.settle(&seat.table, self.judge()).await?),
                false => None,
            };
            let seat = &mut self.seats[at];
            (seat.acknowledged, seat.answered, seat.renewed) = (acknowledged, version, Instant::now());
            if let Some(snapshot) = settled.filter(|settled| settled.version > version) {
                self.adopt(at, snapshot).await?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// Only once the last call has ended. It can be tried again.
    pub async fn leave(&self) -> Result<()> {
        let leave = async |seat: &Seat| {
            self.control.release_lease(&seat.table, &self.lease(0)).await?;
            // What it last read may be out of date.
            if self.control.read(&seat.table).await?.is_in_motion() {
                self.control.settle(&seat.table, self.judge()).await?;
            }
            Ok(())
        };
        try_join_all(self.seats.iter().map(leave)).await.map(drop)
    }

    async fn read_changes(&mut self, surely: bool) -> Result<()> {
        let has_changed = async |seat: &Seat| {
            // Nobody can evict the process that has an engine open.
            if surely && self.control.hosting != Hosting::Engine {
                self.control.renew_lease(&seat.table, &self.lease(seat.acknowledged)).await?;
            }
            Ok::<_, Error>(surely || self.control.latest_version(&seat.table).await? > seat.snapshot.version)
        };
        let changed = try_join_all(self.seats.iter().map(has_changed)).await?;
        for at in (0..changed.len()).filter(|at| changed[*at]) {
            let snapshot = self.control.read(&self.seats[at].table).await?;
            self.adopt(at, snapshot).await?;
        }
        Ok(())
    }

    async fn adopt(&mut self, at: usize, snapshot: Snapshot) -> Result<()> {
        if snapshot.record.layout(&self.peers.own.id).is_none() {
            return Err(Error::Evicted);
        }
        self.peers.learn(&self.control, &self.seats[at].table, &snapshot.record).await?;
        self.seats[at].snapshot = Snapshot { leases: Vec::new(), ..snapshot };
        self.peers.retain(|id| self.seats.iter().any(|seat| seat.snapshot.record.layout(id).is_some()));
        Ok(())
    }

    /// The table as it stands, and whether it is empty where that matters.
    async fn survey(&mut self, table: &Table) -> Result<(Snapshot, bool)> {
        let judge = Judge { joining: Some(&self.peers.own.id), ..self.judge() };
        let snapshot = self.control.settle(table, judge).await?;
        self.peers.learn(&self.control, table, &snapshot.record).await?;
        let is_empty = snapshot.record.layout(&self.peers.own.id).is_none() && self.control.is_empty(table).await;
        Ok((snapshot, is_empty))
    }

    /// The lease is written before the head is, so whoever reads the head and then the leases sees it or loses the race.
    async fn take_seat(&mut self, table: &Table, force: bool) -> Result<()> {
        let (at, control) = (self.seats.len(), self.control.clone());
        for attempt in 0..RACES {
            let (snapshot, is_empty) = self.survey(table).await?;
            let admission = self.admission(table, &snapshot, is_empty);
            if !force {
                admission.check()?;
            }
            let record = Some(admission.record()).filter(|record| *record != snapshot.record);
            let version = snapshot.version + u64::from(record.is_some());
            let (acknowledged, answered, renewed) = (version, version, Instant::now());
            self.seats.truncate(at);
            self.seats.push(Seat { table: table.clone(), snapshot: snapshot.clone(), acknowledged, answered, renewed });
            control.take_lease(table, &self.lease(version)).await?;
            let has_joined = match record {
                Some(record) => {
                    control.save_layout(table, &self.peers.own).await?;
                    control.replace_record(table, &snapshot, &record).await?
                }
                None => control.count_join(table, &snapshot).await?,
            };
            if has_joined {
                let settled = control.settle(table, self.judge()).await?;
                return self.adopt(at, settled).await;
            }
            back_off(attempt).await;
        }
        Err(lost_races())
    }

    fn admission<'a>(&'a self, table: &'a Table, snapshot: &'a Snapshot, is_empty: bool) -> Admission<'a> {
        Admission { peers: &self.peers, table, snapshot, is_empty, asker: Some(&self.holder.name) }
    }

    fn judge(&self) -> Judge<'_> {
        let heeds_silence = self.last_failure.is_none_or(|failure| failure.elapsed() > SLOWEST * HEARTBEAT);
        Judge { holder: Some(&self.holder), heeds_silence, joining: None }
    }

    fn heartbeat(&self) -> Duration {
        HEARTBEAT * self.slowdown
    }

    fn lease(&self, acknowledged: u64) -> Lease {
        Lease {
            holder: self.holder.clone(),
            layout: self.peers.own.id.clone(),
            acknowledged,
            renewed: since_1970().as_millis() as u64,
            answers_within: self.control.longest_stall() + self.control.poll_interval * (self.slowdown + 1),
            heartbeat: if self.control.hosting == Hosting::DynamoDb { self.heartbeat() } else { Duration::MAX },
        }
    }
}

impl Control {
    /// A sidecar that has stood still for longer may have been evicted, and must renew its leases before it serves.
    pub fn longest_stall(&self) -> Duration {
        2 * self.poll_interval + Duration::from_secs(2)
    }
}
