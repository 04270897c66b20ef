//! The monthly bill for a schema under some traffic.

mod bill;
mod checker;
mod ledger;
mod objects;
mod prices;
mod print;
mod reads;
mod request;
mod stage;
mod traffic;
mod typical;
mod values;
mod writes;

use std::collections::HashMap;
use std::time::Duration;

use leadkey_budget as budget;
use leadkey_schema::{EntityId, Operation, Schema};
use leadkey_store::{Capacity, Item};

pub use self::bill::Bill;
use self::ledger::Ledger;
pub use self::objects::Collection;
use self::objects::Requests;
use self::reads::Reads;
pub use self::traffic::Traffic;
use self::writes::Rehearsal;

const DAY_SECONDS: f64 = leadkey_schema::types::DAY_SECONDS as f64;
const MONTH_SECONDS: f64 = 30.0 * DAY_SECONDS;
/// What DynamoDB adds to each item and index entry when it bills for storage.
const ITEM_OVERHEAD_BYTES: usize = 100;

type Typicals = HashMap<EntityId, typical::Typical>;

/// Something that is wrong with a traffic file.
pub enum Mistake {
    Unknown { section: String, name: String, known: Vec<String> },
    Invalid(String),
}

impl From<String> for Mistake {
    fn from(problem: String) -> Self {
        Self::Invalid(problem)
    }
}

/// What the configuration adds to the schema.
pub struct Settings<'a> {
    pub prices: &'a budget::Prices,
    /// Whether the streams of tables with cached methods are read too.
    pub invalidates_cache: bool,
    /// Between two reads of a stream's shard.
    pub poll_interval: Duration,
    pub collection: Collection,
}

/// What one call uses.
#[derive(Default)]
struct Usage {
    capacity: Capacity,
    searched_bytes: f64,
    receipt_bytes: f64,
    /// How many items of each entity a read returns.
    returned: Vec<(EntityId, f64)>,
}

impl Usage {
    fn add(&mut self, other: &Self, share: f64) {
        for charge in other.capacity.charges() {
            self.capacity.add(
                &charge.table,
                charge.index.as_deref(),
                share * charge.read_units,
                share * charge.write_units,
            );
        }
        self.searched_bytes += share * other.searched_bytes;
        self.receipt_bytes += share * other.receipt_bytes;
    }
}

fn stored_bytes(item: &Item) -> usize {
    item.size() + ITEM_OVERHEAD_BYTES
}

pub fn estimate(mut schema: Schema, traffic: &Traffic, settings: Settings<'_>) -> Result<Bill, Vec<Mistake>> {
    let mut checker = checker::Checker::new(traffic);
    let typicals = checker.typicals(&schema);
    writes::relax(&mut schema);
    let methods = checker.methods(&schema, &typicals);
    let rehearsal = Rehearsal::new(&schema, &typicals);
    let mut ledger = Ledger::new(&schema, traffic, traffic.prices.over(settings.prices));
    for (method, calls, rate) in methods {
        let reads = Reads { schema: &schema, typicals: &typicals, method, calls };
        let usage = match &method.operation {
            Operation::Get(_) => reads.gets(method.operation.steps(), false),
            Operation::GetTogether(steps) => reads.gets(steps, true),
            Operation::List(list) => reads.list(list),
            Operation::Search(search) => reads.search(search),
            Operation::Write(writes) => rehearsal.usage(method, calls, writes.requires_idempotency_key),
            // One reader of the table's stream serves every watch.
            Operation::Watch(watch) => {
                // A change shows the item before and after.
                let images = 2.0 / watch.selections.len() as f64;
                Ok(Usage {
                    returned: watch.selections.iter().map(|it| (it.entity, images)).collect(),
                    ..Usage::default()
                })
            }
        };
        let within_cap = |usage: Usage| match (method.max_read_units, usage.capacity.read_units()) {
            (Some(cap), units) if units > cap.into() => {
                Err(format!("such a call reads {units} units, and its `max_read_units` is {cap}"))
            }
            _ => Ok(usage),
        };
        match usage.and_then(within_cap) {
            Ok(usage) => {
                let objects = Requests::of(&schema, method, calls, &typicals, &usage.returned);
                ledger.add(method, &usage, objects, rate, calls.cache_hits.map_or(0.0, |share| share.0));
            }
            Err(problem) => checker.note(format!("methods.{}: {problem}", method.descriptor.name())),
        }
    }
    if checker.mistakes.is_empty() { Ok(ledger.close(&typicals, &settings)) } else { Err(checker.mistakes) }
}
