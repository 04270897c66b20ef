//! A request can pick the entry of a map or the element of a list.

use leadkey_tests::on_each_backend;

use super::*;

const KEY: &str = "string id = 1; string key = 2;";
const INDEX: &str = "string id = 1; int32 at = 2;";

fn picking() -> Sketch {
    let claim = r#"condition: "attribute_not_exists(counts[:key])" apply: "SET counts[:key] = 1""#;
    let drop = r#"condition: "words[:at] = :word" apply: "REMOVE words[:at]""#;
    docs("map<string, int32> counts = 2; repeated string words = 3;")
        .rpc("SetEntry", &format!("{KEY} int32 value = 3;"), "Doc", &applying("SET counts[:key] = :value"))
        .rpc("AddToEntry", KEY, "Doc", &applying("ADD counts[:key] 1"))
        .rpc("RemoveEntry", KEY, "Doc", &applying("REMOVE counts[:key]"))
        .rpc("Vote", BY_ID, "Doc", &applying("SET counts[$claims.sub] = 1"))
        .rpc("Claim", KEY, "Doc", &updating(claim))
        .rpc("SetElement", INDEX, "Doc", &applying("SET words[:at] = 'new'"))
        .rpc("DropElement", &format!("{INDEX} string word = 3;"), "Doc", &updating(drop))
        .rpc("Counted", &format!("string key = 1; {PAGE_REQUEST}"), PAGE, &querying(r#"filter: "counts[:key] > 1""#))
}

fn items() -> [Value; 2] {
    [doc("1", json!({"counts": {"M": {"a": n(5)}}, "words": {"L": [s("x"), s("y")]}})), doc("2", json!({}))]
}

on_each_backend! {
    async fn a_key_from_the_request_is_only_ever_a_key(backend) {
        for mut app in App::both_ways(backend, &picking(), &items()).await {
            for key in ["b", "a.b", "a[0]", "#n :v", "*", "0"] {
                let request = json!({"id": "1", "key": key});
                let set = app.write("SetEntry", with(&request, json!({"value": 1}))).await.ok();
                assert_eq!(set["counts"], json!({"a": 5, key: 1}));
                app.write("Claim", request.clone()).await.refused("CONDITION_FAILED");
                assert_eq!(app.ids("Counted", json!({"key": key})).await.len(), 0);
                assert_eq!(app.write("AddToEntry", request.clone()).await.ok()["counts"][key], 2);
                assert_eq!(app.ids("Counted", json!({"key": key})).await, ["1"]);
                app.write("RemoveEntry", request).await.ok();
            }
            assert_eq!(app.table().await, items());
        }
    }

    async fn the_map_is_created_on_the_way_and_stays_when_it_is_emptied(backend) {
        for mut app in App::both_ways(backend, &picking(), &items()).await {
            app.write("Claim", json!({"id": "2", "key": "k"})).await.ok();
            app.write("Vote", json!({"id": "2"})).await.ok();
            app.write("RemoveEntry", json!({"id": "1", "key": "a"})).await.ok();
            let table = app.table().await;
            assert_eq!(table[0]["counts"], json!({"M": {}}));
            assert_eq!(table[1]["counts"], json!({"M": {"k": n(1), "ann": n(1)}}));
        }
    }

    async fn an_index_from_the_request_picks_an_element(backend) {
        for app in App::both_ways(backend, &picking(), &items()).await {
            let at = |at: i32| json!({"id": "1", "at": at});
            assert_eq!(app.write("SetElement", at(0)).await.ok()["words"], json!(["new", "y"]));
            assert_eq!(app.write("SetElement", at(9)).await.ok()["words"], json!(["new", "y", "new"]));
            for wrong in [0, 3] {
                app.write("DropElement", with(&at(wrong), json!({"word": "y"}))).await.refused("CONDITION_FAILED");
            }
            let dropped = app.write("DropElement", with(&at(1), json!({"word": "y"}))).await.ok();
            assert_eq!(dropped["words"], json!(["new", "new"]));
        }
    }

    async fn an_empty_key_or_a_negative_index_is_a_bad_request(backend) {
        for mut app in App::both_ways(backend, &picking(), &items()).await {
            app.write("SetEntry", json!({"id": "1", "value": 1})).await.refused("BAD_REQUEST");
            app.write("SetElement", json!({"id": "1", "at": -1})).await.refused("BAD_REQUEST");
            assert_eq!(app.table().await, items());
        }
    }
}

#[test]
fn an_operand_of_the_wrong_type_does_not_load() {
    picking().assert_loads();
    for clause in ["REMOVE words[:flag]", "REMOVE counts[:flag]"] {
        picking().rpc("Wrong", "string id = 1; bool flag = 2;", "Doc", &applying(clause)).refusal(&["flag"]);
    }
}
