//! Writing a table out as DynamoDB exports one to S3.

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::future::try_join_all;
use humantime::format_rfc3339_millis;
use leadkey_store::{Item, Page, Scan, Store};
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

use crate::backoff::Backoff;
use crate::manifest::{DATA, DataFile, EXPORTS, FILES, FULL_EXPORT, OUTPUT_FORMAT, SUMMARY, md5_checksum};
use crate::{Error, Progress, Result};

#[derive(Debug, Clone, Copy)]
pub struct ExportOptions {
    /// Parts of the table that are read side by side, each into its own file.
    pub segments: NonZeroU32,
    pub read_units_per_second: Option<NonZeroU32>,
}

#[derive(Debug)]
pub struct Exported {
    /// The folder that has the manifests.
    pub folder: PathBuf,
    pub items: u64,
    pub read_units: f64,
}

struct Export<'a, F> {
    store: &'a dyn Store,
    table: &'a str,
    options: ExportOptions,
    root: &'a Path,
    /// From `root` to the folder of the manifests.
    key: String,
    began: Instant,
    tally: Mutex<(Tally, F)>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    items: u64,
    bytes: usize,
    read_units: f64,
}

/// Scans the table consistently into a new export under `root`. The summary is written last, so only a finished
/// export has one. An item that changes meanwhile is exported as it was at some moment of the scan.
pub async fn export(
    store: &dyn Store,
    table: &str,
    root: &Path,
    options: ExportOptions,
    progress: impl FnMut(Progress),
) -> Result<Exported> {
    let started = SystemTime::now();
    let millis = started.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    let key = format!("{EXPORTS}/{millis:014}-{:08x}", fastrand::u32(..));
    let folder = root.join(&key);
    fs::create_dir_all(folder.join(DATA)).map_err(unwritable(&folder))?;
    let tally = Mutex::new((Tally::default(), progress));
    let export = Export { store, table, options, root, key, began: Instant::now(), tally };
    let files = try_join_all((0..options.segments.get()).map(|segment| export.segment(segment))).await;
    let files = files.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
    let Tally { items, bytes, read_units } = export.count(&[], 0.0);
    let time = |time| format_rfc3339_millis(time).to_string();
    let summary = json!({
        "version": "2020-06-30",
        "startTime": time(started),
        "endTime": time(SystemTime::now()),
        "exportTime": time(started),
        "manifestFilesS3Key": format!("{}/{FILES}", export.key),
        "billedSizeBytes": bytes,
        "itemCount": items,
        "outputFormat": OUTPUT_FORMAT,
        "exportType": FULL_EXPORT,
    });
    write_manifest(&folder.join(FILES), &files)?;
    write_manifest(&folder.join(SUMMARY), &[summary])?;
    Ok(Exported { folder, items, read_units })
}

impl<F: FnMut(Progress)> Export<'_, F> {
    async fn segment(&self, segment: u32) -> Result<DataFile> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(rename = "Item")]
            item: &'a Item,
        }
        let data_file_s3_key = format!("{}/{DATA}/{segment:05}.json.gz", self.key);
        let path = self.root.join(&data_file_s3_key);
        let mut file = GzEncoder::new(File::create_new(&path).map_err(unwritable(&path))?, Compression::fast());
        let (table, segments, limit) = (self.table.into(), self.options.segments.get(), i32::MAX as u32);
        let mut scan = Scan { table, index: None, segment, segments, consistent: true, limit, after: None };
        let mut item_count = 0;
        loop {
            let Page { items, last } = self.page(&scan).await?;
            item_count += items.len() as u64;
            write_lines(&mut file, items.iter().map(|item| Line { item })).map_err(unwritable(&path))?;
            scan.after = last;
            if scan.after.is_none() {
                break;
            }
        }
        let finished = file.finish().and_then(|file| file.sync_all()).and_then(|()| md5_checksum(&path));
        Ok(DataFile { item_count, md5_checksum: finished.map_err(unwritable(&path))?, data_file_s3_key })
    }

    async fn page(&self, scan: &Scan) -> Result<Page> {
        let mut backoff = Backoff::default();
        let failed = |cause| Error::Store { action: format!("export table `{}`", self.table), cause };
        let page = loop {
            match self.store.scan(scan).await {
                Ok(page) => break page,
                Err(error) => backoff.after(error).await.map_err(failed)?,
            }
        };
        let spent = self.count(&page.value.items, page.capacity.read_units()).read_units;
        if let Some(rate) = self.options.read_units_per_second.filter(|_| page.value.last.is_some()) {
            tokio::time::sleep_until(self.began + Duration::from_secs_f64(spent / f64::from(rate.get()))).await;
        }
        Ok(page.value)
    }

    fn count(&self, items: &[Item], read_units: f64) -> Tally {
        let (tally, progress) = &mut *self.tally.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        tally.items += items.len() as u64;
        tally.bytes += items.iter().map(Item::size).sum::<usize>();
        tally.read_units += read_units;
        progress(Progress::Exported(tally.items));
        *tally
    }
}

fn write_lines(out: &mut impl Write, values: impl Iterator<Item: Serialize>) -> io::Result<()> {
    let mut text = Vec::new();
    for value in values {
        serde_json::to_writer(&mut text, &value)?;
        text.push(b'\n');
    }
    out.write_all(&text)
}

fn write_manifest(path: &Path, values: &[impl Serialize]) -> Result<()> {
    let write = |mut file: File| write_lines(&mut file, values.iter()).and_then(|()| file.sync_all());
    File::create_new(path).and_then(write).map_err(unwritable(path))
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Unwritable { path: path.into(), cause }
}
