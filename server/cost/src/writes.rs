//! What a write costs, found by planning it.
//!
//! Whether a write reads first, needs a transaction, or moves index keys and unique markers is the planner's to say. So
//! it is given a made-up request and made-up items, with every condition made to hold.

use std::error::Error;

use leadkey_catalog::TableNames;
use leadkey_planner::receipt::{Receipt, Receipts};
use leadkey_planner::{
    Commit, Generator, Instance, Invocation, Items, Next, Reads, Returned, Transaction, Unpacked, digest, respond,
};
use leadkey_schema::expr::{Expr, Predicate};
use leadkey_schema::types::IdFormat;
use leadkey_schema::types::ScopeSet;
use leadkey_schema::{Method, Operation, Schema, Step, Verb};
use leadkey_store::{Error as StoreError, Item, Kind, Segment, TableDefinition, Text, Value, clock};

use super::request::request;
use super::stage::{Expected, Stage};
use super::traffic::Calls;
use super::typical::TENANT;
use super::{Typicals, Usage};

/// What sealing adds to a response, before base64.
const SEAL_BYTES: usize = 28;
/// A plan of made-up items is complete long before this.
const MOST_ROUNDS: usize = 200;

/// Keeps what each condition needs to have read, and makes it hold whatever was read.
pub fn relax(schema: &mut Schema) {
    for method in &mut schema.methods {
        let Operation::Write(writes) = &mut method.operation else { continue };
        writes.steps.iter_mut().for_each(|step| step.hoisted.clear());
        for step in writes.steps.iter_mut().filter(|step| step.condition != Predicate::TRUE) {
            step.condition = Predicate::Or(vec![step.condition.clone(), Predicate::Not(step.condition.clone().into())]);
        }
    }
}

pub struct Rehearsal<'a> {
    schema: &'a Schema,
    typicals: &'a Typicals,
    tables: Vec<TableDefinition>,
}

impl<'a> Rehearsal<'a> {
    /// The schema has been through [`relax`].
    pub fn new(schema: &'a Schema, typicals: &'a Typicals) -> Self {
        Self { schema, typicals, tables: schema.table_definitions() }
    }

    /// The mean over calls that create their item or not, and that have an idempotency key or not.
    pub fn usage(&self, method: &Method, calls: &Calls, needs_key: bool) -> Result<Usage, String> {
        let with_key = if needs_key { 1.0 } else { calls.idempotency_keys.map_or(0.0, |share| share.0) };
        let new = calls.new_items.map_or(0.0, |share| share.0);
        let mut usage = Usage::default();
        for (is_new, of_all) in [(true, new), (false, 1.0 - new)] {
            for (has_key, share) in
                [(true, with_key), (false, 1.0 - with_key)].into_iter().filter(|(_, share)| of_all * share > 0.0)
            {
                let call = self.call(method, calls, is_new, has_key);
                usage.add(&call.map_err(refused)?, of_all * share);
            }
        }
        Ok(usage)
    }

    fn call(&self, method: &Method, calls: &Calls, is_new: bool, has_key: bool) -> Result<Usage, Box<dyn Error>> {
        let (schema, elements) = (self.schema, calls.items.unwrap_or(1));
        let sets = if is_new { None } else { calls.sets.as_deref() };
        // Going through the wire leaves out the values that a real request would not have.
        let mut body = Vec::new();
        schema.messages.encode(
            method.request,
            &request(schema, method, self.typicals, elements, sets),
            ScopeSet::ALL,
            &mut body,
        )?;
        let call = Invocation {
            schema,
            method,
            tables: &TableNames::default(),
            request: &schema.messages.decode(method.request, &body)?,
            tenant: Some(TENANT),
            claims: &claims(method),
            scopes: ScopeSet::ALL,
            now: clock::now(),
        };
        let (instances, mut stage) = (Instance::all(&call, &mut Counter(0))?, self.stage(method, elements, is_new));
        let receipts = has_key.then(|| Receipts::new(&call, digest::of(&"call"), "key", digest::of(&"request")));
        let receipt = |part| receipts.as_ref().map(|receipts| receipts.receipt(&call, part)).transpose();
        if matches!(&method.operation, Operation::Write(writes) if writes.independent) {
            if let Some(receipt) = receipt(None)? {
                stage.commit(vec![receipt.put(&call, &[], &[], &[], |_| Vec::new())])?;
            }
            for part in 0..instances.len() {
                write(&mut stage, &call, &instances[part..=part], receipt(Some(part))?)?;
            }
        } else {
            write(&mut stage, &call, &instances, receipt(None)?)?;
        }
        let units = stage.used.write_units();
        if let Some(cap) = method.max_write_units.filter(|cap| units > f64::from(*cap)) {
            return Err(format!("it writes {units} units, and its `max_write_units` is {cap}").into());
        }
        Ok(Usage { capacity: stage.used, receipt_bytes: stage.receipt_bytes as f64, ..Usage::default() })
    }

    fn stage(&self, method: &Method, elements: u32, is_new: bool) -> Stage<'_> {
        let expected = |step: &Step| {
            let is_absent = matches!(step.verb, Verb::Create | Verb::Check { allows_absence: true })
                || (is_new && step.verb.may_create());
            Expected {
                entity: step.entity,
                verb: step.verb,
                condition: if is_absent { None } else { Some(step.condition.clone()) },
                may_be_read: step.verb != Verb::Create || method.max_write_units.is_some(),
            }
        };
        let count = |step: &Step| if step.for_each.is_some() { elements } else { 1 };
        let steps = method.operation.steps().iter();
        Stage {
            schema: self.schema,
            tables: &self.tables,
            typicals: self.typicals,
            expected: steps.flat_map(|step| (0..count(step)).map(|_| expected(step))).collect(),
            entities: method.operation.entities(),
            items: Default::default(),
            used: Default::default(),
            receipt_bytes: 0,
        }
    }
}

fn refused(cause: Box<dyn Error>) -> String {
    let cause =
        cause.downcast_ref::<leadkey_error::Error>().map_or_else(|| cause.to_string(), |it| it.message().into());
    format!("a call with these sizes would be refused: {cause}")
}

/// Does on the stage what the planner asks, as a sidecar does on its tables.
fn write(
    stage: &mut Stage<'_>,
    call: &Invocation<'_>,
    instances: &[Instance<'_>],
    receipt: Option<Receipt<'_>>,
) -> Result<(), Box<dyn Error>> {
    let (transaction, mut known) = (Transaction { call, instances, has_receipt: receipt.is_some() }, Items::default());
    let reads = if call.method.max_write_units.is_some() { Reads::All } else { Reads::Fewest };
    for _ in 0..MOST_ROUNDS {
        // Large values are made up at their stored size, so they are not packed again.
        match transaction.plan(&known, reads, &mut Unpacked)? {
            Next::Pack => {}
            Next::Refuse(refusal) => return Err(refusal.into()),
            Next::Read(addresses) | Next::ReadTogether(addresses, _) => {
                let items = addresses.iter().map(|address| stage.read(address.key())).collect::<Result<_, _>>()?;
                known.insert_snapshot(addresses, items);
            }
            Next::Commit(Commit { mut actions, items }) => {
                if let Some(receipt) = &receipt {
                    let response = response(call, instances, items.iter().map(|(_, returned)| returned))?;
                    actions.push(receipt.put(call, instances, &items, &response, sealed));
                }
                let addresses = Vec::from_iter(actions.iter().map(|action| action.address.clone()));
                match stage.commit(actions) {
                    Err(StoreError::ConditionFailed(failures)) => known.insert_failure(&addresses, failures),
                    outcome => return Ok(outcome?),
                }
            }
        }
    }
    Err("its plan never settles".into())
}

fn response<'a>(
    call: &Invocation<'_>,
    instances: &[Instance<'_>],
    items: impl Iterator<Item = &'a Returned>,
) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut encoded = Vec::new();
    for (instance, returned) in instances.iter().zip(items) {
        let Returned::Record(record) = returned else { continue };
        for output in call.method.response.outputs_of(instance.at) {
            respond::push(call, output, record, |_| {}, &mut encoded)?;
        }
    }
    Ok(encoded)
}

/// Only its size matters here.
fn sealed(response: &[u8]) -> Vec<u8> {
    vec![0; response.len() + SEAL_BYTES]
}

/// A value of the right type for each claim that the method reads.
fn claims(method: &Method) -> Item {
    let mut claims = Value::M(Item::new());
    for claim in &method.claims {
        let Expr::Claim(path, kind) = claim else { continue };
        let value = match kind {
            Some(Kind::N) => 1.into(),
            Some(Kind::Bool) => Value::Bool(true),
            _ => "subject".into(),
        };
        let nested = path.nested.iter().rev().fold(value, |inner, segment| match segment {
            Segment::Name(name) => Value::M(Item::from_iter([(name.clone(), inner)])),
            Segment::Index(index) => Value::L(vec![inner; index.min(&64) + 1]),
        });
        merge(&mut claims, Value::M(Item::from_iter([(path.attribute.clone(), nested)])));
    }
    if let Value::M(claims) = claims { claims } else { Item::new() }
}

/// Adds what is missing, and replaces nothing.
fn merge(held: &mut Value, more: Value) {
    let (Value::M(held), Value::M(more)) = (held, more) else { return };
    for (name, value) in more {
        match held.get_mut(&name) {
            Some(held) => merge(held, value),
            None => held.insert(name, value),
        }
    }
}

/// Ids as long as real ones.
struct Counter(u32);

impl Generator for Counter {
    fn unique_id(&mut self, format: IdFormat) -> Text {
        let length = if format == IdFormat::Ulid { 26 } else { 36 };
        format!("{:Z>length$}", self.random()).into()
    }

    fn random(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}
