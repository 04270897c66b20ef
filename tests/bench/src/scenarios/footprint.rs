//! What a sidecar in front of DynamoDB takes, and saves, at an ordinary load.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use leadkey_tests::{Backend, Fault, Gate};
use tokio::sync::OnceCell;

use crate::data::Data;
use crate::load::{Until, Work};
use crate::machine::{Core, resident_mb};
use crate::measure::Bench;
use crate::peers::{Kind, Peer};
use crate::report::{Goal, Report, figure};
use crate::rig::{Rig, cache_of, forwarding_to, setup};

const DATA: Data = Data::STANDARD;
const COLUMNS: &[&str] = &["What", "Leadkey", "Beside", "Target"];
const RATE: u32 = 1000;
/// On demand, in us-east-1.
const DOLLARS_A_MILLION_READS: f64 = 0.125;
const DOLLARS_A_MILLION_WRITES: f64 = 0.625;

pub async fn run(bench: &Bench) -> Result<Report<'_>> {
    let mut report = Report::new(bench, "footprint", COLUMNS);
    let dynamodb = OnceCell::new();
    let sidecar = async |config: &str| {
        let backend = dynamodb.get_or_try_init(|| Peer::dynoxide(bench, Kind::DynoxideInMemory, DATA)).await?;
        bench.cores.pin(backend.target.pid, Core::Load)?;
        Rig::start(bench, forwarding_to(&backend.url()).config(config), DATA).await
    };
    if report.wants("Cached get at 1,000/s") {
        let work = Rc::new(|serial| DATA.keyed("GetCached", serial % DATA.tenants));
        let rig = sidecar("").await?;
        let cpu = at_a_steady_rate(&mut report, "Cached get", &rig, work).await?;
        let [millicores, bare] = cpu.map(|micros| micros * f64::from(RATE) / 1000.0);
        let [resident, own] = resident_mb(rig.target.pid)?;
        let cpu = [
            figure(millicores) + " millicores",
            figure(bare) + ", bare tonic",
            Goal::AtMost(70.0).verdict(millicores, ""),
        ];
        report.row("Cached get at 1,000/s: CPU", cpu);
        let memory = [
            format!("{} MB, {} of it not code", figure(resident), figure(own)),
            String::new(),
            Goal::AtMost(25.0).verdict(resident, ""),
        ];
        report.row("Cached get at 1,000/s: resident, with 1,000 tokens and entries", memory);
    }
    let each_folder: Work = Rc::new(|serial| DATA.listing("ListCached", serial % DATA.tenants));
    if report.wants("Cached query of 50 at 1,000/s") {
        at_a_steady_rate(&mut report, "Cached query of 50", &sidecar(&cache_of(256)).await?, each_folder.clone())
            .await?;
    }
    if report.wants("Cache bound") {
        let (off, small) = (sidecar("").await?, sidecar(&cache_of(8)).await?);
        let uncached = Rc::new(|serial| DATA.listing("List", serial % DATA.tenants));
        off.target.load(uncached).in_flight(1, 4).run(Until::Calls(3 * DATA.tenants)).await?;
        small.target.load(each_folder).in_flight(1, 4).run(Until::Calls(3 * DATA.tenants)).await?;
        let [small, off] = [resident_mb(small.target.pid)?[0], resident_mb(off.target.pid)?[0]].map(figure);
        let cells = [format!("{small} MB"), format!("{off} MB, uncached"), String::new()];
        report.row("Cache bound: resident after 130 MB of pages through an 8 MB cache", cells);
    }
    if report.wants("Savings") {
        let [with, without] = [cost(&sidecar("").await?, "GetCached").await?, cost(&sidecar("").await?, "Get").await?];
        let name = "Savings: a million calls, 1 in 50 a write, from a cold cache";
        report.row(name, [with, without + ", uncached", String::new()]);
    }
    if report.wants("Stampede") {
        let reads = stampede(bench).await? as f64;
        let cells = [format!("{reads} backend read"), String::new(), Goal::AtMost(1.0).verdict(reads, "")];
        report.row("Stampede: 1,000 concurrent misses of one key", cells);
    }
    Ok(report)
}

/// Reports latency beside bare tonic's, and gives the CPU of a call for each.
async fn at_a_steady_rate(report: &mut Report<'_>, name: &str, rig: &Rig, work: Work) -> Result<[f64; 2]> {
    let bare = Peer::bare(report.bench, &rig.target, None).await?;
    let loads = [&rig.target, &bare.target].map(|server| server.load(work.clone()).paced(RATE));
    for load in &loads {
        load.run(Until::Calls(DATA.tenants)).await?;
    }
    let [ours, theirs] = report.bench.compare_until(Until::Calls(RATE.into()), loads.each_ref()).await?;
    for (percentile, ours, theirs) in [("p50", ours.p50, theirs.p50), ("p99", ours.p99, theirs.p99)] {
        let beside = format!("{} µs, bare tonic", figure(theirs));
        let cells = [figure(ours) + " µs", beside, Goal::AtMost(1.3).verdict(ours / theirs, "×")];
        report.row(&format!("{name} at 1,000/s: {percentile}"), cells);
    }
    Ok([ours.cpu, theirs.cpu])
}

/// The units and dollars of a read-heavy mix, scaled up from 50,000 calls. Writes have the same skew as reads.
async fn cost(rig: &Rig, get: &'static str) -> Result<String> {
    const CALLS: u64 = 50_000;
    let mix = move |serial: u64| DATA.keyed(if serial % 50 == 49 { "CountView" } else { get }, DATA.skewed());
    let units = async |metric| rig.sidecar.metric(metric, &[]).await / CALLS as f64;
    let warming_up = units("leadkey_read_units_total").await;
    rig.target.load(Rc::new(mix)).in_flight(1, 4).run(Until::Calls(CALLS)).await?;
    let (reads, writes) =
        (units("leadkey_read_units_total").await - warming_up, units("leadkey_write_units_total").await);
    let dollars = reads * DOLLARS_A_MILLION_READS + writes * DOLLARS_A_MILLION_WRITES;
    Ok(format!("{} read units, ${dollars:.3} with the writes", figure(reads * 1e6)))
}

/// Counts reads at the backend, which answers late enough for every call to have missed.
async fn stampede(bench: &Bench) -> Result<usize> {
    let data = Data { tenants: 1, ..DATA };
    let rig = Rig::loaded(bench, setup(Backend::Proxied), data).await?;
    let proxy = rig.sidecar.proxy();
    proxy.reset_counts();
    proxy.always("read", Fault::HoldReply(Gate::after(Duration::from_millis(200))));
    rig.target.load(Rc::new(move |_| data.keyed("GetCached", 0))).in_flight(10, 100).run(Until::Calls(1000)).await?;
    Ok(proxy.count("read"))
}
