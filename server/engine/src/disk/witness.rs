//! The number of the last acknowledged commit, kept outside the journal.
//!
//! A journal that ends early looks the same after a crash as after damage. This file tells which it was.
//! It is written after the journal is synced and before any reply, so it is never ahead of the disk.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::OpenError;
use crate::error::At;

pub struct Witness {
    file: File,
    commit: u64,
    synced: bool,
}

impl Witness {
    pub fn create(path: &Path) -> Result<Self, OpenError> {
        Ok(Self { file: File::create(path).at(path)?, commit: 0, synced: false })
    }

    pub fn open(path: &Path) -> Result<Self, OpenError> {
        super::verify::require_file(path)?;
        let mut file = File::options().read(true).write(true).open(path).at(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at(path)?;
        match bytes.first_chunk().copied().map(u64::from_be_bytes) {
            Some(commit) if bytes == encode(commit).as_flattened() => Ok(Self { file, commit, synced: true }),
            _ => Err(OpenError::damaged(path, "it does not match its checksum")),
        }
    }

    pub fn commit(&self) -> u64 {
        self.commit
    }

    pub fn advance(&mut self, commit: u64) -> io::Result<()> {
        (self.commit, self.synced) = (commit, false);
        self.file.write_all_at(encode(commit).as_flattened(), 0)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if !self.synced {
            self.file.sync_data()?;
            self.synced = true;
        }
        Ok(())
    }
}

fn encode(commit: u64) -> [[u8; 8]; 2] {
    [commit.to_be_bytes(), xxh3_64(&commit.to_be_bytes()).to_be_bytes()]
}
