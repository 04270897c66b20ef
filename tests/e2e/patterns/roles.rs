//! Fields that Leadkey fills or guards.

use leadkey_tests::on_each_backend;
use serde_json::json;

use super::{assert_has, column, listed, serve};

on_each_backend! {
    async fn generated_ids_are_in_time_order_and_a_given_one_is_kept(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let mut notes = Vec::new();
        for _ in 0..10 {
            notes.push(ann.call("CreateNote", json!({"note": {"text": "t"}})).await.ok());
        }
        assert_eq!(listed(&ann, "ListNotes", json!({}), "id").await, column(&notes, "id"));
        assert_eq!(ann.call("CreateNote", json!({"note": {"id": "mine"}})).await.ok()["id"], "mine");
    }

    async fn the_tenant_version_and_times_are_never_taken_from_a_request(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let long_ago = "2001-01-01T00:00:00Z";
        let mut note =
            json!({"id": "1", "tenant": "globex", "version": 7, "create_time": long_ago, "update_time": long_ago});
        let mut last = ann.call("CreateNote", json!({"note": note})).await.ok();
        assert_has(&last, json!({"tenant": "acme", "version": "1", "update_time": last["create_time"]}));
        assert_ne!(last["create_time"], long_ago);
        for (method, version) in [("UpdateNote", "2"), ("PutNote", "3")] {
            (note["version"], note["text"]) = (json!(null), method.into());
            let next = ann.call(method, json!({"note": note})).await.ok();
            assert_has(&next, json!({"tenant": "acme", "version": version, "create_time": last["create_time"]}));
            assert!(next["update_time"] != last["update_time"] && next["update_time"] != long_ago);
            last = next;
        }
        assert_eq!(ann.call("GetNote", json!({"id": "1"})).await.ok(), last);
        let fresh = ann.call("PutNote", json!({"note": {"id": "2"}})).await.ok();
        assert!(fresh["version"] == "1" && fresh["create_time"].is_string(), "{fresh}");
    }

    async fn a_supplied_version_is_a_condition(backend) {
        let (_sidecar, ann) = serve(backend, "writes").await;
        let request = json!({"note": {"id": "1", "text": "t", "version": 1}});
        ann.call("CreateNote", json!({"note": {"id": "1"}})).await.ok();
        ann.call("UpdateNote", request.clone()).await.ok();
        ann.call("UpdateNote", request.clone()).await.refused("STALE_ETAG");
        ann.call("PutNote", request).await.refused("STALE_ETAG");
        ann.call("DeleteNote", json!({"id": "1", "version": 1})).await.refused("STALE_ETAG");
        ann.call("DeleteNote", json!({"id": "1", "version": 2})).await.ok();
    }

    async fn a_scoped_field_is_hidden_from_and_safe_from_a_caller_without_its_scopes(backend) {
        let (sidecar, ann) = serve(backend, "writes").await;
        let bob = sidecar.user_with_scopes("acme", "bob", &[]);
        ann.call("CreateNote", json!({"note": {"id": "1", "verdict": "good"}})).await.ok();
        for method in ["CreateNote", "UpdateNote", "PutNote"] {
            let id = if method == "CreateNote" { "2" } else { "1" };
            bob.call(method, json!({"note": {"id": id, "verdict": "good"}})).await.refused("NOT_ALLOWED");
        }
        bob.call("UpdateNote", json!({"note": {"id": "1"}, "update_mask": "verdict"})).await.refused("NOT_ALLOWED");
        assert_has(
            &bob.call("PutNote", json!({"note": {"id": "1", "text": "t"}})).await.ok(),
            json!({"verdict": null}),
        );
        assert_has(&ann.call("GetNote", json!({"id": "1"})).await.ok(), json!({"text": "t", "verdict": "good"}));
    }
}
