//! What one stream sees of a change.

use bytes::Bytes;
use leadkey_blobs::holds_same;
use leadkey_error::{Error, Result};
use leadkey_feed::{Audience, Entry, Image};
use leadkey_planner::bind;
use leadkey_planner::guard::listed_owner;
use leadkey_schema::codec::wire::write_bytes;
use leadkey_schema::expr::{Bindings, Expr, NO_ITEM, Predicate};
use leadkey_schema::types::{Field, Role, Type};
use leadkey_schema::{Entity, Selection, Watch};
use leadkey_store::capacity::READ_UNIT_BYTES;
use leadkey_store::{Item, Number, Text};
use prost::Message;

use crate::context::Context;
use crate::handle::{LARGE_UNIT_BYTES, visible_record};
use crate::large::{Opener, Unreadable};
use crate::respond::Response;

pub(super) struct View {
    selected: Vec<Selected>,
    /// `None` is every tenant's.
    pub topic: Option<Text>,
    /// The deployed name.
    pub table: Text,
}

/// A selection with the request's values in place.
struct Selected {
    /// `None` where it has `$now`, which is each change's own time.
    condition: Option<Predicate>,
    /// Some field of the entity is hidden from the caller.
    conceals: bool,
}

/// An image that is the caller's and meets the method's conditions.
#[derive(Clone, Copy)]
struct Seen<'a> {
    entity: &'a Entity,
    record: &'a Item,
    conceals: bool,
    /// Its expiry had passed at the time of the change.
    lapsed: bool,
}

impl View {
    pub fn bind(context: &Context, watch: &Watch) -> Result<Self> {
        let (schema, mut selected, mut named_tenant) = (context.schema(), Vec::new(), None);
        for selection in &watch.selections {
            let (entity, condition) =
                (&schema[selection.entity], condition(context, selection, &context.permit.bindings())?);
            let key = context.invocation().filter(&selection.sort, &context.permit.bindings())?;
            for (at, field) in entity.fields.iter().enumerate() {
                let Some(given) = key.bounds(at).equal else { continue };
                // No key has an empty part, so the stream would never match an item.
                if given.size() == 0 && entity.key_value(at, &Item::new()).is_none() {
                    return Err(Error::bad_request(&field.name, "is empty"));
                }
            }
            named_tenant = named_tenant
                .or(bind::named_tenant(&context.invocation(), entity, NO_ITEM, &[&condition])?.map(Text::from));
            let mut has_now = false;
            for predicate in [&selection.sort, &selection.filter] {
                predicate.leaves(&mut |leaf| has_now |= *leaf == Expr::Now);
            }
            let fields = schema.messages.fields_inside(&Type::Message(entity.message));
            let conceals = fields.iter().any(|field| !context.permit.scopes.covers(field.read_scopes));
            selected.push(Selected { condition: (!has_now).then_some(condition), conceals });
        }
        let topic = match context.method().access.cross_tenant {
            true if selected.len() == 1 => named_tenant.clone(),
            true => None,
            false => watch
                .selections
                .first()
                .map(|it| listed_owner(&context.invocation(), &schema[it.entity]).unwrap_or_default().into()),
        };
        let table = context.listed_table(watch.table, named_tenant.as_deref())?;
        Ok(Self { selected, topic, table })
    }

    /// The response without its token, and the bytes of it that are charged, if the caller sees anything change.
    /// An item that comes into view is as if created, and one that leaves it as if deleted. With `tolerant`, an item
    /// that cannot be decoded is out of view.
    pub async fn response(
        &self,
        context: &Context,
        watch: &Watch,
        entry: &Entry,
        tolerant: bool,
    ) -> Result<Option<(Bytes, usize)>> {
        let time = Number::from_parts(false, entry.mark.time.into(), -6).unwrap_or_default();
        let see = |at: usize| match entry.images[at].as_ref().map(|image| self.see(context, watch, image, time)) {
            Some(Ok(Some(seen)))
                if tolerant && push(context, seen, watch.fields.after, &mut Response::default()).is_err() =>
            {
                Ok(None)
            }
            Some(Err(_)) if tolerant => Ok(None),
            seen => seen.unwrap_or(Ok(None)),
        };
        let (old, new) = (see(0)?, see(1)?);
        let after = new.filter(|new| !new.lapsed);
        // An item's expiry is announced when the item is removed. Writing over it is a create.
        let before = old.filter(|old| !old.lapsed || new.is_none());
        if before.is_none() && after.is_none() {
            return Ok(None);
        }
        let owner = entry.images.iter().flatten().find_map(Image::owner);
        if context.services.parts.tenure.erased_at(watch.table, owner).is_some_and(|end| entry.mark.time <= end) {
            return before
                .filter(|_| after.is_none())
                .map(|it| erased(context, watch, it, entry.mark.time))
                .transpose();
        }
        let audience = Audience {
            method: context.permit.method_id().0,
            scopes: context.permit.scopes,
            seen: [old, new].map(|it| it.is_some()),
        };
        let response = match entry.response(audience) {
            Some(response) => response,
            None if before.zip(after).is_some_and(|(before, after)| looks_the_same(context, before, after)) => {
                entry.keep(audience, &Bytes::new());
                return Ok(None);
            }
            None => {
                let expired = after.is_none() && (entry.expired || old.iter().chain(&new).any(|seen| seen.lapsed));
                let change = Change { images: [before, after], time: entry.mark.time, expired };
                let response = change.render(context, watch)?;
                if response.has_holes() {
                    // Each stream opens its own, since what is kept for all of them must stay small.
                    let charged =
                        response.encoded.len() + response.wanted_bytes / LARGE_UNIT_BYTES * 2 * READ_UNIT_BYTES;
                    return Ok(Some((Box::pin(change.with_values(context, watch, tolerant)).await?, charged)));
                }
                let response = response.encoded.into_boxed_slice().into();
                entry.keep(audience, &response);
                response
            }
        };
        let charged = response.len();
        Ok((charged > 0).then_some((response, charged)))
    }

    fn see<'a>(&self, context: &'a Context, watch: &Watch, image: &'a Image, time: Number) -> Result<Option<Seen<'a>>> {
        let mut selections = watch.selections.iter().zip(&self.selected);
        let Some((selection, selected)) = selections.find(|(it, _)| it.entity == image.entity) else { return Ok(None) };
        let (entity, bindings) = (&context.schema()[image.entity], Bindings { now: time, ..context.permit.bindings() });
        // With a time of zero nothing counts as expired, so `is_live` checks only for a soft delete.
        let Some(record) = visible_record(context, image)?.filter(|record| entity.is_live(record, Number::default()))
        else {
            return Ok(None);
        };
        let holds = match &selected.condition {
            Some(condition) => condition.holds(&bindings, record)?,
            None => condition(context, selection, &bindings)?.holds(&bindings, record)?,
        };
        Ok(holds.then(|| Seen { entity, record, conceals: selected.conceals, lapsed: !entity.is_live(record, time) }))
    }
}

/// All that a stream learns of an erased tenant's past: that an item has gone, so that a copy of it can go too.
fn erased(context: &Context, watch: &Watch, seen: Seen<'_>, time: u64) -> Result<(Bytes, usize)> {
    let (fields, key) = (&seen.entity.fields, seen.entity.key.fields.iter().chain(&seen.entity.shard));
    let record = seen.record.select(key.map(|at| &fields[*at]).chain(seen.entity.tenant()).map(|it| &it.attribute));
    let change = Change { images: [Some(Seen { record: &record, ..seen }), None], time, expired: false };
    let response = change.render(context, watch)?.encoded;
    let charged = response.len();
    Ok((response.into(), charged))
}

fn condition(context: &Context, selection: &Selection, bindings: &Bindings<'_>) -> Result<Predicate> {
    let (key, filter) = (
        context.invocation().filter(&selection.sort, bindings)?,
        context.invocation().filter(&selection.filter, bindings)?,
    );
    Ok(Predicate::And([key.rounded_as_keys().conjuncts(), filter.conjuncts()].concat()))
}

/// A new etag, version or update time would give away a write to a hidden field, so by themselves they are no change
/// to a caller from whom anything is hidden.
fn looks_the_same(context: &Context, before: Seen<'_>, after: Seen<'_>) -> bool {
    let shown = |field: &Field, seen: Seen<'_>| {
        let (alone, mut encoded) = (seen.record.select([&field.attribute]), Vec::new());
        context
            .schema()
            .messages
            .encode(seen.entity.message, &alone, context.permit.scopes, &mut encoded)
            .ok()
            .map(|()| encoded)
    };
    let values = |field: &Field| before.record.get(&field.attribute).zip(after.record.get(&field.attribute));
    let is_same = |field: &Field| {
        before.record.get(&field.attribute) == after.record.get(&field.attribute)
            || (field.large.is_some() && values(field).is_some_and(|(old, new)| holds_same(old, new)))
            || (before.conceals && matches!(field.role, Role::Etag | Role::Version | Role::UpdateTime))
            || (before.conceals && shown(field, before).is_some_and(|old| Some(old) == shown(field, after)))
    };
    before.entity.id == after.entity.id && before.entity.fields.iter().all(is_same)
}

/// A change as one caller sees it.
struct Change<'a> {
    images: [Option<Seen<'a>>; 2],
    time: u64,
    expired: bool,
}

impl Change<'_> {
    fn render(&self, context: &Context, watch: &Watch) -> Result<Response> {
        let (fields, time, mut response) = (&watch.fields, self.time, Response::default());
        for (seen, number) in self.images.into_iter().zip([fields.before, fields.after]) {
            seen.map(|seen| push(context, seen, number, &mut response)).transpose()?;
        }
        if let Some(number) = fields.time {
            let time =
                prost_types::Timestamp { seconds: (time / 1_000_000) as i64, nanos: (time % 1_000_000) as i32 * 1000 };
            write_bytes(number, &time.encode_to_vec(), &mut response.encoded);
        }
        if self.expired
            && let Some(number) = fields.expired
        {
            prost::encoding::bool::encode(number, &true, &mut response.encoded);
        }
        Ok(response)
    }

    /// An erased object is left out: its item has changed since, and the stream will say so. With `tolerant`, so is
    /// any value that cannot be read.
    async fn with_values(&self, context: &Context, watch: &Watch, tolerant: bool) -> Result<Bytes> {
        let (mut records, mut opener) = (self.images.map(|it| it.map(|seen| seen.record.clone())), Opener::default());
        loop {
            let images = [0, 1].map(|at| Some(Seen { record: records[at].as_ref()?, ..self.images[at]? }));
            let error =
                match (Change { images, ..*self }).render(context, watch)?.fill_holes(context, &mut opener).await {
                    Ok(response) => return Ok(response.into()),
                    Err(error) => error,
                };
            let Some(Unreadable { wanted, is_missing }) = opener.unreadable.take() else { return Err(error) };
            if !tolerant && (!is_missing || wanted.is_current(context).await?) {
                return Err(error);
            }
            for record in records.iter_mut().flatten() {
                *record = std::mem::take(record).into_iter().filter(|(_, stored)| !wanted.is(stored)).collect();
            }
        }
    }
}

fn push(context: &Context, seen: Seen<'_>, number: u32, response: &mut Response) -> Result<()> {
    let outputs = context.method().response.outputs.iter();
    let mut places = outputs.filter(|output| output.entity == seen.entity.id && output.number == Some(number));
    places.try_for_each(|output| response.push(context, output, seen.record))
}
