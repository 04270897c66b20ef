//! A directory either opens with all its data or says what is wrong.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leadkey_engine::{Engine, OpenError, Settings};
use leadkey_store::{Error, Item, Store};

use super::fixture::*;

/// Closed, with twenty commits that only the journal holds.
async fn small() -> (Fixture, Vec<Item>) {
    let fixture = Fixture::new().await;
    for n in 0..20 {
        fixture.put(item("a", n, [("tag", "t".into())])).await;
    }
    let items = fixture.items().await;
    fixture.close();
    // Opening trims the journal's preallocated tail.
    Engine::open(fixture.data(), Settings::default()).unwrap();
    (fixture, items)
}

/// Closed, and large enough to have table files.
async fn flushed() -> (Fixture, Vec<Item>) {
    let mut fixture = Fixture::with(Settings { memory_mb: 32, ..Settings::default() }, &definition()).await;
    for n in 0..24 {
        fixture.put(item("a", n, [("body", noise(200_000))])).await;
    }
    fixture.reopen();
    let items = fixture.items().await;
    fixture.close();
    (fixture, items)
}

fn journal(fixture: &Fixture) -> PathBuf {
    fixture.data().join("store/0.jnl")
}

/// Where it starts in a journal: just after the one before it ends.
fn last_commit(journal: &[u8]) -> usize {
    journal.windows(5).rposition(|bytes| bytes == b"FJL\x03\x01").unwrap() + 4
}

fn flip(path: &Path, position: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[byte[0] ^ 0x10], position).unwrap();
}

fn refusal(data: &Path) -> OpenError {
    Engine::open(data, Settings::default()).err().expect("the directory is refused")
}

/// The items, or the error of opening or reading.
async fn contents(data: &Path) -> Result<Vec<Item>, String> {
    let engine = Engine::open(data, Settings::default()).map_err(|error| error.to_string())?;
    scan_all(&engine, TABLE, None).await.map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_directory_in_use_is_refused_until_it_is_closed() {
    let mut fixture = Fixture::new().await;
    fixture.put(item("a", 1, [])).await;
    assert!(matches!(refusal(&fixture.data()), OpenError::InUse(_)));
    let closed = fixture.engine.clone();
    fixture.reopen();
    assert_eq!(fixture.items().await, [item("a", 1, [])]);
    assert!(matches!(closed.get(&key("a", 1), true).await, Err(Error::Unavailable(_))));
    assert!(matches!(closed.write(Arc::new(put(item("a", 2, [])))).await, Err(Error::Unavailable(_))));
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (fixture, _) = small().await;
    fs::write(fixture.data().join("FORMAT"), "leadkey-engine 2\n").unwrap();
    assert!(refusal(&fixture.data()).to_string().contains("is in format 2, and this release reads format 1"));
}

#[tokio::test]
async fn a_flipped_bit_anywhere_in_the_journal_is_refused_and_left_as_found() {
    let (fixture, items) = small().await;
    let sound = fs::read(journal(&fixture)).unwrap();
    let last_commit = last_commit(&sound);
    // fjall's own number for the last commit is left out: any higher one orders the rows just as well.
    let harmless = last_commit + 5..last_commit + 13;
    for position in (0..last_commit).step_by(97).chain(last_commit..sound.len()).filter(|at| !harmless.contains(at)) {
        flip(&journal(&fixture), position as u64);
        assert!(matches!(refusal(&fixture.data()), OpenError::Damaged { .. }), "at {position}");
        flip(&journal(&fixture), position as u64);
    }
    assert_eq!(fs::read(journal(&fixture)).unwrap(), sound);
    assert_eq!(contents(&fixture.data()).await, Ok(items));
}

#[tokio::test]
async fn a_journal_cut_short_is_refused() {
    let (fixture, _) = small().await;
    let file = File::options().write(true).open(journal(&fixture)).unwrap();
    let length = file.metadata().unwrap().len();
    for kept in [length - 1, length / 2, 0] {
        file.set_len(kept).unwrap();
        let error = refusal(&fixture.data()).to_string();
        assert!(error.contains("0.jnl is damaged") && error.contains("were acknowledged"), "{error}");
    }
}

#[tokio::test]
async fn a_commit_torn_before_its_reply_is_dropped() {
    let (mut fixture, items) = small().await;
    let witness = fs::read(fixture.data().join("COMMITTED")).unwrap();
    let length = fs::metadata(journal(&fixture)).unwrap().len();
    fixture.reopen();
    fixture.put(item("torn", 1, [("body", noise(20_000))])).await;
    fixture.close();
    // As a power cut leaves it: a page in the middle never arrived, and no reply was sent.
    File::options().write(true).open(journal(&fixture)).unwrap().write_all_at(&[0; 4096], length + 4096).unwrap();
    fs::write(fixture.data().join("COMMITTED"), witness).unwrap();
    fixture.reopen();
    assert_eq!(fixture.items().await, items);
    fixture.put(item("later", 1, [])).await;
    fixture.reopen();
    assert_eq!(fixture.items().await.len(), items.len() + 1);
}

#[tokio::test]
async fn no_missing_emptied_or_altered_file_gives_a_smaller_database() {
    let (fixture, items) = flushed().await;
    let originals = files(&fixture.data());
    assert!(originals.iter().any(|path| path.to_string_lossy().contains("keyspaces/1/tables/")));
    let harms: [fn(&Path); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| flip(path, fs::metadata(path).unwrap().len() / 2),
    ];
    let copy = fixture.beside("copy");
    let mut refused = 0;
    for (victim, harm) in originals.iter().flat_map(|path| harms.map(|harm| (path, harm))) {
        if fs::metadata(victim).unwrap().len() == 0 {
            continue;
        }
        copy_folder(&fixture.data(), &copy);
        harm(&copy.join(victim.strip_prefix(fixture.data()).unwrap()));
        match contents(&copy).await {
            Ok(found) => assert!(found == items, "{victim:?}"),
            Err(error) => {
                assert!(error.contains("is damaged"), "{victim:?}: {error}");
                refused += 1;
            }
        }
        fs::remove_dir_all(&copy).unwrap();
    }
    assert!(refused > 20, "{refused}");
}

#[tokio::test]
async fn an_interrupted_creation_starts_again() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("store/keyspaces")).unwrap();
    fs::write(folder.path().join("FORMAT.creating"), "").unwrap();
    for _ in 0..2 {
        assert!(contents(folder.path()).await.unwrap_err().contains("table `things` does not exist"));
    }
}

#[tokio::test]
async fn a_disk_below_its_reserve_refuses_writes_and_serves_reads() {
    let (fixture, items) = small().await;
    let engine =
        Engine::open(fixture.data(), Settings { disk_reserve_mb: Some(u32::MAX), ..Settings::default() }).unwrap();
    let refused = engine.write(Arc::new(put(item("b", 1, [])))).await;
    assert!(matches!(&refused, Err(Error::Failed(reason)) if reason.starts_with("the disk is full")), "{refused:?}");
    assert_eq!(scan_all(&engine, TABLE, None).await.unwrap(), items);
}

#[tokio::test]
async fn a_deleted_older_journal_is_noticed() {
    let (fixture, items) = small().await;
    // As fjall leaves them when it starts a new journal before the old one's rows are in table files.
    let (older, newer) = (journal(&fixture), fixture.data().join("store/1.jnl"));
    let held = fs::read(&older).unwrap();
    let last_commit = last_commit(&held);
    fs::write(&newer, &held[last_commit..]).unwrap();
    fs::remove_file(&older).unwrap();
    let error = refusal(&fixture.data()).to_string();
    assert!(error.contains("commits 0 to 20 are missing"), "{error}");
    fs::write(&older, &held[..last_commit]).unwrap();
    assert_eq!(contents(&fixture.data()).await, Ok(items));
}
