//! Other code puts `C#` in a key without escaping it. What a list shows must be reachable.

use leadkey_tests::on_each_backend;

use super::*;

fn by_language() -> Sketch {
    let key_fields = "string id = 1; string language = 2;";
    let key = r#"key: { partition: "T#{$tenant}" sort: "DOC#{language}#{id}" }"#;
    standard_methods(key, &format!("{key_fields} string title = 3;"), key_fields).rpc(
        "Written",
        &format!("string language = 1; {PAGE_REQUEST}"),
        PAGE,
        &querying(""),
    )
}

fn written_in(language: &str, id: &str) -> Value {
    item(&format!("DOC#{language}#{id}"), json!({"language": s(language), "id": s(id)}))
}

on_each_backend! {
    async fn a_stored_key_whose_part_holds_the_delimiter_is_got_updated_and_deleted(backend) {
        for language in ["C#", "#", "a#b"] {
            for mut app in App::both_ways(backend, &by_language(), &[written_in(language, "1")]).await {
                let key = json!({"language": language, "id": "1"});
                assert_eq!(app.list("List", json!({})).await, std::slice::from_ref(&key));
                assert_eq!(app.caller.call("Get", key.clone()).await.ok(), key);
                app.update("title", with(&key, json!({"title": "updated"}))).await.ok();
                app.write("Put", with(&key, json!({"title": "put"}))).await.ok();
                assert_eq!(app.table().await, [with(&written_in(language, "1"), json!({"title": s("put")}))]);
                assert_eq!(app.write("Delete", key.clone()).await.ok()["title"], "put");
                app.caller.call("Get", key).await.refused("NOT_FOUND");
            }
        }
    }

    async fn a_new_key_with_the_delimiter_is_still_refused(backend) {
        for mut app in App::both_ways(backend, &by_language(), &[]).await {
            let new = json!({"language": "F#", "id": "1", "title": "new"});
            app.write("Create", new.clone()).await.refused("BAD_REQUEST").saying("language");
            app.write("Put", new.clone()).await.refused("BAD_REQUEST").saying("language");
            app.write("Upsert", json!({"doc": new})).await.refused("BAD_REQUEST").saying("language");
            assert_eq!(app.table().await.len(), 0);
        }
    }

    async fn other_values_that_make_the_same_key_do_not_reach_the_item(backend) {
        let items = [written_in("C#", "1"), written_in("C", "2"), written_in("D", "#3")];
        for mut app in App::both_ways(backend, &by_language(), &items).await {
            for key in [json!({"language": "C", "id": "#1"}), json!({"language": "D#", "id": "3"})] {
                app.caller.call("Get", key.clone()).await.refused("NOT_FOUND");
                app.update("title", with(&key, json!({"title": "wrong"}))).await.refused("NOT_FOUND");
                app.write("Delete", key.clone()).await.refused("NOT_FOUND");
                assert!(app.write("Put", key).await.result.is_err());
            }
            assert_eq!(app.ids("Written", json!({"language": "C"})).await, ["2"]);
            assert_eq!(app.ids("Written", json!({"language": "C#"})).await, ["1"]);
            assert_eq!(app.table().await, sorted(&items));
        }
    }
}
