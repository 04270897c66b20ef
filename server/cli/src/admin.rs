//! The HTTP listeners: probes, metrics, and what only an operator may see.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::extract::{self, Request};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use leadkey_grpc::{Address, Server, dev};
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::config::Listen;
use crate::wiring::Wiring;

const CONNECTIONS: usize = 128;
/// Of a request's line and headers. It leaves room for the largest token.
const HEAD_BYTES: usize = 64 << 10;
/// Closes a connection that is silent for this long.
const IDLE_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct State {
    pub server: Arc<Server>,
    pub wiring: Arc<Wiring>,
    pub metrics: PrometheusHandle,
    /// The listeners are bound before the sidecar has its first lease.
    pub has_started: Arc<AtomicBool>,
}

pub struct Addresses {
    pub admin: SocketAddr,
    pub metrics: Option<SocketAddr>,
    pub probes: Option<SocketAddr>,
}

/// Each listener serves what the one before does, and more.
pub async fn serve(listen: &Listen, state: State) -> Result<Addresses> {
    let probes = Router::new().route("/healthz", get(healthy)).route("/readyz", get(ready));
    let metrics = probes.clone().route("/metrics", get(render_metrics));
    let mut admin = metrics.clone().merge(crate::reports::routes());
    if state.wiring.is_dev() {
        let console = leadkey_console::routes(state.server.clone(), state.wiring.notices.clone());
        admin = admin.layer(from_fn(loopback_only)).merge(console);
    }
    let start = async |key, address: &Address, routes: Router<State>| {
        let Address::Tcp(address) = address else { bail!("listen.{key} must be HOST:PORT") };
        let listener = TcpListener::bind(address).await;
        let setting = if state.wiring.is_dev() { "--admin chooses another".into() } else { format!("listen.{key}") };
        let listener = listener.with_context(|| format!("cannot listen on {address} ({setting})"))?;
        let bound = listener.local_addr()?;
        tokio::spawn(accept(listener, routes.with_state(state.clone())));
        Ok(bound)
    };
    let optional = async |key, address: &Option<Address>, routes| match address {
        Some(address) => start(key, address, routes).await.map(Some),
        None => Ok(None),
    };
    Ok(Addresses {
        admin: start("admin", &listen.admin, admin).await?,
        metrics: optional("metrics", &listen.metrics, metrics).await?,
        probes: optional("probes", &listen.probes, probes).await?,
    })
}

/// `axum::serve` has no limits, and these ports share the process's file descriptors with gRPC.
async fn accept(listener: TcpListener, routes: Router) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_buf_size(HEAD_BYTES);
        connections.spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone())));
    }
}

/// A pod's application starts once this passes, and must find its sidecar serving.
async fn healthy(extract::State(state): extract::State<State>) -> (StatusCode, &'static str) {
    match state.has_started.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    }
}

/// The backend is left out: its outage would take every replica out of service, cached answers too.
async fn ready(extract::State(state): extract::State<State>) -> (StatusCode, &'static str) {
    if state.server.is_draining() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else if !state.server.gateway().parts().tenure.is_held() {
        (StatusCode::SERVICE_UNAVAILABLE, "the sidecar has no lease\n")
    } else if !state.wiring.identity.load().is_ready() {
        (StatusCode::SERVICE_UNAVAILABLE, "no issuer's keys have been fetched\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

async fn render_metrics(extract::State(state): extract::State<State>) -> impl IntoResponse {
    metrics::gauge!("leadkey_calls_in_flight").set(state.server.calls_in_flight() as f64);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], state.metrics.render())
}

async fn loopback_only(request: Request, next: Next) -> Response {
    match request.headers().get(HOST).and_then(|host| host.to_str().ok()) {
        Some(host) if dev::is_loopback(host) => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, dev::LOOPBACK_ONLY).into_response(),
    }
}
