//! Changes that are no longer in memory. A shard allows two readers and the live feed is one, so all who need the
//! past, across the fleet, take turns at the other. A turn makes one tape, which serves every stream that it reaches.

use std::sync::Arc;
use std::time::Duration;

use leadkey_error::{Error, Reason, Result};
use leadkey_store::{FeedPosition, FeedReader, FeedStart, Text};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use xxhash_rust::xxh3::xxh3_64;

use super::TableFeed;
use super::link::Lease;
use super::table::{PAST_TAPES, refusal, unavailable};
use super::tape::{Seat, Tape};

const TURN: Duration = Duration::from_secs(2);
/// A turn that has got nowhere by now is given up.
const LONGEST_TURN: Duration = Duration::from_secs(15);
const ASKING_PAUSE: Duration = Duration::from_millis(100);
/// After a turn, so that another sidecar can take the lease.
const GIVING_WAY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct SecondReader {
    /// A tenant, by hash, has one place in the line however many streams it has.
    tenants: [Mutex<()>; 32],
    line: Mutex<LastTurn>,
}

#[derive(Default)]
struct LastTurn {
    /// For whoever goes on from where it stopped.
    reader: Option<Box<dyn FeedReader>>,
    ended: Option<Instant>,
}

impl TableFeed {
    /// Gives a seat that goes on from `position`.
    pub async fn catch_up(self: Arc<Self>, lane: Option<Text>, position: FeedPosition) -> Result<Seat> {
        let tenant = xxh3_64(lane.as_deref().unwrap_or_default().as_bytes()) as usize % self.second.tenants.len();
        let _tenants_place = self.second.tenants[tenant].lock().await;
        let mut last = None;
        loop {
            // Another's turn may have served.
            if let Some(seat) = self.seat(lane.as_ref(), &position) {
                return Ok(seat);
            }
            match last.take() {
                None => last = Some(self.second.line.lock().await),
                Some(mut last) => self.take_turn(&mut last, &position).await?,
            }
        }
    }

    async fn take_turn(&self, last: &mut LastTurn, position: &FeedPosition) -> Result<()> {
        let Some(link) = &self.feeds.source.link else { return self.read_past(last, position).await };
        if let Some(ended) = last.ended {
            sleep_until(ended + GIVING_WAY).await;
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
        let tape = Tape::new(FeedPosition { stream: reader.position().stream, ..position.clone() });
        let (began, most) = (Instant::now(), self.feeds.tape_bytes() / PAST_TAPES);
        loop {
            let from = tape.head();
            let failure = match reader.next().await {
                Ok(page) => {
                    let changes = page.ok_or_else(gone)?.changes;
                    self.append(&tape, [&from, reader.position()], changes, false);
                    None
                }
                Err(error) => Some(failed(error)),
            };
            let head = tape.head();
            let has_had_enough = !position.includes(&head) && (began.elapsed() > TURN || tape.bytes() >= most);
            if has_had_enough || self.live().is_some_and(|live| live.continues(&head)) {
                last.reader = Some(reader);
                self.shelve(tape);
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
