//! Sending spans to an OTLP collector over HTTP, in batches and off the call path.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leadkey_grpc::trace::{Span, Tracer};
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const BATCH_SPANS: usize = 512;
const BATCH_TIME: Duration = Duration::from_millis(200);
const EXPORT_TIME: Duration = Duration::from_secs(5);
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// The `[tracing]` section.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The collector, such as `http://localhost:4318`.
    endpoint: String,
    service_name: Option<String>,
    /// The share of calls without a `traceparent` that start a trace.
    #[serde(default)]
    sample_ratio: f64,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

pub struct Exporter {
    stopping: CancellationToken,
    task: JoinHandle<()>,
}

struct Collector {
    client: reqwest::Client,
    url: Url,
    service_name: String,
}

impl Exporter {
    pub fn start(settings: &Settings) -> Result<(Self, Tracer)> {
        ensure!((0.0..=1.0).contains(&settings.sample_ratio), "tracing.sample_ratio must be between 0 and 1");
        let collector = Collector::new(settings)?;
        let (tracer, spans) = Tracer::new(settings.sample_ratio);
        let stopping = CancellationToken::new();
        Ok((Self { task: tokio::spawn(collector.export(spans, stopping.clone())), stopping }, tracer))
    }

    pub async fn flush(self) {
        self.stopping.cancel();
        let _ = timeout(FLUSH_TIME, self.task).await;
    }
}

impl Collector {
    fn new(settings: &Settings) -> Result<Self> {
        let url = Url::parse(&settings.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.context("tracing.endpoint must be an http or https URL, such as http://localhost:4318")?;
        if url.path() == "/" {
            url.set_path("/v1/traces");
        }
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"))]);
        for (name, value) in &settings.headers {
            let bad = || format!("tracing.headers: `{name}` and its value are not a valid header");
            headers.insert(name.parse::<HeaderName>().with_context(bad)?, value.parse().with_context(bad)?);
        }
        let mut client = reqwest::Client::builder().default_headers(headers).timeout(EXPORT_TIME);
        if url.scheme() == "http" {
            // Spares reading the machine's certificates, which a small image may not have.
            client = client.tls_certs_only([]);
        }
        let service_name = settings.service_name.clone().unwrap_or_else(|| "leadkey".into());
        Ok(Self { client: client.build()?, url, service_name })
    }

    async fn export(self, mut spans: Receiver<Span>, stopping: CancellationToken) {
        let (mut batch, mut was_failing) = (Vec::new(), false);
        loop {
            if spans.len() < BATCH_SPANS && timeout(BATCH_TIME, stopping.cancelled()).await.is_ok() {
                spans.close();
            }
            if spans.is_empty() && !spans.is_closed() {
                continue;
            }
            let count = spans.recv_many(&mut batch, BATCH_SPANS).await;
            if count == 0 {
                return;
            }
            let post =
                self.client.post(self.url.clone()).body(super::otlp::encode(&self.service_name, batch.drain(..)));
            let failure = post.send().await.and_then(reqwest::Response::error_for_status).err();
            let was_already_failing = std::mem::replace(&mut was_failing, failure.is_some());
            if let Some(error) = failure {
                metrics::counter!("leadkey_spans_dropped_total").increment(count as u64);
                if !was_already_failing {
                    let error = format!("{:#}", anyhow::Error::from(error.without_url()));
                    tracing::warn!(error, "cannot export traces; spans are dropped until the collector answers");
                }
            }
        }
    }
}
