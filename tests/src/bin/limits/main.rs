//! The limits that take minutes or many thousands of calls to reach, each at its default. Linux only; see
//! `docs/testing.md`.

// A panic is how a trial fails.
#![allow(clippy::unwrap_used)]

mod calls;
mod connections;
mod rig;
mod samples;
mod tenants;
mod timeouts;

use std::time::Instant;

use clap::Parser;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

#[derive(Parser)]
struct Options {
    /// Run only the trials whose names hold one of these.
    only: Vec<String>,
}

/// Gives the most memory that its process took, in MB.
type Trial = fn() -> LocalBoxFuture<'static, u64>;

macro_rules! trials {
    ($($module:ident::$name:ident,)*) => {
        &[$((stringify!($name), || $module::$name().boxed_local())),*]
    };
}

const TRIALS: &[(&str, Trial)] = trials![
    connections::connections,
    connections::few_file_handles,
    connections::health_streams,
    connections::watches,
    calls::calls_in_flight,
    calls::calls_of_16_kb,
    calls::waiting_calls,
    calls::bytes_in_flight,
    calls::stalled_requests,
    calls::pages_at_once,
    calls::unread_pages,
    tenants::verified_tokens,
    tenants::tenants_with_spend,
    tenants::other_tenants,
    tenants::sessions,
    tenants::stalled_sts,
    samples::samples_of_text,
    samples::samples_of_small_values,
    timeouts::timeouts,
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Options { only } = Options::parse();
    leadkey_tests::allow_all_files();
    let chosen =
        Vec::from_iter(TRIALS.iter().filter(|(name, _)| only.is_empty() || only.iter().any(|it| name.contains(it))));
    assert!(!chosen.is_empty(), "no trial has such a name");
    for (name, trial) in chosen {
        let began = Instant::now();
        println!("{name}: at most {} MB, in {} s", trial().await, began.elapsed().as_secs());
    }
}
