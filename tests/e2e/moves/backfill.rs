//! What goes with an item that moves, and what stops one.

use std::process::Stdio;

use leadkey_tests::{Fault, Gate, Objects, Process, eventually, on_engine_and_dynoxide};

use super::*;

const ROLES: &str = "
  int64 version = 10 [(leadkey.v1.field) = { role: VERSION may_repeat: true }];
  google.protobuf.Timestamp delete_time = 11 [(leadkey.v1.field).role = DELETE_TIME];";

fn start_backfill(sidecar: &Sidecar) -> Process {
    Process::spawn(sidecar.command(&["backfill"]).stdout(Stdio::null()).stderr(Stdio::null()))
}

async fn finish(mut backfill: Process) {
    assert!(eventually("the backfill to end", async || backfill.child.try_wait().unwrap()).await.success());
}

on_engine_and_dynoxide! {
    async fn an_item_keeps_every_attribute_and_its_unique_values_whether_live_or_dead(backend) {
        let versions = GAINS_TENANT.with(r#"unique: "email""#, ROLES, "");
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        for name in ["live", "dead", "reborn"] {
            create(&ann, json!({"id": name, "email": name})).await;
        }
        for name in ["dead", "reborn"] {
            ann.call("Delete", id(name)).await.ok();
        }
        change(&mut sidecar, &versions.moving).await;
        assert_eq!(create(&ann, id("reborn")).await["version"], "3");
        let mut before = sidecar.items("app").await;
        before.iter_mut().for_each(|item| item["theirs"] = json!({"SS": ["another writer's"]}));
        sidecar.put_items("app", json!(before)).await;

        let repaired = backfill(&sidecar);
        assert_eq!((&repaired["moved"], &repaired["unique_markers"]), (&json!(3), &json!(0)));
        let mut after = sidecar.items("app").await;
        assert!(after.iter().all(|item| item["PK"]["S"].as_str().unwrap().starts_with("T#acme#U#")));
        for items in [&mut before, &mut after] {
            items.sort_by_key(|item| item["id"].to_string());
            items.iter_mut().for_each(|item| item["PK"] = Value::Null);
        }
        assert_eq!(after, before);
        change(&mut sidecar, &versions.new).await;
        ann.call("Create", json!({"user": {"id": "other", "email": "live"}})).await.refused("NOT_UNIQUE");
        assert_eq!(create(&ann, json!({"id": "dead", "email": "dead"})).await["version"], "3");
    }

    async fn a_watch_shows_no_move(backend) {
        let versions = GAINS_TENANT.with("", "", WATCH);
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        let created = create(&ann, id("a")).await;
        change(&mut sidecar, &versions.moving).await;
        let mut watch = ann.watch("Watch", json!({})).await;
        let visited = ann.call("Visit", id("a")).await.ok();
        assert_eq!(watch.change().await, json!({"before": created, "after": visited}));
        assert_eq!(backfill(&sidecar)["moved"], 1);
        ann.call("Delete", id("a")).await.ok();
        assert_eq!(watch.change().await, json!({"before": visited}));
        let again = create(&ann, id("a")).await;
        assert_eq!(watch.change().await, json!({"after": again}));
        assert_eq!(sidecar.items("app").await.len(), 1);
    }

    async fn an_item_that_cannot_move_is_a_finding_and_the_others_move(backend) {
        let versions = GAINS_SHARDS.plain();
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        create(&ann, id("fine")).await;
        change(&mut sidecar, &versions.moving).await;
        create(&ann, json!({"id": "twice", "name": "present"})).await;
        let former = |id: &str| json!({"PK": {"S": "T#acme"}, "SK": {"S": format!("USER#{id}")}, "name": {"S": "former"}});
        sidecar.put_items("app", json!([former("twice"), former("fine#ADDRESS#1")])).await;

        let output = sidecar.run(&["backfill"]);
        assert!(["Moved 1 items", "another item has its new key", "doubtful_entity"].iter().all(|it| output.stdout.contains(it)), "{}", output.stdout);
        output.failed(&["findings beyond a backfill: 2"]);
        assert_eq!(sidecar.items("app").await.len(), 4);
    }
}

#[tokio::test]
async fn a_large_value_and_the_receipt_of_its_write_follow_the_item() {
    let large = r#"string page = 10 [(leadkey.v1.field).large = { max_size: "1MB" offload_above: "1KB" }];"#;
    let versions = GAINS_TENANT.with("", large, "");
    let brief = "backend.history = '1s'\nlarge = { retention = '1s', collect_interval = '1000d' }";
    let mut sidecar = setup(Backend::Engine, &versions.old).config(brief).start().await;
    let (ann, user) = (sidecar.user("acme", "ann"), json!({"id": "a", "page": "x".repeat(20_000)}));
    let created = create(&ann.with_idempotency_key("once"), user.clone()).await;
    change(&mut sidecar, &versions.moving).await;
    assert_eq!(backfill(&sidecar)["moved"], 1);
    assert!(create(&ann.with_idempotency_key("once"), user).await == created);

    change(&mut sidecar, &versions.new).await;
    eventually("the first object to be collected", async || {
        sidecar.run(&["objects", "collect"]).ok();
        (Objects::local(&sidecar).names("tenants").await.len() == 1).then_some(())
    })
    .await;
    assert!(ann.call("Get", id("a")).await.ok() == created);
}

#[tokio::test]
async fn a_write_between_the_scan_and_the_move_is_kept() {
    let writes = [("Update", json!({"user": {"id": "a", "name": "added"}})), ("Delete", id("a"))];
    for (versions, operation) in [(GAINS_TENANT.plain(), "TransactWriteItems"), (fields::versions(), "UpdateItem")] {
        for (method, request) in writes.clone().into_iter().chain([("Visit", id("a"))]) {
            // With no etag or update time, only the values themselves show the write.
            let bare = |schema: &str| {
                schema
                    .replace("[(leadkey.v1.field).role = ETAG]", "")
                    .replace("[(leadkey.v1.field).role = UPDATE_TIME]", "")
            };
            let mut sidecar = setup(Backend::Proxied, &bare(&versions.old)).start().await;
            let ann = sidecar.user("acme", "ann");
            create(&ann, id("a")).await;
            change(&mut sidecar, &bare(&versions.moving)).await;
            let gate = Gate::closed();
            sidecar.proxy().next(1, operation, Fault::HoldRequest(gate.clone()));
            let backfill = start_backfill(&sidecar);
            gate.reached().await;
            let written = ann.call(method, request).await.ok();
            gate.open().await;
            finish(backfill).await;
            change(&mut sidecar, &bare(&versions.new)).await;
            let expected = if method == "Delete" { vec![] } else { vec![written] };
            assert_eq!(listed(&ann, "List", 10).await, expected, "{method} before {operation}");
        }
    }
}

#[tokio::test]
async fn a_tombstone_is_no_item_and_the_next_backfill_removes_one_that_a_kill_left() {
    // Without an attribute for its id, only the flag tells a tombstone from the item.
    let key_only = |schema: &str| {
        let schema = schema.replacen("string id = 1;", "string id = 1 [(leadkey.v1.field).key_only = true];", 1);
        schema.replace("string tenant = 2 [(leadkey.v1.field).role = TENANT];", "")
    };
    let versions = GAINS_SHARDS.with("", "", WATCH);
    let mut sidecar = setup(Backend::Proxied, &key_only(&versions.old)).start().await;
    let ann = sidecar.user("acme", "ann");
    create(&ann, id("a")).await;
    change(&mut sidecar, &key_only(&versions.moving)).await;
    let [moving, tidying, writing] = [(); 3].map(|()| Gate::closed());
    sidecar.proxy().next(1, "TransactWriteItems", Fault::HoldRequest(moving.clone()));
    let mut killed = start_backfill(&sidecar);
    moving.reached().await;
    sidecar.proxy().next(1, "UpdateItem", Fault::HoldRequest(writing.clone()));
    sidecar.proxy().next(1, "UpdateItem", Fault::HoldRequest(tidying.clone()));
    let (renamed, ()) = tokio::join!(ann.call("Update", json!({"user": {"id": "a", "name": "kept"}})), async {
        writing.reached().await;
        moving.open().await;
        tidying.reached().await;
        killed.kill();
        writing.open().await;
    });
    assert_eq!(listed(&ann, "List", 10).await, [renamed.ok()]);
    assert_eq!(ann.call("Get", id("a")).await.ok(), renamed.ok());
    assert_eq!(sidecar.items("app").await.len(), 2);

    sidecar.run(&["backfill", "--resume"]).ok();
    let items = sidecar.items("app").await;
    assert!(items.len() == 1 && !items[0].to_string().contains("leadkey_moved"), "{items:?}");
}

#[tokio::test]
async fn an_export_is_refused_or_removed_where_it_could_miss_a_moving_item() {
    for (command, exports) in
        [(["export", "--table", "app"], "AWSDynamoDB"), (["tenant", "export", "acme"], "app/AWSDynamoDB")]
    {
        let versions = GAINS_TENANT.plain();
        let mut sidecar = setup(Backend::Proxied, &versions.old).start().await;
        create(&sidecar.user("acme", "ann"), id("a")).await;
        let (folder, gate) = (sidecar.path("out"), Gate::closed());
        let export = &[&command[..], &["--to", folder.to_str().unwrap()]].concat();
        sidecar.proxy().next(1, "Scan", Fault::HoldRequest(gate.clone()));
        let mut command = sidecar.command(export);
        let overtaken = tokio::task::spawn_blocking(move || leadkey_tests::run(&mut command));
        gate.reached().await;

        change(&mut sidecar, &versions.moving).await;
        sidecar.run(export).failed(&["`move-key:User` has not finished", "leadkey backfill"]);
        backfill(&sidecar);
        gate.open().await;
        overtaken.await.unwrap().failed(&["was removed", "export again"]);
        assert_eq!(std::fs::read_dir(folder.join(exports)).unwrap().count(), 0);
        assert!(sidecar.run(export).ok().contains("Exported 1 items"));
    }
}

#[tokio::test]
async fn an_erasure_finds_an_item_that_its_first_pass_missed_in_a_move() {
    let versions = GAINS_TENANT.plain();
    let mut sidecar = setup(Backend::Proxied, &versions.old).start().await;
    create(&sidecar.user("globex", "bob"), id("b")).await;
    change(&mut sidecar, &versions.moving).await;
    let gate = Gate::closed();
    sidecar.proxy().next(1, "Scan", Fault::HoldReply(gate.clone()));
    let mut command = sidecar.command(&["tenant", "erase", "acme", "--confirm", "acme", "--segments", "1"]);
    let erase = tokio::task::spawn_blocking(move || leadkey_tests::run(&mut command));
    gate.reached().await;
    // To the scan, an item that moves from ahead of it to behind it looks just so.
    let moved = json!({"PK": {"S": "T#acme#U#0"}, "SK": {"S": "USER#a"}, "tenant": {"S": "acme"}});
    sidecar.put_items("app", json!([moved])).await;
    gate.open().await;
    assert!(erase.await.unwrap().ok().contains("Erased 1 items"));
    assert_eq!(sidecar.items("app").await.len(), 1);
}
