//! Calls in flight, and the bytes of their requests and responses.

use futures_util::future::join_all;
use leadkey_grpc::client::encode;
use leadkey_tests::{Backend, Caller, RawConnection, Reply, Sidecar, eventually};
use serde_json::json;

use crate::rig::*;

const MB: usize = 1 << 20;
const TENANTS_WITH_PAGES: usize = 50;

/// A put of about this size. The method skips the padding, since it has no field of that number.
async fn padded_put(caller: Caller, bytes: usize) -> Reply {
    let mut request = encode(caller.method("Put").input(), &a_box().to_string()).unwrap().to_vec();
    prost_reflect::prost::encoding::bytes::encode(15, &vec![0; bytes - 11], &mut request);
    caller.call_encoded("Put", request).await
}

/// Holds `most` calls at a stalled backend, and makes `more` beside them.
async fn fill_and_flood(most: usize, more: usize, at_once: usize, call: impl AsyncFn(Caller) -> Reply) -> u64 {
    let (sidecar, gate) = stalled(setup(Backend::Proxied)).await;
    let service = Service::connect(&sidecar, 16).await;
    let call = async |tenant| call(service.tenant(tenant)).await;
    let beyond = async {
        let is_full = async || (sidecar.proxy().count("write") == most.min(BACKEND_CONNECTIONS)).then_some(());
        until_in_flight(&sidecar, most).await;
        eventually("the backend to hold its writes", is_full).await;
        assert_only(&flood(0..more, at_once, &call).await, &["OVERLOADED"]);
        assert!(is_full().await.is_some());
        gate.open().await;
    };
    assert_only(&tokio::join!(flood(0..most, most, &call), beyond).0, &["OK"]);
    call(0).await.ok();
    resumed(&sidecar).await
}

pub async fn calls_in_flight() -> u64 {
    fill_and_flood(MOST, 5 * MOST, 2 * MOST, async |caller| caller.call("Put", a_box()).await).await
}

/// Each is as large as it can be without counting toward `limits.bytes_in_flight`.
pub async fn calls_of_16_kb() -> u64 {
    let padding = "x".repeat(8000);
    fill_and_flood(MOST, 1000, 1000, async |caller| padded_put(caller.with("padding", &padding), 7500).await).await
}

pub async fn bytes_in_flight() -> u64 {
    fill_and_flood(16, 3000, 200, async |caller| padded_put(caller, 4 * MB - 1000).await).await
}

pub async fn waiting_calls() -> u64 {
    let (sidecar, gate) = stalled(setup(Backend::Proxied)).await;
    let service = Service::connect(&sidecar, 8).await;
    let put = async |turn| service.caller(turn, 0).call("Put", a_box()).await;
    // Four writes of unknown cost are at the store.
    let most = 4 + 1024;
    let beyond = async {
        until_in_flight(&sidecar, most).await;
        assert_only(&flood(0..5000, 2000, &put).await, &["OVERLOADED"]);
        service.tenant(1).call("Get", a_box()).await.refused("NOT_FOUND");
        gate.open().await;
    };
    assert_only(&tokio::join!(flood(0..most, most, &put), beyond).0, &["OK", "OVER_BUDGET"]);
    resumed(&sidecar).await
}

/// Each announces 4 MB, and sends none of it.
pub async fn stalled_requests() -> u64 {
    let sidecar = setup(Backend::Engine).start().await;
    let (nobody, mut connections, mut calls) = (sidecar.anonymous(), Vec::new(), Vec::new());
    for _ in 0..100 {
        let mut connection = RawConnection::to(&sidecar).await;
        for _ in 0..PER_CONNECTION {
            calls.push(connection.begin(&nobody, "/limits.v1.Limits/Put").await.announce(4 * MB));
        }
        connections.push(connection);
    }
    for call in &mut calls {
        let refusal = call.refusal().await.unwrap();
        assert!(refusal.reason == "OVERLOADED" || refusal.message.contains("10 seconds"), "{refusal:?}");
    }
    resumed(&sidecar).await
}

/// Each tenant has a full page of boxes, and the default budget for reads.
async fn with_pages() -> (Sidecar, Service, Vec<u8>) {
    let sidecar = setup(Backend::Engine).config("budget.tenant.write_units_per_second = inf").start().await;
    let service = Service::connect(&sidecar, 4).await;
    let label =
        json!({"shelf": "s", "ids": Vec::from_iter((0..100).map(|id| id.to_string())), "text": "x".repeat(35_000)});
    let fill = async |tenant| service.tenant(tenant).call("LabelTogether", label.clone()).await;
    assert_only(&flood(0..TENANTS_WITH_PAGES, 1, fill).await, &["OK"]);
    let find = encode(service.tenant(0).method("Find").input(), r#"{"shelf": "s", "weights": [0]}"#).unwrap();
    (sidecar, service, find.into())
}

pub async fn pages_at_once() -> u64 {
    let (sidecar, service, find) = with_pages().await;
    let read = async |turn: usize| {
        let caller = service.caller(turn, turn % TENANTS_WITH_PAGES);
        let answer = caller.send("Find", find.clone().into()).await;
        answer.result.map(|page| page.len()).map_err(|status| status.message().to_owned())
    };
    for page in join_all((0..10 * TENANTS_WITH_PAGES).map(read)).await {
        assert!(
            page.as_ref()
                .map_or_else(|cause| cause.contains("budget") || cause.contains("responses"), |bytes| *bytes > 3 * MB),
            "{page:?}"
        );
    }
    resumed(&sidecar).await
}

/// A service freezes with its calls under way.
pub async fn unread_pages() -> u64 {
    let (sidecar, service, find) = with_pages().await;
    let (mut connection, mut calls) = (RawConnection::to(&sidecar).await, Vec::new());
    let hasty = sidecar.caller(json!({"scope": "leadkey.act_as"}));
    for turn in 0..PER_CONNECTION {
        let caller = hasty.with("leadkey-tenant", &format!("tenant-{}", turn % TENANTS_WITH_PAGES));
        calls.push(connection.begin(&caller, "/limits.v1.Limits/Find").await.with_message(&find));
    }
    for refusal in join_all(calls.iter_mut().map(|call| call.refusal())).await.into_iter().flatten() {
        // A first read can get its turn as those ahead time out, with none of its own time left.
        let is_late = refusal.message.contains("did not answer in time");
        assert!(is_late || ["OVERLOADED", "OVER_BUDGET"].contains(&refusal.reason.as_str()), "{refusal:?}");
    }
    service.tenant(TENANTS_WITH_PAGES).call("Put", a_box()).await.ok();
    drop((connection, calls));
    eventually("a page", async || service.tenant(0).send("Find", find.clone().into()).await.result.ok()).await;
    resumed(&sidecar).await
}
