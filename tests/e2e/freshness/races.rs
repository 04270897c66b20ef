//! One race at a time, put in order by the proxy.

use std::time::Duration;

use leadkey_tests::{Fault, Gate, eventually};

use super::*;

const FAR_BEHIND: Fault = Fault::Stale(Duration::from_secs(3600));

#[tokio::test]
async fn a_slow_read_that_overlapped_a_write_is_neither_cached_nor_joined() {
    let journal = journal().start().await;
    let ann = journal.user("acme", "ann");
    for (method, book, before) in [("Get", "a", 0), ("Get", "b", 1), ("List", "c", 0), ("List", "d", 1)] {
        if before == 1 {
            append(&ann, book, "old").await.ok();
        }
        let gate = Gate::closed();
        journal.proxy().next(1, "read", Fault::HoldReply(gate.clone()));
        let (slow, ()) = tokio::join!(read(&ann, method, book), async {
            gate.reached().await;
            append(&ann, book, "new").await.ok();
            assert_eq!(marks(&read(&ann, method, book).await).len(), before + 1);
            gate.open().await;
        });
        assert_eq!(marks(&slow).len(), before);
        assert_eq!(marks(&read(&ann, method, book).await).len(), before + 1);
    }
}

#[tokio::test]
async fn each_answer_gives_its_source_and_age_and_a_caller_can_ask_for_fresher() {
    let (journal, pause) = (journal().start().await, Duration::from_millis(1100));
    let ann = journal.user("acme", "ann");
    let age = |reply: &Reply| Duration::from_millis(reply.metadata["leadkey-age-ms"].parse().unwrap());
    assert_eq!(read(&ann, "Get", "a").await.cache(), "miss");
    append(&journal.another().await.user("acme", "ann"), "a", "elsewhere").await.ok();
    tokio::time::sleep(pause).await;

    let hit = read(&ann.with("cache-control", "max-age=86400"), "Get", "a").await;
    assert_eq!((hit.cache(), marks(&hit).len(), hit.read_units()), ("hit", 0, 0.0));
    assert!(age(&hit) >= pause);
    for (method, control, source) in [("GetExactly", "max-age=60", "bypass"), ("Get", "max-age=1", "miss")] {
        let fresh = read(&ann.with("cache-control", control), method, "a").await;
        assert_eq!((fresh.cache(), marks(&fresh).len()), (source, 1));
    }
    assert_ne!(read(&ann.with("cache-control", "no-cache"), "Get", "a").await.cache(), "hit");
}

#[tokio::test]
async fn a_session_token_shows_its_write_on_another_sidecar_despite_its_cache_and_a_lagging_replica() {
    let first = journal().start().await;
    let second = first.another().await;
    first.proxy().always("read", FAR_BEHIND);
    let reader = second.user("acme", "ann");
    for method in ["Get", "List"] {
        read(&reader, method, method).await;
        let write = append(&first.user("acme", "ann"), method, "new").await;
        assert!(marks(&read(&reader, method, method).await).is_empty());
        let fresh = read(&reader.with("leadkey-session", write.session()), method, method).await;
        assert_eq!((fresh.cache(), marks(&fresh).len()), ("bypass", 1));
    }
}

#[tokio::test]
async fn a_stale_answer_serves_only_while_the_backend_fails_and_never_from_before_a_write() {
    let journal = journal().start().await;
    let ann = journal.user("acme", "ann");
    for book in ["kept", "rewritten"] {
        append(&ann, book, "old").await.ok();
        read(&ann, "GetOrStale", book).await.ok();
    }
    let write = append(&ann, "rewritten", "new").await;
    journal.proxy().always("read", Fault::ServerError);
    let is_stale = async || Some(read(&ann, "GetOrStale", "kept").await).filter(|reply| reply.cache() == "stale");
    assert_eq!(marks(&eventually("the entry to age", is_stale).await), ["old"]);
    read(&ann, "GetOrStale", "rewritten").await.refused("BACKEND_UNAVAILABLE");
    read(&journal.user("globex", "ann"), "GetOrStale", "kept").await.refused("BACKEND_UNAVAILABLE");
    for (name, value) in [("cache-control", "no-cache"), ("leadkey-session", write.session())] {
        read(&ann.with(name, value), "GetOrStale", "kept").await.refused("BACKEND_UNAVAILABLE");
    }
    journal.proxy().heal();
    assert_eq!(read(&ann, "GetOrStale", "kept").await.cache(), "miss");
}
