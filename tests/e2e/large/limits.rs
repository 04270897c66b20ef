//! Sizes of messages, and the memory that large values may take.

use futures_util::future::join_all;
use leadkey_tests::{Backend, Moment, eventually};
use prost::Message;
use serde_json::json;

use super::{Blob, MB, Site, blob, get_blob, noise, patient, put_blob, refrain};

pub async fn assert_no_room_is_held(site: &Site) {
    let is_free = async || (site.sidecar.metric("leadkey_large_bytes_in_flight", &[]).await == 0.0).then_some(());
    eventually("all room to be given back", is_free).await;
}

#[tokio::test]
async fn only_methods_that_take_large_values_accept_larger_requests_and_only_from_known_callers() {
    let site = Site::start(Backend::Engine, "").await;
    let request = |bytes| Blob { id: "a".into(), blob: blob(1, bytes) }.encode_to_vec();
    put_blob(&site.ann, "a", &blob(1, 24 * MB)).await.unwrap();
    let refusal = site.ann.call_encoded("Put", request(24 * MB + 1)).await.refused("BAD_REQUEST");
    assert_eq!(refusal.saying("`max_size` is 25165824").info["field"], "blob");
    site.ann.call_encoded("Get", request(5 * MB)).await.refused("BAD_REQUEST").saying("4194304");
    site.ann.call_encoded("PutManual", request(9 * MB)).await.refused("BAD_REQUEST").saying("8388608");
    site.sidecar.anonymous().call_encoded("Put", request(MB)).await.refused("BAD_TOKEN");
    site.sidecar
        .user_with_scopes("acme", "cy", &[])
        .call_encoded("PutManual", request(MB))
        .await
        .refused("NOT_ALLOWED");
    assert_eq!(site.sidecar.metric("leadkey_calls_total", &[("outcome", "BAD_TOKEN")]).await, 1.0);

    let fetches = site.fetches().await;
    site.ann.call("GetMany", json!({"ids": ["a", "a", "a"]})).await.refused("BAD_REQUEST").saying("64 MB");
    assert_eq!(site.fetches().await, fetches);
    assert_no_room_is_held(&site).await;
}

#[tokio::test]
async fn a_page_ends_by_the_size_of_its_values_and_not_of_their_stored_form() {
    let site = Site::start(Backend::Engine, "").await;
    for id in 0..5 {
        site.put_page(&id.to_string(), &refrain(MB + 100)).await;
    }
    assert_eq!(Vec::from_iter(site.ann.pages("List", json!({}), "items").await.iter().map(Vec::len)), [3, 2]);
}

#[tokio::test]
async fn calls_beyond_the_room_wait_their_turn_on_one_connection() {
    let site = Site::start(Backend::Engine, "large.in_flight_mb = 4").await;
    let round_trip = async |seed: u64| {
        let (id, value) = (seed.to_string(), blob(seed, (1 + seed as usize % 3) * MB));
        put_blob(&site.ann, &id, &value).await.unwrap();
        assert!(get_blob(&site.ann, &id).await.unwrap() == value);
    };
    join_all((0..12).map(round_trip)).await;
    assert_no_room_is_held(&site).await;
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_tenant_that_has_used_its_room_holds_up_no_other() {
    let site = Site::start(Backend::Proxied, "large.in_flight_mb = 4").await;
    let (gate, value) = (site.s3.as_ref().unwrap().hold(Moment::Uploaded), blob(1, 2 * MB));
    let (written, ()) = tokio::join!(put_blob(&site.ann, "a", &value), async {
        gate.reached().await;
        let hasty = site.sidecar.user("acme", "cy").with("grpc-timeout", "2S");
        let refusal = hasty.call("Put", json!({"id": "b", "page": refrain(MB)})).await.refused("OVERLOADED");
        assert_eq!((&*refusal.info["limit"], refusal.retry_after.is_some()), ("large.tenant_in_flight_mb", true));
        let staff = patient(site.sidecar.caller(json!({"sub": "sam", "scope": "leadkey.act_as"})));
        let staff = staff.with("leadkey-tenant", "acme");
        tokio::time::timeout(std::time::Duration::from_secs(2), put_blob(&staff, "c", &value)).await.unwrap_err();
        let audited = async || site.sidecar.logged("audit").into_iter().find(|line| line["event"] == "act_as");
        assert_eq!(eventually("the caller who left to be audited", audited).await["outcome"], "OVERLOADED");
        site.put_page("small", &noise(1, 3000)).await;
        put_blob(&patient(site.sidecar.user("globex", "bob")), "a", &value).await.unwrap();
        gate.open().await;
    });
    written.unwrap();
    assert_no_room_is_held(&site).await;
}

#[tokio::test]
async fn the_cache_counts_values_at_their_full_size_and_holds_no_room() {
    let site = Site::start(Backend::Engine, "cache.max_mb = 4").await;
    for (id, bytes, second_read) in [("fits", MB / 2, "hit"), ("too large", 3 * MB / 2, "miss")] {
        site.put_page(id, &refrain(bytes)).await;
        for source in ["miss", second_read] {
            let reply = site.ann.call("GetCached", json!({"id": id})).await;
            assert!(reply.ok()["page"] == refrain(bytes));
            assert_eq!(reply.cache(), source, "{id}");
        }
    }
    assert_no_room_is_held(&site).await;
}

#[tokio::test]
async fn large_values_count_toward_the_tenants_budget_and_not_as_capacity() {
    let budget = "budget.tenant = { read_units_per_second = 1, write_units_per_second = 1 }";
    let site = Site::start(Backend::Engine, budget).await;
    let written = site.ann.call_encoded("Create", Blob { id: "a".into(), blob: blob(1, 5 * MB) }.encode_to_vec()).await;
    assert_eq!((written.outcome(), written.write_units()), ("OK", 1.0));
    get_blob(&site.ann, "a").await.unwrap();
    for method in ["Create", "Get"] {
        site.ann.call(method, json!({"id": "b"})).await.refused("OVER_BUDGET");
    }
}
