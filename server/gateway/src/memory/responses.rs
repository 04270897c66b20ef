//! The limit on the memory of reads' responses, and the size to expect of a method's next one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leadkey_schema::Operation;
use tokio::sync::Semaphore;

use super::limiter::{LimiterConfig, MemoryLimiter};

pub(crate) const RESPONSE_BYTES: usize = 64 << 20;
pub(crate) const UNCOUNTED_RESPONSE_BYTES: usize = 64 << 10;
/// What is expected of a method that has yet to answer: a full page.
const UNTRIED_BYTES: usize = 4 << 20;
const TRIALS: usize = 8;

const RESPONSES: LimiterConfig = LimiterConfig {
    name: "large responses",
    gauge: "leadkey_response_bytes_in_flight",
    limits: ["responses", "tenant.responses"],
    uncounted_bytes: UNCOUNTED_RESPONSE_BYTES,
    // A read that waits holds nothing, and is among the calls in flight.
    places: 1 << 20,
};

pub struct ResponseMemory {
    pub(crate) limiter: Arc<MemoryLimiter>,
    /// Places for tenants' first reads of a method while the limit is reached, so that small ones need not wait for it.
    pub(crate) trials: Semaphore,
}

impl Default for ResponseMemory {
    fn default() -> Self {
        Self {
            limiter: Arc::new(MemoryLimiter::of(&RESPONSES, (RESPONSE_BYTES, RESPONSE_BYTES / 2))),
            trials: Semaphore::new(TRIALS),
        }
    }
}

/// The size to expect of a method's response, or zero where it is too small to count.
pub(crate) struct ExpectedSize(AtomicUsize);

impl ExpectedSize {
    pub fn of(operation: &Operation) -> Self {
        let is_one_item = matches!(operation, Operation::Get(step) if step.for_each.is_none());
        Self(AtomicUsize::new(if is_one_item { 0 } else { UNTRIED_BYTES }))
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Rises at once and falls slowly.
    pub fn learn(&self, bytes: usize) {
        let known = self.0.load(Relaxed);
        let next = if known == UNTRIED_BYTES { bytes } else { bytes.max(known - known / 8) };
        let next = if next > UNCOUNTED_RESPONSE_BYTES { next } else { 0 };
        if next != known {
            self.0.store(next, Relaxed);
        }
    }
}
