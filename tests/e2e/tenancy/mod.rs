//! No caller reaches another tenant's data, or a field that their scopes hide.

mod callers;
mod crossing;
mod fields;
mod generated;
mod key_server;
mod modes;
mod sts;

use leadkey_tests::{Backend, Caller, Setup};
use serde_json::{Value, json};

const OFFICE: &str = include_str!("office.proto");

fn office(backend: Backend) -> Setup {
    Setup::new(backend).schema(OFFICE)
}

fn id(id: &str) -> Value {
    json!({"id": id})
}

async fn hire(caller: &Caller, id: &str) {
    caller.call("Hire", json!({"person": {"id": id, "city": "Oslo"}})).await.ok();
}

fn ids(list: &Value) -> Vec<&str> {
    let mut ids: Vec<_> = list.as_array().into_iter().flatten().map(|it| it["id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    ids
}
