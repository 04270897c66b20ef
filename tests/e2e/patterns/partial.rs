//! Writing back an item that was read without some of its fields.

use leadkey_tests::{Backend, Caller, Sidecar, on_each_backend};
use serde_json::{Value, json};

use super::assert_has;
use super::sketch::{EMPTY, Sketch};

const ETAG: &str = "string etag = 5 [(leadkey.v1.field).role = ETAG];";
const VERSION: &str = "int32 version = 5 [(leadkey.v1.field).role = VERSION];";

/// With one post, whose entity has this field too.
async fn blog(backend: Backend, guard: &str) -> (Sidecar, Caller) {
    let schema = Sketch::of(&format!(
        r#"message Post {{
          option (leadkey.v1.entity) = {{ key: {{ partition: "T#{{$tenant}}#POSTS" sort: "{{id}}" }} }};
          string id = 1;
          string title = 2;
          string body = 3;
          string summary = 4;
          {guard}
        }}"#
    ))
    .rpc("Get", "string id = 1;", "Post", r#"get: { entity: "Post" }"#)
    .rpc("Peek", "string id = 1;", "Post", r#"get: { entity: "Post" } omit: "body""#)
    .rpc("List", EMPTY, "repeated Post items = 1;", r#"query: { entity: "Post" } omit: "body""#)
    .rpc("Put", "Post", "Post", r#"put: { entity: "Post" }"#)
    .rpc("Save", "Post", "Post", r#"put: { entity: "Post" } omit: "body""#)
    .rpc(
        "Update",
        "Post post = 1; google.protobuf.FieldMask update_mask = 2;",
        "Post",
        r#"update: { entity: "Post" }"#,
    );
    let (sidecar, ann) = schema.serve(backend).await;
    ann.call("Put", json!({"id": "p", "title": "Old", "body": "Long", "summary": "Short"})).await.ok();
    (sidecar, ann)
}

async fn read(caller: &Caller, method: &str) -> Value {
    match method {
        "List" => caller.call(method, json!({})).await.ok()["items"][0].take(),
        _ => caller.call(method, json!({"id": "p"})).await.ok(),
    }
}

fn with(mut post: Value, field: &str, text: &str) -> Value {
    post[field] = text.into();
    post
}

async fn assert_writing_back_keeps_the_body(ann: &Caller) {
    for method in ["Peek", "List"] {
        ann.call("Put", with(with(read(ann, method).await, "title", method), "summary", "")).await.ok();
        assert_has(&read(ann, "Get").await, json!({"title": method, "body": "Long", "summary": null}));
    }
    let post = with(read(ann, "Peek").await, "title", "Starred");
    ann.call("Update", json!({"post": post, "update_mask": "*"})).await.ok();
    assert_has(&read(ann, "Get").await, json!({"title": "Starred", "body": "Long"}));

    // A write's own response is partial too.
    let saved = ann.call("Save", read(ann, "Peek").await).await.ok();
    ann.call("Save", with(saved, "title", "Saved")).await.ok();
    assert_has(&read(ann, "Get").await, json!({"title": "Saved", "body": "Long"}));

    ann.call("Put", with(read(ann, "Peek").await, "body", "Longer")).await.ok();
    assert_eq!(read(ann, "Get").await["body"], "Longer");
    ann.call("Update", json!({"post": read(ann, "Peek").await, "update_mask": "body"})).await.ok();
    assert_has(&read(ann, "Get").await, json!({"title": "Saved", "body": null}));
}

on_each_backend! {
    async fn an_omitted_field_is_kept_by_a_put_with_the_etag_that_came_without_it(backend) {
        let (_sidecar, ann) = blog(backend, ETAG).await;
        assert_writing_back_keeps_the_body(&ann).await;
    }

    async fn an_omitted_field_is_kept_where_no_etag_says_what_the_caller_saw(backend) {
        for guard in [VERSION, ""] {
            let (_sidecar, ann) = blog(backend, guard).await;
            assert_eq!(ann.call("Put", with(read(&ann, "Get").await, "body", "")).await.ok()["body"], "Long");
            assert_writing_back_keeps_the_body(&ann).await;
        }
    }

    async fn a_put_after_a_whole_read_or_none_still_clears_a_field_that_other_reads_omit(backend) {
        let (_sidecar, ann) = blog(backend, ETAG).await;
        ann.call("Put", with(read(&ann, "Get").await, "body", "")).await.ok();
        assert_has(&read(&ann, "Get").await, json!({"title": "Old", "body": null}));
        ann.call("Put", json!({"id": "p", "body": "Long"})).await.ok();
        assert_has(&ann.call("Put", json!({"id": "p"})).await.ok(), json!({"body": null}));
    }

    async fn the_etag_of_a_partial_item_names_what_it_lacks_and_goes_stale_like_any_other(backend) {
        let (mut sidecar, ann) = blog(backend, ETAG).await;
        let (whole, partial) = (read(&ann, "Get").await, read(&ann, "Peek").await);
        assert_eq!(partial["etag"], format!("{}~omit:3", whole["etag"].as_str().unwrap()));
        let updated = ann.call("Update", json!({"post": partial, "update_mask": "title"})).await.ok();
        ann.call("Put", partial).await.refused("STALE_ETAG");
        assert_eq!(sidecar.items("app").await[0]["etag"]["S"], updated["etag"]);
        assert!(!updated["etag"].as_str().unwrap().contains('~'));
    }
}
