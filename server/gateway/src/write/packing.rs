//! The large values of one transaction: packed when a plan first needs them, and uploaded just before it is sent.

use std::time::SystemTime;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use leadkey_blobs::{Home, Objects, Packing, holds_same, plain_bytes, stays_plain};
use leadkey_error::{Error, Result};
use leadkey_planner::{Action, LargeValue};
use leadkey_schema::types::Large;
use leadkey_store::{Action as Update, Change, ItemKey, Term, Value, limits};
use tokio::time::timeout_at;

use crate::context::Context;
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
    contents: Contents,
}

enum Contents {
    Plain(Bytes),
    /// A copy gets an object of its own, since each object belongs to one item.
    Copy(Wanted),
}

struct Packed {
    slot: Slot,
    packing: Packing,
    /// When the upload began, once it has ended.
    uploaded: Option<SystemTime>,
}

#[derive(Default)]
pub(super) struct Packings {
    packed: Vec<Packed>,
    pub opener: Opener,
    /// Of the values that have been packed, at their full size.
    pub bytes: usize,
}

impl Packings {
    pub async fn pack(&mut self, context: &Context, Unpacked { slot, contents }: Unpacked) -> Result<()> {
        let plain = match contents {
            Contents::Plain(plain) => plain,
            Contents::Copy(wanted) => self.opener.open(context, &[wanted]).await?.pop().unwrap_or_default(),
        };
        let packing =
            leadkey_blobs::pack(field_of(context, slot.field), slot.large, &slot.home.table, plain.clone()).await;
        let packing = packing.map_err(|error| refusal(context, slot.field, error))?;
        self.bytes += plain.len();
        self.opener.remember(packing.digest, plain);
        self.packed.push(Packed { slot, packing, uploaded: None });
        Ok(())
    }

    /// Puts these objects in place, unless they are already.
    pub async fn upload(&mut self, context: &Context, used: &[usize]) -> Result<()> {
        let Some(field) = used.first().map(|at| self.packed[*at].slot.field) else { return Ok(()) };
        let objects = Objects::needed(context.services.parts.large.objects.as_deref());
        let (objects, packed) = (objects.map_err(|error| refusal(context, field, error))?, &self.packed);
        let upload = |at: usize| async move {
            let (Packed { slot, packing, uploaded }, began) = (&packed[at], SystemTime::now());
            let (Some(upload), None) = (&packing.upload, uploaded) else { return Ok(*uploaded) };
            let done = timeout_at(context.deadline, objects.put(&slot.home, upload)).await;
            let done = done.unwrap_or_else(|_| Err(out_of_time()));
            done.map(|()| Some(began)).map_err(|error| refusal(context, slot.field, error))
        };
        let outcomes: Vec<Result<_>> =
            stream::iter(used.to_vec()).map(upload).buffered(UPLOADS_AT_ONCE).collect().await;
        for (at, outcome) in used.iter().zip(&outcomes) {
            self.packed[*at].uploaded = outcome.as_ref().ok().copied().flatten();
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
        (0..self.packed.len()).filter(|at| self.packed[*at].is_used_by(actions)).collect()
    }

    /// Deletes the objects that were uploaded for nothing. Any that this misses, the collector finds.
    pub fn withdraw_all_but(&mut self, context: &Context, kept: &[usize]) {
        let parts = &context.services.parts;
        for (at, Packed { slot, packing, uploaded }) in std::mem::take(&mut self.packed).into_iter().enumerate() {
            if let (Some(objects), Some(upload), Some(_), false) =
                (parts.large.objects.clone(), packing.upload, uploaded, kept.contains(&at))
            {
                let (home, reference) = (slot.home, upload.reference);
                parts.writes.spawn(async move { objects.withdraw(&home, &reference).await });
            }
        }
    }
}

impl Packed {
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

/// Answers one pass of the planner from the values that have been packed, and notes those that have not.
pub(super) struct Packer<'a> {
    context: &'a Context,
    packings: &'a Packings,
    pub unpacked: Vec<Unpacked>,
}

impl<'a> Packer<'a> {
    pub fn new(context: &'a Context, packings: &'a Packings) -> Self {
        Self { context, packings, unpacked: Vec::new() }
    }
}

impl leadkey_planner::Packer for Packer<'_> {
    fn packed(&mut self, wanted: LargeValue<'_>) -> Result<Option<Value>> {
        let LargeValue { entity, field, item, record, value, copy_of } = wanted;
        let (id, plain) = ((entity.id, field), plain_bytes(value).unwrap_or_default());
        let Some(large) = entity.fields[field].large else { return Ok(Some(value.clone())) };
        let copied = match copy_of {
            Some((entity, field, record)) => Wanted::in_record(self.context, (entity, field), record)?,
            None => None,
        };
        let size = copied.as_ref().map_or(plain.len(), |copied| copied.packed.size);
        let is_plain = stays_plain(large, size).map_err(|error| refusal(self.context, id, error))?;
        if let Some((_, most)) = entity.held_back.sizes.iter().find(|(at, most)| *at == field && size > *most) {
            let name = entity.fields[field].name.as_str();
            let why = format!("a sidecar of another schema is live, and reads only {most} bytes of `{name}`");
            return Err(Error::schema_pending(why).with_field(name));
        }
        if is_plain && copied.is_none() {
            return Ok(Some(value.clone()));
        }
        let made_from = (plain.len() <= limits::ITEM_BYTES).then_some(value);
        let is_it = |slot: &Slot| slot.item == *item && slot.field == id && slot.made_from.as_ref() == made_from;
        if let Some(packed) = self.packings.packed.iter().find(|packed| is_it(&packed.slot)) {
            return Ok(Some(packed.packing.stored.clone()));
        }
        let home = home(self.context, entity, record, item.key.clone());
        let slot = Slot { item: item.clone(), field: id, large, home, made_from: made_from.cloned() };
        let contents = match (copied, value) {
            (Some(wanted), _) => Contents::Copy(wanted),
            (None, Value::B(bytes)) => Contents::Plain(bytes.clone()),
            (None, _) => Contents::Plain(Bytes::copy_from_slice(plain)),
        };
        self.unpacked.push(Unpacked { slot, contents });
        Ok(None)
    }

    fn holds_same(&self, one: &Value, other: &Value) -> bool {
        holds_same(one, other)
    }
}
