//! What the control table says that a sidecar may do, in a form that no call waits for.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use leadkey_error::{Error, Reason, Result};
use leadkey_store::Text;
use tokio::time::Instant;

/// The default restricts nothing.
#[derive(Clone, Default)]
pub struct Tenure {
    /// Where the sidecar's lease can be taken from it.
    pub pulse: Option<Arc<Pulse>>,
    /// For each of the schema's tables, or for none.
    pub erasures: Vec<Erasures>,
}

/// The tenants that were erased from a table, each with when that ended, in microseconds since 1970.
pub type Erasures = HashMap<Text, u64>;

/// The end of an erasure that is still running.
pub const ERASING: u64 = u64::MAX;

/// Tells a sidecar that it has been stalled, and so may have been evicted without knowing it.
pub struct Pulse {
    origin: Instant,
    /// In milliseconds since `origin`.
    trusted_until: AtomicU64,
    longest_stall: Duration,
}

impl Pulse {
    /// It starts out stopped.
    pub fn new(longest_stall: Duration) -> Self {
        Self { origin: Instant::now(), trusted_until: AtomicU64::new(0), longest_stall }
    }

    /// Called often by a running sidecar. After a stall it does nothing, and gives false.
    pub fn beat(&self) -> bool {
        let (now, extended) = (self.millis(Instant::now()), self.millis(Instant::now() + self.longest_stall));
        self.trusted_until.fetch_update(Relaxed, Relaxed, |until| (now < until).then_some(extended)).is_ok()
    }

    pub fn resume(&self) {
        self.trusted_until.store(self.millis(Instant::now() + self.longest_stall), Relaxed);
    }

    pub fn stop(&self) {
        self.trusted_until.store(0, Relaxed);
    }

    #[inline]
    pub fn is_trusted(&self, now: Instant) -> bool {
        self.millis(now) < self.trusted_until.load(Relaxed)
    }

    fn millis(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.origin).as_millis() as u64
    }
}

impl Tenure {
    pub fn is_held(&self) -> bool {
        self.check(Instant::now()).is_ok()
    }

    #[inline]
    pub(crate) fn check(&self, now: Instant) -> Result<()> {
        if self.pulse.as_ref().is_none_or(|pulse| pulse.is_trusted(now)) {
            return Ok(());
        }
        let error = Error::schema_pending("the sidecar was stalled or evicted, and is renewing its lease");
        Err(error.with_retry_after(Duration::from_millis(100)))
    }

    /// When the tenant's last erasure from the table ended.
    #[inline]
    pub(crate) fn erased_at(&self, table: usize, tenant: Option<&str>) -> Option<u64> {
        self.erasures.get(table).filter(|erasures| !erasures.is_empty())?.get(tenant?).copied()
    }

    /// Not `SCHEMA_PENDING`, since a retry that succeeded would bring the tenant's data back.
    pub(crate) fn check_write(&self, table: usize, tenant: Option<&str>) -> Result<()> {
        match self.erased_at(table, tenant) {
            Some(ERASING) => Err(Error::new(Reason::NotAllowed, "the tenant is being erased")),
            _ => Ok(()),
        }
    }
}
