//! Another writer changed a field and left its index key. The row is left out, and the operator is told.

use leadkey_tests::on_each_backend;

use super::*;

fn by_owner() -> Sketch {
    let index = r#"index: { name: "GSI1" partition: "T#{$tenant}#{owner}" sort: "{id}" when: "open = true" }"#;
    docs_with(index, "string owner = 2; bool open = 3;").rpc(
        "ByOwner",
        &format!("string owner = 1; {PAGE_REQUEST}"),
        PAGE,
        &querying(r#"index: "GSI1""#),
    )
}

/// It is in the index under `ann`, whatever its fields say.
fn row(id: &str, owner: Value, open: bool) -> Value {
    doc(id, json!({"owner": owner, "open": {"BOOL": open}, "GSI1PK": s("T#acme#ann"), "GSI1SK": s(id)}))
}

on_each_backend! {
    async fn a_stale_row_is_counted_and_logged(backend) {
        for stale in [row("2", s("bob"), true), row("2", s("ann"), false), row("2", s(""), true)] {
            let app = App::start(backend, &by_owner(), &[row("1", s("ann"), true), stale.clone()]).await;
            assert_eq!(app.ids("ByOwner", json!({"owner": "ann"})).await, ["1"], "{stale}");
            assert_eq!(app.skipped().await, 1.0, "{stale}");
            app.wait_for_log("DOC#2").await;
            assert!(!app.sidecar.log().contains("DOC#1"));
            assert_eq!(app.ids("List", json!({})).await, ["1", "2"]);
        }
    }

    async fn a_write_that_changes_the_field_moves_a_stale_row(backend) {
        for app in App::both_ways(backend, &by_owner(), &[row("1", s("bob"), true)]).await {
            app.update("owner", json!({"id": "1", "owner": "cy"})).await.ok();
            assert_eq!(app.ids("ByOwner", json!({"owner": "cy"})).await, ["1"]);
            assert_eq!((app.ids("ByOwner", json!({"owner": "ann"})).await.len(), app.skipped().await), (0, 0.0));
        }
    }
}
