//! Several steps, all or nothing.

use leadkey_tests::{Backend, Caller, Fault, Gate, Reply, Sidecar, on_each_backend};
use serde_json::json;

use super::{assert_has, listed, serve, winners};

/// The accounts `a`, with 100, and `b`, with 1.
pub async fn bank(backend: Backend) -> (Sidecar, Caller) {
    let (sidecar, ann) = serve(backend, "steps").await;
    ann.call("OpenAll", json!({"accounts": [{"id": "a", "balance": 100}, {"id": "b", "balance": 1}]})).await.ok();
    (sidecar, ann)
}

pub async fn transfer(caller: &Caller, to: &str, amount: i64) -> Reply {
    caller.call("Transfer", json!({"from": "a", "to": to, "amount": amount})).await
}

pub async fn balance(caller: &Caller, id: &str) -> i64 {
    caller.call("Get", json!({"id": id})).await.ok()["balance"].as_str().map_or(0, |balance| balance.parse().unwrap())
}

on_each_backend! {
    async fn a_transaction_spans_tables_and_returns_each_step_as_it_was_stored(backend) {
        let (_sidecar, ann) = bank(backend).await;
        let response = transfer(&ann, "b", 30).await.ok();
        assert_has(&response["entry"], json!({"account": "a", "amount": "30", "balance_after": "70"}));
        assert_eq!(response["source"], ann.call("Get", json!({"id": "a"})).await.ok());
        assert_eq!(response["target"], ann.call("Get", json!({"id": "b"})).await.ok());
        assert_eq!(response["target"]["balance"], "31");
        assert_eq!(ann.call("ListEntries", json!({"account": "a"})).await.ok()["items"], json!([response["entry"]]));
    }

    async fn a_failed_step_writes_nothing_and_gives_its_own_reason(backend) {
        let (_sidecar, ann) = bank(backend).await;
        assert_eq!(transfer(&ann, "b", 101).await.refused("NO_FUNDS").info["step"], "source");
        transfer(&ann, "nobody", 1).await.refused("NOT_FOUND");
        transfer(&ann, "nobody", 101).await.refused("NOT_FOUND");
        transfer(&ann, "a", 1).await.refused("BAD_REQUEST");
        let trial = json!({"from": "a", "to": "b", "amount": 5, "validate_only": true});
        assert_eq!(ann.call("Transfer", trial).await.ok()["source"]["balance"], "95");
        ann.call("Freeze", json!({"id": "b"})).await.ok();
        transfer(&ann, "b", 1).await.refused("CONDITION_FAILED");
        let taken = ann.call("OpenAll", json!({"accounts": [{"id": "c"}, {"id": "a"}]})).await;
        assert_eq!(taken.refused("ALREADY_EXISTS").info["element"], "1");
        ann.call("Get", json!({"id": "c"})).await.refused("NOT_FOUND");
        assert_eq!([balance(&ann, "a").await, balance(&ann, "b").await], [100, 1]);
        assert_eq!(listed(&ann, "ListEntries", json!({"account": "a"}), "amount").await, [""; 0]);
    }

    async fn computed_values_stay_true_under_concurrent_transactions(backend) {
        let (_sidecar, ann) = bank(backend).await;
        let moved = winners((0..6).map(|_| transfer(&ann, "b", 25)), &["NO_FUNDS", "CONFLICT"]).await;
        let mut after = listed(&ann, "ListEntries", json!({"account": "a"}), "balance_after").await;
        after.sort();
        assert!(moved > 0);
        assert_eq!(after, ["", "25", "50", "75"][4 - moved..]);
        assert_eq!(balance(&ann, "b").await, 1 + 25 * moved as i64);
    }

    async fn an_etag_guards_an_update_and_a_delete_inside_a_transaction(backend) {
        let (_sidecar, ann) = bank(backend).await;
        let stale = ann.call("Get", json!({"id": "a"})).await.ok()["etag"].clone();
        let guarded = json!({"from": "a", "to": "b", "amount": 1, "source_etag": stale});
        let fresh = ann.call("Transfer", guarded.clone()).await.ok()["source"]["etag"].clone();
        ann.call("Transfer", guarded).await.refused("STALE_ETAG");
        ann.call("Close", json!({"id": "a", "etag": stale, "heir": "b"})).await.refused("STALE_ETAG");
        ann.call("Close", json!({"id": "a", "etag": fresh, "heir": "b"})).await.ok();
        ann.call("Get", json!({"id": "a"})).await.refused("NOT_FOUND");
    }

    async fn request_fields_go_to_the_step_that_they_are_named_for_and_to_every_element(backend) {
        let (_sidecar, ann) = bank(backend).await;
        let both = json!({"first": {"id": "a"}, "first_update_mask": "balance", "second": {"id": "b", "frozen": true}});
        ann.call("UpdateBoth", both).await.ok();
        assert_eq!([balance(&ann, "a").await, balance(&ann, "b").await], [0, 1]);

        let entries = json!([{"entry_id": "1"}, {"entry_id": "2", "account": "b"}]);
        ann.call("AddEntries", json!({"account": "a", "entries": entries})).await.ok();
        assert_eq!(listed(&ann, "ListEntries", json!({"account": "a"}), "entry_id").await, ["1", "2"]);
    }

    async fn a_check_can_ask_for_a_state_or_for_absence(backend) {
        let (_sidecar, ann) = bank(backend).await;
        ann.call("Close", json!({"id": "a", "heir": "nobody"})).await.refused("NOT_FOUND");
        ann.call("Freeze", json!({"id": "b"})).await.ok();
        ann.call("Close", json!({"id": "a", "heir": "b"})).await.refused("HEIR_FROZEN");
        ann.call("OpenUnless", json!({"id": "c", "rival": "a"})).await.refused("RIVAL_EXISTS");
        ann.call("OpenUnless", json!({"id": "c", "rival": "nobody"})).await.ok();
    }

    async fn a_transaction_takes_a_hundred_distinct_items_and_no_more(backend) {
        let (_sidecar, ann) = serve(backend, "steps").await;
        let accounts = |count| json!({"accounts": Vec::from_iter((0..count).map(|n| json!({"id": format!("{n}")})))});
        ann.call("OpenAll", accounts(101)).await.refused("BAD_REQUEST").saying("100");
        ann.call("OpenAll", json!({"accounts": [{"id": "1"}, {"id": "1"}]})).await.refused("BAD_REQUEST");
        assert_eq!(ann.call("OpenAll", accounts(0)).await.ok(), json!({}));
        assert_eq!(ann.call("OpenAll", accounts(100)).await.ok()["accounts"][99]["id"], "99");
    }
}

#[tokio::test]
async fn a_value_that_changes_after_a_step_read_it_is_read_again() {
    let (sidecar, ann) = bank(Backend::Proxied).await;
    let (gate, replica) = (Gate::closed(), sidecar.another().await);
    sidecar.proxy().next(1, "TransactWriteItems", Fault::HoldRequest(gate.clone()));
    let deposit = async {
        gate.reached().await;
        replica.user("acme", "bob").call("Deposit", json!({"id": "a", "amount": 5})).await.ok();
        gate.open().await;
    };
    let (swept, ()) = tokio::join!(ann.call("Sweep", json!({"id": "a", "into": "b"})), deposit);
    assert_has(&swept.ok(), json!({"id": "b", "balance": "105"}));
    assert_eq!(balance(&ann, "b").await, 105);
}
