//! `|lower` makes the key that JavaScript and Python make, and still finds the keys that release 0.1.0 made.

use leadkey_tests::on_each_backend;

use super::*;

fn lowered() -> Sketch {
    let key = r#"key: { partition: "T#{$tenant}" sort: "DOC#{id|lower}" }"#;
    standard_methods(key, "string id = 1; string title = 2;", BY_ID).rpc(
        "GetMany",
        "repeated string ids = 1;",
        "repeated Doc items = 1;",
        r#"get: { entity: "Doc" for_each: "ids" }"#,
    )
}

/// Python lowers a sigma at the end of a word to `ς`. The release lowered every sigma to `σ`.
const STANDARD: &str = "DOC#νικος";
const RELEASED: &str = "DOC#νικοσ";

fn nikos(sort_key: &str, title: &str) -> Value {
    item(sort_key, json!({"id": s("ΝΙΚΟΣ"), "title": s(title)}))
}

on_each_backend! {
    async fn a_new_item_gets_the_standard_key(backend) {
        let cases = [("ΝΙΚΟΣ", "νικος"), ("ΟΔΟΣ ΣΟΦΙΑΣ 1", "οδος σοφιας 1"), ("Σ", "σ"), ("İSTANBUL", "i\u{307}stanbul")];
        for mut app in App::both_ways(backend, &lowered(), &[]).await {
            for (id, _) in cases {
                app.write("Create", json!({"id": id})).await.ok();
            }
            app.write("Put", json!({"id": "ΑΣ"})).await.ok();
            app.write("Upsert", json!({"doc": {"id": "ΩΣ"}})).await.ok();
            let all = cases.iter().chain(&[("ΑΣ", "ας"), ("ΩΣ", "ως")]);
            let expected = Vec::from_iter(all.map(|(id, key)| item(&format!("DOC#{key}"), json!({"id": s(id)}))));
            assert_eq!(app.table().await, sorted(&expected));
        }
    }

    async fn two_cases_of_a_name_are_one_item(backend) {
        for app in App::both_ways(backend, &lowered(), &[]).await {
            app.write("Create", json!({"id": "Κωστας"})).await.ok();
            app.write("Create", json!({"id": "ΚΩΣΤΑΣ"})).await.refused("ALREADY_EXISTS");
            app.write("Put", json!({"id": "ΚΩΣΤΑΣ", "title": "put"})).await.ok();
            assert_eq!(app.list("List", json!({})).await, [json!({"id": "Κωστας", "title": "put"})]);
        }
    }

    async fn an_item_under_either_key_is_read_and_written_where_it_is(backend) {
        for key in [STANDARD, RELEASED] {
            for mut app in App::both_ways(backend, &lowered(), &[nikos(key, "old")]).await {
                let titled = |title| json!({"id": "ΝΙΚΟΣ", "title": title});
                for id in ["ΝΙΚΟΣ", "Νικος", "νικοσ"] {
                    assert_eq!(app.get(id).await.ok(), titled("old"), "{id} under {key}");
                }
                assert_eq!(app.list("List", json!({})).await, [titled("old")]);
                assert_eq!(app.list("GetMany", json!({"ids": ["none", "ΝΙΚΟΣ"]})).await, [titled("old")]);
                app.write("Create", titled("again")).await.refused("ALREADY_EXISTS");
                app.update("title", titled("updated")).await.ok();
                app.write("Upsert", json!({"doc": titled("upserted")})).await.ok();
                app.write("Put", titled("put")).await.ok();
                assert_eq!(app.table().await, [nikos(key, "put")]);
                assert_eq!(app.write("Delete", json!({"id": "ΝΙΚΟΣ"})).await.ok(), titled("put"));
                assert_eq!(app.table().await.len(), 0);
            }
        }
    }

    async fn the_releases_key_is_tried_first(backend) {
        let items = [nikos(STANDARD, "standard"), nikos(RELEASED, "released")];
        for app in App::both_ways(backend, &lowered(), &items).await {
            for title in ["released", "standard"] {
                assert_eq!(app.get("ΝΙΚΟΣ").await.ok()["title"], title);
                assert_eq!(app.write("Delete", json!({"id": "ΝΙΚΟΣ"})).await.ok()["title"], title);
            }
        }
    }

    async fn a_query_finds_the_items_under_both_keys(backend) {
        let options = r#"key: { partition: "T#{$tenant}" sort: "DOC#{id}" }
            index: { name: "GSI1" partition: "T#{$tenant}#{owner|lower}" sort: "{id}" }"#;
        let schema = standard_methods(options, "string id = 1; string owner = 2;", BY_ID)
            .rpc("ByOwner", &format!("string owner = 1; {PAGE_REQUEST}"), PAGE, &querying(r#"index: "GSI1""#));
        let items = [("1", "νικος"), ("2", "νικοσ"), ("3", "νικος")].map(|(id, owner)| {
            doc(id, json!({"owner": s("ΝΙΚΟΣ"), "GSI1PK": s(&format!("T#acme#{owner}")), "GSI1SK": s(id)}))
        });
        let app = App::start(backend, &schema, &items).await;
        for page_size in [1, 10] {
            assert_eq!(app.ids("ByOwner", json!({"owner": "ΝΙΚΟΣ", "page_size": page_size})).await, ["1", "2", "3"]);
        }
    }

    async fn an_enum_can_be_lowered(backend) {
        let fields = "enum Kind { KIND_UNSPECIFIED = 0; OPEN = 1; } Kind kind = 2; string id = 1; string title = 3;";
        let key = r#"key: { partition: "T#{$tenant}" sort: "{kind|lower}#{id}" }"#;
        let schema = standard_methods(key, fields, "string id = 1; Doc.Kind kind = 2;");
        let open = |id| item(&format!("open#{id}"), json!({"id": s(id), "kind": s("OPEN")}));
        let mut app = App::start(backend, &schema, &[open("1")]).await;
        let theirs = json!({"id": "1", "kind": "OPEN"});
        assert_eq!(app.caller.call("Get", theirs.clone()).await.ok(), theirs);
        app.write("Create", json!({"id": "2", "kind": "OPEN"})).await.ok();
        assert_eq!(app.table().await, [open("1"), open("2")]);
    }
}
