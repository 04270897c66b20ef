//! Reading a table's changes in order.

use std::time::SystemTime;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{FeedPosition, Item, Mark, Result, micros};

/// The changes to tables. Those of one item arrive in order; a write that changed nothing has none.
#[async_trait]
pub trait ChangeFeed: Send + Sync + 'static {
    /// `None` means that changes since `start` are no longer kept: read the table afresh and start again.
    async fn follow(&self, table: &str, start: FeedStart) -> Result<Option<Box<dyn FeedReader>>>;

    /// The place before every change made at `time` or later.
    fn position_at(&self, time: SystemTime) -> FeedPosition {
        FeedPosition { floor: micros(time), ..FeedPosition::default() }
    }
}

/// Past changes that backups hold and restores undo, on a backend that lets items be erased from them.
#[async_trait]
pub trait ChangeLog: Send + Sync {
    /// Some of the table's changes, from a number on, or from the oldest that is kept.
    async fn read_log(&self, table: &str, from: u64) -> Result<LogPage>;

    /// From now on feeds, backups and restores take each of these images to be no item.
    async fn erase_images(&self, images: &[ImageId]) -> Result<()>;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LogPage {
    pub images: Vec<(ImageId, Item)>,
    /// The number to go on from.
    pub next: u64,
    /// The number that the next change will get.
    pub end: u64,
}

/// The old or the new item of one change.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ImageId {
    pub change: u64,
    pub is_new: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FeedStart {
    /// The oldest change that is kept.
    Oldest,
    /// Now, or a little before where the backend cannot name the present exactly.
    Recent,
    After(FeedPosition),
}

/// One pass through a table's changes. On DynamoDB it counts as a reader of every shard while it is being asked.
#[async_trait]
pub trait FeedReader: Send {
    /// Covers the start and every page so far.
    fn position(&self) -> &FeedPosition;

    /// Paces itself, and answers within about a second even if nothing has changed. `None` is as in
    /// [`ChangeFeed::follow`]. It may be asked again after an error, but not after its future was dropped.
    async fn next(&mut self) -> Result<Option<FeedPage>>;
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FeedPage {
    pub changes: Vec<ItemChange>,
    /// The reader has caught up with the present.
    pub current: bool,
}

/// At least one of the images is set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ItemChange {
    pub old: Option<Item>,
    pub new: Option<Item>,
    /// The backend deleted the item because its TTL had passed.
    pub expired: bool,
    pub mark: Mark,
}

impl ItemChange {
    /// The bytes of both images.
    pub fn size(&self) -> usize {
        self.old.iter().chain(&self.new).map(Item::size).sum()
    }
}
