//! Idempotency receipts: written in the same transaction as the write that they prove.

use std::collections::BTreeMap;

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::types::Field;
use leadkey_schema::{Entity, RECEIPTS_TABLE, RECEIPTS_TTL};
use leadkey_store::{Change, Comparison, Condition, Item, Number, Path, Text, Value};

use crate::guard::{Address, Standing};
use crate::{Action, Instance, Invocation, Returned, digest};

const LIFETIME_SECONDS: i128 = 24 * 60 * 60;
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
pub struct Receipts {
    id: Text,
    request: Text,
    table: Option<Text>,
}

pub struct Receipt<'a> {
    pub address: Address,
    of: &'a Receipts,
}

/// A response as a receipt holds it.
pub enum Kept<'a> {
    Plain(&'a [u8]),
    Sealed(Text),
}

/// An item of the first response, for a repeat that must read it again.
pub struct Reference<'a> {
    pub step: usize,
    pub address: Address,
    entity: &'a Entity,
    fingerprint: Option<&'a str>,
}

impl Receipts {
    /// `id` and `request` are digests: of the caller, method and key, and of what the call says.
    pub fn new(call: &Invocation<'_>, id: Text, request: Text) -> Self {
        // The least of the tables written, which no reordering of steps changes.
        let written = call.method.operation.steps().iter().filter(|step| step.verb.writes());
        let table = written.map(|step| &call.schema.table_of(&call.schema[step.entity]).name).min();
        Self { id, request, table: table.and_then(|table| call.tables.deployed(table, call.tenant).ok()) }
    }

    /// The call's own receipt, or that of one write of a batch.
    pub fn receipt(&self, call: &Invocation<'_>, part: Option<usize>) -> Result<Receipt<'_>> {
        let id = part.map_or_else(|| self.id.to_string(), |part| format!("{}#{part}", self.id));
        Ok(Receipt { address: Address::housekeeping(call, RECEIPTS_TABLE, call.tenant, &id)?, of: self })
    }
}

impl Receipt<'_> {
    /// `items` are a commit's, one for each instance. `keep` is asked for the response, unless that is too large.
    pub fn put<'r>(
        &self,
        call: &Invocation<'_>,
        instances: &[Instance<'_>],
        items: &[(Address, Returned)],
        response: &'r [u8],
        keep: impl FnOnce(&'r [u8]) -> Kept<'r>,
    ) -> Action {
        let mut item = self.address.key().key.clone();
        item.insert(REQUEST, Value::S(self.of.request.clone()));
        if let Some(table) = &self.of.table {
            item.insert(TABLE, Value::S(table.clone()));
        }
        let expiry = call.now.floor_scaled(0).unwrap_or_default() + LIFETIME_SECONDS;
        item.insert(RECEIPTS_TTL, (expiry as i64).into());
        let reference = |(instance, (address, returned)): (&Instance<'_>, &(Address, Returned))| {
            let Returned::Record(record) = returned else { return None };
            Some(Value::L(vec![
                (instance.at as i64).into(),
                Value::M(address.key().key.clone()),
                address.owner().map_or(Value::Null, Value::from),
                Value::S(fingerprint(instance.entity, record)),
            ]))
        };
        item.insert(ITEMS, Value::L(instances.iter().zip(items).filter_map(reference).collect()));

        let returns_large = call.schema.returns_large_values(call.method);
        if response.len() <= if returns_large { MAX_UNPACKED_RESPONSE_BYTES } else { MAX_RECEIPT_BYTES } {
            let (name, kept) = match keep(response) {
                Kept::Plain(response) => (RESPONSE, Value::B(response.to_vec().into())),
                Kept::Sealed(sealed) => (SEALED, Value::S(sealed)),
            };
            if item.size() + kept.size() <= MAX_RECEIPT_BYTES {
                item.insert(name, kept);
            }
        }
        let has_expired = Condition::compare(Path::new(RECEIPTS_TTL), Comparison::LessOrEqual, Value::N(call.now));
        let is_free = Condition::Or(vec![Condition::Missing(Path::new(RECEIPTS_TTL)), has_expired]);
        Action::new(self.address.clone(), Change::Put(item), vec![is_free])
    }

    /// Refuses a call that has the key of the one that left `stored`, and is not its repeat.
    pub fn check_request(&self, stored: &Item) -> Result<()> {
        let problem = if stored.get(REQUEST).and_then(Value::as_text) != Some(self.of.request.as_str()) {
            "this `idempotency-key` was used with a different request, or other claims"
        } else if receipt_table(stored) != self.of.table.as_deref() {
            // This table may be a copy that has the write, or another deployment's that lacks it.
            "this `idempotency-key` wrote to a table of another deployed name: read the item to see if this one has the write"
        } else {
            return Ok(());
        };
        Err(Error::new(Reason::IdempotencyKeyReused, problem).with_field("idempotency-key"))
    }
}

impl Reference<'_> {
    /// The record to show, given what is at the address now. An item that has changed shows its key alone, as the caller
    /// may have no right to what it has become.
    pub fn record(&self, call: &Invocation<'_>, stored: Option<Item>) -> Result<Item> {
        let (entity, mut record) = (self.entity, stored.unwrap_or_default());
        let is_live = self.address.inspect(call, entity, &mut record).is_ok_and(|it| it == Standing::Live);
        if is_live && self.fingerprint == Some(&fingerprint(entity, &record)) {
            return Ok(record);
        }
        let mut record = self.address.key().key.clone();
        if let Some(recognized) = entity.match_key(&record) {
            entity.hydrate(call.schema, &mut record, &recognized)?;
        }
        Ok(record)
    }
}

/// The deployed table that a stored receipt's call wrote.
pub fn receipt_table(stored: &Item) -> Option<&str> {
    stored.get(TABLE)?.as_text()
}

pub fn is_in_force(stored: &Item, now: Number) -> bool {
    stored.get(RECEIPTS_TTL).and_then(Value::as_number).is_some_and(|expiry| expiry > now)
}

pub fn kept_response(stored: &Item) -> Option<Kept<'_>> {
    match (stored.get(RESPONSE), stored.get(SEALED)) {
        (Some(Value::B(response)), _) => Some(Kept::Plain(response)),
        (_, Some(Value::S(sealed))) => Some(Kept::Sealed(sealed.clone())),
        _ => None,
    }
}

/// The items of a stored receipt's response.
pub fn references<'a>(call: &Invocation<'a>, stored: &'a Item) -> Result<Vec<Reference<'a>>> {
    let Some(Value::L(listed)) = stored.get(ITEMS) else { return Ok(Vec::new()) };
    let (steps, mut references) = (call.method.operation.steps(), Vec::new());
    for reference in listed {
        let Value::L(parts) = reference else { continue };
        let [Value::N(at), Value::M(key), owner, fingerprint] = &parts[..] else { continue };
        let Some(step) = at.to_i128().and_then(|at| usize::try_from(at).ok()).filter(|at| *at < steps.len()) else {
            continue;
        };
        let entity = &call.schema[steps[step].entity];
        let address = Address::with_key(call, entity, owner.as_text(), key.clone())?;
        references.push(Reference { step, address, entity, fingerprint: fingerprint.as_text() });
    }
    Ok(references)
}

/// Stands for the values of a record's fields.
fn fingerprint(entity: &Entity, record: &Item) -> Text {
    let is_set = |(field, value): &(&Field, &Value)| {
        **value != Value::Null && value.size() > 0 && Some(*value) != field.stored_default().as_ref()
    };
    let values = entity.fields.iter().filter_map(|field| Some((field, record.get(&field.attribute)?)));
    digest::of(&BTreeMap::from_iter(values.filter(is_set).map(|(field, value)| (&field.attribute, value))))
}
