//! Logs, metrics and traces.

pub mod logs;
pub mod metrics;
mod otlp;
pub mod traces;
