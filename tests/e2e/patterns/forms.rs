//! Expressions and writes go by the value that a reader sees, whatever its stored form.

use leadkey_tests::on_each_backend;
use serde_json::{Value, json};

use super::{assert_blames, assert_has, call_each, serve, serve_over, stored};

fn item(id: &str, mut attributes: Value) -> Value {
    (attributes["PK"], attributes["SK"], attributes["id"]) =
        (json!({"S": "T#acme"}), json!({"S": id}), json!({"S": id}));
    attributes
}

on_each_backend! {
    async fn a_null_member_of_a_oneof_neither_hides_nor_replaces_the_real_one(backend) {
        let none = json!({"NULL": true});
        let a = item("a", json!({"iban": {"S": "DE89"}, "card": none, "other": none, "extra": {"M": {"a": none}}}));
        let (mut sidecar, ann) = serve_over(backend, "forms", json!([a])).await;
        let read = json!({"id": "a", "iban": "DE89", "extra": {"a": null}});
        assert_eq!(ann.call("Tidy", json!({"id": "a"})).await.ok(), read);
        assert_eq!(stored(&mut sidecar, "a").await, a);
        assert_eq!(ann.call("Put", read.clone()).await.ok(), read);
    }

    async fn setting_one_of_two_stored_members_to_its_own_value_removes_the_other(backend) {
        let card = json!({"M": {"person": {"S": "ann"}, "firm": {"S": "acme"}}});
        let items = json!([item("a", json!({"iban": {"S": "DE89"}, "card": card})), item("b", json!({"card": card}))]);
        let (_sidecar, ann) = serve_over(backend, "forms", items).await;
        for doc in [json!({"id": "a", "iban": "DE89", "balance": 1.5}), json!({"id": "b", "card": {"person": "ann"}})] {
            assert_eq!(ann.call("Update", doc.clone()).await.ok(), doc);
        }
    }

    async fn free_form_data_of_another_shape_is_no_damage(backend) {
        let (_sidecar, ann) = serve(backend, "forms").await;
        let doc = ann.call("Put", json!({"id": "a", "extra": {"a": "text"}})).await.ok();
        assert_eq!(ann.call("Tidy", json!({"id": "a"})).await.ok(), doc);
        assert_blames(&ann.call("Mark", json!({"id": "a"})).await, "extra.a.b");
    }

    async fn a_float_compares_as_it_reads(backend) {
        let a = item("a", json!({"balance": {"N": "1000"}, "share": {"N": "0.33333333333333333333"}}));
        let (_sidecar, ann) = serve_over(backend, "forms", json!([a])).await;
        // The first sum reads as more than it is, and the second as less.
        for amounts in [&[1.0 / 3.0][..], &[1000.0, 2.0 / 3.0]] {
            call_each(&ann, "Deposit", amounts.iter().map(|amount| json!({"id": "a", "amount": amount})).collect()).await;
            let read = ann.call("Get", json!({"id": "a"})).await.ok();
            let all = json!({"id": "a", "amount": read["balance"], "part": read["share"]});
            assert_has(&ann.call("Withdraw", all).await.ok(), json!({"balance": null}));
        }
    }

    async fn a_float_keeps_additions_that_are_each_too_small_to_show(backend) {
        let (_sidecar, ann) = serve(backend, "forms").await;
        ann.call("Put", json!({"id": "a", "balance": 1e17, "share": 1e8})).await.ok();
        call_each(&ann, "Grow", json!(vec![json!({"id": "a", "amount": 2, "part": 1}); 8])).await;
        let read = ann.call("Get", json!({"id": "a"})).await.ok();
        assert!(read["balance"].as_f64() > Some(1e17) && read["share"].as_f64() > Some(1e8), "{read}");
    }

    async fn a_sum_in_an_index_key_is_found_by_the_value_that_it_reads_as(backend) {
        let (_sidecar, ann) = serve(backend, "forms").await;
        ann.call("Award", json!({"id": "a", "points": 1000})).await.ok();
        let player = ann.call("Award", json!({"id": "a", "points": 1.0 / 3.0})).await.ok();
        assert_eq!(ann.call("WithScore", json!({"score": player["score"]})).await.ok(), player);
    }

    async fn an_expiry_that_falls_back_to_no_time_is_never(backend) {
        let (_sidecar, ann) = serve(backend, "forms").await;
        let zero = json!({"id": "c", "expiry": "1970-01-01T00:00:00Z", "seen": "2001-01-01T00:00:00Z"});
        call_each(&ann, "Put", json!([{"id": "lead"}, {"id": "a"}, {"id": "b"}, zero])).await;
        for (method, id) in [("Extend", "a"), ("Follow", "b"), ("Extend", "c")] {
            ann.call(method, json!({"id": id})).await.ok();
            assert_has(&ann.call("Get", json!({"id": id})).await.ok(), json!({"expiry": null}));
        }
    }
}
