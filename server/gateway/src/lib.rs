//! Leadkey's identity, policy, cache, budgets and execution, with no transport.

pub mod audit;
pub mod budget;
mod call;
mod error;
pub mod identity;
mod seal;

pub use call::{Call, Freshness, Reply, Source};
pub use error::{Error, Reason, Result};
pub use seal::Sealer;
