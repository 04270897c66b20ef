//! How far a long job has got.

use std::fmt;

/// Counts of items.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    Checked(u64),
    Loaded { done: u64, total: Option<u64> },
    Exported(u64),
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checked(done) => write!(out, "checked {done} items"),
            Self::Loaded { done, total: Some(total) } => write!(out, "loaded {done} of {total} items"),
            Self::Loaded { done, total: None } => write!(out, "loaded {done} items"),
            Self::Exported(done) => write!(out, "exported {done} items"),
        }
    }
}
