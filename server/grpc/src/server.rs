//! The state that connections share, and the routing of a request.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use http::{HeaderMap, Request, Response};
use hyper::body::Incoming;
use leadkey_gateway::{Error, Gateway, Reason};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use crate::trace::Tracer;
use crate::{Tls, dev, health, reflection, unary};

const RETRY_OVERLOADED_AFTER: Duration = Duration::from_millis(100);

/// The `[limits]` section.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub message_bytes: NonZeroUsize,
    pub connections: NonZeroUsize,
    pub calls_in_flight: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        // 4 MiB is DynamoDB's largest transaction.
        Self { message_bytes: limit(4 << 20), connections: limit(4096), calls_in_flight: limit(4096) }
    }
}

pub struct Options {
    pub limits: Limits,
    pub reflection: bool,
    pub tracer: Option<Tracer>,
    /// Signs tokens for whoever asks, and refuses hosts other than loopback. For `leadkey dev` alone.
    pub dev_tokens: Option<dev::Signer>,
}

pub struct Server {
    pub(crate) options: Options,
    pub(crate) gateway: ArcSwap<Gateway>,
    pub(crate) tls: ArcSwapOption<Tls>,
    pub(crate) draining: CancellationToken,
    calls: Arc<AtomicUsize>,
}

/// One of the places that a limit counts.
pub(crate) struct InFlight(Arc<AtomicUsize>);

impl InFlight {
    pub(crate) fn enter(count: &Arc<AtomicUsize>, limit: usize) -> Option<Self> {
        let before = count.fetch_add(1, Relaxed);
        Some(Self(count.clone())).filter(|_| before < limit)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Server {
    pub fn new(gateway: Arc<Gateway>, tls: Option<Tls>, options: Options) -> Arc<Self> {
        let (gateway, tls) = (ArcSwap::new(gateway), ArcSwapOption::from_pointee(tls));
        Arc::new(Self { options, gateway, tls, draining: CancellationToken::new(), calls: Arc::default() })
    }

    pub fn gateway(&self) -> Arc<Gateway> {
        self.gateway.load_full()
    }

    /// Calls in flight finish on the gateway they began on, and open connections keep their certificate.
    pub fn replace(&self, gateway: Arc<Gateway>, tls: Option<Tls>) {
        self.gateway.store(gateway);
        self.tls.store(tls.map(Arc::new));
    }

    /// Makes [`run`](Self::run) stop accepting connections, and return once the calls in flight have ended.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    pub fn calls_in_flight(&self) -> usize {
        self.calls.load(Relaxed)
    }

    pub(crate) async fn route(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        if self.options.dev_tokens.is_some() && !dev::is_loopback(request.uri().host().unwrap_or_default()) {
            return refuse(request, Error::new(Reason::NotAllowed, dev::LOOPBACK_ONLY)).await;
        }
        let gateway = self.gateway();
        let Some(method) = gateway.method(request.uri().path()) else {
            // Boxed, so that every other call's future is the smaller for it.
            return Box::pin(self.route_built_in(request)).await;
        };
        match InFlight::enter(&self.calls, self.options.limits.calls_in_flight.get()) {
            Some(place) => unary::call(&self, &gateway, method, request, place).await,
            None => shed(request, "calls_in_flight").await,
        }
    }

    async fn route_built_in(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let path = request.uri().path();
        if path.starts_with(health::PREFIX) {
            health::serve(self, request).await
        } else if self.options.reflection && reflection::PATHS.contains(&path) {
            reflection::serve(self, request).await
        } else if let (Some(signer), dev::TOKEN_PATH) = (&self.options.dev_tokens, path) {
            dev::serve(signer, &self.gateway(), request).await
        } else {
            let status = Status::unimplemented(format!("there is no method `{path:.200}`"));
            unary::discard(request.into_body()).await;
            status.into_http()
        }
    }
}

/// Turns a call away because the named limit is reached.
pub(crate) async fn shed(request: Request<Incoming>, limit: &'static str) -> Response<Body> {
    let error = Error::new(Reason::Overloaded, format!("the server is at its limit (limits.{limit})"));
    refuse(request, error.with_metadata("limit", limit).with_retry_after(RETRY_OVERLOADED_AFTER)).await
}

async fn refuse(request: Request<Incoming>, error: Error) -> Response<Body> {
    unary::discard(request.into_body()).await;
    unary::respond(unary::refusal(error), HeaderMap::new(), None)
}
