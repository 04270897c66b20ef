//! The change log as a [`ChangeFeed`]. It is one shard, and a change's sequence is how many have been logged with it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use leadkey_store::{
    ChangeFeed, FeedPage, FeedPosition, FeedReader, FeedStart, ItemChange, Mark, Result, Sequence, Text, limits,
};

use crate::Engine;
use crate::engine::{Core, blocking};
use crate::format::{Cause, LogRecord, item};
use crate::view::View;

const SHARD: u64 = 0;
const PAGE_CHANGES: usize = 1000;
/// All tables share the log, so a page also ends after passing over this much of other tables' changes.
const PASSED_BYTES: usize = 16 * limits::PAGE_BYTES;
const LONGEST_WAIT: Duration = Duration::from_secs(1);

struct Reader {
    core: Arc<Core>,
    table: Text,
    position: FeedPosition,
    /// The number of the next change in the log.
    next: u64,
    current: bool,
}

#[async_trait]
impl ChangeFeed for Engine {
    async fn follow(&self, table: &str, start: FeedStart) -> Result<Option<Box<dyn FeedReader>>> {
        let view = self.core.view()?;
        view.catalog.table(table)?;
        let Some((position, next)) = blocking(move || view.locate(start)).await? else { return Ok(None) };
        Ok(Some(Box::new(Reader { core: self.core.clone(), table: table.into(), position, next, current: false })))
    }
}

#[async_trait]
impl FeedReader for Reader {
    fn position(&self) -> &FeedPosition {
        &self.position
    }

    async fn next(&mut self) -> Result<Option<FeedPage>> {
        let committed = self.core.committed.notified();
        if self.current && self.core.view()?.head.next_change == self.next {
            tokio::time::timeout(LONGEST_WAIT, committed).await.ok();
        }
        let (view, table, from) = (self.core.view()?, self.table.clone(), self.next);
        let end = view.head.next_change;
        if from < view.head.first_change {
            return Ok(None);
        }
        let (changes, last) =
            if from == end { Default::default() } else { blocking(move || view.feed_page(&table, from)).await? };
        if let Some(last) = last {
            self.position.pass(last);
            self.next = last.sequence.count();
        }
        self.current = self.next == end;
        Ok(Some(FeedPage { changes, current: self.current }))
    }
}

impl View {
    /// The table's changes from a number on, and the last change of any table that was passed.
    pub(crate) fn feed_page(&self, table: &str, from: u64) -> Result<(Vec<ItemChange>, Option<Mark>)> {
        let space = self.catalog.table(table)?.record.space;
        let (mut changes, mut last, mut bytes, mut passed) = (Vec::new(), None, 0, 0);
        for (count, row) in (from + 1..).zip(self.unerased_changes(from..self.head.next_change)) {
            let (_, row) = row?;
            let record = LogRecord::decode(&row)?;
            let mark = *last.insert(mark(count, record.time));
            passed += row.len();
            if record.table == space {
                bytes += row.len();
                changes.push(ItemChange {
                    old: record.old.map(item::decode).transpose()?,
                    new: record.new.map(item::decode).transpose()?,
                    expired: record.cause == Cause::Expiry,
                    mark,
                });
            }
            if changes.len() == PAGE_CHANGES || bytes >= limits::PAGE_BYTES || passed >= PASSED_BYTES {
                break;
            }
        }
        Ok((changes, last))
    }

    /// The place of `start`, and the number of the change after it. `None` where changes since then are gone.
    fn locate(&self, start: FeedStart) -> Result<Option<(FeedPosition, u64)>> {
        let head = &self.head;
        let (floor, passed) = match start {
            FeedStart::Oldest => (0, mark(head.first_change, head.history_from)),
            FeedStart::Recent => (0, mark(head.next_change, head.time)),
            FeedStart::After(position) if !position.is_in(head.lineage) => return Ok(None),
            FeedStart::After(position @ FeedPosition { floor, .. }) => match position.mark(SHARD) {
                Some(mark) => (floor, *mark),
                None if floor < head.history_from && head.first_change > 0 => return Ok(None),
                None => (floor, mark(self.first_change_from(floor)?, floor)),
            },
        };
        let next = passed.sequence.count();
        let position = FeedPosition { stream: head.lineage, floor, marks: vec![passed] };
        Ok((head.first_change..=head.next_change).contains(&next).then_some((position, next)))
    }
}

fn mark(count: u64, time: u64) -> Mark {
    Mark { shard: SHARD, sequence: Sequence::counted(count), time }
}
