//! A write means the same, and leaves the same spellings, whether or not it reads its item first.

use leadkey_tests::{Backend, Caller, Sidecar, on_each_backend};
use serde_json::{Value, json};

use super::sketch::{EMPTY, Sketch, plain_and_keyed};
use super::{listed, start, stored};

/// As long as another writer made it. A `double` reads it as 0.1.
const TENTH: &str = "0.10000000000000000001";

fn meters() -> Sketch {
    Sketch::of(
        r#"message Meter {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#METERS" sort: "{id}" } };
          string id = 1;
          double f = 2;
          repeated double fs = 3;
          repeated double members = 4 [(leadkey.v1.field).encoding = SET];
          repeated google.protobuf.Timestamp times = 5;
          repeated google.protobuf.Timestamp copies = 6;
          repeated float singles = 7;
          int32 hits = 8;
        }"#,
    )
    .rpc("Get", "string id = 1;", "Meter", r#"get: { entity: "Meter" }"#)
}

fn updating(options: &str) -> String {
    format!(r#"update: {{ entity: "Meter" {options} }}"#)
}

/// Over the meters `0` and `1`, which another writer gave these attributes.
async fn over(schema: &Sketch, backend: Backend, attributes: Value) -> (Sidecar, Caller) {
    let items = ["0", "1"].map(|id| {
        let mut item = attributes.clone();
        (item["PK"], item["SK"], item["id"]) = (json!({"S": "T#acme#METERS"}), json!({"S": id}), json!({"S": id}));
        item
    });
    start(schema.setup(backend).seed("app", json!(items))).await
}

/// What is left of 100 and a third once the sum, as it was read, is taken away.
async fn remainder(caller: &Caller, method: &str, keyed: bool) -> f64 {
    let (id, mut read) = (format!("{method}-{keyed}"), 0.0);
    for amount in [Some(100.0), Some(1.0 / 3.0), None] {
        let caller = &plain_and_keyed(caller)[usize::from(keyed)];
        let answered = caller.call(method, json!({"id": id, "x": amount.unwrap_or(-read)})).await.ok();
        assert_eq!(answered, caller.call("Get", json!({"id": id})).await.ok());
        read = answered["f"].as_f64().unwrap_or_default();
    }
    read
}

/// The index key needs `label` too, so an update of `colour` alone reads first, and finds nothing to change.
fn tags() -> Sketch {
    let each = r#"step: { update: { entity: "Tag" for_each: "tags" } }"#;
    Sketch::of(
        r#"message Tag {
          option (leadkey.v1.entity) = {
            key: { partition: "T#{$tenant}#TAG#{id}" sort: "TAG" }
            index: { name: "GSI1" partition: "T#{$tenant}#COLOUR#{colour}" sort: "{label}#{id}" }
          };
          string id = 1;
          string colour = 2 [(leadkey.v1.field).key_only = true];
          string label = 3;
        }"#,
    )
    .rpc("Add", "Tag", EMPTY, r#"create: { entity: "Tag" }"#)
    .rpc("Update", "Tag tag = 1; google.protobuf.FieldMask update_mask = 2;", "Tag", r#"update: { entity: "Tag" }"#)
    .rpc("Together", "repeated Tag tags = 1;", "repeated Tag tags = 1;", &format!("transact: {{ {each} }}"))
    .rpc(
        "Apart",
        "repeated Tag tags = 1;",
        "repeated Tag tags = 1; repeated google.rpc.Status statuses = 2;",
        &format!("batch_write: {{ {each} }}"),
    )
}

on_each_backend! {
    async fn an_update_that_repeats_a_key_only_value_returns_the_item(backend) {
        let (_sidecar, ann) = tags().serve(backend).await;
        let whole = |id| json!({"id": id, "colour": "red", "label": "Kept"});
        let same = |id| json!({"id": id, "colour": "red"});
        for id in ["a", "b"] {
            ann.call("Add", whole(id)).await.ok();
        }
        for mask in ["", "colour"] {
            for caller in plain_and_keyed(&ann) {
                assert_eq!(
                    caller.call("Update", json!({"tag": same("a"), "update_mask": mask})).await.ok(),
                    whole("a")
                );
            }
        }
        for method in ["Together", "Apart"] {
            for caller in plain_and_keyed(&ann) {
                let response = caller.call(method, json!({"tags": [same("a"), whole("b")]})).await.ok();
                assert_eq!(response["tags"], json!([whole("a"), whole("b")]), "{method}");
            }
        }
    }

    async fn elements_that_are_appended_to_or_copied_keep_their_spelling(backend) {
        let request = "string id = 1; google.protobuf.Timestamp at = 2; double x = 3;";
        let apply = "SET times = list_append(times, :at), fs = list_append(:x, fs), copies = times";
        let schema = meters().rpc("Append", request, "Meter", &updating(&format!(r#"apply: "{apply}""#)));
        let old = [json!({"S": "2030-01-01T00:00:00.123456789Z"}), json!({"S": "2030-01-01T02:00:00+02:00"})];
        let (mut sidecar, ann) =
            over(&schema, backend, json!({"times": {"L": old}, "fs": {"L": [{"N": TENTH}]}})).await;
        for (id, caller) in ["0", "1"].into_iter().zip(plain_and_keyed(&ann)) {
            caller.call("Append", json!({"id": id, "at": "2031-01-01T00:00:00Z", "x": 2})).await.ok();
            let item = stored(&mut sidecar, id).await;
            assert_eq!(item["times"]["L"], json!([old[0], old[1], {"S": "2031-01-01T00:00:00.000000Z"}]), "{id}");
            assert_eq!(item["copies"]["L"], json!(old), "{id}");
            assert_eq!(item["fs"]["L"], json!([{"N": "2"}, {"N": TENTH}]), "{id}");
        }
    }

    async fn removing_an_element_leaves_the_others_as_they_were_spelt(backend) {
        let schema = meters().rpc("Shift", "string id = 1;", "Meter", &updating(r#"apply: "REMOVE times[0]""#));
        let time = json!({"S": "2030-01-01T00:00:00.123456789Z"});
        let (mut sidecar, ann) = over(&schema, backend, json!({"times": {"L": [time, time]}})).await;
        for (id, caller) in ["0", "1"].into_iter().zip(plain_and_keyed(&ann)) {
            caller.call("Shift", json!({"id": id})).await.ok();
            assert_eq!(stored(&mut sidecar, id).await["times"]["L"], json!([time]), "{id}");
        }
    }

    async fn a_sum_of_doubles_is_the_same_with_an_idempotency_key_or_a_cap(backend) {
        // A counter is exact. A double that the condition tests is rounded after each sum.
        let cases = [
            ("Add", r#"apply: "ADD f :x""#, "", 3.3e-15),
            ("Capped", r#"apply: "ADD f :x""#, "max_write_units: 100", 3.3e-15),
            ("Sum", r#"apply: "SET f = f + :x""#, "", 3.3e-15),
            ("Tested", r#"apply: "ADD f :x" condition: "f >= 0""#, "", 0.0),
        ];
        let schema = cases.iter().fold(meters(), |schema, (method, options, cap, _)| {
            schema.rpc(
                method,
                "string id = 1; double x = 2;",
                "Meter",
                &(updating(&format!("upsert: true {options} ")) + cap),
            )
        });
        let (_sidecar, ann) = schema.serve(backend).await;
        for (method, _, _, expected) in cases {
            assert_eq!(
                [remainder(&ann, method, false).await, remainder(&ann, method, true).await],
                [expected; 2],
                "{method}"
            );
        }
    }

    async fn a_float_with_further_digits_is_seen_as_it_is_read_in_a_field_a_list_or_a_set(backend) {
        let tests = [
            "f = :x",
            "f IN (:x, 7)",
            "f <= :x",
            "contains(fs, :x)",
            "fs[0] = :x",
            "contains(members, :x)",
            "contains(singles, :x)",
        ];
        let mut schema = meters();
        for (at, test) in tests.iter().enumerate() {
            let query = format!(r#"query: {{ entity: "Meter" filter: "{test}" }}"#);
            let update = updating(&format!(r#"condition: "{test}" apply: "ADD hits 1""#));
            schema = schema.rpc(&format!("Find{at}"), "double x = 1;", "repeated Meter items = 1;", &query);
            schema = schema.rpc(&format!("Hit{at}"), "string id = 1; double x = 2;", EMPTY, &update);
        }
        let list = json!({"L": [{"N": TENTH}]});
        let attributes = json!({"f": {"N": TENTH}, "fs": list, "singles": list, "members": {"NS": [TENTH]}});
        let (_sidecar, ann) = over(&schema, backend, attributes).await;
        for (at, test) in tests.iter().enumerate() {
            for (x, found, outcome) in [(0.1, 2, "OK"), (0.05, 0, "CONDITION_FAILED")] {
                assert_eq!(listed(&ann, &format!("Find{at}"), json!({"x": x}), "id").await.len(), found, "{test}");
                for caller in plain_and_keyed(&ann) {
                    assert_eq!(
                        caller.call(&format!("Hit{at}"), json!({"id": "0", "x": x})).await.outcome(),
                        outcome,
                        "{test}"
                    );
                }
            }
        }
    }
}
