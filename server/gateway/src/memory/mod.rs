//! Bounds on the memory that calls hold: in decoded requests, in large values and in responses.

mod decoded;
mod limiter;
mod responses;

pub(crate) use self::decoded::DecodedValues;
pub use self::limiter::{MemoryLimiter, Reservation, UNCOUNTED_BYTES, WAITING_REQUESTS};
pub use self::responses::ResponseMemory;
pub(crate) use self::responses::{ExpectedSize, RESPONSE_BYTES, UNCOUNTED_RESPONSE_BYTES};
