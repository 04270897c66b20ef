//! The memory that decoded requests hold. A value of one byte on the wire takes 32 once it is decoded, so the bytes in
//! flight do not bound it.

use std::sync::Arc;
use std::time::Duration;

use leadkey_error::{Error, Reason, Result};
use leadkey_store::Item;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const VALUES_IN_FLIGHT: usize = 4_000_000;
/// Requests with no more are bounded by their number alone, so that large ones cannot crowd them out.
const UNCOUNTED_VALUES: usize = 256;
const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct DecodedValues(Arc<Semaphore>);

impl Default for DecodedValues {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(VALUES_IN_FLIGHT)))
    }
}

impl DecodedValues {
    /// Counts the request's values until the result is dropped.
    pub fn hold(&self, request: &Item) -> Result<Option<OwnedSemaphorePermit>> {
        let values = request.values_within();
        if values <= UNCOUNTED_VALUES {
            return Ok(None);
        }
        let held = self.0.clone().try_acquire_many_owned(values.min(VALUES_IN_FLIGHT) as u32);
        held.map(Some).map_err(|_| {
            let message = format!("the requests in flight would hold more than {VALUES_IN_FLIGHT} values");
            Error::new(Reason::Overloaded, message).with_retry_after(RETRY_AFTER)
        })
    }
}
