//! Proves, before fjall opens, that the files hold every acknowledged commit.
//!
//! fjall's recovery would cut a damaged journal short and delete a keyspace that lacks its manifest.
//! A directory that fails here keeps its data as it was found.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lsm_tree::{AbstractTree, AnyTree, Guard, SeqNo, SequenceNumberCounter};
use xxhash_rust::xxh3::xxh3_128;

use super::journal::Journal;
use super::trees::{DATA_ID, FJALL_ID, LOG_ID};
use crate::OpenError;
use crate::error::At;
use crate::format::{Head, key};

/// How far the trees have got.
struct Progress {
    /// The data tree has every commit below this: first in its own files, and then with the journals replayed.
    commits: u64,
    /// The log's files end before this change.
    changes: u64,
    head: Head,
}

pub fn nothing_is_lost(store: &Path, acknowledged: u64) -> Result<(), OpenError> {
    require_file(&store.join("version"))?;
    let mut progress = flushed(store)?;
    let mut last_seqno = None;
    let mut tail = None;
    // The last unbroken run of changes in the journals.
    let mut journaled = 0..0;
    for path in journals(store)? {
        let mut journal = Journal::open(&path).at(&path)?;
        while let Some(batch) = journal.next_batch().at(&path)? {
            if batch.head.commit > progress.commits {
                let reason = format!("commits {} to {} are missing", progress.commits, batch.head.commit - 1);
                return Err(OpenError::damaged(tail.as_ref().map_or(store, |(path, _): &(PathBuf, u64)| path), reason));
            }
            // fjall's checksum leaves out this number, by which it orders the rows.
            if last_seqno.replace(batch.seqno) >= Some(batch.seqno) || batch.seqno < batch.head.commit {
                return Err(OpenError::damaged(&path, "its commits are out of order"));
            }
            if batch.head.commit == progress.commits {
                (progress.commits, progress.head) = (progress.commits + 1, batch.head);
            }
            let first_added = batch.head.next_change.saturating_sub(batch.changes);
            journaled =
                if first_added == journaled.end { journaled.start } else { first_added }..batch.head.next_change;
        }
        tail = Some((path, journal.sound_bytes));
    }
    let (path, sound_bytes) = tail.ok_or_else(|| OpenError::damaged(store, "it has no journal"))?;
    if progress.commits <= acknowledged {
        let reason = format!("commits {} to {acknowledged} were acknowledged and cannot be read", progress.commits);
        return Err(OpenError::damaged(&path, reason));
    }
    let filed = progress.changes.max(progress.head.first_change);
    if filed < progress.head.next_change && !(journaled.contains(&filed) && journaled.end == progress.head.next_change)
    {
        return Err(OpenError::damaged(store, format!("the change log lacks change {filed}")));
    }
    // What follows was never acknowledged. After a power cut it can be torn in ways that fjall refuses.
    File::options().write(true).open(&path).and_then(|file| file.set_len(sound_bytes)).at(&path)
}

pub fn require_file(path: &Path) -> Result<(), OpenError> {
    if path.try_exists().at(path)? { Ok(()) } else { Err(OpenError::damaged(path, "it is missing")) }
}

fn flushed(store: &Path) -> Result<Progress, OpenError> {
    tree(store, FJALL_ID)?;
    let head = tree(store, DATA_ID)?.get(key::HEAD, SeqNo::MAX).at(store)?;
    let head = head.map(|row| Head::decode(&row)).transpose().map_err(|error| OpenError::damaged(store, error))?;
    let last = tree(store, LOG_ID)?.last_key_value(SeqNo::MAX, None).map(Guard::key).transpose().at(store)?;
    Ok(Progress {
        commits: head.map_or(0, |head| head.commit + 1),
        changes: last.and_then(|key| key.first_chunk().copied()).map_or(0, |number| u64::from_be_bytes(number) + 1),
        head: head.unwrap_or_default(),
    })
}

/// Opens a keyspace's own files, without the journal.
fn tree(store: &Path, id: u64) -> Result<AnyTree, OpenError> {
    let folder = store.join("keyspaces").join(id.to_string());
    let current = folder.join("current");
    require_file(&current)?;
    let pointer = fs::read(&current).at(&current)?;
    let (number, checksum) =
        pointer.split_first_chunk().ok_or_else(|| OpenError::damaged(&current, "it is cut short"))?;
    let manifest = folder.join(format!("v{}", u64::from_le_bytes(*number)));
    require_file(&manifest)?;
    if !checksum.starts_with(&xxh3_128(&fs::read(&manifest).at(&manifest)?).to_le_bytes()) {
        return Err(OpenError::damaged(&manifest, "it does not match its checksum"));
    }
    lsm_tree::Config::new(&folder, SequenceNumberCounter::default(), SequenceNumberCounter::default())
        .open()
        .at(&folder)
}

/// Oldest first.
fn journals(store: &Path) -> Result<impl Iterator<Item = PathBuf>, OpenError> {
    let mut numbered = Vec::new();
    for entry in fs::read_dir(store).at(store)? {
        let entry = entry.at(store)?;
        let number = entry.file_name().to_str().and_then(|name| name.strip_suffix(".jnl")?.parse::<u64>().ok());
        numbered.extend(number.map(|number| (number, entry.path())));
    }
    numbered.sort();
    Ok(numbered.into_iter().map(|(_, path)| path))
}
