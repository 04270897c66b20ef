//! Paths of a mask that go through map keys and `Struct`s.

use leadkey_tests::{Backend, Caller, Reply, Sidecar, on_each_backend};
use serde_json::{Value, json};

use super::sketch::Sketch;

fn old() -> Value {
    json!({
        "id": "c",
        "labels": {"Ann Example": "old", "a_b": "old", "a.b": "old", "a,b": "old", "*": "old", "plain": "old"},
        "extra": {"a.b": "old", "a": {"b": "old", "c d": "old"}},
        "places": {"Head Office": {"city": "old", "post_code": "old"}},
    })
}

async fn cards(backend: Backend) -> (Sidecar, Caller) {
    let schema = Sketch::of(
        r#"message Card {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#{id}" sort: "CARD" } };
          message Place { string city = 1; string post_code = 2; }
          string id = 1;
          map<string, string> labels = 2;
          google.protobuf.Struct extra = 3;
          map<string, Place> places = 4;
          repeated Place stops = 5;
        }"#,
    )
    .rpc("Put", "Card", "Card", r#"put: { entity: "Card" }"#)
    .rpc(
        "Update",
        "Card card = 1; google.protobuf.FieldMask update_mask = 2;",
        "Card",
        r#"update: { entity: "Card" }"#,
    );
    schema.serve(backend).await
}

/// Updates a card that is as [`old`] gives it.
async fn update(caller: &Caller, card: Value, mask: &str) -> Reply {
    caller.call("Put", old()).await.ok();
    caller.call("Update", json!({"card": card, "update_mask": mask})).await
}

/// Each mask, and the JSON pointer of what it names.
const PATHS: [(&str, &str); 11] = [
    ("labels.plain", "/labels/plain"),
    ("labels.`plain`", "/labels/plain"),
    ("labels.`Ann Example`", "/labels/Ann Example"),
    ("labels.`a_b`", "/labels/a_b"),
    ("labels.`a.b`", "/labels/a.b"),
    ("labels.`a,b`", "/labels/a,b"),
    ("labels.`*`", "/labels/*"),
    ("extra.`a.b`", "/extra/a.b"),
    ("extra.a.b", "/extra/a/b"),
    ("extra.a.`c d`", "/extra/a/c d"),
    ("places.`Head Office`.postCode", "/places/Head Office/post_code"),
];

on_each_backend! {
    async fn a_mask_sets_only_the_key_that_it_names(backend) {
        let (_sidecar, ann) = cards(backend).await;
        let new: Value = old().to_string().replace("old", "new").parse().unwrap();
        for (mask, pointer) in PATHS {
            let mut expected = old();
            *expected.pointer_mut(pointer).unwrap() = "new".into();
            assert_eq!(update(&ann, new.clone(), mask).await.ok(), expected, "{mask}");
        }
    }

    async fn a_mask_removes_a_key_that_the_request_lacks(backend) {
        let (_sidecar, ann) = cards(backend).await;
        for (mask, pointer) in PATHS {
            let (mut expected, (parent, key)) = (old(), pointer.rsplit_once('/').unwrap());
            expected.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key).unwrap();
            assert_eq!(update(&ann, json!({"id": "c"}), mask).await.ok(), expected, "{mask}");
        }
    }

    async fn a_star_inside_a_path_is_refused(backend) {
        let (_sidecar, ann) = cards(backend).await;
        for mask in
            ["labels.*", "extra.*", "extra.a.*", "places.*.city", "stops.*.city", "*.city", "labels.plain,labels.*"]
        {
            assert_eq!(update(&ann, old(), mask).await.outcome(), "BAD_REQUEST", "{mask}");
        }
    }
}
