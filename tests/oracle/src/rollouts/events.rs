//! What befalls the sidecars, in a random order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use leadkey_tests::{Gate, Proxy, Signal};

use super::model::TENANTS;
use super::pair::Side;
use super::progress::{Lease, Process, SLOTS};
use super::report::Fault;
use super::{POLL_INTERVAL, Run};
use crate::fleet::{BACKFILL, name_of};
use crate::generate::chance;

/// Slows `backfill`, so that calls fall between its requests. Gives the switches that cut each sidecar off.
pub fn add_faults(proxy: &Proxy) -> Arc<[AtomicBool; SLOTS]> {
    let cut_off = Arc::<[AtomicBool; SLOTS]>::default();
    let switches = cut_off.clone();
    proxy.decide(|request| {
        let delay = Duration::from_millis(fastrand::u64(..25));
        (request.access_key == BACKFILL).then(|| leadkey_tests::Fault::HoldRequest(Gate::after(delay)))
    });
    proxy.decide_control(move |request| {
        let slot = (0..SLOTS).find(|slot| request.access_key == name_of(*slot))?;
        switches[slot].load(Ordering::Relaxed).then_some(leadkey_tests::Fault::ServerError)
    });
    cut_off
}

impl Run<'_> {
    pub(super) async fn event(&mut self, forward: u8) -> Result<(), Fault> {
        self.collect_backfill()?;
        let side = if chance(&mut self.rng, forward) { Side::New } else { Side::Old };
        // A rollout goes to the sidecars that need it, or else few histories would see the last old one go.
        let behind = (0..SLOTS).find(|slot| {
            let slot = self.progress.slots[*slot];
            slot.side != side && slot.lease != Lease::None
        });
        let slot = behind.filter(|_| self.rng.bool()).unwrap_or(self.rng.usize(..SLOTS));
        let state = self.progress.slots[slot];
        match (self.rng.u8(..100), state.process) {
            (0..6, _) => self.try_a_break().await?,
            (6..20, _) if self.backfill.is_none() => self.start_backfill(),
            (6..14, _) => self.kill_backfill(),
            (14..28, _) => {
                self.record("a few polls pass");
                tokio::time::sleep(POLL_INTERVAL * 4).await;
            }
            (28..31, _) => (0..SLOTS).for_each(|slot| self.set_cut_off(slot, true)),
            (31..50, Process::Absent | Process::Paused) if state.lease == Lease::Held => self.evict(slot).await?,
            (_, Process::Absent) => self.start(slot, side).await?,
            (50..60, Process::Paused) => self.kill(slot),
            (60..70, Process::Paused) => self.set_cut_off(slot, true),
            (_, Process::Paused) => self.resume(slot),
            (31..38, Process::Running) => self.kill(slot),
            (38..48, Process::Running) => self.pause(slot),
            (_, Process::Running) if state.is_cut_off => self.set_cut_off(slot, false),
            (48..56, Process::Running) => self.set_cut_off(slot, true),
            (56..62, Process::Running) => self.stop(slot).await,
            (62..82, Process::Running) if state.side != side && state.is_healthy() => self.reload(slot, side).await?,
            (82..86, Process::Running) if state.is_healthy() => self.evict_while_paused(slot).await?,
            (86..93, Process::Running) => {
                self.kill(slot);
                self.start(slot, state.side).await?;
            }
            (_, Process::Running) => {
                self.stop(slot).await;
                self.start(slot, side).await?;
            }
        }
        Ok(())
    }

    /// Single events seldom fall in this order.
    async fn evict_while_paused(&mut self, slot: usize) -> Result<(), Fault> {
        self.pause(slot);
        self.evict(slot).await?;
        self.calls(10).await?;
        let is_cut_off = self.rng.bool();
        self.set_cut_off(slot, is_cut_off);
        self.resume(slot);
        self.get_all(slot, TENANTS[0]).await
    }

    pub(super) fn set_cut_off(&mut self, slot: usize, is_cut_off: bool) {
        let state = &mut self.progress.slots[slot];
        if state.process != Process::Absent && state.is_cut_off != is_cut_off {
            (state.is_cut_off, state.must_refuse) = (is_cut_off, false);
            self.cut_off[slot].store(is_cut_off, Ordering::Relaxed);
            self.record(format!("{slot} {} the control table", if is_cut_off { "loses" } else { "regains" }));
        }
    }

    fn kill(&mut self, slot: usize) {
        self.record(format!("{slot} is killed"));
        self.sidecars[slot] = None;
        self.cut_off[slot].store(false, Ordering::Relaxed);
        let state = &mut self.progress.slots[slot];
        (state.process, state.is_cut_off, state.must_refuse) = (Process::Absent, false, false);
    }

    fn pause(&mut self, slot: usize) {
        self.record(format!("{slot} is paused"));
        self.sidecars[slot].iter_mut().for_each(|sidecar| sidecar.signal(Signal::STOP));
        self.progress.slots[slot].process = Process::Paused;
    }

    pub(super) fn resume(&mut self, slot: usize) {
        self.record(format!("{slot} goes on"));
        self.sidecars[slot].iter_mut().for_each(|sidecar| sidecar.signal(Signal::CONT));
        let state = &mut self.progress.slots[slot];
        (state.process, state.is_stalled) = (Process::Running, true);
        if state.lease == Lease::None {
            (state.lease, state.must_refuse) = (Lease::Unknown, state.is_cut_off);
            if state.side == Side::Old {
                self.old_returns();
            }
        }
    }
}
