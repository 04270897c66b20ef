//! Code that indexes a list or reads a text crashes where the attribute is gone, so emptying one does not remove it.

use leadkey_tests::on_each_backend;

use super::*;

const FIELDS: &str = r#"
    string title = 2;
    bytes data = 3;
    repeated string words = 4;
    map<string, string> labels = 5;
    repeated string tags = 6 [(leadkey.v1.field).encoding = SET];
    message Address { string city = 1; repeated string lines = 2; }
    Address address = 7;
    optional int32 rank = 8;
    google.protobuf.Timestamp due = 9;
    int32 count = 10;"#;

fn full(id: &str) -> Value {
    let attributes = json!({
        "title": s("a"),
        "data": {"B": "AQ=="},
        "words": {"L": [s("a")]},
        "labels": {"M": {"k": s("a")}},
        "tags": {"SS": ["a"]},
        "address": {"M": {"city": s("a"), "lines": {"L": [s("a")]}}},
    });
    doc(id, attributes)
}

fn empty_values() -> Value {
    json!({"title": s(""), "data": {"B": ""}, "words": {"L": []}, "labels": {"M": {}}})
}

fn emptied(id: &str) -> Value {
    with(&doc(id, empty_values()), json!({"address": {"M": {"city": s(""), "lines": {"L": []}}}}))
}

on_each_backend! {
    async fn a_clause_that_empties_an_attribute_leaves_it_and_remove_removes_it(backend) {
        let cases = [
            ("REMOVE words[0]", json!({"words": {"L": []}})),
            ("SET words = []", json!({"words": {"L": []}})),
            ("SET title = ''", json!({"title": s("")})),
            ("REMOVE labels['k']", json!({"labels": {"M": {}}})),
            ("SET address.city = '' REMOVE address.lines[0]", json!({"address": emptied("")["address"]})),
            ("DELETE tags 'a'", json!({"tags": null})),
            ("SET tags = []", json!({"tags": null})),
            ("REMOVE title, words, labels", json!({"title": null, "words": null, "labels": null})),
        ];
        let (mut schema, mut items, mut expected) = (docs(FIELDS), Vec::new(), Vec::new());
        for (id, (clauses, changes)) in cases.iter().enumerate() {
            schema = schema.rpc(&format!("Apply{id}"), BY_ID, "Doc", &applying(clauses));
            items.push(full(&id.to_string()));
            expected.push(with(&items[id], changes.clone()));
        }
        for mut app in App::both_ways(backend, &schema, &items).await {
            for id in 0..cases.len() {
                app.write(&format!("Apply{id}"), json!({"id": id.to_string()})).await.ok();
            }
            assert_eq!(app.table().await, expected);
        }
    }

    async fn clearing_fields_leaves_them_empty(backend) {
        let ids = ["mask", "put", "star"];
        for mut app in App::both_ways(backend, &docs(FIELDS), &ids.map(full)).await {
            let cleared = |id| json!({"id": id, "address": {}});
            let paths = "title,data,words,labels.k,tags,address.city,address.lines";
            assert_eq!(app.update(paths, cleared("mask")).await.ok(), cleared("mask"));
            assert_eq!(app.write("Put", cleared("put")).await.ok(), cleared("put"));
            assert_eq!(app.update("*", cleared("star")).await.ok(), cleared("star"));
            assert_eq!(app.table().await, ids.map(emptied));
        }
    }

    async fn writing_back_what_was_read_adds_and_removes_nothing(backend) {
        let nulls = json!({"title": stored_null(), "words": stored_null(), "address": stored_null(), "rank": stored_null(), "count": stored_null()});
        let items = [doc("absent", json!({})), emptied("empty"), doc("null", nulls)];
        for option in ["", "empty: STORE", "empty: NULL"] {
            for mut app in App::both_ways(backend, &docs_with(option, FIELDS), &items).await {
                for read in app.list("List", json!({})).await {
                    assert_eq!(app.write("Put", read.clone()).await.ok(), read);
                    assert_eq!(app.update("*", read.clone()).await.ok(), read);
                }
                assert_eq!(app.table().await, items, "{option}");
            }
        }
    }

    async fn the_entitys_option_says_what_a_new_item_holds(backend) {
        let nulls = ["title", "data", "words", "labels", "tags", "rank", "due"].map(|name| (name, stored_null()));
        let cases = [("", json!({})), ("empty: STORE", empty_values()), ("empty: NULL", Value::from_iter(nulls))];
        for (option, attributes) in cases {
            for mut app in App::both_ways(backend, &docs_with(option, FIELDS), &[]).await {
                let new = |id| json!({"id": id, "address": {}});
                assert_eq!(app.write("Create", new("create")).await.ok(), new("create"));
                assert_eq!(app.write("Put", new("put")).await.ok(), new("put"));
                assert_eq!(app.write("Upsert", json!({"doc": new("upsert")})).await.ok(), new("upsert"));
                // The fields of a nested message have options of their own.
                let attributes = with(&attributes, json!({"count": n(0), "address": {"M": {}}}));
                let expected = ["create", "put", "upsert"].map(|id| doc(id, attributes.clone()));
                assert_eq!(app.table().await, expected, "{option}");
            }
        }
    }

    async fn a_new_item_holds_the_same_for_a_set_that_only_loses_members(backend) {
        let upsert = r#"update: { entity: "Doc" apply: "DELETE tags 'a'" upsert: true }"#;
        let schema = docs_with("empty: NULL", FIELDS).rpc("Untag", BY_ID, "Doc", upsert);
        for mut app in App::both_ways(backend, &schema, &[]).await {
            app.write("Untag", json!({"id": "new"})).await.ok();
            assert_eq!(app.table().await[0]["tags"], stored_null());
        }
    }

    async fn a_fields_option_comes_before_its_entitys(backend) {
        let fields = r#"
            string kept = 2;
            string omitted = 3 [(leadkey.v1.field).empty = OMIT];
            repeated string nothing = 4 [(leadkey.v1.field).empty = NULL];
            message Line { string text = 1 [(leadkey.v1.field).empty = STORE]; string other = 2; }
            repeated Line lines = 5;
            int32 count = 6;"#;
        for mut app in App::both_ways(backend, &docs_with("empty: STORE", fields), &[]).await {
            app.write("Create", json!({"id": "1", "lines": [{}]})).await.ok();
            app.write("Upsert", json!({"doc": {"id": "2", "count": 2}})).await.ok();
            let both = json!({"kept": s(""), "nothing": stored_null()});
            let first = doc("1", with(&both, json!({"lines": {"L": [{"M": {"text": s("")}}]}, "count": n(0)})));
            assert_eq!(app.table().await, [first, doc("2", with(&both, json!({"lines": {"L": []}, "count": n(2)})))]);
        }
    }

    async fn a_message_that_a_mask_or_a_clause_creates_holds_what_a_new_one_does(backend) {
        let fields = r#"
            message Address { string city = 1; int32 zip = 2; repeated string lines = 3 [(leadkey.v1.field).empty = STORE]; }
            Address address = 2;"#;
        let schema = docs(fields).rpc("Move", BY_ID, "Doc", &applying("SET address.city = 'Oslo'"));
        let items = [doc("1", json!({})), doc("2", json!({})), doc("3", json!({"address": {"M": {}}}))];
        for mut app in App::both_ways(backend, &schema, &items).await {
            app.update("address.city", json!({"id": "1", "address": {"city": "Oslo"}})).await.ok();
            for id in ["2", "3"] {
                app.write("Move", json!({"id": id})).await.ok();
            }
            let new = json!({"address": {"M": {"city": s("Oslo"), "zip": n(0), "lines": {"L": []}}}});
            let stored = json!({"address": {"M": {"city": s("Oslo")}}});
            assert_eq!(app.table().await, [doc("1", new.clone()), doc("2", new), doc("3", stored)]);
        }
    }

    async fn an_index_key_attribute_is_never_empty_or_null(backend) {
        let index = r#"index: { name: "GSI1" partition: "T#{$tenant}" sort: "{title}" }"#;
        let title = r#"string title = 2 [(leadkey.v1.field).attribute = "GSI1SK"];"#;
        let listed = doc("1", json!({"GSI1PK": s("T#acme"), "GSI1SK": s("a")}));
        for option in ["empty: STORE", "empty: NULL"] {
            let schema = docs_with(&format!("{index} {option}"), &format!("{title} string note = 3;"));
            for mut app in App::both_ways(backend, &schema, std::slice::from_ref(&listed)).await {
                app.update("title", json!({"id": "1"})).await.ok();
                app.write("Create", json!({"id": "2", "note": "a"})).await.ok();
                assert_eq!(app.table().await, [doc("1", json!({})), doc("2", json!({"note": s("a")}))]);
            }
        }
    }
}
