//! The audit log: calls that cross a tenant boundary, and refusals. Each is one `tracing` event.

use std::time::{Duration, Instant};

use leadkey_auth::Caller;
use leadkey_error::{Error, Reason};
use parking_lot::Mutex;

/// The `tracing` target of every audit event.
pub const TARGET: &str = "leadkey::audit";

// Each kind has its own allowance, so that a flood of one cannot hide another.
static BAD_TOKENS: Allowance = Allowance::per_second(20);
static BAD_PAGE_TOKENS: Allowance = Allowance::per_second(20);
static NOT_ALLOWED: Allowance = Allowance::per_second(200);
static OVER_BUDGET: Allowance = Allowance::per_second(20);

/// Called after every call. Calls across tenants or for a tenant are always logged; refusals up to a rate.
pub fn record(method: &str, caller: Option<&Caller>, cross_tenant: bool, refusal: Option<&Error>) {
    let acting = caller.is_some_and(|caller| caller.acting);
    let (event, skipped) = if cross_tenant {
        ("cross_tenant", 0)
    } else if acting {
        ("act_as", 0)
    } else {
        let allowance = match refusal.map(Error::reason) {
            Some(Reason::BadToken) => &BAD_TOKENS,
            Some(Reason::BadPageToken | Reason::BadResumeToken) => &BAD_PAGE_TOKENS,
            Some(Reason::NotAllowed) => &NOT_ALLOWED,
            Some(Reason::OverBudget | Reason::Overloaded) => &OVER_BUDGET,
            _ => return,
        };
        let Some(skipped) = allowance.take(Instant::now()) else { return };
        ("refused", skipped)
    };
    tracing::info!(
        target: TARGET,
        event,
        method,
        issuer = caller.map(|caller| caller.issuer.as_str()),
        subject = caller.map(|caller| caller.subject.as_str()),
        tenant = caller.and_then(|caller| caller.tenant.as_deref()),
        acting,
        outcome = refusal.map_or("OK", Error::reason_name),
        detail = refusal.map(Error::loggable),
        skipped = (skipped > 0).then_some(skipped),
        "audit"
    );
}

struct Allowance {
    per_second: u32,
    window: Mutex<Window>,
}

struct Window {
    began: Option<Instant>,
    logged: u32,
    skipped: u64,
}

impl Allowance {
    const fn per_second(per_second: u32) -> Self {
        Self { per_second, window: Mutex::new(Window { began: None, logged: 0, skipped: 0 }) }
    }

    /// Permission for one line, with the number of lines skipped since the last.
    fn take(&self, now: Instant) -> Option<u64> {
        let mut window = self.window.lock();
        if window.began.is_none_or(|began| now.saturating_duration_since(began) >= Duration::from_secs(1)) {
            (window.began, window.logged) = (Some(now), 0);
        }
        if window.logged == self.per_second {
            window.skipped += 1;
            return None;
        }
        window.logged += 1;
        Some(std::mem::take(&mut window.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_and_counted_on_the_next_line() {
        let (allowance, now) = (Allowance::per_second(2), Instant::now());
        assert_eq!([(); 5].map(|()| allowance.take(now)), [Some(0), Some(0), None, None, None]);
        assert_eq!(allowance.take(now + Duration::from_secs(1)), Some(3));
    }
}
