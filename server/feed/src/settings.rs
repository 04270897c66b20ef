//! The `[feed]` section.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Read the changes of every table that has something in the cache, whether or not anyone watches it.
    pub invalidate_cache: bool,
    /// Recent changes are kept in this much memory, and those being caught up on in as much again.
    pub buffer_mb: NonZeroU32,
    /// A stream that has sent nothing for this long sends a fresh resume token.
    #[serde(deserialize_with = "leadkey_store::duration::positive")]
    pub bookmark_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let buffer_mb = NonZeroU32::new(32).unwrap_or(NonZeroU32::MIN);
        Self { invalidate_cache: false, buffer_mb, bookmark_interval: Duration::from_secs(30) }
    }
}
