//! Keys and methods of other shapes than a user's.

use leadkey_tests::on_engine_and_dynoxide;

use super::*;

/// Each `<old|new>` is a key that moves.
const SCHEMA: &str = r#"syntax = "proto3";
package shapes;
import "google/protobuf/empty.proto";
import "google/protobuf/timestamp.proto";
import "leadkey/v1/options.proto";
option (leadkey.v1.table) = { name: "app" partition_key: "PK" sort_key: "SK" };
option (leadkey.v1.table) = { name: "logins" partition_key: "PK" };
service Shop {
  rpc Place(Placing) returns (google.protobuf.Empty) {
    option (leadkey.v1.pattern) = { transact: { step: { create: { entity: "Order" } } step: { create: { entity: "Line" for_each: "lines" } } } };
  }
  rpc AddLine(Adding) returns (Line) {
    option (leadkey.v1.pattern) = { transact: { step: { check: { entity: "Order" where: "order = :line.order" } } step: { create: { entity: "Line" } } } };
  }
  rpc Show(Showing) returns (Parts) { option (leadkey.v1.pattern) = { query: { entity: "Order" entity: "Line" } }; }
  rpc Register(Registering) returns (Login) { option (leadkey.v1.pattern) = { create: { entity: "Login" } }; }
  rpc Find(Email) returns (Login) { option (leadkey.v1.pattern) = { transact: { step: { get: { entity: "Login" } } } }; }
  rpc ListLogins(Email) returns (Logins) { option (leadkey.v1.pattern) = { query: { entity: "Login" } }; }
  rpc Forget(Email) returns (google.protobuf.Empty) { option (leadkey.v1.pattern) = { delete: { entity: "Login" allow_missing: true } }; }
  rpc Log(Logging) returns (Event) { option (leadkey.v1.pattern) = { create: { entity: "Event" } }; }
  rpc Since(From) returns (Events) { option (leadkey.v1.pattern) = { query: { entity: "Event" where: "time >= :start" } }; }
}
message Order {
  option (leadkey.v1.entity) = { table: "app" key: { sort: "ORDER" <partition: "{$tenant}#O#{order}"|partition: "ORDER#{$tenant}#{order}"> } };
  string order = 1 [(leadkey.v1.field).key_only = true];
}
message Line {
  option (leadkey.v1.entity) = { table: "app" key: { sort: "LINE#{number}" <partition: "{$tenant}#O#{order}"|partition: "ORDER#{$tenant}#{order}"> } };
  string order = 1 [(leadkey.v1.field).key_only = true];
  int32 number = 2 [(leadkey.v1.field).key_only = true];
}
message Login {
  option (leadkey.v1.entity) = { table: "logins" key: { <partition: "{$tenant}#{email|lower}"|partition: "LOGIN#{$tenant}#{email|lower}"> } };
  string email = 1;
}
message Event {
  option (leadkey.v1.entity) = {
    table: "app" key: { <partition: "LOG#{$tenant}" sort: "{time}#{id}"|partition: "EVENTS#{$tenant}#{$shard}" sort: "E#{time}#{id}" shards: { count: 2 by: "id" }> }
  };
  string id = 1 [(leadkey.v1.field).role = GENERATED_ID];
  google.protobuf.Timestamp time = 2;
}
message Placing { Order head = 1; repeated Line lines = 2; }
message Adding { Line line = 1; bool validate_only = 2; }
message Showing { string order = 1; int32 page_size = 2; string page_token = 3; }
message Part { oneof part { Order order = 1; Line line = 2; } }
message Parts { repeated Part parts = 1; string next_page_token = 2; }
message Registering { Login login = 1; }
message Email { string email = 1; }
message Logins { repeated Login logins = 1; }
message Logging { Event event = 1; }
message From { google.protobuf.Timestamp start = 1; int32 page_size = 2; string page_token = 3; }
message Events { repeated Event events = 1; string next_page_token = 2; }
"#;

fn versions() -> Versions {
    let with = |key: fn(&str, &str) -> String| {
        let piece = |piece: &str| match piece.split_once("> }") {
            Some((keys, rest)) => {
                let (old, new) = keys.split_once("|partition").unwrap();
                format!("{} }}{rest}", key(old, &format!("partition{new}")))
            }
            None => piece.into(),
        };
        SCHEMA.split('<').map(piece).collect()
    };
    Versions {
        old: with(|old, _| old.into()),
        moving: with(|old, new| format!("{new} formerly: {{ {old} }}")),
        new: with(|_, new| new.into()),
    }
}

fn line(number: u32) -> Value {
    json!({"order": "o", "number": number})
}

async fn log(caller: &Caller, day: u32) -> Value {
    caller.call("Log", json!({"event": {"time": format!("2024-01-0{day}T00:00:00Z")}})).await.ok()
}

on_engine_and_dynoxide! {
    async fn a_collection_a_lower_cased_key_and_a_log_move(backend) {
        let versions = versions();
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        let placing = json!({"head": {"order": "o"}, "lines": [line(1), line(3)]});
        ann.call("Place", placing.clone()).await.ok();
        for email in ["Ann@x", "Gone@x"] {
            ann.call("Register", json!({"login": {"email": email}})).await.ok();
        }
        let mut events = vec![log(&ann, 1).await, log(&ann, 2).await, log(&ann, 4).await];

        change(&mut sidecar, &versions.moving).await;
        ann.call("Place", placing).await.refused("ALREADY_EXISTS");
        ann.call("AddLine", json!({"line": line(3), "validate_only": true})).await.refused("ALREADY_EXISTS");
        ann.call("AddLine", json!({"line": {"order": "none", "number": 1}})).await.refused("NOT_FOUND");
        ann.call("AddLine", json!({"line": line(2)})).await.ok();
        ann.call("Register", json!({"login": {"email": "ANN@X"}})).await.refused("ALREADY_EXISTS");
        for _ in 0..2 {
            ann.call("Forget", json!({"email": "gone@x"})).await.ok();
        }
        events.insert(2, log(&ann, 3).await);

        for has_moved in [false, true] {
            if has_moved {
                assert_eq!(backfill(&sidecar)["moved"], 7);
                change(&mut sidecar, &versions.new).await;
            }
            let parts = ann.pages("Show", json!({"order": "o", "page_size": 1}), "parts").await.concat();
            assert_eq!(json!(parts), json!([{"line": line(1)}, {"line": line(2)}, {"line": line(3)}, {"order": {"order": "o"}}]));
            assert_eq!(ann.call("Find", json!({"email": "ann@X"})).await.ok()["email"], "Ann@x");
            assert_eq!(ann.call("ListLogins", json!({"email": "ann@X"})).await.ok(), json!({"logins": [{"email": "Ann@x"}]}));
            ann.call("Find", json!({"email": "gone@x"})).await.refused("NOT_FOUND");
            let since = json!({"start": "2024-01-02T00:00:00Z", "page_size": 1});
            assert_eq!(ann.pages("Since", since, "events").await.concat(), events[1..]);
        }
    }
}
