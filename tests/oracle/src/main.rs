//! Long runs of the oracle. `docs/testing.md` has the commands.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use clap::{Parser, ValueEnum};
use leadkey_oracle::{Binary, Counts, Finding, Options, Settings, check, migration, rollouts, shrink};
use leadkey_tests::Backend;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Checks a leadkey binary against a model, over generated schemas and histories
#[derive(Parser)]
struct Arguments {
    /// The first schema's seed. Each later one has the next.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[arg(long, default_value_t = 1000)]
    schemas: u64,
    /// The length of a history. Each runs twice, plainly and as a variant, except under contention.
    #[arg(long, default_value_t = 100)]
    calls: usize,
    #[arg(long, value_enum, default_value_t = Mode::Engine)]
    on: Mode,
    /// A change that every pair of schemas has
    #[arg(long, value_enum)]
    change: Option<rollouts::Feature>,
    /// How many items a migration moves
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(100..=10_000_000))]
    items: u64,
    /// The binary to check [default: the one beside this program]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// A variable for the binary, as NAME=VALUE
    #[arg(long, value_parser = variable)]
    env: Vec<(String, String)>,
    /// Leave out the options that release 0.1.0 lacks
    #[arg(long)]
    released: bool,
    /// Go on after a finding, and print one of each kind
    #[arg(long)]
    keep_going: bool,
    /// Print findings as they were found
    #[arg(long)]
    no_shrink: bool,
    /// How many schemas share a sidecar
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..=200))]
    batch: u64,
    /// How many batches run at once
    #[arg(long, default_value_t = 2)]
    jobs: usize,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    Engine,
    Dynoxide,
    /// dynoxide, with concurrent calls on two sidecars
    Contention,
    /// dynoxide, with a pair of schemas for each seed, through rollouts, rollbacks and outages
    Rollouts,
    /// dynoxide, with one schema whose items move to new keys under traffic
    Migration,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

/// The findings of one kind: the one with the fewest calls, and the seed and shape of each.
struct Group {
    example: Finding,
    members: Vec<(u64, String)>,
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts").block_on(work)
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let binary = Binary { path: arguments.binary.clone(), environment: arguments.env.clone() };
    let is_sound = match arguments.on {
        Mode::Rollouts => block_on(pairs(&arguments, &binary)),
        Mode::Migration => {
            let outcome = block_on(migration::check(&binary, arguments.items, arguments.seed));
            println!("{}", outcome.as_ref().map_or_else(String::clone, ToString::to_string));
            outcome.is_ok()
        }
        Mode::Engine | Mode::Dynoxide | Mode::Contention => schemas(&arguments),
    };
    if is_sound { ExitCode::SUCCESS } else { ExitCode::from(3) }
}

async fn pairs(arguments: &Arguments, binary: &Binary) -> bool {
    let (start, mut counts, mut found) = (Instant::now(), rollouts::Counts::default(), 0);
    for seed in arguments.seed..arguments.seed + arguments.schemas {
        if let Err(failure) = rollouts::check(binary, seed, arguments.change, &mut counts).await {
            println!("{failure}");
            found += 1;
            if !arguments.keep_going {
                break;
            }
        }
    }
    let (rollouts::Counts { pairs, events, calls, pending }, seconds) = (counts, start.elapsed().as_secs());
    println!(
        "{pairs} pairs, {events} events, {calls} calls of which {pending} were pending, in {seconds} s: {found} findings"
    );
    found == 0
}

fn schemas(arguments: &Arguments) -> bool {
    let options = Options {
        backend: if arguments.on == Mode::Engine { Backend::Engine } else { Backend::Dynoxide },
        binary: arguments.binary.clone(),
        environment: arguments.env.clone(),
        settings: Settings {
            calls: arguments.calls,
            released: arguments.released,
            concurrent: arguments.on == Mode::Contention,
        },
    };
    let start = Instant::now();
    let (counts, groups) = explore(arguments, &options);
    let (Counts { schemas, methods, calls }, seconds) = (counts, start.elapsed().as_secs_f64());
    let found: usize = groups.values().map(|group| group.members.len()).sum();
    for Group { example, members } in groups.into_values().take(if arguments.keep_going { usize::MAX } else { 1 }) {
        println!("== {} of this kind: {}", members.len(), example.summary());
        members.iter().take(8).for_each(|(seed, shape)| println!("   seed {seed}: {shape}"));
        println!("{}", if arguments.no_shrink { example } else { block_on(shrink(&options, example)) });
    }
    let rate = calls as f64 / seconds;
    println!(
        "{schemas} schemas, {methods} methods, {calls} calls in {seconds:.0} s ({rate:.0} a second): {found} findings"
    );
    found == 0
}

fn explore(arguments: &Arguments, options: &Options) -> (Counts, BTreeMap<String, Group>) {
    let (next, end) = (AtomicU64::new(arguments.seed), arguments.seed + arguments.schemas);
    let (results, stop) = (Mutex::new((Counts::default(), BTreeMap::new())), AtomicBool::new(false));
    let work = || {
        while !stop.load(Ordering::Relaxed) {
            let first = next.fetch_add(arguments.batch, Ordering::Relaxed);
            if first >= end {
                return;
            }
            let mut counts = Counts::default();
            let findings = block_on(check(options, first..end.min(first + arguments.batch), &mut counts));
            stop.fetch_or(!findings.is_empty() && !arguments.keep_going, Ordering::Relaxed);
            let (total, groups) = &mut *results.lock().expect("no job panics with the lock");
            total.schemas += counts.schemas;
            total.methods += counts.methods;
            total.calls += counts.calls;
            findings.into_iter().for_each(|finding| add(groups, finding));
        }
    };
    std::thread::scope(|scope| (0..arguments.jobs).for_each(|_| drop(scope.spawn(work))));
    results.into_inner().expect("no job panics with the lock")
}

fn add(groups: &mut BTreeMap<String, Group>, finding: Finding) {
    let group = groups.entry(finding.summary()).or_insert_with(|| Group { example: finding.clone(), members: vec![] });
    group.members.push((finding.case.seed, finding.shape.clone()));
    if finding.case.history.len() < group.example.case.history.len() {
        group.example = finding;
    }
}
