//! Putting a file of items, or an export, into a table.

mod source;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use leadkey_store::limits::BATCH_PUT_ITEMS;
use leadkey_store::{TableDefinition, capacity};
use serde::{Deserialize, Serialize};

use self::source::Source;
use crate::job::each_at_once;
use crate::objects::{Copied, Direction};
use crate::{Error, Job, Result, manifest};

/// A round is sent as concurrent batches, and ends before the next begins, so that the file's order holds.
const ROUND_ITEMS: usize = 16 * BATCH_PUT_ITEMS;
const ROUND_BYTES: usize = 2 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
struct Loading {
    /// The length and time of each file. `None` where one is a pipe, which cannot be read again.
    files: Option<Vec<(u64, SystemTime)>>,
    total: Option<u64>,
    file: usize,
    done_in_file: u64,
    done: u64,
    copied: Copied,
}

#[derive(Debug, Serialize)]
pub struct Loaded {
    pub items: u64,
    /// What the file shows to be missing from it, or has for other tables.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Puts every item of a file, or of an export in DynamoDB's S3 layout, replacing any with the same key, and counts
/// them. Of two with one key the later stays.
///
/// A bad item anywhere in a regular file stops the load before its first write. A pipe can be read only once, so there
/// the items before the bad one may have been written.
pub async fn load(job: &Job<'_>, table: &TableDefinition, path: &Path) -> Result<Loaded> {
    let paths = if manifest::is_export(path) { manifest::data_files(path)? } else { vec![path.into()] };
    let stamp = |path: &PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some((file.len(), file.modified().ok()?))
    };
    let files: Option<Vec<_>> = paths.iter().map(stamp).collect();
    let mut loading = match job.resume::<Loading>()? {
        Some(loading) if loading.files == files => loading,
        Some(_) => {
            let problem = "it has changed since the load began; leave out --resume to start over";
            return Err(Error::BadCheckpoint { path: path.into(), problem });
        }
        None => {
            let total = files.as_ref().map(|_| check(job, table, &paths)).transpose()?;
            Loading { files, total, file: 0, done_in_file: 0, done: 0, copied: Copied::default() }
        }
    };
    job.advance(|progress| {
        (progress.doing, progress.items, progress.total) =
            (format!("loading `{}`", table.name), loading.done, loading.total);
    });
    let export = manifest::is_export(path).then(|| manifest::locate(path)).transpose()?;
    let mut warnings = Vec::new();
    while let Some(path) = paths.get(loading.file) {
        warnings.extend(load_file(job, table, path, export.as_deref(), &mut loading).await?);
        (loading.file, loading.done_in_file) = (loading.file + 1, 0);
    }
    // A command that fails leaves an empty file where its output was sent.
    if loading.done == 0 {
        warnings.push(format!("{} has no items", path.display()));
    }
    loading.copied.check_whole().map(|()| Loaded { items: loading.done, warnings })
}

fn check(job: &Job<'_>, table: &TableDefinition, paths: &[PathBuf]) -> Result<u64> {
    job.advance(|progress| progress.doing = "checking".into());
    let mut checked = 0;
    for path in paths {
        let mut file = Source::open(path, table)?;
        while file.next_item()?.is_some() {
            checked += 1;
            job.advance(|progress| progress.items = checked);
        }
    }
    Ok(checked)
}

/// Gives the warnings about the file.
async fn load_file(
    job: &Job<'_>,
    table: &TableDefinition,
    path: &Path,
    export: Option<&Path>,
    loading: &mut Loading,
) -> Result<Vec<String>> {
    let mut file = Source::open(path, table)?;
    (0..loading.done_in_file).try_for_each(|_| file.next_item().map(drop))?;
    let units_per_second = job.write_rate(&table.name).await;
    let units_per_second = units_per_second.map_err(Error::store(format_args!("describe table `{}`", table.name)))?;
    loop {
        let (mut round, mut count, mut bytes, mut units, mut lines) = (HashMap::new(), 0, 0, 0.0, None);
        while round.len() < ROUND_ITEMS
            && bytes < ROUND_BYTES
            && units < units_per_second
            && let Some((line, item)) = file.next_item()?
        {
            count += 1;
            bytes += item.size();
            units += capacity::of_write(table, None, Some(&item), false).write_units();
            lines = Some((lines.map_or(line, |(first, _)| first), line));
            round.insert(table.key.of(&item), item);
        }
        let Some((first, last)) = lines else { return Ok(file.warnings()) };
        let (items, units_each) = (Vec::from_iter(round.into_values()), units / count as f64);
        if let Some(export) = export {
            loading.copied.copy(job, Direction::Load, (&table.name, export), items.iter()).await?;
        }
        let batches = items.chunks(BATCH_PUT_ITEMS).map(|batch| job.put_batch(&table.name, batch, units_each));
        each_at_once(batches).await.map_err(|cause| Error::Store {
            action: format!("load lines {first} to {last} of {} (those before are loaded)", path.display()),
            cause,
        })?;
        (loading.done, loading.done_in_file) = (loading.done + count, loading.done_in_file + count);
        job.advance(|progress| progress.items = loading.done);
        if loading.files.is_some() {
            job.save_if_due(loading)?;
        }
    }
}
