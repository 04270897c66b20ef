//! The system's clock, in the forms that items and tokens hold.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Number;

/// Seconds since 1970, to the microsecond, which is how times are stored by default.
#[inline]
pub fn now() -> Number {
    Number::from_parts(false, since_1970().as_micros(), -6).unwrap_or_default()
}

#[inline]
pub fn since_1970() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
