//! Items that nearly share a key, and values that nearly read as others.

use super::*;

const AT: &str = "google.protobuf.Timestamp at = 1";

fn timed(encoding: &str) -> Sketch {
    let fields = format!("{AT} [(leadkey.v1.field).encoding = {encoding}]; string id = 2;");
    standard_methods(r#"key: { partition: "T#{$tenant}" sort: "{at}" }"#, &fields, &format!("{AT};"))
}

fn at_time(time: &str, id: &str) -> Value {
    json!({"PK": s("T#acme"), "SK": n(time), "at": n(time), "id": s(id)})
}

#[tokio::test]
async fn a_name_with_the_other_sigma_cannot_shadow_an_item() {
    let key = r#"key: { partition: "T#{$tenant}" sort: "DOC#{id|lower}" }"#;
    let schema = standard_methods(key, "string id = 1; string title = 2;", BY_ID);
    let released = item("DOC#κωστασ", json!({"id": s("ΚΩΣΤΑΣ")}));
    for app in App::both_ways(Backend::Engine, &schema, &[released]).await {
        app.write("Create", json!({"id": "ΝΙΚΟΣ"})).await.ok();
        for (asked, stored) in [("νικοσ", "ΝΙΚΟΣ"), ("Νικος", "ΝΙΚΟΣ"), ("Κωστας", "ΚΩΣΤΑΣ")]
        {
            app.write("Create", json!({"id": asked})).await.refused("ALREADY_EXISTS");
            assert_eq!(app.get(asked).await.ok()["id"], stored);
        }
    }
}

#[tokio::test]
async fn a_batch_cannot_put_two_times_that_round_to_one_key() {
    let batch = r#"batch_write: { step: { put: { entity: "Doc" for_each: "docs" } } }"#;
    let schema = timed("EPOCH_SECONDS");
    let schema = schema.rpc("PutAll", "repeated Doc docs = 1;", "repeated google.rpc.Status statuses = 1;", batch);
    let app = App::start(Backend::Engine, &schema, &[at_time("1", "old")]).await;
    let docs = json!([{"at": "2030-01-01T00:00:00.100Z"}, {"at": "2030-01-01T00:00:00.200Z"}]);
    app.write("PutAll", json!({"docs": docs})).await.refused("BAD_REQUEST").saying("twice");
}

#[tokio::test]
async fn a_key_that_is_finer_than_a_read_shows_is_misfiled() {
    for encoding in ["EPOCH_SECONDS", "NUMBER"] {
        let items = [at_time("1800000000", "whole"), at_time("1800000000.1234560012817382812", "float")];
        let app = App::start(Backend::Engine, &timed(encoding), &items).await;
        assert_eq!(app.ids("List", json!({})).await, ["whole"]);
        assert_eq!(app.skipped().await, 1.0);
    }
}

#[tokio::test]
async fn a_repeated_delete_of_a_fraction_of_a_millisecond_spares_its_neighbour() {
    let items = [at_time("1800000000000", "whole"), at_time("1800000000000.5", "half")];
    let mut app = App::start(Backend::Engine, &timed("EPOCH_MILLIS"), &items).await;
    let half = json!({"at": "2027-01-15T08:00:00.000500Z"});
    assert_eq!(app.write("Delete", half.clone()).await.ok()["id"], "half");
    app.write("Delete", half).await.refused("NOT_FOUND");
    assert_eq!(app.table().await, items[..1]);
}

#[tokio::test]
async fn a_copy_of_a_keys_time_is_rounded_as_the_key_is() {
    let log = r#"message Log {
        option (leadkey.v1.entity) = { key: { partition: "LOG#{$tenant}" sort: "{last}" } };
        google.protobuf.Timestamp last = 1 [(leadkey.v1.field).encoding = NUMBER];
    }"#;
    let steps = r#"transact: {
        step: { create: { entity: "Doc" } } step: { create: { entity: "Log" where: "last = :doc.at" } }
    }"#;
    let schema = timed("EPOCH_SECONDS").with(log).rpc("Note", "Doc doc = 1;", "Log log = 1;", steps);
    let app = App::start(Backend::Engine, &schema, &[at_time("1", "old")]).await;
    let noted = app.write("Note", json!({"doc": {"at": "2030-01-01T00:00:00.500Z"}})).await.ok();
    assert_eq!(noted["log"]["last"], "2030-01-01T00:00:00Z");
}

#[tokio::test]
async fn no_write_changes_an_item_whose_shard_field_names_another_shard() {
    let key = r#"key: { partition: "T#{$tenant}#{$shard}" sort: "DOC#{id}" shards: { count: 4 } }"#;
    let fields = format!("{BY_ID} int32 shard = 2 [(leadkey.v1.field).role = SHARD]; string title = 3;");
    let schema = standard_methods(key, &fields, &format!("{BY_ID} int32 shard = 2;"));
    let items = [doc("a", json!({"PK": s("T#acme#1"), "shard": n(2)}))];
    for mut app in App::both_ways(Backend::Engine, &schema, &items).await {
        app.update("title", json!({"id": "a", "shard": 1, "title": "new"})).await.refused("NOT_FOUND");
        app.write("Delete", json!({"id": "a", "shard": 1})).await.refused("NOT_FOUND");
        assert_eq!(app.table().await, items);
    }
}

#[tokio::test]
async fn an_appended_element_takes_the_declared_form_though_it_equals_a_stored_one() {
    let append = applying("SET tags = list_append(tags, [:tag])");
    let schema = docs("repeated string tags = 2;").rpc("Tag", "string id = 1; string tag = 2;", "Doc", &append);
    for mut app in App::both_ways(Backend::Engine, &schema, &[doc("a", json!({"tags": {"L": [n(5)]}}))]).await {
        app.write("Tag", json!({"id": "a", "tag": "5"})).await.ok();
        assert_eq!(app.table().await[0]["tags"], json!({"L": [n(5), s("5")]}));
    }
}

#[tokio::test]
async fn a_condition_takes_the_version_that_a_read_showed_for_an_item_with_none() {
    let version = "uint64 version = 2 [(leadkey.v1.field) = { role: VERSION may_repeat: true }]; string title = 3;";
    let retitle = updating(r#"condition: "version = :seen" apply: "SET title = 'new'""#);
    let schema = docs(version).rpc("Retitle", "string id = 1; int64 seen = 2;", "Doc", &retitle).rpc(
        "Drop",
        "string id = 1; int64 version = 2;",
        "Doc",
        r#"delete: { entity: "Doc" }"#,
    );
    for app in
        App::both_ways(Backend::Engine, &schema, &[doc("a", json!({"version": n(0)})), doc("b", json!({}))]).await
    {
        let seen = app.get("a").await.ok()["version"].clone();
        assert_eq!(app.write("Retitle", json!({"id": "a", "seen": seen})).await.ok()["version"], "1");
        app.write("Retitle", json!({"id": "a", "seen": seen})).await.refused("CONDITION_FAILED");
        app.write("Drop", json!({"id": "a", "version": seen})).await.refused("STALE_ETAG");
        app.write("Drop", json!({"id": "b", "version": seen})).await.ok();
    }
}

#[tokio::test]
async fn text_that_only_looks_like_a_time_in_utc_is_refused_and_empty_bytes_survive_json() {
    let fields = "google.protobuf.Timestamp at = 2; Blob blob = 3 [(leadkey.v1.field).encoding = JSON];";
    let schema = docs(fields).with("message Blob { optional bytes data = 1; }");
    let app =
        App::start(Backend::Engine, &schema, &[doc("a", json!({"at": s("2024-01-01T10:00[Europe/Paris]")}))]).await;
    app.get("a").await.refused("BAD_STORED_ITEM");
    let empty = json!({"id": "b", "blob": {"data": ""}});
    app.write("Create", empty.clone()).await.ok();
    assert_eq!(app.get("b").await.ok(), empty);
}
