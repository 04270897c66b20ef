//! Bad requests and tokens get an error that names the cause, and the server goes on.

use leadkey_tests::{Backend, Issuer, Setup};
use serde_json::json;

use super::{buy, create, get, stock};

#[tokio::test]
async fn a_bad_field_is_named() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    for (method, request, cause) in [
        ("GetProduct", json!({}), "sku"),
        ("GetProduct", json!({"sku": "x".repeat(100_000)}), "sku"),
        ("CreateProduct", json!({"product": {"sku": "B", "price": "cheap"}}), "price"),
        ("CreateProduct", json!({"product": {"sku": "B", "price": "9".repeat(100_000)}}), "price"),
        ("CreateProduct", json!({"product": {"sku": "B", "name": "x".repeat(500_000)}}), "409600"),
        ("UpdateProduct", json!({"product": {"sku": "A1"}, "update_mask": "colour"}), "colour"),
        ("UpdateProduct", json!({"product": {"sku": "A1"}, "update_mask": "x".repeat(100_000)}), "update_mask"),
        ("ListOrders", json!({"customer_id": "ann", "page_size": -1}), "page_size"),
    ] {
        let refusal = ann.call(method, request).await.refused("BAD_REQUEST").saying(cause);
        assert!(refusal.code == "INVALID_ARGUMENT" && refusal.details.contains_key("BadRequest"), "{refusal:?}");
        assert!(refusal.message.len() < 1000, "clients drop metadata over 8 KB");
    }
    let skus = Vec::from_iter((0..100).map(|n| n.to_string()));
    let lines = Vec::from_iter(skus.iter().map(|sku| (sku.as_str(), 1)));
    buy(&ann, "ann", "k", &lines).await.refused("BAD_REQUEST").saying("100");
    get(&ann.with("cache-control", "max-age=soon"), "A1").await.refused("BAD_REQUEST").saying("cache-control");
    assert_eq!(stock(&ann, "A1").await, 1);
}

#[tokio::test]
async fn damaged_messages_are_refused_and_never_crash() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let ann = shop.user("acme", "ann");
    for bytes in [&b"\x0a\x05ab"[..], b"\x0a\x02\xff\xfe", b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff", b"\x00"] {
        ann.call_encoded("GetProduct", bytes.into()).await.refused("BAD_REQUEST");
    }
    let order = json!({"order": {"customer_id": "ann", "lines": [{"sku": "A1", "quantity": 2}], "create_time": "2020-01-01T00:00:00Z"}});
    let sound = leadkey_grpc::client::encode(ann.method("PlaceOrder").input(), &order.to_string()).unwrap();
    let methods = ["PlaceOrder", "CreateProduct", "UpdateProduct", "Restock", "ListOrders", "ListOpenOrders"];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..600 {
        let mut bytes = sound.to_vec();
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(..sound.len())] = random.u8(..);
        }
        let reply = ann.with_idempotency_key(&round.to_string()).call_encoded(methods[round % 6], bytes.clone()).await;
        assert!(!["", "OUTCOME_UNKNOWN", "BACKEND_UNAVAILABLE"].contains(&reply.outcome()), "{bytes:?}: {reply:?}");
    }
}

#[tokio::test]
async fn a_bad_token_is_told_what_is_wrong() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let with = |name: &str, value| shop.caller(json!({"tenant_id": "acme", name: value}));
    for (caller, cause) in [
        (shop.anonymous(), "authorization"),
        (shop.anonymous().with("authorization", "Basic YW5u"), "Bearer"),
        (shop.bearer("not.a.token"), "JWT"),
        (shop.bearer(&Issuer::random().sign(json!({"tenant_id": "acme"}))), "key"),
        (with("exp", json!(1_000_000_000)), "expired"),
        (with("exp", json!(null)), "exp"),
        (with("aud", json!("another-service")), "aud"),
        (with("iss", json!("https://elsewhere.example.com/")), "iss"),
        (with("tenant_id", json!("acme#PRODUCT")), "tenant"),
    ] {
        assert_eq!(get(&caller, "A1").await.refused("BAD_TOKEN").saying(cause).code, "UNAUTHENTICATED");
    }
    get(&shop.caller(json!({})), "A1").await.refused("NOT_ALLOWED").saying("tenant");
}
