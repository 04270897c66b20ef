//! The manifests of DynamoDB's export to S3, in a local folder:
//! `AWSDynamoDB/<id>/{manifest-summary.json, manifest-files.json, data/*.json.gz}`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leadkey_auth::file::{ITEMS_MB, read_text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub const EXPORTS: &str = "AWSDynamoDB";
pub const SUMMARY: &str = "manifest-summary.json";
pub const FILES: &str = "manifest-files.json";
pub const DATA: &str = "data";
pub const OUTPUT_FORMAT: &str = "DYNAMODB_JSON";
pub const FULL_EXPORT: &str = "FULL_EXPORT";

/// What a load needs of the summary.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    item_count: u64,
    output_format: String,
    export_type: Option<String>,
}

/// A line of `manifest-files.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFile {
    pub item_count: u64,
    pub md5_checksum: String,
    pub data_file_s3_key: String,
}

pub fn md5_checksum(path: &Path) -> io::Result<String> {
    let mut hash = md5::Context::new();
    io::copy(&mut File::open(path)?, &mut hash)?;
    Ok(BASE64_STANDARD.encode(hash.compute().0))
}

/// Whether a path is meant as an export, rather than as a file of items.
pub fn is_export(path: &Path) -> bool {
    path.is_dir() || path.ends_with(SUMMARY) || path.ends_with(FILES)
}

/// The data files of the one export at or under `path`, each seen to be whole.
pub fn data_files(path: &Path) -> Result<Vec<PathBuf>> {
    let folder = locate(path)?;
    let bad = |problem: String| Error::BadExport { path: folder.clone(), problem };
    let summary: Summary = read(&folder.join(SUMMARY))?.pop().ok_or_else(|| bad(format!("{SUMMARY} is empty")))?;
    if summary.output_format != OUTPUT_FORMAT {
        return Err(bad(format!("its format is {}; export as {OUTPUT_FORMAT}", summary.output_format)));
    }
    if let Some(kind) = summary.export_type.filter(|kind| kind != FULL_EXPORT) {
        return Err(bad(format!("it is an {kind}; only a full export can be loaded")));
    }
    let files: Vec<DataFile> = read(&folder.join(FILES))?;
    let listed = files.iter().fold(0u64, |sum, file| sum.saturating_add(file.item_count));
    if listed != summary.item_count {
        return Err(bad(format!("{FILES} lists {listed} items, and {SUMMARY} has {}", summary.item_count)));
    }
    let checked = |file: &DataFile| {
        // Only the name counts: the rest of the key is where the bucket had it.
        let name = file.data_file_s3_key.rsplit('/').next().unwrap_or_default();
        let path = folder.join(DATA).join(name);
        match md5_checksum(&path) {
            Ok(checksum) if checksum == file.md5_checksum => Ok(path),
            Ok(_) => Err(bad(format!("{DATA}/{name} does not match its checksum in {FILES}"))),
            Err(cause) => Err(Error::Unreadable { path, cause }),
        }
    };
    files.iter().map(checked).collect()
}

/// Takes the export's own folder, a manifest in it, or either of the two folders above it.
pub fn locate(path: &Path) -> Result<PathBuf> {
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    if folder.join(SUMMARY).exists() {
        return Ok(folder.into());
    }
    let exports = Some(folder.join(EXPORTS)).filter(|exports| exports.is_dir()).unwrap_or_else(|| folder.into());
    let entries = fs::read_dir(&exports).map_err(|cause| Error::Unreadable { path: exports.clone(), cause })?;
    let mut found =
        Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(|each| each.join(SUMMARY).exists()));
    found.sort();
    let problem = match &found[..] {
        [only] => return Ok(only.clone()),
        [] => format!("it has no {SUMMARY}, so it is unfinished or not an export; a data file can be loaded alone"),
        several => {
            let names = Vec::from_iter(several.iter().map(|each| each.display().to_string()));
            format!("it holds several; name one of {}", names.join(", "))
        }
    };
    Err(Error::BadExport { path: path.into(), problem })
}

/// The JSON values of a file, one after another.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text = read_text(path, ITEMS_MB).map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
    let values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    values
        .collect::<serde_json::Result<_>>()
        .map_err(|error| Error::BadExport { path: path.into(), problem: error.to_string() })
}
