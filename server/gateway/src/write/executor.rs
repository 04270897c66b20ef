//! Takes one all-or-nothing write to its outcome: prepare, commit, and prepare again if a condition failed.

use leadkey_error::Reason::{BadRequest, BadStoredItem};
use leadkey_error::{Error, Result};
use leadkey_planner::guard::Address;
use leadkey_planner::receipt::Receipt;
use leadkey_planner::{Action, Candidates, Commit, Generator, Instance, Items, Returned};
use leadkey_schema::types::IdFormat;
use leadkey_store::{Change, Error as StoreError, Item, Term, Value};
use tokio::sync::MutexGuard;

use super::effects::{Outcome, Touched};
use super::ids::Random;
use super::packing::Packings;
use super::prepare::Prepared;
use super::{Job, outcome_unknown, receipt};
use crate::context::Context;
use crate::handle::{ATTEMPTS_IN_CONFLICT, Handle, log_failure};
use crate::respond::Response;

pub(super) struct Executor<'a> {
    pub job: &'a Job<'a>,
    pub handle: &'a Handle<'a>,
    pub context: &'a Context,
    pub instances: &'a [Instance<'a>],
    pub receipt: Option<Receipt<'a>>,
    pub items: Items,
    /// The last commit failed without finding a receipt, and nothing has been read since.
    pub has_no_receipt: bool,
    /// The store refused a write with a sum in it, and does not say which value was at fault.
    pub sum_was_refused: bool,
    pub lock: Option<MutexGuard<'a, ()>>,
    pub packings: Packings,
    /// The objects of a commit that was, or may have been, applied.
    committed_objects: Vec<usize>,
}

impl<'a> Executor<'a> {
    /// `part` is the write's position in a batch.
    pub fn new(
        job: &'a Job<'a>,
        handle: &'a Handle<'a>,
        instances: &'a [Instance<'a>],
        part: Option<usize>,
    ) -> Result<Self> {
        let context = job.context;
        let receipt =
            job.receipts.as_ref().map(|receipts| receipts.receipt(&context.invocation(), part)).transpose()?;
        Ok(Self {
            job,
            handle,
            context,
            instances,
            receipt,
            items: Items::default(),
            has_no_receipt: false,
            sum_was_refused: false,
            lock: None,
            packings: Packings::default(),
            committed_objects: Vec::new(),
        })
    }

    /// Gives the encoded response.
    pub async fn run(mut self) -> Result<Vec<u8>> {
        let outcome = self.attempts().await;
        self.handle.charge_large(self.packings.opener.bytes, self.packings.bytes);
        self.packings.withdraw_all_but(self.context, &self.committed_objects);
        outcome
    }

    async fn attempts(&mut self) -> Result<Vec<u8>> {
        for attempt in 1..=ATTEMPTS_IN_CONFLICT {
            let outcome = match self.prepare(attempt).await {
                Ok(Prepared::Commit(commit)) if self.job.validate_only => return self.respond(&commit.items).await,
                Ok(Prepared::Commit(commit)) => self.commit(commit).await,
                Ok(Prepared::Refusal(refusal)) => return Box::pin(self.refuse(refusal)).await,
                Err(error) => Err(error),
            };
            match outcome {
                Ok(Some(response)) => return Ok(response),
                Ok(None) => {}
                // What was read may be the work of this very call's first attempt.
                Err(error) if !self.items.is_empty() && matches!(error.reason(), BadRequest | BadStoredItem) => {
                    return Box::pin(self.refuse(error)).await;
                }
                Err(error) => return Err(error),
            }
        }
        Box::pin(self.refuse(self.handle.refusal(StoreError::Conflict))).await
    }

    /// Other items share the lock, and must not wait while a large value moves.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// `None` means that the write must be planned again: conditions failed, and `items` has the items, or a sum did.
    async fn commit(&mut self, Commit { mut actions, items }: Commit) -> Result<Option<Vec<u8>>> {
        let (context, effects) = (self.context, self.job.effects);
        // Encoded first, so that a stored item which cannot be returned refuses the write instead of following it.
        let response = self.respond(&items).await?;
        let objects = self.packings.used_by(&actions);
        if !objects.is_empty() {
            self.unlock();
            Box::pin(self.packings.upload(context, &objects)).await?;
        }
        actions.extend(self.receipt_action(&items, &response));
        let changed = actions.iter().filter(|action| action.change != Change::Check);
        let touched = Touched::at(context, changed.map(|action| &action.address));
        let addresses: Vec<Address> = actions.iter().map(|action| action.address.clone()).collect();
        let has_sum = actions.iter().any(|action| adds_in_place(&action.change));
        check_tenure(context, &actions)?;
        effects.begin(context, &touched)?;
        let sent = if Action::need_transaction(&actions) {
            self.handle.transact(actions, &Random.unique_id(IdFormat::Ulid)).await.map(|()| None)
        } else if let Some(only) = actions.pop() {
            self.handle.write(only).await
        } else {
            Ok(None)
        };
        if matches!(sent, Ok(_) | Err(StoreError::Unknown(_))) {
            self.committed_objects = objects;
        }
        match sent {
            Ok(returned) => {
                effects.end(context, &touched, Outcome::Applied);
                self.complete(&items, response, returned).await.map(Some)
            }
            Err(StoreError::ConditionFailed(failures)) => {
                self.items.insert_failure(&addresses, failures);
                let repeated = self.receipt.as_ref().and_then(|receipt| self.items.remove(&receipt.address));
                self.has_no_receipt = true;
                effects.end(context, &touched, if repeated.is_some() { Outcome::Applied } else { Outcome::Refused });
                Box::pin(self.replay(repeated)).await
            }
            Err(unknown @ StoreError::Unknown(_)) => {
                effects.end(context, &touched, Outcome::Unknown);
                log_failure(context, &unknown);
                Box::pin(self.prove(&items, response)).await.ok().flatten().map(Some).ok_or_else(outcome_unknown)
            }
            // Computed here from the stored value, the sum is rounded for a float, or else refused by its field's name.
            Err(StoreError::Invalid(_)) if has_sum && !self.sum_was_refused => {
                self.sum_was_refused = true;
                Ok(None)
            }
            Err(error) => Err(self.handle.refusal(error)),
        }
    }

    /// A repeat of a call that succeeded gets its response, whatever the items now say.
    pub async fn refuse(&mut self, refusal: Error) -> Result<Vec<u8>> {
        let repeated = match &self.receipt {
            Some(receipt) if !self.has_no_receipt => receipt::find(self.handle, receipt).await?,
            _ => None,
        };
        let outcome = if repeated.is_some() { Outcome::Applied } else { Outcome::Refused };
        self.job.effects.end(self.context, &Touched::at(self.context, self.items.addresses()), outcome);
        self.replay(repeated).await?.ok_or(refusal)
    }

    /// The response of the earlier attempt that left this receipt, perhaps through another sidecar.
    pub async fn repeat(mut self, stored: Item) -> Result<Vec<u8>> {
        let (context, call) = (self.context, self.context.invocation());
        let candidates = Vec::from_iter(self.instances.iter().filter_map(|instance| instance.candidates(&call).ok()));
        self.job.effects.end(
            context,
            &Touched::at(context, candidates.iter().flat_map(Candidates::iter)),
            Outcome::Applied,
        );
        let response = self.replay(Some(stored)).await;
        self.handle.charge_large(self.packings.opener.bytes, 0);
        Ok(response?.unwrap_or_default())
    }

    async fn replay(&mut self, stored: Option<Item>) -> Result<Option<Vec<u8>>> {
        let Some((receipt, stored)) = self.receipt.as_ref().zip(stored) else { return Ok(None) };
        receipt::replay(self.handle, receipt, &stored, &mut self.packings.opener).await.map(Some)
    }

    /// After a commit with no answer, looks for this call's receipt or etag. Finding neither proves nothing.
    async fn prove(&mut self, items: &[(Address, Returned)], response: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if let Some(receipt) = &self.receipt {
            let stored = receipt::find(self.handle, receipt).await?;
            return self.replay(stored).await;
        }
        let marked = self.instances.iter().zip(items).find(|(instance, _)| !instance.etag.is_empty());
        let Some((Instance { entity, etag, .. }, (address, _))) = marked else { return Ok(None) };
        let stored = self.handle.get(address, true).await?;
        let stored_etag =
            stored.as_ref().zip(entity.etag).and_then(|(item, at)| item.get(&entity.fields[at].attribute));
        if stored_etag.and_then(Value::as_text) != Some(etag) {
            return Ok(None);
        }
        self.complete(items, response, stored).await.map(Some)
    }

    pub fn receipt_action(&self, items: &[(Address, Returned)], response: &[u8]) -> Option<Action> {
        let (context, receipt) = (self.context, self.receipt.as_ref()?);
        let seal = |response: &[u8]| receipt::seal(context, receipt, response);
        Some(receipt.put(&context.invocation(), self.instances, items, response, seal))
    }

    /// The response, as far as it is known before the commit.
    pub async fn respond(&mut self, items: &[(Address, Returned)]) -> Result<Vec<u8>> {
        let mut response = Response::default();
        for (instance, (_, returned)) in self.instances.iter().zip(items) {
            if let Returned::Record(record) = returned {
                response.push_step(self.context, instance.at, record)?;
            }
        }
        if response.has_holes() {
            self.unlock();
        }
        response.finish(self.context, &mut self.packings.opener).await
    }

    /// The response of a write that was applied. `stored` is the item that the store gave back.
    async fn complete(
        &mut self,
        items: &[(Address, Returned)],
        response: Vec<u8>,
        stored: Option<Item>,
    ) -> Result<Vec<u8>> {
        let ([instance], [(address, Returned::ByStore)], Some(mut item)) = (self.instances, items, stored) else {
            return Ok(response);
        };
        let (mut response, applied) = (Response::default(), |error: Error| error.with_metadata("applied", "true"));
        address.hydrate(&self.context.invocation(), instance.entity, &mut item).map_err(applied)?;
        response.push_step(self.context, instance.at, &item).map_err(applied)?;
        response.finish(self.context, &mut self.packings.opener).await.map_err(applied)
    }
}

/// Just before the commit, since the sidecar may have been stalled since the call began.
fn check_tenure(context: &Context, actions: &[Action]) -> Result<()> {
    let tenure = &context.services.parts.tenure;
    tenure.check(tokio::time::Instant::now())?;
    actions.iter().try_for_each(|Action { address, .. }| match address.entity() {
        Some(entity) => tenure.check_write(context.schema()[entity].table, address.owner()),
        None => Ok(()),
    })
}

fn adds_in_place(change: &Change) -> bool {
    let is_sum = |action: &_| matches!(action, leadkey_store::Action::Set(_, Term::Plus(..)));
    matches!(change, Change::Update(actions) if actions.iter().any(is_sum))
}
