//! The schema language, through the real binary. Each topic serves the `.proto` file of its name.

mod access;
mod addressees;
mod batches;
mod bindings;
mod checks;
mod docs;
mod examples;
mod forms;
mod guarded;
mod hidden;
mod indexes;
mod instants;
mod kept_times;
mod keys;
mod lifecycle;
mod masks;
mod models;
mod neighbours;
mod operations;
mod paging;
mod partial;
mod projections;
mod reads;
mod receipts;
mod related;
mod repeats;
mod retries;
mod roles;
mod routes;
mod search;
pub mod sketch;
mod spellings;
mod transactions;
mod twice;
mod unique;
mod values;
mod wide;
mod writes;

use leadkey_tests::{Backend, Caller, Reply, Setup, Sidecar};
use serde_json::{Value, json};

fn setup(backend: Backend, schema: &str) -> Setup {
    Setup::new(backend).schema_file(format!("tests/e2e/patterns/{schema}.proto"))
}

/// The default budgets would slow the tests that write large items.
const AMPLE_BUDGET: &str = "budget.tenant = { read_units_per_second = 1000000, write_units_per_second = 1000000 }";

/// The sidecar, and a caller of the tenant `acme` with every scope.
async fn start(setup: Setup) -> (Sidecar, Caller) {
    let sidecar = setup.config(AMPLE_BUDGET).start().await;
    let caller = sidecar.user("acme", "ann");
    (sidecar, caller)
}

async fn serve(backend: Backend, schema: &str) -> (Sidecar, Caller) {
    start(setup(backend, schema)).await
}

/// Serves a schema over items that other code wrote to its table `app`.
async fn serve_over(backend: Backend, schema: &str, items: Value) -> (Sidecar, Caller) {
    start(setup(backend, schema).seed("app", items)).await
}

/// Makes a call that must succeed with each request in a list.
async fn call_each(caller: &Caller, method: &str, requests: Value) {
    for request in requests.as_array().unwrap() {
        caller.call(method, request.clone()).await.ok();
    }
}

/// One field of each element, as text. A field at its default is empty.
fn column(elements: &[Value], field: &str) -> Vec<String> {
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    elements.iter().map(|element| text(&element[field])).collect()
}

/// One field of the `items` of every page.
async fn listed(caller: &Caller, method: &str, request: Value, field: &str) -> Vec<String> {
    column(&caller.pages(method, request, "items").await.concat(), field)
}

/// The item of the table `app` whose sort key this is.
async fn stored(sidecar: &mut Sidecar, sort_key: &str) -> Value {
    let items = sidecar.items("app").await;
    let found = items.iter().find(|item| item["SK"] == json!({"S": sort_key}));
    found.unwrap_or_else(|| panic!("no {sort_key} among {items:#?}")).clone()
}

/// Asserts that a call was refused as a bad request that names the field.
#[track_caller]
fn assert_blames(reply: &Reply, field: &str) {
    reply.refused("BAD_REQUEST").saying(field);
}

/// Asserts the fields that `expected` has; null is a field that must be absent.
#[track_caller]
fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "`{name}` of {actual:#}");
    }
}

/// How many of the calls, made at once, succeed. The rest must be refused for one of `reasons`.
async fn winners(calls: impl IntoIterator<Item = impl Future<Output = Reply>>, reasons: &[&str]) -> usize {
    let replies = futures_util::future::join_all(calls).await;
    assert!(replies.iter().all(|reply| reply.result.is_ok() || reasons.contains(&reply.outcome())), "{replies:#?}");
    replies.iter().filter(|reply| reply.result.is_ok()).count()
}
