//! What an operator can decide: to accept a break, evict a sidecar or forget a schema.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::admission::Admission;
use crate::orders::Order;
use crate::peers::Peers;
use crate::record::Snapshot;
use crate::settle::{Judge, RACES, lost_races};
use crate::{Control, Error, Layout, Result, Table};

/// How long a command waits for sidecars, and whom it tells.
pub struct Patience<'a> {
    pub until: Instant,
    pub on_wait: &'a mut dyn FnMut(&str),
}

impl Control {
    /// Accepts the breaks of this name, or takes the index or `unique` of this name for built.
    pub async fn accept(&self, layout: &Arc<Layout>, tables: &[Table], name: &str) -> Result<()> {
        let (mut peers, mut is_found) = (Peers::new(layout.clone()), false);
        for table in tables {
            let snapshot = self.survey(&mut peers, table).await?;
            let admission = Admission { peers: &peers, table, snapshot: &snapshot, is_empty: false, asker: None };
            let objections = admission.objections().into_iter().filter(|objection| objection.found.name == name);
            let mut orders = Vec::from_iter(objections.map(|objection| Order::Accepted(objection.acceptance)));
            // Items that a move has left behind would be lost, so only a backfill can finish one.
            for (_, build) in snapshot.unbuilt().filter(|(unbuilt, _)| *unbuilt == name && !name.starts_with("move")) {
                if !build.undone_by.is_empty() {
                    return Err(Error::Impossible(format!("`{name}` is not kept up by every schema that is deployed")));
                }
                orders.push(Order::Finished(build.token.clone()));
            }
            orders.sort_by_key(Order::key);
            orders.dedup_by_key(|order| order.key());
            if !orders.is_empty() {
                is_found = true;
                self.give(table, &orders, None).await?;
            }
        }
        if is_found { Ok(()) } else { Err(Error::Impossible(format!("nothing named `{name}` waits to be accepted"))) }
    }

    /// First asks the sidecar to answer. One that does not has been stalled for long enough to know it, or is cut off.
    pub async fn evict(&self, tables: &[Table], name: &str) -> Result<()> {
        let mut leases = Vec::new();
        for table in tables {
            let held = self.read_with_leases(table).await?.leases.into_iter().filter(|it| it.holder.name == name);
            let held = Vec::from_iter(held.map(|lease| (table, lease)));
            if !held.is_empty() {
                self.give(table, &[], None).await?;
            }
            leases.extend(held);
        }
        let grace = leases.iter().map(|(_, lease)| lease.answers_within).max();
        let deadline =
            Instant::now() + grace.ok_or_else(|| Error::Impossible(format!("no sidecar is named `{name}`")))?;
        let is_alive =
            || Error::Impossible(format!("sidecar `{name}` answers, so it was not evicted: stop it instead"));
        while Instant::now() < deadline {
            sleep(self.command_pause()).await;
            for (table, asked) in &leases {
                let now = self.read_with_leases(table).await?.leases;
                if now.iter().any(|it| it.holder == asked.holder && it.layout == asked.layout && it != asked) {
                    return Err(is_alive());
                }
            }
        }
        for (table, lease) in &leases {
            if !self.evict_lease(table, lease).await? {
                return Err(is_alive());
            }
            // So that a sidecar which was only cut off finds out as soon as it is back.
            self.give(table, &[], None).await?;
        }
        Ok(())
    }

    /// For a schema that is gone for good, and has no later version.
    pub async fn forget(&self, tables: &[Table], id: &str) -> Result<()> {
        let mut is_found = false;
        'tables: for table in tables {
            for _ in 0..RACES {
                let snapshot = self.settle(table, Judge::COMMAND).await?;
                if snapshot.record.layout(id).is_none() {
                    continue 'tables;
                }
                if snapshot.is_live(id) {
                    return Err(Error::Impossible(format!("schema {id} still has sidecars: stop or evict them first")));
                }
                let mut record = snapshot.record.clone();
                record.drop_layout(id);
                is_found = true;
                self.replace_record(table, &snapshot, &record).await?;
            }
            return Err(lost_races());
        }
        if is_found { Ok(()) } else { Err(Error::Impossible(format!("no table records a schema {id}"))) }
    }

    /// The table as it stands, with its layouts learnt.
    pub(crate) async fn survey(&self, peers: &mut Peers, table: &Table) -> Result<Snapshot> {
        let snapshot = self.settle(table, Judge::COMMAND).await?;
        peers.learn(self, table, &snapshot.record).await.map(|()| snapshot)
    }

    /// Sleeps before a command looks again, or gives up.
    pub(crate) async fn wait(&self, patience: &mut Patience<'_>, awaited: &str) -> Result<()> {
        if Instant::now() >= patience.until {
            return Err(Error::Impossible(format!(
                "gave up waiting for {awaited}; `leadkey status` shows what to do, and --wait waits longer"
            )));
        }
        (patience.on_wait)(awaited);
        sleep(self.command_pause()).await;
        Ok(())
    }

    fn command_pause(&self) -> Duration {
        self.poll_interval.min(Duration::from_millis(500))
    }
}
