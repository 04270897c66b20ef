//! The files of one export. The writer holds none open, so it can be saved in a checkpoint.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use humantime::format_rfc3339_millis;
use leadkey_store::{Item, Text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gzip::Gzip;
use crate::manifest::{DATA, DataFile, EXPORTS, FILES, FULL_EXPORT, OUTPUT_FORMAT, SUMMARY, md5_checksum};
use crate::objects::{Copied, Direction};
use crate::{Error, Job, Result};

#[derive(Debug, Serialize, Deserialize)]
pub struct Exported {
    /// The folder that has the manifests.
    pub folder: PathBuf,
    pub items: u64,
    /// Of large values.
    pub objects: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Writer {
    /// From the root to the folder of the manifests.
    key: String,
    started: SystemTime,
    /// With the items in each.
    files: Vec<(Gzip, u64)>,
    bytes: usize,
    pub(crate) copied: Copied,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(rename = "Item")]
    item: &'a Item,
}

impl Writer {
    pub fn new() -> Self {
        let started = SystemTime::now();
        let millis = started.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self {
            key: format!("{EXPORTS}/{millis:014}-{:08x}", fastrand::u32(..)),
            started,
            files: Vec::new(),
            bytes: 0,
            copied: Copied::default(),
        }
    }

    /// Each page goes into a file of its own, the same one every time.
    pub async fn append(&mut self, job: &Job<'_>, table: &Text, root: &Path, pages: &[Vec<Item>]) -> Result<()> {
        // Items are as stored, with the fields that scopes guard.
        let folder = root.join(&self.key).join(DATA);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(Error::unwritable(&folder))?;
        self.copied.copy(job, Direction::Export, (table, &root.join(&self.key)), pages.iter().flatten()).await?;
        self.files.resize(pages.len(), Default::default());
        for (at, ((file, count), items)) in self.files.iter_mut().zip(pages).enumerate() {
            if !items.is_empty() {
                let path = root.join(data_key(&self.key, at));
                let text = lines(items.iter().map(|item| Line { item }));
                text.and_then(|text| file.append(&path, &text)).map_err(Error::unwritable(&path))?;
                *count += items.len() as u64;
                self.bytes += items.iter().map(Item::size).sum::<usize>();
            }
        }
        Ok(())
    }

    pub fn sync(&self, root: &Path) -> Result<()> {
        let written = self.files.iter().enumerate().filter(|(_, (_, count))| *count > 0);
        written
            .map(|(at, _)| root.join(data_key(&self.key, at)))
            .try_for_each(|path| File::open(&path).and_then(|file| file.sync_data()).map_err(Error::unwritable(&path)))
    }

    /// The summary is written last, so only a finished export has one. The writer is then ready for another root.
    pub fn finish(&mut self, root: &Path) -> Result<Exported> {
        let finish_file = |(at, (file, item_count)): (usize, (Gzip, u64))| {
            let data_file_s3_key = data_key(&self.key, at);
            let path = root.join(&data_file_s3_key);
            let checksum = file.finish(&path).and_then(|()| md5_checksum(&path));
            Ok(DataFile { item_count, md5_checksum: checksum.map_err(Error::unwritable(&path))?, data_file_s3_key })
        };
        let files = self.files.drain(..).enumerate().map(finish_file).collect::<Result<Vec<_>>>()?;
        let (folder, items) = (root.join(&self.key), files.iter().map(|file| file.item_count).sum());
        let time = |time| format_rfc3339_millis(time).to_string();
        let summary = json!({
            "version": "2020-06-30",
            "startTime": time(self.started),
            "endTime": time(SystemTime::now()),
            "exportTime": time(self.started),
            "manifestFilesS3Key": format!("{}/{FILES}", self.key),
            "billedSizeBytes": std::mem::take(&mut self.bytes),
            "itemCount": items,
            "outputFormat": OUTPUT_FORMAT,
            "exportType": FULL_EXPORT,
        });
        write_manifest(&folder.join(FILES), &files)?;
        write_manifest(&folder.join(SUMMARY), &[summary])?;
        Ok(Exported { folder, items, objects: std::mem::take(&mut self.copied.objects) })
    }
}

fn data_key(export: &str, segment: usize) -> String {
    format!("{export}/{DATA}/{segment:05}.json.gz")
}

fn lines(values: impl Iterator<Item: Serialize>) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    for value in values {
        serde_json::to_writer(&mut text, &value)?;
        text.push(b'\n');
    }
    Ok(text)
}

fn write_manifest(path: &Path, values: &[impl Serialize]) -> Result<()> {
    let write = |mut file: File| file.write_all(&lines(values.iter())?).and_then(|()| file.sync_all());
    File::create(path).and_then(write).map_err(Error::unwritable(path))
}
