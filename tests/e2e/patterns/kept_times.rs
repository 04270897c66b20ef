//! `keep_times`: writes that store the request's create and update times.

use leadkey_tests::{Backend, on_each_backend};
use serde_json::{Value, json};

use super::sketch::{Sketch, plain_and_keyed};
use super::{assert_blames, assert_has, listed};

const BORN: &str = "2019-03-04T05:06:07Z";
const EDITED: &str = "2021-08-09T10:11:12.345Z";
const LATER: &str = "2022-01-01T00:00:00Z";
const ACCESS: &str = r#"access: { scopes: "import" }"#;
const TIME: &str = "google.protobuf.Timestamp";

fn entities(create_time: &str) -> Sketch {
    Sketch::of(&format!(
        r#"message Post {{
          option (leadkey.v1.entity) = {{
            key: {{ partition: "T#{{$tenant}}" sort: "P#{{id}}" }}
            index: {{ name: "GSI1" partition: "T#{{$tenant}}" sort: "{{update_time}}" }}
          }};
          string id = 1;
          string text = 2;
          {TIME} create_time = 3 [(leadkey.v1.field) = {{ role: CREATE_TIME {create_time} }}];
          {TIME} update_time = 4 [(leadkey.v1.field).role = UPDATE_TIME];
          {TIME} review_time = 5;
        }}
        message Event {{
          option (leadkey.v1.entity) = {{ key: {{ partition: "T#{{$tenant}}#E" sort: "{{create_time}}#{{id}}" }} }};
          string id = 1;
          {TIME} create_time = 2 [(leadkey.v1.field) = {{ role: CREATE_TIME key_only: true }}];
        }}"#
    ))
}

fn keeping(sketch: Sketch, name: &str, request: &str, entity: &str, verb: &str, more: &str) -> Sketch {
    sketch.rpc(name, request, entity, &format!(r#"{verb}: {{ entity: "{entity}" keep_times: true {more} }} {ACCESS}"#))
}

fn blog(create_time: &str) -> Sketch {
    let page = "int32 page_size = 1; string page_token = 2;";
    let list = |entity| format!("repeated {entity} items = 1; string next_page_token = 2;");
    let sketch = entities(create_time)
        .rpc("Put", "Post", "Post", r#"put: { entity: "Post" }"#)
        .rpc("Get", "string id = 1;", "Post", r#"get: { entity: "Post" }"#)
        .rpc("ByUpdate", page, &list("Post"), r#"query: { entity: "Post" index: "GSI1" }"#)
        .rpc("Events", page, &list("Event"), r#"query: { entity: "Event" }"#)
        .rpc(
            "ImportEach",
            "repeated Post posts = 1;",
            "repeated google.rpc.Status statuses = 1;",
            &format!(r#"batch_write: {{ step: {{ put: {{ entity: "Post" for_each: "posts" keep_times: true }} }} }} {ACCESS}"#),
        );
    let masked = "Post post = 1; google.protobuf.FieldMask update_mask = 2;";
    let methods = [
        ("Import", "Post", "Post", "create", r#"apply: "SET review_time = create_time + 60""#),
        ("Replace", "Post", "Post", "put", ""),
        ("Amend", masked, "Post", "update", "upsert: true"),
        ("Redate", &format!("string id = 1; {TIME} create_time = 2; {TIME} update_time = 3;"), "Post", "update", ""),
        ("ImportEvent", "Event", "Event", "create", ""),
    ];
    methods
        .into_iter()
        .fold(sketch, |all, (name, request, entity, verb, more)| keeping(all, name, request, entity, verb, more))
}

fn post(id: &str, update_time: &str) -> Value {
    json!({"id": id, "text": "old words", "create_time": BORN, "update_time": update_time})
}

#[track_caller]
fn assert_is_recent(time: &Value) {
    assert!(time.as_str().unwrap() > "2025", "{time}");
}

on_each_backend! {
    async fn each_kind_of_write_stores_the_times_that_it_is_given(backend) {
        let (sidecar, ann) = blog("").serve(backend).await;
        for (round, caller) in plain_and_keyed(&ann).iter().enumerate() {
            let id = round.to_string();
            let stored = async |method: &str, request: Value| {
                let written = caller.call(method, request).await.ok();
                assert_eq!(ann.call("Get", json!({"id": id})).await.ok(), written);
                written
            };
            let imported = stored("Import", post(&id, EDITED)).await;
            assert_has(&imported, json!({"create_time": BORN, "update_time": EDITED, "review_time": "2019-03-04T05:07:07Z"}));
            assert_eq!(stored("Replace", post(&id, LATER)).await, post(&id, LATER));

            let masked = json!({"post": {"id": id, "text": "new", "update_time": EDITED}, "update_mask": "text"});
            assert_has(&stored("Amend", masked).await, json!({"text": "new", "create_time": BORN, "update_time": EDITED}));
            // A time that is left out is filled as on any write.
            let redated = stored("Redate", json!({"id": id, "create_time": LATER})).await;
            assert_has(&redated, json!({"text": "new", "create_time": LATER}));
            assert_is_recent(&redated["update_time"]);
            // A method without the option takes neither.
            let put = stored("Put", post(&id, EDITED)).await;
            assert_eq!(put["create_time"], LATER);
            assert_is_recent(&put["update_time"]);
        }
        assert_eq!(ann.call("Amend", json!({"post": post("new", EDITED)})).await.ok(), post("new", EDITED));
        assert_is_recent(&ann.call("Import", json!({"id": "timeless"})).await.ok()["create_time"]);
        sidecar.user_with_scopes("acme", "bob", &[]).call("Import", post("forged", EDITED)).await.refused("NOT_ALLOWED");
    }

    async fn keys_are_made_from_the_kept_times(backend) {
        let (_sidecar, ann) = blog("").serve(backend).await;
        ann.call("ImportEach", json!({"posts": [post("a", LATER), post("b", BORN), post("c", EDITED)]})).await.ok();
        assert_eq!(listed(&ann, "ByUpdate", json!({}), "id").await, ["b", "c", "a"]);
        ann.call("Redate", json!({"id": "a", "update_time": "2020-01-01T00:00:00Z"})).await.ok();
        assert_eq!(listed(&ann, "ByUpdate", json!({}), "id").await, ["b", "a", "c"]);

        assert_is_recent(&ann.call("ImportEvent", json!({"id": "now"})).await.ok()["create_time"]);
        let events = [json!({"id": "second", "create_time": EDITED}), json!({"id": "first", "create_time": BORN})];
        for event in events {
            assert_eq!(ann.call("ImportEvent", event.clone()).await.ok(), event);
            ann.call("ImportEvent", event).await.refused("ALREADY_EXISTS");
        }
        assert_eq!(listed(&ann, "Events", json!({}), "id").await, ["first", "second", "now"]);
    }
}

#[tokio::test]
async fn kept_times_need_no_read() {
    let (sidecar, ann) = blog("").serve(Backend::Proxied).await;
    ann.call("Put", json!({"id": "1"})).await.ok();
    sidecar.proxy().reset_counts();
    let times = json!({"id": "1", "create_time": BORN, "update_time": EDITED});
    assert_eq!(ann.call("Redate", times.clone()).await.ok(), times);
    assert_eq!([sidecar.proxy().count("UpdateItem"), sidecar.proxy().count("GetItem")], [1, 0]);
}

#[tokio::test]
async fn an_immutable_create_time_is_kept_once() {
    let (_sidecar, ann) = blog("immutable: true").serve(Backend::Engine).await;
    for update_time in [EDITED, LATER] {
        assert_eq!(ann.call("Replace", post("1", update_time)).await.ok(), post("1", update_time));
    }
    assert_blames(&ann.call("Redate", json!({"id": "1", "create_time": LATER})).await, "create_time");
}

#[test]
fn the_option_is_refused_where_it_is_unguarded_or_idle_and_a_time_is_never_dropped() {
    let refusal = |request: &str, pattern: &str, names: &[&str]| {
        entities("").rpc("Write", request, "Post", pattern).refusal(names);
    };
    refusal("Post", r#"put: { entity: "Post" keep_times: true }"#, &["`keep_times`", "needs `scopes`"]);
    let scoped = |step: &str| format!("{step} {ACCESS}");
    refusal("Post", &scoped(r#"delete: { entity: "Post" keep_times: true }"#), &["`keep_times` has no effect"]);
    refusal(
        "Post",
        &scoped(r#"update: { entity: "Post" from: "none" keep_times: true }"#),
        &["`keep_times` has no effect"],
    );
    refusal("string id = 1;", &scoped(r#"create: { entity: "Post" keep_times: true }"#), &["gives no time"]);
    let loose = format!("string id = 1; {TIME} create_time = 2;");
    refusal(&loose, &scoped(r#"create: { entity: "Post" }"#), &["nothing uses `create_time`"]);
    let mistyped = "string id = 1; bool create_time = 2;";
    refusal(mistyped, &scoped(r#"create: { entity: "Post" keep_times: true }"#), &["`create_time`"]);
}
