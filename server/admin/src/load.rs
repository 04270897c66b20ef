//! Putting a file of items into a table.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use futures_util::future::try_join_all;
use leadkey_store::limits::BATCH_PUT_ITEMS;
use leadkey_store::{Error as StoreError, Item, Store, TableDefinition, validate_item};

use crate::item_file::ItemFile;
use crate::{Error, Result};

/// A round is sent as concurrent batches, and ends before the next begins, so that the file's order holds.
const ROUND_ITEMS: usize = 16 * BATCH_PUT_ITEMS;
const ROUND_BYTES: usize = 2 * 1024 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// With the pauses above, about half a minute.
const ATTEMPTS_WITHOUT_PROGRESS: u32 = 16;

/// Puts every item of the file, replacing any with the same key, and counts them. Of two with one key the later stays.
///
/// A bad item anywhere in a regular file stops the load before its first write. A pipe can be read only once, so there
/// the items before the bad one may have been written.
pub async fn load(store: &dyn Store, table: &TableDefinition, path: &Path) -> Result<u64> {
    if path.is_file() {
        let mut file = ItemFile::open(path)?;
        while next_valid(&mut file, table)?.is_some() {}
    }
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
    let mut stalled = 0;
    loop {
        let pending = unprocessed.as_deref().unwrap_or(batch);
        let failure = match store.batch_put(table, pending).await {
            Ok(left) if left.value.is_empty() => return Ok(()),
            Ok(left) => {
                if left.value.len() < pending.len() {
                    stalled = 0;
                }
                unprocessed = Some(left.value);
                StoreError::Throttled { reason: "items stay unprocessed".into() }
            }
            Err(
                error @ (StoreError::Throttled { .. }
                | StoreError::Conflict
                | StoreError::Unavailable(_)
                | StoreError::Unknown(_)),
            ) => error,
            Err(error) => return Err(error),
        };
        if stalled == ATTEMPTS_WITHOUT_PROGRESS {
            return Err(failure);
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.pow(stalled));
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        stalled += 1;
    }
}
