//! `allow_missing` makes a delete succeed where there is nothing to delete, as DynamoDB's own does.

use leadkey_tests::on_each_backend;

use super::*;

const ETAG: &str = "string etag = 2 [(leadkey.v1.field).role = ETAG];";
const OUTCOMES: &str = "repeated Doc docs = 1; repeated google.rpc.Status statuses = 2;";
const IDS: &str = "repeated string ids = 1;";

fn forgiving(fields: &str) -> Sketch {
    let each = r#"step: { delete: { entity: "Doc" for_each: "ids" allow_missing: true } }"#;
    let asked = "string id = 1; bool allow_missing = 2; string etag = 3;";
    docs(&format!("{ETAG} string title = 4; {fields}"))
        .rpc("Always", BY_ID, "Doc", r#"delete: { entity: "Doc" allow_missing: true }"#)
        .rpc("Asked", asked, "google.protobuf.Empty", r#"delete: { entity: "Doc" }"#)
        .rpc("Together", IDS, "google.protobuf.Empty", &format!("transact: {{ {each} }}"))
        .rpc("Apart", IDS, OUTCOMES, &format!("batch_write: {{ {each} }}"))
}

fn present(id: &str) -> Value {
    doc(id, json!({"etag": s("theirs")}))
}

on_each_backend! {
    async fn the_option_or_the_request_allows_a_missing_item(backend) {
        for mut app in App::both_ways(backend, &forgiving(""), &["1", "2"].map(present)).await {
            assert_eq!(app.write("Always", json!({"id": "1"})).await.ok(), json!({"id": "1", "etag": "theirs"}));
            assert_eq!(app.write("Always", json!({"id": "1"})).await.ok(), json!({}));
            app.write("Asked", json!({"id": "1"})).await.refused("NOT_FOUND");
            // An etag guards an item that is there, and says nothing of one that is not.
            let guarded = |id| json!({"id": id, "allow_missing": true, "etag": "stale"});
            app.write("Asked", guarded("1")).await.ok();
            app.write("Asked", guarded("2")).await.refused("STALE_ETAG");
            assert_eq!(app.table().await, [present("2")]);
        }
    }

    async fn a_missing_item_does_not_stop_the_other_deletes(backend) {
        for mut app in App::both_ways(backend, &forgiving(""), &["1", "2", "3"].map(present)).await {
            app.write("Together", json!({"ids": ["none", "1"]})).await.ok();
            app.write("Together", json!({"ids": ["none", "1"]})).await.ok();
            let outcomes = json!({"docs": [{}, {"id": "2", "etag": "theirs"}], "statuses": [{}, {}]});
            assert_eq!(app.write("Apart", json!({"ids": ["none", "2"]})).await.ok(), outcomes);
            assert_eq!(app.table().await, [present("3")]);
        }
    }

    async fn what_only_looks_missing_is_left_as_it_is(backend) {
        let gone = "google.protobuf.Timestamp gone = 3 [(leadkey.v1.field).role = DELETE_TIME];";
        let foreign = item("DOC#1", json!({"id": s("other")}));
        let deleted = doc("2", json!({"gone": s("2020-01-01T00:00:00Z")}));
        for (fields, items) in [("", vec![foreign.clone()]), (gone, vec![foreign, deleted])] {
            for mut app in App::both_ways(backend, &forgiving(fields), &items).await {
                for id in ["1", "2", "none"] {
                    assert_eq!(app.write("Always", json!({"id": id})).await.ok(), json!({}));
                }
                app.write("Together", json!({"ids": ["1", "2", "none"]})).await.ok();
                assert_eq!(app.table().await, items);
            }
        }
    }
}

#[test]
fn only_a_delete_takes_the_option() {
    forgiving("").assert_loads();
    forgiving("")
        .rpc("Wrong", "Doc", "Doc", r#"create: { entity: "Doc" allow_missing: true }"#)
        .refusal(&["allow_missing"]);
}
