//! Indexes and unique fields, which serve only once they are whole.

use leadkey_tests::{Dev, Fault, Gate, on_engine_and_dynoxide};

use super::*;

const UNIQUE: Edits<'_> = &[("// more keys", r#"unique: "owner""#)];

on_engine_and_dynoxide! {
    async fn a_new_index_is_pending_until_it_is_backfilled(backend) {
        let mut desk = Setup::new(backend).schema(DESK).config("control.poll_interval = '200ms'").start().await;
        create(&desk, "1").await.ok();
        desk.write("schema.proto", super::desk(INDEX));
        desk.reload().await.unwrap();
        create(&desk, "2").await.ok();
        owned(&desk).await.refused("SCHEMA_PENDING").saying("`index:Ticket.ByOwner` is not built");
        desk.restart().await;
        owned(&desk).await.refused("SCHEMA_PENDING").saying("leadkey backfill");
        pending_becomes(&desk, 1.0).await;
        assert_eq!(next(&desk), "run `leadkey backfill`");

        assert!(desk.run(&["backfill"]).stderr.contains("`index:Ticket.ByOwner` is ready"));
        assert_eq!(ids(&once_served(async || owned(&desk).await).await.ok()), ["1", "2"]);
        assert!(desk.run(&["status"]).ok().ends_with("Nothing is pending.\n"));
    }

    async fn a_stopped_deployment_can_be_backfilled_before_it_starts(backend) {
        let mut desk = Setup::new(backend).schema(DESK).start().await;
        create(&desk, "1").await.ok();
        desk.stop().await;
        desk.write("schema.proto", super::desk(INDEX));
        desk.run(&["backfill"]).ok();
        desk.restart().await;
        assert_eq!(ids(&owned(&desk).await.ok()), ["1"]);
    }

    async fn each_tenants_table_is_backfilled(backend) {
        let config = "tables.desk = 'desk-{tenant}'\ncontrol.poll_interval = '200ms'";
        let mut desk = Setup::new(backend).schema(DESK).config(config).start().await;
        desk.run(&["table", "apply", "--tenant", "acme", "--tenant", "globex"]).ok();
        create(&desk, "1").await.ok();
        desk.write("schema.proto", super::desk(INDEX));
        desk.reload().await.unwrap();
        desk.run(&["backfill", "--tenant", "globex"]).ok();
        assert_eq!(next(&desk), "run `leadkey backfill`");
        desk.run(&["backfill"]).ok();
        assert_eq!(ids(&once_served(async || owned(&desk).await).await.ok()), ["1"]);
    }
}

#[tokio::test]
async fn a_backfill_waits_for_the_old_sidecars() {
    let (cloud, mut old) = Cloud::in_use().await;
    let planned = cloud.deploy(INDEX);
    planned.run(&["backfill", "--wait", "0s"]).failed(&["gave up waiting", "to go"]);
    let new = Sidecar::start(planned).await;
    new.run(&["status", "--accept", "index:Ticket.ByOwner"]).failed(&["not kept up"]);
    // A checkout that differs in a comment will do.
    let checkout = cloud.deploy(&[INDEX_KEY, INDEX_READ, ("// more fields", "// A comment.")]);
    let backfill = tokio::task::spawn_blocking(move || checkout.run(&["backfill"]));
    create(&old, "2").await.ok();
    old.stop().await;
    backfill.await.unwrap().ok();
    assert_eq!(ids(&once_served(async || owned(&new).await).await.ok()), ["1", "2"]);
}

#[tokio::test]
async fn an_empty_table_skips_the_backfill_and_not_the_wait() {
    let cloud = Cloud::new();
    let (mut old, new) = (cloud.start(&[]).await, cloud.start(INDEX).await);
    owned(&new).await.refused("SCHEMA_PENDING");
    old.stop().await;
    once_served(async || owned(&new).await).await.ok();
}

#[tokio::test]
async fn a_rollback_unbuilds_the_index_before_it_writes() {
    let (cloud, mut old) = Cloud::in_use().await;
    old.stop().await;
    let new = cloud.start(INDEX).await;
    new.run(&["backfill"]).ok();
    once_served(async || owned(&new).await).await.ok();

    // The new sidecar cannot hear of it, so it would go on serving the index.
    cloud.proxy.decide_control(|request| {
        (request.operation == "GetItem" && request.body["ConsistentRead"] != true).then_some(Fault::ServerError)
    });
    old.restart().await;
    create(&old, "2").await.refused("SCHEMA_PENDING").saying("no `Ticket` is written");
    get(&old, "1").await.ok();
    cloud.proxy.heal();
    once_served(async || create(&old, "2").await).await.ok();
    owned(&new).await.refused("SCHEMA_PENDING");

    old.stop().await;
    new.run(&["backfill"]).ok();
    assert_eq!(ids(&once_served(async || owned(&new).await).await.ok()), ["1", "2"]);
}

#[tokio::test]
async fn a_backfill_that_an_old_sidecar_overtakes_finishes_nothing() {
    let (cloud, mut old) = Cloud::in_use().await;
    old.stop().await;
    let new = Sidecar::start(cloud.setup(&desk(INDEX)).config("backend.request_timeout = '60s'").deploy()).await;
    let (gate, deployment) = (Gate::closed(), new.deployment.clone());
    cloud.proxy.next(1, "UpdateItem", Fault::HoldRequest(gate.clone()));
    let backfill = tokio::task::spawn_blocking(move || deployment.run(&["backfill"]));
    gate.reached().await;
    old.restart().await;
    once_served(async || create(&old, "0").await).await.ok();
    old.stop().await;
    gate.open().await;
    backfill.await.unwrap().failed(&["run the backfill again", "index:Ticket.ByOwner"]);
    owned(&new).await.refused("SCHEMA_PENDING");
}

#[tokio::test]
async fn a_unique_field_is_ready_once_no_duplicate_is_left() {
    let (cloud, mut old) = Cloud::in_use().await;
    let new = cloud.start(&[UNIQUE[0], INDEX_KEY, INDEX_READ]).await;
    create(&old, "2").await.ok();
    old.stop().await;
    new.run(&["backfill"]).failed(&["Not ready: `unique:Ticket.owner`."]);
    once_served(async || owned(&new).await).await.ok();
    assert_eq!(status(&new)["tables"][0]["pending"][0]["what"], "`unique:Ticket.owner` is not built");
    ann(&new).call("Update", json!({"id": "2", "owner": "bob"})).await.ok();
    new.run(&["backfill"]).ok();
    assert_eq!(status(&new)["settled"], true);
    create(&new, "3").await.refused("NOT_UNIQUE");
}

#[tokio::test]
async fn an_index_that_lacks_an_unreadable_item_serves_only_once_that_is_accepted() {
    let (cloud, mut old) = Cloud::in_use().await;
    let unreadable = json!({"PK": {"S": "T#acme#TICKETS"}, "SK": {"S": "TICKET#0"}, "owner": {"L": [{"N": "1"}]}});
    old.put_items("desk", json!([unreadable])).await;
    old.stop().await;
    let new = cloud.start(INDEX).await;
    new.run(&["backfill"]).failed(&["Not ready: `index:Ticket.ByOwner`"]);
    new.run(&["status", "--accept", "index:Ticket.ByOwner"]).ok();
    assert_eq!(ids(&once_served(async || owned(&new).await).await.ok()), ["1"]);
}

#[tokio::test]
async fn dev_builds_and_moves_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("desk.proto");
    std::fs::write(&path, DESK).unwrap();
    let dev = Dev::start(&[path.to_str().unwrap()]).await;
    let call = |method: &str, request: Value| dev.run(&["call", method, &request.to_string(), "--tenant", "acme"]);
    call("Create", json!({"id": "1", "owner": "ann"})).ok();
    let moved = (
        r#"TICKETS" sort: "TICKET#{id}""#,
        r#"ALL" sort: "TICKET#{id}" formerly: { partition: "T#{$tenant}#TICKETS" sort: "TICKET#{id}" }"#,
    );
    std::fs::write(&path, desk(&[INDEX_KEY, INDEX_READ, moved])).unwrap();
    let listed = async |method, request: Value| {
        eventually("the ticket", async || call(method, request.clone()).stdout.contains("ann").then_some(())).await;
    };
    listed("ListOwned", json!({"owner": "ann"})).await;
    std::fs::write(&path, desk(&[("#TICKETS", "#ALL"), ("rpc List(", "rpc ListAll(")])).unwrap();
    listed("ListAll", json!({})).await;
}
