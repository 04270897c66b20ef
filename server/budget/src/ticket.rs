//! One admitted call's bill.

use std::sync::Arc;

use leadkey_error::Result;
use leadkey_store::Capacity;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::account::{Account, Refusal};
use super::admission::{Admission, report_shadowed};
use super::method::Shared;
use super::{MethodBudget, READ, Units, WRITE};

/// Holds the call's reservations. Dropping it settles them to what was charged.
pub struct Ticket {
    method: Arc<MethodBudget>,
    tenant: Arc<Account>,
    pub(super) admission: Admission,
    holds: SmallVec<[Hold; 2]>,
    /// A shared budget refused the call after its tenant's had admitted it.
    refused: bool,
    bill: Mutex<Bill>,
}

/// A reservation on one of the method's shared budgets.
struct Hold {
    at: usize,
    shadowed: bool,
}

#[derive(Default)]
struct Bill {
    reported: Units,
    estimated: Units,
    /// For large values. It is no capacity of any table, so only the tenant and the method pay it.
    surcharge: Units,
    /// The part of `reported` that counts toward each hold.
    held: SmallVec<[Units; 2]>,
}

impl Ticket {
    pub(super) fn new(method: Arc<MethodBudget>, tenant: Arc<Account>, admission: Admission) -> Self {
        Self { method, tenant, admission, holds: SmallVec::new(), refused: false, bill: Mutex::default() }
    }

    pub(super) fn reserve_shared(&mut self) -> Result<()> {
        let (budgets, side, estimate) = (&self.method.budgets, self.method.side, self.admission.estimate);
        let rules = budgets.rules.load();
        if !rules.has_shared() {
            return Ok(());
        }
        let moment = budgets.moment(&rules);
        for (at, Shared { account, .. }) in self.method.shared.iter().enumerate() {
            let Some(name) = account.shared_name().filter(|name| rules.limits_shared(name)) else { continue };
            budgets.in_demand.note(account);
            let mut state = account.lock(&moment);
            state.buckets.iter_mut().zip(estimate).for_each(|(bucket, units)| bucket.demand += units);
            let reserved = [READ, WRITE].map(|side| state.buckets[side].reserved);
            let refusal = state.exhausted(Admission::needs(estimate), reserved);
            if !state.limits.shadow
                && let Some(refusal) = refusal
            {
                drop(state);
                self.refused = true;
                return Err(account.refuse(refusal));
            }
            state.buckets[side].reserve(estimate[side]);
            drop(state);
            if let Some(Refusal::Spent { limit, .. }) = refusal {
                report_shadowed(name, limit);
            }
            self.holds.push(Hold { at, shadowed: refusal.is_some() });
            self.bill.get_mut().held.push([0.0; 2]);
        }
        Ok(())
    }

    /// Adds what the store reported, under the tables' names in the schema.
    pub fn charge(&self, capacity: &Capacity) {
        let mut bill = self.bill.lock();
        for charge in capacity.charges() {
            let units = [charge.read_units, charge.write_units];
            bill.reported = sum(bill.reported, units);
            for (hold, held) in self.holds.iter().zip(&mut bill.held) {
                let Shared { table, index, .. } = &self.method.shared[hold.at];
                if table.as_ref().is_none_or(|table| *table == charge.table)
                    && (index.is_none() || *index == charge.index)
                {
                    *held = sum(*held, units);
                }
            }
        }
    }

    /// Adds one estimate, for an attempt that was billed and reported nothing.
    pub fn charge_unreported(&self) {
        self.bill.lock().estimated[self.method.side] += self.admission.estimate[self.method.side];
    }

    pub fn surcharge(&self, read_units: f64, write_units: f64) {
        let mut bill = self.bill.lock();
        bill.surcharge = sum(bill.surcharge, [read_units, write_units]);
    }

    /// What the tenant's calls of this method have lately read, if it has made any.
    pub fn usual_read_units(&self) -> Option<f64> {
        self.admission.learnt.then_some(self.admission.estimate[READ])
    }

    pub fn read_units(&self) -> f64 {
        self.bill.lock().total()[READ]
    }

    pub fn write_units(&self) -> f64 {
        self.bill.lock().total()[WRITE]
    }
}

impl Bill {
    fn total(&self) -> Units {
        sum(self.reported, self.estimated)
    }
}

fn sum(a: Units, b: Units) -> Units {
    [a[READ] + b[READ], a[WRITE] + b[WRITE]]
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let (budgets, side, bill) = (&self.method.budgets, self.method.side, self.bill.get_mut());
        let rules = budgets.rules.load();
        let moment = budgets.moment(&rules);

        for (hold, held) in self.holds.iter().zip(&bill.held) {
            let Shared { account, table, .. } = &self.method.shared[hold.at];
            let surcharge = if table.is_none() { bill.surcharge } else { [0.0; 2] };
            let mut state = account.lock(&moment);
            state.buckets[side].release(self.admission.estimate[side]);
            state.pay(sum(sum(*held, bill.estimated), surcharge), hold.shadowed);
            budgets.note_spend(account, &state);
        }

        let total = bill.total();
        let mut state = self.tenant.lock(&moment);
        state.buckets[side].release(self.admission.reserved);
        state.pay(sum(total, bill.surcharge), self.admission.shadowed.is_some());
        budgets.note_spend(&self.tenant, &state);
        let used = state.history.of(self.method.id);
        used.units = sum(used.units, total);
        used.calls += u64::from(!self.refused);
        used.refused += u64::from(self.refused || self.holds.iter().any(|hold| hold.shadowed));
        // Learn only from reported units. Learning from estimated ones would let retries inflate the estimate.
        if bill.reported != [0.0; 2] {
            used.learn(bill.reported);
        }
        let next = state.advance_queue(side);
        drop(state);
        next.deliver(&self.tenant);
    }
}
