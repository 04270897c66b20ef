//! What the trials share.

use std::collections::BTreeMap;
use std::ops::Range;

use futures_util::{StreamExt, stream};
use leadkey_tests::{Backend, Caller, Gate, Reply, Setup, Sidecar, eventually, process_counter};
use serde_json::{Value, json};

/// The default of `limits.connections`, `limits.calls_in_flight` and `limits.streams`.
pub const MOST: usize = 4096;
pub const PER_CONNECTION: usize = 1024;
pub const BACKEND_CONNECTIONS: usize = 256;

/// Every limit at its default, under the harness's caps.
pub fn setup(backend: Backend) -> Setup {
    let setup = Setup::new(backend).schema_file("tests/e2e/limits/limits.proto").capped().config("log.level = 'error'");
    // The engine's own buffers would take half of the cap.
    if backend == Backend::Engine { setup.config("backend.memory_mb = 32") } else { setup }
}

/// Its writes wait for the gate, however long that takes.
pub async fn stalled(setup: Setup) -> (Sidecar, Gate) {
    let sidecar = setup.config("backend = { connect_timeout = '60s', request_timeout = '60s' }").start().await;
    let gate = Gate::closed();
    sidecar.proxy().always("write", leadkey_tests::Fault::HoldRequest(gate.clone()));
    (sidecar, gate)
}

pub fn a_box() -> Value {
    json!({"shelf": "s", "id": "1"})
}

/// A patient service that acts for many tenants, over several connections.
pub struct Service(Vec<Caller>);

impl Service {
    pub async fn connect(sidecar: &Sidecar, connections: usize) -> Self {
        let caller = sidecar.caller(json!({"scope": "leadkey.act_as"})).with("grpc-timeout", "2M");
        Self(stream::iter(0..connections).then(|_| sidecar.connected_apart(&caller)).collect().await)
    }

    /// On the connection whose turn it is.
    pub fn caller(&self, turn: usize, tenant: usize) -> Caller {
        self.0[turn % self.0.len()].with("leadkey-tenant", &format!("tenant-{tenant}"))
    }

    pub fn tenant(&self, tenant: usize) -> Caller {
        self.caller(tenant, tenant)
    }
}

/// How often each outcome came.
pub type Outcomes = BTreeMap<String, usize>;

pub async fn flood(numbers: Range<usize>, at_once: usize, call: impl AsyncFn(usize) -> Reply) -> Outcomes {
    let (mut replies, mut outcomes) =
        (stream::iter(numbers).map(|it| call(it)).buffer_unordered(at_once), Outcomes::new());
    while let Some(reply) = replies.next().await {
        let outcome = match &reply.result {
            Err(refusal) if refusal.reason.is_empty() => &refusal.message,
            _ => reply.outcome(),
        };
        *outcomes.entry(outcome.into()).or_default() += 1;
    }
    outcomes
}

#[track_caller]
pub fn assert_only(outcomes: &Outcomes, allowed: &[&str]) {
    assert!(outcomes.keys().all(|outcome| allowed.contains(&outcome.as_str())), "{outcomes:?}");
}

pub async fn until_in_flight(sidecar: &Sidecar, calls: usize) {
    let reached = async || (sidecar.metric("leadkey_calls_in_flight", &[]).await == calls as f64).then_some(());
    eventually(&format!("{calls} calls in flight"), reached).await;
}

pub fn peak_mb(sidecar: &Sidecar) -> u64 {
    process_counter(sidecar.pid(), "status", "VmHWM:") >> 10
}

/// Checks that a new connection can write and read, and gives the most memory that the sidecar has taken.
pub async fn resumed(sidecar: &Sidecar) -> u64 {
    until_in_flight(sidecar, 0).await;
    let ann = sidecar.connected_apart(&sidecar.user("tenant-0", "ann")).await;
    eventually("a write", async || ann.call("Put", a_box()).await.result.ok()).await;
    ann.call("Get", a_box()).await.ok();
    peak_mb(sidecar)
}
