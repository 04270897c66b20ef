//! One item that does not fit must not hide the rest of a list, and must not be passed over in silence.

use leadkey_tests::on_each_backend;

use super::*;

/// The ids of every page, with `!` for each refusal, following the tokens of both.
async fn walk(app: &App, method: &str, page_size: usize) -> String {
    let (mut seen, mut token) = (String::new(), String::new());
    for _ in 0..50 {
        let reply = app.caller.call(method, json!({"page_size": page_size, "page_token": token})).await;
        if let Ok(page) = &reply.result {
            seen.extend(page["items"].as_array().into_iter().flatten().map(|item| item["id"].as_str().unwrap()));
            let Some(next) = page["next_page_token"].as_str() else { return seen };
            token = next.into();
        } else {
            let refusal = reply.refused("BAD_STORED_ITEM").saying("count");
            assert_eq!(refusal.code, "DATA_LOSS");
            seen.push('!');
            token = refusal.info["next_page_token"].clone();
        }
    }
    panic!("{method} never gave its last page: {seen}");
}

on_each_backend! {
    async fn a_list_gives_every_sound_item_and_an_error_with_a_token_for_each_other(backend) {
        let index = r#"index: { name: "GSI1" partition: "T#{$tenant}#{$shard}" sort: "{id}" shards: { count: 3 } }"#;
        let schema = docs_with(index, "int32 count = 2;")
            .rpc("Backwards", PAGE_REQUEST, PAGE, &querying("descending: true"))
            .rpc("Filtered", PAGE_REQUEST, PAGE, &querying(r#"filter: "count = 1""#))
            .rpc("Sharded", PAGE_REQUEST, PAGE, &querying(r#"index: "GSI1""#));
        let items = Vec::from_iter((0..9).map(|id| {
            let count = if [0, 3, 4, 8].contains(&id) { s("many") } else { n(1) };
            let keys = json!({"GSI1PK": s(&format!("T#acme#{}", id % 3)), "GSI1SK": s(&id.to_string())});
            doc(&id.to_string(), with(&keys, json!({"count": count})))
        }));
        let app = App::start(backend, &schema, &items).await;
        for page_size in [1, 2, 100] {
            for method in ["List", "Filtered", "Sharded"] {
                assert_eq!(walk(&app, method, page_size).await, "!12!!567!", "{method} by {page_size}");
            }
            assert_eq!(walk(&app, "Backwards", page_size).await, "!765!!21!");
        }
        for key in ["DOC#0", "DOC#3", "DOC#4", "DOC#8"] {
            app.wait_for_log(key).await;
        }
    }

    async fn a_list_without_pages_is_refused_whole(backend) {
        let schema = docs("int32 count = 2;").rpc("All", "google.protobuf.Empty", "repeated Doc items = 1;", &querying(""));
        let items = [doc("1", json!({})), doc("2", json!({"count": s("a secret")})), doc("3", json!({}))];
        let app = App::start(backend, &schema, &items).await;
        let refusal = app.caller.call("All", json!({})).await.refused("BAD_STORED_ITEM");
        assert!(!refusal.info.contains_key("next_page_token"), "{refusal:?}");
        app.wait_for_log("DOC#2").await;
        assert!(!app.sidecar.log().contains("a secret") && !refusal.message.contains("a secret"));
    }
}
