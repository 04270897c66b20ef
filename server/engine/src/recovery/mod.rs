//! Backups and restores.
//!
//! A backup is every row as of one commit, the change log included. To restore to an earlier time is to restore
//! the backup and undo the later changes, so any second of the log's window can be reached from one backup.

mod backup;
mod frames;
mod objects;
mod restore;

use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

pub use backup::{BackupReader, backup};
pub use frames::Frames;
use humantime::format_rfc3339_millis;
pub use restore::restore;

use crate::OpenError;

/// The times that a backup can be restored to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Window {
    pub from: SystemTime,
    /// When the backup was taken.
    pub until: SystemTime,
}

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Store(#[from] leadkey_store::Error),
    #[error("{0} holds no database")]
    NoDatabase(PathBuf),
    #[error("{0} is not empty, and a restore always goes into a new directory")]
    NotEmpty(PathBuf),
    #[error("the backup cannot be used: {0}")]
    BadBackup(String),
    #[error("cannot {0} the backup: {1}")]
    Io(&'static str, io::Error),
    #[error(
        "that time is outside the history that is kept, which runs from {} to {}",
        format_rfc3339_millis(.0.from), format_rfc3339_millis(.0.until)
    )]
    OutsideWindow(Window),
}

type Result<T> = std::result::Result<T, RecoveryError>;
