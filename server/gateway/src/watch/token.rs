//! Resume tokens: a position, sealed to the tenant, the method and its arguments.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leadkey_error::{Error, Reason, Result};
use leadkey_feed::TOKEN_MARKS;
use leadkey_planner::digest::canonical;
use leadkey_schema::Watch;
use leadkey_schema::types::split_seconds;
use leadkey_store::{ChangeFeed, FeedPosition, Value};

use crate::context::Context;

/// A caller whose clock is ahead by less than this means "now".
const CLOCK_ERROR: Duration = Duration::from_secs(60);

/// What a token holds.
#[derive(Clone, Default)]
pub(super) struct ResumePoint {
    pub position: FeedPosition,
    /// In changes before this time, an item that cannot be decoded counts as absent.
    pub tolerates_before: u64,
}

pub(super) struct Tokens {
    associated_data: Vec<u8>,
}

impl Tokens {
    pub fn new(context: &Context, watch: &Watch, table: &str) -> Self {
        let arguments = context.permit.arguments([&watch.resume_token, &watch.start_time]);
        Self {
            associated_data: canonical(&(
                "watch",
                context.permit.tenant(),
                &context.method().name,
                arguments,
                context.claims(),
                table,
            )),
        }
    }

    pub fn seal(&self, context: &Context, point: &ResumePoint) -> String {
        let mut plain = Vec::with_capacity(64);
        plain.extend(point.tolerates_before.to_be_bytes());
        match point.position.marks.len() {
            ..=TOKEN_MARKS => point.position.encode(&mut plain),
            _ => point.position.shortened(TOKEN_MARKS).encode(&mut plain),
        }
        context.services.parts.sealer.seal(&self.associated_data, &plain)
    }

    /// Where the request starts, unless that is now. A token outranks a time, so a client need only add it.
    pub fn start(&self, context: &Context, watch: &Watch, feed: &dyn ChangeFeed) -> Result<Option<ResumePoint>> {
        if let Some(token) =
            context.permit.given(watch.resume_token.as_ref()).and_then(Value::as_text).filter(|it| !it.is_empty())
        {
            return self.open(context, token).map(Some).ok_or_else(|| {
                let message =
                    "`resume_token` is damaged, or was not issued to this tenant for this method and these arguments";
                Error::new(Reason::BadResumeToken, message).with_field("resume_token")
            });
        }
        let Some(time) = context.permit.given(watch.start_time.as_ref()).and_then(Value::as_number) else {
            return Ok(None);
        };
        let (seconds, nanos) = split_seconds(time).unwrap_or_default();
        let (time, now) = (UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanos), SystemTime::now());
        if time > now + CLOCK_ERROR {
            return Err(Error::bad_request("start_time", "is in the future"));
        }
        Ok(Some(ResumePoint { position: feed.position_at(time.min(now)), tolerates_before: 0 }))
    }

    fn open(&self, context: &Context, token: &str) -> Option<ResumePoint> {
        let plain = context.services.parts.sealer.open(&self.associated_data, token)?;
        let (time, position) = plain.split_first_chunk()?;
        Some(ResumePoint { position: FeedPosition::decode(position)?, tolerates_before: u64::from_be_bytes(*time) })
    }
}
