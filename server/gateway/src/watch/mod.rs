//! The watch path: bind, take a seat at the table's feed, and from then on send what the caller may see.

mod token;
mod view;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use leadkey_auth::Validity;
use leadkey_budget::StreamPlace;
use leadkey_error::{Error, Reason, Result};
use leadkey_feed::{Counted, Entry, Feeds, Interest, Next, Seat, resume};
use leadkey_schema::codec::wire::write_bytes;
use leadkey_schema::{Operation, Watch};
use leadkey_store::capacity::{READ_UNIT_BYTES, read_units};
use leadkey_store::{Capacity, FeedPosition};
use metrics::{Counter, counter, gauge};
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::token::{Place, Tokens};
use self::view::View;
use crate::context::Context;

/// Between the checks that the stream may go on.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// What a stream sends at once, and so what one that is not being read holds, give or take a change.
const BATCH_BYTES: usize = 32 << 10;
/// A stream waits this long for its budget, and no longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// An open watch.
pub struct Stream {
    context: Context,
    validity: Validity,
    feeds: Arc<Feeds>,
    interest: Interest,
    view: View,
    tokens: Tokens,
    /// Where the caller is once they have all that has been sent.
    place: Place,
    /// Where they were on taking a seat that may be before that place. One at the head needs none.
    seated_at: FeedPosition,
    seating: Seating,
    /// Bytes sent and not yet charged.
    unpaid: usize,
    last_sent: Instant,
    next_check: Pin<Box<Sleep>>,
    retired: CancellationToken,
    ended: Option<Error>,
    changes_sent: Counter,
    _held: (StreamPlace, Counted),
}

enum Seating {
    Seated(Seat),
    /// On a task of its own, since others wait for its turn to end and this stream may not be polled.
    CatchingUp(AbortOnDropHandle<Result<Seat>>),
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

        let (interest, retired) = (feeds.follow(watch.table, &view.table, Duration::ZERO), feeds.retired.child_token());
        let joined = retired.run_until_cancelled(interest.feed.join(view.lane.as_ref(), context.deadline)).await;
        feeds.check_serving()?;
        let (seat, position) = joined.ok_or_else(no_feed)??;
        let method = context.method().name.to_string();
        let mut stream = Self {
            seated_at: FeedPosition::default(),
            place: Place { position, tolerates_before: 0 },
            seating: Seating::Seated(seat),
            unpaid: 0,
            ended: None,
            last_sent: Instant::now(),
            next_check: Box::pin(sleep_until(Instant::now())),
            changes_sent: counter!("leadkey_watch_changes_total", "method" => method.clone()),
            _held: (counted, Counted::new(gauge!("leadkey_watch_streams", "method" => method))),
            context,
            validity,
            feeds,
            interest,
            view,
            tokens,
            retired,
        };
        if let Some(start) = start {
            stream.place = start;
            stream.find_seat();
        }
        Ok(stream)
    }

    /// Resumes after all that has been sent.
    pub fn token(&self) -> String {
        self.tokens.seal(&self.context, &self.place)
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
            let seat = match &mut self.seating {
                Seating::Seated(seat) => seat,
                Seating::CatchingUp(task) => {
                    tokio::select! {
                        seat = task => self.seating = Seating::Seated(seat.map_err(|_| resume("drain", "the sidecar is stopping"))??),
                        () = &mut self.next_check => {}
                        () = self.retired.cancelled() => {}
                    }
                    continue;
                }
            };
            match seat.look() {
                Next::Entries(entries) => match self.respond(entries).await? {
                    responses if responses.is_empty() => tokio::task::consume_budget().await,
                    responses => return Ok(responses),
                },
                Next::Missed if seat.is_live() => {
                    return Err(resume("slow_reader", "the stream was read more slowly than the table changed"));
                }
                Next::Missed => self.find_seat(),
                Next::End(head) => {
                    self.place.position.merge(&head);
                    self.find_seat();
                }
                Next::Nothing => tokio::select! {
                    biased;
                    () = seat.woken() => {}
                    () = &mut self.next_check => {}
                    () = self.retired.cancelled() => {}
                },
            }
        }
    }

    /// What allowed the stream must still hold.
    fn check(&mut self) -> Result<()> {
        let left = self.validity.left()?;
        self.context.permit.renew(&self.context.services.parts.schema)?;
        self.interest.feed.check_arriving()?;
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

    fn find_seat(&mut self) {
        let (feed, lane, position) = (&self.interest.feed, self.view.lane.as_ref(), &self.place.position);
        self.seated_at = position.clone();
        self.seating = feed.seat(lane, position).map(Seating::Seated).unwrap_or_else(|| {
            let task = tokio::spawn(feed.clone().catch_up(lane.cloned(), position.clone()));
            Seating::CatchingUp(AbortOnDropHandle::new(task))
        });
    }

    /// Passes the changes that were other tenants', or of other entities.
    fn bookmark(&mut self) -> Result<Vec<Vec<u8>>> {
        if let Seating::Seated(seat) = &self.seating
            && let Some(head) = seat.head()
        {
            self.place.position.merge(&head);
        }
        Ok(vec![self.with_token(&[])?])
    }

    async fn respond(&mut self, entries: Vec<(u64, Arc<Entry>)>) -> Result<Vec<Vec<u8>>> {
        let (mut responses, mut bytes) = (Vec::new(), 0);
        for (number, entry) in entries {
            if self.context.route().returns_large {
                self.context.extend_deadline();
            }
            let tolerant = entry.mark.time < self.place.tolerates_before;
            let response = match self.seated_at.covers(&entry.mark) {
                true => Ok(None),
                false => self.view.response(&self.context, plan(&self.context)?, &entry, tolerant).await,
            };
            let response = match response {
                Ok(response) => response,
                // What came before it goes out first.
                Err(_) if !responses.is_empty() => break,
                Err(error) if error.reason() == Reason::BadStoredItem => {
                    let beyond = Place { tolerates_before: entry.mark.time + 1, ..self.place.clone() };
                    return Err(error.with_metadata("skip_token", self.tokens.seal(&self.context, &beyond)));
                }
                Err(error) => return Err(error),
            };
            self.place.position.merge(&entry.position);
            if let Seating::Seated(seat) = &mut self.seating {
                seat.number = number + 1;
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
