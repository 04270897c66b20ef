//! What a call's writes have done to the cache's view of the data.

use std::time::Duration;

use leadkey_cache::CacheTag;
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::guard::Address;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::outcome_unknown;
use crate::context::Context;

/// How long a write that got no answer may take to land.
const LATE_WRITE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Applied,
    /// The items are not as this sidecar may think, so a caller who reads again must see them afresh.
    Refused,
    Unknown,
}

/// Shared by the task that writes and the call that waits for it, which may give up first.
#[derive(Default)]
pub(super) struct Effects(Mutex<State>);

#[derive(Default)]
struct State {
    /// Of every commit that has been sent.
    sent: Touched,
    may_have_written: bool,
}

/// CacheTags, each with how long it lags behind a write.
#[derive(Default, Clone)]
pub(super) struct Touched(SmallVec<[(CacheTag, Duration); 4]>);

impl Touched {
    pub fn at<'a>(context: &Context, addresses: impl Iterator<Item = &'a Address>) -> Self {
        let mut tags = SmallVec::new();
        for address in addresses {
            let Some(entity) = address.entity().map(|entity| &context.schema()[entity]) else { continue };
            let (table, key) = (context.schema().table_of(entity), address.key());
            tags.extend(CacheTag::of_item(table, key).chain(CacheTag::of_indexes(&key.table, entity, address.owner())));
        }
        Self(tags)
    }

    fn invalidate(&self, context: &Context, outcome: Outcome) {
        for (tag, lag) in self.0.iter().filter(|(_, lag)| outcome != Outcome::Refused || lag.is_zero()) {
            context
                .services
                .parts
                .cache
                .invalidate(*tag, if outcome == Outcome::Unknown { LATE_WRITE + *lag } else { *lag });
        }
    }
}

impl Effects {
    /// Permission to send a commit. None is given after the deadline, when the caller may be told "not applied".
    pub fn begin(&self, context: &Context, touched: &Touched) -> Result<()> {
        let mut state = self.0.lock();
        if Instant::now() >= context.deadline {
            return Err(not_started());
        }
        state.sent.0.extend_from_slice(&touched.0);
        Ok(())
    }

    pub fn end(&self, context: &Context, touched: &Touched, outcome: Outcome) {
        touched.invalidate(context, outcome);
        self.0.lock().may_have_written |= outcome != Outcome::Refused;
    }

    /// The answer for a caller whose deadline has come while the write runs on.
    pub fn abandon(&self, context: &Context) -> Error {
        let sent = self.0.lock().sent.clone();
        if sent.0.is_empty() {
            return not_started();
        }
        self.end(context, &sent, Outcome::Unknown);
        outcome_unknown()
    }

    pub fn may_have_written(&self) -> bool {
        self.0.lock().may_have_written
    }
}

fn not_started() -> Error {
    Error::new(Reason::BackendUnavailable, "the deadline passed before the write was sent")
        .with_retry_after(Duration::from_millis(100))
}
