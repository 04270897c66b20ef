//! Attempts on the store: each is metered, and repeated only where that is safe and time remains.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use leadkey_budget::Partition;
use leadkey_error::{Error, Reason};
use leadkey_store::clock::since_1970;
use leadkey_store::{Capacity, Error as StoreError, Metered};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Handle;
use crate::context::Context;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// Retrying adds to the load that caused the trouble, so few.
const ATTEMPTS_IN_TROUBLE: u32 = 4;
/// A conflict means that another writer made progress, so many.
pub(crate) const ATTEMPTS_IN_CONFLICT: u32 = 40;

/// Whether a request may be sent again when its outcome is unknown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resend {
    /// A read, which is also given up at the deadline.
    Freely,
    /// A transaction, which its token makes safe.
    WithToken,
    Never,
}

impl Handle<'_> {
    pub(super) async fn attempt<T, F>(
        &self,
        resend: Resend,
        partitions: impl Fn() -> Vec<Partition>,
        send: impl Fn() -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<Metered<T>, StoreError>>,
    {
        let (hot_keys, mut in_doubt) = (&self.context.services.parts.budgets.hot_keys, None);
        for attempt in 1.. {
            let answer = match resend {
                Resend::Freely => {
                    timeout_at(self.context.deadline, send()).await.unwrap_or_else(|_| Err(out_of_time()))
                }
                _ => send().await,
            };
            let error = match answer {
                Ok(Metered { value, capacity }) => {
                    self.charge(&capacity);
                    hot_keys.served(capacity.read_units() + capacity.write_units(), &partitions);
                    return Ok(value);
                }
                Err(error) => error,
            };
            let (why, attempts) = match &error {
                StoreError::Conflict => ("conflict", ATTEMPTS_IN_CONFLICT),
                StoreError::Throttled { .. } => ("throttled", ATTEMPTS_IN_TROUBLE),
                StoreError::Unavailable(_) => ("unavailable", ATTEMPTS_IN_TROUBLE),
                StoreError::Unknown(_) if resend != Resend::Never => ("no_answer", ATTEMPTS_IN_TROUBLE),
                _ => ("", 0),
            };
            if matches!(error, StoreError::Throttled { .. }) {
                hot_keys.throttled(partitions());
            }
            if matches!(error, StoreError::Conflict | StoreError::Unknown(_)) {
                self.ticket.charge_unreported();
            }
            if matches!(error, StoreError::Unknown(_)) && resend != Resend::Freely {
                in_doubt = Some(error.clone());
            }
            if attempt >= attempts || !self.pause(attempt).await {
                // The earlier attempt may still land, whatever a later one says.
                return Err(in_doubt.unwrap_or(error));
            }
            self.context.route().record_retry(why);
        }
        Err(out_of_time())
    }

    /// Waits a random, growing while. False, at once, if that would pass the deadline.
    pub async fn pause(&self, attempt: u32) -> bool {
        let longest = FIRST_PAUSE.saturating_mul(1 << attempt.min(16)).min(LONGEST_PAUSE);
        let until = Instant::now() + longest.mul_f64(fastrand::f64());
        let in_time = until < self.context.deadline;
        if in_time {
            sleep_until(until).await;
        }
        in_time
    }

    pub(super) fn charge(&self, deployed: &Capacity) {
        let mut logical = Capacity::default();
        for charge in deployed.charges() {
            let table = self.context.services.parts.tables.logical(&charge.table);
            logical.add(table, charge.index.as_deref(), charge.read_units, charge.write_units);
        }
        self.ticket.charge(&logical);
    }

    /// What the caller is told of a failure that applied nothing. The backend's own words go to the log.
    pub fn refusal(&self, error: StoreError) -> Error {
        let soon = |reason, message: &str| Error::new(reason, message).with_retry_after(LONGEST_PAUSE);
        match &error {
            StoreError::Invalid(problem) => return Error::new(Reason::BadRequest, problem),
            StoreError::Conflict | StoreError::ConditionFailed(_) => {
                return soon(Reason::Conflict, "other writers kept changing the same items");
            }
            StoreError::Throttled { reason } => {
                metrics::counter!("leadkey_throttled_total", "method" => self.context.method().name.to_string(), "reason" => reason.to_string()).increment(1);
                return soon(Reason::Throttled, &format!("the backend throttled the call: {reason}"))
                    .with_metadata("throttling_reason", reason.as_str());
            }
            _ => log_failure(self.context, &error),
        }
        match error {
            StoreError::NoSuchTable(_) => Error::new(
                Reason::BackendUnavailable,
                "a table that the method needs does not exist; the sidecar's log names it",
            ),
            StoreError::Failed(_) => {
                Error::new(Reason::BackendUnavailable, "the backend refused the call; the sidecar's log says why")
            }
            _ => soon(Reason::BackendUnavailable, "the backend did not answer in time"),
        }
    }
}

/// At most ten lines a second, since an outage fails every call.
pub(crate) fn log_failure(context: &Context, error: &dyn std::fmt::Display) {
    static LAST_TENTH: AtomicU64 = AtomicU64::new(0);
    let tenth = since_1970().as_millis() as u64 / 100;
    if LAST_TENTH.swap(tenth, Ordering::Relaxed) != tenth {
        tracing::warn!(method = context.method().name.as_str(), %error, "the backend failed");
    }
}

pub(crate) fn out_of_time() -> StoreError {
    StoreError::Unknown("the call's deadline passed".into())
}
