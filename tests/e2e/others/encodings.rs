//! `encoding` writes booleans as numbers, times as exact seconds, and messages as JSON text.

use leadkey_tests::on_each_backend;

use super::*;

const NUMBERS: &str = r#"
    bool flag = 2 [(leadkey.v1.field).encoding = NUMBER];
    google.protobuf.Timestamp due = 3 [(leadkey.v1.field).encoding = NUMBER];
    google.protobuf.Timestamp ttl = 4 [(leadkey.v1.field) = { role: EXPIRE_TIME encoding: NUMBER }];"#;

const TEXTS: &str = r#"
    message Address { string city = 1 [(leadkey.v1.field).attribute = "City"]; int64 zip = 2; bool main = 3; }
    Address address = 2 [(leadkey.v1.field).encoding = JSON];
    repeated Address past = 3 [(leadkey.v1.field).encoding = JSON];
    map<string, double> scores = 4 [(leadkey.v1.field).encoding = JSON];
    google.protobuf.Struct extra = 5 [(leadkey.v1.field).encoding = JSON];
    google.protobuf.Value any = 6 [(leadkey.v1.field).encoding = JSON];
    google.protobuf.ListValue mixed = 7 [(leadkey.v1.field).encoding = JSON];"#;

fn parsed(attribute: &Value) -> Value {
    serde_json::from_str(attribute["S"].as_str().unwrap_or_else(|| panic!("{attribute} is not text"))).unwrap()
}

on_each_backend! {
    async fn booleans_and_times_are_written_as_numbers(backend) {
        let schema = docs(NUMBERS).with_ttl_attribute("ttl").rpc("Flagged", PAGE_REQUEST, PAGE, &querying(r#"filter: "flag = true""#));
        let items = ["changed", "kept"].map(|id| doc(id, json!({"flag": {"BOOL": true}})));
        for mut app in App::both_ways(backend, &schema, &items).await {
            let new = json!({"id": "new", "flag": true, "due": "1969-12-31T23:59:58.750Z", "ttl": "2100-01-01T00:00:00.250Z"});
            assert_eq!(app.write("Create", new.clone()).await.ok(), new);
            app.write("Create", json!({"id": "unset"})).await.ok();
            app.update("flag", json!({"id": "changed"})).await.ok();
            app.update("flag", json!({"id": "kept", "flag": true})).await.ok();
            assert_eq!(app.ids("Flagged", json!({})).await, ["kept", "new"]);
            let expected = [
                doc("changed", json!({"flag": {"BOOL": false}})),
                items[1].clone(),
                doc("new", json!({"flag": n(1), "due": n("-1.25"), "ttl": n("4102444800.25")})),
                doc("unset", json!({"flag": n(0)})),
            ];
            assert_eq!(app.table().await, expected);
        }
    }

    async fn messages_lists_and_maps_are_written_as_json_text(backend) {
        // A double cannot hold this number, so it shows that JSON numbers are read and written exactly.
        let zip = 9_007_199_254_740_993_i64;
        let address = json!({"city": "Tromsø \"N\"", "zip": zip.to_string(), "main": true});
        let free = json!({"scores": {"a": 0.5}, "extra": {"a": [null, {"b": "c"}]}, "any": "12", "mixed": [true, "x"]});
        let new = with(&free, json!({"id": "1", "address": address, "past": [address]}));
        for mut app in App::both_ways(backend, &docs(TEXTS), &[]).await {
            assert_eq!(app.write("Create", new.clone()).await.ok(), new);
            assert_eq!(app.get("1").await.ok(), new);
            let stored = app.table().await.remove(0);
            let address = json!({"City": "Tromsø \"N\"", "zip": zip, "main": true});
            for (name, value) in with(&free, json!({"address": address, "past": [address]})).as_object().unwrap() {
                assert_eq!(&parsed(&stored[name]), value, "{name}");
            }
        }
    }

    async fn an_encoding_decides_only_where_there_was_no_attribute(backend) {
        let schema = docs(TEXTS).rpc("Score", BY_ID, "Doc", &applying("ADD scores['a'] 0.25"));
        let address = json!({"M": {"City": s("Oslo")}});
        let items = [doc("1", json!({"scores": {"M": {"a": n("0.5")}}, "address": address, "past": s("[{}]")}))];
        for mut app in App::both_ways(backend, &schema, &items).await {
            app.write("Score", json!({"id": "1"})).await.ok();
            app.update("past,extra", json!({"id": "1", "extra": {"a": true}})).await.ok();
            let changes = json!({"scores": {"M": {"a": n("0.75")}}, "past": s("[]"), "extra": s(r#"{"a":true}"#)});
            assert_eq!(app.table().await, [with(&items[0], changes)]);
        }
    }
}
