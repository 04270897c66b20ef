use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;

use futures_util::future::join_all;
use leadkey_tests::{Backend, Issuer, Setup, Sidecar, eventually};
use serde_json::json;

use crate::shop::{SCHEMA, all_open, buy, create, get, restock, stock};

const GUARDED: (&str, &str) =
    (r#"cache: { max_age: "30s" }"#, r#"cache: { max_age: "30s" } access: { scopes: "new" }"#);

async fn shop() -> Sidecar {
    Setup::new(Backend::Engine).schema(SCHEMA).start().await
}

#[tokio::test]
async fn reloads_under_load_drop_no_call_and_serve_nothing_stale() {
    let mut shop = shop().await;
    let (ann, done) = (shop.user("acme", "ann"), Cell::new(false));
    let work = async |sku: usize| {
        let (sku, mut count) = (sku.to_string(), 1);
        create(&ann, &sku, 1).await.ok();
        while !done.get() {
            count += 1;
            restock(&ann, &sku, 1).await.ok();
            assert_eq!(get(&ann, &sku).await.ok()["stock"], count.to_string());
        }
    };
    let reload = async {
        for round in 0..8 {
            shop.write("schema.proto", SCHEMA.replace("30s", ["30s", "31s"][round % 2]));
            shop.reload().await.unwrap();
        }
        done.set(true);
    };
    tokio::join!(join_all((0..4).map(work)), reload);
}

#[tokio::test]
async fn a_config_maps_symlink_swap_is_noticed() {
    let deployment = Setup::new(Backend::Engine).schema(SCHEMA).deploy();
    let config = fs::read_to_string(deployment.path("leadkey.toml")).unwrap();
    let publish = |version: &str, schema: &str, budget: &str| {
        deployment.write(&format!("{version}/schema.proto"), schema);
        deployment.write(&format!("{version}/leadkey.toml"), format!("{config}\n{budget}"));
        symlink(version, deployment.path("..data_tmp")).unwrap();
        fs::rename(deployment.path("..data_tmp"), deployment.path("..data")).unwrap();
    };
    publish("..1", SCHEMA, "");
    for name in ["schema.proto", "leadkey.toml"] {
        fs::remove_file(deployment.path(name)).unwrap();
        symlink(format!("..data/{name}"), deployment.path(name)).unwrap();
    }
    let shop = Sidecar::start(deployment.clone()).await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    get(&ann, "A1").await.ok();

    publish("..2", &SCHEMA.replace(GUARDED.0, GUARDED.1), "[budget.tenant]\nwrite_units_per_second = 0");
    fs::remove_dir_all(shop.path("..1")).unwrap();
    eventually("the new schema", async || get(&ann, "A1").await.result.err()).await;
    get(&ann, "A1").await.refused("NOT_ALLOWED");
    create(&ann, "B2", 1).await.refused("OVER_BUDGET");
}

#[tokio::test]
async fn a_cached_answer_does_not_outlive_its_schema_or_its_table() {
    let mut shop = Setup::new(Backend::Dynoxide).schema(SCHEMA).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    assert_eq!(get(&ann, "A1").await.ok()["name"], "Anvil");
    shop.write("schema.proto", SCHEMA.replace("name = 2;", r#"name = 2 [(leadkey.v1.field).attribute = "title"];"#));
    shop.accept_breaks();
    shop.reload().await.unwrap();
    assert_eq!(get(&ann, "A1").await.ok().get("name"), None);

    shop.reconfigure("tables.shop = 'moved'");
    assert!(shop.reload().await.unwrap_err().contains("moved"));
    get(&ann, "A1").await.ok();
    shop.run(&["table", "apply"]).ok();
    let recovered = async || (shop.metric("leadkey_reload_failing", &[]).await == 0.0).then_some(());
    eventually("the reload to be tried again", recovered).await;
    get(&ann, "A1").await.refused("NOT_FOUND");
}

#[tokio::test]
async fn a_bad_reload_keeps_all_of_the_old_state_and_says_why() {
    let mut shop = shop().await;
    let ann = shop.user("acme", "ann");
    shop.write("schema.proto", SCHEMA.replace("{sku}", "{skew}"));
    shop.reconfigure("budget.tenant.write_units_per_second = 0");
    assert!(shop.reload().await.unwrap_err().contains("skew"));
    shop.write("schema.proto", "");
    assert!(shop.reload().await.unwrap_err().contains("no method"));
    shop.write("secret", "short");
    shop.write("schema.proto", SCHEMA.replace(GUARDED.0, GUARDED.1));
    assert!(shop.reload().await.unwrap_err().contains("secret"));
    shop.write("leadkey.toml", "[lisen]");
    assert!(shop.reload().await.unwrap_err().contains("leadkey.toml:1"));

    create(&ann, "A1", 1).await.ok();
    assert_eq!(stock(&ann, "A1").await, 1);
    assert_eq!((shop.admin("/readyz").await.0, shop.metric("leadkey_reload_failing", &[]).await), (200, 1.0));
}

#[tokio::test]
async fn a_reload_forgives_no_spend_and_names_what_needs_a_restart() {
    let mut shop = Setup::shop(Backend::Engine).config("budget.tenant.daily.write_units = 1").start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    shop.reconfigure("limits.connections = 7");
    shop.reload().await.unwrap();
    create(&ann, "B2", 1).await.refused("OVER_BUDGET");
    assert_eq!(shop.logged("these changes wait for a restart")[0]["sections"], "limits");
    shop.reconfigure("budget.tenant.daily.write_units = 5");
    shop.reload().await.unwrap();
    create(&ann, "B2", 1).await.ok();
}

#[tokio::test]
async fn changed_signing_keys_and_secrets_take_effect_unasked() {
    let shop = shop().await;
    let (ann, issuer) = (shop.user("acme", "ann"), Issuer::random());
    create(&ann, "A1", 2).await.ok();
    for key in ["1", "2"] {
        buy(&ann, "ann", key, &[("A1", 1)]).await.ok();
    }
    let mut second_page = all_open(1);
    second_page["page_token"] = ann.call("ListOpenOrders", all_open(1)).await.ok()["next_page_token"].clone();
    shop.write("secret", "another secret, also of more than thirty-two bytes");
    let refusal =
        eventually("the new secret", async || ann.call("ListOpenOrders", second_page.clone()).await.result.err());
    assert_eq!(refusal.await.reason, "BAD_PAGE_TOKEN");

    shop.write("jwks.json", issuer.jwks());
    assert_eq!(eventually("the old key to go", async || get(&ann, "A1").await.result.err()).await.reason, "BAD_TOKEN");
    get(&shop.bearer(&issuer.sign(json!({"tenant_id": "acme"}))), "A1").await.ok();
}
