//! Reading a table's changes in order.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Item, Result};

/// The changes to a table. Those of one item arrive in order; a write that changed nothing has none.
#[async_trait]
pub trait ChangeFeed: Send + Sync + 'static {
    /// Up to `limit` changes from `start`, waiting up to `wait` for the first. An empty page is not the end.
    ///
    /// `None` means that changes since `start` are no longer kept: read the table afresh and start again.
    async fn changes(&self, table: &str, start: &FeedStart, limit: u32, wait: Duration) -> Result<Option<FeedPage>>;
}

#[derive(Debug, Clone, PartialEq)]
pub enum FeedStart {
    /// The oldest change that is kept.
    Oldest,
    /// Only changes still to come.
    Latest,
    /// Changes made at this time or later.
    At(SystemTime),
    After(FeedCursor),
}

/// A place in one backend's feed. It can be stored, and survives a restart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FeedCursor(pub Bytes);

#[derive(Debug, Clone, PartialEq)]
pub struct FeedPage {
    pub changes: Vec<ItemChange>,
    /// Where to go on from.
    pub cursor: FeedCursor,
}

/// At least one of the images is set.
#[derive(Debug, Clone, PartialEq)]
pub struct ItemChange {
    pub old: Option<Item>,
    pub new: Option<Item>,
    pub time: SystemTime,
    /// The backend deleted the item because its TTL had passed.
    pub expired: bool,
    /// The place just after this change.
    pub cursor: FeedCursor,
}
