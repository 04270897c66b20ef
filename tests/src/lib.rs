//! The harness for tests that drive the real `leadkey` binary. Everything it starts listens on loopback.

// A panic is how a test fails.
#![allow(clippy::unwrap_used)]

mod background;
mod endpoint;
mod process;

pub use background::Background;
pub use endpoint::Endpoint;
pub use process::{Process, aws_environment, python};
