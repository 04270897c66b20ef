//! Keeps spend toward daily and monthly caps across restarts.
//!
//! The file is JSON lines: a header, then accounts, of which the last line for a name counts. Changes are appended,
//! and the file is rewritten when most of it is out of date.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use leadkey_auth::{Tier, without_bom};
use leadkey_store::Text;
use serde::{Deserialize, Serialize};

use super::spend::Spend;

const SPARE_LINES: usize = 10_000;

pub(super) struct Journal {
    path: PathBuf,
    header: Header,
    /// Absent until the file is first rewritten, and after a failed write, which may have left half a line.
    appending: Option<File>,
    lines_until_rewrite: usize,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Header {
    leadkey_spend: u32,
    /// Names this file's spend in the fleet's totals, so that a restart does not count it twice.
    spender: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub account: Text,
    pub spend: Spend,
    /// It decides the caps, and a caller who acts for the tenant does not bring it.
    #[serde(default)]
    pub tier: Tier,
}

impl Journal {
    /// A new file takes `spender`.
    pub fn open(path: &Path, spender: u64) -> Result<(Self, BTreeMap<Text, Entry>), String> {
        let lock = File::create(path.with_added_extension("lock"))
            .map_err(|error| format!("cannot write beside it: {error}"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "another process is using it; each sidecar needs its own".to_owned(),
            TryLockError::Error(error) => format!("cannot lock it: {error}"),
        })?;
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| format!("cannot read it: {error}"))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = without_bom(&text).split_inclusive('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let header = match lines.next() {
            None => Header { leadkey_spend: 1, spender },
            Some((line, _)) => serde_json::from_str(line)
                .ok()
                .filter(|header: &Header| header.leadkey_spend == 1)
                .ok_or("it is not a spend file that this version can read")?,
        };
        let mut saved = BTreeMap::new();
        for (line, number) in lines {
            match serde_json::from_str::<Entry>(line) {
                Ok(entry) => drop(saved.insert(entry.account.clone(), entry)),
                // A crash cut the last append short.
                Err(_) if !line.ends_with('\n') => {}
                Err(error) => return Err(format!("line {number} is damaged ({error}); delete the line to go on")),
            }
        }
        Ok((Self { path: path.into(), header, appending: None, lines_until_rewrite: 0, _lock: lock }, saved))
    }

    pub fn spender(&self) -> u64 {
        self.header.spender
    }

    /// On disk when it returns.
    pub fn save(&mut self, changed: &[Entry], all: impl FnOnce() -> Vec<Entry>) -> io::Result<()> {
        let mut file = match self.appending.take() {
            Some(file) if changed.len() <= self.lines_until_rewrite => file,
            _ => return self.rewrite(&all()),
        };
        if !changed.is_empty() {
            file.write_all(&lines(changed)?)?;
            file.sync_data()?;
            self.lines_until_rewrite -= changed.len();
        }
        self.appending = Some(file);
        Ok(())
    }

    fn rewrite(&mut self, entries: &[Entry]) -> io::Result<()> {
        let draft = self.path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&lines(&[&self.header])?)?;
        file.write_all(&lines(entries)?)?;
        file.sync_all()?;
        fs::rename(&draft, &self.path)?;
        File::open(std::path::absolute(&self.path)?.with_file_name(""))?.sync_all()?;
        self.appending = Some(file);
        self.lines_until_rewrite = entries.len() + SPARE_LINES;
        Ok(())
    }
}

fn lines(values: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    for value in values {
        serde_json::to_writer(&mut out, value)?;
        out.push(b'\n');
    }
    Ok(out)
}
