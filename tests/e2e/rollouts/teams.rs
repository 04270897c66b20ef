//! Two teams' schemas on one table.

use super::*;

/// Another team's schema, with one entity.
fn team(entity: &str) -> String {
    format!(
        r#"syntax = "proto3"; package atlas; import "leadkey/v1/options.proto";
        option (leadkey.v1.table) = {{ name: "desk" partition_key: "PK" sort_key: "SK" }};
        message Place {{ option (leadkey.v1.entity) = {{ {entity} }}; string country = 1; string id = 2; }}
        service Atlas {{ rpc Add(Place) returns (Place) {{ option (leadkey.v1.pattern) = {{ create: {{ entity: "Place" }} access: {{ scopes: "atlas" }} }}; }} }}"#
    )
}

const APART: &str = r#"key: { partition: "T#{$tenant}#PLACES#{country}" sort: "PLACE#{id}" }"#;
const OVERLAPPING: &str = r#"key: { partition: "T#{country}#TICKETS" sort: "{id}" } shared: true"#;

#[tokio::test]
async fn a_schema_that_could_read_anothers_items_does_not_start() {
    let (cloud, _desk) = Cloud::in_use().await;
    let atlas = cloud.setup(&team(OVERLAPPING)).deploy();
    atlas.run(&["serve"]).failed(&["exposes-items:Ticket", "`Place`", "would take for its own"]);
    atlas.run(&["status", "--accept", "exposes-items:Ticket", "--accept", "exposes-items:Place"]).ok();
    let _atlas = Sidecar::start(atlas).await;
    // What was accepted stands through either team's later rollouts.
    create(&cloud.start(ETAG).await, "2").await.ok();
}

#[tokio::test]
async fn teams_whose_keys_are_apart_do_not_hold_each_other_back() {
    let (cloud, mut desk) = Cloud::in_use().await;
    let atlas = cloud.setup(&team(APART)).start().await;
    ann(&atlas).call("Add", json!({"country": "fr", "id": "1"})).await.ok();
    desk.write("schema.proto", super::desk(INDEX));
    desk.reload().await.unwrap();
    desk.run(&["backfill", "--wait", "30s"]).ok();
    once_served(async || owned(&desk).await).await.ok();
    assert_eq!(status(&atlas)["settled"], true);
}

#[tokio::test]
async fn an_erasure_covers_every_schema_until_one_is_forgotten() {
    let (cloud, mut desk) = Cloud::in_use().await;
    let mut atlas = cloud.setup(&team(APART)).start().await;
    let id = status(&desk)["schema"].as_str().unwrap().to_owned();
    atlas.run(&["status", "--forget", &id]).failed(&["still has sidecars"]);
    desk.stop().await;
    assert!(atlas.run(&["tenant", "erase", "acme", "--confirm", "acme"]).ok().contains("1 Ticket"));
    assert_eq!(atlas.items("desk").await.len(), 0);
    assert!(!atlas.run(&["status", "--forget", &id]).ok().contains(&id));
}
