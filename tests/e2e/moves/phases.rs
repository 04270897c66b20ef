//! Sidecars of neighbouring phases, side by side.

use leadkey_tests::{Proxy, eventually};

use super::*;

/// Each has a schema of its own, over the same tables.
async fn start(proxy: &Proxy, schema: &str, poll_interval: &str) -> Sidecar {
    let setup = Setup::at(proxy.url().into()).schema(schema);
    setup.config(&format!("control.poll_interval = '{poll_interval}'")).start().await
}

/// Asks each caller for a page in turn.
async fn paged_by_turns(callers: [&Caller; 2]) -> Vec<Value> {
    let (mut users, mut token) = (Vec::new(), json!(""));
    for caller in callers.into_iter().cycle() {
        let page = caller.call("List", json!({"page_size": 2, "page_token": token})).await.ok();
        users.extend(page["users"].as_array().into_iter().flatten().cloned());
        token = page["next_page_token"].clone();
        if token.is_null() {
            break;
        }
    }
    users
}

/// Each sees, and cannot create again, what the other has created.
async fn serve_side_by_side(callers: [&Caller; 2], round: &str, users: &mut Vec<Value>) {
    for (number, start) in ["A", "m", "z", "A", "m", "z"].into_iter().enumerate() {
        let (own, other, name) = (callers[number % 2], callers[1 - number % 2], format!("{start}{round}{number}"));
        create(own, id(&name)).await;
        other.call("Create", json!({"user": {"id": name}})).await.refused("ALREADY_EXISTS");
        users.push(other.call("Visit", id(&name)).await.ok());
        assert_eq!(users.last(), Some(&own.call("Get", id(&name)).await.ok()));
    }
    users.sort_by_key(|user| user["id"].to_string());
    assert_eq!(paged_by_turns(callers).await, *users);
    assert_eq!(paged_by_turns([callers[1], callers[0]]).await, *users);
}

#[tokio::test]
async fn each_phase_of_a_key_serves_beside_the_one_before() {
    for key in [GAINS_TENANT, GAINS_PREFIX, GAINS_SHARDS] {
        let (proxy, versions, mut users) = (Proxy::start(), key.plain(), Vec::new());
        let mut old = start(&proxy, &versions.old, "100ms").await;
        users.push(create(&old.user("acme", "ann"), id("first")).await);
        let mut waiting = start(&proxy, &versions.moving, "10m").await;
        serve_side_by_side([&old.user("acme", "ann"), &waiting.user("acme", "ann")], "a", &mut users).await;

        old.stop().await;
        let moving = start(&proxy, &versions.moving, "100ms").await;
        serve_side_by_side([&waiting.user("acme", "ann"), &moving.user("acme", "ann")], "b", &mut users).await;

        waiting.restart().await;
        assert_eq!(backfill(&moving)["moved"], 10);
        let (lagging, done) = (waiting.user("acme", "ann"), moving.user("acme", "ann"));
        eventually("one eventually consistent read to do", async || {
            (done.call("Get", id("first")).await.read_units() == 0.5).then_some(())
        })
        .await;
        serve_side_by_side([&lagging, &done], "c", &mut users).await;
        assert_eq!(lagging.call("Get", id("first")).await.read_units(), 2.0);
        assert_eq!(done.call("Visit", id("first")).await.read_units(), 0.0);
    }
}

#[tokio::test]
async fn beside_an_old_sidecar_fields_are_written_in_their_former_form_or_not_at_all() {
    let (proxy, versions) = (Proxy::start(), fields::versions());
    let mut old = start(&proxy, &versions.old, "100ms").await;
    let (early, mut new) = (old.user("acme", "ann"), start(&proxy, &versions.moving, "100ms").await);
    let late = new.user("acme", "ann");
    create(&early, fields::user("old")).await;
    let created = create(&late, fields::with_tags_as_list(fields::user("new"))).await;
    assert_eq!(fields::stored(&mut new, "new").await, fields::stored(&mut old, "old").await);
    assert_eq!(fields::with_tags_as_list(early.call("Get", id("new")).await.ok()), created);
    for (field, value) in [("tags", json!(["one", "two"])), ("tags", json!([""])), ("roles", json!(["a", "a"]))] {
        let refusal = late.call("Update", json!({"user": {"id": "new", field: value}})).await.refused("SCHEMA_PENDING");
        refusal.saying(field);
    }
    assert_eq!(late.call("Get", id("new")).await.ok(), created);
    let seen = late.call("Update", json!({"user": {"id": "new", "seen": "2025-01-01T00:00:00.5Z"}})).await.ok();
    assert_eq!(seen["seen"], "2025-01-01T00:00:00Z");

    old.stop().await;
    let request = json!({"user": {"id": "new", "tags": ["one", "two"]}});
    eventually("the list to be stored", async || late.call("Update", request.clone()).await.result.ok()).await;
    backfill(&new);
    assert_eq!(fields::stored(&mut new, "old").await, fields::in_present_form());
    // The store adds to the counter by itself again.
    eventually("a blind write", async || (late.call("Visit", id("old")).await.read_units() == 0.0).then_some(())).await;
}
