//! When a pass runs, and who runs it.
//!
//! The bucket holds a note of each table's pass. It spares a fleet from doing the work many times, and lets a pass go
//! on where it stopped. Nothing depends on it for safety.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::collect::Pass;
use crate::error::if_present;
use crate::names::segment;
use crate::owner::json;
use crate::{Bucket, Collector, Error, Result, Tally};

const NOTE_BYTES: usize = 4096;
const NOTE_EVERY: Duration = Duration::from_secs(20);
/// A pass whose note is this old has stopped.
const ABANDONED: Duration = Duration::from_mins(5);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub folder: String,
    pub after: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Note {
    collector: u32,
    /// `None` once the pass has ended.
    cursor: Option<Cursor>,
}

/// One collector's turn at a table.
pub(crate) struct Turn<'a> {
    bucket: &'a Bucket,
    name: String,
    collector: u32,
    /// Whether it stops when another collector has begun.
    yields: bool,
    noted: Instant,
    pub cursor: Cursor,
    /// A recent time by the bucket's clock, so that a wrong clock here deletes nothing early.
    pub now: SystemTime,
}

impl Collector {
    /// Runs a pass over a table now, or the rest of one that stopped.
    pub async fn collect(&self, table: &str, mut progress: impl FnMut(&Tally) + Send) -> Result<Tally> {
        let turn = self.take_turn(table, false).await?;
        let replica = || Error::Failed(format!("`{table}` is a replica: collect in the region that owns its objects"));
        Pass::run(self, table, turn.ok_or_else(replica)?, &mut progress).await
    }

    /// Runs a pass over each table that is due one. Failures are logged, and the pass is tried again later.
    pub async fn collect_if_due(&self) {
        let tables = self.objects.tables().await;
        let tables = tables.inspect_err(|error| tracing::warn!(%error, "the collector cannot begin, and tries later"));
        for table in tables.into_iter().flatten().map(|table| table.as_str()) {
            let outcome = match self.take_turn(table, true).await {
                Ok(None) => continue,
                Ok(Some(turn)) => Pass::run(self, table, turn, &mut |_| {}).await,
                Err(error) => Err(error),
            };
            let is_clean = outcome.as_ref().is_ok_and(|tally| tally.failed == 0);
            metrics::counter!("leadkey_collector_passes_total", "outcome" => if is_clean { "ok" } else { "failed" })
                .increment(1);
            match outcome {
                Ok(Tally { live, waiting, deleted, foreign, failed, first_failure: error, .. }) => {
                    tracing::info!(table, live, waiting, deleted, foreign, failed, error, "collected objects");
                }
                Err(error) => tracing::warn!(table, %error, "the collector stopped, and goes on later"),
            }
        }
    }

    /// How long to wait before asking again whether a pass is due. Random, so that a fleet does not ask at once.
    pub fn pause(&self) -> Duration {
        (self.objects.timing.interval / 2).min(ABANDONED).mul_f64(0.25 + fastrand::f64())
    }

    async fn take_turn(&self, table: &str, if_due: bool) -> Result<Option<Turn<'_>>> {
        let (objects, name) = (&self.objects, format!("collector/{}.json", segment(table)));
        let (note, written) = read(&objects.bucket, &name).await?;
        let wait = if note.cursor.is_some() { ABANDONED.min(objects.timing.interval) } else { objects.timing.interval };
        let age = written.elapsed().unwrap_or_else(|ahead| ahead.duration());
        if (if_due && age < wait)
            || (!objects.tables.is_per_tenant(table) && objects.claim(table, None).await?.is_replica)
        {
            return Ok(None);
        }
        let mut turn = Turn {
            bucket: &objects.bucket,
            name,
            collector: fastrand::u32(..),
            yields: if_due,
            noted: Instant::now(),
            cursor: note.cursor.unwrap_or_default(),
            now: SystemTime::UNIX_EPOCH,
        };
        turn.note(Some(turn.cursor.clone())).await.map(|()| Some(turn))
    }
}

impl Turn<'_> {
    pub async fn advance(&mut self, cursor: Cursor, is_stopping: bool) -> Result<()> {
        if !is_stopping && self.noted.elapsed() < NOTE_EVERY {
            return Ok(());
        }
        if self.yields && read(self.bucket, &self.name).await?.0.collector != self.collector {
            return Err(Error::Unavailable("another collector has taken the pass over".into()));
        }
        self.note(Some(cursor)).await
    }

    pub async fn finish(&mut self) -> Result<()> {
        self.note(None).await
    }

    async fn note(&mut self, cursor: Option<Cursor>) -> Result<()> {
        self.bucket.put(&self.name, json(&Note { collector: self.collector, cursor })).await?;
        (self.now, self.noted) = (read(self.bucket, &self.name).await?.1, Instant::now());
        Ok(())
    }
}

/// A note and when it was written. One that is missing or unreadable is of a pass that ended long ago.
async fn read(bucket: &Bucket, name: &str) -> Result<(Note, SystemTime)> {
    let found = if_present(bucket.get(name, NOTE_BYTES).await)?;
    let note = found.and_then(|(body, entry)| Some((serde_json::from_slice(&body).ok()?, entry.written)));
    Ok(note.unwrap_or((Note::default(), SystemTime::UNIX_EPOCH)))
}
