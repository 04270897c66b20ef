//! How a store fails. Each variant says whether a write was applied.

use serde::{Deserialize, Serialize};

use crate::{Item, Text};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// Not applied. Each failed write's position in the request, with the item as it stood, if there was one.
    #[error("a condition failed")]
    ConditionFailed(Vec<(usize, Option<Item>)>),
    /// Not applied, because it met a transaction. Safe to retry.
    #[error("the item is being changed by a transaction")]
    Conflict,
    /// Not applied. Safe to retry.
    #[error("throttled: {reason}")]
    Throttled {
        /// DynamoDB's name for the limit, such as `TableWriteKeyRangeThroughputExceeded`.
        reason: Text,
    },
    /// Not applied: the request never left, or was turned away unread. Safe to retry.
    #[error("the backend is unavailable: {0}")]
    Unavailable(String),
    /// A write may have been applied, or may be yet. Reads, and transactions with the same token, are safe to retry.
    #[error("the backend gave no answer: {0}")]
    Unknown(String),
    /// Not applied: the request breaks one of DynamoDB's rules or limits.
    #[error("{0}")]
    Invalid(String),
    /// Not applied.
    #[error("table `{0}` does not exist; `leadkey table apply` creates it")]
    NoSuchTable(Text),
    /// Not applied, and retrying will not help until an operator acts: denied access, a full disk, a damaged file.
    #[error("{0}")]
    Failed(String),
}
