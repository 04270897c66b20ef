//! Backups, and restores to a backup or to a time.

use std::cell::Cell;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

use leadkey_engine::{BackupReader, Engine, OpenError, RecoveryError, Remote, Settings, Window};
use leadkey_store::{ChangeFeed, FeedStart, Item, Store, TableAdmin, TableDefinition};

use super::fixture::*;

fn backup(data: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    leadkey_engine::backup(BackupReader::open(data, &Settings::default()).unwrap(), &mut bytes, drop).unwrap();
    bytes
}

fn restore(backup: impl Read, at: Option<SystemTime>, into: &Path) -> Result<Window, RecoveryError> {
    leadkey_engine::restore(backup, at, into, &Settings::default(), drop)
}

/// The items of a restored directory, once its index, sizes and change log are seen to agree with them.
async fn restored_items(data: &Path) -> Vec<Item> {
    let engine = Engine::open(data, Settings::default()).unwrap();
    let items = scan_all(&engine, TABLE, None).await.unwrap();
    assert_index_agrees(&engine).await;
    assert!(replay(&mut Default::default(), all_changes(&engine).await) == items);
    items
}

#[tokio::test]
async fn a_backup_taken_under_transactions_holds_each_whole_or_not_at_all() {
    let fixture = Fixture::new().await;
    fixture
        .put_all(
            (0..300).map(|n| item(&format!("p{n}"), 0, [("n", 0.into()), ("tag", "t".into()), ("body", noise(3000))])),
        )
        .await;
    let (running, done) = (Cell::new(true), Cell::new(0));
    let transfers = async {
        while running.get() {
            let n = done.get();
            let writes = [add(&format!("p{}", n % 150), "n", 1), add(&format!("p{}", 150 + n % 150), "n", -1)];
            fixture.transact(writes.into(), &n.to_string()).await.unwrap();
            done.set(n + 1);
        }
    };
    let taking = async {
        eventually("transfers run", async || done.get() > 10).await;
        let (data, acknowledged) = (fixture.data(), done.get());
        let bytes = tokio::task::spawn_blocking(move || backup(&data)).await.unwrap();
        running.set(false);
        (bytes, acknowledged)
    };
    let ((), (bytes, acknowledged)) = tokio::join!(transfers, taking);
    restore(&bytes[..], None, &fixture.beside("restored")).unwrap();
    let amounts =
        Vec::from_iter(restored_items(&fixture.beside("restored")).await.iter().map(|item| number(item, "n")));
    assert_eq!((amounts.len(), amounts.iter().sum::<i64>()), (300, 0));
    assert!(amounts.iter().filter(|amount| **amount > 0).sum::<i64>() >= acknowledged);
}

#[tokio::test]
async fn any_moment_of_the_window_can_be_restored() {
    let fixture = Fixture::with(Settings::default(), &TableDefinition { indexes: vec![], ..definition() }).await;
    let (mut random, mut moments) = (fastrand::Rng::with_seed(1), Vec::new());
    for round in 0..5 {
        moments.push((SystemTime::now(), fixture.items().await));
        for _ in 0..30 {
            let (pk, tag) = (format!("p{}", random.u8(0..12)), format!("t{}", random.u8(0..3)));
            match random.u8(0..3) {
                0 => fixture.delete(&pk, 0).await,
                _ => {
                    fixture
                        .put(item(&pk, 0, [("tag", tag.as_str().into()), ("body", noise(random.usize(1..20_000)))]))
                        .await
                }
            }
        }
        if round == 2 {
            fixture.add_index(TABLE, &by_tag()).await.unwrap();
        }
    }
    moments.push((SystemTime::now(), fixture.items().await));
    let bytes = backup(&fixture.data());
    for (number, (moment, items)) in moments.into_iter().enumerate() {
        let into = fixture.beside(&number.to_string());
        restore(&bytes[..], Some(moment), &into).unwrap();
        assert!(restored_items(&into).await == items, "moment {number}");
    }
}

#[tokio::test]
async fn a_restored_directory_takes_writes_and_honours_no_old_cursor_or_token() {
    let fixture = Fixture::new().await;
    let before = SystemTime::now();
    fixture.transact([add("a", "n", 1)].into(), "undone").await.unwrap();
    let mut cursor = FeedStart::Oldest;
    changes_from(&fixture.engine, &mut cursor).await;
    fixture.close();
    let into = fixture.beside("restored");
    restore(BackupReader::open(&fixture.data(), &Settings::default()).unwrap(), Some(before), &into).unwrap();
    let engine = Engine::open(&into, Settings::default()).unwrap();
    assert!(engine.follow(TABLE, cursor).await.unwrap().is_none());
    engine.transact([add("a", "n", 1)].into(), "undone").await.unwrap();
    engine.close();
    assert_eq!(restored_items(&into).await, [item("a", 0, [("n", 1.into())])]);
}

#[tokio::test]
async fn a_time_outside_the_window_is_refused() {
    let fixture =
        Fixture::with(Settings { history: Duration::from_secs(1), ..Settings::default() }, &definition()).await;
    let forgotten = SystemTime::now();
    fixture.put(item("a", 0, [])).await;
    eventually("the change is forgotten", async || all_changes(&fixture.engine).await.is_empty()).await;
    let bytes = backup(&fixture.data());
    for at in [forgotten, SystemTime::now() + Duration::from_secs(5)] {
        assert!(matches!(
            restore(&bytes[..], Some(at), &fixture.beside("restored")),
            Err(RecoveryError::OutsideWindow(..))
        ));
    }
    restore(&bytes[..], None, &fixture.beside("restored")).unwrap();
    let engine = Engine::open(fixture.beside("restored"), Settings::default()).unwrap();
    assert_eq!(scan_all(&engine, TABLE, None).await.unwrap(), [item("a", 0, [])]);
}

#[tokio::test]
async fn a_damaged_or_short_backup_restores_nothing() {
    let fixture = Fixture::new().await;
    fixture.put_all((0..10).map(|n| item("a", n, [("body", noise(100))]))).await;
    let (sound, into) = (backup(&fixture.data()), fixture.beside("restored"));
    for position in (0..sound.len()).step_by(sound.len() / 12).chain([sound.len() - 1]) {
        let mut flipped = sound.clone();
        flipped[position] ^= 1;
        for bytes in [&flipped[..], &sound[..position]] {
            let error = restore(bytes, None, &into).unwrap_err();
            assert!(matches!(error, RecoveryError::BadBackup(_)), "at {position}: {error}");
            assert!(!into.exists() || files(&into).is_empty());
        }
    }
    restore(&sound[..], None, &into).unwrap();
    assert!(matches!(restore(&sound[..], None, &into), Err(RecoveryError::NotEmpty(_))));
    assert_eq!(restored_items(&into).await.len(), 10);
}

#[tokio::test]
async fn a_restore_that_was_killed_does_not_open() {
    let fixture = Fixture::new().await;
    let into = fixture.beside("restored");
    restore(&backup(&fixture.data())[..], None, &into).unwrap();
    std::fs::rename(into.join("FORMAT"), into.join("FORMAT.restoring")).unwrap();
    assert!(matches!(Engine::open(&into, Settings::default()), Err(OpenError::UnfinishedRestore(_))));
}

#[tokio::test]
async fn a_backup_of_a_mistyped_path_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing");
    assert!(matches!(BackupReader::open(&missing, &Settings::default()), Err(RecoveryError::NoDatabase(_))));
    assert!(!missing.exists());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_directory_with_a_long_path_is_reached_while_it_is_open() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("long".repeat(50));
    let engine = Engine::open(&data, Settings::default()).unwrap();
    Remote::new(&data).create_table(&definition()).await.unwrap();
    assert_eq!(engine.describe_table(TABLE).await.unwrap(), Some(definition()));
}
