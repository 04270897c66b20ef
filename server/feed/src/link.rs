//! What sidecars need of each other to share a table's two readers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use leadkey_auth::Sealer;
use leadkey_store::{FeedPosition, ItemChange, limits};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

const LEASE: Duration = Duration::from_secs(3);
const RENEWAL: Duration = Duration::from_secs(1);
const RELEASE_TIME: Duration = Duration::from_millis(500);

/// Each call is one attempt that ends in a few seconds. An error says why the link is down.
#[async_trait]
pub trait FeedLink: Send + Sync + 'static {
    /// Takes or renews a lease, unless another holder has it.
    async fn hold(&self, lease: &str, holder: u64, time: Duration) -> Result<bool, String>;

    async fn release(&self, lease: &str, holder: u64) -> Result<(), String>;

    async fn publish(&self, table: &str, message: &str) -> Result<(), String>;

    /// What is published from now on, in order. Any of it may be lost.
    async fn subscribe(&self, table: &str) -> Result<BoxStream<'static, String>, String>;
}

/// The right to be one of a table's readers. A reader too many is throttled and does no other harm, so nothing
/// depends on two holders never overlapping.
pub(super) struct Lease {
    link: Arc<dyn FeedLink>,
    tasks: TaskTracker,
    name: String,
    holder: u64,
    /// The last renewal got no answer.
    pub unreachable: AtomicBool,
}

impl Lease {
    /// Asks every `pause` until the lease is free.
    pub async fn take(
        link: &Arc<dyn FeedLink>,
        tasks: &TaskTracker,
        name: String,
        pause: Duration,
    ) -> Result<Self, String> {
        let holder = fastrand::u64(..);
        while !link.hold(&name, holder, LEASE).await? {
            sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        }
        Ok(Self { link: link.clone(), tasks: tasks.clone(), name, holder, unreachable: false.into() })
    }

    /// Renews it, and returns once another has it. While the link is down nobody can take it, so it is kept.
    pub async fn lost(&self) {
        loop {
            sleep(RENEWAL).await;
            let held = self.link.hold(&self.name, self.holder, LEASE).await;
            self.unreachable.store(held.is_err(), Relaxed);
            if held == Ok(false) {
                return;
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (link, name, holder) = (self.link.clone(), std::mem::take(&mut self.name), self.holder);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let release = async move { drop(timeout(RELEASE_TIME, link.release(&name, holder)).await) };
            self.tasks.spawn_on(release, &runtime);
        }
    }
}

/// Every change between two positions. A sidecar whose own position does not include `from` has missed some.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch<Changes = Vec<ItemChange>> {
    pub from: FeedPosition,
    pub changes: Changes,
    pub to: FeedPosition,
    pub current: bool,
}

impl Batch {
    /// Messages of about a megabyte at most. They hold items, so only sidecars may read or make them.
    pub fn seal(&self, sealer: &Sealer, table: &str) -> Vec<String> {
        let (mut messages, mut from, mut rest) = (Vec::new(), self.from.clone(), &self.changes[..]);
        loop {
            let (mut to, changes);
            (changes, rest) = rest.split_at(message_length(rest));
            to = from.clone();
            changes.iter().for_each(|change| to.pass(change.mark));
            if rest.is_empty() {
                to = self.to.clone();
            }
            let part = Batch { from, changes, to, current: self.current && rest.is_empty() };
            messages.push(sealer.seal(&context(table), &serde_json::to_vec(&part).unwrap_or_default()));
            if rest.is_empty() {
                return messages;
            }
            from = part.to;
        }
    }

    pub fn open(sealer: &Sealer, table: &str, message: &str) -> Option<Self> {
        serde_json::from_slice(&sealer.open(&context(table), message)?).ok()
    }
}

/// How many of the first changes make a message.
fn message_length(changes: &[ItemChange]) -> usize {
    let mut bytes = 0;
    let has_room = |change: &&ItemChange| {
        let had_room = bytes < limits::PAGE_BYTES / 2;
        bytes += change.size();
        had_room
    };
    changes.iter().take_while(has_room).count()
}

fn context(table: &str) -> Vec<u8> {
    format!("changes to {table}").into_bytes()
}
