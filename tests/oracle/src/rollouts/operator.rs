//! The operator's steps, and what each must do.

use std::time::Instant;

use serde_json::Value as Json;

use super::calls::PATIENCE;
use super::model::can_read;
use super::pair::Side;
use super::progress::{Lease, Process, SLOTS, Slot};
use super::report::Fault;
use super::version::Feature::UniqueEmail;
use super::version::Version;
use super::{POLL_INTERVAL, Run};
use crate::fleet::{BACKFILL, name_of};

/// One that runs beside the calls.
pub struct Backfill {
    process: leadkey_tests::Process,
    /// An old sidecar has been live all the while.
    is_held_back: bool,
    /// The old schema has started since it began.
    is_overtaken: bool,
}

impl Run<'_> {
    async fn succeed(&self, version: &Version, arguments: &[&str]) -> Result<(), Fault> {
        let output = self.fleet.run(&version.text(), arguments).await;
        let detail = || format!("`{}`: {}{}", arguments.join(" "), output.stderr, output.stdout);
        if output.code == Some(0) { Ok(()) } else { Err(Fault::new("a command failed", detail())) }
    }

    pub(super) async fn apply_tables(&self, version: &Version) -> Result<(), Fault> {
        self.succeed(version, &["table", "apply"]).await
    }

    fn set_slot(&mut self, slot: usize, state: Slot) {
        self.progress.slots[slot] = state;
        self.progress.note(self.backfill.is_some());
        if let Some(backfill) = &mut self.backfill {
            backfill.is_held_back &= self.progress.old_is_live();
        }
    }

    pub(super) fn old_returns(&mut self) {
        self.progress.old_returns();
        self.backfill.iter_mut().for_each(|backfill| backfill.is_overtaken = true);
    }

    pub(super) async fn start(&mut self, slot: usize, side: Side) -> Result<(), Fault> {
        self.record(format!("{slot} starts the {side:?} schema"));
        let outcome = self.fleet.start(slot, &self.pair.version(side).text()).await;
        let outcome = outcome.map(|sidecar| self.sidecars[slot] = Some(sidecar));
        self.judge_start(slot, side, outcome)
    }

    pub(super) async fn reload(&mut self, slot: usize, side: Side) -> Result<(), Fault> {
        self.record(format!("{slot} reloads the {side:?} schema"));
        let sidecar = self.sidecars[slot].as_mut().expect("the sidecar runs");
        let outcome = self.fleet.reload(sidecar, &self.pair.version(side).text()).await;
        self.judge_start(slot, side, outcome)
    }

    fn judge_start(&mut self, slot: usize, side: Side, outcome: Result<(), String>) -> Result<(), Fault> {
        if let Err(error) = outcome {
            let is_rollback = side == Side::Old && self.progress.may_have_advanced && !self.progress.old_is_live();
            let names_a_break = error.contains("orphans-items:") || error.contains("exposes-items:");
            if !(is_rollback && self.pair.is_one_way() && names_a_break) {
                return Err(Fault::new("a sound schema was refused", error));
            }
            self.record("  which is refused");
            let state = &mut self.progress.slots[slot];
            if state.process == Process::Absent && state.lease == Lease::Held {
                // The start has shown that the last sidecar at this address is dead.
                state.lease = Lease::Unknown;
            }
            return Ok(());
        }
        if side == Side::Old {
            if let Some((key, _)) = self.model.items.iter().find(|(_, item)| !can_read(&self.pair.old, &item.fields)) {
                return Err(Fault::new("a break was not refused", "the old schema cannot read an item").of(*key));
            }
            self.old_returns();
        }
        self.set_slot(slot, Slot::started(side));
        Ok(())
    }

    pub(super) async fn stop(&mut self, slot: usize) {
        self.record(format!("{slot} stops"));
        let has_left = self.fleet.stop(self.sidecars[slot].take().expect("the sidecar runs")).await;
        let lease = if has_left { Lease::None } else { Lease::Unknown };
        self.set_slot(slot, Slot { side: self.progress.slots[slot].side, lease, ..Slot::EMPTY });
    }

    /// The name of each slot's lease. `status` must list those that are held, and none that were given up.
    async fn leases(&self) -> Result<[Option<String>; SLOTS], Fault> {
        let status = self.fleet.status(&self.pair.new.text()).await;
        let listed = status["tables"][0]["sidecars"].as_array().map_or(&[][..], Vec::as_slice);
        let names: [_; SLOTS] = std::array::from_fn(|slot| {
            let is_here = |it: &&Json| it["address"].as_str().is_some_and(|address| address.contains(&name_of(slot)));
            listed.iter().find(is_here).and_then(|it| it["name"].as_str()).map(String::from)
        });
        for (slot, (state, name)) in self.progress.slots.iter().zip(&names).enumerate() {
            if state.lease != Lease::Unknown && name.is_some() != (state.lease == Lease::Held) {
                return Err(Fault::new(
                    "status is wrong",
                    format!("the lease of {slot} is {:?}: {status}", state.lease),
                ));
            }
        }
        Ok(names)
    }

    pub(super) async fn evict(&mut self, slot: usize) -> Result<(), Fault> {
        self.record(format!("{slot} is evicted"));
        if let Some(name) = &self.leases().await?[slot] {
            self.succeed(&self.pair.new, &["status", "--evict", name]).await?;
        }
        self.set_slot(slot, Slot { lease: Lease::None, ..self.progress.slots[slot] });
        Ok(())
    }

    pub(super) fn start_backfill(&mut self) {
        self.record("a backfill begins");
        let process = self.fleet.start_backfill(&self.pair.new.text(), &["--wait", "2s", "--resume"]);
        self.backfill = Some(Backfill { process, is_held_back: self.progress.old_is_live(), is_overtaken: false });
        self.note_backfill();
        self.progress.note(true);
    }

    fn note_backfill(&mut self) {
        self.has_backfilled = true;
        self.listings.iter_mut().for_each(|listing| listing.note_backfill(&self.pair.new));
    }

    pub(super) fn kill_backfill(&mut self) {
        if self.backfill.take().is_some() {
            self.record("the backfill is killed");
        }
    }

    /// Takes the result of the backfill, if it has ended. It may fail, as for an old sidecar or a duplicate.
    pub(super) fn collect_backfill(&mut self) -> Result<(), Fault> {
        let status = self.backfill.as_mut().and_then(|backfill| backfill.process.child.try_wait().ok()?);
        let Some((status, backfill)) = status.and_then(|status| Some((status, self.backfill.take()?))) else {
            return Ok(());
        };
        self.record(format!("the backfill has ended with {status}"));
        match status.code() {
            Some(0) if backfill.is_held_back && self.pair.needs_backfill() => {
                return Err(Fault::new("backfill did not wait", self.fleet.log(BACKFILL)));
            }
            Some(0) => self.progress.is_built |= !backfill.is_overtaken && !backfill.is_held_back,
            Some(1) => {}
            _ => return Err(Fault::new("a command failed", self.fleet.log(BACKFILL))),
        }
        Ok(())
    }

    /// Ends every outage, finishes the rollout and backfills. Then nothing may be pending.
    pub(super) async fn complete(&mut self) -> Result<(), Fault> {
        self.record("the rollout is completed");
        for slot in 0..SLOTS {
            self.set_cut_off(slot, false);
            if self.progress.slots[slot].process == Process::Paused {
                self.resume(slot);
            }
        }
        for slot in 0..SLOTS {
            let state = self.progress.slots[slot];
            if state.side == Side::Old || !state.is_healthy() {
                if state.process == Process::Running {
                    self.stop(slot).await;
                }
                self.start(slot, Side::New).await?;
                self.calls(6).await?;
            }
        }
        self.collect_backfill()?;
        self.kill_backfill();
        if self.pair.needs_backfill() {
            self.backfill_to_the_end().await?;
        }
        self.progress.is_built = true;
        let (schema, began) = (self.pair.new.text(), Instant::now());
        while !self.is_at_rest(&schema).await {
            if began.elapsed() > PATIENCE {
                return Err(Fault::new("something stays pending", self.fleet.status(&schema).await));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        self.record("status has nothing pending");
        self.progress.is_complete = true;
        self.leases().await?;
        self.read_everything().await?;
        self.calls(20).await?;
        self.succeed(&self.pair.new, &["audit"]).await
    }

    /// Whether `status` has nothing pending, and every sidecar knows it.
    async fn is_at_rest(&self, schema: &str) -> bool {
        let mut is_at_rest = self.fleet.status(schema).await["settled"] == true;
        for sidecar in self.sidecars.iter().flatten() {
            is_at_rest &= self.fleet.is_at_rest(sidecar).await;
        }
        is_at_rest
    }

    async fn backfill_to_the_end(&mut self) -> Result<(), Fault> {
        let arguments = ["backfill", "--wait", "30s"];
        self.note_backfill();
        if self.pair.adds(UniqueEmail) && !self.duplicates().is_empty() {
            self.record("a backfill meets duplicates");
            if self.succeed(&self.pair.new, &arguments).await.is_ok() {
                return Err(Fault::new("backfill passed a duplicate", format!("{:?}", self.duplicates())));
            }
            self.delete_duplicates().await?;
        }
        self.record("a backfill runs to its end");
        self.succeed(&self.pair.new, &arguments).await
    }
}
