//! Fills a table's live buffer, from the backend or from the sidecar that was elected to read it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use leadkey_cache::CacheTag;
use leadkey_error::Error;
use leadkey_store::{FeedPosition, FeedReader, FeedStart, micros};
use metrics::{Gauge, counter, gauge};
use tokio::time::{Instant, sleep, timeout};

use super::buffer::ChangeBuffer;
use super::link::{Batch, Lease};
use super::table::{refusal, unavailable};
use super::{FeedLink, TableFeed};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const ELECTION_PAUSE: Duration = Duration::from_millis(500);
/// Between the reader's reports that nothing has changed.
const REPORT_INTERVAL: Duration = Duration::from_millis(900);
/// This long without a report may mean that only the subscription is broken, so it is made again.
const UNHEARD: Duration = Duration::from_secs(6);

/// What callers are told, and what is logged.
struct Failure(Error, String);

impl From<leadkey_store::Error> for Failure {
    fn from(error: leadkey_store::Error) -> Self {
        Self(refusal(&error), error.to_string())
    }
}

impl Failure {
    fn link(cause: impl std::fmt::Display) -> Self {
        Self(unavailable("the table's changes come over the fleet link, which is down"), format!("fleet link: {cause}"))
    }
}

/// Adds one to a gauge until it is dropped.
pub struct GaugeGuard(Gauge);

impl GaugeGuard {
    pub fn new(gauge: Gauge) -> Self {
        gauge.increment(1);
        Self(gauge)
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

impl TableFeed {
    pub(super) async fn ingest(&self) -> Infallible {
        loop {
            let outcome = match &self.feeds.source.link {
                Some(link) => self.take_part(link).await,
                None => self.read(None).await,
            };
            if let Err(failure) = outcome {
                self.report(failure);
                sleep(RETRY_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
            }
        }
    }

    /// Listens until elected, then reads until replaced.
    async fn take_part(&self, link: &Arc<dyn FeedLink>) -> Result<(), Failure> {
        let messages = link.subscribe(&self.deployed).await.map_err(Failure::link)?;
        let lease = tokio::select! {
            lease = Lease::take(link, &self.feeds.tasks, format!("live:{}", self.deployed), ELECTION_PAUSE) => lease,
            failure = self.listen(messages) => return Err(failure),
        };
        let lease = lease.map_err(Failure::link)?;
        tokio::select! {
            outcome = self.read(Some((link, &lease))) => outcome,
            () = lease.lost() => Ok(()),
        }
    }

    async fn listen(&self, mut messages: BoxStream<'static, String>) -> Failure {
        loop {
            match timeout(UNHEARD, messages.next()).await {
                Ok(Some(message)) => match Batch::open(&self.feeds.sealer, &self.deployed, &message) {
                    Some(batch) => self.record(batch),
                    None => {
                        self.report(Failure::link("a message cannot be opened; is auth.secret_file the same on all?"))
                    }
                },
                Ok(None) => return Failure::link("the server closed the connection"),
                Err(_) => return Failure::link("the elected reader has not been heard"),
            }
            // Let streams read this batch before the next one can push it out of the buffer.
            tokio::task::yield_now().await;
        }
    }

    async fn read(&self, elected: Option<(&Arc<dyn FeedLink>, &Lease)>) -> Result<(), Failure> {
        let mut reader = self.open_reader(self.live().map(|live| live.head())).await?;
        let _reading = GaugeGuard::new(gauge!("leadkey_feed_readers", "table" => self.label()));
        tracing::info!(table = self.deployed.as_str(), "this sidecar is reading the table's changes");
        let (mut from, mut reported, mut was_current) = (reader.position().clone(), None::<Instant>, false);
        loop {
            let page = match reader.next().await.map_err(Failure::from) {
                Ok(Some(page)) => page,
                Ok(None) => {
                    // If that leaves a gap, streams find it, and learn from the backend that it cannot be filled.
                    let lost = "changes were trimmed before they were read, or the stream has been turned off";
                    self.report(Failure(unavailable("the table's changes were interrupted"), lost.into()));
                    sleep(RETRY_PAUSE).await;
                    reader = self.open_reader(None).await?;
                    from = reader.position().clone();
                    continue;
                }
                Err(failure) if failure.0.retry_after().is_none() => return Err(failure),
                Err(failure) => {
                    self.report(failure);
                    sleep(RETRY_PAUSE / 10).await;
                    continue;
                }
            };
            let is_news = !page.changes.is_empty() || (page.current && !was_current);
            if elected.is_some() && !is_news && reported.is_some_and(|at| at.elapsed() < REPORT_INTERVAL) {
                continue;
            }
            (reported, was_current) = (Some(Instant::now()), page.current);
            let to = reader.position().clone();
            let batch = Batch {
                from: std::mem::replace(&mut from, to.clone()),
                changes: page.changes,
                to,
                current: page.current,
            };
            let Some((link, lease)) = elected.filter(|(_, lease)| !lease.unreachable.load(Relaxed)) else {
                self.record(batch);
                continue;
            };
            let messages = batch.seal(&self.feeds.sealer, &self.deployed);
            self.record(batch);
            for message in messages {
                // The others see the gap, and catch up by themselves.
                if link.publish(&self.deployed, &message).await.is_err() {
                    lease.unreachable.store(true, Relaxed);
                    break;
                }
            }
        }
    }

    /// Goes on from where the last reader stopped, if that can be done.
    async fn open_reader(&self, stopped: Option<FeedPosition>) -> Result<Box<dyn FeedReader>, Failure> {
        for start in stopped.map(FeedStart::After).into_iter().chain([FeedStart::Recent]) {
            if let Some(reader) = self.feeds.source.changes.follow(&self.deployed, start).await? {
                return Ok(reader);
            }
        }
        Err(leadkey_store::Error::Unavailable("the present is not among the table's changes".into()).into())
    }

    fn record(&self, Batch { from, changes, to, current }: Batch) {
        let live = self.live().filter(|live| live.head().includes(&from)).unwrap_or_else(|| {
            let buffer = ChangeBuffer::new(from.clone());
            let mut broken = None;
            self.state.send_modify(|state| broken = state.live.replace(buffer.clone()));
            // Cached items may have changed in the gap. Streams find the gap at the old buffer's end.
            self.feeds.cache.invalidate_here(CacheTag::table(&self.deployed), Duration::ZERO);
            if let Some(broken) = broken {
                counter!("leadkey_feed_gaps_total", "table" => self.label()).increment(1);
                self.archive(broken);
            }
            buffer
        });
        // The engine has no floor, and one shard.
        let reached = Some(to.floor).filter(|floor| *floor > 0).or(to.marks.first().map(|mark| mark.time));
        let behind = match reached {
            Some(time) if !current => micros(SystemTime::now()).saturating_sub(time),
            _ => 0,
        };
        gauge!("leadkey_feed_behind_seconds", "table" => self.label()).set(behind as f64 / 1e6);
        counter!("leadkey_feed_changes_total", "table" => self.label()).increment(changes.len() as u64);
        self.append(&live, [&from, &to], changes, true);
        self.state.send_modify(|state| {
            (state.current, state.heard, state.failure) = (state.current || current, Instant::now(), None);
        });
    }

    /// Logs the first failure of an outage, and the first of each other kind.
    fn report(&self, Failure(error, cause): Failure) {
        counter!("leadkey_feed_failures_total", "table" => self.label()).increment(1);
        self.state.send_modify(|state| {
            if state.failure.as_ref().is_none_or(|last| last.message() != error.message()) {
                tracing::warn!(table = self.deployed.as_str(), error = cause, "the table's changes cannot be read");
            }
            state.failure = Some(error);
        });
    }
}
