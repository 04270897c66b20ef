//! Writes whose replies are lost, and callers who try again.

use leadkey_tests::{Backend, Fault, Gate, on_each_backend};
use serde_json::json;

use super::transactions::{balance, bank, transfer};
use super::writes::{get, write};
use super::{listed, serve, winners};

on_each_backend! {
    async fn a_repeat_returns_the_first_response_and_outranks_a_failed_condition(backend) {
        let (sidecar, ann) = bank(backend).await;
        let keyed = ann.with_idempotency_key("k");
        let first = transfer(&keyed, "b", 100).await.ok();
        assert_eq!(transfer(&keyed, "b", 100).await.ok(), first);
        transfer(&keyed, "b", 1).await.refused("IDEMPOTENCY_KEY_REUSED");
        transfer(&sidecar.user("acme", "bob").with_idempotency_key("k"), "b", 100).await.refused("NO_FUNDS");

        // The key is its method's own.
        let deposits = (0..5).map(|_| keyed.call("Deposit", json!({"id": "a", "amount": 5})));
        assert!(winners(deposits, &["CONFLICT"]).await > 0);
        assert_eq!([balance(&ann, "a").await, balance(&ann, "b").await], [5, 101]);
    }

    async fn a_repeat_of_any_kind_of_write_succeeds_without_writing(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let keyed = ann.with_idempotency_key("k");
        let note = keyed.call("CreateNote", json!({"note": {}})).await.ok();
        // Too large for a receipt. moto counts an attribute twice while replacing it.
        let name = "a".repeat(if backend == Backend::Moto { 100_000 } else { 400_000 });
        let writes = [
            ("CreateNote", json!({"note": {}})),
            ("Create", json!({"doc": {"id": "1"}})),
            ("Put", json!({"doc": {"id": "1", "name": name}})),
            ("Append", json!({"id": "1", "words": ["a"]})),
            ("Delete", json!({"id": "1"})),
        ];
        for (method, request) in writes {
            let first = keyed.call(method, request.clone()).await.ok();
            let again = keyed.call(method, request).await.ok();
            // What is gone cannot be read afresh, and shows its key alone.
            assert!(again == first || (method == "Delete" && again["id"] == "1"), "{method}");
        }
        assert_eq!(listed(&ann, "ListNotes", json!({}), "id").await, [note["id"].as_str().unwrap()]);
    }

    async fn a_refused_or_trial_write_does_not_use_up_its_key(backend) {
        let (_sidecar, ann) = bank(backend).await;
        let keyed = ann.with_idempotency_key("k");
        keyed.call("Transfer", json!({"from": "a", "to": "b", "amount": 1, "validate_only": true})).await.ok();
        transfer(&keyed, "b", 101).await.refused("NO_FUNDS");
        transfer(&keyed, "b", 1).await.ok();
        assert_eq!(balance(&ann, "a").await, 99);
    }
}

#[tokio::test]
async fn a_conditional_write_whose_reply_is_lost_recognises_its_own_attempt() {
    let (sidecar, ann) = serve(Backend::Proxied, "writes").await;
    sidecar.proxy().next(1, "write", Fault::LostReply);
    let created = write(&ann, "Create", json!({})).await.ok();
    sidecar.proxy().next(1, "write", Fault::LostReply);
    let updated = write(&ann, "Update", json!({"name": "a", "etag": created["etag"]})).await.ok();
    assert_eq!(get(&ann).await, updated);
}

#[tokio::test]
async fn an_increment_whose_reply_is_lost_is_never_applied_twice() {
    let (sidecar, ann) = bank(Backend::Proxied).await;
    let deposit = json!({"id": "a", "amount": 1});
    sidecar.proxy().next(1, "write", Fault::LostReply);
    assert!(["OK", "OUTCOME_UNKNOWN"].contains(&ann.call("Deposit", deposit.clone()).await.outcome()));
    assert_eq!(balance(&ann, "a").await, 101);

    sidecar.proxy().next(2, "write", Fault::LostReply);
    assert_eq!(ann.with_idempotency_key("k").call("Deposit", deposit).await.ok()["balance"], "102");
    assert_eq!(balance(&ann, "a").await, 102);
}

#[tokio::test]
async fn a_write_that_may_yet_land_is_unknown_whatever_later_attempts_say() {
    let (sidecar, ann) = bank(Backend::Proxied).await;
    let (proxy, gate, keyed) = (sidecar.proxy(), Gate::closed(), ann.with_idempotency_key("k"));
    proxy.next(1, "write", Fault::LateWrite(gate.clone()));
    proxy.always("write", Fault::Throttle);
    transfer(&keyed, "b", 10).await.refused("OUTCOME_UNKNOWN");
    proxy.heal();
    gate.open().await;
    let replica = sidecar.another().await;
    let repeat = transfer(&replica.user("acme", "ann").with_idempotency_key("k"), "b", 10).await.ok();
    assert_eq!(repeat["source"]["balance"], "90");
    assert_eq!(balance(&ann, "a").await, 90);
}

#[tokio::test]
async fn writes_that_were_certainly_not_applied_are_retried() {
    let (sidecar, ann) = bank(Backend::Proxied).await;
    for fault in [Fault::Throttle, Fault::Conflict] {
        sidecar.proxy().next(2, "write", fault.clone());
        ann.call("Deposit", json!({"id": "b", "amount": 1})).await.ok();
        sidecar.proxy().next(2, "write", fault);
        transfer(&ann, "b", 1).await.ok();
    }
    assert_eq!(balance(&ann, "b").await, 5);
}
