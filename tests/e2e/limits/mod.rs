//! The limits of `docs/limits.md`, each tried at its edge and far beyond it, under a cap on memory and CPU time.

mod commands;
mod counters;
mod key_sets;
mod lists;
mod numbers;
mod requests;
mod schemas;
mod stalls;
mod tables;
mod writes;

use leadkey_tests::{Backend, Caller, Setup, Sidecar};
use prost::encoding::{bytes, string};
use serde_json::{Value, json};

const SCHEMA: &str = include_str!("limits.proto");
const MB: usize = 1 << 20;
const AMPLE_BUDGET: &str = "
budget.tenant = { read_units_per_second = 1e9, write_units_per_second = 1e9 }
budget.call.max_read_units = 1e9
";

fn setup(backend: Backend) -> Setup {
    let setup = Setup::new(backend).schema(SCHEMA).config(AMPLE_BUDGET).capped();
    // The engine's own buffers would take half of the cap.
    if backend == Backend::Engine { setup.config("backend.memory_mb = 32") } else { setup }
}

async fn serve(backend: Backend) -> (Sidecar, Caller) {
    let sidecar = setup(backend).start().await;
    let ann = sidecar.user("acme", "ann").with("grpc-timeout", "60S");
    (sidecar, ann)
}

async fn serving(schema: &str) -> Sidecar {
    setup(Backend::Engine).file("schema.proto", schema).start().await
}

/// A request for the box `1` on the shelf `s`, with these fields too.
fn a_box(mut fields: Value) -> Value {
    let map = fields.as_object_mut().unwrap();
    map.entry("shelf").or_insert(json!("s"));
    map.entry("id").or_insert(json!("1"));
    fields
}

/// The same, encoded, with one field of bytes. JSON would be too slow, or too deep.
fn a_box_with(number: u32, payload: Vec<u8>) -> Vec<u8> {
    let mut request = Vec::new();
    string::encode(1, &"s".into(), &mut request);
    string::encode(2, &"1".into(), &mut request);
    bytes::encode(number, &payload, &mut request);
    request
}

fn ids(count: usize) -> Vec<String> {
    Vec::from_iter((0..count).map(|id| id.to_string()))
}
