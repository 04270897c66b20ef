use leadkey_tests::{Backend, Fault, Gate, Setup, Sidecar, Signal, eventually};

use crate::shop::{create, get};

/// Starts a write that DynamoDB holds until the gate opens.
async fn held_write(shop: &Sidecar) -> (Gate, tokio::task::JoinHandle<leadkey_tests::Reply>) {
    let (ann, gate) = (shop.user("acme", "ann"), Gate::closed());
    shop.proxy().next(1, "write", Fault::HoldRequest(gate.clone()));
    let call = tokio::spawn(async move { create(&ann, "A1", 1).await });
    gate.reached().await;
    (gate, call)
}

async fn begin_drain(shop: &mut Sidecar) {
    shop.signal(Signal::TERM);
    eventually("readiness to end", async || (shop.admin("/readyz").await.0 == 503).then_some(())).await;
}

#[tokio::test]
async fn sigterm_lets_a_call_finish_and_exits_zero() {
    let mut shop = Setup::shop(Backend::Proxied).start().await;
    let silent = tokio::net::TcpStream::connect(shop.listening("grpc")).await.unwrap();
    let (gate, call) = held_write(&shop).await;
    begin_drain(&mut shop).await;
    assert_eq!(shop.admin("/healthz").await.0, 200);
    gate.open().await;
    call.await.unwrap().ok();
    assert!(shop.ended().await.success());
    drop(silent);
}

#[tokio::test]
async fn sigterm_waits_for_a_write_whose_caller_has_left() {
    let mut shop = Setup::shop(Backend::Proxied).start().await;
    let (gate, call) = held_write(&shop).await;
    call.abort();
    let no_calls = async || (shop.metric("leadkey_calls_in_flight", &[]).await == 0.0).then_some(());
    eventually("the call to be cancelled", no_calls).await;
    begin_drain(&mut shop).await;
    // Longer than a drain with no calls lasts.
    tokio::time::sleep(std::time::Duration::from_millis(700)).await;
    assert_eq!(shop.admin("/healthz").await.0, 200);
    gate.open().await;
    assert!(shop.ended().await.success());
    shop.restart().await;
    get(&shop.user("acme", "ann"), "A1").await.ok();
}

#[tokio::test]
async fn a_drain_that_runs_out_of_time_says_what_it_left() {
    let mut shop = Setup::shop(Backend::Proxied).config("shutdown.timeout = '50ms'").start().await;
    let _held = held_write(&shop).await;
    shop.signal(Signal::TERM);
    assert_eq!(shop.ended().await.code(), Some(1));
    assert_eq!(
        shop.logged("failed")[0]["error"],
        "shutdown.timeout ended the drain with 1 calls and 1 writes unfinished"
    );
}

#[tokio::test]
async fn health_succeeds_only_while_the_configured_sidecar_is_ready() {
    let mut shop = Setup::shop(Backend::Proxied).config("listen.probes = '127.0.0.1:0'").start().await;
    let (admin, probes) = (shop.listening("admin").to_owned(), shop.listening("probes").to_owned());
    shop.reconfigure(&format!("listen.probes = '{}'", probes.replace("127.0.0.1", "0.0.0.0")));
    assert_eq!(shop.run(&["health"]).ok(), "ready\n");
    shop.run(&["health", "--address", shop.listening("grpc")]).failed(&["no sidecar answers"]);

    let (gate, call) = held_write(&shop).await;
    begin_drain(&mut shop).await;
    shop.run(&["health"]).failed(&[&probes, "not ready: draining"]);
    shop.write("leadkey.toml", "broken");
    shop.run(&["health", "--address", &admin]).failed(&[&admin, "draining"]);
    gate.open().await;
    call.await.unwrap().ok();
}
