//! The memory that reads' responses hold, from before their items are read until the transport has sent them.
//!
//! A read waits for as much memory as its method's responses have lately taken, or as its tenant's have if that is
//! less. One that proves far larger cannot wait, since it already has its memory, so it is refused unless memory is
//! free.

use std::sync::Arc;

use leadkey_error::Result;
use leadkey_store::capacity::READ_UNIT_BYTES;
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use crate::context::Context;
use crate::handle::Handle;
use crate::memory::{RESPONSE_BYTES, Reservation, UNCOUNTED_RESPONSE_BYTES};

/// A response of about one item may wait with its memory.
const MAY_WAIT_BYTES: usize = 512 << 10;
/// What one unit reads, eventually consistently.
const MOST_BYTES_A_UNIT: f64 = 2.0 * READ_UNIT_BYTES as f64;

#[derive(Default)]
pub(super) struct ResponseReservation<'a> {
    memory: Option<Arc<Reservation>>,
    bytes: usize,
    trial: Option<SemaphorePermit<'a>>,
}

impl<'a> ResponseReservation<'a> {
    pub async fn take(handle: &Handle<'a>) -> Result<Self> {
        let (context, units) = (handle.context, handle.usual_read_units());
        let of_tenant = units.map_or(usize::MAX, |units| (units * MOST_BYTES_A_UNIT) as usize);
        let (mut reservation, expected) = (Self::default(), context.route().response_bytes.get().min(of_tenant));
        if expected > UNCOUNTED_RESPONSE_BYTES {
            // Boxed, so that other calls do not carry its state.
            Box::pin(reservation.wait(context, expected, units.is_none())).await?;
        }
        Ok(reservation)
    }

    async fn wait(&mut self, context: &'a Context, bytes: usize, is_first: bool) -> Result<()> {
        self.trial = tokio::select! {
            biased;
            grown = self.grow_to(context, bytes, context.deadline) => return grown,
            trial = context.services.parts.responses.trials.acquire(), if is_first => trial.ok(),
        };
        Ok(())
    }

    /// Hands the reservation to the call's response, which has this many bytes.
    pub async fn settle(mut self, context: &Context, bytes: usize) -> Result<()> {
        context.route().response_bytes.learn(bytes);
        if bytes > UNCOUNTED_RESPONSE_BYTES {
            if bytes > 2 * self.bytes {
                let may_wait = bytes <= MAY_WAIT_BYTES || self.trial.is_some();
                Box::pin(self.grow_to(context, bytes, if may_wait { context.deadline } else { Instant::now() }))
                    .await?;
            }
            *context.response_memory.lock() = self.memory;
        }
        Ok(())
    }

    async fn grow_to(&mut self, context: &Context, bytes: usize, deadline: Instant) -> Result<()> {
        let memory = self
            .memory
            .get_or_insert_with(|| context.services.parts.responses.limiter.reservation(context.permit.tenant()));
        let bytes = bytes.min(RESPONSE_BYTES);
        memory.grow(bytes - self.bytes, deadline).await?;
        self.bytes = bytes;
        Ok(())
    }
}
