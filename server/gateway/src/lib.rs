//! Leadkey's identity, policy, cache, budgets and execution, with no transport.

mod call;
mod error;

pub use call::{Call, Freshness, Reply, Source};
pub use error::{Error, Reason, Result};
