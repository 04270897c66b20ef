//! The users that are migrated: their three schemas, and their stored forms before and after.

use chrono::{DateTime, SecondsFormat};
use serde_json::{Value as Json, json};

use crate::site::sharded;

pub const TABLE: &str = "users";
pub const TENANTS: [&str; 2] = ["acme", "globex"];

const SCHEMA: &str = r#"syntax = "proto3";
package app;
import "leadkey/v1/options.proto";
import "google/protobuf/empty.proto";
import "google/protobuf/field_mask.proto";
import "google/protobuf/timestamp.proto";
option (leadkey.v1.table) = { name: "users" partition_key: "PK" sort_key: "SK" };

message User {
  option (leadkey.v1.entity) = { key: { sort: "USER#{id}" PARTITION } };
  string id = 1;
  string name = 2;
  int32 visits = 3 VISITS;
  string tenant = 4 [(leadkey.v1.field).role = TENANT];
  string etag = 5 [(leadkey.v1.field).role = ETAG];
  google.protobuf.Timestamp created = 6 [(leadkey.v1.field).role = CREATE_TIME];
  google.protobuf.Timestamp updated = 7 [(leadkey.v1.field).role = UPDATE_TIME];
}
message Key { string id = 1; }
message UpdateRequest { User user = 1; google.protobuf.FieldMask update_mask = 2; }
message Range { string first = 1; string last = 2; int32 page_size = 3; string page_token = 4; }
message Page { repeated User users = 1; string next_page_token = 2; }

service Users {
  rpc Create(User) returns (User) { option (leadkey.v1.pattern) = { create: { entity: "User" } }; }
  rpc Put(User) returns (User) { option (leadkey.v1.pattern) = { put: { entity: "User" } }; }
  rpc Update(UpdateRequest) returns (User) { option (leadkey.v1.pattern) = { update: { entity: "User" } }; }
  rpc Delete(User) returns (google.protobuf.Empty) { option (leadkey.v1.pattern) = { delete: { entity: "User" } }; }
  rpc Get(Key) returns (User) { option (leadkey.v1.pattern) = { get: { entity: "User" } }; }
  rpc List(Range) returns (Page) {
    option (leadkey.v1.pattern) = { query: { entity: "User" where: "id BETWEEN :first AND :last" } };
  }
}
"#;

/// Before the migration, during it, and without `formerly`.
pub fn schemas() -> [String; 3] {
    let old = r#"partition: "U#{$shard}" shards: { count: 4 by: "id" }"#;
    let new = r#"partition: "T#{$tenant}#U#{$shard}" shards: { count: 16 by: "id" }"#;
    [
        (old, "[(leadkey.v1.field).encoding = STRING]"),
        (&format!("{new} formerly: {{ {old} }}"), "[(leadkey.v1.field).formerly.encoding = STRING]"),
        (new, ""),
    ]
    .map(|(partition, visits)| SCHEMA.replace("PARTITION", partition).replace("VISITS", visits))
}

pub fn id(number: u64) -> String {
    format!("{number:09}")
}

/// The former key has no tenant, so no two tenants can have one id.
pub fn tenant_of(number: u64) -> &'static str {
    TENANTS[(number / 4 % 2) as usize]
}

/// As a caller is shown it. Only even numbers are loaded, which leaves room for new users between them.
pub fn loaded(number: u64) -> Json {
    let time = |start: i64| {
        let time = DateTime::from_timestamp(start + number as i64, 0).expect("the time is in range");
        time.to_rfc3339_opts(SecondsFormat::Secs, true)
    };
    json!({
        "id": id(number),
        "name": format!("user {number}"),
        "visits": number % 1000 + 1,
        "tenant": tenant_of(number),
        "etag": format!("loaded-{number}"),
        "created": time(1_500_000_000),
        "updated": time(1_600_000_000),
    })
}

/// In DynamoDB JSON.
pub fn stored(user: &Json, has_moved: bool) -> Json {
    let text = |name: &str| user[name].as_str().unwrap_or_default();
    let time = |name| {
        let time = DateTime::parse_from_rfc3339(text(name)).expect("the user has its times");
        time.to_rfc3339_opts(SecondsFormat::Micros, true)
    };
    let (partition, shards, kind) =
        if has_moved { (format!("T#{}#U", text("tenant")), 16, "N") } else { ("U".into(), 4, "S") };
    json!({
        "PK": {"S": sharded(partition, text("id"), shards)},
        "SK": {"S": format!("USER#{}", text("id"))},
        "id": {"S": text("id")},
        "name": {"S": text("name")},
        "visits": {kind: user["visits"].to_string()},
        "tenant": {"S": text("tenant")},
        "etag": {"S": text("etag")},
        "created": {"S": time("created")},
        "updated": {"S": time("updated")},
    })
}
