//! Running a sidecar: reloads, the drain, probes and telemetry.

mod drain;
mod reload;
mod telemetry;
