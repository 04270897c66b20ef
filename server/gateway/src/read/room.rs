//! The memory that reads' responses hold, from before their items are read until the transport has sent them.
//!
//! A read waits for as much room as its method's responses have lately taken, or as its tenant's have if that is less.
//! One that proves far larger cannot wait, since it already has its memory, so it is refused unless there is room.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leadkey_schema::Operation;
use leadkey_store::capacity::READ_UNIT_BYTES;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::Result;
use crate::handle::Handle;
use crate::large::{Contents, Room, Share};
use crate::permit::Permit;

const BYTES: usize = 64 << 20;
const UNCOUNTED_BYTES: usize = 64 << 10;
/// A response of about one item may wait with its memory.
const MAY_WAIT_BYTES: usize = 512 << 10;
/// What is expected of a method that has yet to answer: a full page.
const UNTRIED_BYTES: usize = 4 << 20;
const TRIALS: usize = 8;
/// What one unit reads, eventually consistently.
const MOST_BYTES_A_UNIT: f64 = 2.0 * READ_UNIT_BYTES as f64;

const RESPONSES: Contents = Contents {
    name: "large responses",
    gauge: "leadkey_response_bytes_in_flight",
    limits: ["responses", "tenant.responses"],
    uncounted_bytes: UNCOUNTED_BYTES,
    // A read that waits holds nothing, and is among the calls in flight.
    places: 1 << 20,
};

pub struct ResponseRoom {
    room: Arc<Room>,
    /// Places for tenants' first reads of a method while the room is full, so that small ones need not wait for it.
    trials: Semaphore,
}

impl Default for ResponseRoom {
    fn default() -> Self {
        Self { room: Arc::new(Room::of(&RESPONSES, (BYTES, BYTES / 2))), trials: Semaphore::new(TRIALS) }
    }
}

/// The size to expect of a method's response, or zero where it is too small to count.
pub(crate) struct Expected(AtomicUsize);

impl Expected {
    pub fn of(operation: &Operation) -> Self {
        let is_one_item = matches!(operation, Operation::Get(step) if step.for_each.is_none());
        Self(AtomicUsize::new(if is_one_item { 0 } else { UNTRIED_BYTES }))
    }

    /// Rises at once and falls slowly.
    fn learn(&self, bytes: usize) {
        let known = self.0.load(Relaxed);
        let next = if known == UNTRIED_BYTES { bytes } else { bytes.max(known - known / 8) };
        let next = if next > UNCOUNTED_BYTES { next } else { 0 };
        if next != known {
            self.0.store(next, Relaxed);
        }
    }
}

#[derive(Default)]
pub(super) struct Reservation<'a> {
    share: Option<Arc<Share>>,
    bytes: usize,
    trial: Option<SemaphorePermit<'a>>,
}

impl<'a> Reservation<'a> {
    pub async fn take(handle: &Handle<'a>) -> Result<Self> {
        let (permit, units) = (handle.permit, handle.usual_read_units());
        let of_tenant = units.map_or(usize::MAX, |units| (units * MOST_BYTES_A_UNIT) as usize);
        let (mut reservation, expected) =
            (Self::default(), permit.route().response_bytes.0.load(Relaxed).min(of_tenant));
        if expected > UNCOUNTED_BYTES {
            // Boxed, so that other calls do not carry its state.
            Box::pin(reservation.wait(permit, expected, units.is_none())).await?;
        }
        Ok(reservation)
    }

    async fn wait(&mut self, permit: &'a Permit, bytes: usize, is_first: bool) -> Result<()> {
        self.trial = tokio::select! {
            biased;
            grown = self.grow_to(permit, bytes, permit.deadline) => return grown,
            trial = permit.gateway.parts.responses.trials.acquire(), if is_first => trial.ok(),
        };
        Ok(())
    }

    /// Hands the room to the call's response, which has this many bytes.
    pub async fn settle(mut self, permit: &Permit, bytes: usize) -> Result<()> {
        permit.route().response_bytes.learn(bytes);
        if bytes > UNCOUNTED_BYTES {
            if bytes > 2 * self.bytes {
                let may_wait = bytes <= MAY_WAIT_BYTES || self.trial.is_some();
                Box::pin(self.grow_to(permit, bytes, if may_wait { permit.deadline } else { Instant::now() })).await?;
            }
            *permit.response_room.lock() = self.share;
        }
        Ok(())
    }

    async fn grow_to(&mut self, permit: &Permit, bytes: usize, deadline: Instant) -> Result<()> {
        let share = self.share.get_or_insert_with(|| permit.gateway.parts.responses.room.share(permit.tenant()));
        let bytes = bytes.min(BYTES);
        share.grow(bytes - self.bytes, deadline).await?;
        self.bytes = bytes;
        Ok(())
    }
}
