//! What ends a stream, and that nothing is lost by it.

use leadkey_tests::{Issuer, Signal, on_each_backend};

use super::*;

on_each_backend! {
    async fn a_reload_and_a_drain_each_tell_the_caller_to_resume(backend) {
        let mut sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        let mut all = ann.watch("Watch", json!({})).await;
        sidecar.reload().await.unwrap();
        put(&ann, "a", "1").await;
        let (_, refusal) = all.ended("RESUME").await;
        assert_eq!((refusal.code.as_str(), refusal.info["cause"].as_str()), ("UNAVAILABLE", "reload"));

        let mut all = ann.watch("Watch", after(&all)).await;
        expect(&mut all, &["a: - > 1"]).await;
        sidecar.signal(Signal::TERM);
        assert_eq!(all.ended("RESUME").await.1.info["cause"], "drain");
        assert!(sidecar.ended().await.success());
        sidecar.restart().await;
        put(&ann, "a", "2").await;
        expect(&mut ann.watch("Watch", after(&all)).await, &["a: 1 > 2"]).await;
    }

    async fn a_stream_ends_with_its_callers_token(backend) {
        let sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        let _feed_is_running = ann.watch("Watch", json!({})).await;
        let mut all = sidecar.caller(json!({"tenant_id": "acme", "exp": seconds_from_now(4)})).watch("Watch", json!({})).await;
        assert_eq!(all.ended("BAD_TOKEN").await.1.saying("expired").code, "UNAUTHENTICATED");
        put(&ann, "a", "1").await;
        expect(&mut ann.watch("Watch", after(&all)).await, &["a: - > 1"]).await;
    }
}

#[tokio::test]
async fn a_stream_does_not_outlive_the_key_that_signed_its_token() {
    let sidecar = board(Backend::Engine).start().await;
    let ann = sidecar.user("acme", "ann");
    let mut all = ann.watch("Watch", json!({})).await;
    sidecar.write("jwks.json", Issuer::random().jwks());
    all.try_change().await.unwrap_err();
    ann.watch_refused("Watch", after(&all), "BAD_TOKEN").await;
}

#[tokio::test]
async fn a_slow_reader_is_told_to_resume_holds_nobody_up_and_misses_nothing() {
    const CHANGES: usize = 60;
    let config = "feed.buffer_mb = 1\nbudget.tenant = { read_units_per_second = inf, write_units_per_second = inf }";
    let sidecar = board(Backend::Engine).config(config).start().await;
    let ann = sidecar.user("acme", "ann");
    let mut slow = sidecar.connected_apart(&ann).await.watch("Watch", json!({})).await;
    let mut quick = ann.watch("Watch", json!({})).await;
    let mut quiet = sidecar.user("globex", "bob").watch("Watch", json!({})).await;
    for id in 0..CHANGES {
        put(&ann, &id.to_string(), &"x".repeat(100_000)).await;
        assert_eq!(quick.change().await["after"]["id"], id.to_string());
    }
    let (mut changes, refusal) = slow.ended("RESUME").await;
    assert_eq!(refusal.info["cause"], "slow_reader");
    let mut rest = ann.watch("Watch", after(&slow)).await;
    while changes.len() < CHANGES {
        changes.push(rest.change().await);
    }
    let ids = changes.iter().map(|change| change["after"]["id"].as_str().unwrap().parse::<usize>().unwrap());
    assert!(ids.eq(0..CHANGES));
    assert!(sidecar.metric("leadkey_feed_catch_up_turns_total", &[]).await > 1.0);
    put(&sidecar.user("globex", "bob"), "a", "1").await;
    expect(&mut quiet, &["a: - > 1"]).await;

    let page = crate::docs::page("docs/operations.md");
    let metrics = sidecar.admin("/metrics").await.1;
    let names = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    for name in names.filter(|name| name.starts_with("leadkey_feed") || name.starts_with("leadkey_watch")) {
        assert!(page.contains(&format!("`{name}`")), "{name}");
    }
}

#[tokio::test]
async fn a_table_without_a_stream_is_refused_and_the_log_says_what_to_do() {
    let deployment = Setup::shop(Backend::Dynoxide).config("tables.shop = 'board'").deploy();
    let schema = std::fs::read_to_string(leadkey_tests::repository().join("examples/tasks/tasks.proto")).unwrap();
    deployment.write("tasks.proto", schema.replace(r#"name: "tasks""#, r#"name: "shop""#));
    let config = std::fs::read_to_string(deployment.path("leadkey.toml")).unwrap();
    let mut config: toml::Table = config.parse().unwrap();
    config["schema"]["files"] = vec!["tasks.proto"].into();
    deployment.write("leadkey.toml", config.to_string());
    let sidecar = leadkey_tests::Sidecar::start(deployment).await;
    let refusal = sidecar.user("acme", "ann").watch_refused("WatchUrgent", json!({}), "BACKEND_UNAVAILABLE").await;
    assert_eq!(refusal.retry_after, None);
    assert!(sidecar.log().contains("`leadkey table apply` turns one on"));
}
