use futures_util::future::join_all;
use leadkey_grpc::client::Client;
use leadkey_tests::{Backend, Dev, Fault, Gate, Setup, eventually, leadkey_under};
use serde_json::json;

use crate::shop::{create, get};

#[tokio::test]
async fn a_message_over_the_limit_is_refused_and_the_connection_lives() {
    let shop = Setup::shop(Backend::Engine).config("limits.message_bytes = 1000").start().await;
    let ann = shop.user("acme", "ann");
    for size in [1000, 3_000_000] {
        let product = json!({"product": {"sku": "A1", "name": "x".repeat(size)}});
        ann.call("CreateProduct", product).await.refused("BAD_REQUEST").saying("1000 bytes (limits.message_bytes)");
    }
    create(&ann, "A1", 1).await.ok();
}

#[tokio::test]
async fn calls_beyond_the_limit_are_shed_while_those_within_it_finish() {
    let shop = Setup::shop(Backend::Proxied).config("limits.calls_in_flight = 1").start().await;
    let (ann, gate) = (shop.user("acme", "ann"), Gate::closed());
    shop.proxy().next(1, "write", Fault::HoldRequest(gate.clone()));
    let flood = async {
        gate.reached().await;
        for reply in join_all((0..200).map(|_| create(&ann, "B2", 1))).await {
            let refusal = reply.refused("OVERLOADED").saying("limits.calls_in_flight");
            assert!(refusal.code == "UNAVAILABLE" && refusal.retry_after.is_some());
        }
        assert_eq!(shop.admin("/healthz").await.0, 200);
        gate.open().await;
    };
    tokio::join!(create(&ann, "A1", 1), flood).0.ok();
    get(&ann, "B2").await.refused("NOT_FOUND");
    assert_eq!(shop.metric("leadkey_transport_refusals_total", &[("reason", "OVERLOADED")]).await, 200.0);
}

#[tokio::test]
async fn a_connection_beyond_the_limit_is_told_so_until_another_closes() {
    let shop = Setup::shop(Backend::Engine).config("limits.connections = 2").start().await;
    let refusal = async |client: &Client| {
        let answer = client.call("/shop.v1.Shop/GetProduct", Default::default(), &[]).await.unwrap();
        answer.result.unwrap_err().message().to_owned()
    };
    let connect = async || Client::connect(&shop.address(), None).await.unwrap();
    let second = connect().await;
    assert!(refusal(&second).await.contains("authorization"));
    assert!(refusal(&connect().await).await.contains("limits.connections"));
    drop(second);
    eventually("a free place", async || refusal(&connect().await).await.contains("authorization").then_some(())).await;
}

#[tokio::test]
async fn large_requests_are_shed_past_the_bytes_in_flight_and_small_ones_are_not() {
    let shop = Setup::shop(Backend::Proxied).config("limits.bytes_in_flight = 50000").start().await;
    let (ann, gate) = (shop.user("acme", "ann"), Gate::closed());
    let large = |sku| ann.call("CreateProduct", json!({"product": {"sku": sku, "name": "x".repeat(60_000)}}));
    shop.proxy().next(1, "write", Fault::HoldRequest(gate.clone()));
    let others = async {
        gate.reached().await;
        large("B2").await.refused("OVERLOADED").saying("limits.bytes_in_flight");
        get(&ann, "B2").await.refused("NOT_FOUND");
        gate.open().await;
    };
    tokio::join!(large("A1"), others).0.ok();
    large("B2").await.ok();
}

#[tokio::test]
async fn connections_never_take_every_file_descriptor() {
    let start = async |limit: &str| {
        Dev::spawn(leadkey_under(&[limit]).args(["dev", "--listen", "127.0.0.1:0"])).await.printed()
    };
    assert!(start("-n 200").await.contains("lowers limits.connections open_files=200 connections=50"));
    assert!(!start("-S -n 200").await.contains("open_files=200"));
}
