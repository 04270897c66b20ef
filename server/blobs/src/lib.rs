//! Large values: compression, objects in S3 or a directory, and their collector. See `docs/large-values.md`.
//!
//! An object is written once, under a new name, before the one item that refers to it. It is deleted only when that
//! item has been seen without it twice, a retention apart.

mod bucket;
mod collect;
mod erase;
mod error;
mod names;
mod objects;
mod owner;
mod packed;
mod s3;
mod schedule;
mod settings;
mod values;
mod workers;

pub use bucket::Bucket;
pub use collect::{Collector, Tally};
pub use error::{Error, Result};
pub use names::Reference;
pub use objects::{Home, Objects};
pub use owner::{Identity, Tables};
pub use packed::{Body, Digest, Packed};
pub use settings::{Settings, Timing};
pub use values::{Packing, Upload, holds_same, open, pack, plain_bytes, stays_plain};
pub use workers::off_thread;
