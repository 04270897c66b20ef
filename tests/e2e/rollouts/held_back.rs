//! What a new schema holds back while an old sidecar is live.

use super::*;

#[tokio::test]
async fn a_child_entity_is_not_created_while_an_old_sidecar_would_take_it_for_its_parent() {
    let (cloud, mut old) = Cloud::in_use().await;
    let note = r#"message Note {
        option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#TICKETS" sort: "TICKET#{ticket}#NOTE#{note}" } };
        string ticket = 1; string note = 2; }
      message Tag { option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#TICKETS" sort: "TAG#{tag}" } }; string tag = 1; }"#;
    let methods = r#"rpc AddNote(Note) returns (Note) { option (leadkey.v1.pattern) = { create: { entity: "Note" } }; }
        rpc AddTag(Tag) returns (Tag) { option (leadkey.v1.pattern) = { create: { entity: "Tag" } }; }"#;
    let new = cloud.start(&[("// more messages", note), ("// more methods", methods)]).await;
    let add_note = async || ann(&new).call("AddNote", json!({"ticket": "1", "note": "a"})).await;
    let refusal = add_note().await.refused("SCHEMA_PENDING").saying("no `Note` is created");
    assert_eq!((&*refusal.code, refusal.retry_after.is_some()), ("UNAVAILABLE", true));
    ann(&new).call("AddTag", json!({"tag": "a"})).await.ok();
    create(&new, "2").await.ok();
    assert_eq!(ids(&ann(&old).call("List", json!({})).await.ok()), ["1", "2"]);
    assert!(next(&new).contains("finish the rollout"));

    old.stop().await;
    once_served(add_note).await.ok();
    old.run(&["serve"]).failed(&["exposes-items:Note", "`Ticket`"]);
}

#[tokio::test]
async fn a_delete_removes_its_item_until_every_sidecar_knows_soft_deletes() {
    let (cloud, mut old) = Cloud::in_use().await;
    let mut new = cloud.start(SOFT_DELETE).await;
    ann(&new).call("Delete", json!({"id": "1"})).await.ok();
    get(&old, "1").await.refused("NOT_FOUND");
    assert_eq!(new.items("desk").await.len(), 0);

    create(&old, "2").await.ok();
    old.stop().await;
    pending_becomes(&new, 0.0).await;
    ann(&new).call("Delete", json!({"id": "2"})).await.ok();
    assert!(new.items("desk").await[0]["deleted"].is_object());
    old.run(&["serve"]).failed(&["exposes-items:Ticket", "deleted items"]);
}

#[tokio::test]
async fn an_etag_is_trusted_only_while_every_writer_changes_it() {
    let (cloud, mut old) = Cloud::in_use().await;
    let new = cloud.start(ETAG).await;
    let update = async |etag: &Value| ann(&new).call("Update", json!({"id": "2", "owner": "bob", "etag": etag})).await;
    assert_eq!(create(&new, "2").await.ok().get("etag"), None);
    update(&json!("x")).await.refused("SCHEMA_PENDING").saying("`etag`");

    old.stop().await;
    pending_becomes(&new, 0.0).await;
    let etag = update(&get(&new, "2").await.ok()["etag"]).await.ok()["etag"].clone();

    // A rollback writes the item behind the etag's back, and then goes again.
    old.restart().await;
    once_served(async || ann(&old).call("Update", json!({"id": "2", "owner": "cy"})).await).await.ok();
    update(&etag).await.refused("SCHEMA_PENDING");
    old.stop().await;
    once_served(async || update(&etag).await).await.refused("STALE_ETAG");
    update(&get(&new, "2").await.ok()["etag"]).await.ok();
}

#[tokio::test]
async fn a_new_enum_value_is_stored_only_once_every_sidecar_can_read_it() {
    let (cloud, mut old) = Cloud::in_use().await;
    let new = cloud.start(ENUM_VALUE).await;
    let close = async || ann(&new).call("Update", json!({"id": "1", "state": "CLOSED"})).await;
    assert_eq!(close().await.refused("SCHEMA_PENDING").info["field"], "state");
    ann(&new).call("Create", json!({"id": "2", "state": "CLOSED"})).await.refused("SCHEMA_PENDING");
    create(&new, "2").await.ok();
    assert_eq!(ids(&ann(&old).call("List", json!({})).await.ok()), ["1", "2"]);
    old.stop().await;
    once_served(close).await.ok();
}

#[tokio::test]
async fn an_expiry_and_a_larger_value_wait_too() {
    let cloud = Cloud::new();
    let body =
        |size| format!(r#"string body = 4 [(leadkey.v1.field).large = {{ max_size: "{size}" compress: true }}];"#);
    let mut old = cloud.start(&[("// more fields", &body("1KB"))]).await;
    let expires = "google.protobuf.Timestamp expires = 5 [(leadkey.v1.field).role = EXPIRE_TIME];";
    let new = cloud.start(&[("// more fields", &body("8KB")), ("// more fields", expires)]).await;
    let requests =
        [json!({"id": "1", "body": "x".repeat(2000)}), json!({"id": "2", "expires": "2099-01-01T00:00:00Z"})];
    for request in &requests {
        ann(&new).call("Create", request.clone()).await.refused("SCHEMA_PENDING");
    }
    ann(&new).call("Create", json!({"id": "3", "body": "short"})).await.ok();
    old.stop().await;
    for request in &requests {
        once_served(async || ann(&new).call("Create", request.clone()).await).await.ok();
    }
}

#[tokio::test]
async fn new_items_go_on_the_random_shards_that_every_sidecar_reads() {
    let cloud = Cloud::new();
    let key = |count| format!(r#"#TICKETS#{{$shard}}" sort: "TICKET#{{id}}" shards: {{ count: {count} }} }}"#);
    let shard = "uint32 shard = 4 [(leadkey.v1.field).role = SHARD];";
    let start = async |count| {
        let id = ("message Id { string id = 1;", "message Id { string id = 1; uint32 shard = 2;");
        cloud.start(&[(r#"#TICKETS" sort: "TICKET#{id}" }"#, &key(count)), ("// more fields", shard), id]).await
    };
    let (old, new) = (start(2).await, start(50).await);
    for id in 0..10 {
        create(&new, &id.to_string()).await.ok();
    }
    assert_eq!(ids(&ann(&old).call("List", json!({})).await.ok()).len(), 10);
}

#[tokio::test]
async fn until_the_last_old_sidecar_has_gone_the_rollout_can_be_given_up() {
    let (cloud, mut old) = Cloud::in_use().await;
    let mut new = cloud.start(SOFT_DELETE).await;
    let another = old.another().await;
    old.stop().await;
    new.stop().await;
    let status = status(&another);
    assert_eq!((&status["settled"], status["tables"][0]["schemas"].as_array().unwrap().len()), (&json!(true), 1));
}
