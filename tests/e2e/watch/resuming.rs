//! Resume tokens, start times and bookmarks.

use leadkey_tests::{eventually, on_each_backend};

use super::*;

on_each_backend! {
    async fn every_token_resumes_just_after_its_change_even_when_the_sidecar_was_killed(backend) {
        let mut sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        let mut all = ann.watch("Watch", json!({})).await;
        let (changes, mut tokens) = (["a: - > 1", "b: - > 1", "a: 1 > 2", "c: - > 1"], vec![after(&all)]);
        for (id, text) in [("a", "1"), ("b", "1"), ("a", "2")] {
            put(&ann, id, text).await;
            all.change().await;
            tokens.push(after(&all));
        }
        put(&ann, "c", "1").await;
        for crashed in [false, true] {
            if crashed {
                sidecar.kill();
                sidecar.restart().await;
            }
            for (at, token) in tokens.iter().enumerate().rev() {
                expect(&mut ann.watch("Watch", token.clone()).await, &changes[at..]).await;
            }
        }
    }

    async fn a_start_time_replays_the_past_and_runs_on_into_the_present(backend) {
        let sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        put(&ann, "a", "1").await;
        let second = seconds_from_now(0);
        eventually("the next second", async || (seconds_from_now(0) > second).then_some(())).await;
        let between = timestamp(0);
        put(&ann, "a", "2").await;
        let mut long_ago = ann.watch("Watch", json!({"start_time": timestamp(-3600)})).await;
        let mut lately = ann.watch("Watch", json!({"start_time": between})).await;
        expect(&mut long_ago, &["a: - > 1", "a: 1 > 2"]).await;
        put(&ann, "a", "3").await;
        expect(&mut long_ago, &["a: 2 > 3"]).await;
        expect(&mut lately, &["a: 1 > 2"]).await;
        let both = json!({"start_time": timestamp(-3600), "resume_token": lately.token});
        expect(&mut ann.watch("Watch", both).await, &["a: 2 > 3"]).await;
        ann.watch_refused("Watch", json!({"start_time": timestamp(3600)}), "BAD_REQUEST").await.saying("future");
    }

    async fn a_quiet_stream_sends_bookmarks_that_resume(backend) {
        let sidecar = board(backend).config("feed.bookmark_interval = '50ms'").start().await;
        let ann = sidecar.user("acme", "ann");
        let mut quiet = ann.watch("Watch", json!({})).await;
        put(&sidecar.user("globex", "bob"), "a", "theirs").await;
        assert_eq!(quiet.response().await.unwrap(), json!({}));
        put(&ann, "a", "1").await;
        expect(&mut ann.watch("Watch", after(&quiet)).await, &["a: - > 1"]).await;
    }
}

#[tokio::test]
async fn a_token_works_only_for_its_tenant_method_and_arguments() {
    let sidecar = board(Backend::Engine).start().await;
    let ann = sidecar.user("acme", "ann");
    let token = ann.watch("WatchOne", json!({"id": "a"})).await.token;
    sidecar.user("acme", "cy").watch("WatchOne", json!({"id": "a", "resume_token": token})).await;
    for (caller, method, request) in [
        (sidecar.user("globex", "ann"), "WatchOne", json!({"id": "a", "resume_token": token})),
        (ann.clone(), "WatchOne", json!({"id": "b", "resume_token": token})),
        (ann.clone(), "Watch", json!({"resume_token": token})),
        (ann.clone(), "WatchOne", json!({"id": "a", "resume_token": token[1..]})),
    ] {
        assert_eq!(caller.watch_refused(method, request, "BAD_RESUME_TOKEN").await.code, "INVALID_ARGUMENT");
    }
}

#[tokio::test]
async fn a_token_past_retention_is_refused_while_a_quiet_streams_bookmark_stays_good() {
    let config = "backend.history = '2s'\nfeed.bookmark_interval = '50ms'";
    let mut sidecar = board(Backend::Engine).config(config).start().await;
    let (ann, bob) = (sidecar.user("acme", "ann"), sidecar.user("globex", "bob"));
    let mut quiet = ann.watch("Watch", json!({})).await;
    let (first, began) = (after(&quiet), timestamp(-1));
    put(&bob, "a", "theirs").await;
    eventually("the change to be forgotten", async || {
        let mut past = bob.watch("Watch", json!({"start_time": began})).await;
        sidecar.reload().await.unwrap();
        (past.try_change().await.err()?.reason == "CHANGES_GONE").then_some(())
    })
    .await;
    quiet.ended("RESUME").await;
    // The stop and the start write leases, which a slow machine would otherwise have time to forget.
    sidecar.reconfigure("backend.history = '1h'");
    sidecar.restart().await;
    assert_eq!(ann.watch_refused("Watch", first, "CHANGES_GONE").await.code, "OUT_OF_RANGE");
    put(&ann, "b", "1").await;
    expect(&mut ann.watch("Watch", after(&quiet)).await, &["b: - > 1"]).await;
}

#[tokio::test]
async fn on_dynamodb_a_time_past_retention_and_a_token_of_another_stream_are_refused() {
    let (one, another) = (board(Backend::Dynoxide).start().await, board(Backend::Dynoxide).start().await);
    let ann = one.user("acme", "ann");
    ann.watch_refused("Watch", json!({"start_time": timestamp(-24 * 3600)}), "CHANGES_GONE").await;
    let token = after(&ann.watch("Watch", json!({})).await);
    another.user("acme", "ann").watch_refused("Watch", token, "CHANGES_GONE").await;
}
