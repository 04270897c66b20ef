//! Writes that each stand alone.

use leadkey_tests::{Backend, Fault, on_each_backend};
use serde_json::{Value, json};

use super::transactions::{balance, bank};

const OK: i64 = 0;
const UNKNOWN: i64 = 2;
const INVALID_ARGUMENT: i64 = 3;
const NOT_FOUND: i64 = 5;
const ALREADY_EXISTS: i64 = 6;

fn codes(response: &Value) -> Vec<i64> {
    response["statuses"].as_array().unwrap().iter().map(|status| status["code"].as_i64().unwrap_or(OK)).collect()
}

on_each_backend! {
    async fn each_write_of_a_batch_has_its_own_outcome_in_request_order(backend) {
        let (_sidecar, ann) = bank(backend).await;
        let mut request = json!({"accounts": [{"id": "a"}, {"id": "c", "balance": 3}, {}], "closing": ["nobody", "b"]});
        for validate_only in [true, false] {
            request["validate_only"] = validate_only.into();
            let response = ann.call("OpenEach", request.clone()).await.ok();
            assert_eq!(codes(&response), [ALREADY_EXISTS, OK, INVALID_ARGUMENT, NOT_FOUND, OK]);
            assert_eq!(response["statuses"][0]["details"][0]["reason"], "ALREADY_EXISTS");
            let ids = Vec::from_iter(response["accounts"].as_array().unwrap().iter().map(|it| it["id"].as_str()));
            assert_eq!(ids, [None, Some("c"), None]);
        }
        assert_eq!([balance(&ann, "a").await, balance(&ann, "c").await], [100, 3]);
        ann.call("Get", json!({"id": "b"})).await.refused("NOT_FOUND");
    }

    async fn a_repeated_batch_applies_each_write_once(backend) {
        let (_sidecar, ann) = bank(backend).await;
        let request = json!({"payments": [{"id": "a", "amount": 5}, {"id": "b", "amount": 7}]});
        for _ in 0..2 {
            assert_eq!(codes(&ann.with_idempotency_key("k").call("DepositEach", request.clone()).await.ok()), [OK, OK]);
        }
        assert_eq!([balance(&ann, "a").await, balance(&ann, "b").await], [105, 8]);
    }
}

#[tokio::test]
async fn a_large_batch_loses_no_write_to_throttling() {
    let (mut sidecar, ann) = bank(Backend::Proxied).await;
    sidecar.proxy().next(12, "write", Fault::Throttle);
    let accounts = Vec::from_iter((0..120).map(|n| json!({"id": n.to_string()})));
    assert_eq!(codes(&ann.call("OpenEach", json!({"accounts": accounts})).await.ok()), [OK; 120]);
    assert_eq!(sidecar.items("bank").await.len(), 122);
}

#[tokio::test]
async fn a_write_of_unknown_outcome_is_reported_beside_the_others() {
    let (sidecar, ann) = bank(Backend::Proxied).await;
    sidecar
        .proxy()
        .decide(|it| (it.is("write") && it.body.to_string().contains("T#acme#b")).then_some(Fault::LostRequest));
    let request = json!({"payments": [{"id": "a", "amount": 5}, {"id": "b", "amount": 7}]});
    assert_eq!(codes(&ann.call("DepositEach", request).await.ok()), [OK, UNKNOWN]);
}

#[tokio::test]
async fn a_repeated_batch_sends_no_finished_write_and_denies_none() {
    let (sidecar, ann) = bank(Backend::Proxied).await;
    let (once, request) =
        (ann.with_idempotency_key("k"), json!({"payments": [{"id": "a", "amount": 5}, {"id": "b", "amount": 7}]}));
    let throttle = |text: &'static str| {
        sidecar
            .proxy()
            .decide(move |it| (it.is("write") && it.body.to_string().contains(text)).then_some(Fault::Throttle));
    };
    throttle("T#acme#b");
    let first = once.call("DepositEach", request.clone()).await.ok();
    assert_eq!(first["statuses"][1]["details"][0]["reason"], "THROTTLED");

    throttle("T#acme#");
    let second = once.call("DepositEach", request.clone()).await.ok();
    assert_eq!(codes(&second), [OK, UNKNOWN]);
    super::assert_has(
        &second["statuses"][1]["details"][0]["metadata"],
        json!({"cause": "THROTTLED", "idempotency_key": "k"}),
    );

    sidecar.proxy().heal();
    assert_eq!(codes(&once.call("DepositEach", request).await.ok()), [OK, OK]);
    assert_eq!([balance(&ann, "a").await, balance(&ann, "b").await], [105, 8]);
}
