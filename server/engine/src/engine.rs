//! Opening and closing the engine, and the ways to its readers and its committing thread.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};

use arc_swap::ArcSwapOption;
use leadkey_store::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use crate::background::Background;
use crate::disk::Disk;
use crate::error::{At, closed};
use crate::simulation::Simulator;
use crate::stalls::Stalls;
use crate::view::View;
use crate::write::{Commit, Committer, Message, Turn, job};
use crate::{KeyMask, OpenError, PartitionReport, Settings};

const QUEUED_WRITES: usize = 8192;
/// Enough to keep a disk busy. Each is a thread, whose memory counts toward the bound.
const POOLED_READS: usize = 32;
const POOLED_FETCHES: usize = 4;

/// An open data directory. Clones share it, and dropping the last one closes it.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    /// Absent from the clones that the engine's own tasks hold, which must not keep it open.
    threads: Option<Arc<Threads>>,
}

pub(crate) struct Core {
    pub settings: Settings,
    /// The last commit; `None` once closed.
    pub view: ArcSwapOption<View>,
    pub committed: Notify,
    pub stalls: Stalls,
    /// Turns on the blocking pool, apart for reads and for writes that fetch ahead, so that neither starves the other.
    pub pooled_reads: Semaphore,
    pub pooled_fetches: Semaphore,
    pub simulator: Option<Simulator>,
    queue: SyncSender<Message>,
}

struct Threads {
    core: Arc<Core>,
    running: Mutex<(Option<Background>, Option<JoinHandle<()>>)>,
}

impl Engine {
    /// Opens the directory, and creates a database there if it has none. Blocks while the journal is replayed.
    pub fn open(path: impl AsRef<Path>, settings: Settings) -> std::result::Result<Self, OpenError> {
        let path = path.as_ref();
        settings.check()?;
        let disk = Disk::open(path, &settings)?;
        let view = View::load(&disk, &settings).map_err(|cause| OpenError::Unreadable { path: path.into(), cause });
        let view = Arc::new(view?);
        let (queue, messages) = mpsc::sync_channel(QUEUED_WRITES);
        let core = Arc::new(Core {
            view: ArcSwapOption::new(Some(view.clone())),
            committed: Notify::new(),
            stalls: Stalls::new(),
            pooled_reads: Semaphore::new(POOLED_READS),
            pooled_fetches: Semaphore::new(POOLED_FETCHES),
            simulator: settings.simulation.as_ref().map(Simulator::new),
            settings,
            queue,
        });
        let committer = Committer::new(core.clone(), disk, view);
        let committing = thread::Builder::new().name("leadkey-commit".into()).spawn(move || committer.run(&messages));
        let threads = Threads { core: core.clone(), running: Mutex::new((None, Some(committing.at(path)?))) };
        threads.running.lock().0 = Some(Background::start(Self { core: core.clone(), threads: None }, path).at(path)?);
        Ok(Self { core, threads: Some(Arc::new(threads)) })
    }

    /// Finishes the writes that are queued and releases the directory. Later calls are `Unavailable`.
    pub fn close(&self) {
        self.threads.iter().for_each(|threads| threads.stop());
    }

    /// Decides how the log and [`partitions`](Self::partitions) show hot keys.
    pub fn key_mask(&self) -> &KeyMask {
        &self.core.settings.key_mask
    }

    /// The partitions of every table and index, in order of name and hash.
    pub fn partitions(&self) -> Result<Vec<PartitionReport>> {
        let view = self.core.view()?;
        let mut reports: Vec<_> =
            view.catalog.tables().flat_map(|table| table.all_partitions()).flat_map(|each| each.report()).collect();
        reports.sort_by(|a, b| (&a.table, &a.index).cmp(&(&b.table, &b.index)));
        Ok(reports)
    }
}

impl Core {
    pub fn view(&self) -> Result<Arc<View>> {
        self.view.load_full().ok_or_else(closed)
    }

    /// Runs `run` on the committing thread, and answers once what it staged is durable.
    pub async fn commit<T: Send + 'static>(
        &self,
        turn: Turn,
        run: impl FnOnce(&mut Commit<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, reply) = job(run);
        self.queue.try_send(Message::Run(turn, job)).map_err(|error| match error {
            TrySendError::Full(_) => Error::Unavailable("too many writes are waiting for the disk".into()),
            TrySendError::Disconnected(_) => closed(),
        })?;
        reply.await.unwrap_or_else(|_| Err(Error::Unknown("the embedded engine dropped the write".into())))
    }
}

/// Runs work that may wait for the disk away from the threads that serve calls.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(format!("a read did not finish: {error}")))?
}

impl Threads {
    fn stop(&self) {
        let (background, committing) = &mut *self.running.lock();
        drop(background.take());
        if let Some(committing) = committing.take() {
            if self.core.queue.send(Message::Close).is_err() | committing.join().is_err() {
                tracing::error!("the committing thread had stopped");
            }
            self.core.simulator.iter().for_each(Simulator::forget_the_past);
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_write_that_panics_stages_nothing_and_later_writes_go_on() {
        let folder = tempfile::tempdir().unwrap();
        let Engine { core, threads: _open } = Engine::open(folder.path(), Settings::default()).unwrap();
        let write = async |key: &'static str, panics: bool| {
            let stage = move |commit: &mut Commit<'_>| {
                commit.set(key.into(), Some("row".into()));
                assert!(!panics);
                Ok(())
            };
            core.commit(Turn::Next, stage).await.is_ok()
        };
        assert_eq!([write("lost", true).await, write("kept", false).await], [false, true]);
        assert_eq!(
            ["lost", "kept"].map(|key| core.view().unwrap().get(key.as_bytes()).unwrap().is_some()),
            [false, true]
        );
    }
}
