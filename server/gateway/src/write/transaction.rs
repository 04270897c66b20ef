//! Takes one all-or-nothing write to its outcome: plan, read what the plan needs, commit, and plan again on failure.

use leadkey_error::Reason::{BadRequest, BadStoredItem};
use leadkey_error::{Error, Result};
use leadkey_schema::expr::Bindings;
use leadkey_store::{Change, Error as StoreError, Item, Term, Value};
use tokio::sync::MutexGuard;
use tokio::time::timeout_at;

use super::effects::{Outcome, Touched};
use super::instance::{Instance, unique_id};
use super::packing::Packings;
use super::plan::{Known, Planner};
use super::receipt::Receipt;
use super::{Job, outcome_unknown};
use crate::context::Context;
use crate::handle::{ATTEMPTS_IN_CONFLICT, Action, Address, Handle, log_failure};
use crate::respond::Response;

pub(super) struct Transaction<'a> {
    job: &'a Job<'a>,
    pub(super) handle: &'a Handle<'a>,
    context: &'a Context,
    instances: &'a [Instance<'a>],
    receipt: Option<Receipt<'a>>,
    pub(super) known: Known,
    /// Whether `known` is just what the last commit returned, and all its other conditions held.
    just_failed: bool,
    /// The store refused a write with a sum in it, and does not say which value was at fault.
    sum_was_refused: bool,
    turn: Option<MutexGuard<'a, ()>>,
    packings: Packings,
    /// The objects of a commit that was, or may have been, applied.
    committed_objects: Vec<usize>,
}

/// A plan that needs nothing more.
pub(super) struct Ready {
    pub actions: Vec<Action>,
    records: Vec<(Address, Option<Item>)>,
}

enum Planned {
    Ready(Ready),
    Refused(Error),
}

impl<'a> Transaction<'a> {
    pub fn new(
        job: &'a Job<'a>,
        handle: &'a Handle<'a>,
        instances: &'a [Instance<'a>],
        part: Option<usize>,
    ) -> Result<Self> {
        let context = job.context;
        let receipt = job.receipts.as_ref().map(|receipts| receipts.receipt(context, part)).transpose()?;
        let (known, packings, committed_objects) = Default::default();
        Ok(Self {
            job,
            handle,
            context,
            instances,
            receipt,
            known,
            just_failed: false,
            sum_was_refused: false,
            turn: None,
            packings,
            committed_objects,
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
                Ok(Planned::Ready(ready)) if self.job.validate_only => return self.respond(&ready.records).await,
                Ok(Planned::Ready(ready)) => self.commit(ready).await,
                Ok(Planned::Refused(refusal)) => return Box::pin(self.refuse(refusal)).await,
                Err(error) => Err(error),
            };
            match outcome {
                Ok(Some(response)) => return Ok(response),
                Ok(None) => {}
                // What was read may be the work of this very call's first attempt.
                Err(error) if !self.known.is_empty() && matches!(error.reason(), BadRequest | BadStoredItem) => {
                    return Box::pin(self.refuse(error)).await;
                }
                Err(error) => return Err(error),
            }
        }
        Box::pin(self.refuse(self.handle.refusal(StoreError::Conflict))).await
    }

    async fn prepare(&mut self, attempt: u32) -> Result<Planned> {
        // Only a plan made from the items themselves can be checked, or priced, without being sent.
        let informed = self.job.validate_only || self.sum_was_refused || self.handle.write_units_left().is_some();
        let mut planned = self.plan(informed).await?;
        // Twice beaten to the item: stand back, and then start from fresh values.
        if attempt > 2 && matches!(planned, Planned::Ready(_)) {
            self.context.route().record_retry("changed");
            if !self.handle.pause(attempt - 3).await {
                return Ok(Planned::Refused(self.handle.refusal(StoreError::Conflict)));
            }
            self.known.clear();
            planned = self.plan(true).await?;
        }
        let Planned::Ready(ready) = planned else { return Ok(planned) };
        if !informed {
            return Ok(Planned::Ready(ready));
        }
        let receipt = Box::pin(self.receipt_action(&ready)).await?;
        if let Err(refusal) = self.check_cost(&ready.actions, receipt.as_ref()) {
            return Ok(Planned::Refused(refusal));
        }
        // The price is known now, and a blind write is less likely to be beaten than one that depends on a read.
        let unread = Known::default();
        let blind = (attempt == 1 && !self.job.validate_only).then(|| self.planner(&unread, false)).transpose()?;
        Ok(Planned::Ready(match blind.filter(|blind| blind.is_complete() && self.would_succeed(&blind.actions)) {
            Some(blind) if blind.refusals.is_empty() => Ready { actions: blind.actions, records: blind.records },
            _ => ready,
        }))
    }

    /// Whether the actions' conditions hold of the items as they were read.
    fn would_succeed(&self, actions: &[Action]) -> bool {
        actions.iter().all(|action| {
            let item = self.known.get(action.address.key()).and_then(|(_, item)| item.as_ref());
            action.conditions.iter().all(|condition| condition.holds(item.unwrap_or(&Item::new())))
        })
    }

    fn planner<'k>(&'k self, known: &'k Known, informed: bool) -> Result<Planner<'k>>
    where
        'a: 'k,
    {
        Planner::new(self.context, known, &self.packings, informed).plan(self.instances, self.receipt.is_some())
    }

    /// Plans, reading items until the plan needs no more.
    async fn plan(&mut self, mut informed: bool) -> Result<Planned> {
        loop {
            let mut planner = self.planner(&self.known, informed)?;
            let is_refused = !planner.refusals.is_empty();
            // A step that was planned blind might fail too, and outrank this failure.
            if is_refused && !informed && !self.just_failed && self.instances.len() > 1 {
                informed = true;
                continue;
            }
            if planner.is_complete() {
                return Ok(match planner.take_refusal() {
                    Some(refusal) => Planned::Refused(refusal),
                    None => Planned::Ready(Ready { actions: planner.actions, records: planner.records }),
                });
            }
            let Planner { needs, unpacked, .. } = planner;
            if unpacked.is_empty() {
                Box::pin(self.read(needs)).await?;
            }
            for value in unpacked {
                self.give_up_turn();
                Box::pin(self.packings.pack(self.context, value)).await?;
            }
        }
    }

    async fn read(&mut self, addresses: Vec<Address>) -> Result<()> {
        if let Some(first) = addresses.first().filter(|_| self.turn.is_none() && !self.job.validate_only) {
            let turn = timeout_at(self.context.deadline, self.context.services.item_locks.lock(first.key())).await;
            self.turn = Some(turn.map_err(|_| self.handle.refusal(StoreError::Conflict))?);
        }
        let items = match &addresses[..] {
            [only] => {
                self.handle.afford_reads(1.0)?;
                vec![self.handle.get(only, true).await?]
            }
            several => self.handle.get_many(&Vec::from_iter(several), true, true).await?,
        };
        addresses.into_iter().zip(items).for_each(|(address, item)| self.learn(address, item));
        self.just_failed = false;
        Ok(())
    }

    /// Other items share the turn, and must not wait while a large value moves.
    fn give_up_turn(&mut self) {
        self.turn = None;
    }

    fn learn(&mut self, address: Address, item: Option<Item>) {
        self.known.insert(address.key().clone(), (address, item));
    }

    /// `None` means that the write must be planned again: conditions failed, and `known` has the items, or a sum did.
    async fn commit(&mut self, ready: Ready) -> Result<Option<Vec<u8>>> {
        let (context, effects) = (self.context, self.job.effects);
        // Encoded first, so that a stored item which cannot be returned refuses the write instead of following it.
        let response = self.respond(&ready.records).await?;
        let objects = self.packings.used_by(&ready.actions);
        if !objects.is_empty() {
            self.give_up_turn();
            Box::pin(self.packings.upload(context, &objects)).await?;
        }
        let receipt = self
            .receipt
            .as_ref()
            .map(|receipt| receipt.put(context, &response, returned(self.instances, &ready.records)));
        let Ready { mut actions, records } = ready;
        actions.extend(receipt);
        let touched = Touched::at(
            context,
            actions.iter().filter(|action| action.change != Change::Check).map(|action| &action.address),
        );
        let addresses: Vec<Address> = actions.iter().map(|action| action.address.clone()).collect();
        let has_sum = actions.iter().any(|action| adds_in_place(&action.change));
        effects.begin(context, &touched)?;
        let sent = match actions.pop_if(|only| addresses.len() == 1 && only.change != Change::Check) {
            Some(only) => self.handle.write(only).await,
            None if actions.is_empty() => Ok(None),
            None => self.handle.transact(actions, &unique_id()).await.map(|()| None),
        };
        if matches!(sent, Ok(_) | Err(StoreError::Unknown(_))) {
            self.committed_objects = objects;
        }
        match sent {
            Ok(returned) => {
                effects.end(context, &touched, Outcome::Applied);
                match (&records[..], returned) {
                    ([(address, None)], Some(item)) => self.respond_with(address, item).await.map(Some),
                    _ => Ok(Some(response)),
                }
            }
            Err(StoreError::ConditionFailed(failures)) => {
                for (at, item) in failures {
                    addresses
                        .get(at)
                        .into_iter()
                        .zip([item])
                        .for_each(|(address, item)| self.learn(address.clone(), item));
                }
                self.just_failed = true;
                let repeated = self.receipt.as_ref().and_then(|receipt| self.known.remove(receipt.address.key())?.1);
                effects.end(context, &touched, if repeated.is_some() { Outcome::Applied } else { Outcome::Refused });
                Box::pin(self.replay(repeated)).await
            }
            Err(unknown @ StoreError::Unknown(_)) => {
                effects.end(context, &touched, Outcome::Unknown);
                log_failure(context, &unknown);
                Box::pin(self.prove(&records, response)).await.ok().flatten().map(Some).ok_or_else(outcome_unknown)
            }
            // Computed here from the stored value, the sum is rounded for a float, or else refused by its field's name.
            Err(StoreError::Invalid(_)) if has_sum && !self.sum_was_refused => {
                self.sum_was_refused = true;
                Ok(None)
            }
            Err(error) => Err(self.handle.refusal(error)),
        }
    }

    /// A repeat of a call that succeeded outranks whatever the items now say.
    pub async fn refuse(&mut self, refusal: Error) -> Result<Vec<u8>> {
        let repeated = match self.receipt.as_ref().filter(|_| !self.just_failed) {
            Some(receipt) => receipt.find(self.handle).await?,
            None => None,
        };
        let outcome = if repeated.is_some() { Outcome::Applied } else { Outcome::Refused };
        self.job.effects.end(
            self.context,
            &Touched::at(self.context, self.known.values().map(|(address, _)| address)),
            outcome,
        );
        self.replay(repeated).await?.ok_or(refusal)
    }

    /// The response of the earlier attempt that left this receipt, perhaps through another sidecar.
    pub async fn repeat(mut self, stored: Item) -> Result<Vec<u8>> {
        let context = self.context;
        let address =
            |it: &Instance<'_>| it.address(context, &Bindings { each: &it.each, ..context.permit.bindings() }).ok();
        let addresses = Vec::from_iter(self.instances.iter().filter_map(address).map(|(address, _)| address));
        self.job.effects.end(context, &Touched::at(context, addresses.iter()), Outcome::Applied);
        let response = self.replay(Some(stored)).await;
        self.handle.charge_large(self.packings.opener.bytes, 0);
        Ok(response?.unwrap_or_default())
    }

    async fn replay(&mut self, stored: Option<Item>) -> Result<Option<Vec<u8>>> {
        let Some((receipt, stored)) = self.receipt.as_ref().zip(stored) else { return Ok(None) };
        receipt.check_request(&stored)?;
        receipt.replay(self.handle, self.job.writes, &stored, &mut self.packings.opener).await.map(Some)
    }

    /// After a commit with no answer, looks for this call's receipt or etag. Finding neither proves nothing.
    async fn prove(&mut self, records: &[(Address, Option<Item>)], response: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if let Some(receipt) = &self.receipt {
            let stored = receipt.find(self.handle).await?;
            return self.replay(stored).await;
        }
        let marked = self.instances.iter().zip(records).find(|(instance, _)| !instance.etag.is_empty());
        let Some((instance, (address, record))) = marked else { return Ok(None) };
        let is_ours = |item: &Item| {
            instance
                .entity
                .etag
                .and_then(|field| item.get(&instance.entity.fields[field].attribute))
                .and_then(Value::as_text)
                == Some(&instance.etag)
        };
        match self.handle.get(address, true).await?.filter(is_ours) {
            Some(item) if records.len() == 1 && record.is_none() => self.respond_with(address, item).await.map(Some),
            proof => Ok(proof.map(|_| response)),
        }
    }

    async fn receipt_action(&mut self, ready: &Ready) -> Result<Option<Action>> {
        let response = if self.receipt.is_some() { self.respond(&ready.records).await? } else { Vec::new() };
        let items = returned(self.instances, &ready.records);
        Ok(self.receipt.as_ref().map(|receipt| receipt.put(self.context, &response, items)))
    }

    async fn respond(&mut self, records: &[(Address, Option<Item>)]) -> Result<Vec<u8>> {
        let mut response = Response::default();
        for (instance, (_, record)) in self.instances.iter().zip(records) {
            // An empty record is the absence that a check asked for.
            if let Some(record) = record.as_ref().filter(|record| !record.is_empty()) {
                response.push_step(self.context, instance.at, record)?;
            }
        }
        if response.has_holes() {
            self.give_up_turn();
        }
        response.finish(self.context, &mut self.packings.opener).await
    }

    /// The response for the item that the store gave back from a lone write.
    async fn respond_with(&mut self, address: &Address, mut item: Item) -> Result<Vec<u8>> {
        let (mut response, applied) = (Response::default(), |error: Error| error.with_metadata("applied", "true"));
        for instance in self.instances.iter().filter(|instance| instance.step.returned) {
            let hydrated = address.hydrate(self.context, instance.entity, &mut item);
            hydrated.and_then(|()| response.push_step(self.context, instance.at, &item)).map_err(applied)?;
        }
        response.finish(self.context, &mut self.packings.opener).await.map_err(applied)
    }
}

fn adds_in_place(change: &Change) -> bool {
    let is_sum = |action: &_| matches!(action, leadkey_store::Action::Set(_, Term::Plus(..)));
    matches!(change, Change::Update(actions) if actions.iter().any(is_sum))
}

fn returned<'r>(
    instances: &'r [Instance<'_>],
    records: &'r [(Address, Option<Item>)],
) -> impl Iterator<Item = (usize, &'r Address, Option<&'r Item>)> {
    let returned = instances.iter().zip(records).filter(|(instance, _)| instance.step.returned);
    returned.map(|(instance, (address, record))| (instance.at, address, record.as_ref()))
}
