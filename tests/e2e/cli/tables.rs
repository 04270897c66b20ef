use leadkey_tests::{Backend, Setup, Sidecar, on_each_backend};

use crate::shop::{SCHEMA, create, get};

const ITEM: &str = r#"{"PK": {"S": "T#acme#PRODUCT#A1"}, "SK": {"S": "PRODUCT"}, "entityType": {"S": "Product"}}"#;

on_each_backend! {
    async fn tables_are_checked_at_the_start_and_apply_can_run_twice(backend) {
        let deployment = Setup::new(backend).schema(SCHEMA).config("tables.shop = 'prod-shop'").write();
        let items = deployment.write("items.json", ITEM).display().to_string();
        deployment.run(&["serve"]).failed(&["table apply"]);
        deployment.run(&["load", "--table", "shop", &items]).failed(&["prod-shop", "table apply"]);
        assert!(deployment.run(&["table", "apply"]).ok().contains("prod-shop"));
        for name in ["shop", "prod-shop"] {
            assert!(deployment.run(&["load", "--table", name, &items]).ok().contains("Loaded 1 "));
        }
        deployment.run(&["load", "--table", "shops", &items]).failed(&["no table `shops`"]);
        assert_eq!(deployment.run(&["table", "apply"]).ok(), "Nothing to change.\n");
        let mut shop = Sidecar::start(deployment).await;
        get(&shop.user("acme", "ann"), "A1").await.ok();
        shop.stop().await;

        shop.write("schema.proto", SCHEMA.replace(r#"sort_key: "SK""#, r#"sort_key: "RANGE""#));
        shop.run(&["serve"]).failed(&["prod-shop", "RANGE"]);
    }
}

#[tokio::test]
async fn a_table_for_each_tenant_is_created_and_loaded_by_name() {
    let deployment = Setup::shop(Backend::Dynoxide).config("tables.shop = 'shop-{tenant}'").deploy();
    let items = deployment.write("items.json", ITEM).display().to_string();
    deployment.run(&["table", "apply", "--tenant", "acme", "--tenant", "globex"]).ok();
    deployment.run(&["load", "--table", "shop", &items]).failed(&["--tenant"]);
    deployment.run(&["load", "--table", "shop", "--tenant", "acme", &items]).ok();
    let mut shop = Sidecar::start(deployment).await;
    get(&shop.user("acme", "ann"), "A1").await.ok();
    create(&shop.user("globex", "bob"), "G1", 1).await.ok();
    assert_eq!(shop.items("shop-globex").await[0]["sku"]["S"], "G1");
    assert_eq!(shop.items("shop-acme").await.len(), 1);
}

#[test]
fn a_load_says_what_its_file_lacks_and_what_it_left_out() {
    let shop = Setup::shop(Backend::Dynoxide).deploy();
    let (put, more) =
        (format!(r#"{{"PutRequest": {{"Item": {ITEM}}}}}"#), format!(r#"{{"Items": [{ITEM}], "NextToken": "x"}}"#));
    for (file, warning) in [
        (format!(r#"{{"users": [{put}, {put}], "shop": [{put}]}}"#), Some(r#"2 requests for the table "users""#)),
        (more.clone(), Some("its scan was not finished")),
        (more + r#"{"Items": [], "NextToken": null}"#, None),
    ] {
        let loaded = shop.run(&["load", "--table", "shop", shop.write("items.json", file).to_str().unwrap()]);
        assert!(warning.map_or(loaded.stderr.is_empty(), |warning| loaded.stderr.contains(warning)), "{loaded:?}");
        assert!(loaded.ok().contains("Loaded 1 "));
    }
    let empty = shop.run(&["load", "--table", "shop", shop.write("items.json", "").to_str().unwrap()]);
    assert!(empty.stderr.contains("items.json has no items"), "{empty:?}");
}
