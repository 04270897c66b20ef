//! A stored value with one meaning is read, in conditions too, and its spelling survives a write.

use leadkey_tests::on_each_backend;

use super::*;

const FIELDS: &str = r#"
    string title = 2;
    bool flag = 3;
    repeated string words = 4;
    repeated string tags = 5 [(leadkey.v1.field).encoding = SET];
    repeated int32 sizes = 6;
    int32 count = 7;
    google.protobuf.Timestamp due = 8;
    message Address { string city = 1 [(leadkey.v1.field).attribute = "City"]; int32 zip = 2; }
    Address address = 9;
    map<string, int32> counts = 10;
    int32 hits = 11;"#;

/// A field, how another writer stored it, what it reads as, and a condition that holds of that value.
fn spellings() -> Vec<(&'static str, Value, Value, &'static str)> {
    let time = |text| ("due", s(text), json!("2030-01-02T03:04:00Z"), "due = '2030-01-02T03:04:00Z'");
    vec![
        ("flag", n(1), json!(true), "flag = true"),
        ("flag", n(0), Value::Null, "flag = false"),
        ("flag", s("true"), json!(true), "flag <> false"),
        ("words", json!({"SS": ["a"]}), json!(["a"]), "contains(words, 'a') AND size(words) = 1"),
        ("words", json!({"SS": ["a"]}), json!(["a"]), "words[0] = 'a'"),
        ("words", s(r#"["ab", "c"]"#), json!(["ab", "c"]), "size(words) = 2 AND NOT contains(words, 'a')"),
        ("tags", json!({"L": [s("a")]}), json!(["a"]), "contains(tags, 'a')"),
        ("sizes", json!({"NS": ["7"]}), json!([7]), "contains(sizes, 7)"),
        ("sizes", json!({"L": [s("7")]}), json!([7]), "contains(sizes, 7)"),
        ("count", s("12"), json!(12), "count > 9"),
        ("count", s(""), Value::Null, "count = 0"),
        ("title", n(12), json!("12"), "title < '9' AND begins_with(title, '1')"),
        time("2030-01-02T03:04Z"),
        time("2030-01-02T05:04+02:00"),
        time("2030-01-02T03:04"),
        time("2030-01-02 03:04:00"),
        time("2030-01-02T03:04:00.000"),
        ("due", s(""), Value::Null, "attribute_not_exists(due)"),
        ("address", s(r#"{"City": "Oslo", "zip": 1}"#), json!({"city": "Oslo", "zip": 1}), "address.city = 'Oslo'"),
        ("counts", s(r#"{"k": 2}"#), json!({"k": 2}), "counts['k'] = 2 AND attribute_exists(counts['k'])"),
    ]
}

fn id(position: usize) -> String {
    format!("{position:02}")
}

fn spelled_items() -> Vec<Value> {
    spellings().iter().enumerate().map(|(at, (field, stored, ..))| doc(&id(at), json!({*field: stored}))).collect()
}

on_each_backend! {
    async fn each_spelling_is_read_and_survives_being_written_back(backend) {
        for mut app in App::both_ways(backend, &docs(FIELDS), &spelled_items()).await {
            for (at, (field, stored, value, _)) in spellings().into_iter().enumerate() {
                let read = with(&json!({"id": id(at)}), json!({field: value}));
                assert_eq!(app.get(&id(at)).await.ok(), read, "{stored}");
                assert_eq!(app.write("Put", read.clone()).await.ok(), read);
                // An update that gives a whole list stores its elements in the declared form.
                if stored["L"][0]["S"] != "7" {
                    assert_eq!(app.update("", read.clone()).await.ok(), read);
                    assert_eq!(app.update(field, read.clone()).await.ok(), read);
                }
            }
            assert_eq!(app.table().await, spelled_items());
        }
    }
}

leadkey_tests::on_engine_and_dynoxide! {
    async fn conditions_and_filters_see_the_value_and_not_its_spelling(backend) {
        let mut schema = docs(FIELDS);
        for (at, (.., condition)) in spellings().into_iter().enumerate() {
            for (name, test) in [("Is", condition.to_owned()), ("Not", format!("NOT ({condition})"))] {
                let update = updating(&format!(r#"condition: "{test}" apply: "ADD hits 1""#));
                schema = schema.rpc(&format!("Hit{name}{at}"), BY_ID, "google.protobuf.Empty", &update);
                let query = querying(&format!(r#"filter: "{test}""#));
                schema = schema.rpc(&format!("Find{name}{at}"), PAGE_REQUEST, PAGE, &query);
            }
        }
        for app in App::both_ways(backend, &schema, &spelled_items()).await {
            for (at, (_, stored, _, condition)) in spellings().into_iter().enumerate() {
                for (name, holds, outcome) in [("Is", true, "OK"), ("Not", false, "CONDITION_FAILED")] {
                    let found = app.ids(&format!("Find{name}{at}"), json!({})).await;
                    assert_eq!(found.contains(&id(at)), holds, "{name} {condition} of {stored}");
                    let reply = app.write(&format!("Hit{name}{at}"), json!({"id": id(at)})).await;
                    assert_eq!(reply.outcome(), outcome, "{name} {condition} of {stored}");
                }
            }
        }
    }

    async fn a_changed_value_keeps_its_stored_type(backend) {
        let cases = [
            ("flag", n(1), "SET flag = false", n(0)),
            ("flag", n(0), "SET flag = true", n(1)),
            ("words", json!({"SS": ["a"]}), "SET words = ['b']", json!({"SS": ["b"]})),
            ("words", s("[]"), "SET words = list_append(words, 'b')", s(r#"["b"]"#)),
            ("sizes", json!({"NS": ["7"]}), "SET sizes = [8]", json!({"NS": ["8"]})),
            ("count", s("12"), "ADD count 1", s("13")),
            ("count", s("12"), "SET count = 5", s("5")),
            ("title", n(12), "SET title = 'twelve'", s("twelve")),
            ("counts", s(r#"{"k": 2}"#), "ADD counts['k'] 1", s(r#"{"k":3}"#)),
            ("tags", json!({"L": [s("a"), s("b")]}), "DELETE tags 'a'", json!({"L": [s("b")]})),
            ("tags", json!({"L": [s("a")]}), "ADD tags ['a', 'b']", json!({"L": [s("a"), s("b")]})),
            ("tags", json!({"L": [s("a")]}), "DELETE tags 'a'", json!({"L": []})),
            ("words", json!({"SS": ["a"]}), "REMOVE words[0]", Value::Null),
        ];
        let (mut schema, mut items, mut expected) = (docs(FIELDS), Vec::new(), Vec::new());
        for (at, (field, before, clauses, after)) in cases.iter().enumerate() {
            schema = schema.rpc(&format!("Apply{at}"), BY_ID, "Doc", &applying(clauses));
            items.push(doc(&id(at), json!({*field: before})));
            expected.push(doc(&id(at), json!({*field: after})));
        }
        for mut app in App::both_ways(backend, &schema, &items).await {
            for at in 0..cases.len() {
                let answered = app.write(&format!("Apply{at}"), json!({"id": id(at)})).await.ok();
                assert_eq!(answered, app.get(&id(at)).await.ok());
            }
            assert_eq!(app.table().await, expected);
        }
    }
}

on_each_backend! {
    async fn a_list_that_is_stored_as_a_set_refuses_a_repeat_and_drops_nothing(backend) {
        let schema = docs(FIELDS).rpc("Again", BY_ID, "Doc", &applying("SET words = list_append(words, 'a')"));
        let items = [doc("1", json!({"words": {"SS": ["a"]}}))];
        for mut app in App::both_ways(backend, &schema, &items).await {
            app.write("Again", json!({"id": "1"})).await.refused("BAD_REQUEST").saying("words");
            app.update("words", json!({"id": "1", "words": ["b", "b"]})).await.refused("BAD_REQUEST").saying("words");
            assert_eq!(app.table().await, items);
        }
    }

    async fn a_change_inside_json_text_keeps_the_members_that_the_schema_lacks(backend) {
        let items = [doc("1", json!({"address": s(r#"{"City": "Oslo", "geo": {"lat": 59.9, "near": [null, true]}}"#)}))];
        for mut app in App::both_ways(backend, &docs(FIELDS), &items).await {
            app.update("address.city", json!({"id": "1", "address": {"city": "Bergen"}})).await.ok();
            let stored: Value = serde_json::from_str(app.table().await[0]["address"]["S"].as_str().unwrap()).unwrap();
            assert_eq!(stored, json!({"City": "Bergen", "geo": {"lat": 59.9, "near": [null, true]}}));
        }
    }

    async fn a_value_with_no_one_meaning_is_still_refused(backend) {
        let cases = [
            ("flag", n(2)),
            ("flag", s("yes")),
            ("count", s("1.5")),
            ("count", s("twelve")),
            ("due", s("02/01/2030")),
            ("address", s("Oslo")),
            ("address", s("[1]")),
            ("words", s("a,b")),
        ];
        let items = cases.iter().enumerate().map(|(at, (field, stored))| doc(&id(at), json!({*field: stored})));
        let app = App::start(backend, &docs(FIELDS), &Vec::from_iter(items)).await;
        for (at, (field, _)) in cases.iter().enumerate() {
            app.get(&id(at)).await.refused("BAD_STORED_ITEM").saying(field);
        }
    }
}
