//! Etags as callers see them.

use compact_str::format_compact;
use leadkey_store::Text;

/// The etag of an item that is stored without one. Supplying it means "still has none".
pub const NONE: &str = "none";

const OMITTED: &str = "~omit:";

/// What follows the etag of an item that is shown without the fields of these numbers.
pub(crate) fn suffix(omitted: impl Iterator<Item = u32>) -> Text {
    format_compact!("{OMITTED}{}", Vec::from_iter(omitted.map(|number| number.to_string())).join("."))
}

/// The item's own etag, and the numbers of the fields that the caller's copy of it lacked.
pub fn split(given: &str) -> (&str, impl Iterator<Item = u32>) {
    let (etag, numbers) = given.split_once(OMITTED).unwrap_or((given, ""));
    (etag, numbers.split('.').filter_map(|number| number.parse().ok()))
}
