//! The commands and the configuration.

mod configuration;
mod dev;
mod docs;
mod json;
mod schemas;
mod tables;
