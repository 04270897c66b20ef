//! With a fleet link. Entries here last ten minutes, so only the link can make a write show.

use leadkey_tests::{Redis, Setup, Signal, eventually};

use super::*;

async fn until_it_shows(reader: &Caller, method: &str, count: usize) {
    let shows = async || (marks(&read(reader, method, "a").await).len() == count).then_some(());
    eventually("a write to show on the other sidecar", shows).await;
}

async fn until_cached(reader: &Caller, method: &str) {
    eventually("a hit", async || (read(reader, method, "a").await.cache() == "hit").then_some(())).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_write_on_one_sidecar_clears_misses_items_and_queries_on_the_others() {
    let redis = Redis::start().await;
    let first = journal().config(&redis.config()).start().await;
    let others = [first.another().await, first.another().await];
    let readers = others.each_ref().map(|other| other.user("acme", "bob"));
    let neighbour = others[0].user("globex", "bob");
    until_cached(&neighbour, "Get").await;
    for count in 1..=2 {
        for (reader, method) in readers.iter().zip(["Get", "List"]) {
            until_cached(reader, method).await;
        }
        append(&first.user("acme", "ann"), "a", "mark").await.ok();
        for (reader, method) in readers.iter().zip(["Get", "List"]) {
            until_it_shows(reader, method, count).await;
        }
    }
    assert_eq!(read(&neighbour, "Get", "a").await.cache(), "hit");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_go_on_while_the_link_hangs_and_what_was_missed_is_cleared_when_it_returns() {
    let mut redis = Redis::start().await;
    let mut first = journal().config(&redis.config()).start().await;
    let second = first.another().await;
    let reader = second.user("acme", "bob");
    until_cached(&reader, "Get").await;

    redis.signal(Signal::STOP);
    append(&first.user("acme", "ann"), "a", "unheard").await.ok();
    first.kill();
    let is_down = async || (second.metric("leadkey_fleet_link_up", &[]).await == 0.0).then_some(());
    eventually("the silence to be noticed", is_down).await;
    assert_eq!(read(&reader, "Get", "a").await.cache(), "hit");
    redis.restart().await;
    until_it_shows(&reader, "Get", 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_has_become_a_replica_does_not_count_as_the_link() {
    let redis = Redis::start().await;
    let sidecar = journal().config(&redis.config()).start().await;
    let primary = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let demote = format!("REPLICAOF 127.0.0.1 {}", primary.local_addr().unwrap().port());
    for (command, is_up) in [("REPLICAOF NO ONE", 1.0), (&demote, 0.0), ("REPLICAOF NO ONE", 1.0)] {
        redis.command(command);
        let shows = async || (sidecar.metric("leadkey_fleet_link_up", &[]).await == is_up).then_some(());
        eventually("the link's state to follow", shows).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_invalidation_that_the_server_did_not_take_is_sent_again() {
    let redis = Redis::start().await;
    redis.command("ACL SETUSER writer on >secret ~* &* +@all");
    let second = journal().config(&redis.config()).start().await;
    second.reconfigure(&format!("fleet.url = 'unix://{}?user=writer&pass=secret'", redis.socket().display()));
    let first = second.another().await;
    let (writer, reader) = (first.user("acme", "ann"), second.user("acme", "bob"));
    let link_is = async |state| (first.metric("leadkey_fleet_link_up", &[]).await == state).then_some(());
    eventually("the link", async || link_is(1.0).await).await;
    until_cached(&reader, "Get").await;

    // The write's invalidation waits at the server, and goes with the connection.
    redis.command("CLIENT PAUSE 1500 WRITE");
    append(&writer, "a", "mark").await.ok();
    redis.command("CLIENT KILL USER writer");
    redis.command("CLIENT UNPAUSE");
    until_it_shows(&reader, "Get", 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sidecar_with_an_older_schema_clears_queries_of_an_index_that_it_does_not_know() {
    let redis = Redis::start().await;
    let old = journal().config(&redis.config()).start().await;
    let method = r#"rpc Find(PageKey) returns (Page) {
      option (leadkey.v1.pattern) = { query: { entity: "Page" index: "pages" } cache: { max_age: "10m" } };
    }
    rpc Get("#;
    let schema = super::JOURNAL
        .replace(r#""SK" }"#, r#""SK" index: { name: "pages" partition_key: "PK" sort_key: "page" } }"#)
        .replace(
            r#"{page}" } }"#,
            r#"{page}" } index: { name: "pages" partition: "T#{$tenant}#BOOK#{book}" sort: "{page}" } }"#,
        )
        .replace("rpc Get(", method)
        .replace("Page", "Leaf");
    let new = Setup::at(old.url().unwrap().into()).schema(&schema).config(&redis.config()).start().await;
    let reader = new.user("acme", "bob");
    until_cached(&reader, "Find").await;
    append(&old.user("acme", "ann"), "a", "mark").await.ok();
    until_it_shows(&reader, "Find", 1).await;
}
