//! End-to-end tests of the real binary, a module to a topic. One test binary keeps builds short.

#![allow(clippy::unwrap_used)]

mod admin;
mod baseline;
mod budgets;
mod cli;
mod console;
mod design;
mod docs;
mod engine;
mod explain;
mod freshness;
mod harness;
mod large;
mod layers;
mod limits;
mod moves;
mod operations;
mod oracle;
mod others;
mod patterns;
mod planner;
mod rollouts;
mod shop;
mod store;
mod tenancy;
mod watch;
mod wire;
