//! Tenants as existing tables keep them: in an attribute alone, in lower case, or as numbers.

use leadkey_tests::on_each_backend;

use super::*;

fn tenant_field(kind: &str) -> String {
    format!("string id = 1; string title = 2; {kind} org = 3 [(leadkey.v1.field).role = TENANT];")
}

fn owned(partition: &str, id: &str, org: Value) -> Value {
    doc(id, json!({"PK": s(partition), "org": org}))
}

/// No call of the present tenant shows or changes this item.
async fn assert_hidden(app: &App, id: &str) {
    app.get(id).await.refused("NOT_FOUND");
    app.update("title", json!({"id": id, "title": "taken"})).await.refused("NOT_FOUND");
    app.write("Delete", json!({"id": id})).await.refused("NOT_FOUND");
    app.write("Put", json!({"id": id})).await.refused("ALREADY_EXISTS");
}

on_each_backend! {
    async fn a_query_of_a_partition_that_tenants_share_shows_each_its_own_items(backend) {
        let schema = standard_methods(r#"key: { partition: "DOCS" sort: "DOC#{id}" }"#, &tenant_field("string"), BY_ID);
        let orgs = [s("globex"), s("acme"), s("globex"), Value::Null, s("acme"), s("ACME"), s("globex")];
        let items = Vec::from_iter(orgs.into_iter().enumerate().map(|(id, org)| owned("DOCS", &id.to_string(), org)));
        for mut app in App::both_ways(backend, &schema, &items).await {
            for page_size in [1, 100] {
                assert_eq!(app.ids("List", json!({"page_size": page_size})).await, ["1", "4"]);
            }
            for id in ["0", "3", "5"] {
                assert_hidden(&app, id).await;
            }
            let token = app.caller.call("List", json!({"page_size": 1})).await.ok()["next_page_token"].clone();
            app.act_for("globex");
            assert_eq!(app.ids("List", json!({})).await, ["0", "2", "6"]);
            assert!(app.caller.call("List", json!({"page_token": token})).await.result.is_err());
            assert_eq!(app.table().await, items);
        }
    }

    async fn another_tenants_ill_typed_item_does_not_show_in_a_shared_partition(backend) {
        let schema = standard_methods(r#"key: { partition: "DOCS" sort: "DOC#{id}" }"#, &tenant_field("string"), BY_ID);
        let theirs = with(&owned("DOCS", "1", s("globex")), json!({"title": {"BOOL": true}}));
        let app = App::start(backend, &schema, &[theirs, owned("DOCS", "2", s("acme"))]).await;
        assert_eq!(app.ids("List", json!({})).await, ["2"]);
    }

    async fn a_lowered_tenant_makes_the_key_and_its_attribute_keeps_two_cases_apart(backend) {
        let key = r#"key: { partition: "T#{$tenant|lower}" sort: "DOC#{id}" }"#;
        let schema = standard_methods(key, &tenant_field("string"), BY_ID);
        let items = [owned("T#acme", "1", s("Acme")), owned("T#acme", "2", s("ACME"))];
        for mut app in App::both_ways(backend, &schema, &items).await {
            app.act_for("Acme");
            assert_eq!(app.get("1").await.ok(), json!({"id": "1", "org": "Acme"}));
            assert_hidden(&app, "2").await;
            app.write("Create", json!({"id": "3"})).await.ok();
            assert_eq!(app.ids("List", json!({})).await, ["1", "3"]);
            assert_eq!(app.table().await, [&items[..], &[owned("T#acme", "3", s("Acme"))]].concat());
        }
    }

    async fn a_numeric_tenant_is_served_only_to_its_canonical_spelling(backend) {
        let key = r#"key: { partition: "T#{org|plain}" sort: "DOC#{id}" }"#;
        let schema = standard_methods(key, &tenant_field("int32"), BY_ID);
        let items = [owned("T#42", "1", n(42)), owned("T#7", "2", n(7))];
        for mut app in App::both_ways(backend, &schema, &items).await {
            for tenant in ["042", "+42", "42.0", "4294967338", "acme"] {
                app.act_for(tenant);
                app.get("1").await.refused("NOT_ALLOWED");
                app.caller.call("List", json!({})).await.refused("NOT_ALLOWED");
                app.write("Create", json!({"id": "3"})).await.refused("NOT_ALLOWED");
            }
            app.act_for("42");
            assert_eq!(app.list("List", json!({})).await, [json!({"id": "1", "org": 42})]);
            app.get("2").await.refused("NOT_FOUND");
            app.update("title", json!({"id": "1", "title": "new"})).await.ok();
            app.write("Create", json!({"id": "3"})).await.ok();
            let updated = with(&items[0], json!({"title": s("new")}));
            assert_eq!(app.table().await, [updated, owned("T#42", "3", n(42)), items[1].clone()]);
        }
    }

    async fn a_numeric_tenant_can_be_the_whole_partition_key(backend) {
        let schema = standard_methods(r#"key: { partition: "{org}" sort: "DOC#{id}" }"#, &tenant_field("int32"), BY_ID);
        let numbered = |org: i32, id| doc(id, json!({"PK": n(org), "org": n(org)}));
        let mut app = App::start(backend, &schema, &[numbered(42, "1"), numbered(7, "2")]).await;
        app.act_for("7");
        app.write("Create", json!({"id": "3"})).await.ok();
        assert_eq!(app.ids("List", json!({})).await, ["2", "3"]);
        assert_eq!(app.table().await, [numbered(42, "1"), numbered(7, "2"), numbered(7, "3")]);
    }
}

#[tokio::test]
async fn an_item_that_only_a_lowered_key_gives_a_tenant_is_nobodys() {
    let key = r#"key: { partition: "T#{$tenant|lower}" sort: "DOC#{id}" }"#;
    let schema = standard_methods(key, &tenant_field("string"), BY_ID);
    for app in App::both_ways(Backend::Engine, &schema, &[owned("T#acme", "a", Value::Null)]).await {
        assert_hidden(&app, "a").await;
        assert!(app.ids("List", json!({})).await.is_empty());
    }
}

#[tokio::test]
async fn a_shared_partition_is_not_listed_for_a_padded_number() {
    let schema = standard_methods(r#"key: { partition: "DOCS" sort: "DOC#{id}" }"#, &tenant_field("int64"), BY_ID);
    let mut app = App::start(Backend::Engine, &schema, &[owned("DOCS", "a", s("07"))]).await;
    app.act_for("07");
    app.caller.call("List", json!({})).await.refused("NOT_ALLOWED");
}
