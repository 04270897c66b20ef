use std::time::{Duration, Instant};

use futures_util::future::join_all;
use leadkey_tests::{Fault, eventually, on_each_backend};

use super::*;

async fn shop(config: &str) -> Sidecar {
    Setup::shop(Backend::Engine).config(config).start().await
}

#[tokio::test]
async fn a_call_is_settled_to_its_real_cost_and_refusals_and_cache_hits_are_free() {
    let shop = shop(&format!("budget.tenant = {}", allowance(10))).await;
    let ann = shop.user("acme", "ann");
    assert_eq!(create(&ann, "big", 50_000).await.write_units(), 49.0);
    let refusal = create(&ann, "small", 1).await.refused("OVER_BUDGET");
    assert_eq!(refusal.info["budget"], "tenant.write_units_per_second");
    assert!(
        refusal.retry_after.unwrap() > Duration::from_secs(4_000_000) && refusal.details.contains_key("QuotaFailure")
    );
    let get = async || ann.call("GetProduct", json!({"sku": "big"})).await;
    let read_units = get().await.read_units();
    assert_eq!(get().await.cache(), "hit");

    let used = usage(&shop, "acme").await;
    assert_eq!((&used["write_units"], &used["read_units"]), (&json!(49.0), &json!(read_units)));
    let creates = &used["methods"]["shop.v1.Shop/CreateProduct"];
    assert_eq!((&creates["calls"], &creates["refused"]), (&json!(1), &json!(1)));
    assert!(!shop.admin("/metrics").await.1.contains("acme"), "a tenant is a metric label");
}

#[tokio::test]
async fn tiers_overrides_and_shadow_mode_each_apply_to_their_tenants() {
    let [two, four, six] = [2, 4, 6].map(allowance);
    let config =
        format!("[budget]\ntenant = {two}\ntiers.gold = {four}\noverrides = {{ vip = {six}, trial.shadow = true }}");
    let setup = Setup::shop(Backend::Engine).env("LEADKEY_AUTH__ISSUERS__0__TIER_CLAIM", "plan");
    let shop = setup.config(&config).start().await;
    for (tenant, plan, units) in [("acme", "free", 2), ("globex", "gold", 4), ("vip", "gold", 6)] {
        let caller = shop.caller(json!({"tenant_id": tenant, "plan": plan, "scope": "catalog.write"}));
        assert_eq!(allowed(&caller).await.0, units);
    }
    for sku in ["a", "b", "c", "d", "e"] {
        create(&shop.user("trial", "tom"), sku, 1).await.ok();
    }
    let budget = [("budget", "tenant.write_units_per_second")];
    assert_eq!(shop.metric("leadkey_budget_shadow_refusals_total", &budget).await, 3.0);
}

#[tokio::test]
async fn method_and_index_budgets_hold_all_tenants_together_under_the_schemas_names() {
    let (three, two) = (allowance(3), allowance(2));
    let shop = shop(&format!(
        "tables.shop = 'prod-shop'\n[budget]\nmethods.'shop.v1.Shop/CreateProduct' = {three}\nindexes.'shop/GSI1' = {two}"
    ))
    .await;
    let budget = "methods.shop.v1.Shop/CreateProduct.write_units_per_second";
    assert_eq!(allowed(&shop.user("acme", "ann")).await, (3, budget.into()));
    assert_eq!(allowed(&shop.user("globex", "bob")).await, (0, budget.into()));
    let order = async |tenant: &str| {
        let caller = shop.user(tenant, "ann").with_idempotency_key("once");
        caller.call("PlaceOrder", json!({"order": {"customer_id": "ann"}})).await
    };
    order("a").await.ok();
    order("b").await.ok();
    assert_eq!(order("c").await.refused("OVER_BUDGET").info["budget"], "indexes.shop/GSI1.write_units_per_second");
}

#[test]
fn a_budget_for_something_that_the_schema_lacks_is_refused() {
    for (section, near) in
        [("methods.'shop.v1.Shop/GetProdcut'", "GetProduct"), ("tables.shops", "`shop`"), ("indexes.GSI1", "shop/GSI1")]
    {
        let config = format!("[budget.{section}]\nread_units_per_second = 1");
        Setup::shop(Backend::Engine).config(&config).write().run(&["serve"]).failed(&["budget.", near]);
    }
}

#[tokio::test]
async fn a_monthly_cap_survives_a_reload_a_restart_and_a_crash() {
    let mut shop = shop("budget.tenant.monthly.write_units = 6").await;
    let ann = shop.user("acme", "ann");
    create(&ann, "before a reload", 1).await.ok();
    shop.reload().await.unwrap();
    create(&ann, "before a restart", 1).await.ok();
    shop.restart().await;
    create(&ann, "before a crash", 1).await.ok();
    let file = shop.path("leadkey-spend.jsonl");
    eventually("a save", async || std::fs::read_to_string(&file).unwrap().contains("[0.0,3.0]").then_some(())).await;
    shop.kill();
    shop.restart().await;
    assert_eq!(allowed(&ann).await, (3, "tenant.monthly.write_units".into()));
}

#[tokio::test]
async fn a_flood_of_tiny_updates_to_a_huge_item_is_held_to_its_budget_and_spares_the_neighbour() {
    const RATE: f64 = 100.0;
    let mut shop = shop(&format!("budget.overrides.noisy.write_units_per_second = {RATE}")).await;

    let (noisy, quiet) = (shop.user("noisy", "ned"), shop.user("quiet", "quinn"));
    create(&noisy, "huge", 400_000).await.ok();
    // So that the flood starts with nothing owed.
    shop.restart().await;

    let began = Instant::now();
    let update = async |_| noisy.call("Restock", json!({"sku": "huge", "quantity": 1})).await;
    let neighbour = async |number: usize| create(&quiet, &number.to_string(), 1).await;
    let (flood, neighbours) = tokio::join!(join_all((0..200).map(update)), join_all((0..64).map(neighbour)));
    assert!(neighbours.iter().all(|reply| reply.outcome() == "OK"));
    assert!(flood.iter().all(|reply| ["OK", "OVER_BUDGET"].contains(&reply.outcome())));
    let spent = usage(&shop, "noisy").await["write_units"].as_f64().unwrap();
    assert!((391.0..=RATE * (1.0 + began.elapsed().as_secs_f64()) + 4.0 * 391.0).contains(&spent), "{spent}");
}

on_each_backend! {
    async fn an_update_that_fails_its_condition_pays_for_the_item_that_it_met(backend) {
        let item = json!({"PK": {"S": "T#acme#PRODUCT#big"}, "SK": {"S": "PRODUCT"}, "entityType": {"S": "Product"},
            "etag": {"S": "now"}, "name": {"S": "x".repeat(100_000)}});
        let shop = Setup::shop(backend).seed("shop", json!([item])).start().await;
        let stale = json!({"product": {"sku": "big", "stock": 1, "etag": "before"}});
        let reply = shop.user("acme", "ann").call("UpdateProduct", stale).await;
        assert_eq!((reply.outcome(), reply.write_units()), ("STALE_ETAG", 98.0));
    }
}

#[tokio::test]
async fn backend_throttling_is_passed_on_with_its_reason_and_the_admin_port_names_the_keys() {
    let shop = Setup::shop(Backend::Proxied).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "hot", 100_000).await.ok();
    create(&ann, "warm", 30_000).await.ok();
    shop.proxy().always("read", Fault::Throttle);
    let refusal = ann.call("GetProduct", json!({"sku": "warm"})).await.refused("THROTTLED");
    assert!(format!("{refusal:?}").contains("TableReadKeyRangeThroughputExceeded") && refusal.retry_after.is_some());

    let keys = admin_json(&shop, "/hot-keys?top=1").await;
    let hottest = json!({"table": "shop", "index": null, "tenant": "acme", "key": "T#acme#PRODUCT#hot", "count": 98.0});
    assert_eq!(keys["hottest"], json!([hottest]));
    assert_eq!(keys["most_throttled"][0]["key"], "T#acme#PRODUCT#warm");
    assert_eq!(shop.admin("/hot-keys?top=many").await.0, 400);
}

#[tokio::test]
async fn one_tenant_fills_no_more_than_its_share_of_the_cache() {
    let shop = shop("cache = { max_mb = 2, tenant_max_mb = 1 }\nbudget.tenant.write_units_per_second = inf").await;
    let (greedy, quiet) = (shop.user("greedy", "gus"), shop.user("quiet", "quinn"));
    let is_kept = async |caller: &Caller, sku: &str| {
        create(caller, sku, 300_000).await.ok();
        caller.call("GetProduct", json!({"sku": sku})).await.ok();
        caller.call("GetProduct", json!({"sku": sku})).await.cache() == "hit"
    };
    let mut kept = 0;
    for sku in 0..8 {
        kept += usize::from(is_kept(&greedy, &sku.to_string()).await);
    }
    assert_eq!((kept, is_kept(&quiet, "a").await), (3, true));
}

#[tokio::test]
async fn reports_need_a_token_with_their_scope_and_metrics_need_none() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let of_a_user = shop.issuer.sign(json!({"tenant_id": "acme", "scope": shop.scopes().join(" ")}));
    for path in ["/usage", "/usage?tenant=acme", "/hot-keys"] {
        let answers =
            [shop.admin_with(path, "").await, shop.admin_with(path, &of_a_user).await, shop.admin(path).await];
        assert_eq!(answers.map(|(status, _)| status), [401, 403, 200]);
    }
    assert_eq!(shop.admin_with("/metrics", "").await.0, 200);
}

#[tokio::test]
async fn a_write_that_only_reads_is_held_to_the_read_budget() {
    let setup = Setup::new(Backend::Engine).schema_file("tests/e2e/patterns/guarded.proto");
    let sidecar = setup.config("budget.tenant.daily.read_units = 3").start().await;
    let mut outcomes = Vec::new();
    for _ in 0..5 {
        outcomes.push(sidecar.user("acme", "ann").call("UseBox", json!({"id": "none"})).await.outcome().to_owned());
    }
    assert_eq!(outcomes, ["NOT_FOUND", "NOT_FOUND", "NOT_FOUND", "OVER_BUDGET", "OVER_BUDGET"]);
}

#[tokio::test]
async fn a_restart_keeps_a_tenants_tier_and_its_spend_from_before_the_cap() {
    let setup = Setup::shop(Backend::Engine).env("LEADKEY_AUTH__ISSUERS__0__TIER_CLAIM", "plan");
    let mut shop = setup.start().await;
    create(&gold(&shop), "a", 3500).await.ok();
    shop.reconfigure(TIERED_CAPS);
    shop.reload().await.unwrap();
    shop.restart().await;
    assert_eq!(allowed(&job(&shop)).await.0, 2);
}
