//! The one thread that writes. It runs what is queued, syncs once for all of it, and only then replies.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use leadkey_store::{Error, Result};
use tokio::sync::oneshot;

use super::Commit;
use super::reply::{Reply, deliver};
use crate::disk::Disk;
use crate::engine::Core;
use crate::error::storage_failure;
use crate::view::View;

/// A group is closed at this size, which bounds its memory and how long its first write waits.
pub const GROUP_BYTES: usize = 1 << 20;
const GROUP_JOBS: usize = 1024;
const TICK: Duration = Duration::from_secs(1);

pub enum Message {
    Run(Turn, Job),
    Close,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// Joins the group that is forming.
    Next,
    /// Starts a group, so that the commit's view shows everything before it.
    First,
    /// Runs on a full disk too, because it frees space.
    Reclaiming,
}

/// Is given the commit, or the reason that there can be none.
type Job = Box<dyn FnOnce(Result<&mut Commit<'_>>) -> Reply + Send>;

pub fn job<T: Send + 'static>(
    run: impl FnOnce(&mut Commit<'_>) -> Result<T> + Send + 'static,
) -> (Job, oneshot::Receiver<Result<T>>) {
    let (sender, receiver) = oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    let job: Job = Box::new(|commit| {
        let outcome = commit.and_then(run);
        // Even a refusal waits, since it may rest on an earlier write of the group that is not yet durable.
        Reply { runtime, send: Box::new(|durable| drop(sender.send(durable.clone().and(outcome)))) }
    });
    (job, receiver)
}

pub struct Committer {
    core: Arc<Core>,
    disk: Disk,
    view: Arc<View>,
    /// Once a write to disk has failed, nothing is known of the journal's end until it is read again.
    broken: Option<Error>,
    commit_seconds: metrics::Histogram,
}

impl Committer {
    pub fn new(core: Arc<Core>, disk: Disk, view: Arc<View>) -> Self {
        Self { core, disk, view, broken: None, commit_seconds: metrics::histogram!("leadkey_engine_commit_seconds") }
    }

    pub fn run(mut self, queue: &Receiver<Message>) {
        let (mut next, mut ticked) = (None, Instant::now());
        loop {
            match next.take().map_or_else(|| queue.recv_timeout(TICK), Ok) {
                Ok(Message::Run(turn, job)) => next = self.commit_group(turn, job, queue),
                Ok(Message::Close) | Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                self.tick();
            }
        }
        self.disk.sync_witness();
    }

    /// Gives back the message that ended the group, if one did.
    fn commit_group(&mut self, turn: Turn, first: Job, queue: &Receiver<Message>) -> Option<Message> {
        if let Err(error) = self.check_writable(turn) {
            deliver(vec![first(Err(error))], &Ok(()));
            return None;
        }
        let core = self.core.clone();
        let mut commit = Commit::over(self.view.clone(), &core.settings);
        let mut replies = Vec::new();
        let stage = || {
            replies.push(first(Ok(&mut commit)));
            while turn != Turn::Reclaiming && commit.staged_bytes() < GROUP_BYTES && replies.len() < GROUP_JOBS {
                match queue.try_recv().ok()? {
                    Message::Run(Turn::Next, job) => replies.push(job(Ok(&mut commit))),
                    other => return Some(other),
                }
            }
            None
        };
        // A write that panics may have staged half of itself, so its group goes with it. Other groups go on.
        let Ok(ended_by) = core.stalls.watch(|| catch_unwind(AssertUnwindSafe(stage))) else {
            deliver(replies, &Err(Error::Unavailable("a write in the same commit panicked".into())));
            return None;
        };
        let started = Instant::now();
        let durable = match commit.finish(&mut self.disk) {
            Ok(view) => {
                self.publish(view);
                Ok(())
            }
            Err(error) => Err(Error::Unknown(self.stop_writing(error).to_string())),
        };
        self.commit_seconds.record(started.elapsed());
        deliver(replies, &durable);
        ended_by
    }

    fn check_writable(&mut self, turn: Turn) -> Result<()> {
        self.broken.clone().map_or(Ok(()), Err)?;
        if turn != Turn::Reclaiming {
            self.disk.check_free_space()?;
        }
        self.disk.make_room().map_err(|error| self.stop_writing(error))
    }

    fn stop_writing(&mut self, cause: fjall::Error) -> Error {
        let error = Error::Failed(format!(
            "{}. Reads go on; writes need the cause fixed and a restart",
            storage_failure(cause)
        ));
        tracing::error!(%error, "the embedded engine has stopped writing");
        self.broken.insert(error).clone()
    }

    fn publish(&mut self, view: View) {
        let changed = view.head.commit != self.view.head.commit;
        self.view = Arc::new(view);
        self.core.view.store(Some(self.view.clone()));
        if changed {
            self.core.committed.notify_waiters();
        }
    }

    fn tick(&mut self) {
        self.disk.sync_witness();
        let writable = self.broken.is_none() && self.disk.check_free_space().is_ok();
        metrics::gauge!("leadkey_engine_writable").set(u8::from(writable));
        metrics::gauge!("leadkey_engine_disk_bytes").set(self.disk.database.disk_space().unwrap_or_default() as f64);
        if self.broken.is_none() {
            // An old snapshot would keep the files and buffers that compaction has since replaced.
            self.publish(View::of(&self.disk, self.view.head, self.view.catalog.clone()));
        }
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.core.view.store(None);
        self.core.committed.notify_waiters();
    }
}
