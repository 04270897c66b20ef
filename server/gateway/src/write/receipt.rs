//! Idempotency keys: which receipt a call has, and how a repeat is answered from it.

use leadkey_error::{Error, Result};
use leadkey_planner::digest::{self, canonical};
use leadkey_planner::receipt::{Kept, Receipt, Receipts, is_in_force};
use leadkey_schema::{MOVED_AWAY, Phase, Writes};
use leadkey_store::{Item, Text};

use crate::context::Context;
use crate::handle::Handle;
use crate::large::Opener;
use crate::respond::Response;

const MAX_KEY_BYTES: usize = 256;

/// The call's idempotency key, if it is a good one.
pub(super) fn check_key<'a>(writes: &Writes, key: Option<&'a str>) -> Result<Option<&'a str>> {
    let refusal = |problem: &dyn std::fmt::Display| Err(Error::bad_request("idempotency-key", problem));
    match key {
        None if writes.requires_idempotency_key => {
            refusal(&"is required in the metadata of this method: send a random value, and the same one on each retry")
        }
        Some(key) if !(1..=MAX_KEY_BYTES).contains(&key.len()) => {
            refusal(&format_args!("must have 1 to {MAX_KEY_BYTES} bytes"))
        }
        key => Ok(key),
    }
}

/// With the claims that the method reads, since they can pick another item or give another outcome.
///
/// A request is decoded to its stored form, so its digest changes as fields move. The first is of the form that is
/// written now, and the others of those that an earlier attempt may have met on another sidecar.
pub(super) fn request_digests(context: &Context) -> (Text, Vec<Text>) {
    let (call, claims) = (context.invocation(), context.claims());
    let mut fields = call.method.operation.steps().iter().flat_map(|step| &call.schema[step.entity].fields);
    if fields.all(|field| field.formerly.is_none()) {
        return (digest::of(&(call.request, claims)), Vec::new());
    }
    let phases = [Phase::Waiting, Phase::Moving, Phase::Done];
    let [present, written, unfinished, former] = [0, 1, 2, 3].map(|undone| {
        let mut request = call.request.clone();
        call.schema.undo_moves(call.method.request, &mut request, &phases[..undone]);
        digest::of(&(&request, &claims))
    });
    (written, vec![present, unfinished, former])
}

pub(super) fn receipts(context: &Context, key: &str, (request, other_forms): (Text, Vec<Text>)) -> Receipts {
    let caller = &context.permit.caller;
    let call = digest::of(&(&caller.issuer, &caller.subject, &context.method().name, key));
    Receipts::new(&context.invocation(), call, key, request).with_other_forms(other_forms)
}

pub(super) fn seal(context: &Context, receipt: &Receipt<'_>, response: &[u8]) -> Vec<u8> {
    context.services.parts.sealer.seal_bytes(&associated_data(context, receipt), response)
}

/// The stored receipt, if it is in force.
pub(super) async fn find(handle: &Handle<'_>, receipt: &Receipt<'_>) -> Result<Option<Item>> {
    let stored = handle.get(&receipt.address, true).await?;
    Ok(stored.filter(|stored| is_in_force(stored, handle.context.permit.now)))
}

/// The first response, or else its items read again.
pub(super) async fn replay(
    handle: &Handle<'_>,
    receipt: &Receipt<'_>,
    stored: &Item,
    opener: &mut Opener,
) -> Result<Vec<u8>> {
    let mut contents = receipt.open(stored)?;
    let (context, call) = (handle.context, handle.context.invocation());
    let first = match contents.response.take() {
        Some(Kept::Plain(response)) if hidden(context).next().is_none() => Some(response),
        Some(Kept::Sealed(sealed)) => {
            context.services.parts.sealer.open_bytes(&associated_data(context, receipt), &sealed)
        }
        _ => None,
    };
    if let Some(first) = first {
        return Ok(first);
    }
    let mut response = Response::default();
    for mut reference in contents.references(&call)? {
        let mut stored = handle.get(&reference.address, true).await?;
        if stored.as_ref().is_none_or(|item| item.get(MOVED_AWAY).is_some()) && reference.follow_move(&call)? {
            stored = handle.get(&reference.address, true).await?;
        }
        let record = reference.record(&call, stored)?;
        response.push_step(context, reference.step, &record)?;
    }
    response.finish(context, opener).await
}

/// A sealed response opens only for a caller from whom the same fields are hidden.
fn associated_data(context: &Context, receipt: &Receipt<'_>) -> Vec<u8> {
    canonical(&("receipt", &receipt.address.key().key, Vec::from_iter(hidden(context))))
}

/// The fields of the response that this caller may not see.
fn hidden(context: &Context) -> impl Iterator<Item = &Text> {
    let guarded = context.route().guarded.iter();
    guarded.filter(|(_, scopes)| !context.permit.scopes.covers(*scopes)).map(|(name, _)| name)
}
