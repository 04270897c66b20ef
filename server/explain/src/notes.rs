//! What the requests of one run leave unsaid: where a real call would send others.

use leadkey_schema::expr::Expr;
use leadkey_schema::types::Role;
use leadkey_schema::{EntityId, Key, List, Method, Operation, Schema, Writes};

use crate::recorder::Exchange;

const FETCHES: &str = "The index lacks attributes that the method needs, so each item found is then read from the \
    table, with `BatchGetItem`, and billed again.";
const WATCHES: &str = "A watch uses none of the table's capacity. A sidecar reads the table's stream once for all its \
    watches, and picks out this caller's changes. Budgets count half a read unit to open it, and half for each 4 KB sent.";
const SEARCHES: &str = "DynamoDB bills a search by the bytes that it examines, which depend on what is stored; 64 KB \
    counts as a read unit. Where expired items are among the results, a second search asks for the closest 100.";
const OBJECTS: &str = "Requests to S3 are not shown. Each `object` that a write sets is put there first, under a new \
    random name, and each that the response shows is fetched from there.";
const MOVES: &str = "The schema has `formerly`, so these are the requests while items move. An item is looked for under \
    its former key first, and a write reads before it changes one. Once `leadkey backfill` has finished, neither is done.";

pub fn notes(schema: &Schema, method: &Method, requests: &[Exchange]) -> Vec<&'static str> {
    if requests.is_empty() {
        return Vec::from_iter(matches!(method.operation, Operation::Watch(_)).then_some(WATCHES));
    }
    let sends = |operation: &str| requests.iter().any(|request| request.wire.operation == operation);
    let mut notes = match &method.operation {
        Operation::Get(_) | Operation::GetTogether(_) | Operation::Watch(_) => Vec::new(),
        Operation::List(list) => of_list(list),
        Operation::Search(search) => [SEARCHES].into_iter().chain(search.fetches.then_some(FETCHES)).collect(),
        Operation::Write(writes) => of_writes(schema, method, writes, requests),
    };
    let offloads = |entity: &EntityId| schema[*entity].large_fields().any(|(.., large)| large.offload_above.is_some());
    notes.extend(method.operation.entities().iter().any(offloads).then_some(OBJECTS));
    notes.extend(method.operation.entities().iter().any(|entity| schema[*entity].is_moving()).then_some(MOVES));
    notes.extend(sends("BatchGetItem").then_some(
        "How many keys go in one request depends on the item sizes that the sidecar has seen: see --item-bytes. Keys \
         that DynamoDB leaves unprocessed are asked for again.",
    ));
    notes.extend(method.cache.map(|_| {
        "A cached answer sends nothing and costs nothing. Just after a write to the same items, a table read is made \
         consistent, which doubles its units."
    }));
    notes
}

fn of_list(list: &List) -> Vec<&'static str> {
    let mut notes = vec![
        "Whether more pages are read depends on what is stored: the call goes on, from each `LastEvaluatedKey`, until \
         its own page is full, the items end or it reaches `max_read_units`.",
        "`Limit` depends on the item sizes that the sidecar has seen. One that has just started expects 400 KB; \
         --item-bytes shows one that has seen smaller items.",
    ];
    notes.extend(list.fetches.then_some(FETCHES));
    notes
}

fn of_writes(schema: &Schema, method: &Method, writes: &Writes, requests: &[Exchange]) -> Vec<&'static str> {
    let reads = requests.iter().any(|request| request.footprint.least.read_units() > 0.0);
    let mut notes = vec![match reads {
        true => {
            "The write depends on what is stored: it is planned from the items that are read first, and \
                 conditioned on the values that it used."
        }
        false => {
            "Nothing is read first. If a condition fails, DynamoDB bills the write and returns the item, and by \
                  that item the call is refused, or planned and sent again."
        }
    }];
    notes.extend(writes.independent.then_some("Each write of the batch is planned, sent and refused by itself."));
    let entities = || method.operation.entities().into_iter().map(|entity| &schema[entity]);
    let is_fresh = |role| !matches!(role, Role::Unspecified | Role::Tenant | Role::Version);
    let is_random = |key: &Key| key.shards.as_ref().is_some_and(|shards| shards.by.is_none());
    let mut uses_now = false;
    writes.steps.iter().for_each(|step| step.leaves(&mut |leaf| uses_now |= *leaf == Expr::Now));
    let varies = uses_now
        || entities().any(|it| it.fields.iter().any(|field| is_fresh(field.role)) || it.indexes.iter().any(is_random))
        || requests.iter().any(|request| request.wire.operation == "TransactWriteItems");
    notes.extend(varies.then_some("Generated ids, etags, times, random shards and tokens differ on each call."));
    notes
}
