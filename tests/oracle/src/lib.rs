//! The oracle: generated schemas and histories, run against the real binary over gRPC.
//!
//! - [`generate`] makes a [`case::Case`] from a seed, with a [`schema`] that records what its author meant.
//! - [`model`] says what each call must answer. It is written from the manual, and shares no code with the server.
//! - [`run`] serves a batch of cases from one deployment, and compares their answers with each other and the model.
//! - [`shrink`] cuts a failing case down to a few fields and calls.
//! - [`rollouts`] runs two versions of a schema together, and has a model of its own.
//! - [`migration`] moves a table of any size to new keys under traffic.

mod case;
mod decimal;
mod finding;
mod fleet;
mod generate;
pub mod migration;
mod model;
mod planted;
pub mod rollouts;
mod run;
mod schema;
mod shrink;
mod site;
mod value;
mod wire;

use std::ops::Range;

pub use finding::Finding;
pub use fleet::Binary;
pub use generate::Settings;
pub use run::{Counts, Options};
pub use shrink::shrink;

/// Runs the cases of these seeds on one deployment. A few dozen keep a sidecar busy.
pub async fn check(options: &Options, seeds: Range<u64>, counts: &mut Counts) -> Vec<Finding> {
    let mut cases = Vec::from_iter(seeds.map(|seed| generate::case(seed, options.settings)));
    run::batch(options, &mut cases, true, counts).await.into_iter().map(|(_, finding)| finding).collect()
}
