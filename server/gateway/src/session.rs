//! `leadkey-session`: when a caller last wrote, so that any sidecar shows them that write.

use std::time::Duration;

use leadkey_store::clock::since_1970;

use crate::context::Context;

/// How far apart the clocks of two sidecars may be. It also covers a lagging replica.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

pub(crate) fn issue(context: &Context) -> String {
    context.services.parts.sealer.seal(&associated_data(context), &(since_1970().as_millis() as u64).to_le_bytes())
}

/// Whether an answer as old as `max_age` could lack the session's write. A token that cannot be opened, such as one
/// sealed with a retired secret, is taken to be recent.
pub(crate) fn is_recent(context: &Context, token: &str, max_age: Duration) -> bool {
    let opened = context.services.parts.sealer.open(&associated_data(context), token);
    let written =
        opened.and_then(|plain| plain.try_into().ok()).map(|millis| Duration::from_millis(u64::from_le_bytes(millis)));
    written.is_none_or(|written| since_1970().saturating_sub(written) <= max_age + CLOCK_SKEW)
}

fn associated_data(context: &Context) -> Vec<u8> {
    [b"session:", context.permit.tenant().unwrap_or_default().as_bytes()].concat()
}
