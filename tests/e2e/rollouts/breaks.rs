//! Changes that do not start, and accepting them.

use leadkey_tests::on_engine_and_dynoxide;

use super::*;

on_engine_and_dynoxide! {
    async fn another_key_neither_reloads_nor_starts_nor_backfills_until_it_is_accepted(backend) {
        let mut desk = Setup::new(backend).schema(DESK).start().await;
        create(&desk, "1").await.ok();
        desk.write("schema.proto", super::desk(REKEYED));
        assert!(desk.reload().await.unwrap_err().contains("orphans-items:Ticket"));
        get(&desk, "1").await.ok();
        desk.stop().await;
        for command in ["serve", "backfill"] {
            desk.run(&[command]).failed(&["orphans-items:Ticket", "`SK` was `TICKET#{id}`", "leadkey status --accept"]);
        }
        assert_eq!(desk.run(&["status"]).code, Some(1));
        assert!(next(&desk).ends_with("`leadkey status --accept orphans-items:Ticket`"));
        desk.run(&["status", "--accept", "orphans-items:Tickets"]).failed(&["nothing named"]);
        desk.run(&["status", "--accept", "orphans-items:Ticket"]).ok();

        // It covers that change, and no other of the same name.
        desk.write("schema.proto", super::desk(&[("TICKET#{id}", "X#{id}")]));
        desk.run(&["serve"]).failed(&["orphans-items:Ticket"]);
        desk.write("schema.proto", super::desk(REKEYED));
        desk.restart().await;
        get(&desk, "1").await.refused("NOT_FOUND");
    }

    async fn a_rollback_past_a_scope_needs_accepting(backend) {
        let guarded = super::desk(&[("owner = 2", r#"owner = 2 [(leadkey.v1.field).read_scopes = "staff"]"#)]);
        let mut desk = Setup::new(backend).schema(DESK).start().await;
        create(&desk, "1").await.ok();
        desk.write("schema.proto", guarded);
        desk.reload().await.unwrap();
        desk.write("schema.proto", DESK);
        assert!(desk.reload().await.unwrap_err().contains("exposes-items:Ticket"));
    }

    async fn an_empty_table_with_no_sidecar_takes_any_schema(backend) {
        let mut desk = Setup::new(backend).schema(DESK).start().await;
        desk.stop().await;
        desk.write("schema.proto", super::desk(REKEYED));
        desk.restart().await;
        create(&desk, "1").await.ok();
    }
}

#[tokio::test]
async fn a_method_with_callers_is_not_moved_to_an_index_that_is_not_built() {
    let (cloud, _old) = Cloud::in_use().await;
    let all = ("// more keys", r#"index: { name: "ByOwner" partition: "T#{$tenant}" sort: "{id}" }"#);
    let moved = (r#"query: { entity: "Ticket" consistent: true }"#, r#"query: { entity: "Ticket" index: "ByOwner" }"#);
    cloud.deploy(&[all, moved]).run(&["serve"]).failed(&["stale-index:Ticket", "first roll out the key"]);
}

#[tokio::test]
async fn what_old_sidecars_could_not_live_with_starts_only_once_they_have_stopped() {
    let cloud = Cloud::new();
    let mut old = cloud.start(&[("// more keys", r#"marker: { key: "type" value: "ticket" }"#)]).await;
    create(&old, "1").await.ok();
    let unmarked = cloud.deploy(&[]);
    unmarked.run(&["serve"]).failed(&["needs-a-step:Ticket", "marker"]);
    old.stop().await;
    get(&Sidecar::start(unmarked).await, "1").await.ok();
}

#[tokio::test]
async fn an_index_key_is_not_dropped_while_a_live_method_reads_by_it() {
    let cloud = Cloud::new();
    let _old = cloud.start(INDEX).await;
    let filtered = r#"rpc ListOwned(Owner) returns (Tickets) {
        option (leadkey.v1.pattern) = { query: { entity: "Ticket" filter: "owner = :owner" } }; }"#;
    cloud.deploy(&[("// more methods", filtered)]).run(&["serve"]).failed(&["needs-a-step:ListOwned"]);
}

#[tokio::test]
async fn formerly_is_removed_only_after_its_backfill() {
    let (cloud, mut old) = Cloud::in_use().await;
    let renamed = |more: &str| format!(r#"owner = 2 [(leadkey.v1.field) = {{ attribute: "who" {more} }}]"#);
    let new = cloud.start(&[("owner = 2", &renamed(r#"formerly: { attribute: "owner" }"#))]).await;
    create(&new, "2").await.ok();
    assert_eq!(get(&old, "2").await.ok()["owner"], "ann");
    old.stop().await;
    let last = cloud.deploy(&[("owner = 2", &renamed(""))]);
    last.run(&["serve"]).failed(&["orphans-items:Ticket", "`move:Ticket.owner` must have finished"]);
    new.run(&["backfill"]).ok();
    let last = Sidecar::start(last).await;
    for id in ["1", "2"] {
        assert_eq!(get(&last, id).await.ok()["owner"], "ann");
    }
}

#[tokio::test]
async fn a_table_that_was_made_again_inherits_nothing() {
    let cloud = Cloud::new();
    let unprotected = |edits| cloud.setup(&desk(edits)).config("provision.deletion_protection = false");
    let mut old = unprotected(&[]).start().await;
    old.kill();
    let drop_table = leadkey_tests::http_client().post(cloud.proxy.direct_url());
    let drop_table =
        drop_table.header("x-amz-target", "DynamoDB_20120810.DeleteTable").body(r#"{"TableName": "desk"}"#);
    assert!(drop_table.send().await.unwrap().status().is_success());
    let new = unprotected(REKEYED).start().await;
    assert_eq!(status(&new)["tables"][0]["sidecars"].as_array().unwrap().len(), 1);
}
