//! Bounds the bytes of large values, or of responses, that calls hold at once: those of all tenants, and each tenant's.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use leadkey_large::Settings;
use leadkey_store::{Text, limits};
use metrics::gauge;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Reason, Result};

/// A call that holds no more than an item could is bounded as any other.
pub const UNCOUNTED_BYTES: usize = limits::ITEM_BYTES;
/// The most requests that wait for room, each with the start of its message in the transport's buffers.
pub const WAITING_REQUESTS: u32 = 64;

/// A full request and a full response.
const CALL_MB: usize = 128;
/// In the line, a request that is still arriving stands for this many calls.
const PLACES_OF_A_REQUEST: u32 = 8;
const PLACES: usize = (WAITING_REQUESTS * PLACES_OF_A_REQUEST) as usize;
/// The longest call. A response that is still unread after this takes room from its own tenant alone, so that a few
/// stalled readers cannot stop everyone's large values.
const SHARED_TIME: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_millis(250);
const KB: usize = 1024;

/// What a room is for.
pub(crate) struct Contents {
    pub name: &'static str,
    pub gauge: &'static str,
    /// The names of the limit on all tenants, and of that on each.
    pub limits: [&'static str; 2],
    pub uncounted_bytes: usize,
    /// In the line of all tenants. Each has half as many.
    pub places: usize,
}

const LARGE_VALUES: Contents = Contents {
    name: "large values",
    gauge: "leadkey_large_bytes_in_flight",
    limits: ["large.in_flight_mb", "large.tenant_in_flight_mb"],
    uncounted_bytes: UNCOUNTED_BYTES,
    places: PLACES,
};

pub struct Room {
    contents: &'static Contents,
    all: Arc<Lane>,
    tenant_bytes: usize,
    /// Only those with a call that holds or awaits room.
    tenants: parking_lot::Mutex<HashMap<Text, Arc<Lane>>>,
}

/// Kilobytes, given out in order of arrival, and places in the line for them.
struct Lane {
    setting: &'static str,
    free: Arc<Semaphore>,
    places: Semaphore,
}

/// The room that one call holds, until this is dropped.
pub struct Share {
    room: Arc<Room>,
    tenant: Text,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    bytes: usize,
    counted_kb: usize,
    lane: Option<Arc<Lane>>,
    permits: Vec<OwnedSemaphorePermit>,
    /// Each holds room in the lane of all tenants.
    holders: Vec<AbortOnDropHandle<()>>,
}

impl Default for Room {
    fn default() -> Self {
        Self::new(&Settings::default())
    }
}

impl Room {
    pub fn new(settings: &Settings) -> Self {
        Self::of(&LARGE_VALUES, settings.bytes_in_flight())
    }

    pub(crate) fn of(contents: &'static Contents, (bytes, tenant_bytes): (usize, usize)) -> Self {
        let all = Lane::new(contents.limits[0], bytes, contents.places);
        Self { contents, all, tenant_bytes, tenants: Default::default() }
    }

    pub(crate) fn share(self: &Arc<Self>, tenant: Option<&str>) -> Arc<Share> {
        Arc::new(Share { room: self.clone(), tenant: tenant.unwrap_or_default().into(), held: Mutex::default() })
    }

    fn lane(&self, tenant: &Text) -> Arc<Lane> {
        let new = || Lane::new(self.contents.limits[1], self.tenant_bytes, self.contents.places / 2);
        self.tenants.lock().entry(tenant.clone()).or_insert_with(new).clone()
    }
}

impl Lane {
    fn new(setting: &'static str, bytes: usize, places: usize) -> Arc<Self> {
        Arc::new(Self { setting, free: Arc::new(Semaphore::new(bytes / KB)), places: Semaphore::new(places) })
    }

    fn full(&self, contents: &Contents) -> Error {
        let message = format!("too many {} are in flight ({})", contents.name, self.setting);
        Error::new(Reason::Overloaded, message).with_metadata("limit", self.setting).with_retry_after(RETRY_AFTER)
    }
}

impl Share {
    /// Makes room for what is about to be opened or read.
    pub(crate) async fn grow(&self, bytes: usize, deadline: Instant) -> Result<()> {
        self.take(bytes, 1, deadline).await
    }

    /// Makes room for a request that is arriving.
    pub(crate) async fn admit(&self, bytes: usize, deadline: Instant) -> Result<()> {
        self.take(bytes, PLACES_OF_A_REQUEST, deadline).await
    }

    async fn take(&self, bytes: usize, places: u32, deadline: Instant) -> Result<()> {
        let (mut held, contents) = (self.held.lock().await, self.room.contents);
        let total = held.bytes + bytes;
        if total > CALL_MB << 20 {
            return Err(Error::new(Reason::BadRequest, format!("the call's large values would pass {CALL_MB} MB")));
        }
        // A call that is larger than its tenant's share takes all of it, so that none is too large to wait for.
        let more_kb = total.min(self.room.tenant_bytes).div_ceil(KB) - held.counted_kb;
        if total > contents.uncounted_bytes && more_kb > 0 {
            let lanes = [held.lane.get_or_insert_with(|| self.room.lane(&self.tenant)).clone(), self.room.all.clone()];
            let (mut permits, mut line) = (Vec::new(), Vec::new());
            for lane in &lanes {
                if let Ok(permit) = lane.free.clone().try_acquire_many_owned(more_kb as u32) {
                    permits.push(permit);
                    continue;
                }
                // Calls that held room and waited for more could wait for each other.
                if held.counted_kb > 0 {
                    return Err(lane.full(contents));
                }
                for lane in &lanes[line.len()..] {
                    line.push(lane.places.try_acquire_many(places).map_err(|_| lane.full(contents))?);
                }
                let permit = timeout_at(deadline, lane.free.clone().acquire_many_owned(more_kb as u32)).await;
                permits.push(permit.ok().and_then(std::result::Result::ok).ok_or_else(|| lane.full(contents))?);
            }
            let shared = permits.pop();
            held.holders.push(AbortOnDropHandle::new(tokio::spawn(async move {
                sleep(SHARED_TIME).await;
                drop(shared);
            })));
            held.permits.extend(permits);
            held.counted_kb += more_kb;
            gauge!(contents.gauge).increment((more_kb * KB) as f64);
        }
        held.bytes = total;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let Held { counted_kb, lane: Some(lane), permits, .. } = std::mem::take(self.held.get_mut()) else { return };
        gauge!(self.room.contents.gauge).decrement((counted_kb * KB) as f64);
        drop((permits, lane));
        let mut tenants = self.room.tenants.lock();
        if tenants.get(&self.tenant).is_some_and(|lane| Arc::strong_count(lane) == 1) {
            tenants.remove(&self.tenant);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    async fn take(room: &Arc<Room>, tenant: &str, bytes: usize) -> Result<Arc<Share>> {
        let share = room.share(Some(tenant));
        share.grow(bytes, Instant::now() + Duration::from_secs(10)).await.map(|()| share)
    }

    #[tokio::test(start_paused = true)]
    async fn responses_that_are_never_read_hold_up_only_their_own_tenants_in_the_end() -> Result<()> {
        let room = Arc::new(Room::default());
        let stalled = [take(&room, "a", 64 * MB).await?, take(&room, "b", 100 * MB).await?];
        assert!(take(&room, "c", MB).await.is_err_and(|error| error.message().contains("large.in_flight_mb")));
        sleep(SHARED_TIME).await;
        take(&room, "c", 64 * MB).await?;
        assert!(take(&room, "a", MB).await.is_err_and(|error| error.message().contains("tenant_in_flight_mb")));
        drop(stalled);
        assert!(room.tenants.lock().is_empty());
        take(&room, "a", MB).await.map(drop)
    }
}
