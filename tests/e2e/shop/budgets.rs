use leadkey_tests::{Backend, Setup, on_each_backend};
use serde_json::json;

use super::{all_open, buy, create, get};

/// So slow that nothing comes back while a test runs.
const THREE_WRITES: &str = "write_units_per_second = 0.001\nburst_seconds = 3000";

on_each_backend! {
    async fn a_tenant_over_its_budget_is_refused_and_its_neighbour_is_not(backend) {
        let shop = Setup::shop(backend).config(&format!("[budget.tenant]\n{THREE_WRITES}")).start().await;
        let ann = shop.user("acme", "ann");
        let (mut made, mut used) = (0, 0.0);
        let refusal = loop {
            let reply = create(&ann, &format!("A{made}"), 1).await;
            if reply.result.is_err() {
                break reply.refused("OVER_BUDGET");
            }
            (made, used) = (made + 1, used + reply.write_units());
            assert!(made < 20, "never refused");
        };
        assert!((2.0..=4.0).contains(&used), "{used}");
        assert_eq!((&*refusal.code, &*refusal.info["budget"]), ("RESOURCE_EXHAUSTED", "tenant.write_units_per_second"));
        assert!(refusal.retry_after.is_some() && refusal.details.contains_key("QuotaFailure"), "{refusal:?}");
        get(&ann, &format!("A{made}")).await.refused("NOT_FOUND");
        create(&shop.user("globex", "bob"), "A0", 1).await.ok();
    }
}

#[tokio::test]
async fn a_tables_budget_is_shared_by_its_tenants() {
    let shop = Setup::shop(Backend::Engine).config(&format!("[budget.tables.shop]\n{THREE_WRITES}")).start().await;
    let mut replies = Vec::new();
    for tenant in ["a", "b", "c", "d", "e"] {
        replies.push(create(&shop.user(tenant, "ann"), "A1", 1).await);
    }
    replies[1].ok();
    assert_eq!(replies[4].refused("OVER_BUDGET").info["budget"], "tables.shop.write_units_per_second");
}

#[tokio::test]
async fn cache_hits_are_served_when_the_budget_is_spent() {
    let shop = Setup::shop(Backend::Engine).config("budget.tenant.daily.read_units = 2").start().await;
    let ann = shop.user("acme", "ann");
    for sku in ["a", "b", "c", "d", "e", "f"] {
        get(&ann, sku).await;
    }
    get(&ann, "g").await.refused("OVER_BUDGET");
    assert_eq!(get(&ann, "a").await.cache(), "hit");
}

#[tokio::test]
async fn the_engine_bills_what_dynoxide_bills() {
    let mut bills = Vec::new();
    for backend in [Backend::Engine, Backend::Dynoxide] {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        let replies = [
            get(&ann, "none").await,
            ann.call("CreateProduct", json!({"product": {"sku": "A1", "name": "x".repeat(9000), "stock": 5}})).await,
            buy(&ann, "ann", "k", &[("A1", 1)]).await,
        ];
        bills.push(replies.map(|reply| (reply.read_units(), reply.write_units())));
    }
    assert_eq!(bills[0], bills[1]);
    assert_eq!(bills[0][..2], [(0.5, 0.0), (0.0, 9.0)]);
}

#[tokio::test]
async fn a_list_at_its_cap_returns_what_it_has_and_a_token() {
    let budget = "[budget]\ncall.max_read_units = 6\ntenant.write_units_per_second = inf";
    let shop = Setup::shop(Backend::Engine).config(budget).start().await;
    let ann = shop.user("acme", "ann");
    let sku = "x".repeat(1900);
    create(&ann, &sku, 100).await.ok();
    let mut orders = Vec::new();
    for key in 0..60 {
        orders.push(buy(&ann, "ann", &key.to_string(), &[(&sku, 1)]).await.ok()["order"].clone());
    }
    let pages = ann.pages("ListOpenOrders", all_open(100), "orders").await;
    assert!(pages.len() > 1);
    assert_eq!(pages.concat(), orders);
}
