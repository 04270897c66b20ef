//! The store as one call sees it: tenant guard, then retries, then the meter, then the backend.

mod batch;
mod guard;
mod hot;
mod image;
mod retry;

use std::sync::Arc;

use leadkey_budget::{MethodBudget, Ticket};
use leadkey_catalog::is_confinable;
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::Action;
use leadkey_planner::guard::Address;
use leadkey_store::capacity::{self, SEARCH_UNIT_BYTES};
use leadkey_store::{Error as StoreError, Item, Page, Store, Write};

pub(crate) use self::guard::{Neighbourhood, Range, RangeRequest};
pub(crate) use self::image::visible_record;
use self::retry::Resend;
pub(crate) use self::retry::{ATTEMPTS_IN_CONFLICT, log_failure};
use crate::context::{Context, Used};

/// This much of a packed value counts toward budgets as one read or write unit.
pub(crate) const LARGE_UNIT_BYTES: usize = 64 << 10;

pub(crate) struct Handle<'a> {
    pub context: &'a Context,
    ticket: Ticket,
    /// The tenant's own view of the store, where the backend enforces tenancy too.
    confined: Option<Arc<dyn Store>>,
}

impl<'a> Handle<'a> {
    /// Takes the call's place in its budgets, which is settled when the handle is dropped.
    pub async fn open(context: &'a Context) -> Result<Self> {
        Self::within(context, &context.route().budget).await
    }

    pub async fn within(context: &'a Context, budget: &Arc<MethodBudget>) -> Result<Self> {
        let ticket = budget.admit(&context.permit.caller, context.deadline).await?;
        let confined = match context.permit.tenant() {
            Some(tenant) if is_confinable(context.method()) => context.services.parts.store.for_tenant(tenant),
            _ => None,
        };
        Ok(Self { context, ticket, confined })
    }

    pub fn usual_read_units(&self) -> Option<f64> {
        self.ticket.usual_read_units()
    }

    pub fn read_units_left(&self) -> f64 {
        let Used { read, uncapped_read, .. } = *self.context.used.lock();
        self.context.route().budget.call_read_cap().unwrap_or(f64::INFINITY)
            - (read - uncapped_read)
            - self.ticket.read_units()
    }

    /// `None` where the call has no cap.
    pub fn write_units_left(&self) -> Option<f64> {
        Some(self.context.route().budget.call_write_cap()? - self.context.used.lock().write - self.ticket.write_units())
    }

    /// Refuses unless the call may still use this many read units.
    pub fn afford_reads(&self, units: f64) -> Result<()> {
        if units <= self.read_units_left() {
            Ok(())
        } else {
            Err(over_cap("max_read_units", "its items are too many or too large"))
        }
    }

    /// Counts the bytes of large values toward budgets, which would otherwise let any amount through for a unit.
    pub fn charge_large(&self, opened: usize, packed: usize) {
        if opened + packed >= LARGE_UNIT_BYTES {
            self.ticket.surcharge((opened / LARGE_UNIT_BYTES) as f64, (packed / LARGE_UNIT_BYTES) as f64);
        }
    }

    fn store(&self) -> &dyn Store {
        &**self.confined.as_ref().unwrap_or(&self.context.services.parts.store)
    }

    pub async fn get(&self, address: &Address, consistent: bool) -> Result<Option<Item>> {
        self.attempt(
            Resend::Freely,
            || self.partitions([address.key()]),
            || self.store().get(address.key(), consistent),
        )
        .await
        .map_err(|error| self.refusal(error))
    }

    /// Distinct addresses, read at one instant.
    pub async fn get_together(&self, addresses: &[&Address]) -> Result<Vec<Option<Item>>> {
        self.afford_reads(2.0 * addresses.len() as f64)?;
        let keys: Vec<_> = addresses.iter().map(|address| address.key().clone()).collect();
        self.attempt(Resend::Freely, || self.partitions(&keys), || self.store().transact_get(&keys))
            .await
            .map_err(|error| self.refusal(error))
    }

    pub async fn page(&self, range: &Range) -> Result<Page> {
        let send = || match range.request() {
            RangeRequest::Query(query) => self.store().query(query),
            RangeRequest::Scan(scan) => self.store().scan(scan),
        };
        self.attempt(Resend::Freely, || self.partitions_of_range(range), send)
            .await
            .map_err(|error| self.refusal(error))
    }

    /// The closest items, each with its score.
    pub async fn search(&self, neighbourhood: &mut Neighbourhood, top_k: u32) -> Result<Vec<(Item, f64)>> {
        neighbourhood.limit(top_k, ((self.read_units_left() * 2.0).floor() * SEARCH_UNIT_BYTES as f64 / 2.0) as u64);
        let search = neighbourhood.search();
        let partitions = || Vec::from_iter(self.partition(&search.table, Some(&search.index), &search.equal));
        let hits = self.attempt(Resend::Freely, partitions, || self.store().search(search)).await;
        let hits = hits.map_err(|error| self.refusal(error))?;
        self.context.route().record_search(hits.bytes);
        if hits.bytes > search.most_bytes {
            return Err(over_cap("max_read_units", "the partition that it searches has too many vectors"));
        }
        Ok(hits.items)
    }

    /// One write, outside any transaction. Gives the item as [`Store::write`] does.
    pub async fn write(&self, action: Action) -> std::result::Result<Option<Item>, StoreError> {
        let write = Arc::new(action.into_write());
        let written = self
            .attempt(Resend::Never, || self.partitions([&write.target]), || self.store().write(write.clone()))
            .await;
        written.inspect_err(|error| self.charge_failed(std::slice::from_ref(&write), error, false))
    }

    pub async fn transact(&self, actions: Vec<Action>, token: &str) -> std::result::Result<(), StoreError> {
        let writes: Arc<[Write]> = actions.into_iter().map(Action::into_write).collect();
        let partitions = || self.partitions(writes.iter().map(|write| &write.target));
        let written =
            self.attempt(Resend::WithToken, partitions, || self.store().transact(writes.clone(), token)).await;
        written.inspect_err(|error| self.charge_failed(&writes, error, true))
    }

    fn charge_failed(&self, writes: &[Write], error: &StoreError, transactional: bool) {
        if let StoreError::ConditionFailed(failures) = error {
            self.charge(&capacity::of_failure(writes, failures, transactional));
        }
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        let mut used = self.context.used.lock();
        used.read += self.ticket.read_units();
        used.write += self.ticket.write_units();
    }
}

/// The same call would be refused again, so there is no time to retry at.
pub(crate) fn over_cap(cap: &str, advice: &str) -> Error {
    Error::new(Reason::OverBudget, format!("the call needs more than its `{cap}`; {advice}"))
        .with_budget(format!("call.{cap}"))
}
