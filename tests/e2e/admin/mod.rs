//! What operators do to tables, through the real binary.

mod audit;
mod backfill;
mod control_plane;
mod docs;
mod emulator;
mod erasure;
mod foreign;
mod iam;
mod jobs;
mod proof;
mod settings;
mod templates;
mod tenants;
mod unchecked;

use std::process::Stdio;

use leadkey_store::{Item, Store};
use leadkey_tests::{Backend, Caller, Deployment, Output, Process, Setup};
use serde_json::{Value, json};

/// A table with no index, TTL or transaction.
const PLAIN: &str = r#"syntax = "proto3";
    import "leadkey/v1/options.proto";
    option (leadkey.v1.table) = { name: "notes" partition_key: "PK" sort_key: "SK" };
    service Notes { rpc Put(Note) returns (Note) { option (leadkey.v1.pattern) = { put: { entity: "Note" } }; } }
    message Note {
      option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#NOTE#{id}" sort: "NOTE" } };
      string id = 1;
      string text = 2;
    }"#;

/// The club, with a vector index of its members.
fn with_vectors() -> String {
    let index = r#"vector_index: { name: "by-taste" attribute: "taste" dimensions: 2 distance: COSINE partition_key: "TastePK" filter: "team" }"#;
    (include_str!("club.proto").replace("ttl_attribute:", &format!("{index} ttl_attribute:")))
        .replace("unique:", r#"index: { name: "by-taste" partition: "T#{$tenant}#TASTE" } unique:"#)
        .replace("int32 age = 6;", "int32 age = 6; repeated float taste = 10;")
}

fn club(backend: Backend) -> Setup {
    Setup::new(backend).schema(include_str!("club.proto"))
}

/// An item in DynamoDB JSON. Attributes are given as text, or already typed.
fn item(partition: &str, sort: &str, attributes: Value) -> Value {
    let mut item = json!({"PK": {"S": partition}, "SK": {"S": sort}});
    for (name, value) in attributes.as_object().unwrap() {
        item[name] = if value.is_string() { json!({"S": value}) } else { value.clone() };
    }
    item
}

/// An item in DynamoDB JSON, from one in plain JSON. Sets and long numbers are given already typed.
pub fn typed_item(plain: &Value) -> Value {
    fn typed(plain: &Value) -> Value {
        match plain {
            Value::Null => json!({"NULL": true}),
            Value::Bool(flag) => json!({"BOOL": flag}),
            Value::Number(number) => json!({"N": number.to_string()}),
            Value::String(text) => json!({"S": text}),
            Value::Array(list) => json!({"L": Vec::from_iter(list.iter().map(typed))}),
            Value::Object(map) if map.contains_key("SS") || map.contains_key("N") => plain.clone(),
            Value::Object(_) => json!({"M": typed_item(plain)}),
        }
    }
    Value::Object(plain.as_object().unwrap().iter().map(|(name, value)| (name.clone(), typed(value))).collect())
}

fn member(tenant: &str, id: &str, attributes: Value) -> Value {
    item(&format!("T#{tenant}#MEMBER#{id}"), "MEMBER", attributes)
}

/// A member of `acme` as code that knows no index or marker wrote it.
fn legacy_member(id: &str) -> Value {
    member("acme", id, json!({"name": id, "team": "red", "email": format!("{id}@example.com")}))
}

fn legacy_members(count: usize) -> Value {
    (0..count).map(|number| legacy_member(&format!("m{number}"))).collect()
}

/// The store, beside any sidecar and without stopping it.
fn store(deployment: &Deployment) -> Box<dyn Store> {
    if deployment.backend != Backend::Engine {
        return Box::new(deployment.dynamodb());
    }
    match leadkey_engine::Engine::open(deployment.path("data"), Default::default()) {
        Ok(engine) => Box::new(engine),
        Err(_) => Box::new(leadkey_engine::Remote::new(deployment.path("data"))),
    }
}

/// In order.
async fn items(deployment: &Deployment, table: &str) -> Vec<Value> {
    let items = crate::engine::fixture::scan_all(&*store(deployment), table, None).await.unwrap();
    sorted(items.iter().map(|item| json!(item)))
}

fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut values = Vec::from_iter(values);
    values.sort_by_cached_key(|value| {
        serde_json::to_string(&serde_json::from_value::<Item>(value.clone()).unwrap()).unwrap()
    });
    values
}

async fn put(deployment: &Deployment, item: Value) {
    store(deployment).batch_put("club", &[serde_json::from_value(item).unwrap()]).await.unwrap();
}

/// What a command printed with `--json`.
struct Printed {
    code: Option<i32>,
    findings: Vec<Value>,
    summary: Value,
}

impl Printed {
    #[track_caller]
    fn of(output: Output) -> Self {
        let mut findings = Vec::from_iter(output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()));
        let summary = findings.pop().unwrap_or_else(|| panic!("{}", output.stderr));
        Self { code: output.code, findings, summary }
    }

    /// The kind and partition key of each finding, in order.
    fn problems(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut found =
            Vec::from_iter(self.findings.iter().map(|it| text(&it["problem"]) + " " + &text(&it["key"]["PK"]["S"])));
        found.sort();
        found
    }
}

#[track_caller]
fn json_of(deployment: &Deployment, arguments: &[&str]) -> Printed {
    Printed::of(deployment.run(&[arguments, &["--json"]].concat()))
}

/// Runs a command on a thread of its own, so that the test can race it.
fn in_background(deployment: &Deployment, arguments: &[&str]) -> tokio::task::JoinHandle<Printed> {
    let mut command = deployment.command(&[arguments, &["--json"]].concat());
    tokio::task::spawn_blocking(move || Printed::of(leadkey_tests::run(&mut command)))
}

fn spawn(deployment: &Deployment, arguments: &[&str]) -> Process {
    Process::spawn(deployment.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()))
}

async fn team(caller: &Caller, team: &str) -> Vec<String> {
    let members = caller.pages("ListTeam", json!({"team": team}), "members").await.concat();
    members.iter().map(|member| member["id"].as_str().unwrap().into()).collect()
}

/// A deployment of one of the published models, with its items.
fn model(backend: Backend, name: &str, table: &str) -> std::sync::Arc<Deployment> {
    let folder = std::env::var("LEADKEY_TEST_MODELS").expect("LEADKEY_TEST_MODELS is set");
    let setup = Setup::new(backend).schema_file(format!("tests/models/{name}.proto"));
    setup.seed_file(table, format!("{folder}/{name}/items.json")).deploy()
}
