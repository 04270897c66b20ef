//! Create, put, update and delete: masks, etags and conditions.

use leadkey_tests::{Backend, Caller, Reply, Setup, on_each_backend};
use serde_json::{Value, json};

use super::{assert_blames, assert_has, serve, serve_over, start, stored, winners};

/// Calls a method with the document `1`.
pub async fn write(caller: &Caller, method: &str, mut doc: Value) -> Reply {
    doc["id"] = "1".into();
    caller.call(method, json!({"doc": doc})).await
}

pub async fn masked(caller: &Caller, mask: &str, mut doc: Value) -> Reply {
    doc["id"] = "1".into();
    caller.call("Update", json!({"doc": doc, "update_mask": mask})).await
}

pub async fn get(caller: &Caller) -> Value {
    caller.call("Get", json!({"id": "1"})).await.ok()
}

/// The document `1` as other code would store it.
pub fn legacy_doc(mut attributes: Value) -> Value {
    (attributes["PK"], attributes["SK"]) = (json!({"S": "T#acme"}), json!({"S": "DOC#1"}));
    attributes.as_object_mut().unwrap().entry("type").or_insert(json!({"S": "Doc"}));
    json!([attributes])
}

on_each_backend! {
    async fn create_never_overwrites_and_update_and_delete_never_create(backend) {
        let (mut sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Update", json!({"name": "a"})).await.refused("NOT_FOUND");
        ann.call("Count", json!({"id": "1", "by": 1})).await.refused("NOT_FOUND");
        ann.call("Delete", json!({"id": "1"})).await.refused("NOT_FOUND");
        assert!(sidecar.items("app").await.is_empty());

        assert_eq!(winners((0..5).map(|_| write(&ann, "Create", json!({"name": "a"}))), &["ALREADY_EXISTS"]).await, 1);
        let doc = get(&ann).await;
        assert_eq!(ann.call("Delete", json!({"id": "1"})).await.ok(), doc);
        assert!(sidecar.items("app").await.is_empty());
    }

    async fn without_a_mask_only_populated_fields_change_and_put_replaces_the_rest(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Put", json!({"name": "a", "count": 2, "log": ["x"], "address": {"street": "s", "city": "c"}}))
            .await
            .ok();
        let updated = write(&ann, "Update", json!({"log": ["y"], "address": {"city": "d"}})).await.ok();
        assert_has(&updated, json!({"name": "a", "count": 2, "log": ["y"], "address": {"street": "s", "city": "d"}}));
        assert_has(&ann.call("Rename", json!({"id": "1", "name": "b"})).await.ok(), json!({"name": "b", "count": 2}));
        let replaced = write(&ann, "Put", json!({"count": 3})).await.ok();
        assert_has(&replaced, json!({"name": null, "count": 3, "log": null, "address": null}));
        assert_eq!(get(&ann).await, replaced);
    }

    async fn a_mask_sets_and_clears_exactly_its_paths(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let extra = json!({"k": {"a": "1", "b": "2"}});
        let doc = json!({"name": "a", "count": 2, "owner": "ann", "totals": {"x": 1, "y": 2}, "extra": extra});
        write(&ann, "Create", doc).await.ok();
        let updated =
            masked(&ann, "count,address.street", json!({"name": "no", "address": {"street": "s", "city": "no"}})).await;
        assert_has(&updated.ok(), json!({"name": "a", "count": null, "address": {"street": "s"}}));
        let updated =
            masked(&ann, "totals.x,totals.z,extra.k.a", json!({"totals": {"z": 3}, "extra": {"k": {"a": "9"}}})).await;
        assert_has(&updated.ok(), json!({"totals": {"y": 2, "z": 3}, "extra": {"k": {"a": "9", "b": "2"}}}));
        let updated = masked(&ann, "address,address.city", json!({"address": {"city": "c"}})).await;
        assert_has(&updated.ok(), json!({"address": {"city": "c"}}));
        for path in ["nmae", "address.nowhere", "count.x", "log.a"] {
            assert_blames(&masked(&ann, path, json!({})).await, path.split('.').next().unwrap());
        }
        let all = ann.call_encoded("Update", [&b"\x0a\x06\x0a\x011\x12\x01z"[..], b"\x12\x03\x0a\x01*"].concat()).await;
        assert_has(&all.ok(), json!({"name": "z", "address": null, "totals": null, "extra": null, "owner": "ann"}));
    }

    async fn setting_one_member_of_a_oneof_removes_the_other(backend) {
        let (mut sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Create", json!({"phone": "1"})).await.ok();
        assert_has(&write(&ann, "Update", json!({"email": "a"})).await.ok(), json!({"email": "a", "phone": null}));
        assert_has(&stored(&mut sidecar, "DOC#1").await, json!({"email": {"S": "a"}, "phone": null}));
    }

    async fn an_upsert_creates_a_whole_item_and_then_updates_it(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Upsert", json!({"name": "a", "owner": "ann"})).await.ok();
        write(&ann, "Upsert", json!({"count": 2})).await.ok();
        assert_has(&get(&ann).await, json!({"id": "1", "name": "a", "count": 2, "owner": "ann"}));
        assert_eq!(winners((0..6).map(|_| ann.call("CountOrStart", json!({"id": "2", "by": 1}))), &[]).await, 6);
        assert_eq!(ann.call("Get", json!({"id": "2"})).await.ok()["count"], 6);
    }

    async fn an_immutable_field_may_be_sent_back_but_never_changed(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Create", json!({"owner": "ann"})).await.ok();
        for method in ["Update", "Upsert", "Put"] {
            write(&ann, method, json!({"owner": "ann", "name": method})).await.ok();
            assert_blames(&write(&ann, method, json!({"owner": "bob"})).await, "owner");
        }
        assert_blames(&masked(&ann, "owner", json!({})).await, "owner");
        assert_eq!(write(&ann, "Put", json!({})).await.ok()["owner"], "ann");
    }

    async fn a_supplied_etag_guards_every_kind_of_write(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let stale = write(&ann, "Create", json!({})).await.ok()["etag"].clone();
        let racers = (1..=5).map(|count| write(&ann, "Update", json!({"count": count, "etag": stale})));
        assert_eq!(winners(racers, &["STALE_ETAG"]).await, 1);
        for method in ["Put", "Upsert"] {
            write(&ann, method, json!({"etag": stale})).await.refused("STALE_ETAG");
        }
        masked(&ann, "name", json!({"etag": stale})).await.refused("STALE_ETAG");
        ann.call("Delete", json!({"id": "1", "etag": stale})).await.refused("STALE_ETAG");
        let etag = get(&ann).await["etag"].clone();
        ann.call("Delete", json!({"id": "1", "etag": etag})).await.ok();
        for method in ["Put", "Upsert"] {
            write(&ann, method, json!({"etag": etag})).await.refused("NOT_FOUND");
        }
    }

    async fn a_recreated_item_refuses_the_etag_of_its_earlier_life(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let first = write(&ann, "Create", json!({})).await.ok();
        ann.call("Delete", json!({"id": "1"})).await.ok();
        write(&ann, "Create", first.clone()).await.ok();
        write(&ann, "Update", first).await.refused("STALE_ETAG");
    }

    async fn an_item_without_an_etag_reads_with_one_that_holds_until_it_is_written(backend) {
        let (_sidecar, ann) = serve_over(backend, "writes", legacy_doc(json!({}))).await;
        let placeholder = get(&ann).await["etag"].clone();
        assert_ne!(write(&ann, "Update", json!({"name": "a", "etag": placeholder})).await.ok()["etag"], placeholder);
        write(&ann, "Update", json!({"name": "b", "etag": placeholder})).await.refused("STALE_ETAG");
    }

    async fn failures_rank_not_found_then_stale_etag_then_the_condition(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let delete = async |etag: &str| ann.call("DeleteIfEmpty", json!({"id": "1", "etag": etag})).await;
        delete("stale").await.refused("NOT_FOUND");
        let doc = write(&ann, "Create", json!({"count": 1})).await.ok();
        delete("stale").await.refused("STALE_ETAG");
        assert_eq!(delete(doc["etag"].as_str().unwrap()).await.refused("NOT_EMPTY").code, "FAILED_PRECONDITION");
    }

    async fn an_item_with_another_marker_is_neither_read_nor_written_over(backend) {
        let other = legacy_doc(json!({"type": {"S": "Other"}}));
        let (mut sidecar, ann) = serve_over(backend, "writes", other.clone()).await;
        for method in ["Get", "Delete", "Count"] {
            ann.call(method, json!({"id": "1"})).await.refused("NOT_FOUND");
        }
        for method in ["Create", "Put", "Upsert"] {
            write(&ann, method, json!({"name": "a"})).await.refused("ALREADY_EXISTS");
        }
        assert_eq!(json!(sidecar.items("app").await), other);
    }

    async fn validate_only_gives_the_outcome_and_writes_nothing(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let trial = |doc: Value| json!({"doc": doc, "validate_only": true});
        assert_eq!(ann.call("Create", trial(json!({"id": "1", "name": "a"}))).await.ok()["name"], "a");
        ann.call("Update", trial(json!({"id": "1", "name": "a"}))).await.refused("NOT_FOUND");
        ann.call("Create", trial(json!({"id": "1", "name": "a".repeat(410_000)}))).await.refused("BAD_REQUEST");
        let doc = write(&ann, "Create", json!({"count": 1})).await.ok();
        ann.call("Create", trial(json!({"id": "1"}))).await.refused("ALREADY_EXISTS");
        ann.call("Update", trial(json!({"id": "1", "etag": "stale"}))).await.refused("STALE_ETAG");
        assert_has(
            &ann.call("Update", trial(json!({"id": "1", "name": "b"}))).await.ok(),
            json!({"name": "b", "count": 1}),
        );
        ann.call("Delete", json!({"id": "1", "validate_only": true})).await.ok();
        assert_eq!(get(&ann).await, doc);
    }

    async fn an_item_that_would_pass_400_kb_is_refused_and_left_as_it_was(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let doc = write(&ann, "Create", json!({"name": "a".repeat(300_000)})).await.ok();
        ann.call("Append", json!({"id": "1", "words": ["b".repeat(120_000)]})).await.refused("BAD_REQUEST");
        assert_eq!(get(&ann).await, doc);
    }

    async fn a_large_nested_value_can_be_edited(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        // moto counts an attribute twice while replacing it.
        let street = "s".repeat(if backend == Backend::Moto { 100_000 } else { 380_000 });
        write(&ann, "Create", json!({"address": {"street": street}})).await.ok();
        masked(&ann, "address.city", json!({"address": {"city": "c"}})).await.ok();
        write(&ann.with_idempotency_key("k"), "Update", json!({"address": {"floor": 1}})).await.ok();
        assert_has(&get(&ann).await["address"], json!({"city": "c", "floor": 1}));
    }

    async fn an_entity_of_hundreds_of_fields_can_be_written_back(backend) {
        // moto's parser runs out of stack on long expressions.
        let count = if backend == Backend::Moto { 30 } else { 240 };
        let field = |n: usize| format!("{} f{n} = {n};", ["string", "repeated string", "int32"][n % 3]);
        let schema = format!(
            r#"syntax = "proto3"; import "leadkey/v1/options.proto";
            option (leadkey.v1.table) = {{ name: "app" partition_key: "PK" }};
            service S {{ rpc Put(Wide) returns (Wide) {{
                option (leadkey.v1.pattern) = {{ put: {{ entity: "Wide" }} }}; }} }}
            message Wide {{ option (leadkey.v1.entity) = {{ key: {{ partition: "{{$tenant}}" }} }}; {} }}"#,
            String::from_iter((1..=count).map(field))
        );
        let (_sidecar, ann) = start(Setup::new(backend).schema(&schema)).await;
        let full =
            Value::from_iter((1..=count).map(|n: usize| (format!("f{n}"), json!(["a", ["a"], 1])[n % 3].clone())));
        for wide in [json!({}), json!({"f2": 1}), full.clone(), full, json!({})] {
            assert_eq!(ann.call("Put", wide.clone()).await.ok(), wide);
        }
    }
}
