//! Who may write a field that only some may read.

use leadkey_tests::on_each_backend;
use serde_json::json;

use super::assert_has;
use super::sketch::Sketch;

/// People whose `salary`, and whose desk's `code`, have these options.
fn staff(options: &str) -> Sketch {
    Sketch::of(&format!(
        r#"message Person {{
          option (leadkey.v1.entity) = {{ key: {{ partition: "T#{{$tenant}}#{{id}}" sort: "PERSON" }} }};
          message Desk {{ string room = 1; string code = 2 [(leadkey.v1.field) = {{ {options} }}]; }}
          string id = 1;
          string name = 2;
          string salary = 3 [(leadkey.v1.field) = {{ {options} }}];
          Desk desk = 4;
        }}"#
    ))
    .rpc("Get", "string id = 1;", "Person", r#"get: { entity: "Person" }"#)
    .rpc("Create", "Person", "Person", r#"create: { entity: "Person" }"#)
    .rpc("Put", "Person", "Person", r#"put: { entity: "Person" }"#)
    .rpc("Update", "Person", "Person", r#"update: { entity: "Person" }"#)
    .rpc(
        "Pay",
        "string id = 1; string amount = 2;",
        "Person",
        r#"update: { entity: "Person" apply: "SET salary = :amount" }"#,
    )
}

on_each_backend! {
    async fn a_field_with_read_scopes_alone_needs_them_to_be_written(backend) {
        let (sidecar, hr) = staff(r#"read_scopes: "hr""#).serve(backend).await;
        let bob = sidecar.user_with_scopes("acme", "bob", &[]);
        let person = json!({"id": "p", "salary": "1", "desk": {"code": "1"}});
        hr.call("Create", person.clone()).await.ok();
        for (method, id) in [("Create", "q"), ("Put", "p"), ("Update", "p")] {
            bob.call(method, json!({"id": id, "salary": "2"})).await.refused("NOT_ALLOWED");
            bob.call(method, json!({"id": id, "desk": {"code": "2"}})).await.refused("NOT_ALLOWED");
        }
        bob.call("Pay", json!({"id": "p", "amount": "2"})).await.refused("NOT_ALLOWED");
        bob.call("Put", json!({"id": "p", "name": "Pat"})).await.ok();
        assert_has(&hr.call("Get", json!({"id": "p"})).await.ok(), person);
        assert_eq!(hr.call("Pay", json!({"id": "p", "amount": "3"})).await.ok()["salary"], "3");
    }

    async fn a_mask_needs_the_scopes_of_its_fields_even_where_it_creates_the_item(backend) {
        let request = "Person person = 1; google.protobuf.FieldMask update_mask = 2;";
        let upsert = r#"update: { entity: "Person" upsert: true }"#;
        let (sidecar, hr) = staff(r#"read_scopes: "hr""#).rpc("Upsert", request, "Person", upsert).serve(backend).await;
        let request = json!({"person": {"id": "p"}, "update_mask": "salary"});
        sidecar.user_with_scopes("acme", "bob", &[]).call("Upsert", request.clone()).await.refused("NOT_ALLOWED");
        hr.call("Upsert", request).await.ok();
    }

    async fn anyone_writes_or_write_scopes_let_a_caller_set_what_they_cannot_read(backend) {
        for (options, scopes) in [("anyone_writes: true", &[][..]), (r#"write_scopes: "pay""#, &["pay"])] {
            let (sidecar, hr) = staff(&format!(r#"read_scopes: "hr" {options}"#)).serve(backend).await;
            let bob = sidecar.user_with_scopes("acme", "bob", scopes);
            for method in ["Create", "Put", "Update"] {
                let person = json!({"id": "p", "salary": method, "desk": {"room": "1", "code": method}});
                assert_eq!(bob.call(method, person.clone()).await.ok(), json!({"id": "p", "desk": {"room": "1"}}));
                assert_eq!(hr.call("Get", json!({"id": "p"})).await.ok(), person);
            }
            bob.call("Pay", json!({"id": "p", "amount": "2"})).await.ok();
            bob.call("Put", json!({"id": "p", "name": "Pat"})).await.ok();
            assert_eq!(hr.call("Get", json!({"id": "p"})).await.ok()["salary"], "2");
        }
    }
}

#[test]
fn anyone_writes_does_not_load_where_it_would_have_no_effect() {
    staff("anyone_writes: true").refusal(&["anyone_writes"]);
    staff(r#"read_scopes: "hr" write_scopes: "pay" anyone_writes: true"#).refusal(&["anyone_writes"]);
}
