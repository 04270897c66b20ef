//! Idempotency receipts: written in the same transaction as the write that they prove.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{self, SHA256};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::types::Field;
use leadkey_schema::{Entity, RECEIPTS_TABLE, RECEIPTS_TTL, Writes};
use leadkey_store::{Change, Comparison, Condition, Item, Path, Text, Value};

use crate::canonical::canonical;
use crate::context::Context;
use crate::handle::{Action, Address, Handle, Standing};
use crate::large::Opener;
use crate::respond::Response;

const LIFETIME_SECONDS: i128 = 24 * 60 * 60;
const MAX_KEY_BYTES: usize = 256;
/// Leaves room within an item's limit.
const MAX_RECEIPT_BYTES: usize = 390 * 1024;
/// A receipt must not cost what packing the values saved.
const MAX_UNPACKED_RESPONSE_BYTES: usize = 16 * 1024;

const REQUEST: &str = "request";
const RESPONSE: &str = "response";
/// The deployed table that was written, which tells whose receipt it is where deployments share their receipts' table.
const TABLE: &str = "table";
/// In place of the response, where it holds a field that the receipts' table is not the place for.
const SEALED: &str = "sealed";
/// For a repeat that cannot have the response: each of its items as step, key, owner and [`fingerprint`].
const ITEMS: &str = "items";

/// Identifies one logical call.
pub(super) struct Receipts {
    pub key: Text,
    call: Text,
    request: Text,
    table: Option<Text>,
}

pub(super) struct Receipt<'a> {
    pub address: Address,
    call: &'a Receipts,
}

/// The deployed table that a stored receipt's call wrote.
pub fn receipt_table(receipt: &Item) -> Option<&str> {
    receipt.get(TABLE)?.as_text()
}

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

impl Receipts {
    /// `request` is the [`request_digest`].
    pub fn new(context: &Context, writes: &Writes, key: &str, request: Text) -> Self {
        // The least of the tables written, which no reordering of steps changes.
        let written = writes.steps.iter().filter(|step| step.verb.writes());
        let table = written.map(|step| &context.schema().table_of(&context.schema()[step.entity]).name).min();
        let table = table.and_then(|table| context.services.parts.tables.deployed(table, context.permit.tenant()).ok());
        let call =
            digest(&(&context.permit.caller.issuer, &context.permit.caller.subject, &context.method().name, key));
        Self { key: key.into(), call, request, table }
    }

    /// The call's own receipt, or that of one write of a batch.
    pub fn receipt(&self, context: &Context, part: Option<usize>) -> Result<Receipt<'_>> {
        let id = part.map_or_else(|| self.call.to_string(), |part| format!("{}#{part}", self.call));
        Ok(Receipt {
            address: Address::housekeeping(context, RECEIPTS_TABLE, context.permit.tenant(), &id)?,
            call: self,
        })
    }
}

impl Receipt<'_> {
    /// `items` are the response's, by step.
    pub fn put<'a>(
        &self,
        context: &Context,
        response: &[u8],
        items: impl Iterator<Item = (usize, &'a Address, Option<&'a Item>)>,
    ) -> Action {
        let mut item = self.address.key().key.clone();
        item.insert(REQUEST, Value::S(self.call.request.clone()));
        self.call.table.iter().for_each(|table| item.insert(TABLE, Value::S(table.clone())));
        item.insert(
            RECEIPTS_TTL,
            ((context.permit.now.floor_scaled(0).unwrap_or_default() + LIFETIME_SECONDS) as i64).into(),
        );
        let most = if context.route().returns_large { MAX_UNPACKED_RESPONSE_BYTES } else { MAX_RECEIPT_BYTES };
        let reference = |(step, address, record): (usize, &Address, Option<&Item>)| {
            let fingerprint =
                record.zip(address.entity()).map(|(record, id)| fingerprint(&context.schema()[id], record));
            Value::L(vec![
                (step as i64).into(),
                Value::M(address.key().key.clone()),
                address.owner().map_or(Value::Null, Value::from),
                fingerprint.map_or(Value::Null, Value::S),
            ])
        };
        item.insert(ITEMS, Value::L(items.map(reference).collect()));
        if response.len() <= most {
            let (name, kept) = match context.route().guarded.is_empty() {
                true => (RESPONSE, Value::B(response.to_vec().into())),
                false => (
                    SEALED,
                    context.services.parts.sealer.seal(&self.associated_data(context), response).as_str().into(),
                ),
            };
            if item.size() + kept.size() <= MAX_RECEIPT_BYTES {
                item.insert(name, kept);
            }
        }
        let expiry = || Path::new(RECEIPTS_TTL);
        let is_free = Condition::Or(vec![
            Condition::Missing(expiry()),
            Condition::compare(expiry(), Comparison::LessOrEqual, Value::N(context.permit.now)),
        ]);
        Action { address: self.address.clone(), change: Change::Put(item), conditions: vec![is_free] }
    }

    /// The stored receipt, if it is in force.
    pub async fn find(&self, handle: &Handle<'_>) -> Result<Option<Item>> {
        Ok(handle.get(&self.address, true).await?.filter(|stored| is_in_force(handle.context, stored)))
    }

    pub fn check_request(&self, stored: &Item) -> Result<()> {
        let problem = if stored.get(REQUEST).and_then(Value::as_text) != Some(self.call.request.as_str()) {
            "this `idempotency-key` was used with a different request, or other claims"
        } else if receipt_table(stored) != self.call.table.as_deref() {
            // This table may be a copy that has the write, or another deployment's that lacks it.
            "this `idempotency-key` wrote to a table of another deployed name: read the item to see if this one has the write"
        } else {
            return Ok(());
        };
        Err(Error::new(Reason::IdempotencyKeyReused, problem).with_field("idempotency-key"))
    }

    /// A sealed response opens only for a caller from whom the same fields are hidden.
    fn associated_data(&self, context: &Context) -> Vec<u8> {
        canonical(&("receipt", &self.address.key().key, Vec::from_iter(hidden(context))))
    }

    /// The first response, or else its items read again. One that has changed since shows its key alone, as the
    /// caller may have no right to what it has become.
    pub async fn replay(
        &self,
        handle: &Handle<'_>,
        writes: &Writes,
        stored: &Item,
        opener: &mut Opener,
    ) -> Result<Vec<u8>> {
        let context = handle.context;
        let first = match (stored.get(RESPONSE), stored.get(SEALED)) {
            (Some(Value::B(response)), _) if hidden(context).next().is_none() => Some(response.to_vec()),
            (_, Some(Value::S(sealed))) => context.services.parts.sealer.open(&self.associated_data(context), sealed),
            _ => None,
        };
        let references = match (first, stored.get(ITEMS)) {
            (Some(first), _) => return Ok(first),
            (_, Some(Value::L(references))) => references.as_slice(),
            _ => &[],
        };
        let mut response = Response::default();
        for reference in references {
            let Value::L(parts) = reference else { continue };
            let [Value::N(at), Value::M(key), owner, written] = &parts[..] else { continue };
            let Some((at, step)) = at.to_i128().and_then(|at| writes.steps.iter().enumerate().nth(at as usize)) else {
                continue;
            };
            let entity = &context.schema()[step.entity];
            let address = Address::with_key(context, entity, owner.as_text(), key.clone())?;
            let mut record = handle.get(&address, true).await?.unwrap_or_default();
            let is_live = address.inspect(context, entity, &mut record).is_ok_and(|it| it == Standing::Live);
            if !is_live || written.as_text() != Some(&fingerprint(entity, &record)) {
                record = key.clone();
                entity.match_key(key).map_or(Ok(()), |recognized| entity.hydrate(&mut record, &recognized))?;
            }
            response.push_step(context, at, &record)?;
        }
        response.finish(context, opener).await
    }
}

pub(super) fn is_in_force(context: &Context, stored: &Item) -> bool {
    stored.get(RECEIPTS_TTL).and_then(Value::as_number).is_some_and(|expiry| expiry > context.permit.now)
}

/// The fields of the response that this caller may not see.
fn hidden(context: &Context) -> impl Iterator<Item = &Text> {
    context.route().guarded.iter().filter(|(_, scopes)| !context.permit.scopes.covers(*scopes)).map(|(name, _)| name)
}

/// Stands for the values of a record's fields.
fn fingerprint(entity: &Entity, record: &Item) -> Text {
    let is_set = |(field, value): &(&Field, &Value)| {
        **value != Value::Null && value.size() > 0 && Some(*value) != field.stored_default().as_ref()
    };
    let values = entity.fields.iter().filter_map(|field| Some((field, record.get(&field.attribute)?)));
    digest(&BTreeMap::from_iter(values.filter(is_set).map(|(field, value)| (&field.attribute, value))))
}

/// With the claims that the method reads, since they can pick another item or give another outcome.
pub(super) fn request_digest(context: &Context) -> Text {
    digest(&(&context.permit.request, context.claims()))
}

pub(super) fn digest(values: &impl serde::Serialize) -> Text {
    BASE64_URL_SAFE_NO_PAD.encode(digest::digest(&SHA256, &canonical(values))).into()
}
