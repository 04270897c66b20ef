//! Measures the release binary over gRPC, beside its peers. `docs/performance.md` has the method.

mod chart;
mod data;
mod load;
mod machine;
mod measure;
mod peers;
mod report;
mod rig;
mod scenarios;
mod work;

use std::process::Command;

use anyhow::{Result, ensure};
use clap::Parser;

/// The same allocator as the server's, so that the peers have it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Measure only the rows whose `group/name` holds one of these, such as `peers` or `"cached get"`
    filters: Vec<String>,
    /// Fewer and shorter runs
    #[arg(long)]
    quick: bool,
    /// Put the table of each group that ran in full, and the chart, into docs/performance.md
    #[arg(long, conflicts_with = "quick")]
    write: bool,
    /// Record Leadkey with `perf` into this file while the last selected row runs
    #[arg(long, value_name = "FILE", conflicts_with = "write")]
    profile: Option<std::path::PathBuf>,
    /// Be this peer's process
    #[arg(long, hide = true)]
    peer: Option<peers::Kind>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let Some(peer) = arguments.peer {
        return runtime.block_on(peers::serve(peer));
    }
    build_leadkey()?;
    let bench = measure::Bench::new(arguments.filters, arguments.quick, arguments.profile)?;
    runtime.block_on(scenarios::run(&bench, arguments.write))
}

/// Under `cargo run`, builds the server by itself, so that none of the benchmark's features reach it.
fn build_leadkey() -> Result<()> {
    ensure!(!cfg!(debug_assertions), "timings of a debug build mean nothing: add --release");
    if let Some(cargo) = std::env::var_os("CARGO") {
        let status = Command::new(cargo).args(["build", "--release", "--package", "leadkey"]).status()?;
        ensure!(status.success(), "leadkey did not build");
    }
    Ok(())
}
