//! Building a new data directory from a backup.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fjall::Keyspace;
use foldhash::HashMap;

use super::frames::{FrameReader, bad, kind};
use super::objects::copy_objects;
use super::{RecoveryError, Result, Window};
use crate::Settings;
use crate::disk::{Directory, Disk, Purpose};
use crate::error::{At, storage_failure};
use crate::format::bytes::Reader;
use crate::format::{Cause, Head, LogRecord, item, micros};
use crate::view::View;
use crate::write::{Commit, GROUP_BYTES, Replacement, Stored};

/// Restores the backup that `source` gives into `directory`, which must be missing or empty: as it was taken, or
/// with the changes after `at` undone. `progress` is told the bytes read so far. A failure leaves no database.
pub fn restore(
    source: impl Read,
    at: Option<SystemTime>,
    directory: &Path,
    settings: &Settings,
    progress: impl FnMut(u64),
) -> Result<Window> {
    settings.check()?;
    let (frames, head, window) = FrameReader::open(source)?;
    if at.is_some_and(|at| !(window.from..=window.until).contains(&at)) {
        return Err(RecoveryError::OutsideWindow(window));
    }
    let not_empty = || RecoveryError::NotEmpty(directory.into());
    if !Directory::is_vacant(directory)? {
        return Err(not_empty());
    }
    let locked = Directory::lock(directory)?;
    if !locked.is_new()? {
        return Err(not_empty());
    }
    let restored = Disk::create(locked, Purpose::Restore, settings).map_err(Into::into).and_then(|mut disk| {
        copy_rows(frames, &head, &disk, directory, progress)?;
        let head = Head { commit: 0, lineage: fastrand::u64(..), ..head };
        disk.commit(disk.database.batch(), &head).at(directory)?;
        let view = View::load(&disk, settings)?;
        at.map(|at| undo_after(at, view, &mut disk, settings)).transpose()?;
        Ok(disk.finish_creating(Purpose::Restore)?)
    });
    restored.map(|()| window).inspect_err(|_| Directory::discard_restore(directory))
}

/// Rows come in order, so they are written straight to table files.
fn copy_rows(
    mut frames: FrameReader<impl Read>,
    head: &Head,
    disk: &Disk,
    path: &Path,
    mut progress: impl FnMut(u64),
) -> Result<()> {
    let mut frame = frames.next_frame()?;
    let sections: [(u8, &Keyspace); 2] = [(kind::DATA, &disk.trees.data), (kind::LOG, &disk.trees.log)];
    let mut changes = head.first_change..head.next_change;
    for (section, tree) in sections {
        let (mut files, mut last_key) = (tree.start_ingestion().at(path)?, Vec::new());
        while frame.0 == section {
            let mut rows = Reader(&frame.1);
            while !rows.0.is_empty() {
                let row = rows.bytes().zip(rows.bytes());
                let fits = |(key, _): &(&[u8], _)| **key > *last_key && key.len() <= u16::MAX.into();
                let (key, value) = row.filter(fits).ok_or_else(|| bad("its rows are malformed"))?;
                if section == kind::LOG && changes.next().is_none_or(|number| key != number.to_be_bytes()) {
                    return Err(bad("its change log has a gap"));
                }
                files.write(key, value).at(path)?;
                key.clone_into(&mut last_key);
            }
            progress(frames.bytes_read);
            frame = frames.next_frame()?;
        }
        files.finish().at(path)?;
    }
    if !changes.is_empty() {
        return Err(bad("its change log is incomplete"));
    }
    let frame = copy_objects(&mut frames, frame, path, &mut progress)?;
    if frame.0 == kind::END { Ok(()) } else { Err(bad("its frames are out of order")) }
}

/// Puts back the old image of each later change, newest first. These are writes like any other: they keep the
/// indexes in step, and are themselves logged.
fn undo_after(time: SystemTime, view: View, disk: &mut Disk, settings: &Settings) -> leadkey_store::Result<()> {
    let mut view = Arc::new(view);
    let tables: HashMap<_, _> = view.catalog.tables().map(|table| (table.record.space, table.clone())).collect();
    let mut changes = view.changes(view.first_change_after(micros(time))?..view.head.next_change).rev().peekable();
    while changes.peek().is_some() {
        disk.make_room().map_err(storage_failure)?;
        let mut commit = Commit::over(view, settings);
        while commit.staged_bytes() < GROUP_BYTES
            && let Some((_, row)) = changes.next().transpose()?
        {
            let change = LogRecord::decode(&row)?;
            if change.is_erased() {
                continue;
            }
            let (table, image) = (tables.get(&change.table).zip(change.old.or(change.new)))
                .ok_or_else(|| crate::error::damage("a change names no item"))?;
            let image = item::decode(image)?;
            let after = change.old.map(|old| Stored { item: Cow::Borrowed(&image), row: old.into() });
            commit.replace(&[Replacement { after, ..commit.current(table, &image)? }], Cause::Restore, 0.0)?;
        }
        view = Arc::new(commit.finish(disk).map_err(storage_failure)?);
    }
    Ok(())
}
