//! The embedded partition engine: DynamoDB's data model and rules in one directory. See `docs/engine.md`.
//!
//! One thread commits. It runs queued writes in order, syncs them as a group, and then publishes a `View`,
//! the snapshot from which every read is served.

mod admin;
mod background;
mod catalog;
mod control;
mod disk;
mod engine;
mod erasure;
mod error;
mod expiry;
mod feed;
mod format;
mod history;
mod hot_items;
mod partitions;
mod read;
mod recovery;
mod search;
mod settings;
mod simulation;
mod stalls;
mod store;
mod view;
mod write;

pub use control::Remote;
pub use disk::OBJECTS;
pub use engine::Engine;
pub use error::OpenError;
pub use partitions::{KeyMask, PartitionReport};
pub use recovery::{BackupReader, RecoveryError, Window, backup, restore};
pub use settings::{Settings, Simulation, TableLimit};

/// The readers of stored bytes, for `tests/fuzz`.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::disk::Journal;
    pub use crate::format::{Head, LogRecord, Sizes, TableRecord, Token, bytes, item, key};
}
