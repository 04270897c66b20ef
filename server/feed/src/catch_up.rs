//! Changes that are no longer in memory. A shard allows two readers and the live feed is one, so all who need the
//! past, across the fleet, take turns at the other. A turn fills one buffer, which any stream may then read.

use std::sync::Arc;
use std::time::Duration;

use leadkey_error::{Error, Reason, Result};
use leadkey_store::{FeedPosition, FeedReader, FeedStart, Text};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use xxhash_rust::xxh3::xxh3_64;

use super::TableFeed;
use super::buffer::{ChangeBuffer, Cursor};
use super::link::Lease;
use super::table::{PAST_BUFFERS, refusal, unavailable};

const TURN: Duration = Duration::from_secs(2);
/// A turn that has made no progress in this time fails.
const LONGEST_TURN: Duration = Duration::from_secs(15);
const ASKING_PAUSE: Duration = Duration::from_millis(100);
/// The pause after a turn, in which another sidecar can take the lease.
const YIELD_PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct SecondReader {
    /// Locked by the tenant's hash, so that a tenant has one place in the queue however many streams it has.
    tenants: [Mutex<()>; 32],
    queue: Mutex<LastTurn>,
}

#[derive(Default)]
struct LastTurn {
    /// Reused if the next turn starts where this one stopped.
    reader: Option<Box<dyn FeedReader>>,
    ended: Option<Instant>,
}

impl TableFeed {
    /// Gives a cursor that goes on from `position`.
    pub async fn catch_up(self: Arc<Self>, topic: Option<Text>, position: FeedPosition) -> Result<Cursor> {
        let tenant = xxh3_64(topic.as_deref().unwrap_or_default().as_bytes()) as usize % self.second.tenants.len();
        let _tenants_place = self.second.tenants[tenant].lock().await;
        let mut last = None;
        loop {
            // Another stream's turn may have read what this one needs.
            if let Some(cursor) = self.cursor(topic.as_ref(), &position) {
                return Ok(cursor);
            }
            match last.take() {
                None => last = Some(self.second.queue.lock().await),
                Some(mut last) => self.take_turn(&mut last, &position).await?,
            }
        }
    }

    async fn take_turn(&self, last: &mut LastTurn, position: &FeedPosition) -> Result<()> {
        let Some(link) = &self.feeds.source.link else { return self.read_past(last, position).await };
        if let Some(ended) = last.ended {
            sleep_until(ended + YIELD_PAUSE).await;
        }
        let lease = Lease::take(link, &self.feeds.tasks, format!("past:{}", self.deployed), ASKING_PAUSE).await;
        let lease = lease.map_err(|_| unavailable("catching up needs the fleet link, which is down"))?;
        let outcome = tokio::select! {
            outcome = self.read_past(last, position) => outcome,
            () = lease.lost() => Ok(()),
        };
        last.ended = Some(Instant::now());
        outcome
    }

    async fn read_past(&self, last: &mut LastTurn, position: &FeedPosition) -> Result<()> {
        metrics::counter!("leadkey_feed_catch_up_turns_total", "table" => self.label()).increment(1);
        let failed = |error: leadkey_store::Error| {
            tracing::warn!(table = self.deployed.as_str(), %error, "the table's earlier changes cannot be read");
            refusal(&error)
        };
        let is_there = |at: &FeedPosition| at.includes(position) && position.includes(at);
        let mut reader = match last.reader.take().filter(|reader| is_there(reader.position())) {
            Some(reader) => reader,
            None => {
                let opened = self.feeds.source.changes.follow(&self.deployed, FeedStart::After(position.clone()));
                opened.await.map_err(failed)?.ok_or_else(gone)?
            }
        };
        let buffer = ChangeBuffer::new(FeedPosition { stream: reader.position().stream, ..position.clone() });
        let (began, most) = (Instant::now(), self.feeds.buffer_bytes() / PAST_BUFFERS);
        loop {
            let from = buffer.head();
            let failure = match reader.next().await {
                Ok(page) => {
                    let changes = page.ok_or_else(gone)?.changes;
                    self.append(&buffer, [&from, reader.position()], changes, false);
                    None
                }
                Err(error) => Some(failed(error)),
            };
            let head = buffer.head();
            let has_had_enough = !position.includes(&head) && (began.elapsed() > TURN || buffer.bytes() >= most);
            if has_had_enough || self.live().is_some_and(|live| live.continues(&head)) {
                last.reader = Some(reader);
                self.archive(buffer);
                return Ok(());
            }
            match failure {
                Some(failure) if failure.retry_after().is_none() => return Err(failure),
                _ if began.elapsed() > LONGEST_TURN => return Err(unavailable("catching up is getting nowhere")),
                Some(_) => sleep(ASKING_PAUSE).await,
                None => {}
            }
        }
    }
}

fn gone() -> Error {
    let message = "changes since that point are no longer kept: start a new watch, then read the items afresh";
    Error::new(Reason::ChangesGone, message)
}
