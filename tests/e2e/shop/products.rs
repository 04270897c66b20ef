use leadkey_tests::{Setup, on_each_backend};
use serde_json::json;

use super::{create, get, restock, stock};

on_each_backend! {
    async fn a_product_is_created_read_updated_and_deleted(backend) {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        let price = "12345678901234567890.123456789012345678";
        let product = json!({"sku": "A1", "name": "Amboß ⚒", "price": price, "stock": "3"});
        let created = ann.call("CreateProduct", json!({"product": product})).await.ok();
        assert_eq!(created, json!({"sku": "A1", "name": "Amboß ⚒", "price": price, "stock": "3", "etag": created["etag"]}));
        assert_eq!(get(&ann, "A1").await.ok(), created);
        assert_eq!(create(&ann, "A1", 9).await.refused("ALREADY_EXISTS").code, "ALREADY_EXISTS");

        let renamed = ann.call("UpdateProduct", json!({"product": {"sku": "A1", "name": "Anvil"}})).await.ok();
        assert_eq!((&renamed["name"], &renamed["stock"]), (&json!("Anvil"), &json!("3")));
        let masked = json!({"product": {"sku": "A1", "name": "ignored"}, "update_mask": "stock"});
        let emptied = ann.call("UpdateProduct", masked).await.ok();
        assert_eq!((&emptied["name"], emptied.get("stock")), (&json!("Anvil"), None));
        assert_eq!(restock(&ann, "A1", 5).await.ok()["stock"], "5");

        assert_eq!(ann.call("DeleteProduct", json!({"sku": "A1"})).await.ok(), json!({}));
        assert_eq!(get(&ann, "A1").await.refused("NOT_FOUND").code, "NOT_FOUND");
        ann.call("DeleteProduct", json!({"sku": "A1"})).await.refused("NOT_FOUND");
        restock(&ann, "A1", 1).await.refused("NOT_FOUND");
        get(&ann, "A1").await.refused("NOT_FOUND");
    }

    async fn a_write_from_an_outdated_copy_is_refused(backend) {
        let shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        let first = create(&ann, "A1", 1).await.ok()["etag"].clone();
        let rename = async |etag, name| ann.call("UpdateProduct", json!({"product": {"sku": "A1", "name": name, "etag": etag}})).await;
        let second = rename(&first, "second").await.ok()["etag"].clone();
        assert_eq!(rename(&first, "lost").await.refused("STALE_ETAG").code, "ABORTED");
        ann.call("DeleteProduct", json!({"sku": "A1", "etag": first})).await.refused("STALE_ETAG");
        assert_eq!(get(&ann, "A1").await.ok()["name"], "second");

        ann.call("DeleteProduct", json!({"sku": "A1", "etag": second})).await.ok();
        rename(&second, "gone").await.refused("NOT_FOUND");
        create(&ann, "A1", 1).await.ok();
        rename(&first, "from its last life").await.refused("STALE_ETAG");
    }

    async fn tenants_with_the_same_ids_never_meet(backend) {
        let shop = Setup::shop(backend).start().await;
        let (acme, prefix) = (shop.user("acme", "ann"), shop.user("acm", "ann"));
        create(&acme, "A1", 1).await.ok();
        get(&acme, "A1").await.ok();
        get(&prefix, "A1").await.refused("NOT_FOUND");
        restock(&prefix, "A1", 1).await.refused("NOT_FOUND");
        prefix.call("DeleteProduct", json!({"sku": "A1"})).await.refused("NOT_FOUND");
        create(&prefix, "A1", 70).await.ok();
        assert_eq!((stock(&acme, "A1").await, stock(&prefix, "A1").await), (1, 70));
        get(&prefix.with("leadkey-tenant", "acme"), "A1").await.refused("NOT_ALLOWED");
    }

    async fn scopes_and_requirements_guard_each_method(backend) {
        let shop = Setup::shop(backend).start().await;
        let (clerk, customer) = (shop.user("acme", "clerk"), shop.user_with_scopes("acme", "ann", &["catalog"]));
        let refusal = create(&customer, "A1", 1).await.refused("NOT_ALLOWED").saying("catalog.write");
        assert_eq!(refusal.code, "PERMISSION_DENIED");
        create(&clerk, "A1", 1).await.ok();
        restock(&clerk, "A1", -1).await.refused("NOT_ALLOWED");
        customer.call("ListOrders", json!({"customer_id": "ann"})).await.ok();
        customer.call("ListOrders", json!({"customer_id": "clerk"})).await.refused("NOT_ALLOWED");
        assert_eq!(stock(&customer, "A1").await, 1);
    }

    async fn items_are_stored_as_declared_and_keep_what_others_wrote(backend) {
        let mut legacy = json!({
            "PK": {"S": "T#acme#PRODUCT#A1"}, "SK": {"S": "PRODUCT"}, "entityType": {"S": "Product"},
            "sku": {"S": "A1"}, "price": {"N": "9.5"}, "stock": {"N": "2"}, "warehouse": {"SS": ["north"]},
        });
        let setup = Setup::shop(backend).config("tables.shop = 'prod-shop'");
        let mut shop = setup.seed("shop", json!([legacy])).start().await;
        let ann = shop.user("acme", "ann");
        assert_eq!(get(&ann, "A1").await.ok()["price"], "9.5");
        let etag = restock(&ann, "A1", 1).await.ok()["etag"].clone();
        (legacy["stock"], legacy["etag"]) = (json!({"N": "3"}), json!({"S": etag}));
        assert_eq!(shop.items("prod-shop").await, [legacy.clone()]);

        legacy["stock"] = json!({"S": "plenty"});
        shop.put_items("prod-shop", json!([legacy])).await;
        assert_eq!(get(&ann, "A1").await.refused("BAD_STORED_ITEM").saying("stock").code, "DATA_LOSS");
    }

    async fn acknowledged_writes_survive_a_kill(backend) {
        let mut shop = Setup::shop(backend).start().await;
        let ann = shop.user("acme", "ann");
        let created = create(&ann, "A1", 4).await.ok();
        shop.kill();
        shop.restart().await;
        assert_eq!(get(&ann, "A1").await.ok(), created);
    }
}
