//! Unique fields, and the markers that hold their values.

use leadkey_tests::{Caller, Reply, on_each_backend};
use serde_json::json;

use super::{serve, stored, winners};

async fn claim(caller: &Caller, method: &str, id: impl ToString, email: &str) -> Reply {
    caller.call(method, json!({"user": {"id": id.to_string(), "email": email}})).await
}

on_each_backend! {
    async fn one_item_of_a_tenant_holds_a_unique_value_whatever_the_write(backend) {
        let (sidecar, ann) = serve(backend, "lifecycle").await;
        assert_eq!(winners((0..5).map(|id| claim(&ann, "Create", id, "a")), &["NOT_UNIQUE", "CONFLICT"]).await, 1);
        claim(&ann, "Create", "x", "b").await.ok();
        for (method, id) in [("Create", "y"), ("Put", "y"), ("Upsert", "y"), ("Put", "x"), ("Update", "x")] {
            let refusal = claim(&ann, method, id, "a").await.refused("NOT_UNIQUE").saying("email");
            assert_eq!(refusal.code, "ALREADY_EXISTS");
        }
        ann.call("Create", json!({"user": {"id": "y", "email": "a"}, "validate_only": true}))
            .await
            .refused("NOT_UNIQUE");
        claim(&ann, "Create", "x", "b").await.refused("ALREADY_EXISTS");
        claim(&ann, "Put", "x", "b").await.ok();
        claim(&sidecar.user("globex", "bob"), "Create", "z", "a").await.ok();
        for id in ["unset", "unset too"] {
            claim(&ann, "Create", id, "").await.ok();
        }
    }

    async fn a_value_is_free_once_its_owner_changes_it_expires_or_is_deleted(backend) {
        let (mut sidecar, ann) = serve(backend, "lifecycle").await;
        claim(&ann, "Create", 1, "a").await.ok();
        claim(&ann, "Update", 1, "b").await.ok();
        claim(&ann, "Create", 2, "a").await.ok();
        ann.call("Delete", json!({"id": "2"})).await.ok();
        claim(&ann, "Create", 3, "a").await.ok();
        ann.call("Extend", json!({"id": "3", "by": "-60s"})).await.ok();
        claim(&ann, "Create", 4, "a").await.ok();

        let mut changed_directly = stored(&mut sidecar, "USER#4").await;
        changed_directly["email"] = json!({"S": "c"});
        sidecar.put_items("app", json!([changed_directly])).await;
        claim(&ann, "Create", 5, "a").await.ok();
        // Neither earlier owner takes the marker with it.
        ann.call("Delete", json!({"id": "4"})).await.ok();
        claim(&ann, "Create", 3, "d").await.ok();
        claim(&ann, "Create", 6, "a").await.refused("NOT_UNIQUE");
    }

    async fn a_transaction_may_swap_unique_values_but_not_share_one(backend) {
        let (_sidecar, ann) = serve(backend, "lifecycle").await;
        let users = |first, second| json!({"users": [{"id": "1", "email": first}, {"id": "2", "email": second}]});
        ann.call("CreateMany", users("a", "a")).await.refused("NOT_UNIQUE");
        ann.call("CreateMany", users("a", "b")).await.ok();
        ann.call("UpdateMany", users("b", "a")).await.ok();
        for email in ["a", "b"] {
            claim(&ann, "Create", 3, email).await.refused("NOT_UNIQUE");
        }
    }

    async fn a_long_value_is_unique_too_and_a_delete_leaves_no_marker(backend) {
        let (mut sidecar, ann) = serve(backend, "lifecycle").await;
        let long = "a".repeat(5000);
        claim(&ann, "Create", 1, &long).await.ok();
        claim(&ann, "Create", 2, &long).await.refused("NOT_UNIQUE");
        claim(&ann, "Create", 2, "").await.ok();
        let invitation = |id| json!({"id": id, "code": "c"});
        ann.call("Invite", invitation("1")).await.ok();
        ann.call("Invite", invitation("2")).await.refused("NOT_UNIQUE");
        ann.call("DeleteInvitation", invitation("1")).await.ok();
        assert_eq!(sidecar.items("app_uniques").await.len(), 1);
    }

    async fn markers_count_toward_a_transactions_hundred_actions(backend) {
        let (_sidecar, ann) = serve(backend, "lifecycle").await;
        let user = |n: u32| json!({"id": n.to_string(), "email": n.to_string()});
        let users = |count| json!({"users": Vec::from_iter((0..count).map(user))});
        ann.call("CreateMany", users(51)).await.refused("BAD_REQUEST").saying("100");
        ann.with_idempotency_key("k").call("CreateMany", users(50)).await.refused("BAD_REQUEST").saying("100");
        ann.call("CreateMany", users(50)).await.ok();
    }
}
