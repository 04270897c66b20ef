//! What a call asks of DynamoDB, and the policy applied to it.
//!
//! Nothing here plans a call. The real gateway runs it in front of a store that records each request, and the DynamoDB
//! store says what each looks like on the wire.

mod bindings;
pub mod declared;
mod explanation;
mod footprint;
mod notes;
mod observation;
mod policy;
mod recorder;
mod text;

pub use explanation::Explanation;
pub use observation::{Observation, Refusal, Request, observe};
