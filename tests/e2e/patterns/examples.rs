//! The schemas in `examples`.

use std::collections::BTreeSet;

use leadkey_tests::{Backend, Caller, Setup, Sidecar, on_each_backend};
use serde_json::json;

use super::{assert_has, column, start, winners};

async fn example(backend: Backend, name: &str) -> (Sidecar, Caller) {
    start(Setup::new(backend).schema_file(format!("examples/{name}/{name}.proto"))).await
}

on_each_backend! {
    async fn concurrent_saves_take_consecutive_revision_numbers(backend) {
        let (_sidecar, ann) = example(backend, "versions").await;
        let save = |text: String| ann.call("Save", json!({"document_id": "d", "text": text}));
        assert_has(&save("first".into()).await.ok()["revision"], json!({"number": "1", "author": "ann"}));
        let saved = 1 + winners((0..10).map(|n| save(n.to_string())), &["CONFLICT"]).await;
        let reverted = ann.call("Revert", json!({"document_id": "d", "to": 1})).await.ok();
        assert_has(&reverted["revision"], json!({"number": (saved + 1).to_string(), "text": "first"}));
        ann.call("Revert", json!({"document_id": "d", "to": 99})).await.refused("NOT_FOUND");

        let history =
            ann.pages("ListRevisions", json!({"document_id": "d", "page_size": 4}), "revisions").await.concat();
        assert!(saved > 1);
        assert_eq!(column(&history, "number"), Vec::from_iter((1..=saved + 1).rev().map(|n| n.to_string())));
        let document = ann.call("GetDocument", json!({"document_id": "d"})).await.ok();
        assert_has(&document, json!({"latest": history[0]["number"], "text": "first"}));
        assert_eq!(ann.call("GetRevision", json!({"document_id": "d", "number": 1})).await.ok(), history[saved]);
    }

    async fn both_counters_always_equal_the_edges(backend) {
        let (sidecar, ann) = example(backend, "follows").await;
        let users = ["ann", "bob", "cy"].map(|name| (name, sidecar.user("acme", name)));
        for (name, user) in &users {
            user.call("CreateUser", json!({"user_id": name})).await.ok();
        }
        ann.call("Follow", json!({"follower": "bob", "followed": "cy"})).await.refused("NOT_ALLOWED");
        ann.call("Follow", json!({"follower": "ann", "followed": "nobody"})).await.refused("NOT_FOUND");
        let mut random = fastrand::Rng::with_seed(1);
        let calls = (0..30).map(|_| {
            let (follower, method) = (random.usize(..3), ["Follow", "Follow", "Unfollow"][random.usize(..3)]);
            let ((name, user), (followed, _)) = (&users[follower], &users[(follower + random.usize(1..3)) % 3]);
            user.call(method, json!({"follower": name, "followed": followed}))
        });
        assert!(winners(calls, &["ALREADY_EXISTS", "NOT_FOUND", "CONFLICT"]).await >= 3);
        for (name, _) in &users {
            let user = ann.call("GetUser", json!({"user_id": name})).await.ok();
            for (counter, method, end) in
                [("following", "ListFollowing", "follower"), ("followers", "ListFollowers", "followed")]
            {
                let edges = ann.pages(method, json!({end: name}), "edges").await.concat();
                assert_eq!(user[counter].as_str().unwrap_or("0"), edges.len().to_string(), "{counter} of {name}");
            }
        }
    }

    async fn a_hot_tenant_is_spread_over_shards_and_read_as_one_list(backend) {
        let (mut sidecar, ann) = example(backend, "events").await;
        let time = |second: usize| format!("2030-01-01T00:00:{second:02}Z");
        let mut events = Vec::new();
        for second in 0..40 {
            events.insert(0, ann.call("Record", json!({"event": {"time": time(second)}})).await.ok());
        }
        sidecar.user("globex", "bob").call("Record", json!({"event": {"time": time(5)}})).await.ok();
        assert_eq!(ann.pages("ListEvents", json!({"page_size": 7}), "events").await.concat(), events);
        assert_eq!(
            ann.pages("ListEvents", json!({"from": time(10), "to": time(20)}), "events").await.concat(),
            events[20..30]
        );
        assert_eq!(ann.call("GetEvent", events[0].clone()).await.ok(), events[0]);
        let partitions = BTreeSet::from_iter(column(&sidecar.items("events").await, "PK"));
        assert!(partitions.len() > 5, "{partitions:?}");
    }
}
