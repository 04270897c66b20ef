//! A seeded share of the oracle's long runs. `LEADKEY_TEST_SEED` starts it at other schemas.

use leadkey_oracle::{Counts, Options, Settings, check, shrink};
use leadkey_tests::Backend;

const SCHEMAS_FOR_EACH_SIDECAR: u64 = 16;

async fn agrees(backend: Backend, concurrent: bool, sidecars: u64) {
    let settings = Settings { calls: 80, released: false, concurrent };
    let options = Options { backend, binary: None, environment: Vec::new(), settings };
    let seed: u64 = std::env::var("LEADKEY_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut counts = Counts::default();
    for first in (0..sidecars).map(|index| seed + index * SCHEMAS_FOR_EACH_SIDECAR) {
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
