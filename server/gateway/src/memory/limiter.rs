//! Bounds the bytes of large values, or of responses, that calls hold at once: those of all tenants, and each tenant's.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use leadkey_blobs::Settings;
use leadkey_error::{Error, Reason, Result};
use leadkey_store::{Text, limits};
use metrics::gauge;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

/// A call that holds no more than an item could is bounded as any other.
pub const UNCOUNTED_BYTES: usize = limits::ITEM_BYTES;
/// The most requests that wait for memory, each with the start of its message in the transport's buffers.
pub const WAITING_REQUESTS: u32 = 64;

/// A full request and a full response.
const CALL_MB: usize = 128;
/// In the queue, a request that is still arriving stands for this many calls.
const PLACES_OF_A_REQUEST: u32 = 8;
const PLACES: usize = (WAITING_REQUESTS * PLACES_OF_A_REQUEST) as usize;
/// The longest call. A response that is still unread after this takes memory from its own tenant alone, so that a few
/// stalled readers cannot stop everyone's large values.
const SHARED_TIME: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_millis(250);
const KB: usize = 1024;

/// What a limiter counts, and how it is named in errors and metrics.
pub(crate) struct LimiterConfig {
    pub name: &'static str,
    pub gauge: &'static str,
    /// The names of the limit on all tenants, and of that on each.
    pub limits: [&'static str; 2],
    pub uncounted_bytes: usize,
    /// In the queue of all tenants. Each has half as many.
    pub places: usize,
}

const LARGE_VALUES: LimiterConfig = LimiterConfig {
    name: "large values",
    gauge: "leadkey_large_bytes_in_flight",
    limits: ["large.in_flight_mb", "large.tenant_in_flight_mb"],
    uncounted_bytes: UNCOUNTED_BYTES,
    places: PLACES,
};

pub struct MemoryLimiter {
    config: &'static LimiterConfig,
    all: Arc<Pool>,
    tenant_bytes: usize,
    /// Only those with a call that holds or awaits memory.
    tenants: parking_lot::Mutex<HashMap<Text, Arc<Pool>>>,
}

/// Kilobytes, given out in order of arrival, and places in the queue for them.
struct Pool {
    setting: &'static str,
    free: Arc<Semaphore>,
    places: Semaphore,
}

/// The memory that one call holds, until this is dropped.
pub struct Reservation {
    limiter: Arc<MemoryLimiter>,
    tenant: Text,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    bytes: usize,
    counted_kb: usize,
    pool: Option<Arc<Pool>>,
    permits: Vec<OwnedSemaphorePermit>,
    /// Each holds memory in the pool of all tenants.
    holders: Vec<AbortOnDropHandle<()>>,
}

impl Default for MemoryLimiter {
    fn default() -> Self {
        Self::new(&Settings::default())
    }
}

impl MemoryLimiter {
    pub fn new(settings: &Settings) -> Self {
        Self::of(&LARGE_VALUES, settings.bytes_in_flight())
    }

    pub(crate) fn of(config: &'static LimiterConfig, (bytes, tenant_bytes): (usize, usize)) -> Self {
        let all = Pool::new(config.limits[0], bytes, config.places);
        Self { config, all, tenant_bytes, tenants: Default::default() }
    }

    pub(crate) fn reservation(self: &Arc<Self>, tenant: Option<&str>) -> Arc<Reservation> {
        Arc::new(Reservation {
            limiter: self.clone(),
            tenant: tenant.unwrap_or_default().into(),
            held: Mutex::default(),
        })
    }

    fn pool(&self, tenant: &Text) -> Arc<Pool> {
        let new = || Pool::new(self.config.limits[1], self.tenant_bytes, self.config.places / 2);
        self.tenants.lock().entry(tenant.clone()).or_insert_with(new).clone()
    }
}

impl Pool {
    fn new(setting: &'static str, bytes: usize, places: usize) -> Arc<Self> {
        Arc::new(Self { setting, free: Arc::new(Semaphore::new(bytes / KB)), places: Semaphore::new(places) })
    }

    fn full(&self, config: &LimiterConfig) -> Error {
        let message = format!("too many {} are in flight ({})", config.name, self.setting);
        Error::new(Reason::Overloaded, message).with_metadata("limit", self.setting).with_retry_after(RETRY_AFTER)
    }
}

impl Reservation {
    /// Reserves memory for what is about to be opened or read.
    pub(crate) async fn grow(&self, bytes: usize, deadline: Instant) -> Result<()> {
        self.take(bytes, 1, deadline).await
    }

    /// Reserves memory for a request that is arriving.
    pub(crate) async fn admit(&self, bytes: usize, deadline: Instant) -> Result<()> {
        self.take(bytes, PLACES_OF_A_REQUEST, deadline).await
    }

    async fn take(&self, bytes: usize, places: u32, deadline: Instant) -> Result<()> {
        let (mut held, config) = (self.held.lock().await, self.limiter.config);
        let total = held.bytes + bytes;
        if total > CALL_MB << 20 {
            return Err(Error::new(Reason::BadRequest, format!("the call's large values would pass {CALL_MB} MB")));
        }
        // A call that is larger than its tenant's limit takes all of it, so that none is too large to wait for.
        let more_kb = total.min(self.limiter.tenant_bytes).div_ceil(KB) - held.counted_kb;
        if total > config.uncounted_bytes && more_kb > 0 {
            let pools =
                [held.pool.get_or_insert_with(|| self.limiter.pool(&self.tenant)).clone(), self.limiter.all.clone()];
            let (mut permits, mut queue) = (Vec::new(), Vec::new());
            for pool in &pools {
                if let Ok(permit) = pool.free.clone().try_acquire_many_owned(more_kb as u32) {
                    permits.push(permit);
                    continue;
                }
                // Calls that held memory and waited for more could wait for each other.
                if held.counted_kb > 0 {
                    return Err(pool.full(config));
                }
                for pool in &pools[queue.len()..] {
                    queue.push(pool.places.try_acquire_many(places).map_err(|_| pool.full(config))?);
                }
                let permit = timeout_at(deadline, pool.free.clone().acquire_many_owned(more_kb as u32)).await;
                permits.push(permit.ok().and_then(std::result::Result::ok).ok_or_else(|| pool.full(config))?);
            }
            let shared = permits.pop();
            held.holders.push(AbortOnDropHandle::new(tokio::spawn(async move {
                sleep(SHARED_TIME).await;
                drop(shared);
            })));
            held.permits.extend(permits);
            held.counted_kb += more_kb;
            gauge!(config.gauge).increment((more_kb * KB) as f64);
        }
        held.bytes = total;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Held { counted_kb, pool: Some(pool), permits, .. } = std::mem::take(self.held.get_mut()) else { return };
        gauge!(self.limiter.config.gauge).decrement((counted_kb * KB) as f64);
        drop((permits, pool));
        let mut tenants = self.limiter.tenants.lock();
        if tenants.get(&self.tenant).is_some_and(|pool| Arc::strong_count(pool) == 1) {
            tenants.remove(&self.tenant);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    async fn take(limiter: &Arc<MemoryLimiter>, tenant: &str, bytes: usize) -> Result<Arc<Reservation>> {
        let reservation = limiter.reservation(Some(tenant));
        reservation.grow(bytes, Instant::now() + Duration::from_secs(10)).await.map(|()| reservation)
    }

    #[tokio::test(start_paused = true)]
    async fn responses_that_are_never_read_hold_up_only_their_own_tenants_in_the_end() -> Result<()> {
        let limiter = Arc::new(MemoryLimiter::default());
        let stalled = [take(&limiter, "a", 64 * MB).await?, take(&limiter, "b", 100 * MB).await?];
        assert!(take(&limiter, "c", MB).await.is_err_and(|error| error.message().contains("large.in_flight_mb")));
        sleep(SHARED_TIME).await;
        take(&limiter, "c", 64 * MB).await?;
        assert!(take(&limiter, "a", MB).await.is_err_and(|error| error.message().contains("tenant_in_flight_mb")));
        drop(stalled);
        assert!(limiter.tenants.lock().is_empty());
        take(&limiter, "a", MB).await.map(drop)
    }
}
