//! `leadkey-session`: when a caller last wrote, so that any sidecar shows them that write.

use std::time::Duration;

use crate::permit::{Permit, since_1970};

/// How far apart the clocks of two sidecars may be. It also covers a lagging replica.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

pub(crate) fn issue(permit: &Permit) -> String {
    permit.gateway.parts.sealer.seal(&context(permit), &(since_1970().as_millis() as u64).to_le_bytes())
}

/// Whether an answer as old as `max_age` could lack the session's write. A token that cannot be opened, such as one
/// sealed with a retired secret, is taken to be recent.
pub(crate) fn is_recent(permit: &Permit, token: &str, max_age: Duration) -> bool {
    let opened = permit.gateway.parts.sealer.open(&context(permit), token);
    let written =
        opened.and_then(|plain| plain.try_into().ok()).map(|millis| Duration::from_millis(u64::from_le_bytes(millis)));
    written.is_none_or(|written| since_1970().saturating_sub(written) <= max_age + CLOCK_SKEW)
}

fn context(permit: &Permit) -> Vec<u8> {
    [b"session:", permit.tenant().unwrap_or_default().as_bytes()].concat()
}
