//! The bytes of every row. `docs/engine-format.md` describes them; a change here needs a new [`VERSION`].

pub mod bytes;
pub mod item;
pub mod key;
mod records;
mod table;
pub mod vector;

pub use leadkey_store::micros;
pub use records::{Cause, Head, LogRecord, SLOTS, Sizes, Token, is_a_time, time_of, whole_second};
pub use table::{Derivation, DerivedRecord, TableRecord};

pub const VERSION: u32 = 1;

/// The number that prefixes the keys of one table, index or other set of rows.
pub type SpaceId = u32;

/// The row passed its checksum, yet is not one that this format writes.
fn undecodable(what: &str) -> leadkey_store::Error {
    crate::error::damage(&format!("{what} cannot be decoded"))
}
