//! The change log's times, and its retention.

use std::time::SystemTime;

use fjall::AbstractTree;
use leadkey_store::Result;

use crate::engine::{Core, blocking};
use crate::error::{damage, storage_failure};
use crate::format::{LogRecord, micros, whole_second};
use crate::view::View;
use crate::write::{Commit, Turn};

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

    /// The number of the first change made after `time`. A clock that has stepped back passes some times twice, and
    /// then this follows the change that was made closest before it.
    pub(crate) fn first_change_after(&self, time: u64) -> Result<u64> {
        let mut first = self.first_change_from(time + 1)?;
        let start = first.saturating_sub(1).max(self.head.first_change);
        let mut closest = self.head.history_from;
        for (number, row) in (start..).zip(self.changes(start..self.head.next_change)) {
            let (_, row) = row?;
            let record = LogRecord::decode(&row)?;
            let made = if record.time <= time { record.time } else { record.clock };
            if (closest..=time).contains(&made) {
                (first, closest) = (number + 1, made);
            }
        }
        Ok(first)
    }
}

impl Core {
    /// Forgets the changes that are older than `history`, and frees the files that hold only such changes.
    pub(crate) async fn trim_history(&self) -> Result<()> {
        let from = whole_second(SystemTime::now().checked_sub(self.settings.history).map_or(0, micros));
        let view = self.view()?;
        let seconds = view.head.time.saturating_sub(micros(SystemTime::now())) / 1_000_000;
        if seconds > 0 {
            tracing::warn!(
                seconds,
                "the clock is behind the last write's time, which changes carry until it catches up"
            );
        }
        let (earlier, trees) = (view.head.first_change, view.trees().clone());
        let (first, marks) = blocking(move || Ok((view.first_change_from(from)?, view.outdated_marks()?))).await?;
        if !marks.is_empty() {
            let remove = move |commit: &mut Commit<'_>| {
                marks.into_iter().for_each(|mark| commit.set(mark, None));
                Ok(())
            };
            self.commit(Turn::Reclaiming, remove).await?;
        }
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

#[cfg(test)]
mod tests {
    use crate::format::{Cause, LogRecord};
    use crate::write::{Commit, Turn};
    use crate::{Engine, Settings};

    #[tokio::test]
    async fn a_time_is_found_by_the_clock_though_it_has_jumped_ahead_and_back() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::open(folder.path(), Settings { forgets: false, ..Settings::default() }).unwrap();
        let start = engine.core.view().unwrap().head.history_from + 1000;
        let log = move |commit: &mut Commit<'_>| {
            let mut time = 0;
            for clock in [10, 900, 20, 30, 40, 1, 50, 950].map(|later| start + later) {
                time = clock.max(time);
                commit.log(&LogRecord {
                    time,
                    clock,
                    table: 1,
                    cause: Cause::Write,
                    following: 0,
                    old: None,
                    new: None,
                });
            }
            commit.forced = true;
            Ok(())
        };
        engine.core.commit(Turn::Next, log).await.unwrap();
        let kept =
            [15, 35, 45, 60, 920, 960].map(|at| engine.core.view().unwrap().first_change_after(start + at).unwrap());
        assert_eq!(kept, [1, 4, 5, 7, 7, 8]);
    }
}
