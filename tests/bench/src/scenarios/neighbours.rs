//! One tenant's latency while another floods the same sidecar.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use leadkey_tests::Backend;

use crate::data::{Data, Message, tenant_name};
use crate::load::flood::Flood;
use crate::load::{Load, Until};
use crate::measure::{Bench, median, settle};
use crate::report::{Goal, Report, figure};
use crate::rig::{Rig, setup};

const COLUMNS: &[&str] =
    &["The flood", "Its units a second", "The neighbour", "Quiet p99, µs", "Beside the flood", "Ratio", "Target"];
const GOAL: Goal = Goal::AtMost(2.0);
const DATA: Data = Data { tenants: 2, ..Data::STANDARD };
const RUN: Duration = Duration::from_secs(2);
const ROUNDS: usize = 3;
/// Documents alternate between the two tenants.
const NOISY: u64 = 1;
const QUIET: u64 = 0;
const HUGE: u64 = 1001;

pub async fn run(bench: &Bench) -> Result<Report<'_>> {
    let mut report = Report::new(bench, "neighbours", COLUMNS);
    let floods = [
        ("5,000 gets a second, on a budget for 100", DATA.keyed("Get", NOISY), 5000.0),
        ("1,000 tiny updates a second to a 400 KB item, on the default budget", DATA.keyed("CountView", HUGE), 1000.0),
    ];
    for (name, call, per_second) in floods {
        if !report.wants(name) {
            continue;
        }
        let rig = start(bench).await?;
        for (work, method) in [("Gets", "Get"), ("Updates", "CountView")] {
            let neighbour = rig.target.load(Rc::new(move |_| DATA.keyed(method, QUIET))).paced(500);
            let (mut quiet, mut beside, mut units) = (Vec::new(), Vec::new(), 0.0);
            for _ in 0..ROUNDS {
                quiet.push(p99(&neighbour).await?);
                let flood = Flood::start(&rig.sidecar, &call, per_second);
                beside.push(p99(&neighbour).await?);
                units += Flood::stop_all([flood])?[0].units;
                settle(rig.target.pid).await?;
            }
            let (quiet, beside) = (median(quiet), median(beside));
            let (rate, ratio) = (units / RUN.as_secs_f64() / ROUNDS as f64, beside / quiet);
            let figures = [figure(quiet), figure(beside), figure(ratio) + "×", GOAL.verdict(ratio, "×")];
            report.row(name, [figure(rate), work.into()].into_iter().chain(figures));
        }
    }
    Ok(report)
}

async fn start(bench: &Bench) -> Result<Rig> {
    let budget = "{ read_units_per_second = 50, write_units_per_second = 1000 }";
    let setup = setup(Backend::Engine).config(&format!("budget.overrides.{} = {budget}", tenant_name(NOISY)));
    let rig = Rig::loaded(bench, setup, DATA).await?;
    let huge = Message { body: "x".repeat(405_000), ..DATA.key(HUGE) };
    let create = move |_| DATA.call("Create", Message { docs: vec![huge.clone()], ..Message::default() }, HUGE, 1);
    rig.target.load(Rc::new(create)).run(Until::Calls(1)).await?;
    Ok(rig)
}

/// Fails if any call is refused.
async fn p99(load: &Load) -> Result<f64> {
    let mut latencies = load.run(Until::Time(RUN)).await?;
    latencies.sort_by(f64::total_cmp);
    Ok(latencies[latencies.len() * 99 / 100])
}
