//! The watch path: bind, open a cursor on the table's feed, and then send what the caller may see.

mod token;
mod view;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use leadkey_auth::Validity;
use leadkey_budget::StreamSlot;
use leadkey_error::{Error, Reason, Result};
use leadkey_feed::{Cursor, Entry, Feeds, GaugeGuard, Next, Subscription, resume};
use leadkey_schema::codec::wire::write_bytes;
use leadkey_schema::{Operation, Watch};
use leadkey_store::capacity::{READ_UNIT_BYTES, read_units};
use leadkey_store::{Capacity, FeedPosition};
use metrics::{Counter, counter, gauge};
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::token::{ResumePoint, Tokens};
use self::view::View;
use crate::context::Context;

/// Between the checks that the stream may go on.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// About how much a stream sends at once, and so how much an unread stream holds.
const BATCH_BYTES: usize = 32 << 10;
/// A stream waits this long for its budget, and no longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// An open watch.
pub struct Stream {
    context: Context,
    validity: Validity,
    feeds: Arc<Feeds>,
    subscription: Subscription,
    view: View,
    tokens: Tokens,
    /// Where the caller is once they have all that has been sent.
    resume_point: ResumePoint,
    /// The caller's position when the cursor was opened. The cursor may start earlier, and those changes are skipped.
    opened_at: FeedPosition,
    cursor: CursorState,
    /// Bytes sent and not yet charged.
    unpaid: usize,
    last_sent: Instant,
    next_check: Pin<Box<Sleep>>,
    retired: CancellationToken,
    ended: Option<Error>,
    changes_sent: Counter,
    _held: (StreamSlot, GaugeGuard),
}

enum CursorState {
    Open(Cursor),
    /// On a task of its own, since others wait for its turn to end and this stream may not be polled.
    CatchingUp(AbortOnDropHandle<Result<Cursor>>),
}

fn plan(context: &Context) -> Result<&Watch> {
    match &context.method().operation {
        Operation::Watch(watch) => Ok(watch),
        _ => Err(Error::new(Reason::BadRequest, "the method is not a watch")),
    }
}

impl Stream {
    /// Returns once every change from now on is sure to reach the stream.
    pub(crate) async fn open(context: Context, validity: Validity) -> Result<Self> {
        let no_feed = || Error::new(Reason::BackendUnavailable, "the backend has no feed of changes");
        let (watch, feeds) = (plan(&context)?, context.services.feeds.clone().ok_or_else(no_feed)?);
        let view = View::bind(&context, watch)?;
        let tokens = Tokens::new(&context, watch, &view.table);
        let start = tokens.start(&context, watch, &*feeds.source.changes)?;
        charge(&context, 1, context.deadline).await?;
        let counted = context.route().budget.open_stream(&context.permit.caller)?;

        let (subscription, retired) =
            (feeds.follow(watch.table, &view.table, Duration::ZERO), feeds.retired.child_token());
        let joined = retired.run_until_cancelled(subscription.feed.join(view.topic.as_ref(), context.deadline)).await;
        feeds.check_serving()?;
        let (cursor, position) = joined.ok_or_else(no_feed)??;
        let method = context.method().name.to_string();
        let mut stream = Self {
            opened_at: FeedPosition::default(),
            resume_point: ResumePoint { position, tolerates_before: 0 },
            cursor: CursorState::Open(cursor),
            unpaid: 0,
            ended: None,
            last_sent: Instant::now(),
            next_check: Box::pin(sleep_until(Instant::now())),
            changes_sent: counter!("leadkey_watch_changes_total", "method" => method.clone()),
            _held: (counted, GaugeGuard::new(gauge!("leadkey_watch_streams", "method" => method))),
            context,
            validity,
            feeds,
            subscription,
            view,
            tokens,
            retired,
        };
        if let Some(start) = start {
            stream.resume_point = start;
            stream.open_cursor();
        }
        Ok(stream)
    }

    /// Resumes after all that has been sent.
    pub fn token(&self) -> String {
        self.tokens.seal(&self.context, &self.resume_point)
    }

    /// The next responses. An error ends the stream, and comes after a last bookmark. A token in the error itself
    /// would skip changes where a client drops what it has not yet read once it sees an error.
    pub async fn next(&mut self) -> Result<Vec<Vec<u8>>> {
        self.context.release_large_memory();
        if let Some(error) = &self.ended {
            return Err(error.clone());
        }
        let responses = self.try_next().await.or_else(|error| {
            let method = self.context.method().name.to_string();
            counter!("leadkey_watch_ends_total", "method" => method, "reason" => error.reason().name()).increment(1);
            self.ended = Some(error);
            self.bookmark()
        });
        self.last_sent = Instant::now();
        responses
    }

    async fn try_next(&mut self) -> Result<Vec<Vec<u8>>> {
        loop {
            self.feeds.check_serving()?;
            if Instant::now() >= self.next_check.deadline() {
                self.check()?;
                if self.last_sent.elapsed() >= self.feeds.source.settings.bookmark_interval {
                    return self.bookmark();
                }
            }
            if let Some(pause) = self.pay().await? {
                let until = self.next_check.deadline().min(Instant::now() + pause);
                self.retired.run_until_cancelled(sleep_until(until)).await;
                continue;
            }
            let cursor = match &mut self.cursor {
                CursorState::Open(cursor) => cursor,
                CursorState::CatchingUp(task) => {
                    tokio::select! {
                        cursor = task => self.cursor = CursorState::Open(cursor.map_err(|_| resume("drain", "the sidecar is stopping"))??),
                        () = &mut self.next_check => {}
                        () = self.retired.cancelled() => {}
                    }
                    continue;
                }
            };
            match cursor.peek() {
                Next::Entries(entries) => match self.respond(entries).await? {
                    responses if responses.is_empty() => tokio::task::consume_budget().await,
                    responses => return Ok(responses),
                },
                Next::Missed if cursor.is_live() => {
                    return Err(resume("slow_reader", "the stream was read more slowly than the table changed"));
                }
                Next::Missed => self.open_cursor(),
                Next::End(head) => {
                    self.resume_point.position.merge(&head);
                    self.open_cursor();
                }
                Next::Nothing => tokio::select! {
                    biased;
                    () = cursor.woken() => {}
                    () = &mut self.next_check => {}
                    () = self.retired.cancelled() => {}
                },
            }
        }
    }

    /// Checks that the token and `require` still hold, and that changes are still arriving.
    fn check(&mut self) -> Result<()> {
        let left = self.validity.left()?;
        self.context.permit.renew(&self.context.services.parts.schema)?;
        self.subscription.feed.check_arriving()?;
        let interval = CHECK_INTERVAL.min(self.feeds.source.settings.bookmark_interval);
        self.next_check.as_mut().reset(Instant::now() + interval.min(left));
        Ok(())
    }

    /// Charges for what has been sent, or says how long to wait before trying again.
    async fn pay(&mut self) -> Result<Option<Duration>> {
        if self.unpaid < READ_UNIT_BYTES {
            return Ok(None);
        }
        // Boxed, so that an idle stream does not carry the state of an admission.
        match Box::pin(charge(&self.context, self.unpaid / READ_UNIT_BYTES, Instant::now() + CHECK_INTERVAL)).await {
            Ok(()) => {
                self.unpaid %= READ_UNIT_BYTES;
                Ok(None)
            }
            Err(refusal) => refusal.retry_after().filter(|pause| *pause <= LONGEST_PAUSE).map(Some).ok_or(refusal),
        }
    }

    fn open_cursor(&mut self) {
        let (feed, topic, position) = (&self.subscription.feed, self.view.topic.as_ref(), &self.resume_point.position);
        self.opened_at = position.clone();
        self.cursor = feed.cursor(topic, position).map(CursorState::Open).unwrap_or_else(|| {
            let task = tokio::spawn(feed.clone().catch_up(topic.cloned(), position.clone()));
            CursorState::CatchingUp(AbortOnDropHandle::new(task))
        });
    }

    /// A response with only a token, which moves past the changes of other tenants and entities.
    fn bookmark(&mut self) -> Result<Vec<Vec<u8>>> {
        if let CursorState::Open(cursor) = &self.cursor
            && let Some(head) = cursor.head()
        {
            self.resume_point.position.merge(&head);
        }
        Ok(vec![self.with_token(&[])?])
    }

    async fn respond(&mut self, entries: Vec<(u64, Arc<Entry>)>) -> Result<Vec<Vec<u8>>> {
        let (mut responses, mut bytes) = (Vec::new(), 0);
        for (number, entry) in entries {
            if self.context.route().returns_large {
                self.context.extend_deadline();
            }
            let tolerant = entry.mark.time < self.resume_point.tolerates_before;
            let response = match self.opened_at.covers(&entry.mark) {
                true => Ok(None),
                false => self.view.response(&self.context, plan(&self.context)?, &entry, tolerant).await,
            };
            let response = match response {
                Ok(response) => response,
                // Send the earlier responses first. The next call meets this error again.
                Err(_) if !responses.is_empty() => break,
                Err(error) if error.reason() == Reason::BadStoredItem => {
                    let beyond = ResumePoint { tolerates_before: entry.mark.time + 1, ..self.resume_point.clone() };
                    return Err(error.with_metadata("skip_token", self.tokens.seal(&self.context, &beyond)));
                }
                Err(error) => return Err(error),
            };
            self.resume_point.position.merge(&entry.position);
            if let CursorState::Open(cursor) = &mut self.cursor {
                cursor.number = number + 1;
            }
            if let Some((response, charged)) = response {
                self.unpaid += charged;
                bytes += response.len();
                responses.push(self.with_token(&response)?);
            }
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        self.changes_sent.increment(responses.len() as u64);
        Ok(responses)
    }

    fn with_token(&self, response: &[u8]) -> Result<Vec<u8>> {
        let token = self.token();
        let mut whole = Vec::with_capacity(response.len() + token.len() + 8);
        whole.extend_from_slice(response);
        write_bytes(plan(&self.context)?.fields.resume_token, token.as_bytes(), &mut whole);
        Ok(whole)
    }
}

/// A stream counts toward budgets as eventually consistent reads of the same bytes would, in blocks of 4 KB.
async fn charge(context: &Context, blocks: usize, deadline: Instant) -> Result<()> {
    let units = read_units(blocks * READ_UNIT_BYTES, false);
    context.route().budget.admit(&context.permit.caller, deadline).await?.charge(&Capacity::of("", None, units, 0.0));
    context.route().record_read_units(units);
    Ok(())
}
