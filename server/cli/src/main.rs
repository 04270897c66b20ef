//! The `leadkey` command: configuration, wiring and thin commands.

mod admin;
mod aftermath;
mod backend;
mod commands;
mod config;
mod control;
mod descriptors;
mod dev_data;
mod job;
mod objects;
mod progress;
mod project;
mod reload;
mod reports;
mod rollout;
mod sidecar;
mod signals;
mod suggest;
mod telemetry;
mod tour;
mod versions;
mod watch;
mod wiring;

use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each thread keeps a heap as large as the largest page that it has read.
const POOL_OF_A_LONG_COMMAND: usize = 4;

/// A gRPC data-access sidecar and policy gateway for DynamoDB
#[derive(Parser)]
#[command(name = "leadkey", version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let outcome = runtime(&command).map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // A name lookup that hangs on a blocking thread must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            telemetry::logs::report_fatal(&error);
            ExitCode::FAILURE
        }
    }
}

/// A thread for each core that the container's CPU limit and the affinity mask allow. On one core the
/// single-threaded scheduler spares every call its work stealing.
fn runtime(command: &commands::Command) -> std::io::Result<Runtime> {
    let mut builder = match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    if command.is_long() {
        builder.max_blocking_threads(POOL_OF_A_LONG_COMMAND);
    }
    builder.enable_all().build()
}
