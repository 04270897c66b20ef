//! Works out this sidecar's share of each rate from what the others report.
//!
//! An account that fits easily in an even split needs no talk. Once any sidecar asks for more, the account is
//! contested: all report their demand and share, and each moves toward the same max-min fair split. A sidecar takes
//! only what the others have reported giving up, so the shares add up to the whole while they move.

use std::collections::HashMap;
use std::time::Duration;

use leadkey_budget::{ShareReport, Units};
use leadkey_store::Text;
use tokio::time::Instant;

use crate::message::Sidecar;

/// How long a silent sidecar keeps its shares.
const LEASE: Duration = Duration::from_secs(10);
/// How long an account stays contested after demand has fallen.
const COOL_OFF: Duration = Duration::from_secs(3);
/// Demand above this part of an even share contests an account.
const BUSY: f64 = 0.5;
/// The part of an even share that an idle sidecar keeps, so that it can still serve if the link then fails.
const FLOOR: f64 = 0.05;
/// The weight of the latest tick in the running demand.
const SMOOTHING: f64 = 0.5;
/// Bounds a beat's size. Further accounts stay evenly split.
const MAX_CONTESTED: usize = 2048;
const ROUNDING: f64 = 1e-6;

#[derive(Default)]
pub struct Shares {
    peers: HashMap<Sidecar, Peer>,
    contested: HashMap<Text, Contest>,
}

struct Peer {
    heard: Instant,
    reports: HashMap<Text, ShareReport>,
}

struct Contest {
    own: ShareReport,
    last_busy: Instant,
}

impl Shares {
    pub fn replicas(&self) -> usize {
        self.peers.len() + 1
    }

    fn even(&self) -> f64 {
        1.0 / self.replicas() as f64
    }

    pub fn hear(&mut self, from: Sidecar, reports: Vec<(Text, ShareReport)>, now: Instant) {
        let sane = |(account, ShareReport { demand, share }): (Text, ShareReport)| {
            (account, ShareReport { demand: demand.map(|it| it.max(0.0)), share: share.map(|it| it.clamp(0.0, 1.0)) })
        };
        self.peers.insert(from, Peer { heard: now, reports: reports.into_iter().map(sane).collect() });
    }

    pub fn forget(&mut self, sidecar: Sidecar) {
        self.peers.remove(&sidecar);
    }

    /// After an outage of the link, in which nobody could have been heard.
    pub fn renew_leases(&mut self, now: Instant) {
        self.peers.values_mut().for_each(|peer| peer.heard = now);
    }

    /// Takes this sidecar's demand since the last tick, and gives each share to set: `None` for an even one.
    pub fn tick(&mut self, local: Vec<(Text, ShareReport)>, now: Instant) -> Vec<(Text, Option<Units>)> {
        self.peers.retain(|_, peer| now < peer.heard + LEASE);
        if self.peers.is_empty() {
            return self.contested.drain().map(|(account, _)| (account, None)).collect();
        }
        let even = self.even();
        let quiet = ShareReport { demand: [0.0; 2], share: [even; 2] };
        let is_busy = |report: &ShareReport| report.demand.iter().any(|&demand| demand > even * BUSY);
        let is_above_even = |report: &ShareReport| report.share.iter().any(|&share| share > even + ROUNDING);

        let local: HashMap<_, _> = local.into_iter().collect();
        for (account, report) in local.iter().chain(self.peers.values().flat_map(|peer| &peer.reports)) {
            let is_new = !self.contested.contains_key(account) && self.contested.len() < MAX_CONTESTED;
            if is_new && (is_busy(report) || is_above_even(report)) {
                self.contested.insert(account.clone(), Contest { own: quiet, last_busy: now });
            }
        }

        let mut changes = Vec::new();
        self.contested.retain(|account, Contest { own, last_busy }| {
            let others: Vec<_> = self.peers.values().map(|peer| *peer.reports.get(account).unwrap_or(&quiet)).collect();
            let latest = local.get(account).unwrap_or(&quiet).demand;
            // Demand beyond the whole rate changes no share, and would only take longer to fade.
            own.demand = [0, 1].map(|side| own.demand[side] + (latest[side].min(2.0) - own.demand[side]) * SMOOTHING);
            if is_busy(own) || others.iter().any(is_busy) {
                *last_busy = now;
            }
            let is_calm = now >= *last_busy + COOL_OFF;
            own.share = [0, 1].map(|side| {
                let demands = others.iter().map(|other| other.demand[side]);
                let wanted = if is_calm { even } else { fair_share(own.demand[side], demands.collect()) };
                let unclaimed = 1.0 - others.iter().map(|other| other.share[side]).sum::<f64>();
                wanted.min(unclaimed).max(even * FLOOR)
            });
            let is_over = is_calm && !others.iter().any(is_above_even);
            changes.push((account.clone(), (!is_over).then_some(own.share)));
            !is_over
        });
        changes
    }

    pub fn reports(&self) -> Vec<(Text, ShareReport)> {
        self.contested.iter().map(|(account, contest)| (account.clone(), contest.own)).collect()
    }
}

/// Small demands are met in full, large ones split the rest equally, and what nobody asks for is spread evenly.
fn fair_share(own: f64, mut demands: Vec<f64>) -> f64 {
    demands.push(own);
    demands.sort_by(f64::total_cmp);
    let replicas = demands.len();
    let floor = FLOOR / replicas as f64;
    let mut left = 1.0;
    for (met, demand) in demands.into_iter().enumerate() {
        let level = left / (replicas - met) as f64;
        if demand.max(floor) > level {
            return own.max(floor).min(level);
        }
        left -= demand.max(floor);
    }
    own.max(floor) + left / replicas as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(100);

    /// Sidecars that all tick at once, so that each acts on news a whole tick old.
    struct Simulation {
        sidecars: Vec<Shares>,
        held: Vec<Option<f64>>,
        now: Instant,
    }

    impl Simulation {
        fn of(count: usize) -> Self {
            let sidecars = (0..count).map(|_| Shares::default()).collect();
            let mut simulation = Self { sidecars, held: vec![None; count], now: Instant::now() };
            simulation.run(&vec![0.0; count], 1);
            simulation
        }

        /// The first `demands.len()` sidecars run; the rest are silent. Gives their shares in percent.
        fn run(&mut self, demands: &[f64], ticks: usize) -> Vec<u32> {
            for _ in 0..ticks {
                self.now += TICK;
                for ((sidecar, held), &demand) in self.sidecars.iter_mut().zip(&mut self.held).zip(demands) {
                    let local = vec![("acme".into(), ShareReport { demand: [demand, 0.0], share: [0.0; 2] })];
                    if let Some((_, share)) = sidecar.tick(local, self.now).pop() {
                        *held = share.map(|share| share[0]);
                    }
                }
                for from in 0..demands.len() {
                    let beat = self.sidecars[from].reports();
                    for to in (0..demands.len()).filter(|&to| to != from) {
                        self.sidecars[to].hear(from as u64, beat.clone(), self.now);
                    }
                }
            }
            (0..demands.len()).map(|at| (self.share(at) * 100.0).round() as u32).collect()
        }

        fn share(&self, at: usize) -> f64 {
            self.held[at].unwrap_or(self.sidecars[at].even())
        }
    }

    #[test]
    fn shares_follow_demand_and_return_to_a_silent_even_split() {
        let mut fleet = Simulation::of(3);
        assert_eq!(fleet.run(&[5.0, 5.0, 5.0], 10), [33, 33, 33]);
        assert_eq!(fleet.run(&[50.0, 0.0, 0.0], 20), [97, 2, 2]);
        assert_eq!(fleet.run(&[0.0, 50.0, 0.0], 9), [2, 97, 2]);
        assert_eq!(fleet.run(&[0.1, 50.0, 2.0], 30), [10, 45, 45]);
        assert_eq!(fleet.run(&[0.6, 0.05, 0.05], 30), [70, 15, 15]);
        assert_eq!(fleet.run(&[0.1, 0.1, 0.0], 50), [33, 33, 33]);
        assert!(fleet.sidecars.iter().all(|sidecar| sidecar.reports().is_empty()));
    }

    #[test]
    fn a_silent_sidecar_keeps_its_share_for_the_lease_and_no_longer() {
        let mut fleet = Simulation::of(3);
        assert_eq!(fleet.run(&[0.0, 0.0, 9.0], 10), [2, 2, 97]);
        assert_eq!(fleet.run(&[9.0, 9.0], 95), [2, 2]);
        assert_eq!(fleet.run(&[9.0, 9.0], 10), [50, 50]);
    }

    #[test]
    fn shares_add_up_to_the_whole_while_demand_jumps_about() {
        let mut random = fastrand::Rng::with_seed(7);
        for count in [2, 3, 10] {
            let (mut fleet, mut demands) = (Simulation::of(count), vec![0.0; count]);
            let mut totals = Vec::new();
            for _ in 0..1000 {
                if random.u8(..5) == 0 {
                    demands[random.usize(..count)] = [0.0, 0.0, 0.2, 50.0][random.usize(..4)];
                }
                fleet.run(&demands, 1);
                totals.push((0..count).map(|at| fleet.share(at)).sum::<f64>());
            }
            for second in totals.chunks(10) {
                assert!(second.iter().sum::<f64>() / 10.0 < 1.05, "{count} sidecars: {second:?}");
            }
            assert!(totals.iter().sum::<f64>() / 1000.0 > 0.9);
        }
    }
}
