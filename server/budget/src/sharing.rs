//! What a fleet link reads from the budgets and tells them. None of it is on a call's path.

use std::sync::atomic::Ordering;
use std::time::Duration;

use leadkey_auth::Tier;
use leadkey_store::Text;
use leadkey_store::clock::since_1970;
use serde::{Deserialize, Serialize};

use super::{Budgets, READ, Units, WRITE};

/// This sidecar's demand and share on one account, by side, as fractions of the account's whole rate.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ShareReport {
    /// What was asked for, refused calls and unpaid debt included. It can be above 1.
    pub demand: Units,
    pub share: Units,
}

/// What this sidecar has spent on an account that has a cap, in one day or month.
#[derive(Debug, Clone, PartialEq)]
pub struct Spent {
    pub account: Text,
    /// 0 is the day and 1 the month.
    pub period: usize,
    /// In seconds since the epoch.
    pub ends: u64,
    pub units: Units,
    /// The newest that this sidecar has heard.
    pub tier: Tier,
}

impl Budgets {
    /// Starts keeping track of what [`take_demand`](Self::take_demand) and [`take_spend`](Self::take_spend) give.
    pub fn start_sharing(&self) {
        self.in_demand.watch();
        self.unshared.watch();
    }

    /// Splits evenly, among this many sidecars, each rate that has no share of its own.
    pub fn set_replicas(&self, replicas: usize) {
        self.replicas.store(replicas.max(1) as u32, Ordering::Relaxed);
    }

    /// The accounts that have had calls since the last time, which was `elapsed` ago.
    pub fn take_demand(&self, elapsed: Duration) -> Vec<(Text, ShareReport)> {
        let rules = self.rules.load();
        let moment = self.moment(&rules);
        let reports = self.in_demand.take().into_iter().map(|account| {
            let mut state = account.lock(&moment);
            let demand = [READ, WRITE].map(|side| {
                let (rate, bucket) = (state.limits.rate[side], &mut state.buckets[side]);
                let asked = std::mem::take(&mut bucket.demand) / elapsed.as_secs_f64().max(1e-3);
                // Debt counts as demand for a second, so that a debtor keeps the share that repays it.
                if rate > 0.0 { (asked + (-bucket.balance).max(0.0)) / rate } else { 0.0 }
            });
            (account.name.clone(), ShareReport { demand, share: [READ, WRITE].map(|side| state.share(side)) })
        });
        reports.collect()
    }

    /// `None` returns the account to an even split.
    pub fn set_share(&self, account: &str, share: Option<Units>) {
        let rules = self.rules.load();
        let moment = self.moment(&rules);
        let Some(account) = self.accounts.find_or_admit(account, &moment) else { return };
        let mut state = account.lock(&moment);
        for side in [READ, WRITE] {
            state.buckets[side].share = share.map(|share| share[side]);
        }
    }

    /// The same across restarts that keep the state file.
    pub fn spender(&self) -> u64 {
        self.spender.load(Ordering::Relaxed)
    }

    /// The spend of the capped accounts that have changed since the last time, or of all of them.
    pub fn take_spend(&self, all: bool) -> Vec<Spent> {
        let rules = self.rules.load();
        let moment = self.moment(&rules);
        let changed = self.unshared.take();
        let accounts = if all { self.accounts.all().collect() } else { changed };
        let mut spent = Vec::new();
        for account in accounts {
            let mut state = account.lock(&moment);
            if state.keeps_spend {
                state.spend.roll(since_1970());
                spent.extend(state.spend.0.iter().enumerate().map(|(period, spend)| Spent {
                    account: account.name.clone(),
                    period,
                    ends: spend.ends,
                    units: spend.own,
                    tier: state.tier.clone(),
                }));
            }
        }
        spent
    }

    /// Records what the rest of the fleet has spent in the same period, and the newest tier that it has heard. A link
    /// that forgot cannot lower either.
    pub fn hear_spend(&self, spent: &Spent, others: Units, tier: &Tier) {
        let rules = self.rules.load();
        let Some(account) = self.accounts.find(&spent.account) else { return };
        let mut state = account.lock(&self.moment(&rules));
        if tier.issued_at > state.tier.issued_at || state.tier == Tier::default() {
            state.hear_tier(tier, &account.name, &rules);
        }
        if let Some(period) = state.spend.0.get_mut(spent.period).filter(|period| period.ends == spent.ends) {
            period.others = [READ, WRITE].map(|side| period.others[side].max(others[side]));
            self.unsaved.note(&account);
        }
    }
}
