//! Which step of a transaction gets the request's values and etag.

use leadkey_tests::{Backend, Caller, Setup};
use serde_json::{Value, json};

use super::{assert_has, call_each, start};

const SCHEMA: &str = r#"
syntax = "proto3";
import "leadkey/v1/options.proto";
option (leadkey.v1.table) = { name: "app" partition_key: "PK" };
message User {
  option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#USER#{id}" } };
  string id = 1;
  string name = 2;
  repeated string teams = 3;
  int64 count = 4;
  string etag = 5 [(leadkey.v1.field).role = ETAG];
}
message Team {
  option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#TEAM#{team}" } };
  string team = 1;
  string name = 2;
  int64 size = 3;
}
message Id { string id = 1; }
message TeamId { string team = 1; }
message Whole { User user = 1; }
message WithOther { User user = 1; string other = 2; }
message WithOthers { User user = 1; repeated string others = 2; }
message Flat { string id = 1; string other = 2; string name = 3; }
message Nothing {}
service Users {
  rpc PutUser(User) returns (User) { option (leadkey.v1.pattern) = { put: { entity: "User" } }; }
  rpc GetUser(Id) returns (User) { option (leadkey.v1.pattern) = { get: { entity: "User" } }; }
  rpc PutTeam(Team) returns (Team) { option (leadkey.v1.pattern) = { put: { entity: "Team" } }; }
  rpc GetTeam(TeamId) returns (Team) { option (leadkey.v1.pattern) = { get: { entity: "Team" } }; }
  rpc Act(REQUEST) returns (Nothing) { option (leadkey.v1.pattern) = { transact: { STEPS } }; }
}"#;
const ME: &str = r#"update: { entity: "User" where: "id = $claims.sub" }"#;
const COUNT_OTHER: &str = r#"update: { entity: "User" where: "id = :other" apply: "ADD count 1" }"#;
const COUNT_OTHERS: &str = r#"update: { entity: "User" for_each: "others" where: "id = $each" apply: "ADD count 1" }"#;

fn setup(request: &str, steps: &[&str]) -> Setup {
    let steps = String::from_iter(steps.iter().map(|step| format!("step: {{ {step} }} ")));
    // Where only a `get` is on the user, nothing stores the user's other fields.
    let ignore = if steps.contains(r#"name: "user" get"#) { r#"ignore: "user""# } else { "" };
    Setup::new(Backend::Engine)
        .schema(&SCHEMA.replace("REQUEST", request).replace("STEPS }", &format!("{steps} }} {ignore}")))
}

async fn user(caller: &Caller, id: &str) -> Value {
    caller.call("GetUser", json!({"id": id})).await.ok()
}

#[test]
fn a_method_that_could_store_values_in_the_wrong_item_or_in_none_is_refused() {
    let sets_name = ME.replace(" }", r#" apply: "SET name = :user.name, teams = :user.teams, count = 0" }"#);
    let upsert = COUNT_OTHER.replace(" }", " upsert: true }");
    for (request, steps, problem) in [
        ("WithOther", [ME, COUNT_OTHER], "`:user.name`, which step 1 stores too"),
        ("WithOther", [&sets_name, COUNT_OTHER], "may or may not be meant to"),
        ("Flat", [r#"check: { entity: "User" }"#, COUNT_OTHER], "`:name`, which describes the item of step 1"),
        ("WithOther", [r#"delete: { entity: "User" }"#, &upsert], "`:user.name`, which describes the item of step 1"),
        ("WithOthers", [r#"check: { entity: "User" }"#, COUNT_OTHERS], r#"add `from: ":user"`"#),
    ] {
        setup(request, &steps).write().run(&["check"]).failed(&[problem]);
    }
}

#[tokio::test]
async fn the_values_of_the_requests_own_item_reach_no_other() {
    let named = format!(r#"name: "user" {ME}"#);
    let each_team = r#"update: { entity: "Team" for_each: "teams" apply: "ADD size 1" }"#;
    let new = json!({"id": "ann", "name": "New", "teams": ["red"]});
    for (request, steps, call, [count, size]) in [
        ("WithOther", [&*named, COUNT_OTHER], json!({"user": new, "other": "bob"}), [json!("1"), json!(null)]),
        ("WithOthers", [&named, COUNT_OTHERS], json!({"user": new, "others": ["bob"]}), [json!("1"), json!(null)]),
        ("User", [r#"update: { entity: "User" }"#, each_team], new.clone(), [json!(null), json!("1")]),
    ] {
        let (_sidecar, ann) = start(setup(request, &steps)).await;
        call_each(&ann, "PutUser", json!([{"id": "ann"}, {"id": "bob", "name": "Bob"}])).await;
        ann.call("PutTeam", json!({"team": "red", "name": "Red"})).await.ok();
        ann.call("Act", call).await.ok();
        assert_has(&user(&ann, "ann").await, json!({"name": "New"}));
        assert_has(&user(&ann, "bob").await, json!({"name": "Bob", "count": count}));
        assert_has(&ann.call("GetTeam", json!({"team": "red"})).await.ok(), json!({"name": "Red", "size": size}));
    }
}

#[tokio::test]
async fn an_etag_guards_the_latest_version_beside_the_creation_of_its_copy() {
    let latest = r#"entity: "User" where: "id = 'latest'""#;
    for first in
        [format!("put: {{ {latest} }}"), format!(r#"name: "user" update: {{ {latest} apply: "ADD count 1" }}"#)]
    {
        let (_sidecar, ann) = start(setup("Whole", &[&first, r#"create: { entity: "User" }"#])).await;
        let etag = ann.call("PutUser", json!({"id": "latest"})).await.ok()["etag"].clone();
        ann.call("Act", json!({"user": {"id": "1", "name": "One", "etag": etag}})).await.ok();
        ann.call("Act", json!({"user": {"id": "2", "name": "Two", "etag": etag}})).await.refused("STALE_ETAG");
        assert_eq!([&user(&ann, "latest").await["name"], &user(&ann, "1").await["name"]], ["One", "One"]);
    }
}

#[tokio::test]
async fn no_shape_of_method_leaves_an_etag_unchecked_or_holds_it_against_another_item() {
    let (create, get) = (r#"create: { entity: "User" }"#, r#"name: "user" get: { entity: "User" }"#);
    let latest = r#"put: { entity: "User" where: "id = 'ann'" }"#;
    let guarded_latest = latest.replace(" }", r#" etag: ":user.etag" }"#);
    let stats = r#"update: { entity: "User" where: "id = 'stats'" upsert: true apply: "ADD count 1" }"#;
    let team = r#"update: { entity: "Team" where: "team = 'red'" upsert: true apply: "ADD size 1" }"#;
    let read = r#"name: "read" get: { entity: "User" }"#;
    let same = r#"update: { entity: "User" where: "id = @read.id" apply: "ADD count 1" }"#;
    for (request, steps, id, name) in [
        ("User", &[latest, create][..], "copy", json!("New")),
        ("Whole", &[stats, &guarded_latest, create], "copy", json!("New")),
        ("Whole", &[get, team], "ann", json!(null)),
        ("Whole", &[read, same], "ann", json!("New")),
    ] {
        let (_sidecar, ann) = start(setup(request, steps)).await;
        let etag = ann.call("PutUser", json!({"id": "ann"})).await.ok()["etag"].clone();
        for (etag, outcome) in [(json!("wrong"), "STALE_ETAG"), (etag, "OK")] {
            let user = json!({"id": id, "name": "New", "etag": etag});
            let call = if request == "User" { user } else { json!({"user": user}) };
            assert_eq!(ann.call("Act", call).await.outcome(), outcome, "{steps:?}");
        }
        assert_eq!(user(&ann, "ann").await["name"], name, "{steps:?}");
    }
}
