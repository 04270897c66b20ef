use std::time::Duration;

use futures_util::future::join_all;
use leadkey_tests::{Backend, Fault, Gate, Setup, eventually, on_each_backend};
use serde_json::json;

use super::{SCHEMA, buy, create, get, restock};

on_each_backend! {
    async fn items_misses_and_pages_are_cached_until_a_write(backend) {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        let (cold, warm) = (get(&ann, "A1").await, get(&ann, "A1").await);
        assert_eq!((cold.outcome(), cold.cache(), warm.outcome(), warm.cache()), ("NOT_FOUND", "miss", "NOT_FOUND", "hit"));

        create(&ann, "A1", 5).await.ok();
        let (cold, warm) = (get(&ann, "A1").await, get(&ann, "A1").await);
        assert_eq!((cold.cache(), warm.cache(), warm.ok()), ("miss", "hit", cold.ok()));
        assert!(cold.read_units() > 0.0 && warm.read_units() == 0.0);
        assert!(warm.metadata["leadkey-age-ms"].parse::<u64>().unwrap() <= 30_000);

        let list = async || ann.call("ListOrders", json!({"customer_id": "ann"})).await;
        assert_eq!((list().await.cache(), list().await.cache()), ("miss", "hit"));
        let order = buy(&ann, "ann", "k", &[("A1", 2)]).await.ok()["order"].clone();
        assert_eq!(list().await.ok(), json!({"orders": [order]}));
        assert_eq!(get(&ann, "A1").await.ok()["stock"], "3");
        ann.call("DeleteProduct", json!({"sku": "A1"})).await.ok();
        get(&ann, "A1").await.refused("NOT_FOUND");
    }

    async fn a_reader_never_sees_less_than_a_finished_write(backend) {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        create(&ann, "A1", 1).await.ok();
        let written = std::cell::Cell::new(1);
        let writer = async {
            while written.get() < 15 {
                restock(&ann, "A1", 1).await.ok();
                written.set(written.get() + 1);
            }
        };
        let reader = async |_| {
            while let floor @ ..15 = written.get() {
                let seen: i64 = get(&ann, "A1").await.ok()["stock"].as_str().unwrap().parse().unwrap();
                assert!(seen >= floor, "read {seen} after {floor} was written");
            }
        };
        tokio::join!(writer, join_all((0..3).map(reader)));
    }
}

#[tokio::test]
async fn a_cached_answer_is_given_only_to_those_who_may_ask() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let anns = json!({"customer_id": "ann"});
    shop.user("acme", "ann").call("ListOrders", anns.clone()).await.ok();
    shop.user("acme", "bob").call("ListOrders", anns.clone()).await.refused("NOT_ALLOWED");
    shop.anonymous().call("ListOrders", anns).await.refused("BAD_TOKEN");
}

#[tokio::test]
async fn another_sidecars_write_is_seen_by_session_by_request_or_within_max_age() {
    let schema = SCHEMA.replace(r#"max_age: "5s""#, r#"max_age: "200ms""#).replace("30s", "1h");
    let first = Setup::new(Backend::Dynoxide).schema(&schema).start().await;
    let second = first.another().await;
    let (writer, reader) = (first.user("acme", "ann"), second.user("acme", "ann"));
    create(&writer, "A1", 1).await.ok();
    get(&reader, "A1").await.ok();
    let written = restock(&writer, "A1", 1).await;
    assert_eq!(get(&reader, "A1").await.ok()["stock"], "1");
    let in_session = get(&reader.with("leadkey-session", written.session()), "A1").await;
    assert_eq!((in_session.ok(), in_session.cache()), (written.ok(), "bypass"));
    assert_eq!(get(&reader.with("cache-control", "max-age=0"), "A1").await.ok(), written.ok());

    let patient = reader.with("cache-control", "max-age=3600");
    let list = async || patient.call("ListOrders", json!({"customer_id": "ann"})).await.ok();
    assert_eq!(list().await, json!({}));
    buy(&writer, "ann", "k", &[("A1", 1)]).await.ok();
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(list().await["orders"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_read_that_began_before_a_write_is_neither_joined_nor_kept() {
    let shop = Setup::shop(Backend::Proxied).start().await;
    let (ann, gate) = (shop.user("acme", "ann"), Gate::closed());
    create(&ann, "A1", 1).await.ok();
    shop.proxy().next(1, "read", Fault::HoldReply(gate.clone()));
    let overtake = async {
        gate.reached().await;
        restock(&ann, "A1", 1).await.ok();
        assert_eq!(get(&ann, "A1").await.ok()["stock"], "2");
        gate.open().await;
    };
    tokio::join!(get(&ann, "A1"), overtake).0.ok();
    assert_eq!(get(&ann, "A1").await.ok()["stock"], "2");
}

#[tokio::test]
async fn a_lagging_replica_does_not_bring_back_the_old_value() {
    let shop = Setup::shop(Backend::Proxied).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    shop.proxy().sync_replica().await;
    shop.proxy().always("read", Fault::Stale(Duration::MAX));
    restock(&ann, "A1", 1).await.ok();
    for _ in 0..2 {
        assert_eq!(get(&ann, "A1").await.ok()["stock"], "2");
    }
}

#[tokio::test]
async fn concurrent_misses_share_one_read() {
    let shop = Setup::shop(Backend::Proxied).start().await;
    let (ann, gate) = (shop.user("acme", "ann"), Gate::closed());
    shop.proxy().always("read", Fault::HoldRequest(gate.clone()));
    let release = async {
        let all_waiting = async || (shop.metric("leadkey_calls_in_flight", &[]).await == 100.0).then_some(());
        eventually("every call to arrive", all_waiting).await;
        gate.open().await;
    };
    let (replies, ()) = tokio::join!(join_all((0..100).map(|_| get(&ann, "A1"))), release);
    assert!(replies.iter().all(|reply| reply.outcome() == "NOT_FOUND"));
    assert_eq!(shop.proxy().count("read"), 1);
}
