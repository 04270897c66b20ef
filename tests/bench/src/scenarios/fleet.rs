//! Three sidecars on one table and one `redis-server`: how closely they hold one budget, and how soon a write shows.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leadkey_tests::{Backend, Redis, Sidecar};
use serde_json::json;

use crate::data::{Data, tenant_name};
use crate::load::flood::Flood;
use crate::measure::Bench;
use crate::report::{Goal, Report, figure};
use crate::rig::{Rig, setup};

const COLUMNS: &[&str] = &["Three sidecars", "Measured", "Target"];
const DATA: Data = Data { tenants: 2, ..Data::STANDARD };
/// Read units a second. A get costs half of one.
const BUDGET: f64 = 100.0;
/// Five times the budget.
const CALLS_PER_SECOND: f64 = 1000.0;
const WINDOW: Duration = Duration::from_secs(10);
const WRITES: usize = 500;

const EVEN: [f64; 3] = [1.0 / 3.0; 3];
const SKEWED: [f64; 3] = [0.96, 0.03, 0.01];

pub async fn run(bench: &Bench) -> Result<Report<'_>> {
    let mut report = Report::new(bench, "fleet", COLUMNS);
    if !report.wants("budgets and invalidation") {
        return Ok(report);
    }
    let mut redis = Redis::start().await;
    let config = format!("budget.overrides.{}.read_units_per_second = {BUDGET}\n{}", tenant_name(0), redis.config());
    let first = Rig::loaded(bench, setup(Backend::Dynoxide).config(&config), DATA).await?.sidecar;
    let fleet =
        [bench.cores.start_server(first.another()).await?, bench.cores.start_server(first.another()).await?, first];

    let mut lags = invalidation_lags(&fleet).await?;
    lags.sort_by(f64::total_cmp);
    let (middle, longest) = (lags[lags.len() / 2], lags[lags.len() - 1]);
    let measured = format!("median {} ms, longest {} ms", figure(middle), figure(longest));
    report
        .row("From a write's reply until both others show it", [measured, Goal::AtMost(100.0).verdict(longest, " ms")]);

    let mut hold = async |name, split, tolerance| {
        let served = percent_served(&fleet, split).await?;
        let total: f64 = served.iter().sum();
        let measured = format!("{total:.1}% of the budget ({})", served.map(|part| format!("{part:.0}")).join(" + "));
        report.row(name, [measured, Goal::AtMost(tolerance).verdict((total - 100.0).abs(), "% off")]);
        anyhow::Ok(())
    };
    hold("Even load, from idle", EVEN, 10.0).await?;
    hold("Then 96% of it on one sidecar", SKEWED, 10.0).await?;
    hold("Then all of it on another", [0.0, 1.0, 0.0], 10.0).await?;
    redis.kill();
    hold("Then the link killed, and even load", EVEN, 25.0).await?;
    redis.restart().await;
    hold("Then the link restarted, and 96% on one", SKEWED, 10.0).await?;
    Ok(report)
}

/// What each sidecar serves in one window, as a percentage of the budget.
async fn percent_served(fleet: &[Sidecar; 3], split: [f64; 3]) -> Result<[f64; 3]> {
    let (call, began) = (DATA.keyed("Get", 0), Instant::now());
    let floods = [0, 1, 2].map(|at| Flood::start(&fleet[at], &call, CALLS_PER_SECOND * split[at]));
    tokio::time::sleep(WINDOW).await;
    let tallies = Flood::stop_all(floods)?;
    // Up to the last reply, since calls that were queued at the stop are counted too.
    let budget = BUDGET * began.elapsed().as_secs_f64();
    Ok([0, 1, 2].map(|at| 100.0 * tallies[at].units / budget))
}

/// In milliseconds. Each includes the reads that find the new value.
async fn invalidation_lags(fleet: &[Sidecar; 3]) -> Result<Vec<f64>> {
    let [writer, readers @ ..] = fleet.each_ref().map(|sidecar| sidecar.user(&tenant_name(1), "ann"));
    let (key, mut lags) = (DATA.key(1), Vec::new());
    let key = json!({"folder": key.folder, "id": key.id});
    for _ in 0..WRITES {
        for reader in &readers {
            reader.call("GetCached", key.clone()).await.ok();
            ensure!(reader.call("GetCached", key.clone()).await.cache() == "hit", "there was no entry to clear");
        }
        let views = writer.call("CountView", key.clone()).await.ok()["views"].take();
        let written = Instant::now();
        for reader in &readers {
            while reader.call("GetCached", key.clone()).await.ok()["views"] != views {
                ensure!(written.elapsed() < WINDOW, "a write never showed on another sidecar");
            }
        }
        lags.push(written.elapsed().as_secs_f64() * 1e3);
    }
    Ok(lags)
}
