//! `formerly`: serving both forms of a key or a field, and the backfill that moves items from one to the other.

mod backfill;
mod fields;
mod keys;
mod phases;
mod races;
mod shapes;

use leadkey_tests::{Backend, Caller, Deployment, Setup, Sidecar};
use serde_json::{Value, json};

/// `KEYS`, `FIELDS` and `METHODS` are each test's own.
const SCHEMA: &str = r#"syntax = "proto3";
package moves;
import "google/protobuf/empty.proto";
import "google/protobuf/timestamp.proto";
import "leadkey/v1/options.proto";
option (leadkey.v1.table) = {
  name: "app" partition_key: "PK" sort_key: "SK" ttl_attribute: "ttl"
  index: { name: "ByTeam" partition_key: "GPK" sort_key: "GSK" }
};
service Users {
  rpc Create(One) returns (User) { option (leadkey.v1.pattern) = { create: { entity: "User" } }; }
  rpc Put(One) returns (User) { option (leadkey.v1.pattern) = { put: { entity: "User" } }; }
  rpc Update(One) returns (User) { option (leadkey.v1.pattern) = { update: { entity: "User" } }; }
  rpc Visit(Id) returns (User) { option (leadkey.v1.pattern) = { update: { entity: "User" apply: "ADD visits 1" } }; }
  rpc Delete(Id) returns (google.protobuf.Empty) { option (leadkey.v1.pattern) = { delete: { entity: "User" } }; }
  rpc Get(Id) returns (User) { option (leadkey.v1.pattern) = { get: { entity: "User" } }; }
  rpc GetMany(Ids) returns (Many) { option (leadkey.v1.pattern) = { get: { entity: "User" for_each: "ids" } }; }
  rpc List(Paging) returns (Page) { option (leadkey.v1.pattern) = { query: { entity: "User" } }; }
  rpc ListBack(Paging) returns (Page) { option (leadkey.v1.pattern) = { query: { entity: "User" descending: true } }; }
  rpc ListVisited(Paging) returns (Page) { option (leadkey.v1.pattern) = { query: { entity: "User" filter: "visits > 0" } }; }
  METHODS
}
message User {
  option (leadkey.v1.entity) = { KEYS };
  string id = 1;
  string tenant = 2 [(leadkey.v1.field).role = TENANT];
  string name = 3;
  string email = 4;
  string team = 5;
  string etag = 6 [(leadkey.v1.field).role = ETAG];
  google.protobuf.Timestamp create_time = 7 [(leadkey.v1.field).role = CREATE_TIME];
  google.protobuf.Timestamp update_time = 8 [(leadkey.v1.field).role = UPDATE_TIME];
  FIELDS
}
message One { User user = 1; }
message Id { string id = 1; }
message Ids { repeated string ids = 1; }
message Many { repeated User users = 1; }
message Paging { int32 page_size = 1; string page_token = 2; }
message Team { string team = 1; }
message Page { repeated User users = 1; string next_page_token = 2; }
message Since { string resume_token = 1; }
message Change { User before = 1; User after = 2; string resume_token = 3; }
"#;
const VISITS: &str = "int32 visits = 9;";
const WATCH: &str =
    r#"rpc Watch(Since) returns (stream Change) { option (leadkey.v1.pattern) = { watch: { entity: "User" } }; }"#;

/// A table key, before and after.
#[derive(Clone, Copy)]
struct Move {
    from: &'static str,
    to: &'static str,
}

const GAINS_TENANT: Move = Move {
    from: r#"partition: "U#{$shard}" sort: "USER#{id}" shards: { count: 4 by: "id" }"#,
    to: r#"partition: "T#{$tenant}#U#{$shard}" sort: "USER#{id}" shards: { count: 16 by: "id" }"#,
};
/// Some items stay, and others move to a partition that both forms have.
const MORE_SHARDS: Move = Move {
    from: r#"partition: "T#{$tenant}#{$shard}" sort: "USER#{id}" shards: { count: 4 by: "id" }"#,
    to: r#"partition: "T#{$tenant}#{$shard}" sort: "USER#{id}" shards: { count: 6 by: "id" }"#,
};
/// The former range holds every present key too.
const GAINS_PREFIX: Move =
    Move { from: r#"partition: "T#{$tenant}" sort: "{id}""#, to: r#"partition: "T#{$tenant}" sort: "m#{id}""# };
const GAINS_SHARDS: Move = Move {
    from: r#"partition: "T#{$tenant}" sort: "USER#{id}""#,
    to: r#"partition: "T#{$tenant}#{$shard}" sort: "U#{id}" shards: { count: 3 by: "id" }"#,
};

/// A schema before a change, during it, and once `formerly` is gone.
struct Versions {
    old: String,
    moving: String,
    new: String,
}

impl Move {
    /// `options` are the entity's others.
    fn with(self, options: &str, fields: &str, methods: &str) -> Versions {
        let keyed = |key: &str| schema(&format!("key: {{ {key} }} {options}"), &format!("{VISITS} {fields}"), methods);
        let moving = keyed(&format!("{} formerly: {{ {} }}", self.to, self.from));
        Versions { old: keyed(self.from), moving, new: keyed(self.to) }
    }

    fn plain(self) -> Versions {
        self.with("", "", "")
    }
}

fn schema(keys: &str, fields: &str, methods: &str) -> String {
    SCHEMA.replace("KEYS", keys).replace("FIELDS", fields).replace("METHODS", methods)
}

fn setup(backend: Backend, schema: &str) -> Setup {
    let setup = Setup::new(backend).schema(schema);
    let setup = setup.config("budget.tenant = { read_units_per_second = 1000000, write_units_per_second = 1000000 }");
    if backend == Backend::Engine { setup } else { setup.config("backend.streams_poll_interval = '20ms'") }
}

/// Replaces the one sidecar with one of this schema.
async fn change(sidecar: &mut Sidecar, schema: &str) {
    sidecar.stop().await;
    sidecar.write("schema.proto", schema);
    sidecar.restart().await;
}

/// What a backfill that finishes has written.
fn backfill(deployment: &Deployment) -> Value {
    let printed = deployment.run(&["backfill", "--json"]).ok();
    let summary = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    summary.filter_map(|summary| summary.get("repaired").cloned()).next_back().unwrap()
}

fn id(id: &str) -> Value {
    json!({"id": id})
}

async fn create(caller: &Caller, user: Value) -> Value {
    caller.call("Create", json!({"user": user})).await.ok()
}

async fn listed(caller: &Caller, method: &str, page_size: usize) -> Vec<Value> {
    caller.pages(method, json!({"page_size": page_size}), "users").await.concat()
}

fn ids(users: &[Value]) -> Vec<&str> {
    users.iter().map(|user| user["id"].as_str().unwrap()).collect()
}
