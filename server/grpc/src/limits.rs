//! What keeps a server's memory bounded, and the counting that enforces it.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use leadkey_error::{Error, Reason};
use serde::Deserialize;

const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The `[limits]` section.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub message_bytes: NonZeroUsize,
    pub connections: NonZeroUsize,
    pub calls_in_flight: NonZeroUsize,
    pub bytes_in_flight: NonZeroUsize,
    pub streams: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            // DynamoDB's largest transaction.
            message_bytes: limit(4 << 20),
            connections: limit(4096),
            calls_in_flight: limit(4096),
            bytes_in_flight: limit(64 << 20),
            streams: limit(4096),
        }
    }
}

pub(crate) fn overloaded(limit: &'static str) -> Error {
    let error = Error::new(Reason::Overloaded, format!("the server is at its limit (limits.{limit})"));
    error.with_metadata("limit", limit).with_retry_after(RETRY_AFTER)
}

/// How much of something is in use.
#[derive(Default)]
pub(crate) struct Count(Arc<AtomicUsize>);

/// Part of a [`Count`], given back when dropped.
pub(crate) struct CountGuard {
    count: Arc<AtomicUsize>,
    held: usize,
}

impl Count {
    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn take_one(&self, limit: usize) -> Option<CountGuard> {
        let mut guard = self.guard();
        guard.grow_to(1, limit).then_some(guard)
    }

    pub(crate) fn guard(&self) -> CountGuard {
        CountGuard { count: self.0.clone(), held: 0 }
    }
}

impl CountGuard {
    /// Whether the count is still within its limit. A lone guard always is, so that no request is too large to wait
    /// for.
    pub(crate) fn grow_to(&mut self, amount: usize, limit: usize) -> bool {
        let more = amount - std::mem::replace(&mut self.held, amount);
        self.count.fetch_add(more, Relaxed) + more <= limit.max(amount)
    }
}

impl Drop for CountGuard {
    fn drop(&mut self) {
        if self.held > 0 {
            self.count.fetch_sub(self.held, Relaxed);
        }
    }
}
