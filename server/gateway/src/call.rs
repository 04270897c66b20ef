//! What a transport hands to the gateway, and what it gets back.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use leadkey_error::Result;

use crate::memory::Reservation;

/// A method of the gateway that gave it out.
#[derive(Debug, Clone, Copy)]
pub struct MethodId(pub(crate) usize);

/// One call: its encoded request message and its metadata.
#[derive(Default)]
pub struct Call<'a> {
    pub body: Bytes,
    pub authorization: Option<&'a str>,
    /// `leadkey-tenant`
    pub act_for: Option<&'a str>,
    pub cache_control: Option<&'a str>,
    pub idempotency_key: Option<&'a str>,
    /// `leadkey-session`
    pub session: Option<&'a str>,
    /// How long the caller will wait.
    pub timeout: Option<Duration>,
    /// The memory that was reserved for a large request.
    pub reservation: Option<Arc<Reservation>>,
}

/// The encoded response or the refusal, with the metadata that goes out beside either.
#[derive(Debug, Clone)]
pub struct Reply {
    pub result: Result<Bytes>,
    /// Set on every read that passed authorization.
    pub freshness: Option<Freshness>,
    pub read_units: f64,
    pub write_units: f64,
    /// Set by a write that was, or may have been, applied.
    pub session: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Freshness {
    pub status: CacheStatus,
    pub age: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheStatus {
    Hit,
    Miss,
    Stale,
    Bypass,
}

impl CacheStatus {
    /// The value of `leadkey-cache`.
    pub fn name(self) -> &'static str {
        ["hit", "miss", "stale", "bypass"][self as usize]
    }
}

impl From<Result<Bytes>> for Reply {
    fn from(result: Result<Bytes>) -> Self {
        Self { result, freshness: None, read_units: 0.0, write_units: 0.0, session: None }
    }
}
