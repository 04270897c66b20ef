//! Noticing that files have changed.
//!
//! Files are polled by name, which sees an editor's rename, a ConfigMap's symlink swap and a network mount alike.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The state of some files at one moment.
#[derive(Clone, Default, PartialEq)]
pub struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

/// The inode, its size, and when it last changed.
type Stamp = (u64, u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    std::fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Stamps {
    /// Add a file before reading it, so that a change in between is not missed.
    pub fn add<P: AsRef<Path>>(&mut self, paths: impl IntoIterator<Item = P>) {
        for path in paths {
            self.0.entry(path.as_ref().into()).or_insert_with_key(|path| stamp(path));
        }
    }

    /// The same files as they are now.
    pub fn again(&self) -> Self {
        Self(self.0.keys().map(|path| (path.clone(), stamp(path))).collect())
    }
}
