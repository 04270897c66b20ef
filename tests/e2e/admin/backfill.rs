use leadkey_tests::{Fault, Gate, on_each_backend};

use super::*;

async fn update(caller: &Caller, id: &str, field: &str, value: Value) -> leadkey_tests::Reply {
    caller.call("UpdateMember", json!({"member": {"id": id, field: value}, "update_mask": field})).await
}

on_each_backend! {
    async fn index_keys_and_markers_are_written_and_nothing_else(backend) {
        let club = club(backend).seed("club", audit::faulty_items()).start().await;
        let backfill = json_of(&club, &["backfill"]);
        let left = ["no_tenant TICKET#ownerless", "unrepairable TICKET#odd", "wrong_type T#acme#MEMBER#mistyped"];
        assert_eq!((backfill.code, backfill.problems()), (Some(1), left.map(String::from).into()));
        assert_eq!(backfill.summary["repaired"], json!({"index_keys": 4, "unique_markers": 1}));

        let mut expected = audit::faulty_items();
        (expected[4]["TeamPK"], expected[4]["TeamSK"]) = (json!({"S": "T#acme#TEAM#red"}), json!({"S": "legacy#legacy"}));
        expected[5]["TeamSK"]["S"] = "Zoe#renamed".into();
        expected[6].as_object_mut().unwrap().retain(|name, _| !name.starts_with("Team"));
        expected[12]["QueueSK"] = json!({"S": "half"});
        // The engine may have removed the expired item by now.
        let (expired, mut stored) = (expected.as_array_mut().unwrap().remove(2), items(&club, "club").await);
        stored.retain(|item| *item != expired);
        assert_eq!(stored, sorted(expected.as_array().unwrap().clone()));

        let ann = club.user("acme", "ann");
        assert_eq!(team(&ann, "red").await, ["sound", "renamed", "legacy"]);
        ann.call("CreateMember", json!({"id": "new", "email": "legacy@example.com"})).await.refused("NOT_UNIQUE");
        club.user("globex", "bob").call("CreateMember", json!({"id": "new", "email": "legacy@example.com"})).await.ok();
        assert_eq!(json_of(&club, &["backfill"]).summary["usage"]["write_units"], 0.0);
    }

    async fn duplicates_are_reported_and_a_marker_that_outlived_its_value_is_taken_over(backend) {
        let same = |id: &str, email: &str| member("acme", id, json!({"email": email}));
        let club = club(backend).seed("club", json!([same("a", "twice"), same("b", "twice")])).start().await;
        let ann = club.user("acme", "ann");
        ann.call("CreateMember", json!({"id": "earlier", "email": "passed on"})).await.ok();
        put(&club, same("earlier", "")).await;
        put(&club, same("later", "passed on")).await;

        let backfill = json_of(&club, &["backfill"]);
        assert_eq!((backfill.code, &backfill.summary["repaired"]["unique_markers"]), (Some(1), &json!(2)));
        let [duplicate] = &backfill.findings[..] else { panic!("{:?}", backfill.findings) };
        let told = duplicate.to_string();
        assert!(duplicate["problem"] == "duplicate" && told.contains("MEMBER#a") && told.contains("MEMBER#b"), "{told}");
        assert_eq!(json_of(&club, &["audit"]).findings, backfill.findings);
        for email in ["twice", "passed on"] {
            ann.call("CreateMember", json!({"id": "new", "email": email})).await.refused("NOT_UNIQUE");
        }
    }
}

/// Holds the backfill's first write of this kind while `race` runs.
async fn raced(club: &Deployment, kind: &'static str, race: impl Future) -> Printed {
    let gate = Gate::closed();
    club.proxy().next(1, kind, Fault::HoldRequest(gate.clone()));
    let backfill = in_background(club, &["backfill"]);
    gate.reached().await;
    race.await;
    gate.open().await;
    backfill.await.unwrap()
}

async fn with_one_legacy_member() -> leadkey_tests::Sidecar {
    club(Backend::Proxied).config("backend.request_timeout = '60s'").seed("club", legacy_members(1)).start().await
}

#[tokio::test]
async fn a_write_that_lands_first_is_never_undone() {
    for (field, value, red, blue) in
        [("team", json!("blue"), 0, 1), ("retired", json!(true), 0, 0), ("age", json!(7), 1, 0)]
    {
        let club = with_one_legacy_member().await;
        let ann = club.user("acme", "ann");
        assert_eq!(
            raced(&club, "UpdateItem", async { update(&ann, "m0", field, value.clone()).await.ok() }).await.code,
            Some(0)
        );
        assert_eq!((team(&ann, "red").await.len(), team(&ann, "blue").await.len()), (red, blue), "{field}");
        assert_eq!(ann.call("GetMember", json!({"id": "m0"})).await.ok()[field], value);
        club.run(&["audit"]).ok();
    }
}

#[tokio::test]
async fn a_direct_write_that_lands_first_gets_the_keys_of_its_own_values() {
    let club = with_one_legacy_member().await;
    raced(&club, "UpdateItem", put(&club, member("acme", "m0", json!({"name": "Zoe", "team": "blue"})))).await;
    assert_eq!(items(&club, "club").await[0]["TeamSK"]["S"], "Zoe#m0");
    club.run(&["audit"]).ok();
}

#[tokio::test]
async fn an_item_that_is_deleted_first_stays_deleted() {
    let club = with_one_legacy_member().await;
    let key = serde_json::from_value(member("acme", "m0", json!({}))).unwrap();
    let target = leadkey_store::ItemKey { table: "club".into(), key };
    let delete = leadkey_store::Write { target, change: leadkey_store::Change::Delete, condition: None };
    let backfill = raced(&club, "UpdateItem", async { store(&club).write(delete.into()).await.unwrap() }).await;
    assert_eq!((backfill.code, items(&club, "club").await), (Some(0), vec![]));
}

#[tokio::test]
async fn a_value_that_is_claimed_first_keeps_its_marker_and_is_reported() {
    let club = with_one_legacy_member().await;
    let ann = club.user("acme", "ann");
    let claim = async { ann.call("CreateMember", json!({"id": "new", "email": "m0@example.com"})).await.ok() };
    assert_eq!(raced(&club, "PutItem", claim).await.problems(), ["duplicate T#acme#MEMBER#m0"]);
    assert_eq!(items(&club, "club_uniques").await[0]["owner"]["M"]["PK"]["S"], "T#acme#MEMBER#new");
}

#[tokio::test]
async fn a_value_that_is_given_up_first_stays_free() {
    let club = with_one_legacy_member().await;
    let ann = club.user("acme", "ann");
    raced(&club, "PutItem", async { update(&ann, "m0", "email", json!("other")).await.ok() }).await;
    ann.call("CreateMember", json!({"id": "new", "email": "m0@example.com"})).await.ok();
    club.run(&["audit"]).ok();
}

#[tokio::test]
async fn a_holder_that_takes_its_value_back_first_keeps_the_marker() {
    let club = with_one_legacy_member().await;
    let ann = club.user("acme", "ann");
    ann.call("CreateMember", json!({"id": "holder", "email": "m0@example.com"})).await.ok();
    put(&club, member("acme", "holder", json!({}))).await;
    let take_back = async { update(&ann, "holder", "email", json!("m0@example.com")).await.ok() };
    assert_eq!(raced(&club, "TransactWriteItems", take_back).await.problems(), ["duplicate T#acme#MEMBER#m0"]);
}

#[tokio::test]
async fn beside_writers_who_change_every_input_the_table_ends_sound() {
    const MEMBERS: usize = 150;
    let club = club(Backend::Engine).seed("club", legacy_members(MEMBERS)).start().await;
    // Paced, so that the writers get between its reads and its writes.
    let backfill = in_background(&club, &["backfill", "--write-units-per-second", "150"]);
    let write = async |writer: u64| {
        let (ann, mut random, mut writes) = (club.user("acme", "ann"), fastrand::Rng::with_seed(writer), 0);
        while !backfill.is_finished() {
            let id = format!("m{}", random.usize(..MEMBERS));
            let (field, value) = match random.u8(..4) {
                0 => ("team", json!(["red", "blue", ""][random.usize(..3)])),
                1 => ("name", json!(format!("n{writes}"))),
                2 => ("retired", json!(random.bool())),
                _ => ("email", json!(format!("{writer}-{writes}"))),
            };
            writes += usize::from(update(&ann, &id, field, value).await.result.is_ok());
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        writes
    };
    let writes: usize = futures_util::future::join_all((0..3).map(write)).await.iter().sum();
    let backfill = backfill.await.unwrap();
    assert!(backfill.code == Some(0) && writes > 0, "{writes} {:?}", backfill.findings);
    let text = |item: &Value, name: &str| item[name]["S"].as_str().unwrap_or_default().to_owned();
    for item in items(&club, "club").await {
        let id = text(&item, "PK").replace("T#acme#MEMBER#", "");
        let keys = [format!("T#acme#TEAM#{}", text(&item, "team")), format!("{}#{id}", text(&item, "name"))];
        let is_listed = item["retired"]["BOOL"] != true && !text(&item, "team").is_empty();
        assert_eq!([text(&item, "TeamPK"), text(&item, "TeamSK")], if is_listed { keys } else { Default::default() });
    }
    club.run(&["audit"]).ok();
}

#[tokio::test]
async fn an_item_with_no_room_for_its_keys_is_reported_and_the_rest_are_repaired() {
    let full = member("acme", "full", json!({"name": "n".repeat(500), "team": "red", "pad": "x".repeat(408_900)}));
    let club = club(Backend::Engine).seed("club", json!([full, legacy_member("a")])).deploy();
    let backfill = json_of(&club, &["backfill"]);
    assert_eq!(backfill.problems(), ["unrepairable T#acme#MEMBER#full"]);
    assert_eq!(backfill.summary["repaired"]["index_keys"], 1);
}

#[tokio::test]
async fn an_item_that_may_be_of_an_undeclared_entity_keeps_its_index_keys_and_no_version_is_made_up() {
    let schema = r#"syntax = "proto3";
    import "leadkey/v1/options.proto";
    option (leadkey.v1.table) = {
      name: "app" partition_key: "PK"
      index: { name: "by-state" partition_key: "GPK" } index: { name: "by-version" partition_key: "version" }
    };
    message Order {
      option (leadkey.v1.entity) = {
        key: { partition: "T#{$tenant}#ORDER#{id}" } unique: "code"
        index: { name: "by-state" partition: "T#{$tenant}#STATE#{state}" } index: { name: "by-version" partition: "{version}" }
      };
      string id = 1 [(leadkey.v1.field).key_only = true];
      string state = 2;
      string code = 4;
      int64 version = 3 [(leadkey.v1.field).role = VERSION];
    }
    service Orders { rpc Put(Order) returns (Order) { option (leadkey.v1.pattern) = { put: { entity: "Order" } }; } }"#;
    let mut line = json!({"PK": {"S": "T#acme#ORDER#7#LINE#1"}, "GPK": {"S": "PRODUCT#9"}, "code": {"S": "c"}});
    let app = Setup::new(Backend::Engine).schema(schema).seed("app", json!([line])).deploy();
    app.run(&["backfill"]).failed(&["beyond a backfill: 1"]);
    assert_eq!(json_of(&app, &["audit"]).problems().concat().matches("foreign_index_key").count(), 1);
    assert_eq!((items(&app, "app").await, items(&app, "app_uniques").await), (vec![line.clone()], vec![]));
    let changed = app.write("changed.proto", schema.replace("#STATE#", "#STAGE#"));
    let mut check = leadkey_tests::leadkey();
    check.arg("check").arg(changed).arg("--against").arg(app.path("schema.proto"));
    assert!(leadkey_tests::run(&mut check).stderr.contains("--table app --replace-foreign-keys`"));
    app.run(&["backfill", "--replace-foreign-keys"]).ok();
    line.as_object_mut().unwrap().remove("GPK");
    assert_eq!(items(&app, "app").await, [line]);
}
