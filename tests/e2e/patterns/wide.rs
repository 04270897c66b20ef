//! Entities with more fields than one condition can hold.

use leadkey_tests::{Backend, on_each_backend};
use serde_json::{Value, json};

use super::sketch::{Sketch, plain_and_keyed};

const ETAG: &str = "string etag = 2 [(leadkey.v1.field).role = ETAG];";

fn rows(width: usize, guard: &str) -> Sketch {
    let fields = String::from_iter((0..width).map(|at| format!("string f{at} = {};\n", at + 3)));
    let key = r#"option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#{id}" sort: "ROW" } };"#;
    let (request, update) = ("string id = 1; string f0 = 2;", r#"update: { entity: "Row" }"#);
    Sketch::of(&format!("message Row {{ {key} string id = 1; {guard} {fields} }}"))
        .rpc("Create", "Row", "Row", r#"create: { entity: "Row" }"#)
        .rpc("Get", "string id = 1;", "Row", r#"get: { entity: "Row" }"#)
        .rpc("Set", request, "Row", update)
        .rpc("Transact", request, "Row", &format!("transact: {{ step: {{ {update} }} }}"))
        .rpc("Update", "Row row = 1; google.protobuf.FieldMask update_mask = 2;", "Row", update)
        .rpc("Delete", "string id = 1;", "Row", r#"delete: { entity: "Row" }"#)
}

async fn assert_one_field_can_be_written(backend: Backend, width: usize) {
    for guard in ["", ETAG] {
        let (_sidecar, ann) = rows(width, guard).serve(backend).await;
        // An absent attribute makes a longer condition than a present one.
        for filled in [width, 2] {
            let (id, key) = (filled.to_string(), json!({"id": filled.to_string()}));
            let mut row = Value::from_iter((0..filled).map(|at| (format!("f{at}"), "old")));
            row["id"] = id.clone().into();
            ann.call("Create", row).await.ok();
            for method in ["Set", "Transact", "Update"] {
                for (number, caller) in plain_and_keyed(&ann).iter().enumerate() {
                    let new = json!({"id": id, "f0": format!("{method}{number}")});
                    let request =
                        if method == "Update" { json!({"row": new, "update_mask": "f0"}) } else { new.clone() };
                    let written = caller.call(method, request).await.ok();
                    assert_eq!((&written["f0"], &written["f1"]), (&new["f0"], &json!("old")));
                    assert_eq!(written, ann.call("Get", key.clone()).await.ok());
                }
            }
            let last = ann.call("Get", key.clone()).await.ok();
            assert_eq!(ann.with_idempotency_key(&id).call("Delete", key).await.ok(), last);
        }
    }
}

on_each_backend! {
    async fn one_field_of_136_can_be_written_with_an_idempotency_key(backend) {
        assert_one_field_can_be_written(backend, 136).await;
    }

    async fn one_field_of_300_can_be_written_with_an_idempotency_key(backend) {
        assert_one_field_can_be_written(backend, 300).await;
    }

    async fn one_field_of_600_can_be_written_with_an_idempotency_key(backend) {
        assert_one_field_can_be_written(backend, 600).await;
    }
}
