//! DynamoDB's rules that need no stored data to check. Each failure is [`Error::Invalid`](crate::Error::Invalid).

mod definition;
mod item;
mod read;
mod request_size;
mod write;

pub use definition::{validate_definition, validate_layout};
pub use item::{validate_item, validate_key, validate_key_values};
pub use read::{validate_batch, validate_query, validate_scan, validate_search};
pub use request_size::condition_fits;
pub use write::validate_write;

/// Returns the formatted reason as an invalid request unless the rule holds.
macro_rules! require {
    ($rule:expr, $($reason:tt)+) => {
        if !$rule {
            return Err($crate::Error::Invalid(format!($($reason)+)));
        }
    };
}
use require;
