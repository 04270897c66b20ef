use leadkey_tests::{Sidecar, on_each_backend};

use super::*;

on_each_backend! {
    async fn the_token_alone_decides_the_tenant_in_the_key(backend) {
        let mut office = office(backend).start().await;
        for tenant in ["acme", "acme1", "Acme"] {
            hire(&office.user(tenant, "ann"), "same").await;
            hire(&office.user(tenant, "ann"), tenant).await;
        }
        let acme = office.user("acme", "ann").with("tenant", "acme1").with("tenant_id", "acme1");
        assert_eq!(ids(&acme.call("ListPeople", json!({})).await.ok()["people"]), ["acme", "same"]);
        acme.call("GetPerson", id("acme1")).await.refused("NOT_FOUND");
        acme.call("Fire", id("acme1")).await.refused("NOT_FOUND");
        let items = office.items("office").await;
        assert_eq!(items.iter().filter(|item| item["PK"]["S"] == "T#acme#PEOPLE").count(), 2);
    }

    async fn an_item_with_another_tenants_field_looks_like_no_item_and_cannot_be_changed(backend) {
        let mut office = office(backend).start().await;
        let (acme, globex) = (office.user("acme", "ann"), office.user("globex", "ann"));
        let made = acme.call("CreateDevice", json!({"device": {"id": "d1", "name": "locked", "owner": "globex"}})).await;
        assert_eq!(made.ok()["owner"], "acme");
        acme.call("GetDevice", id("d1")).await.ok();
        let before = office.items("devices").await;

        let attempts = async |device: &str| {
            let change = json!({"device": {"id": device, "name": "mine", "owner": "acme", "etag": "stale"}});
            let mut refusals = Vec::new();
            for (method, request) in [("GetDevice", id(device)), ("UpdateDevice", change), ("DeleteDevice", id(device))] {
                refusals.push(globex.call(method, request).await.refused("NOT_FOUND").message.replace(device, ""));
            }
            refusals
        };
        assert_eq!(attempts("d1").await, attempts("d2").await);
        assert_eq!(globex.call("GetDevices", json!({"ids": ["d1"]})).await.ok(), json!({}));
        globex.call("CreateDevice", json!({"device": {"id": "d1"}})).await.refused("ALREADY_EXISTS");
        assert_ne!(globex.call("PutDevice", json!({"device": {"id": "d1"}})).await.outcome(), "OK");
        assert_eq!(office.items("devices").await, before);
    }

    async fn an_expired_or_ownerless_item_is_not_there_for_another_tenant_to_take(backend) {
        let items = json!([{"id": {"S": "ownerless"}, "name": {"S": "old"}}]);
        let office = office(backend).seed("devices", items).start().await;
        let expired = json!({"device": {"id": "expired", "expire_time": "2001-01-01T00:00:00Z"}});
        office.user("acme", "ann").call("CreateDevice", expired).await.ok();
        let globex = office.user("globex", "bob");
        for device in ["expired", "ownerless"] {
            globex.call("GetDevice", id(device)).await.refused("NOT_FOUND");
            globex.call("CreateDevice", json!({"device": id(device)})).await.refused("ALREADY_EXISTS");
            assert_ne!(globex.call("PutDevice", json!({"device": id(device)})).await.outcome(), "OK");
        }
        office.user("acme", "ann").call("CreateDevice", json!({"device": id("expired")})).await.ok();
    }

    async fn a_shared_entity_is_one_for_all_and_a_write_clears_every_tenants_cached_copy(backend) {
        let office = office(backend).start().await;
        let (editor, reader) = (office.user("acme", "ann"), office.user_with_scopes("globex", "bob", &[]));
        for name in ["Norge", "Norway"] {
            editor.call("PutCountry", json!({"country": {"id": "NO", "name": name}})).await.ok();
            assert_eq!(reader.call("GetCountry", id("NO")).await.ok()["name"], name);
            assert_eq!(reader.call("GetCountry", id("NO")).await.cache(), "hit");
        }
        reader.call("PutCountry", json!({"country": id("NO")})).await.refused("NOT_ALLOWED");
    }

    async fn a_scan_or_an_index_without_the_tenant_serves_only_callers_with_its_scope(backend) {
        let office = office(backend).start().await;
        hire(&office.user("acme", "ann"), "a").await;
        hire(&office.user("globex", "bob"), "g").await;
        for (method, request) in [("ScanEveryone", json!({})), ("ListEveryoneInCity", json!({"city": "Oslo"}))] {
            office.user_with_scopes("acme", "ann", &[]).call(method, request.clone()).await.refused("NOT_ALLOWED");
            let census = office.caller(json!({"scope": "census"}));
            assert_eq!(ids(&census.call(method, request).await.ok()["people"]), ["a", "g"]);
        }
    }

    async fn each_tenant_can_have_a_table_of_its_own(backend) {
        let deployment = Setup::shop(backend).config("tables.shop = 'prod-shop-{tenant}'").write();
        deployment.run(&["table", "apply", "--tenant", "acme", "--tenant", "globex"]).ok();
        let mut shop = Sidecar::start(deployment).await;
        let product = json!({"product": {"sku": "A1"}});
        shop.user("acme", "ann").call("CreateProduct", product.clone()).await.ok();
        shop.user("globex", "bob").call("GetProduct", json!({"sku": "A1"})).await.refused("NOT_FOUND");
        for unknown in ["initech", "not/a table"] {
            assert_ne!(shop.user(unknown, "eve").call("CreateProduct", product.clone()).await.outcome(), "OK");
        }
        assert_eq!((shop.items("prod-shop-acme").await.len(), shop.items("prod-shop-globex").await.len()), (1, 0));
    }
}

#[test]
fn a_schema_that_would_let_a_tenant_reach_others_does_not_load() {
    let crossing = r#"access: { scopes: "census" cross_tenant: true }"#;
    for (sound, unsound, cause) in [
        (&*format!("\"Person\" }} {crossing}"), "\"Person\" }", "cross_tenant"),
        (&format!("\"ByCity\" }}\n      {crossing}"), "\"ByCity\" }", "cross_tenant"),
        (crossing, "access: { cross_tenant: true }", "scopes"),
        (r#" access: { scopes: "atlas.write" }"#, "", "scopes"),
        ("T#{$tenant}#PEOPLE", "PEOPLE", "tenant"),
    ] {
        assert!(OFFICE.contains(sound));
        Setup::new(Backend::Engine).schema(&OFFICE.replace(sound, unsound)).write().run(&["serve"]).failed(&[cause]);
    }
}
