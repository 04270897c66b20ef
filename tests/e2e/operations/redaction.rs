//! Hot keys and the audit log are written without secret values.

use futures_util::future::join_all;
use leadkey_tests::{Backend, Setup, Sidecar, eventually};
use serde_json::{Value, json};

const SCHEMA: &str = r#"
syntax = "proto3";
import "leadkey/v1/options.proto";
option (leadkey.v1.table) = {
  name: "people" partition_key: "pk" index: { name: "by-phone" partition_key: "phone" }
};
service People {
  rpc PutPerson(Person) returns (Person) { option (leadkey.v1.pattern) = { put: { entity: "Person" } }; }
  rpc PutTeam(Team) returns (Team) { option (leadkey.v1.pattern) = { put: { entity: "Team" } }; }
  rpc PutBadge(NewBadge) returns (Badge) { option (leadkey.v1.pattern) = { put: { entity: "Badge" } }; }
}
message Person {
  option (leadkey.v1.entity) = { key: { partition: "{$tenant}#PERSON#{email}#END" } unique: "phone" };
  string email = 1 [debug_redact = true];
  string phone = 2 [debug_redact = true];
  string notes = 3;
}
message Team {
  option (leadkey.v1.entity) = { key: { partition: "{$tenant}#TEAM#{name}" } };
  string name = 1;
  string notes = 2;
}
message Badge {
  option (leadkey.v1.entity) = { key: { partition: "{$tenant}#BADGE#{code}" } };
  string code = 1;
  string notes = 2;
}
message NewBadge {
  string code = 1 [debug_redact = true];
  string notes = 2;
}
"#;

/// Costly enough to be counted, and not sampled.
fn large(mut request: Value) -> Value {
    request["notes"] = "x".repeat(50_000).into();
    request
}

async fn hot_keys(sidecar: &Sidecar) -> Vec<String> {
    let report: Value = sidecar.admin("/hot-keys").await.1.parse().unwrap();
    let ranked = ["hottest", "most_throttled"].into_iter().flat_map(|list| report[list].as_array().unwrap());
    ranked.map(|it| format!("{} {}", it["table"].as_str().unwrap(), it["key"].as_str().unwrap())).collect()
}

#[tokio::test]
async fn the_admin_port_hides_the_marked_part_of_a_key_and_still_tells_keys_apart() {
    let mut sidecar = Setup::new(Backend::Engine).schema(SCHEMA).config("tables.people = 'prod'").start().await;
    let ann = sidecar.user("acme", "ann");
    ann.call("PutPerson", large(json!({"email": "secret-1", "phone": "secret-2"}))).await.ok();
    ann.call("PutPerson", large(json!({"email": "secret-3"}))).await.ok();
    ann.call("PutBadge", large(json!({"code": "secret-4"}))).await.ok();
    ann.call("PutTeam", large(json!({"name": "blue"}))).await.ok();
    let mut keys = hot_keys(&sidecar).await;
    keys.sort();
    keys.dedup();
    let shapes = Vec::from_iter(keys.iter().map(|key| match key.split_once("[redacted ") {
        Some((before, rest)) => format!("{before}*{}", rest.split_once(']').unwrap().1),
        None => key.clone(),
    }));
    let person = "prod acme#PERSON#*#END";
    assert_eq!(shapes, ["prod acme#BADGE#*", person, person, "prod acme#TEAM#blue", "prod_uniques *"]);

    sidecar.write("schema.proto", SCHEMA.replace("string name = 1;", "string name = 1 [debug_redact = true];"));
    sidecar.reload().await.unwrap();
    assert!(!hot_keys(&sidecar).await.concat().contains("blue"), "a key that was counted before the reload");

    sidecar.reconfigure("tables.people = 'moved'");
    sidecar.run(&["table", "apply"]).ok();
    sidecar.reload().await.unwrap();
    let keys = hot_keys(&sidecar).await.concat();
    assert!(keys.contains("prod [redacted ") && !keys.contains("secret"), "of a table no longer served: {keys}");
}

#[tokio::test]
async fn a_scoped_field_is_hidden_too_and_so_is_a_copy_of_a_copy() {
    let copy = r#"rpc Copy(Address) returns (Team) { option (leadkey.v1.pattern) = { transact: {
      step: { name: "person" update: { entity: "Person" upsert: true apply: "SET notes = :email" } }
      step: { put: { entity: "Team" where: "name = @person.notes" } } } }; }
    }
    message Address { string email = 1 [debug_redact = true]; string notes = 2; }
    message Person"#;
    let marked = SCHEMA.replace("}\nmessage Person", copy);
    let scoped = marked
        .replace("notes = :email", "notes = 'secret'")
        .replace("string notes = 3;", r#"string notes = 3 [(leadkey.v1.field).read_scopes = "hr"];"#);
    for schema in [marked, scoped] {
        let sidecar = Setup::new(Backend::Engine).schema(&schema).start().await;
        sidecar.user("acme", "ann").call("Copy", large(json!({"email": "secret"}))).await.ok();
        let keys = hot_keys(&sidecar).await.concat();
        assert!(keys.contains("acme#TEAM#[redacted ") && !keys.contains("secret"), "{keys}");
    }
}

#[tokio::test]
async fn the_audit_log_has_no_path_of_a_callers_mask() {
    let sidecar = Setup::shop(Backend::Engine).start().await;
    let agent = sidecar.caller(json!({"scope": "leadkey.act_as catalog.write"})).with("leadkey-tenant", "acme");
    let request = json!({"product": {"sku": "A1"}, "update_mask": "secret"});
    agent.call("UpdateProduct", request).await.refused("BAD_REQUEST").saying("secret");
    let entry = eventually("the entry", async || sidecar.logged("audit").pop()).await.to_string();
    assert!(entry.contains("update_mask") && !entry.contains("secret"), "{entry}");
}

#[tokio::test]
async fn the_simulation_hides_marked_values_in_its_log_and_its_partitions() {
    let setup = Setup::new(Backend::Engine).schema(&SCHEMA.replace(r#" unique: "phone""#, ""));
    let sidecar = setup.config("backend.simulation = { partition_write_units = 1, lost_replies = 0.0 }").start().await;
    let ann = sidecar.user("acme", "ann");
    let one_key = (0..20).map(|_| json!({"email": "secret-1"}));
    join_all(one_key.map(|person| ann.call("PutPerson", large(person)))).await;
    let logged = json!(sidecar.logged("hot partition key: DynamoDB would throttle it")).to_string();
    for shown in [logged, sidecar.run(&["partitions"]).ok(), hot_keys(&sidecar).await.concat()] {
        assert!(shown.contains("acme#PERSON#[redacted ") && !shown.contains("secret"), "{shown}");
    }
    assert!(!sidecar.log().contains("secret"));
}
