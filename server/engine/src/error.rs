//! Why a data directory cannot be used, and storage failures in the words of a store.

use std::io;
use std::path::{Path, PathBuf};

use leadkey_store::Error;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("[backend] {0}")]
    Setting(&'static str),
    #[error("the data directory {0} is in use by another process")]
    InUse(PathBuf),
    #[error(
        "{path} is in format {found}, and this release reads format {}: use a newer leadkey",
        crate::format::VERSION
    )]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("{path} is damaged: {reason}. Restore a backup into a new directory")]
    Damaged { path: PathBuf, reason: String },
    #[error("{0} holds a restore that did not finish: delete it and restore again")]
    UnfinishedRestore(PathBuf),
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: Error },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

impl OpenError {
    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.into(), reason: reason.to_string() }
    }
}

/// Names the file that an operation failed on.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, OpenError>;
}

impl<T, E: Into<fjall::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, OpenError> {
        self.map_err(|error| match classify(error.into()) {
            Ok(cause) => OpenError::Io { path: path.into(), cause },
            Err(damage) => OpenError::damaged(path, damage),
        })
    }
}

/// Parts a failure of the system from damage to what it stores.
fn classify(error: fjall::Error) -> Result<io::Error, String> {
    use fjall::{Error::*, LsmError};
    use io::ErrorKind::{InvalidInput, UnexpectedEof};
    match error {
        // A seek to before the start of a file is `InvalidInput`.
        Io(cause) | Storage(LsmError::Io(cause)) if matches!(cause.kind(), UnexpectedEof | InvalidInput) => {
            Err("a file is cut short".into())
        }
        Io(cause) | Storage(LsmError::Io(cause)) => Ok(cause),
        Poisoned => Ok(io::Error::other("a write to disk failed, most often for lack of space")),
        Locked => Ok(io::ErrorKind::ResourceBusy.into()),
        Storage(LsmError::ChecksumMismatch { .. }) => Err("a file does not match its checksum".into()),
        Unrecoverable | Storage(LsmError::Unrecoverable) => Err("a file is missing or unreadable".into()),
        other => Err(format!("a file cannot be decoded ({other})")),
    }
}

pub(crate) fn storage_failure(error: impl Into<fjall::Error>) -> Error {
    match classify(error.into()) {
        Ok(cause) => Error::Failed(format!("cannot use the data directory: {cause}")),
        Err(reason) => damage(&reason),
    }
}

pub(crate) fn damage(reason: &str) -> Error {
    Error::Failed(format!("the data directory is damaged: {reason}. Restore a backup into a new directory"))
}

pub(crate) fn closed() -> Error {
    Error::Unavailable("the embedded engine is closed".into())
}
