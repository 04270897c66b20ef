//! Three sidecars on one budget. How closely they track it in ten seconds is a timing, and so is in the benchmark.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use leadkey_tests::{Redis, eventually};

use super::*;

const RATE: f64 = 20.0;

async fn until_replicas(sidecar: &Sidecar, count: usize) {
    let counts = async || (sidecar.metric("leadkey_fleet_replicas", &[]).await == count as f64).then_some(());
    eventually("the sidecars to count each other", counts).await;
}

/// Sends reads of half a unit to each sidecar for a while, and gives the units that each served.
async fn flood(sidecars: &[Sidecar], time: Duration) -> Vec<f64> {
    let began = Instant::now();
    join_all(sidecars.iter().map(async |sidecar| {
        let (caller, mut units) = (sidecar.user("acme", "ann").with("cache-control", "no-cache"), 0.0);
        while began.elapsed() < time {
            let reply = caller.call("GetProduct", json!({"sku": "none"})).await;
            assert!(["NOT_FOUND", "OVER_BUDGET"].contains(&reply.outcome()), "{reply:?}");
            units += if reply.outcome() == "NOT_FOUND" { reply.read_units() } else { 0.0 };
        }
        units
    }))
    .await
}

/// Floods the first `busy` sidecars until each of them holds its part of nearly the whole rate.
async fn until_shared_among(fleet: &[Sidecar], busy: usize) {
    eventually("shares to follow the load", async || {
        flood(&fleet[..busy], Duration::from_millis(300)).await;
        let share = async |sidecar| usage(sidecar, "acme").await["read_share"].as_f64().unwrap();
        let shares = join_all(fleet[..busy].iter().map(share)).await;
        shares.iter().all(|share| (0.95..1.01).contains(&(share * busy as f64))).then_some(())
    })
    .await;
}

async fn assert_all_serve_within_one_budget(sidecars: &[Sidecar]) {
    let (began, mut served) = (Instant::now(), vec![0.0; sidecars.len()]);
    eventually("every sidecar to serve", async || {
        let more = flood(sidecars, Duration::from_secs(2)).await;
        served.iter_mut().zip(more).for_each(|(units, more)| *units += more);
        served.iter().all(|&units| units > 0.0).then_some(())
    })
    .await;
    let allowed = RATE * (1.0 + began.elapsed().as_secs_f64());
    assert!(served.iter().sum::<f64>() <= allowed, "{served:?} against {allowed}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn three_sidecars_share_one_budget_under_even_and_skewed_load_and_through_an_outage() {
    let mut redis = Redis::start().await;
    let config = format!("budget.tenant.read_units_per_second = {RATE}\n{}", redis.config());
    let first = Setup::shop(Backend::Dynoxide).config(&config).start().await;
    let mut fleet = [first.another().await, first.another().await, first];
    join_all(fleet.iter().map(|sidecar| until_replicas(sidecar, 3))).await;

    assert_all_serve_within_one_budget(&fleet).await;
    until_shared_among(&fleet, 1).await;
    redis.kill();
    assert_all_serve_within_one_budget(&fleet).await;
    redis.restart().await;
    until_shared_among(&fleet, 3).await;
    fleet[2].stop().await;
    until_replicas(&fleet[0], 2).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cap_is_the_fleets_and_outlives_a_sidecars_disk_and_the_servers_memory() {
    let mut redis = Redis::start().await;
    let config = format!("budget.tenant.monthly.write_units = 10\n{}", redis.config());
    let deployment = Setup::shop(Backend::Dynoxide).config(&config).deploy();
    let with_empty_disk = async |file: &str| {
        deployment.reconfigure(&format!("budget.state_file = '{file}'"));
        Sidecar::start(deployment.clone()).await
    };
    let until_total = async |sidecar: &Sidecar, units: f64| {
        // A sidecar asks for a tenant's total when the tenant calls.
        let knows = async || {
            sidecar.user("acme", "ann").with("cache-control", "no-cache").call("GetProduct", json!({"sku": "a"})).await;
            (usage(sidecar, "acme").await["this_month"]["write_units"] == units).then_some(())
        };
        eventually("the fleet's total", knows).await;
    };

    let mut first = with_empty_disk("first").await;
    create(&first.user("acme", "ann"), "a", 3500).await.ok();
    first.stop().await;
    redis.restart().await;
    first.restart().await;
    create(&first.user("acme", "ann"), "b", 2500).await.ok();
    first.stop().await;
    let second = with_empty_disk("second").await;
    until_total(&second, 7.0).await;
    assert_eq!(allowed(&second.user("acme", "ann")).await, (3, "tenant.monthly.write_units".into()));
    assert_eq!(usage(&second, "acme").await["this_month"]["write_units"], 10.0);
}

#[tokio::test]
async fn a_sidecar_that_starts_with_the_link_down_serves_its_expected_share() {
    let deployment = Setup::shop(Backend::Engine).config(&format!("budget.tenant = {}", allowance(40))).deploy();
    let url = format!("unix://{}", deployment.path("nothing-listens").display());
    deployment.reconfigure(&format!("fleet = {{ url = '{url}?pass=hunter2', expected_replicas = 4 }}"));
    let shop = Sidecar::start(deployment).await;
    assert_eq!(allowed(&shop.user("acme", "ann")).await.0, 8);
    assert!(shop.log().contains("the fleet link is down") && !shop.log().contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sidecar_that_only_acts_for_a_tenant_learns_its_tier_from_the_fleet() {
    let redis = Redis::start().await;
    let setup = Setup::shop(Backend::Dynoxide).env("LEADKEY_AUTH__ISSUERS__0__TIER_CLAIM", "plan");
    let first = setup.config(TIERED_CAPS).config(&redis.config()).start().await;
    first.reconfigure("budget.state_file = 'second'");
    let second = first.another().await;
    create(&gold(&first), "a", 1).await.ok();
    create(&job(&second), "b", 1).await.ok();
    eventually("the tier to be heard", async || create(&job(&second), "c", 1).await.result.ok()).await;
}
