use futures_util::future::join_all;
use leadkey_tests::{Setup, on_each_backend};
use serde_json::json;

use super::{buy, create, open_orders, restock, stock};

on_each_backend! {
    async fn sixty_four_buyers_of_ten_units_make_ten_orders_and_repeats_make_none(backend) {
        let mut shop = Setup::shop(backend).start().await;
        let clerk = shop.user("acme", "clerk");
        create(&clerk, "A1", 10).await.ok();
        let buyers = Vec::from_iter((0..64).map(|n| format!("buyer{n}")).map(|name| (shop.user("acme", &name), name)));
        let rush = || join_all(buyers.iter().map(|(buyer, name)| buy(buyer, name, "the-same-key", &[("A1", 1)])));

        let first = rush().await;
        let count = |outcome| first.iter().filter(|reply| reply.outcome() == outcome).count();
        assert_eq!((count("OK"), count("OUT_OF_STOCK")), (10, 54), "{:?}", Vec::from_iter(first.iter().map(|it| it.outcome())));
        for (again, first) in rush().await.iter().zip(&first) {
            assert_eq!((again.outcome(), again.result.as_ref().ok()), (first.outcome(), first.result.as_ref().ok()));
        }
        assert_eq!((stock(&clerk, "A1").await, open_orders(&clerk).await.len()), (0, 10));
        let stored = shop.items("shop").await;
        assert_eq!(stored.iter().filter(|item| item["entityType"]["S"] == "Order").count(), 10);
    }

    async fn concurrent_repeats_of_one_call_make_one_order(backend) {
        let mut shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        create(&ann, "A1", 100).await.ok();
        let replies = join_all((0..16).map(|_| buy(&ann, "ann", "once", &[("A1", 2)]))).await;
        assert!(replies.iter().all(|reply| reply.ok() == replies[0].ok()));
        shop.restart().await;
        assert_eq!(buy(&ann, "ann", "once", &[("A1", 2)]).await.ok(), replies[0].ok());
        assert_eq!((stock(&ann, "A1").await, open_orders(&ann).await.len()), (98, 1));
    }

    async fn an_idempotency_key_is_required_and_bound_to_its_request(backend) {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        create(&ann, "A1", 5).await.ok();
        let order = json!({"order": {"customer_id": "ann", "lines": [{"sku": "A1", "quantity": 1}]}});
        ann.call("PlaceOrder", order).await.refused("BAD_REQUEST").saying("idempotency-key");
        buy(&ann, "ann", "k", &[("A1", 1)]).await.ok();
        buy(&ann, "ann", "k", &[("A1", 2)]).await.refused("IDEMPOTENCY_KEY_REUSED");

        let once = ann.with_idempotency_key("k");
        assert_eq!(restock(&once, "A1", 10).await.ok(), restock(&once, "A1", 10).await.ok());
        assert_eq!(stock(&ann, "A1").await, 14);
    }

    async fn a_write_is_not_applied_again_after_its_table_moves(backend) {
        let mut shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        let once = ann.with_idempotency_key("k");
        create(&ann, "A1", 5).await.ok();
        restock(&once, "A1", 10).await.ok();
        let items = shop.items("shop").await;
        shop.reconfigure("tables.shop = 'moved'");
        shop.run(&["table", "apply"]).ok();
        shop.put_items("moved", json!(items)).await;
        shop.restart().await;
        restock(&once, "A1", 10).await.refused("IDEMPOTENCY_KEY_REUSED").saying("another deployed name");
        assert_eq!(stock(&ann, "A1").await, 15);
    }

    async fn an_order_is_all_or_nothing(backend) {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        create(&ann, "A1", 5).await.ok();
        create(&ann, "B2", 1).await.ok();
        assert_eq!(buy(&ann, "ann", "1", &[("A1", 1), ("B2", 2)]).await.refused("OUT_OF_STOCK").code, "FAILED_PRECONDITION");
        buy(&ann, "ann", "2", &[("A1", 9), ("none", 1)]).await.refused("NOT_FOUND");
        buy(&ann, "ann", "3", &[("A1", 1), ("A1", 1)]).await.refused("BAD_REQUEST");
        buy(&ann, "bob", "4", &[("A1", 1)]).await.refused("NOT_ALLOWED");
        assert_eq!((stock(&ann, "A1").await, stock(&ann, "B2").await, open_orders(&ann).await.len()), (5, 1, 0));
        buy(&ann, "ann", "1", &[("A1", 2), ("B2", 1)]).await.ok();
        assert_eq!((stock(&ann, "A1").await, stock(&ann, "B2").await), (3, 0));
    }

    async fn a_shipped_order_leaves_the_index_of_open_ones(backend) {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        create(&ann, "A1", 5).await.ok();
        let order = buy(&ann, "ann", "k", &[("A1", 1)]).await.ok()["order"].clone();
        assert_eq!(order["status"], "OPEN");
        assert_eq!(open_orders(&ann).await, std::slice::from_ref(&order));
        assert!(open_orders(&shop.user("globex", "ann")).await.is_empty());

        let address = json!({"customer_id": "ann", "order_id": order["order_id"]});
        let shipped = ann.call("ShipOrder", address.clone()).await.ok();
        assert_eq!((&shipped["status"], &shipped["create_time"]), (&json!("SHIPPED"), &order["create_time"]));
        assert!(open_orders(&ann).await.is_empty());
        ann.call("ShipOrder", address).await.refused("NOT_OPEN");
        assert_eq!(ann.call("ListOrders", json!({"customer_id": "ann"})).await.ok(), json!({"orders": [shipped]}));
    }
}
