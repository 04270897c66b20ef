//! The order in which one tenant's calls are admitted.
//!
//! Only settled spend refuses a call. Reservations and the bound on unsettled calls make it wait, so a wrong estimate
//! costs a little time and never a refusal.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::account::{Account, Refusal, State};
use super::{MethodBudget, READ, Ticket, Units};

/// What a call of unknown cost reserves on each side: a full page, and the largest item.
const UNTRIED_RESERVE: Units = [128.0, 400.0];
/// However small the budget, this many calls of unknown cost can start together.
const UNTRIED_AT_ONCE: f64 = 4.0;
const LEAST_COST: Units = [0.5, 1.0];

pub(super) struct Waiter {
    pub method: Arc<MethodBudget>,
    pub answer: oneshot::Sender<Result<Ticket, Refusal>>,
}

/// What was reserved for a call when its tenant's budget admitted it.
#[derive(Clone, Copy)]
pub(super) struct Admission {
    pub estimate: Units,
    /// Whether the estimate comes from experience.
    pub learnt: bool,
    pub reserved: f64,
    /// The limit that would have refused the call, but for shadow mode.
    pub shadowed: Option<&'static str>,
}

impl Admission {
    pub fn needs(estimate: Units) -> [bool; 2] {
        estimate.map(|units| units > 0.0)
    }
}

impl State {
    /// What the tenant's next call should cost, and whether that comes from experience.
    pub fn estimate(&mut self, method: &MethodBudget) -> (Units, bool) {
        let mut estimate = self.history.of(method.id).estimate.unwrap_or_default().map(f64::from);
        if method.ignores_read_debt {
            estimate[READ] = 0.0;
        }
        let is_learnt = estimate[method.side] > 0.0;
        estimate[method.side] = estimate[method.side].max(LEAST_COST[method.side]);
        (estimate, is_learnt)
    }

    /// `None` means wait.
    pub fn try_admit(&mut self, method: &MethodBudget, first_in_queue: bool) -> Option<Result<Admission, Refusal>> {
        let side = method.side;
        let (estimate, learnt) = self.estimate(method);
        let mut shadowed = None;
        if let Some(refusal @ (Refusal::Spent { limit, .. } | Refusal::Crowded { limit })) =
            self.exhausted(Admission::needs(estimate), [0.0; 2])
        {
            self.history.of(method.id).refused += 1;
            if !self.limits.shadow {
                return Some(Err(refusal));
            }
            shadowed = Some(limit);
        }
        let bucket = &self.buckets[side];
        let has_capacity = bucket.unsettled < self.limits.max_unsettled[side] && bucket.reserved < bucket.balance;
        if !(self.limits.shadow || (first_in_queue && has_capacity)) {
            return None;
        }
        let reserved =
            if learnt { estimate[side] } else { UNTRIED_RESERVE[side].min(self.burst(side) / UNTRIED_AT_ONCE) };
        self.buckets[side].reserve(reserved);
        Some(Ok(Admission { estimate, learnt, reserved, shadowed }))
    }

    pub fn enqueue(&mut self, waiter: Waiter) -> Result<(), Refusal> {
        let queue = &mut self.buckets[waiter.method.side].waiting;
        if queue.len() >= self.limits.max_waiting {
            queue.retain(|waiter| !waiter.answer.is_closed());
        }
        if queue.len() >= self.limits.max_waiting {
            self.history.of(waiter.method.id).refused += 1;
            return Err(Refusal::Crowded { limit: "max_waiting" });
        }
        queue.push_back(waiter);
        Ok(())
    }

    /// Decides for as many waiters as it can, in order.
    pub fn advance_queue(&mut self, side: usize) -> Decided {
        let mut decided = Vec::new();
        while let Some(waiter) = self.buckets[side].waiting.pop_front() {
            if waiter.answer.is_closed() {
                continue;
            }
            let Some(outcome) = self.try_admit(&waiter.method, true) else {
                self.buckets[side].waiting.push_front(waiter);
                return Decided(decided);
            };
            decided.push((waiter, outcome));
        }
        // An idle tenant holds no memory from its busiest moment.
        self.buckets[side].waiting.shrink_to_fit();
        Decided(decided)
    }
}

/// Answers to deliver once the account is unlocked: a ticket whose caller has gone settles on the spot.
#[must_use]
pub(super) struct Decided(Vec<(Waiter, Result<Admission, Refusal>)>);

impl Decided {
    pub fn deliver(self, account: &Arc<Account>) {
        for (Waiter { method, answer }, outcome) in self.0 {
            answer.send(outcome.map(|admission| Ticket::new(method, account.clone(), admission))).ok();
        }
    }
}

pub(super) fn unsettled_limit(side: usize) -> &'static str {
    if side == READ { "max_unsettled_reads" } else { "max_unsettled_writes" }
}

pub(super) fn report_shadowed(owner: &str, limit: &str) {
    metrics::counter!("leadkey_budget_shadow_refusals_total", "budget" => format!("{owner}.{limit}")).increment(1);
}
