//! Three sidecars under mixed calls while all that they depend on fails in turn. Linux only; see `docs/testing.md`.

// A panic is how the rig fails. What the sidecars do wrong goes to the verdict.
#![allow(clippy::unwrap_used)]

mod calls;
mod footprint;
mod ledger;
mod outages;
mod rig;
mod sabotage;
mod stored;
mod verdict;
mod watchers;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use clap::Parser;
use footprint::Footprint;
use ledger::{Ledger, Mark};
use rig::{Doors, Rig};
use tokio::task::{LocalSet, spawn_local};
use verdict::{Promise, Verdict};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// How long to go on. A run lasts at least until it has met every fault and every tenant has been answered.
    #[arg(long, default_value_t = 1200)]
    seconds: u64,
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(i64::from(calls::BUSY)..))]
    tenants: u32,
    /// Calls a second, over all sidecars.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// Break every promise on purpose, and succeed only if every check notices.
    #[arg(long)]
    sabotage: bool,
}

/// What the tasks of a run share. They take turns on one thread.
struct Soak {
    options: Options,
    began: Instant,
    doors: Doors,
    ledger: RefCell<Ledger>,
    verdict: Verdict,
    /// How often each outcome came.
    outcomes: RefCell<BTreeMap<String, u64>>,
    /// The changes that watches have had, each as a write and a tally.
    heard: RefCell<HashSet<(Mark, &'static str)>>,
    ending: Cell<bool>,
}

impl Soak {
    fn note(&self, outcome: String) {
        *self.outcomes.borrow_mut().entry(outcome).or_default() += 1;
    }

    fn length(&self) -> Duration {
        Duration::from_secs(self.options.seconds)
    }

    /// How long service may take to resume once a fault has ended.
    fn patience(&self) -> Duration {
        Duration::from_secs(if self.options.sabotage { 3 } else { 30 })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // A stalled backend holds a connection for each call.
    leadkey_tests::allow_all_files();
    let options = Options::parse();
    let expected = if options.sabotage { Promise::ALL.to_vec() } else { Vec::new() };
    let broken = LocalSet::new().run_until(run(options)).await;
    if broken == expected { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn run(options: Options) -> Vec<Promise> {
    let (mut rig, doors) = Rig::start().await;
    let (ledger, began) = (Ledger::new(options.tenants).into(), Instant::now());
    let (verdict, outcomes, heard, ending) = Default::default();
    let soak = Rc::new(Soak { options, began, doors, ledger, verdict, outcomes, heard, ending });
    let footprint = Footprint::of(rig.survivor());

    let watchers = watchers::start(&soak).await;
    let (load, samples) = (spawn_local(calls::load(soak.clone())), spawn_local(footprint.sample(soak.clone())));
    let mut leaked = Vec::new();
    if soak.options.sabotage {
        leaked = sabotage::run(&soak, &mut rig).await;
    } else {
        outages::run(&soak, &mut rig).await;
    }
    soak.ending.set(true);
    load.await.unwrap();
    let samples = samples.await.unwrap();

    // Ends the requests that the proxy still holds, and leaves the tables as the file has them.
    rig.stop_backend();
    rig.start_backend();
    stored::check(&soak, &rig.items().await);
    watchers.finish(&soak).await;
    footprint.check_memory(&soak, &samples);
    footprint.check_handles(&soak).await;
    drop(leaked);
    rig.stop().await;

    println!("\n{:.0?}, {} tenants", soak.began.elapsed(), soak.options.tenants);
    soak.outcomes.borrow().iter().for_each(|(outcome, count)| println!("{count:>9}  {outcome}"));
    soak.verdict.report()
}
