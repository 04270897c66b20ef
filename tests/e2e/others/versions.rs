//! An item that has no version yet is guarded like any other: the first writer to save it wins.

use leadkey_tests::on_each_backend;

use super::*;

fn versioned(label: &str) -> Sketch {
    docs(&format!(
        "string title = 2; {label} int32 version = 3 [(leadkey.v1.field) = {{ role: VERSION may_repeat: true }}];"
    ))
    .rpc("Remove", &format!("{BY_ID} {label} int32 version = 2;"), "Doc", r#"delete: { entity: "Doc" }"#)
}

/// Each label of the field, with what an item that has no version reads as.
const LABELS: [(&str, i32); 2] = [("", -1), ("optional", 0)];

fn unversioned() -> [Value; 3] {
    [("absent", Value::Null), ("null", stored_null()), ("zero", n(0))]
        .map(|(id, version)| doc(id, json!({"title": s("old"), "version": version})))
}

on_each_backend! {
    async fn a_write_back_is_stale_once_another_writer_has_given_the_item_a_version(backend) {
        for (label, _) in LABELS {
            for mut app in App::both_ways(backend, &versioned(label), &unversioned()).await {
                let read = app.list("List", json!({})).await;
                assert_eq!(read.len(), 3);
                let saved = unversioned().map(|item| with(&item, json!({"title": s("theirs"), "version": n(1)})));
                app.sidecar.put_items("app", json!(saved)).await;
                for item in read {
                    let mine = with(&item, json!({"title": "mine"}));
                    app.write("Put", mine.clone()).await.refused("STALE_ETAG");
                    app.update("title", mine).await.refused("STALE_ETAG");
                    app.write("Remove", with(&item, json!({"title": null}))).await.refused("STALE_ETAG");
                }
                assert_eq!(app.table().await, saved);
            }
        }
    }

    async fn the_first_write_back_gives_version_one_and_the_second_is_stale(backend) {
        for (label, none) in LABELS {
            for app in App::both_ways(backend, &versioned(label), &unversioned()).await {
                for id in ["absent", "null", "zero"] {
                    let read = app.get(id).await.ok();
                    assert_eq!(read["version"], none, "{id}");
                    let mine = with(&read, json!({"title": "mine"}));
                    assert_eq!(app.update("title", mine.clone()).await.ok(), with(&mine, json!({"version": 1})));
                    app.write("Put", mine).await.refused("STALE_ETAG");
                }
            }
        }
    }

    async fn having_no_version_is_not_being_missing(backend) {
        for (label, none) in LABELS {
            for mut app in App::both_ways(backend, &versioned(label), &unversioned()[..1]).await {
                app.write("Remove", json!({"id": "absent", "version": none})).await.ok();
                app.write("Put", json!({"id": "absent", "version": none})).await.refused("NOT_FOUND");
                assert_eq!(app.table().await.len(), 0);
            }
        }
    }
}
