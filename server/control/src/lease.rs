//! A sidecar's claim to serve one layout of one table.

use std::time::Duration;

use leadkey_store::clock::since_1970;
use serde::{Deserialize, Serialize};

pub const HEARTBEAT: Duration = Duration::from_mins(1);
/// A sidecar that has been silent for this long is taken for dead.
pub const LONGEST_SILENCE: Duration = Duration::from_hours(1);

/// A process that takes leases.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    /// No other process has it.
    pub name: String,
    /// Where it serves, for people.
    pub address: String,
    /// Something that only one process can have at a time, such as a port of a machine. Its last holder has ended.
    pub place: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: Holder,
    pub layout: String,
    /// Every call that the sidecar began under an earlier version has ended.
    pub acknowledged: u64,
    /// In milliseconds since 1970.
    pub renewed: u64,
    /// Within this time of a new version, the sidecar renews the lease or finds that it was stalled.
    pub answers_within: Duration,
    /// Between renewals, while nothing changes.
    pub heartbeat: Duration,
}

impl Lease {
    pub fn silence(&self) -> Duration {
        since_1970().saturating_sub(Duration::from_millis(self.renewed))
    }

    pub fn is_overdue(&self) -> bool {
        self.silence() > self.heartbeat.saturating_mul(2)
    }
}

/// Names as a message lists them, of which there can be hundreds.
pub fn some_of<'a>(leases: impl IntoIterator<Item = &'a Lease>) -> String {
    const SHOWN: usize = 3;
    let names = Vec::from_iter(leases.into_iter().map(|lease| lease.holder.name.as_str()));
    let shown = leadkey_lint::listed(names.iter().take(SHOWN));
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
