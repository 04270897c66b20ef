//! Admits one method's calls against their tenant's budget and the budgets that all tenants share.

use std::sync::Arc;

use leadkey_auth::Caller;
use leadkey_error::Result;
use leadkey_store::Text;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::account::{Account, Moment, Refusal};
use super::admission::{Waiter, report_shadowed, unsettled_limit};
use super::{Budgets, READ, Ticket, WRITE};

/// What budgets need to know of a method.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    /// Such as `shop.v1.Shop/GetProduct`.
    pub method: Text,
    pub writes: bool,
    /// The tables, by their names in the schema, and the indexes that it can read or write.
    pub targets: Vec<(Text, Option<Text>)>,
    pub max_read_units: Option<u32>,
    pub max_write_units: Option<u32>,
}

#[derive(Clone)]
pub struct MethodBudget {
    pub(super) budgets: Arc<Budgets>,
    pub(super) id: u32,
    /// The side that every call uses. A write may read too.
    pub(super) side: usize,
    pub(super) shared: Vec<Shared>,
    pub(super) shape: Shape,
    pub(super) ignores_read_debt: bool,
}

/// A budget that all tenants draw on, and which charges count toward it.
#[derive(Clone)]
pub(super) struct Shared {
    pub account: Arc<Account>,
    pub table: Option<Text>,
    pub index: Option<Text>,
}

impl MethodBudget {
    pub(super) fn new(budgets: Arc<Budgets>, id: u32, shape: Shape) -> Self {
        let open = |name: &str, table: Option<&Text>, index: Option<&Text>| Shared {
            account: budgets.shared_account(name),
            table: table.cloned(),
            index: index.cloned(),
        };
        let mut shared = vec![open("total", None, None), open(&format!("methods.{}", shape.method), None, None)];
        for (table, index) in &shape.targets {
            shared.push(open(&format!("tables.{table}"), Some(table), None));
            shared
                .extend(index.iter().map(|index| open(&format!("indexes.{table}/{index}"), Some(table), Some(index))));
        }
        shared.sort_by(|a, b| a.account.name.cmp(&b.account.name));
        shared.dedup_by(|a, b| a.account.name == b.account.name);
        Self { id, side: if shape.writes { WRITE } else { READ }, shared, shape, budgets, ignores_read_debt: false }
    }

    /// For the writes of a repeated batch, which would otherwise be refused for what it has just read to find them.
    pub fn ignoring_read_debt(&self) -> Arc<Self> {
        Arc::new(Self { ignores_read_debt: true, ..self.clone() })
    }

    /// The most read units that one call may use.
    pub fn call_read_cap(&self) -> Option<f64> {
        tighter(self.shape.max_read_units, Some(self.budgets.rules.load().settings.call.max_read_units.0))
    }

    pub fn call_write_cap(&self) -> Option<f64> {
        tighter(self.shape.max_write_units, self.budgets.rules.load().settings.call.max_write_units.map(|most| most.0))
    }

    /// Reserves the call's estimated cost, waiting in the tenant's queue until `deadline` at most. A refusal costs
    /// nothing.
    pub async fn admit(self: &Arc<Self>, caller: &Caller, deadline: Instant) -> Result<Ticket> {
        let mut ticket = match self.take_turn(caller)? {
            Decision::Now(ticket) => ticket,
            Decision::Queued(account, answer) => {
                let answer = tokio::time::timeout_at(deadline, answer).await.ok().and_then(|answer| answer.ok());
                let too_late = Refusal::Crowded { limit: unsettled_limit(self.side) };
                answer.unwrap_or(Err(too_late)).map_err(|refusal| account.refuse(refusal))?
            }
        };
        if let Some(limit) = ticket.admission.shadowed {
            report_shadowed("tenant", limit);
        }
        ticket.reserve_shared()?;
        Ok(ticket)
    }

    pub(super) fn account_of(&self, caller: &Caller, moment: &Moment) -> Result<Arc<Account>> {
        let account = match &caller.tenant {
            Some(tenant) => self.budgets.accounts.find_or_admit(tenant, moment),
            None => self.budgets.accounts.find_or_admit(&Account::name_for(caller), moment),
        };
        account.ok_or_else(super::too_many_tenants)
    }

    fn take_turn(self: &Arc<Self>, caller: &Caller) -> Result<Decision> {
        let budgets = &self.budgets;
        let rules = budgets.rules.load();
        let moment = budgets.moment(&rules);
        let account = self.account_of(caller, &moment)?;

        let mut state = account.lock(&moment);
        if let Some(tier) = &caller.tier {
            state.hear_tier(tier, &account.name, &rules);
        }
        let (estimate, _) = state.estimate(self);
        state.buckets.iter_mut().zip(estimate).for_each(|(bucket, units)| bucket.demand += units);
        // The bucket has refilled since the last call, so calls earlier in the queue may now be admitted.
        let ahead = state.advance_queue(self.side);
        let first_in_queue = state.buckets[self.side].waiting.is_empty();
        let decision = match state.try_admit(self, first_in_queue) {
            Some(admission) => {
                admission.map(|admission| Decision::Now(Ticket::new(self.clone(), account.clone(), admission)))
            }
            None => {
                let (answer, answered) = oneshot::channel();
                let joined = state.enqueue(Waiter { method: self.clone(), answer });
                joined.map(|()| Decision::Queued(account.clone(), answered))
            }
        };
        // A refused call pays nothing, but its cap may be new, or its tier known elsewhere in the fleet.
        if decision.is_err() {
            budgets.note_spend(&account, &state);
        }
        drop(state);
        ahead.deliver(&account);
        budgets.in_demand.note(&account);
        decision.map_err(|refusal| account.refuse(refusal))
    }
}

enum Decision {
    Now(Ticket),
    Queued(Arc<Account>, oneshot::Receiver<std::result::Result<Ticket, Refusal>>),
}

fn tighter(pattern: Option<u32>, configured: Option<f64>) -> Option<f64> {
    pattern.map(f64::from).into_iter().chain(configured).reduce(f64::min)
}
