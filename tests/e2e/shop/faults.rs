//! Leadkey's own retries, against a DynamoDB that fails.

use leadkey_tests::{Backend, Caller, Fault, Gate, Setup, Sidecar, eventually};

use super::{SCHEMA, buy, create, get, open_orders, restock, stock};

async fn stocked() -> (Sidecar, Caller) {
    let shop = Setup::new(Backend::Proxied).schema(&SCHEMA.replace("30s", "1h")).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 10).await.ok();
    shop.proxy().reset_counts();
    (shop, ann)
}

#[tokio::test]
async fn what_was_not_applied_is_retried() {
    let (shop, ann) = stocked().await;
    for (kind, fault) in [("write", Fault::Throttle), ("write", Fault::Conflict), ("read", Fault::ServerError)] {
        shop.proxy().next(1, kind, fault);
    }
    assert_eq!(restock(&ann, "A1", 1).await.ok()["stock"], "11");
    assert_eq!(get(&ann, "A1").await.ok()["stock"], "11");
    assert_eq!((shop.proxy().count("write"), shop.proxy().count("read")), (3, 2));
}

#[tokio::test]
async fn an_increment_whose_reply_is_lost_is_not_sent_again() {
    let (shop, ann) = stocked().await;
    get(&ann, "A1").await.ok();
    shop.proxy().next(1, "write", Fault::LostReply);
    let reply = restock(&ann, "A1", 1).await;
    assert!(matches!(reply.outcome(), "OUTCOME_UNKNOWN" | "OK"), "{reply:?}");
    assert_eq!(get(&ann, "A1").await.ok()["stock"], "11");
}

#[tokio::test]
async fn a_write_that_lands_late_is_unknown_and_leaves_nothing_stale() {
    let (shop, ann) = stocked().await;
    let gate = Gate::closed();
    shop.proxy().next(1, "write", Fault::LateWrite(gate.clone()));
    assert_eq!(restock(&ann, "A1", 1).await.refused("OUTCOME_UNKNOWN").code, "UNKNOWN");
    assert_eq!(get(&ann, "A1").await.ok()["stock"], "10");
    gate.open().await;
    assert_eq!(get(&ann, "A1").await.ok()["stock"], "11");
}

#[tokio::test]
async fn an_order_whose_reply_is_lost_is_placed_once() {
    let (shop, ann) = stocked().await;
    shop.proxy().next(1, "write", Fault::LostReply);
    let order = buy(&ann, "ann", "k", &[("A1", 10)]).await.ok()["order"].clone();
    assert_eq!((stock(&ann, "A1").await, open_orders(&ann).await), (0, vec![order]));
}

#[tokio::test]
async fn lasting_throttling_and_outages_are_passed_on() {
    let (shop, ann) = stocked().await;
    let hurried = ann.with("grpc-timeout", "2S");
    shop.proxy().always("write", Fault::Throttle);
    shop.proxy().always("read", Fault::ServerError);
    let (write, read) = tokio::join!(restock(&hurried, "A1", 1), get(&hurried, "A1"));
    assert_eq!(write.refused("THROTTLED").code, "RESOURCE_EXHAUSTED");
    assert_eq!(read.refused("BACKEND_UNAVAILABLE").code, "UNAVAILABLE");
    shop.proxy().heal();
    assert_eq!(stock(&ann, "A1").await, 10);
}

#[tokio::test]
async fn a_write_runs_to_its_end_when_its_caller_leaves() {
    let (shop, ann) = stocked().await;
    get(&ann, "A1").await.ok();
    let gate = Gate::closed();
    shop.proxy().next(1, "write", Fault::HoldRequest(gate.clone()));
    tokio::select! {
        reply = restock(&ann, "A1", 1) => panic!("answered early: {reply:?}"),
        () = gate.reached() => gate.open().await,
    }
    eventually("the write to clear the cache", async || (get(&ann, "A1").await.ok()["stock"] == "11").then_some(()))
        .await;
}
