//! What tokens and budgets add to a call, timed in this process.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use leadkey_auth::{DevIssuer, Identity, Sealer};
use leadkey_budget::{Budgets, Settings, Shape};
use leadkey_store::Capacity;
use serde_json::json;

use crate::data::tenant_name;
use crate::machine::resident_mb;
use crate::measure::{Bench, median};
use crate::report::{Report, figure};

const COLUMNS: &[&str] = &["Step", "Measured"];
const TENANTS: u64 = 1000;
const MANY_TENANTS: u64 = 100_000;
const REPEATS: usize = 10_000;

pub async fn run(bench: &Bench) -> Result<Report<'_>> {
    let mut report = Report::new(bench, "policy", COLUMNS);
    if !report.wants("steps") {
        return Ok(report);
    }
    let (dev, sealer) = (DevIssuer::random(), Sealer::random());
    let identity = Identity::development(&dev);
    let (mut tokens, mut callers) = (Vec::new(), Vec::new());
    for tenant in 0..TENANTS {
        let token = dev.token(Some(&tenant_name(tenant)), &"x".repeat(200), &["docs.write"], Duration::from_hours(1));
        tokens.push(format!("Bearer {token}"));
        callers.push(identity.authenticate(tokens.last().map(String::as_str), None).await?);
    }
    // A budget that never refills, so that no tenant can be forgotten.
    let settings = json!({"tenant": {"read_units_per_second": 1e-6, "burst_seconds": 1e15}});
    let budgets = Budgets::new(&serde_json::from_value::<Settings>(settings)?, "".as_ref()).map_err(Error::msg)?;
    let method = budgets.for_method(Shape { targets: vec![("bench".into(), None)], ..Shape::default() });
    let (used, deadline) = (Capacity::of("bench", None, 0.5, 0.0), tokio::time::Instant::now());

    let remembered = time(async |at| Ok(identity.authenticate(Some(&tokens[at]), None).await?)).await?;
    report.row("Recognising a remembered token", [remembered]);
    let settled = time(async |at| Ok(method.admit(&callers[at], deadline).await.map(|it| it.charge(&used))?)).await?;
    report.row("Admitting, charging and settling a call", [settled]);
    report.row("Sealing a session token", [time(async |_| Ok(sealer.seal(b"session:tenant", &[0; 8]))).await?]);

    let (before, mut caller) = (resident_mb(std::process::id())?[0], (*callers[0]).clone());
    for tenant in TENANTS..TENANTS + MANY_TENANTS {
        caller.tenant = Some(tenant_name(tenant).into());
        method.admit(&caller, deadline).await?.charge(&used);
    }
    let grown = resident_mb(std::process::id())?[0] - before;
    report.row("The budgets of 100,000 tenants that cannot be forgotten", [figure(grown) + " MB"]);
    Ok(report)
}

/// The median of many short runs, which go round the tenants in turn.
async fn time<T>(step: impl AsyncFn(usize) -> Result<T>) -> Result<String> {
    let mut runs = Vec::new();
    for _ in 0..101 {
        let began = Instant::now();
        for repeat in 0..REPEATS {
            black_box(step(repeat % TENANTS as usize).await?);
        }
        runs.push(began.elapsed().as_secs_f64() * 1e9 / REPEATS as f64);
    }
    Ok(figure(median(runs)) + " ns")
}
