//! Calls at a fixed rate that are expected to be refused, from a thread and a connection of their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use leadkey_grpc::client::Client;
use leadkey_tests::Sidecar;
use serde_json::json;
use tokio::task::JoinSet;

use super::Call;
use crate::data::tenant_name;

pub struct Flood {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<Result<Tally>>,
}

#[derive(Default)]
pub struct Tally {
    pub calls: u64,
    pub units: f64,
}

impl Flood {
    pub fn start(sidecar: &Sidecar, call: &Call, per_second: f64) -> Self {
        let token = sidecar.issuer.sign(json!({"tenant_id": tenant_name(call.tenant), "scope": "docs.write"}));
        let metadata = [("authorization".to_owned(), format!("Bearer {token}"))];
        let request = Arc::new((format!("/bench.Docs/{}", call.method), Bytes::from(call.body.clone()), metadata));
        let (address, stop) = (sidecar.address(), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let send = async move {
            let client = Client::connect(&address, None).await.map_err(|error| anyhow!(error))?;
            let (began, mut tally, mut pending) = (Instant::now(), Tally::default(), JoinSet::new());
            while !stopped.load(Relaxed) {
                while (tally.calls as f64) < began.elapsed().as_secs_f64() * per_second {
                    let (client, request) = (client.clone(), request.clone());
                    pending.spawn(async move { units_of(&client, &request.0, request.1.clone(), &request.2).await });
                    tally.calls += 1;
                }
                tokio::time::sleep(Duration::from_millis(1)).await;
                while let Some(units) = pending.try_join_next() {
                    tally.units += units??;
                }
            }
            tally.units += pending.join_all().await.into_iter().sum::<Result<f64>>()?;
            Ok(tally)
        };
        let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(send);
        Self { stop, thread: std::thread::spawn(run) }
    }

    /// Stops them all at one moment.
    pub fn stop_all(floods: impl IntoIterator<Item = Self>) -> Result<Vec<Tally>> {
        let floods = Vec::from_iter(floods.into_iter().inspect(|flood| flood.stop.store(true, Relaxed)));
        floods.into_iter().map(|flood| flood.thread.join().map_err(|_| anyhow!("the flood panicked"))?).collect()
    }
}

async fn units_of(client: &Client, path: &str, body: Bytes, metadata: &[(String, String)]) -> Result<f64> {
    let answer = client.call(path, body, metadata).await.map_err(|error| anyhow!(error))?;
    if let Err(status) = &answer.result {
        ensure!(status.code() == tonic::Code::ResourceExhausted, "{path} failed: {status}");
    }
    let units = answer.metadata.iter().filter(|(name, _)| name.ends_with("-units"));
    units.map(|(_, units)| Ok(units.parse::<f64>()?)).sum()
}
