//! What a sidecar remembers of its callers.

use std::ops::Range;

use leadkey_tests::{Backend, Gate, Sts};
use serde_json::json;

use crate::rig::*;

const AT_ONCE: usize = 64;

async fn get_for_each(service: &Service, tenants: Range<usize>) -> Outcomes {
    let get = async |tenant| service.tenant(tenant).with("cache-control", "no-cache").call("Get", a_box()).await;
    flood(tenants, AT_ONCE, get).await
}

/// They would take over 1 GB if all were kept.
pub async fn verified_tokens() -> u64 {
    let sidecar = setup(Backend::Engine).start().await;
    let padding = "x".repeat(11_000);
    let get = async |number: usize| {
        let claims = json!({"tenant_id": "acme", "jti": number, "padding": padding});
        sidecar.caller(claims).call("Get", a_box()).await
    };
    assert_only(&flood(0..50_000, AT_ONCE, get).await, &["NOT_FOUND"]);
    resumed(&sidecar).await
}

pub async fn tenants_with_spend() -> u64 {
    let sidecar = setup(Backend::Engine).config("budget.tenant.monthly.read_units = 1000").start().await;
    let service = Service::connect(&sidecar, 1).await;
    assert_only(&get_for_each(&service, 0..500_000).await, &["NOT_FOUND"]);
    assert_only(&get_for_each(&service, 500_000..600_000).await, &["OVERLOADED"]);
    resumed(&sidecar).await
}

pub async fn other_tenants() -> u64 {
    let sidecar = setup(Backend::Engine).start().await;
    let service = Service::connect(&sidecar, 1).await;
    let is_known = async || sidecar.admin("/usage?tenant=tenant-0").await.1.contains("tenant-0");
    assert_only(&get_for_each(&service, 0..20_000).await, &["NOT_FOUND"]);
    assert!(is_known().await);
    assert_only(&get_for_each(&service, 20_000..200_000).await, &["NOT_FOUND"]);
    assert!(!is_known().await);
    resumed(&sidecar).await
}

pub async fn sessions() -> u64 {
    let sts = Sts::start();
    let sidecar = setup(Backend::Dynoxide).tenant_role(&sts).start().await;
    let service = Service::connect(&sidecar, 1).await;
    for (tenants, assumed) in [(0..49_900, 49_900), (0..100, 49_900), (49_900..101_000, 101_000), (0..100, 101_100)] {
        assert_only(&get_for_each(&service, tenants).await, &["NOT_FOUND"]);
        assert_eq!(sts.count(), assumed);
    }
    resumed(&sidecar).await
}

pub async fn stalled_sts() -> u64 {
    let gate = Gate::closed();
    let sts = Sts::behind(&gate);
    let sidecar = setup(Backend::Dynoxide).tenant_role(&sts).config("backend.request_timeout = '60s'").start().await;
    let service = Service::connect(&sidecar, 4).await;
    let hasty = sidecar.caller(json!({"scope": "leadkey.act_as"})).with("grpc-timeout", "2S");
    let get = async |tenant: usize| hasty.with("leadkey-tenant", &tenant.to_string()).call("Get", a_box()).await;
    let outcomes = flood(0..2 * MOST, PER_CONNECTION, get).await;
    assert!(!outcomes.contains_key("NOT_FOUND"), "{outcomes:?}");
    assert_eq!(sts.count(), BACKEND_CONNECTIONS, "{} MB", peak_mb(&sidecar));
    gate.open().await;
    assert_only(&get_for_each(&service, 0..1000).await, &["NOT_FOUND"]);
    resumed(&sidecar).await
}
