//! Erasing items from the change log.
//!
//! The log's files are written once and in order, and the check at opening relies on that. So an erased image gets a
//! mark in the `data` keyspace, and whatever reads images leaves out the marked ones. A backup has neither.

use std::ops::Range;

use async_trait::async_trait;
use fjall::{KvPair, Slice};
use leadkey_store::{ChangeLog, ImageId, LogPage, Result};

use crate::Engine;
use crate::engine::blocking;
use crate::format::LogRecord;
use crate::format::key::{self, Key};
use crate::view::View;
use crate::write::{Commit, Turn};

/// The most marks that one trim of the log removes, so that writes wait little for it.
const MARKS_IN_A_TRIM: usize = 20_000;

#[async_trait]
impl ChangeLog for Engine {
    async fn read_log(&self, table: &str, from: u64) -> Result<LogPage> {
        let (view, table) = (self.core.view()?, table.to_owned());
        let end = view.head.next_change;
        let from = from.clamp(view.head.first_change, end);
        let (changes, last) = blocking(move || view.feed_page(&table, from)).await?;
        let mut images = Vec::new();
        for logged in changes {
            let change = logged.mark.sequence.count() - 1;
            images.extend(logged.old.map(|item| (ImageId { change, is_new: false }, item)));
            images.extend(logged.new.map(|item| (ImageId { change, is_new: true }, item)));
        }
        Ok(LogPage { images, next: last.map_or(end, |last| last.sequence.count()), end })
    }

    async fn erase_images(&self, images: &[ImageId]) -> Result<()> {
        let images = images.to_vec();
        let mark = move |commit: &mut Commit<'_>| {
            let logged = commit.head.first_change..commit.head.next_change;
            for image in images.into_iter().filter(|image| logged.contains(&image.change)) {
                commit.set(key::erased(image.change, image.is_new), Some(Slice::empty()));
                commit.head.erased_before = commit.head.erased_before.max(image.change + 1);
            }
            Ok(())
        };
        self.core.commit(Turn::Next, mark).await
    }
}

impl View {
    /// As [`Self::changes`], without the images that were erased.
    pub(crate) fn unerased_changes(&self, numbers: Range<u64>) -> impl Iterator<Item = Result<KvPair>> + Send + use<> {
        // Most reads are of the newest changes, and need not look for marks.
        let mut marks = (numbers.start < self.head.erased_before).then(|| self.rows(marks_of(&numbers)).peekable());
        (numbers.start..).zip(self.changes(numbers)).map(move |(number, change)| {
            let Some(marks) = &mut marks else { return change };
            let mut is_erased = |is_new| {
                let wanted = key::erased(number, is_new);
                let mark = marks.next_if(|mark| mark.as_ref().map_or(true, |(key, _)| **key == *wanted));
                mark.transpose().map(|mark| mark.is_some())
            };
            let ((key, row), erases_old, erases_new) = (change?, is_erased(false)?, is_erased(true)?);
            if !erases_old && !erases_new {
                return Ok((key, row));
            }
            Ok((key, LogRecord::decode(&row)?.without(erases_old, erases_new).encode().into()))
        })
    }

    /// The number after the last change that has a mark.
    pub(crate) fn find_erased_before(&self) -> Result<u64> {
        let last = self.rows(marks_of(&(0..self.head.next_change))).next_back().transpose()?;
        Ok(last.and_then(|(mark, _)| key::erased_change(&mark)).map_or(0, |change| change + 1))
    }

    /// Some marks of changes that the log no longer holds.
    pub(crate) fn outdated_marks(&self) -> Result<Vec<Key>> {
        if self.head.erased_before == 0 {
            return Ok(Vec::new());
        }
        let marks = self.rows(marks_of(&(0..self.head.first_change))).take(MARKS_IN_A_TRIM);
        marks.map(|mark| Ok(mark?.0.to_vec())).collect()
    }
}

fn marks_of(changes: &Range<u64>) -> Range<Key> {
    key::erased(changes.start, false)..key::erased(changes.end, false)
}
