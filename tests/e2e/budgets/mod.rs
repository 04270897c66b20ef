//! Cost caps, through the real binary.

mod linked;
mod single;

use leadkey_tests::{Backend, Caller, Reply, Setup, Sidecar};
use serde_json::{Value, json};

/// Settings for this many write units and, within a test's life, no more.
fn allowance(units: u32) -> String {
    format!("{{ write_units_per_second = {}, burst_seconds = 1e6 }}", (f64::from(units) - 0.5) / 1e6)
}

/// Costs one write unit, where `bytes` is small.
async fn create(caller: &Caller, sku: &str, bytes: usize) -> Reply {
    caller.call("CreateProduct", json!({"product": {"sku": sku, "name": "x".repeat(bytes)}})).await
}

/// How many one-unit writes pass before the first refusal, and the budget that it names.
async fn allowed(caller: &Caller) -> (usize, String) {
    for count in 0..1000 {
        let reply = create(caller, &format!("{:x}", fastrand::u64(..)), 1).await;
        if reply.outcome() != "OK" {
            return (count, reply.refused("OVER_BUDGET").info["budget"].clone());
        }
    }
    panic!("nothing was refused");
}

async fn admin_json(sidecar: &Sidecar, path: &str) -> Value {
    let (status, body) = sidecar.admin(path).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

async fn usage(sidecar: &Sidecar, tenant: &str) -> Value {
    admin_json(sidecar, &format!("/usage?tenant={tenant}")).await["tenants"][0].take()
}

const TIERED_CAPS: &str = "budget = { tenant.monthly.write_units = 1, tiers.gold.monthly.write_units = 6 }";

fn gold(shop: &Sidecar) -> Caller {
    shop.caller(json!({"tenant_id": "acme", "plan": "gold", "scope": "catalog.write"}))
}

/// Acts for the same tenant, and does not know its tier.
fn job(shop: &Sidecar) -> Caller {
    shop.caller(json!({"sub": "job", "scope": "leadkey.act_as catalog.write"})).with("leadkey-tenant", "acme")
}
