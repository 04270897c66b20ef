//! End-to-end tests of the real binary, a module to a topic. One test binary keeps builds short.

#![allow(clippy::unwrap_used)]

mod cli;
mod engine;
mod harness;
mod operations;
mod shop;
mod wire;
