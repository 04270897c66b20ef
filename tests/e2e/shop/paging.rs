use std::collections::BTreeSet;

use leadkey_tests::{Backend, Setup, Sidecar, on_each_backend};
use serde_json::{Value, json};

use super::{all_open, buy, create};

/// A shop where Ann has placed this many orders, and the orders, oldest first.
async fn with_orders(backend: Backend, count: usize) -> (Sidecar, Vec<Value>) {
    let shop = Setup::shop(backend).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1000).await.ok();
    let mut orders = Vec::new();
    for key in 0..count {
        orders.push(buy(&ann, "ann", &key.to_string(), &[("A1", 1)]).await.ok()["order"].clone());
    }
    (shop, orders)
}

on_each_backend! {
    async fn pages_merge_every_shard_in_order(backend) {
        let (mut shop, orders) = with_orders(backend, 23).await;
        let ann = shop.user("acme", "ann");
        for size in [1, 5, 23, 100] {
            let pages = ann.pages("ListOpenOrders", all_open(size), "orders").await;
            assert_eq!(pages.concat(), orders, "pages of {size}");
            assert!(pages[..23 / size].iter().all(|page| page.len() == size), "pages of {size}");
        }
        let recent = json!({"since": orders[15]["create_time"], "page_size": 3});
        assert_eq!(ann.pages("ListOpenOrders", recent, "orders").await.concat(), orders[15..]);
        let shards = BTreeSet::from_iter(shop.items("shop").await.iter().filter_map(|item| Some(item.get("GSI1PK")?.to_string())));
        assert!(shards.len() > 1, "{shards:?}");
    }

    async fn a_page_token_works_after_a_restart_and_only_for_its_own_call(backend) {
        let (mut shop, mut orders) = with_orders(backend, 5).await;
        orders.sort_by_key(|order| std::cmp::Reverse(order["order_id"].to_string()));
        let ann = shop.user("acme", "ann");
        let first = ann.call("ListOrders", json!({"customer_id": "ann", "page_size": 2})).await.ok();
        assert_eq!(first["orders"], json!(orders[..2]));
        let token = first["next_page_token"].as_str().unwrap();
        let next = |customer, token: &str| json!({"customer_id": customer, "page_size": 2, "page_token": token});
        shop.restart().await;
        assert_eq!(ann.pages("ListOrders", next("ann", token), "orders").await.concat(), orders[2..]);

        shop.user("globex", "ann").call("ListOrders", next("ann", token)).await.refused("BAD_PAGE_TOKEN");
        shop.user("acme", "bob").call("ListOrders", next("bob", token)).await.refused("BAD_PAGE_TOKEN");
        ann.call("ListOrders", next("ann", &token[1..])).await.refused("BAD_PAGE_TOKEN");
        let mut other_method = all_open(2);
        other_method["page_token"] = token.into();
        assert_eq!(ann.call("ListOpenOrders", other_method).await.refused("BAD_PAGE_TOKEN").code, "INVALID_ARGUMENT");
    }
}
