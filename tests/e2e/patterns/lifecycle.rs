//! Expired and soft-deleted items.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leadkey_tests::{Backend, eventually, on_each_backend};
use serde_json::{Value, json};

use super::{assert_has, listed, serve, serve_over, stored};

/// Users that are gone in each way.
fn gone(count: usize) -> Value {
    let user = |n: usize| {
        let mut user = json!({
            "PK": {"S": "T#acme"}, "SK": {"S": format!("USER#{n}")}, "GSI1PK": {"S": "T#acme#red"},
            "team": {"S": "red"}, "name": {"S": "old"}, "unknown": {"S": "old"},
        });
        match n % 2 {
            0 => user["ttl"] = json!({"N": (leadkey_store::clock::since_1970().as_secs() - 60).to_string()}),
            _ => user["delete_time"] = json!({"S": "2020-01-01T00:00:00.000000Z"}),
        }
        user
    };
    (0..count).map(user).collect()
}

on_each_backend! {
    async fn expired_and_deleted_items_are_absent_from_every_read(backend) {
        let (_sidecar, ann) = serve_over(backend, "lifecycle", gone(2)).await;
        ann.call("Create", json!({"user": {"id": "live", "team": "red", "expire_time": "2999-01-01T00:00:00Z"}}))
            .await
            .ok();
        for id in ["0", "1"] {
            ann.call("Get", json!({"id": id})).await.refused("NOT_FOUND");
            ann.call("GetTogether", json!({"id": id})).await.refused("NOT_FOUND");
        }
        assert_eq!(listed(&ann, "GetMany", json!({"ids": ["0", "1", "live"]}), "id").await, ["live"]);
        assert_eq!(listed(&ann, "List", json!({"page_size": 1}), "id").await, ["live"]);
        assert_eq!(listed(&ann, "ListTeam", json!({"team": "red"}), "id").await, ["live"]);
    }

    async fn expired_and_deleted_items_are_absent_for_updates_deletes_and_checks(backend) {
        let (_sidecar, ann) = serve_over(backend, "lifecycle", gone(2)).await;
        for id in ["0", "1"] {
            ann.call("Update", json!({"user": {"id": id, "name": "new"}})).await.refused("NOT_FOUND");
            ann.call("UpdateMany", json!({"users": [{"id": id, "name": "new"}]})).await.refused("NOT_FOUND");
            ann.call("Extend", json!({"id": id, "by": "60s"})).await.refused("NOT_FOUND");
            ann.call("Delete", json!({"id": id})).await.refused("NOT_FOUND");
            ann.call("Invite", json!({"id": id, "code": "c"})).await.refused("NOT_FOUND");
        }
    }

    async fn writing_over_an_expired_or_deleted_item_replaces_it_whole(backend) {
        let (mut sidecar, ann) = serve_over(backend, "lifecycle", gone(8)).await;
        for (n, method) in ["Create", "Create", "Put", "Put", "Upsert", "Upsert"].into_iter().enumerate() {
            let user = json!({"id": n.to_string()});
            assert_eq!(ann.call(method, json!({"user": user})).await.ok(), user);
        }
        ann.call("CreateMany", json!({"users": [{"id": "6"}, {"id": "7"}]})).await.ok();
        for item in sidecar.items("app").await {
            assert_eq!(Vec::from_iter(item.as_object().unwrap().keys()), ["PK", "SK", "id"], "{item}");
        }
    }

    async fn an_expiry_is_given_as_a_time_and_stored_as_epoch_seconds(backend) {
        let (mut sidecar, ann) = serve(backend, "lifecycle").await;
        ann.call("Create", json!({"user": {"id": "1", "expire_time": "2100-01-01T00:00:00.900Z"}})).await.ok();
        assert_has(&stored(&mut sidecar, "USER#1").await, json!({"ttl": {"N": "4102444800"}, "expire_time": null}));
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        ann.call("Extend", json!({"id": "1", "by": "86400s"})).await.ok();
        let expiry: u64 = stored(&mut sidecar, "USER#1").await["ttl"]["N"].as_str().unwrap().parse().unwrap();
        assert_eq!((expiry - now) / 3600, 24);
        ann.call("Update", json!({"user": {"id": "1"}, "update_mask": "expireTime"})).await.ok();
        assert_has(&stored(&mut sidecar, "USER#1").await, json!({"ttl": null}));
    }

    async fn a_soft_delete_keeps_the_item_and_only_a_delete_sets_its_time(backend) {
        let (mut sidecar, ann) = serve(backend, "lifecycle").await;
        let user = json!({"user": {"id": "1", "name": "kept", "delete_time": "2020-01-01T00:00:00Z"}});
        for method in ["Create", "Update", "Put"] {
            assert_has(&ann.call(method, user.clone()).await.ok(), json!({"delete_time": null}));
        }
        ann.call("Get", json!({"id": "1"})).await.ok();
        ann.call("Delete", json!({"id": "1"})).await.ok();
        ann.call("Get", json!({"id": "1"})).await.refused("NOT_FOUND");
        let item = stored(&mut sidecar, "USER#1").await;
        assert!(item["name"]["S"] == "kept" && item["delete_time"]["S"].is_string(), "{item}");

        ann.call("Create", user).await.ok();
        assert!(ann.call("Retire", json!({"id": "1"})).await.ok()["expire_time"].is_string());
    }
}

#[tokio::test]
async fn a_cached_answer_ends_when_its_item_expires() {
    let (_sidecar, ann) = serve(Backend::Dynoxide, "lifecycle").await;
    ann.call("Create", json!({"user": {"id": "1"}})).await.ok();
    ann.call("Extend", json!({"id": "1", "by": "2s"})).await.ok();
    let expired = SystemTime::now() + Duration::from_secs(2);
    eventually("the expiry", async || {
        let is_past = SystemTime::now() > expired;
        let found = [
            ann.call("Get", json!({"id": "1"})).await.result.is_ok(),
            !listed(&ann, "List", json!({}), "id").await.is_empty(),
        ];
        is_past.then(|| assert_eq!(found, [false; 2]))
    })
    .await;
}
