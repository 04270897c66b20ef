//! Idempotency receipts: written in the same transaction as the write that they prove.

mod contents;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::types::Field;
use leadkey_schema::{Entity, RECEIPTS_TABLE, RECEIPTS_TTL};
use leadkey_store::{Action as Update, Change, Comparison, Condition, Item, ItemKey, Number, Path, Text, Value, Write};

use self::contents::{CONTENTS, CallKey, ITEMS, RESPONSE, SEALED, items_in_the_clear};
pub use self::contents::{Contents, Kept};
use crate::guard::{Address, Standing};
use crate::stored::Stored;
use crate::{Action, Instance, Invocation, Returned, digest};

const LIFETIME_SECONDS: i128 = 24 * 60 * 60;
/// Leaves room within an item's limit.
const MAX_RECEIPT_BYTES: usize = 390 * 1024;
/// A receipt must not cost what packing the values saved.
const MAX_UNPACKED_RESPONSE_BYTES: usize = 16 * 1024;

/// A receipt is billed by its size, and 132 bits of a digest are enough.
const DIGEST_CHARACTERS: usize = 22;

const REQUEST: &str = "request";
/// The deployed table that was written, which tells whose receipt it is where deployments share their receipts' table.
const TABLE: &str = "table";
/// The tenants other than the caller's whose items are in the contents, for their erasure to find.
const OWNERS: &str = "owners";

/// Identifies one logical call.
pub struct Receipts {
    id: Text,
    idempotency_key: Text,
    request: Text,
    /// The digests that the same request has in other phases of a move.
    other_forms: Vec<Text>,
    table: Option<Text>,
}

pub struct Receipt<'a> {
    pub address: Address,
    of: &'a Receipts,
}

/// An item of the first response, for a repeat that must read it again.
pub struct Reference<'a> {
    pub step: usize,
    pub address: Address,
    entity: &'a Entity,
    fingerprint: Text,
}

impl Receipts {
    /// `id` and `request` are digests: of the caller, method and key, and of what the call says.
    pub fn new(call: &Invocation<'_>, id: Text, idempotency_key: &str, request: Text) -> Self {
        // The least of the tables written, which no reordering of steps changes.
        let written = call.method.operation.steps().iter().filter(|step| step.verb.writes());
        let table = written.map(|step| &call.schema.table_of(&call.schema[step.entity]).name).min();
        let table = table.and_then(|table| call.tables.deployed(table, call.tenant).ok());
        Self { id, idempotency_key: idempotency_key.into(), request, other_forms: Vec::new(), table }
    }

    pub fn with_other_forms(self, other_forms: Vec<Text>) -> Self {
        Self { other_forms, ..self }
    }

    /// With the idempotency key in it, so that one who reads a receipt cannot test guesses at its request.
    fn stored_request(&self, request: &str) -> Text {
        shortened(&digest::of(&("receipt request", &self.idempotency_key, request))).into()
    }

    fn key(&self, request: &str) -> Option<CallKey> {
        CallKey::new(&self.idempotency_key, request)
    }

    /// The call's own receipt, or that of one write of a batch.
    pub fn receipt(&self, call: &Invocation<'_>, part: Option<usize>) -> Result<Receipt<'_>> {
        let id = part.map_or_else(|| self.id.to_string(), |part| format!("{}#{part}", self.id));
        Ok(Receipt { address: Address::housekeeping(call, RECEIPTS_TABLE, call.tenant, &id)?, of: self })
    }
}

impl Receipt<'_> {
    /// `items` are a commit's, one for each instance. `seal` is given the response, unless that is too large to keep.
    pub fn put(
        &self,
        call: &Invocation<'_>,
        instances: &[Instance<'_>],
        items: &[(Address, Returned)],
        response: &[u8],
        seal: impl FnOnce(&[u8]) -> Vec<u8>,
    ) -> Action {
        let mut item = self.address.key().key.clone();
        item.insert(REQUEST, Value::S(self.of.stored_request(&self.of.request)));
        if let Some(table) = &self.of.table {
            item.insert(TABLE, Value::S(table.clone()));
        }
        let expiry = call.now.floor_scaled(0).unwrap_or_default() + LIFETIME_SECONDS;
        item.insert(RECEIPTS_TTL, (expiry as i64).into());
        let (mut listed, mut owners) = (Vec::new(), BTreeSet::new());
        for (instance, (address, returned)) in instances.iter().zip(items) {
            let Returned::Record(record) = returned else { continue };
            let fingerprint =
                shortened(&fingerprint(instance.entity, &without_object_names(instance.entity, record))).into();
            listed.push((instance.at, address.key().key.clone(), address.owner().map(Text::from), fingerprint));
            owners.extend(address.owner().filter(|owner| Some(*owner) != call.tenant));
        }
        if !owners.is_empty() {
            item.insert(OWNERS, Value::L(owners.into_iter().map(Value::from).collect()));
        }

        let returns_large = call.schema.returns_large_values(call.method);
        let may_fit = response.len() <= if returns_large { MAX_UNPACKED_RESPONSE_BYTES } else { MAX_RECEIPT_BYTES };
        let key = self.of.key(&self.of.request);
        let encrypt = |sealed: &[u8]| key.as_ref()?.encrypt(&self.address.key().key, &listed, sealed);
        let with_response = if may_fit { encrypt(&seal(response)) } else { None };
        let fitting = with_response.filter(|contents| item.size() + contents.size() <= MAX_RECEIPT_BYTES);
        if let Some(contents) = fitting.or_else(|| encrypt(&[])) {
            item.insert(CONTENTS, contents);
        }
        let has_expired = Condition::compare(Path::new(RECEIPTS_TTL), Comparison::LessOrEqual, Value::N(call.now));
        let is_free = Condition::Or(vec![Condition::Missing(Path::new(RECEIPTS_TTL)), has_expired]);
        Action::new(self.address.clone(), Change::Put(item), vec![is_free])
    }

    /// Refuses a call that has the key of the one that left `stored`, and is not its repeat. Gives that one's digest.
    pub fn check_request(&self, stored: &Item) -> Result<&str> {
        let first = stored.get(REQUEST).and_then(Value::as_text).unwrap_or_default();
        let mut forms = [&self.of.request].into_iter().chain(&self.of.other_forms);
        // Earlier releases stored the digest of the request alone.
        let problem = match forms.find(|request| first == self.of.stored_request(request) || first == **request) {
            None => "this `idempotency-key` was used with a different request, or other claims",
            Some(request) if receipt_table(stored) == self.of.table.as_deref() => return Ok(request),
            // This table may be a copy that has the write, or another deployment's that lacks it.
            Some(_) => {
                "this `idempotency-key` wrote to a table of another deployed name: read the item to see if this one has the write"
            }
        };
        Err(Error::new(Reason::IdempotencyKeyReused, problem).with_field("idempotency-key"))
    }

    /// What `stored` holds for a repeat.
    pub fn open(&self, stored: &Item) -> Result<Contents> {
        self.of
            .key(self.check_request(stored)?)
            .and_then(|key| key.decrypt(&self.address.key().key, stored))
            .ok_or_else(|| {
                let message = "the write was applied earlier, and its response has since been erased";
                Error::new(Reason::NotFound, message).with_metadata("applied", "true")
            })
    }
}

impl Contents {
    /// The items of the response.
    pub fn references<'a>(self, call: &Invocation<'a>) -> Result<Vec<Reference<'a>>> {
        let (steps, mut references) = (call.method.operation.steps(), Vec::new());
        for (step, key, owner, fingerprint) in self.items {
            let Some(entity) = steps.get(step).map(|step| &call.schema[step.entity]) else { continue };
            let address = Address::with_key(call, entity, owner.as_deref(), key)?;
            references.push(Reference { step, address, entity, fingerprint });
        }
        Ok(references)
    }
}

impl Reference<'_> {
    /// Takes the address that a backfill would have moved the item to, and says whether that is another.
    pub fn follow_move(&mut self, call: &Invocation<'_>) -> Result<bool> {
        let (entity, owner) = (self.entity, self.address.owner());
        let mut item = Item::from_iter(self.address.key().key.clone().into_iter().chain(entity.marker.iter().cloned()));
        if let Some((field, owner)) = entity.tenant().zip(owner).filter(|(field, _)| !field.key_only) {
            item.insert(field.attribute.clone(), field.stored_tenant(owner)?);
        }
        let stored = Stored::resembled(call.schema, entity.table, &item);
        let Some(key) = stored.and_then(|stored| stored.present_key().ok()?) else { return Ok(false) };
        self.address = Address::with_key(call, entity, owner, key)?;
        Ok(true)
    }

    /// The record to show, given what is at the address now. An item that has changed shows its key alone, as the caller
    /// may have no right to what it has become.
    pub fn record(&self, call: &Invocation<'_>, stored: Option<Item>) -> Result<Item> {
        let (entity, mut record) = (self.entity, stored.unwrap_or_default());
        let is_live = self.address.inspect(call, entity, &mut record).is_ok_and(|it| it == Standing::Live);
        let is_as_written = |record: &Item| shortened(&self.fingerprint) == shortened(&fingerprint(entity, record));
        // The receipts of earlier releases count the names of objects too.
        if is_live && (is_as_written(&without_object_names(entity, &record)) || is_as_written(&record)) {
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

/// Whether the receipt of another tenant's call holds an item of this one's.
pub fn shows_items_of(stored: &Item, tenant: &str) -> bool {
    if let Some(Value::L(owners)) = stored.get(OWNERS) {
        return owners.iter().any(|owner| owner.as_text() == Some(tenant));
    }
    items_in_the_clear(stored).into_iter().flatten().any(|(_, _, owner, _)| owner.as_deref() == Some(tenant))
}

/// Leaves a receipt only what proves its write.
pub fn withhold_response(target: ItemKey) -> Write {
    let removals = [CONTENTS, OWNERS, ITEMS, RESPONSE, SEALED].map(|name| Update::Remove(Path::new(name)));
    Write { target, change: Change::Update(removals.into()), condition: Some(Condition::Exists(Path::new(REQUEST))) }
}

/// Stands for the values of a record's fields.
fn fingerprint(entity: &Entity, record: &Item) -> Text {
    let is_set = |(field, value): &(&Field, &Value)| {
        **value != Value::Null && value.size() > 0 && Some(*value) != field.stored_default().as_ref()
    };
    let values = entity.fields.iter().filter_map(|field| Some((field, record.get(&field.attribute)?)));
    digest::of(&BTreeMap::from_iter(values.filter(is_set).map(|(field, value)| (&field.attribute, value))))
}

/// A move gives a large value another object. Its size and digest say what it is.
fn without_object_names<'a>(entity: &Entity, record: &'a Item) -> Cow<'a, Item> {
    let mut record = Cow::Borrowed(record);
    for (_, field, _) in entity.large_fields() {
        if let Some(Value::M(packed)) = record.to_mut().get_mut(&field.attribute) {
            packed.remove("object");
        }
    }
    record
}

fn shortened(digest: &str) -> &str {
    digest.get(..DIGEST_CHARACTERS).unwrap_or(digest)
}
