//! Histories: bursts of calls, each followed by reads of what it may have changed.

use fastrand::Rng;

use super::requests::{Client, request};
use super::values::SHELVES;
use super::{CREATE_BOOK, GET_SHELF, LIST_BOOKS, LIST_LOGS, WRITE_BOOK, chance, pick};
use crate::case::{BATCHED, Call, Caller, Case, Variant};
use crate::model::Model;
use crate::schema::{Entity, Schema};
use crate::value::{Map, Value};

pub fn history(rng: &mut Rng, case: &Case, length: usize) -> Vec<Call> {
    let schema = &case.schema;
    let mut history =
        History { schema, model: Model::new(schema, &case.planted), client: Client::default(), calls: vec![] };
    let mut methods = Vec::new();
    for (id, method) in schema.methods.iter().filter(|(id, _)| (CREATE_BOOK..BATCHED).contains(*id)) {
        let weight = if *id >= WRITE_BOOK && method.writes() { 3 } else { 1 + usize::from(!method.writes()) };
        methods.extend(std::iter::repeat_n(*id, weight));
    }
    let unscoped = if case.variant == Variant::Hidden { 60 } else { 25 };
    let other_tenant = if schema.tenant_in_field { 20 } else { 4 };
    history.read_back(LIST_BOOKS, 0, SHELVES[0]);
    // Some calls are unspecified and dropped, so the bound is on the attempts.
    for _ in 0..length * 4 {
        if history.calls.len() >= length || methods.is_empty() {
            break;
        }
        let (tenant, shelf) = (usize::from(chance(rng, other_tenant)), SHELVES[usize::from(chance(rng, 6))]);
        let (mut method, mut written) = (pick(rng, &methods), Vec::new());
        let burst = if case.variant == Variant::Concurrent { rng.usize(2..5) } else { rng.usize(1..4) };
        let start = history.calls.len();
        for _ in 0..burst {
            let caller = Caller { tenant, has_scope: !chance(rng, unscoped) };
            let request =
                request(rng, schema, &schema.methods[&method], &history.model, &history.client, caller, shelf);
            history.push(method, caller, request, history.calls.len() > start);
            written.extend(schema.methods[&method].steps.iter().filter(|it| it.operation.writes()).map(|it| it.entity));
            if chance(rng, 60) {
                method = pick(rng, &methods);
            }
        }
        for (entity, read) in [(Entity::Book, LIST_BOOKS), (Entity::Shelf, GET_SHELF), (Entity::Log, LIST_LOGS)] {
            if written.contains(&entity) {
                history.read_back(read, tenant, shelf);
            }
        }
    }
    history.calls
}

struct History<'a> {
    schema: &'a Schema,
    model: Model,
    client: Client,
    calls: Vec<Call>,
}

impl History<'_> {
    fn read_back(&mut self, method: usize, tenant: usize, shelf: &str) {
        let request = Map::from([("shelf_id", Value::text(shelf))]);
        self.push(method, Caller { tenant, has_scope: true }, request, false);
    }

    fn push(&mut self, method: usize, caller: Caller, request: Map, overlaps: bool) {
        let call = Call { id: self.calls.len(), method, caller, request: Value::Map(request), overlaps };
        let Ok(expected) = self.model.evaluate(self.schema, &call) else { return };
        if let Some(response) = &expected.response {
            self.client.remember(self.schema, &self.schema.methods[&method], caller, response);
        }
        self.model.commit(expected.changes);
        self.calls.push(call);
    }
}
