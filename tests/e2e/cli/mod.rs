//! The commands and the configuration.

mod configuration;
mod dev;
pub mod docs;
mod schemas;
mod tables;
