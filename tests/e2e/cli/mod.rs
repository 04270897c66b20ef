//! The commands and the configuration.

mod configuration;
mod dev;
mod docs;
mod schemas;
mod tables;
