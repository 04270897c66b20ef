//! The large values of one transaction: packed when a plan first needs them, and uploaded just before it is sent.

use std::borrow::Cow;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use leadkey_blobs::{Home, Objects, Packing, holds_same, plain_bytes, stays_plain};
use leadkey_error::Result;
use leadkey_schema::Operation;
use leadkey_schema::expr::{Clause, Expr};
use leadkey_schema::types::Large;
use leadkey_store::{Action as Update, Change, Item, ItemKey, Term, Value, limits};
use tokio::time::timeout_at;

use super::draft::{Halt, Planning};
use super::edits::Editor;
use crate::context::Context;
use crate::handle::Action;
use crate::large::{FieldId, Opener, Wanted, field_of, home, out_of_time, refusal};

const UPLOADS_AT_ONCE: usize = 8;

/// Where a large value goes, and which value it is.
struct Slot {
    item: ItemKey,
    field: FieldId,
    large: Large,
    home: Home,
    /// `None` for a value too large for an item, which is the request's, and so is the same in every plan.
    made_from: Option<Value>,
}

/// A value that a plan cannot go on without.
pub(super) struct Unpacked {
    slot: Slot,
    source: Source,
}

enum Source {
    Plain(Bytes),
    /// A copy gets an object of its own, since each object belongs to one item.
    Copy(Wanted),
}

struct Prepared {
    slot: Slot,
    packing: Packing,
    /// When the upload began, once it has ended.
    uploaded: Option<SystemTime>,
}

#[derive(Default)]
pub(super) struct Packings {
    prepared: Vec<Prepared>,
    pub opener: Opener,
    /// Of the values that have been packed, at their full size.
    pub bytes: usize,
}

impl Packings {
    pub async fn pack(&mut self, context: &Context, Unpacked { slot, source }: Unpacked) -> Result<()> {
        let plain = match source {
            Source::Plain(plain) => plain,
            Source::Copy(wanted) => self.opener.open(context, &[wanted]).await?.pop().unwrap_or_default(),
        };
        let packing =
            leadkey_blobs::pack(field_of(context, slot.field), slot.large, &slot.home.table, plain.clone()).await;
        let packing = packing.map_err(|error| refusal(context, slot.field, error))?;
        self.bytes += plain.len();
        self.opener.remember(packing.digest, plain);
        self.prepared.push(Prepared { slot, packing, uploaded: None });
        Ok(())
    }

    /// Puts these objects in place, unless they are already.
    pub async fn upload(&mut self, context: &Context, used: &[usize]) -> Result<()> {
        let Some(field) = used.first().map(|at| self.prepared[*at].slot.field) else { return Ok(()) };
        let objects = Objects::needed(context.services.parts.large.objects.as_deref());
        let (objects, prepared) = (objects.map_err(|error| refusal(context, field, error))?, &self.prepared);
        let upload = |at: usize| async move {
            let (Prepared { slot, packing, uploaded }, began) = (&prepared[at], SystemTime::now());
            let Some(upload) = packing.upload.as_ref().filter(|_| uploaded.is_none()) else { return Ok(*uploaded) };
            let done = timeout_at(context.deadline, objects.put(&slot.home, upload)).await;
            let done = done.unwrap_or_else(|_| Err(out_of_time()));
            done.map(|()| Some(began)).map_err(|error| refusal(context, slot.field, error))
        };
        let outcomes: Vec<Result<_>> =
            stream::iter(used.to_vec()).map(upload).buffered(UPLOADS_AT_ONCE).collect().await;
        for (at, outcome) in used.iter().zip(&outcomes) {
            self.prepared[*at].uploaded = outcome.as_ref().ok().copied().flatten();
        }
        // By the wall clock, which unlike the deadline's runs on while a machine is suspended.
        let is_late = |began: SystemTime| began.elapsed().is_ok_and(|age| age > objects.timing.write_window());
        outcomes.into_iter().try_for_each(|outcome| match outcome? {
            Some(began) if is_late(began) => Err(refusal(context, field, out_of_time())),
            _ => Ok(()),
        })
    }

    /// The new objects that these actions refer to.
    pub fn used_by(&self, actions: &[Action]) -> Vec<usize> {
        (0..self.prepared.len()).filter(|at| self.prepared[*at].is_used_by(actions)).collect()
    }

    /// Deletes the objects that were uploaded for nothing. Any that this misses, the collector finds.
    pub fn withdraw_all_but(&mut self, context: &Context, kept: &[usize]) {
        let parts = &context.services.parts;
        for (at, Prepared { slot, packing, uploaded }) in std::mem::take(&mut self.prepared).into_iter().enumerate() {
            if let (Some(objects), Some(upload), Some(_), false) =
                (parts.large.objects.clone(), packing.upload, uploaded, kept.contains(&at))
            {
                let (home, reference) = (slot.home, upload.reference);
                parts.writes.spawn(async move { objects.withdraw(&home, &reference).await });
            }
        }
    }
}

impl Prepared {
    fn is_used_by(&self, actions: &[Action]) -> bool {
        let Some(reference) = self.packing.upload.as_ref().map(|upload| &upload.reference) else { return false };
        let sets_it =
            |update: &Update| matches!(update, Update::Set(_, Term::Value(value)) if reference.is_named_by(value));
        actions.iter().any(|action| match &action.change {
            Change::Put(item) => item.iter().any(|(_, value)| reference.is_named_by(value)),
            Change::Update(updates) => updates.iter().any(sets_it),
            Change::Delete | Change::Check => false,
        })
    }
}

impl Editor<'_, '_> {
    /// The stored form of a value that the request gives for a large field.
    pub fn packed_given(&self, at: usize, given: &Value) -> Planning<Value> {
        let (field, packed) = (&self.instance.entity.fields[at], self.packed(at, given, None)?);
        // One who may not change the field may still send back what they read.
        let may_change = !field.immutable && self.context.permit.scopes.covers(field.write_scopes);
        let stored = self.draft.before.get(&field.attribute).filter(|held| !may_change && holds_same(held, &packed));
        Ok(stored.cloned().unwrap_or(packed))
    }

    /// The stored form of what a clause sets a large field to.
    pub fn packed_outcome(&self, clause: &Clause) -> Planning<Option<Value>> {
        let (at, before) = (clause.target.field, &self.draft.before);
        let operand = clause.operand().filter(|operand| operand.place().is_some());
        let stored = operand.and_then(|operand| operand.stored(self.bindings, before));
        let copied = match operand.and_then(|operand| self.large_source(operand)) {
            Some((field, record)) => Wanted::in_record(self.context, field, record)?,
            None => None,
        };
        // Borrowed where it can be, since it is large.
        let value = match stored.filter(|stored| copied.is_some() || Some(stored.kind()) == clause.target.ty.kind()) {
            Some(stored) => Some(Cow::Borrowed(stored)),
            None => clause.outcome(self.bindings, before)?.map(Cow::Owned),
        };
        value.map(|value| self.packed(at, &value, copied)).transpose()
    }

    fn large_source(&self, operand: &Expr) -> Option<(FieldId, &Item)> {
        let (entity, field, record) = match (operand, &self.context.method().operation) {
            (Expr::Field(place), _) => (self.instance.entity.id, place.field, &self.draft.before),
            (Expr::Step(step, place), Operation::Write(writes)) => {
                (writes.steps.get(*step)?.entity, place.field, self.bindings.steps.get(*step)?)
            }
            _ => return None,
        };
        field_of(self.context, (entity, field)).large.map(|_| ((entity, field), record))
    }

    fn packed(&self, at: usize, value: &Value, copied: Option<Wanted>) -> Planning<Value> {
        let (entity, item, id) = (self.instance.entity, self.address.key(), (self.instance.entity.id, at));
        let (field, plain) = (&entity.fields[at], plain_bytes(value).unwrap_or_default());
        let Some(large) = field.large else { return Ok(value.clone()) };
        let size = copied.as_ref().map_or(plain.len(), |copied| copied.packed.size);
        if stays_plain(large, size).map_err(|error| refusal(self.context, id, error))? && copied.is_none() {
            return Ok(value.clone());
        }
        let made_from = (plain.len() <= limits::ITEM_BYTES).then_some(value);
        let is_it = |Prepared { slot, .. }: &&Prepared| {
            slot.item == *item && slot.field == id && slot.made_from.as_ref() == made_from
        };
        if let Some(prepared) = self.packings.prepared.iter().find(is_it) {
            return Ok(prepared.packing.stored.clone());
        }
        let home = home(self.context, entity, &self.draft.after, item.key.clone());
        let slot = Slot { item: item.clone(), field: id, large, home, made_from: made_from.cloned() };
        let source = match (copied, value) {
            (Some(wanted), _) => Source::Copy(wanted),
            (None, Value::B(bytes)) => Source::Plain(bytes.clone()),
            (None, _) => Source::Plain(Bytes::copy_from_slice(plain)),
        };
        Err(Halt::NeedsPacking(Box::new(Unpacked { slot, source })))
    }
}
