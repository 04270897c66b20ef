//! The change log and the TTL sweeper.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leadkey_engine::Settings;
use leadkey_store::{ChangeFeed, ChangeLog, FeedPosition, FeedStart, TableAdmin, TableDefinition, Value};

use super::fixture::*;

async fn is_gone(fixture: &Fixture, start: FeedStart) -> bool {
    fixture.follow(TABLE, start).await.unwrap().is_none()
}

async fn present(fixture: &Fixture) -> FeedStart {
    FeedStart::After(fixture.follow(TABLE, FeedStart::Recent).await.unwrap().unwrap().position().clone())
}

fn sweeping() -> Settings {
    Settings { ttl_sweep_interval: Duration::from_millis(20), ..Settings::default() }
}

fn in_seconds(seconds: i64) -> Value {
    (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 + seconds).into()
}

#[tokio::test]
async fn changes_have_both_images_and_a_write_that_changes_nothing_has_none() {
    let fixture = Fixture::new().await;
    fixture.create_table(&TableDefinition { name: "other".into(), ..definition() }).await.unwrap();
    let (first, second) = (item("a", 1, [("n", 1.into())]), item("a", 1, [("n", 2.into())]));
    fixture.put(first.clone()).await;
    leadkey_store::Store::batch_put(&fixture.engine, "other", &[item("z", 1, [])]).await.unwrap();
    fixture.put(second.clone()).await;
    fixture.put(second.clone()).await;
    fixture.delete("a", 1).await;
    fixture.delete("a", 1).await;
    let changes = all_changes(&fixture.engine).await;
    assert!(changes.iter().all(|change| !change.expired));
    let images: Vec<_> = changes.into_iter().map(|change| (change.old, change.new)).collect();
    assert_eq!(images, [(None, Some(first.clone())), (Some(first), Some(second.clone())), (Some(second), None)]);
}

#[tokio::test]
async fn a_feed_resumes_from_a_cursor_or_a_time_after_a_restart() {
    let mut fixture = Fixture::new().await;
    let mut places = Vec::new();
    for n in 0..5 {
        places.push(present(&fixture).await);
        fixture.put(item("a", n, [])).await;
    }
    let all = all_changes(&fixture.engine).await;
    fixture.reopen();
    let at_time = FeedStart::After(FeedPosition { floor: all[3].mark.time, ..FeedPosition::default() });
    for (mut start, first) in [(places[2].clone(), 2), (at_time, 3), (FeedStart::Recent, 5)] {
        assert_eq!(changes_from(&fixture.engine, &mut start).await, all[first..]);
    }
    assert!(is_gone(&Fixture::new().await, places[0].clone()).await);
}

#[tokio::test]
async fn a_waiting_reader_is_woken_by_the_next_change() {
    let fixture = Fixture::new().await;
    let mut reader = fixture.follow(TABLE, FeedStart::Recent).await.unwrap().unwrap();
    assert!(reader.next().await.unwrap().unwrap().current);
    let read = async {
        loop {
            if let Some(change) = reader.next().await.unwrap().unwrap().changes.pop() {
                return change;
            }
        }
    };
    let (change, _) = tokio::join!(read, fixture.put(item("a", 1, [])));
    assert_eq!(change.new, Some(item("a", 1, [])));
}

#[tokio::test]
async fn old_changes_are_forgotten_and_their_files_freed() {
    let settings = Settings { history: Duration::from_secs(1), memory_mb: 32, ..Settings::default() };
    let mut fixture = Fixture::with(settings, &definition()).await;
    let start = present(&fixture).await;
    for n in 0..40 {
        fixture.put(item("a", 1, [("body", noise(100_000 + n))])).await;
    }
    let log = fixture.data().join("store/keyspaces/2/tables");
    eventually("the log is empty", async || all_changes(&fixture.engine).await.is_empty()).await;
    eventually("its files are gone", async || files(&log).is_empty()).await;
    assert!(is_gone(&fixture, start).await);
    assert!(is_gone(&fixture, FeedStart::After(fixture.position_at(UNIX_EPOCH))).await);
    fixture.reopen();
    assert_eq!(fixture.items().await, [item("a", 1, [("body", noise(100_039))])]);
}

#[tokio::test]
async fn the_sweeper_deletes_only_what_has_expired_and_marks_its_deletes() {
    let fixture =
        Fixture::with(sweeping(), &TableDefinition { ttl_attribute: Some("ttl".into()), ..definition() }).await;
    let kept = [
        item("future", 0, [("ttl", in_seconds(3600))]),
        item("six years ago", 0, [("ttl", in_seconds(-6 * 365 * 24 * 3600))]),
        item("milliseconds", 0, [("ttl", 1_700_000_000_000.into())]),
        item("negative", 0, [("ttl", (-5).into())]),
        item("text", 0, [("ttl", "1700000000".into())]),
        item("none", 0, []),
    ];
    fixture.put(item("future", 0, [("ttl", in_seconds(-10))])).await;
    fixture.put_all(kept.clone()).await;
    let start = all_changes(&fixture.engine).await.len();
    fixture.put_all((0..80).map(|n| item("due", n, [("ttl", in_seconds(-n - 1)), ("tag", "t".into())]))).await;
    eventually("the due items go", async || fixture.items().await.len() <= kept.len()).await;
    assert_eq!(fixture.items().await, sorted(kept));
    assert_eq!(scan_all(&fixture.engine, TABLE, Some("by-tag")).await.unwrap(), []);
    let changes = &all_changes(&fixture.engine).await[start..];
    assert_eq!(changes.len(), 160);
    assert!(changes.iter().all(|change| change.expired == change.new.is_none()));
}

#[tokio::test]
async fn turning_ttl_on_expires_items_that_were_already_there() {
    let fixture = Fixture::with(sweeping(), &definition()).await;
    fixture.put_all([item("due", 0, [("ttl", in_seconds(-5))]), item("kept", 0, [])]).await;
    fixture.enable_ttl(TABLE, "ttl").await.unwrap();
    eventually("the due item goes", async || fixture.items().await == [item("kept", 0, [])]).await;
}

#[tokio::test]
async fn an_erased_image_is_no_item_to_the_feed_through_a_restart_and_a_trim() {
    let mut fixture = Fixture::new().await;
    let [secret, public] = ["secret", "public"].map(|text| item("a", 0, [("text", text.into())]));
    for item in [&secret, &public] {
        fixture.put(item.clone()).await;
    }
    let page = fixture.read_log(TABLE, 0).await.unwrap();
    let images = Vec::from_iter(page.images.iter().filter(|(_, item)| *item == secret).map(|(image, _)| *image));
    fixture.erase_images(&images).await.unwrap();
    for _ in 0..2 {
        let changes = all_changes(&fixture.engine).await.into_iter().map(|change| (change.old, change.new));
        assert_eq!(Vec::from_iter(changes), [(None, Some(public.clone()))]);
        fixture.reopen();
    }

    fixture.settings.history = Duration::from_secs(1);
    fixture.reopen();
    eventually("the log is trimmed", async || all_changes(&fixture.engine).await.is_empty()).await;
    fixture.settings.history = Duration::from_hours(1);
    fixture.reopen();
    fixture.put(secret.clone()).await;
    assert_eq!(all_changes(&fixture.engine).await[0].new, Some(secret));
}
