//! One budget's balance: a token bucket for reads and one for writes, each of which can go into debt.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use leadkey_auth::{Caller, Tier};
use leadkey_error::{Error, Reason};
use leadkey_store::Text;
use leadkey_store::clock::since_1970;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::admission::Waiter;
use super::history::History;
use super::rules::{Limits, Rules};
use super::spend::Spend;
use super::{READ, Units, WRITE};

/// Tenants cannot contain `#`, so no tenant has the name of another kind of account.
pub(super) const SHARED_PREFIX: &str = "#all:";
const CALLER_PREFIX: &str = "#caller:";
/// Shares change hands with a delay, so replicas of a fleet save up a little less than the whole burst.
const FLEET_BURST: f64 = 0.8;

pub(super) struct Account {
    /// The same on every replica and after a restart.
    pub name: Text,
    /// Whether it is on each [`Watchlist`](super::accounts::Watchlist).
    pub listed: [AtomicBool; 3],
    state: Mutex<State>,
}

pub(super) struct State {
    pub limits: Arc<Limits>,
    generation: u64,
    pub tier: Tier,
    replicas: u32,
    refilled: Instant,
    pub buckets: [TokenBucket; 2],
    pub spend: Spend,
    /// The spend has counted toward a cap, so it must not be forgotten.
    pub keeps_spend: bool,
    pub history: History,
}

#[derive(Default)]
pub(super) struct TokenBucket {
    /// The units available, counting only settled calls. Below zero is debt.
    pub balance: f64,
    /// Set aside for the calls in `unsettled`.
    pub reserved: f64,
    pub unsettled: u32,
    pub waiting: VecDeque<Waiter>,
    /// This replica's part of the rate, where the fleet has moved it from an even split.
    pub share: Option<f64>,
    /// Units asked for, granted or not, since the fleet link last looked.
    pub demand: f64,
}

/// What is needed to bring an account up to date.
pub(super) struct Moment<'a> {
    pub rules: &'a Rules,
    pub replicas: u32,
    pub now: Instant,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Refusal {
    Spent { limit: &'static str, retry_after: Option<Duration> },
    Crowded { limit: &'static str },
}

impl Account {
    pub fn new(name: Text, moment: &Moment) -> Self {
        let state = State {
            limits: limits_of(&name, &Tier::default(), moment.rules),
            generation: moment.rules.generation,
            tier: Tier::default(),
            replicas: moment.replicas,
            refilled: moment.now,
            buckets: [(); 2].map(|()| TokenBucket { balance: f64::MAX, ..TokenBucket::default() }),
            spend: Spend::default(),
            keeps_spend: false,
            history: History::default(),
        };
        Self { name, listed: Default::default(), state: Mutex::new(state) }
    }

    /// The name of the account of a caller who has no tenant.
    pub fn name_for(caller: &Caller) -> Text {
        compact_str::format_compact!("{CALLER_PREFIX}{} {}", caller.issuer, caller.subject)
    }

    pub fn shared_name(&self) -> Option<&str> {
        self.name.strip_prefix(SHARED_PREFIX)
    }

    /// The state as of `moment`.
    pub fn lock(&self, moment: &Moment) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.refill(moment);
        if state.generation < moment.rules.generation {
            state.generation = moment.rules.generation;
            state.look_up_limits(&self.name, moment.rules);
        }
        state
    }

    pub fn refuse(&self, refusal: Refusal) -> Error {
        let owner = self.shared_name().unwrap_or("tenant");
        match refusal {
            Refusal::Spent { limit, retry_after } => {
                let error = Error::new(Reason::OverBudget, format!("the budget {owner}.{limit} is used up"))
                    .with_budget(format!("{owner}.{limit}"));
                match retry_after {
                    Some(delay) => error.with_retry_after(delay),
                    None => error,
                }
            }
            Refusal::Crowded { limit } => Error::new(
                Reason::Overloaded,
                format!("too many of the tenant's calls are under way ({owner}.{limit})"),
            )
            .with_budget(format!("{owner}.{limit}"))
            .with_retry_after(Duration::from_millis(100)),
        }
    }
}

fn limits_of(name: &str, tier: &Tier, rules: &Rules) -> Arc<Limits> {
    match name.strip_prefix(SHARED_PREFIX) {
        Some(shared) => rules.of_shared(shared),
        None => rules.of_tenant(name, tier.name.as_deref()),
    }
}

impl State {
    pub fn share(&self, side: usize) -> f64 {
        self.buckets[side].share.unwrap_or(1.0 / f64::from(self.replicas))
    }

    fn rate(&self, side: usize) -> f64 {
        self.limits.rate[side] * self.share(side)
    }

    pub fn burst(&self, side: usize) -> f64 {
        self.rate(side) * self.limits.burst_seconds * if self.replicas > 1 { FLEET_BURST } else { 1.0 }
    }

    fn refill(&mut self, moment: &Moment) {
        let elapsed = moment.now.saturating_duration_since(self.refilled).as_secs_f64();
        self.refilled = self.refilled.max(moment.now);
        self.replicas = moment.replicas;
        for side in [READ, WRITE] {
            self.buckets[side].balance = (self.buckets[side].balance + elapsed * self.rate(side)).min(self.burst(side));
        }
    }

    pub fn hear_tier(&mut self, tier: &Tier, name: &str, rules: &Rules) {
        if tier.issued_at < self.tier.issued_at {
            return;
        }
        self.tier.issued_at = tier.issued_at;
        if tier.name != self.tier.name {
            self.tier.name.clone_from(&tier.name);
            self.look_up_limits(name, rules);
        }
    }

    /// Debt and spend carry over to the new limits. A bucket that was full stays full.
    fn look_up_limits(&mut self, name: &str, rules: &Rules) {
        let full = [READ, WRITE].map(|side| self.buckets[side].balance >= self.burst(side));
        self.limits = limits_of(name, &self.tier, rules);
        self.keeps_spend |= self.limits.caps.is_some() && !self.spend.is_zero();
        for side in [READ, WRITE] {
            let burst = self.burst(side);
            let balance = &mut self.buckets[side].balance;
            *balance = if full[side] { burst } else { balance.min(burst) };
        }
    }

    /// The limit that bars a call which needs these sides, with `set_aside` counted as spent.
    pub fn exhausted(&mut self, needs: [bool; 2], set_aside: Units) -> Option<Refusal> {
        if self.limits.caps.is_some() {
            let now = since_1970();
            self.spend.roll(now);
            if let Some(refusal) = self.spend.exhausted(&self.limits, needs, now) {
                return Some(refusal);
            }
        }
        let debt = |side: usize| set_aside[side] - self.buckets[side].balance;
        let side = [WRITE, READ].into_iter().find(|&side| needs[side] && debt(side) >= 0.0)?;
        // With a rate of zero the balance never recovers, so there is no time to retry at.
        let repaid = Duration::try_from_secs_f64(debt(side) / self.rate(side)).ok();
        Some(Refusal::Spent {
            limit: ["read_units_per_second", "write_units_per_second"][side],
            retry_after: repaid.map(|delay| delay.saturating_add(Duration::from_millis(1))),
        })
    }

    /// Takes used units from the balance. A call that only shadow mode let through runs up no debt, since it would
    /// not have run; its money is spent all the same.
    pub fn pay(&mut self, units: Units, shadowed: bool) {
        if !shadowed {
            self.buckets.iter_mut().zip(units).for_each(|(bucket, units)| bucket.balance -= units);
        }
        self.spend.roll(since_1970());
        self.spend.add(units);
        self.keeps_spend |= self.limits.caps.is_some();
    }

    /// Takes up the spend that an earlier process saved, on top of any since this one started.
    pub fn restore(&mut self, mut saved: Spend) {
        let now = since_1970();
        saved.roll(now);
        self.spend.roll(now);
        for (saved, since) in saved.0.iter_mut().zip(self.spend.0) {
            saved.own = [READ, WRITE].map(|side| saved.own[side] + since.own[side]);
        }
        self.spend = saved;
        self.keeps_spend = !saved.is_zero();
    }

    /// Whether a new account in its place would allow no more than this one does.
    pub fn is_forgettable(&mut self) -> bool {
        self.spend.roll(since_1970());
        self.keeps_spend &= !self.spend.is_zero();
        let is_untouched =
            |side: usize| self.buckets[side].share.is_none() && self.buckets[side].balance >= self.burst(side);
        !self.keeps_spend && is_untouched(READ) && is_untouched(WRITE)
    }
}

impl TokenBucket {
    pub fn reserve(&mut self, units: f64) {
        self.unsettled += 1;
        self.reserved += units;
    }

    pub fn release(&mut self, units: f64) {
        self.unsettled -= 1;
        // Starting again from zero keeps rounding errors from adding up.
        self.reserved = if self.unsettled == 0 { 0.0 } else { self.reserved - units };
    }
}
