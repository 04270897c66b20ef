//! The size and depth of one request, and of all that are in flight.

use futures_util::future::join_all;
use leadkey_tests::{Fault, Gate, eventually};
use prost::encoding::encode_varint;

use super::*;

/// A `Node` with this many levels of value, the last of them its leaf.
fn tree(levels: usize) -> Vec<u8> {
    let mut backwards = Vec::from(*b"x\x01\x2a");
    for _ in 2..levels {
        let mut head = vec![0x22];
        encode_varint(backwards.len() as u64, &mut head);
        backwards.extend(head.iter().rev());
    }
    backwards.into_iter().rev().collect()
}

#[tokio::test]
async fn a_message_may_fill_the_default_limit_and_no_more() {
    let (_sidecar, ann) = serve(Backend::Engine).await;
    // The method skips this field, since it has none of that number.
    let request = |bytes| a_box_with(15, vec![0; bytes - 11]);
    assert_eq!(request(4 * MB).len(), 4 * MB);
    ann.call_encoded("Put", request(4 * MB)).await.ok();
    for bytes in [4 * MB + 1, 100 * MB] {
        ann.call_encoded("Put", request(bytes)).await.refused("BAD_REQUEST").saying("limits.message_bytes");
    }
    ann.call("Get", a_box(json!({}))).await.ok();
}

leadkey_tests::on_each_backend! {
    async fn an_item_its_keys_and_its_depth_are_held_to_dynamodbs_limits(backend) {
        let (_sidecar, ann) = serve(backend).await;
        // The templates add five bytes to the shelf, and two to the id.
        let too_large = if backend == Backend::Engine { "409600" } else { "" };
        for (field, fits, cause) in [("text", 400_000, too_large), ("shelf", 2043, "shelf"), ("id", 1022, "id")] {
            let put = async |bytes| ann.call("Put", a_box(json!({field: "x".repeat(bytes)}))).await;
            put(fits).await.ok();
            for bytes in [if field == "text" { 409_600 } else { fits + 1 }, 4_000_000] {
                put(bytes).await.refused("BAD_REQUEST").saying(cause);
            }
        }
        ann.call_encoded("Put", a_box_with(4, tree(32))).await.ok();
        for levels in [33, 500_000] {
            ann.call_encoded("Put", a_box_with(4, tree(levels))).await.refused("BAD_REQUEST").saying("32 levels");
        }
        assert!(ann.call("Get", a_box(json!({}))).await.ok()["tree"].to_string().contains("leaf"));
    }
}

#[tokio::test]
async fn a_request_holds_a_million_values() {
    let (_sidecar, ann) = serve(Backend::Engine).await;
    ann.call_encoded("Mark", a_box_with(3, vec![1; 999_998])).await.ok();
    assert_eq!(ann.call("Get", a_box(json!({}))).await.ok()["weight"], 999_998);
    for count in [999_999, 4_000_000] {
        ann.call_encoded("Mark", a_box_with(3, vec![1; count])).await.refused("BAD_REQUEST").saying("1000000 values");
    }
}

/// Each of these is 1 MB on the wire and 32 MB decoded, so `limits.bytes_in_flight` alone would let in 2 GB.
#[tokio::test]
async fn requests_of_many_values_are_shed_by_what_they_take_once_decoded() {
    let sidecar = setup(Backend::Proxied).config("backend.request_timeout = '60s'").start().await;
    let (ann, gate) = (sidecar.user("acme", "ann").with("grpc-timeout", "60S"), Gate::closed());
    sidecar.proxy().next(4, "write", Fault::HoldRequest(gate.clone()));
    let mark = || ann.call_encoded("Mark", a_box_with(3, vec![1; 999_990]));
    let others = async {
        eventually("four writes", async || (sidecar.proxy().count("write") == 4).then_some(())).await;
        let refusal = ann.call_encoded("Mark", a_box_with(3, vec![1; 300])).await.refused("OVERLOADED");
        assert!(refusal.saying("4000000 values").retry_after.is_some());
        ann.call("Put", a_box(json!({"id": "small", "numbers": vec![1; 200]}))).await.ok();
        gate.open().await;
    };
    for reply in tokio::join!(join_all((0..4).map(|_| mark())), others).0 {
        reply.ok();
    }
    ann.call_encoded("Mark", a_box_with(3, vec![1; 300])).await.ok();
}

#[tokio::test]
async fn tokens_tenants_keys_and_metadata_have_a_length() {
    let (sidecar, ann) = serve(Backend::Engine).await;
    let put = async |caller: Caller| caller.call("Put", a_box(json!({}))).await;
    let text = |bytes| "x".repeat(bytes);
    let padded = |bytes| sidecar.caller(json!({"tenant_id": "acme", "padding": text(bytes)}));
    put(padded(11_900)).await.ok();
    put(padded(12_300)).await.refused("BAD_TOKEN").saying("16384 bytes");
    put(sidecar.user(&text(128), "ann")).await.ok();
    put(ann.with_idempotency_key(&text(256))).await.ok();
    for (tenant, key) in [(129, 257), (10_000, 20_000)] {
        put(sidecar.user(&text(tenant), "ann")).await.refused("BAD_TOKEN").saying("128 bytes");
        put(ann.with_idempotency_key(&text(key))).await.refused("BAD_REQUEST").saying("256");
    }
    put(ann.with("padding", &text(31_000))).await.ok();
    for bytes in [33_000, 1_000_000] {
        assert!(put(sidecar.connected_apart(&ann.with("padding", &text(bytes))).await).await.result.is_err());
    }
    let find = json!({"shelf": "s", "weights": [0], "page_token": text(4_000_000)});
    ann.call("Find", find).await.refused("BAD_PAGE_TOKEN");
}

#[tokio::test]
async fn a_tenant_beyond_the_limit_waits_for_another_to_be_forgotten() {
    let limits = "budget = { max_tenants = 3, tenant.daily.write_units = 100 }";
    let sidecar = setup(Backend::Engine).config(limits).start().await;
    let put = async |tenant: usize| sidecar.user(&tenant.to_string(), "ann").call("Put", a_box(json!({}))).await;
    for tenant in 0..3 {
        put(tenant).await.ok();
    }
    for reply in join_all((3..100).map(&put)).await {
        reply.refused("OVERLOADED");
    }
    put(0).await.ok();
}

#[tokio::test]
async fn a_stalled_backend_takes_only_its_connections_and_the_calls_beyond_them_are_not_applied() {
    let limits = "backend = { connections = 3, connect_timeout = '200ms', request_timeout = '60s' }";
    let (sidecar, gate) = (setup(Backend::Proxied).config(limits).start().await, Gate::closed());
    let put = async |tenant: usize| {
        sidecar.user(&tenant.to_string(), "ann").with("grpc-timeout", "60S").call("Mark", a_box(json!({}))).await
    };
    sidecar.proxy().next(3, "write", Fault::HoldRequest(gate.clone()));
    let others = async {
        eventually("three writes", async || (sidecar.proxy().count("write") == 3).then_some(())).await;
        for reply in join_all((3..200).map(&put)).await {
            reply.refused("BACKEND_UNAVAILABLE");
        }
        assert_eq!(sidecar.proxy().count("any"), 3);
        gate.open().await;
    };
    for reply in tokio::join!(join_all((0..3).map(&put)), others).0 {
        reply.ok();
    }
    put(3).await.ok();
}
