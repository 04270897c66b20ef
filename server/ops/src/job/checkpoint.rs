//! The file from which an interrupted job goes on.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Error, Result};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Checkpoint {
    path: PathBuf,
    /// A digest of all that the job's state depends on.
    job: String,
    /// The state to resume from.
    found: Option<Box<RawValue>>,
    written: Mutex<Instant>,
    is_written: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Contents<State> {
    leadkey_job: String,
    state: State,
}

impl Checkpoint {
    /// A name for the job that `description` tells from every other.
    pub fn digest(description: impl AsRef<[u8]>) -> String {
        format!("{:x}", md5::compute(description))
    }

    /// Without `resume`, or where there is no such file, the job starts from the beginning.
    pub fn open(path: PathBuf, job: String, resume: bool) -> Result<Self> {
        let bad = |problem| Error::BadCheckpoint { path: path.clone(), problem };
        let found = match leadkey_auth::file::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            Err(cause) => return Err(Error::Unreadable { path, cause }),
            // Also when starting over: the path may be a mistake, and the file someone's data.
            Ok(bytes) => Some(
                serde_json::from_slice::<Contents<Box<RawValue>>>(&bytes)
                    .map_err(|_| bad("it is not a checkpoint; remove it, or name another file"))?,
            ),
        };
        // At once, or a run that stops before its first checkpoint would be resumed from the earlier run's.
        if found.is_some() && !resume {
            std::fs::remove_file(&path).map_err(Error::unwritable(&path))?;
        }
        let found = if resume { found } else { None };
        if found.as_ref().is_some_and(|found| found.leadkey_job != job) {
            return Err(bad("the command, its backend or the schema was different; leave out --resume to start over"));
        }
        let (found, written) = (found.map(|found| found.state), Mutex::new(Instant::now()));
        Ok(Self { path, job, found, written, is_written: false.into() })
    }

    pub(super) fn read<State: DeserializeOwned>(&self) -> Result<Option<State>> {
        let problem = "it is damaged; leave out --resume to start over";
        let state = self.found.as_ref().map(|state| serde_json::from_str(state.get())).transpose();
        state.map_err(|_| Error::BadCheckpoint { path: self.path.clone(), problem })
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.found.is_some() || self.is_written.load(Relaxed)
    }

    pub(super) fn is_due(&self) -> bool {
        self.written.lock().elapsed() >= INTERVAL
    }

    /// Replaces the file in one step. It holds keys of items, so only its owner may read it.
    pub(super) fn write(&self, state: &impl Serialize) -> Result<()> {
        let replace = || {
            let path = std::path::absolute(&self.path)?;
            let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            draft.write_all(&serde_json::to_vec(&Contents { leadkey_job: self.job.clone(), state })?)?;
            draft.as_file().sync_data()?;
            draft.persist(&path).map_err(io::Error::from)
        };
        replace().map_err(Error::unwritable(&self.path))?;
        *self.written.lock() = Instant::now();
        self.is_written.store(true, Relaxed);
        Ok(())
    }

    /// Gives whether the job had resumed from it.
    pub(super) fn remove(self) -> Result<bool> {
        match std::fs::remove_file(&self.path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::Unwritable { path: self.path, cause }),
            _ => Ok(self.found.is_some()),
        }
    }
}
