//! Other code stores "never" as -1, 0, year 1 or empty text. Such an item is live, and must not be written over.

use chrono::{TimeDelta, Utc};
use leadkey_tests::on_each_backend;

use super::*;

const TITLE: &str = "string title = 2;";

fn expiring() -> Sketch {
    docs(&format!("{TITLE} google.protobuf.Timestamp ttl = 3 [(leadkey.v1.field).role = EXPIRE_TIME];"))
        .with_ttl_attribute("ttl")
}

fn soft_deleting() -> Sketch {
    docs(&format!("{TITLE} google.protobuf.Timestamp gone = 3 [(leadkey.v1.field).role = DELETE_TIME];"))
}

fn days_ago(days: i64) -> i64 {
    (Utc::now() - TimeDelta::days(days)).timestamp()
}

fn no_expiry() -> Vec<Value> {
    vec![n(0), n(-1), n("-0.5"), n(-62_135_596_800_i64), s(""), stored_null()]
}

/// An item for each value of the attribute, with its position as its id.
fn one_for_each(attribute: &str, values: &[Value]) -> Vec<Value> {
    let each = values.iter().enumerate();
    each.map(|(id, value)| doc(&id.to_string(), json!({"title": s("old"), attribute: value}))).collect()
}

/// Each item reads without its time, cannot be created again, and keeps its sentinel through every write.
async fn assert_live_and_unset(app: &mut App, items: &[Value]) {
    assert_eq!(app.ids("List", json!({})).await.len(), items.len());
    for id in (0..items.len()).map(|id| id.to_string()) {
        let titled = |title| json!({"id": id, "title": title});
        assert_eq!(app.get(&id).await.ok(), titled("old"));
        app.write("Create", titled("wiped")).await.refused("ALREADY_EXISTS");
        assert_eq!(app.update("title", titled("updated")).await.ok(), titled("updated"));
        app.write("Upsert", json!({"doc": titled("upserted")})).await.ok();
        assert_eq!(app.write("Put", titled("put")).await.ok(), titled("put"));
    }
    assert_eq!(app.table().await, Vec::from_iter(items.iter().map(|item| with(item, json!({"title": s("put")})))));
}

leadkey_tests::on_engine_and_dynoxide! {
    async fn a_ttl_that_is_no_time_leaves_the_item_live(backend) {
        let items = one_for_each("ttl", &no_expiry());
        for mut app in App::both_ways(backend, &expiring(), &items).await {
            assert_live_and_unset(&mut app, &items).await;
        }
    }
}

on_each_backend! {
    async fn a_delete_time_that_is_no_time_leaves_the_item_live(backend) {
        let unset = ["", "0001-01-01T00:00:00Z", "0001-01-01T00:00:00+00:00", "1970-01-01T00:00:00.000Z"].map(s);
        let items = one_for_each("gone", &[&unset[..], &[stored_null()]].concat());
        for mut app in App::both_ways(backend, &soft_deleting(), &items).await {
            assert_live_and_unset(&mut app, &items).await;
            for id in (0..items.len()).map(|id| id.to_string()) {
                assert!(app.write("Delete", json!({"id": id})).await.ok()["gone"].is_string());
                app.get(&id).await.refused("NOT_FOUND");
                app.update("title", json!({"id": id, "title": "late"})).await.refused("NOT_FOUND");
            }
        }
    }

    async fn a_ttl_in_milliseconds_is_far_off_and_survives_being_written_back(backend) {
        let items = one_for_each("ttl", &[n(1_900_000_000_000_u64), n(i64::MAX)]);
        for mut app in App::both_ways(backend, &expiring(), &items).await {
            for id in ["0", "1"] {
                let read = app.get(id).await.ok();
                assert_eq!(read["ttl"], "9999-12-31T23:59:59Z");
                app.write("Create", json!({"id": id})).await.refused("ALREADY_EXISTS");
                app.write("Put", read).await.ok();
            }
            assert_eq!(app.table().await, items);
        }
    }

    async fn a_ttl_counts_only_for_five_years(backend) {
        let items = one_for_each("ttl", &[n(1), n(days_ago(1900)), n(days_ago(1750)), n(format!("{}.5", days_ago(1)))]);
        for app in App::both_ways(backend, &expiring(), &items).await {
            assert_eq!(app.ids("List", json!({})).await, ["0", "1"]);
            assert_eq!(app.get("0").await.ok()["ttl"], "1970-01-01T00:00:01Z");
            for (id, update, create) in [
                ("0", "OK", "ALREADY_EXISTS"),
                ("1", "OK", "ALREADY_EXISTS"),
                ("2", "NOT_FOUND", "OK"),
                ("3", "NOT_FOUND", "OK"),
            ] {
                assert_eq!(app.update("title", json!({"id": id, "title": "new"})).await.outcome(), update);
                assert_eq!(app.write("Create", json!({"id": id})).await.outcome(), create);
            }
        }
    }

    async fn an_old_expiry_that_a_caller_sets_expires_the_item_and_one_that_was_stored_does_not(backend) {
        let items = one_for_each("ttl", &[n(1), n(1)]);
        for app in App::both_ways(backend, &expiring(), &items).await {
            let read = app.get("0").await.ok();
            app.write("Put", read.clone()).await.ok();
            app.update("title,ttl", read.clone()).await.ok();
            app.update("ttl", json!({"id": "1", "ttl": "2001-01-01T00:00:00Z"})).await.ok();
            app.write("Create", json!({"id": "2", "ttl": "2001-01-01T00:00:00Z"})).await.ok();
            assert_eq!(app.list("List", json!({})).await, [read]);
        }
    }

    async fn a_sentinel_is_unset_to_conditions_and_sums(backend) {
        let schema = expiring()
            .rpc("Lasting", PAGE_REQUEST, PAGE, &querying(r#"filter: "attribute_not_exists(ttl)""#))
            .rpc("Cut", BY_ID, "Doc", &updating(r#"condition: "attribute_exists(ttl)" apply: "SET title = 'cut'""#))
            .rpc("Extend", BY_ID, "Doc", &applying("SET ttl = ttl + 86400"));
        let items = one_for_each("ttl", &no_expiry());
        for app in App::both_ways(backend, &schema, &items).await {
            let ids = app.ids("Lasting", json!({})).await;
            assert_eq!(ids.len(), items.len());
            for id in ids {
                app.write("Cut", json!({"id": id})).await.refused("CONDITION_FAILED");
                assert_eq!(app.write("Extend", json!({"id": id})).await.ok(), json!({"id": id, "title": "old"}));
                let expiring = json!({"id": id, "title": "old", "ttl": "2100-01-01T00:00:00Z"});
                assert_eq!(app.update("ttl", expiring.clone()).await.ok(), expiring);
            }
        }
    }
}

#[tokio::test]
async fn adding_to_a_ttl_that_dynamodb_ignores_leaves_it_and_one_in_milliseconds_is_not_past() {
    let schema = expiring().rpc("Extend", BY_ID, "Doc", &applying("SET ttl = ttl + 2592000")).rpc(
        "Reap",
        BY_ID,
        "Doc",
        r#"delete: { entity: "Doc" condition: "ttl < $now" }"#,
    );
    let items = one_for_each("ttl", &[n(1_900_000_000_000_u64), n(1_500_000_000), n(86_400)]);
    for mut app in App::both_ways(Backend::Engine, &schema, &items).await {
        for id in ["0", "1", "2"] {
            app.write("Extend", json!({"id": id})).await.ok();
        }
        app.write("Reap", json!({"id": "0"})).await.refused("CONDITION_FAILED");
        assert_eq!(app.table().await, items);
    }
}
