//! A version that could start again, and so match an item that its holder never read.

use leadkey_tests::on_each_backend;
use serde_json::json;

use super::sketch::{EMPTY, Sketch};

const CREATE: &str = r#"create: { entity: "Page" }"#;
const UPDATE: &str = r#"update: { entity: "Page" }"#;
const DELETE: &str = r#"delete: { entity: "Page" }"#;

/// Pages whose version has these options too, and which have these fields too.
fn pages(options: &str, fields: &str) -> Sketch {
    Sketch::of(&format!(
        r#"message Page {{
          option (leadkey.v1.entity) = {{ key: {{ partition: "T#{{$tenant}}#{{id}}" sort: "PAGE" }} }};
          string id = 1;
          string text = 2;
          int32 version = 3 [(leadkey.v1.field) = {{ role: VERSION {options} }}];
          {fields}
        }}"#
    ))
}

fn with_every_write(schema: Sketch) -> Sketch {
    schema.rpc("Create", "Page", "Page", CREATE).rpc("Update", "Page", "Page", UPDATE).rpc(
        "Delete",
        "string id = 1;",
        EMPTY,
        DELETE,
    )
}

#[test]
fn a_version_that_alone_guards_an_item_that_can_be_made_anew_does_not_load() {
    with_every_write(pages("", "")).refusal(&["may_repeat"]);
    let deleting = |request| pages("", "").rpc("Delete", request, EMPTY, DELETE);
    deleting("string id = 1;").rpc("Put", "Page", "Page", r#"put: { entity: "Page" }"#).refusal(&["may_repeat"]);
    let upsert = r#"update: { entity: "Page" upsert: true }"#;
    deleting("string id = 1;").rpc("Upsert", "Page", "Page", upsert).refusal(&["may_repeat"]);
    deleting("string id = 1; int32 version = 2;").rpc("Create", "Page", "Page", CREATE).refusal(&["may_repeat"]);

    // The entity has an etag, but this request does not.
    let guarded = with_every_write(pages("", "string etag = 4 [(leadkey.v1.field).role = ETAG];"));
    guarded.assert_loads();
    guarded.rpc("Edit", "string id = 1; string text = 2; int32 version = 3;", "Page", UPDATE).refusal(&["may_repeat"]);
}

#[test]
fn a_version_that_cannot_repeat_or_guards_nothing_loads() {
    let creating = || pages("", "").rpc("Create", "string id = 1;", "Page", CREATE);
    creating().rpc("Update", "Page", "Page", UPDATE).assert_loads();
    creating().rpc("Delete", "string id = 1;", EMPTY, DELETE).assert_loads();
}

#[test]
fn may_repeat_is_for_a_version_only() {
    let schema = pages("", "int32 count = 4 [(leadkey.v1.field).may_repeat = true];");
    schema.rpc("Create", "Page", "Page", CREATE).refusal(&["may_repeat"]);
}

on_each_backend! {
    async fn an_old_version_matches_a_new_item_only_where_the_schema_accepts_that(backend) {
        for (options, fields, expected) in [
            ("may_repeat: true", "", "OK"),
            ("", "string etag = 4 [(leadkey.v1.field).role = ETAG];", "STALE_ETAG"),
            ("", "google.protobuf.Timestamp gone = 4 [(leadkey.v1.field).role = DELETE_TIME];", "STALE_ETAG"),
        ] {
            let (_sidecar, ann) = with_every_write(pages(options, fields)).serve(backend).await;
            let old = ann.call("Create", json!({"id": "p", "text": "Old"})).await.ok();
            ann.call("Delete", json!({"id": "p"})).await.ok();
            ann.call("Create", json!({"id": "p", "text": "New"})).await.ok();
            assert_eq!(ann.call("Update", old).await.outcome(), expected, "{options}{fields}");
        }
    }
}
