//! The change log as a [`ChangeFeed`], and its retention.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use fjall::AbstractTree;
use leadkey_store::{ChangeFeed, Error, FeedCursor, FeedPage, FeedStart, ItemChange, Result, Text, limits};

use crate::Engine;
use crate::engine::{Core, blocking};
use crate::error::{damage, storage_failure};
use crate::format::{Cause, LogRecord, item, micros, time_of, whole_second};
use crate::view::View;
use crate::write::{Commit, Turn};

/// All tables share the log, so a page also ends after passing over this much of other tables' changes.
const PASSED_BYTES: usize = 16 * limits::PAGE_BYTES;

#[async_trait]
impl ChangeFeed for Engine {
    async fn changes(&self, table: &str, start: &FeedStart, limit: u32, wait: Duration) -> Result<Option<FeedPage>> {
        if limit == 0 {
            return Err(Error::Invalid("the limit of a page must be at least 1".into()));
        }
        let mut waited = std::pin::pin!(tokio::time::sleep(wait));
        let mut start = start.clone();
        loop {
            let committed = self.core.committed.notified();
            let (view, table) = (self.core.view()?, Text::from(table));
            let end = view.cursor(view.head.next_change);
            let Some(page) = blocking(move || view.feed_page(&table, &start, limit)).await? else { return Ok(None) };
            if !page.changes.is_empty() || page.cursor != end || wait.is_zero() {
                return Ok(Some(page));
            }
            tokio::select! {
                biased;
                () = &mut waited => return Ok(Some(page)),
                () = committed => start = FeedStart::After(page.cursor),
            }
        }
    }
}

impl View {
    /// The number of the first change that is kept and was made at `time` or later.
    pub(crate) fn first_change_from(&self, time: u64) -> Result<u64> {
        let (mut low, mut high) = (self.head.first_change, self.head.next_change);
        while low < high {
            let middle = low.midpoint(high);
            let (_, row) =
                self.changes(middle..middle + 1).next().ok_or_else(|| damage("a change is missing from the log"))??;
            if LogRecord::decode(&row)?.time < time { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    fn feed_page(&self, table: &str, start: &FeedStart, limit: u32) -> Result<Option<FeedPage>> {
        let space = self.catalog.table(table)?.record.space;
        let Some(mut next) = self.first_change_of(start)? else { return Ok(None) };
        let (mut changes, mut bytes, mut passed) = (Vec::new(), 0, 0);
        for row in self.changes(next..self.head.next_change) {
            let (_, row) = row?;
            let record = LogRecord::decode(&row)?;
            next += 1;
            passed += row.len();
            if record.table == space {
                bytes += row.len();
                changes.push(ItemChange {
                    old: record.old.map(item::decode).transpose()?,
                    new: record.new.map(item::decode).transpose()?,
                    time: time_of(record.time),
                    expired: record.cause == Cause::Expiry,
                    cursor: self.cursor(next),
                });
            }
            if changes.len() == limit as usize || bytes >= limits::PAGE_BYTES || passed >= PASSED_BYTES {
                break;
            }
        }
        Ok(Some(FeedPage { changes, cursor: self.cursor(next) }))
    }

    /// `None` where changes since `start` are gone.
    fn first_change_of(&self, start: &FeedStart) -> Result<Option<u64>> {
        let head = &self.head;
        match start {
            FeedStart::Oldest => Ok(Some(head.first_change)),
            FeedStart::Latest => Ok(Some(head.next_change)),
            FeedStart::At(time) if *time > SystemTime::now() => {
                Err(Error::Invalid("a feed cannot start in the future".into()))
            }
            FeedStart::At(time) if micros(*time) < head.history_from && head.first_change > 0 => Ok(None),
            FeedStart::At(time) => self.first_change_from(micros(*time)).map(Some),
            FeedStart::After(FeedCursor(cursor)) => {
                let (&[lineage, number], []) = cursor.as_chunks() else {
                    return Err(Error::Invalid("the cursor is not one of this backend's".into()));
                };
                let number = u64::from_be_bytes(number);
                let kept =
                    lineage == head.lineage.to_be_bytes() && (head.first_change..=head.next_change).contains(&number);
                Ok(kept.then_some(number))
            }
        }
    }

    fn cursor(&self, next_change: u64) -> FeedCursor {
        FeedCursor([self.head.lineage.to_be_bytes(), next_change.to_be_bytes()].concat().into())
    }
}

impl Core {
    /// Forgets the changes that are older than `history`, and frees the files that hold only such changes.
    pub(crate) async fn trim_history(&self) -> Result<()> {
        let from = whole_second(SystemTime::now().checked_sub(self.settings.history).map_or(0, micros));
        let view = self.view()?;
        let (earlier, trees) = (view.head.first_change, view.trees().clone());
        let first = blocking(move || view.first_change_from(from)).await?;
        let forget = move |commit: &mut Commit<'_>| {
            if first > earlier {
                (commit.head.first_change, commit.head.history_from) = (first, from);
            }
            commit.forced = true;
            Ok(())
        };
        if first > earlier {
            self.commit(Turn::Reclaiming, forget).await?;
        }
        // Also when nothing more was forgotten: a flush or a reader may have kept files through the last trim.
        let log = trees.log.clone();
        if first > 0 && blocking(move || drop_files_before(&log, first).map_err(storage_failure)).await? {
            // fjall deletes dropped files when a buffer is rotated after a later commit, which a full disk has none of.
            self.commit(Turn::Reclaiming, forget).await?;
            blocking(move || trees.data.rotate_memtable().map_err(storage_failure)).await?;
        }
        Ok(())
    }
}

/// Whether dropped files are still on disk.
fn drop_files_before(log: &fjall::Keyspace, first: u64) -> fjall::Result<bool> {
    if log.table_count() > 0 {
        log.tree.drop_range(..first.to_be_bytes())?;
    }
    Ok(std::fs::read_dir(log.path().join("tables"))?.count() > log.table_count())
}
