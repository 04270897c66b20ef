//! A seeded share of the oracle's long runs. `LEADKEY_TEST_SEED` starts it at other schemas.

use leadkey_oracle::{Binary, Counts, Options, Settings, check, migration, rollouts, shrink};
use leadkey_tests::Backend;

const SCHEMAS_FOR_EACH_SIDECAR: u64 = 16;

fn seed() -> u64 {
    std::env::var("LEADKEY_TEST_SEED").map_or(0, |seed| seed.parse().unwrap())
}

async fn agrees(backend: Backend, concurrent: bool, sidecars: u64) {
    let settings = Settings { calls: 80, released: false, concurrent };
    let options = Options { backend, binary: None, environment: Vec::new(), settings };
    let mut counts = Counts::default();
    for first in (0..sidecars).map(|index| seed() + index * SCHEMAS_FOR_EACH_SIDECAR) {
        if let Some(finding) = check(&options, first..first + SCHEMAS_FOR_EACH_SIDECAR, &mut counts).await.pop() {
            panic!("{}", shrink(&options, finding).await);
        }
    }
    // A run in which little loads, or most calls are unspecified, would pass and show nothing.
    assert!(counts.calls > sidecars * SCHEMAS_FOR_EACH_SIDECAR * 40, "{counts:?}");
}

#[tokio::test]
async fn generated_schemas_agree_with_the_model_on_the_engine() {
    agrees(Backend::Engine, false, 7).await;
}

#[tokio::test]
async fn generated_schemas_agree_with_the_model_on_dynoxide() {
    agrees(Backend::Dynoxide, false, 1).await;
}

#[tokio::test]
async fn some_serial_order_explains_concurrent_calls_on_two_sidecars() {
    agrees(Backend::Dynoxide, true, 1).await;
}

#[tokio::test]
async fn pairs_of_schemas_agree_with_the_model_through_rollouts_and_outages() {
    let mut counts = rollouts::Counts::default();
    // By default, a new index and a new table key.
    for seed in [seed(), seed() + 15] {
        rollouts::check(&Binary::default(), seed, None, &mut counts)
            .await
            .unwrap_or_else(|failure| panic!("{failure}"));
    }
    assert!(counts.calls - counts.pending > 100 * counts.pairs, "{counts:?}");
}

#[tokio::test]
async fn a_table_migrates_under_traffic_though_its_backfill_is_killed() {
    let report = migration::check(&Binary::default(), 400, seed()).await.unwrap_or_else(|fault| panic!("{fault}"));
    assert!(report.backfill_writes.iter().all(|writes| *writes > 0), "{report}");
}
