//! A real backup with parts changed, and true checksums over them.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use leadkey_engine::fuzzing::bytes::{Reader, put_bytes, put_number};
use leadkey_engine::{BackupReader, Engine, restore};
use leadkey_store::{Change, ChangeFeed, FeedStart, Item, ItemKey, Scan, Store, TableAdmin, Write};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::input::Input;
use crate::protos::Proto;
use crate::stage::{Stage, engine_settings, runtime};

const FIRST_LINE: &[u8] = b"leadkey-backup 1\n";
const OF_ROWS: &[u8] = b"DL";

/// In a frame of rows, the parts are their keys and values. Any other is one part.
#[derive(Clone)]
struct Frame {
    kind: u8,
    parts: Vec<Vec<u8>>,
}

static SOUND: LazyLock<Vec<Frame>> = LazyLock::new(|| {
    let stage = Stage::new();
    let table = stage.table(&Proto::named("watch/board.proto").schema().tables[0].definition, "");
    for ttl in 0..2 {
        let keys = [("PK", "a".into()), ("SK", "b".into()), ("GSI1PK", "c".into()), ("GSI1SK", "d".into())];
        let item = Item::from_iter(keys.into_iter().chain([("ttl", ttl.into())]));
        stage.runtime.block_on(stage.engine.batch_put(&table.name, &[item])).unwrap();
    }
    stage.engine.close();
    let directory = stage.folder.path().join("engine");
    fs::create_dir_all(directory.join("objects/shared")).unwrap();
    fs::write(directory.join("objects/shared/a"), "contents").unwrap();
    let mut backup = Vec::new();
    BackupReader::open(&directory, &engine_settings()).unwrap().read_to_end(&mut backup).unwrap();
    frames(&backup)
});

/// It is refused and leaves no database, or gives one that can be used without a panic.
pub fn run(bytes: &[u8]) {
    let (mut input, mut frames) = (Input(bytes), SOUND.clone());
    let goes_back = input.below(2) == 1;
    while !input.0.is_empty() && !frames.is_empty() {
        edit(&mut frames, &mut input);
    }
    let backup = sealed(&frames);
    let window = leadkey_engine::backup(&backup[..], std::io::sink(), |_| ());
    let Ok(window) = window.inspect_err(|error| assert!(!error.to_string().is_empty())) else { return };
    assert!(!leadkey_engine::RecoveryError::OutsideWindow(window).to_string().is_empty());
    let folder = TempDir::new().unwrap();
    let directory = folder.path().join("restored");
    match restore(&backup[..], goes_back.then_some(window.from), &directory, &engine_settings(), |_| ()) {
        Ok(_) => drop(runtime().block_on(exercise(&directory))),
        Err(error) => assert!(BackupReader::open(&directory, &engine_settings()).is_err(), "{error}"),
    }
    assert!(folder.path().read_dir().unwrap().all(|entry| entry.unwrap().path() == directory));
}

/// The largest number in place of each of the head's, and of the first of each row.
pub fn seeds() -> Vec<Vec<u8>> {
    let head = (0..8).map(|number| [0, 0, number]);
    let values = |(at, frame): (u8, &Frame)| (1..frame.parts.len() as u8).step_by(2).map(move |part| [at, part, 0]);
    let places = head.chain((0..).zip(&*SOUND).flat_map(values));
    places.map(|[frame, part, number]| vec![part / 2 % 2, frame, part, 0, number, 0x81, 1]).collect()
}

fn edit(frames: &mut Vec<Frame>, input: &mut Input<'_>) {
    let at = input.below(frames.len());
    let parts = &mut frames[at].parts;
    let part_at = input.below(parts.len().max(1));
    let Some(part) = parts.get_mut(part_at) else { return };
    match input.below(8) {
        0..3 => {
            let mut numbers = Reader(part);
            for _ in 0..input.byte() {
                numbers.number();
            }
            let mut edited = part[..part.len() - numbers.0.len()].to_vec();
            put_number(&mut edited, input.integer().cast_unsigned());
            numbers.number();
            *part = [&edited, numbers.0].concat();
        }
        3..6 => {
            let start = usize::from(u16::from_le_bytes([input.byte(), input.byte()])) % (part.len() + 1);
            let end = part.len().min(start + input.below(12));
            part.splice(start..end, input.bytes().iter().copied());
        }
        6 => drop(parts.drain(part_at..parts.len().min(part_at + 2))),
        _ => {
            let (moved, to) = (frames.remove(at), input.below(frames.len() + 2));
            frames.splice(to.min(frames.len())..to.min(frames.len()), (to <= frames.len()).then_some(moved));
        }
    }
}

fn frames(backup: &[u8]) -> Vec<Frame> {
    let (mut input, mut frames) = (Input(&backup[FIRST_LINE.len()..]), Vec::new());
    while let [kind, a, b, c, d] = *input.take(5) {
        let mut payload = Reader(input.take(u32::from_be_bytes([a, b, c, d]) as usize));
        let parts = match OF_ROWS.contains(&kind) {
            true => std::iter::from_fn(|| payload.bytes()).map(Vec::from).collect(),
            false => vec![payload.0.to_vec()],
        };
        frames.push(Frame { kind, parts });
        input.take(8);
    }
    frames
}

fn sealed(frames: &[Frame]) -> Vec<u8> {
    let (mut backup, mut checksum) = (FIRST_LINE.to_vec(), 0);
    for Frame { kind, parts } in frames {
        let mut payload = Vec::new();
        match OF_ROWS.contains(kind) {
            true => parts.iter().for_each(|part| put_bytes(&mut payload, part)),
            false => payload = parts.concat(),
        }
        checksum = xxh3_64_with_seed(&payload, checksum ^ u64::from(*kind));
        backup
            .extend([&[*kind][..], &(payload.len() as u32).to_be_bytes(), &payload, &checksum.to_be_bytes()].concat());
    }
    backup
}

async fn exercise(directory: &Path) -> Option<()> {
    let engine = Engine::open(directory, engine_settings()).unwrap();
    let mut reports = engine.partitions().ok()?;
    reports.dedup_by(|a, b| (&a.table, &a.index) == (&b.table, &b.index));
    for report in reports {
        let (table, index) = (report.table, report.index);
        let definition = engine.describe_table(&table).await.ok()??;
        let scan =
            Scan { table: table.clone(), index, segment: 0, segments: 1, consistent: false, limit: 9, after: None };
        for item in engine.scan(&scan).await.ok()?.value.items {
            let target = ItemKey { table: table.clone(), key: definition.key.of(&item) };
            for change in [Change::Put(item), Change::Delete] {
                engine.write(Arc::new(Write { target: target.clone(), change, condition: None })).await.ok()?;
            }
        }
        engine.follow(&table, FeedStart::Oldest).await.ok()??.next().await.ok()?;
    }
    Some(())
}

#[test]
fn no_number_in_a_backup_is_large_enough_to_overflow() {
    seeds().iter().for_each(|seed| run(seed));
}

#[test]
fn a_backup_that_lacks_a_change_leaves_no_database() {
    let log = SOUND.iter().position(|frame| frame.kind == b'L').unwrap() as u8;
    [0, 2].into_iter().for_each(|part| run(&[0, log, part, 6]));
}
