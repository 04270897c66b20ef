//! `apply`: counters, lists and sets.

use leadkey_tests::on_each_backend;
use serde_json::json;

use super::writes::{get, legacy_doc, write};
use super::{assert_blames, assert_has, serve, serve_over, stored, winners};

on_each_backend! {
    async fn concurrent_increments_all_count_and_none_overflows(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Create", json!({})).await.ok();
        assert_eq!(winners((0..20).map(|_| ann.call("Count", json!({"id": "1", "by": 2}))), &[]).await, 20);
        assert_blames(&ann.call("Count", json!({"id": "1", "by": i32::MAX})).await, "count");
        assert_eq!(get(&ann).await["count"], 40);
    }

    async fn a_number_stored_as_text_compares_and_adds_as_a_number(backend) {
        let (mut sidecar, ann) = serve_over(backend, "writes", legacy_doc(json!({"legacy": {"S": "9"}}))).await;
        let added = winners((0..5).map(|_| ann.call("CountAsText", json!({"id": "1", "by": 1}))), &["CONFLICT"]).await;
        assert!(added > 0);
        assert_eq!(stored(&mut sidecar, "DOC#1").await["legacy"], json!({"S": (9 + added).to_string()}));
        ann.call("CountAsText", json!({"id": "1", "by": 100})).await.ok();
        ann.call("CountAsText", json!({"id": "1", "by": 1})).await.refused("CONDITION_FAILED");
    }

    async fn decimal_sums_are_exact_or_refused(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Create", json!({"balance": "0.1"})).await.ok();
        let pay = async |amount: &str| ann.call("Pay", json!({"id": "1", "amount": amount})).await;
        assert_eq!(pay("0.2").await.ok()["balance"], "0.3");
        assert_eq!(pay("9007199254740993").await.ok()["balance"], "9007199254740993.3");
        assert_blames(&pay("a lot").await, "amount");
        assert_blames(&pay("").await, "amount");
    }

    async fn a_nested_counter_starts_its_missing_parents(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Create", json!({})).await.ok();
        ann.call("CountInMap", json!({"id": "1", "by": 2})).await.ok();
        let doc = ann.call("CountInMap", json!({"id": "1", "by": 3})).await.ok();
        assert_has(&doc, json!({"totals": {"all": 5}, "address": {"floor": 5}}));
    }

    async fn lists_grow_at_either_end_and_lose_elements_by_position(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Create", json!({})).await.ok();
        ann.call("Pop", json!({"id": "1"})).await.refused("CONDITION_FAILED");
        for (method, words) in [("Append", json!(["b", "c"])), ("Append", json!([])), ("Prepend", json!(["a"]))] {
            ann.call(method, json!({"id": "1", "words": words})).await.ok();
        }
        assert_has(&ann.call("Pop", json!({"id": "1"})).await.ok(), json!({"name": "start", "log": ["a", "b", "c"]}));
    }

    async fn an_empty_set_is_left_out_and_can_be_added_to(backend) {
        let (mut sidecar, ann) = serve_over(backend, "writes", legacy_doc(json!({"tags": {"NULL": true}}))).await;
        let change = async |method, words: &[&str]| {
            ann.call(method, json!({"id": "1", "words": words})).await.ok()["tags"].clone()
        };
        assert_eq!(change("Tag", &["b", "a", "b"]).await, json!(["a", "b"]));
        assert_eq!(change("Tag", &[]).await, json!(["a", "b"]));
        assert_eq!(change("Untag", &["a", "z"]).await, json!(["b"]));
        assert_eq!(change("Untag", &["b"]).await, json!(null));
        assert_has(&stored(&mut sidecar, "DOC#1").await, json!({"tags": null}));
        assert_eq!(change("Untag", &["b"]).await, json!(null));
        assert_eq!(change("Tag", &["c"]).await, json!(["c"]));
    }

    async fn clauses_read_the_item_as_it_was_and_a_missing_operand_refuses_the_call(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        write(&ann, "Create", json!({"count": 1, "legacy": 2})).await.ok();
        assert_has(&ann.call("Swap", json!({"id": "1"})).await.ok(), json!({"count": 2, "legacy": "1"}));
        for fallback in ["first", "second"] {
            assert_eq!(ann.call("NameOnce", json!({"id": "1", "fallback": fallback})).await.ok()["name"], "first");
        }
        assert_blames(&ann.call("SetCount", json!({"id": "1"})).await, "`to`");
        assert_has(&ann.call("SetCount", json!({"id": "1", "to": 0})).await.ok(), json!({"count": null}));
    }
}
