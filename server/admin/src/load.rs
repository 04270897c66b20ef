//! Putting a file of items, or an export, into a table.

use std::collections::HashMap;
use std::path::Path;

use futures_util::future::try_join_all;
use leadkey_store::limits::BATCH_PUT_ITEMS;
use leadkey_store::{Error as StoreError, Item, Store, TableDefinition, validate_item};

use crate::backoff::Backoff;
use crate::item_file::ItemFile;
use crate::{Error, Progress, Result, manifest};

/// A round is sent as concurrent batches, and ends before the next begins, so that the file's order holds.
const ROUND_ITEMS: usize = 16 * BATCH_PUT_ITEMS;
const ROUND_BYTES: usize = 2 * 1024 * 1024;

/// Puts every item of a file, or of an export in DynamoDB's S3 layout, replacing any with the same key, and counts
/// them. Of two with one key the later stays.
///
/// A bad item anywhere in a regular file stops the load before its first write. A pipe can be read only once, so there
/// the items before the bad one may have been written.
pub async fn load(
    store: &dyn Store,
    table: &TableDefinition,
    path: &Path,
    mut progress: impl FnMut(Progress) + Send,
) -> Result<u64> {
    let paths = if manifest::is_export(path) { manifest::data_files(path)? } else { vec![path.into()] };
    let mut checked = 0;
    for path in paths.iter().filter(|path| path.is_file()) {
        let mut file = ItemFile::open(path)?;
        while next_valid(&mut file, table)?.is_some() {
            checked += 1;
            progress(Progress::Checked(checked));
        }
    }
    let (total, mut done) = (Some(checked).filter(|checked| *checked > 0), 0);
    for path in &paths {
        done += load_file(store, table, path, |count| progress(Progress::Loaded { done: done + count, total })).await?;
    }
    Ok(done)
}

async fn load_file(
    store: &dyn Store,
    table: &TableDefinition,
    path: &Path,
    mut progress: impl FnMut(u64) + Send,
) -> Result<u64> {
    let mut file = ItemFile::open(path)?;
    let mut count = 0;
    loop {
        let (mut round, mut bytes, mut lines) = (HashMap::new(), 0, None);
        while round.len() < ROUND_ITEMS
            && bytes < ROUND_BYTES
            && let Some((line, item)) = next_valid(&mut file, table)?
        {
            count += 1;
            bytes += item.size();
            lines = Some((lines.map_or(line, |(first, _)| first), line));
            round.insert(table.key.of(&item), item);
        }
        let Some((first, last)) = lines else { return Ok(count) };
        let items = Vec::from_iter(round.into_values());
        let batches = items.chunks(BATCH_PUT_ITEMS).map(|batch| put_all(store, &table.name, batch));
        try_join_all(batches).await.map_err(|cause| Error::Store {
            action: format!("load lines {first} to {last} of {} (those before are loaded)", path.display()),
            cause,
        })?;
        progress(count);
    }
}

fn next_valid(file: &mut ItemFile, table: &TableDefinition) -> Result<Option<(usize, Item)>> {
    let next = file.next_item()?;
    if let Some((line, item)) = &next {
        validate_item(table, item).map_err(|error| file.problem(*line, error.to_string()))?;
    }
    Ok(next)
}

/// Putting the same item again changes nothing, so even an unknown outcome is retried.
async fn put_all(store: &dyn Store, table: &str, batch: &[Item]) -> leadkey_store::Result<()> {
    let mut unprocessed: Option<Vec<Item>> = None;
    let mut backoff = Backoff::default();
    loop {
        let pending = unprocessed.as_deref().unwrap_or(batch);
        let failure = match store.batch_put(table, pending).await {
            Ok(left) if left.value.is_empty() => return Ok(()),
            Ok(left) => {
                if left.value.len() < pending.len() {
                    backoff = Backoff::default();
                }
                unprocessed = Some(left.value);
                StoreError::Throttled { reason: "items stay unprocessed".into() }
            }
            Err(error) => error,
        };
        backoff.after(failure).await?;
    }
}
