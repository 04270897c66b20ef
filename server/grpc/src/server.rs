//! The state that connections share, and the routing of a request.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use leadkey_error::{Error, Reason};
use leadkey_gateway::Gateway;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use crate::limits::{Count, Limits, overloaded};
use crate::trace::Tracer;
use crate::{Tls, dev, health, reflection, streaming, unary};

/// Over all connections: a watch of its health, and reflection.
const BUILT_IN_CALLS_A_CONNECTION: usize = 2;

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
    calls: Count,
    built_in_calls: Count,
    pub(crate) streams: Count,
    pub(crate) request_bytes: Count,
}

impl Server {
    pub fn new(gateway: Arc<Gateway>, tls: Option<Tls>, options: Options) -> Arc<Self> {
        let (gateway, tls) = (ArcSwap::new(gateway), ArcSwapOption::from_pointee(tls));
        let (draining, calls, built_in_calls, streams, request_bytes) = Default::default();
        Arc::new(Self { options, gateway, tls, draining, calls, built_in_calls, streams, request_bytes })
    }

    pub fn gateway(&self) -> Arc<Gateway> {
        self.gateway.load_full()
    }

    /// Calls in flight finish on the gateway they began on, which this gives. Streams are told to resume, and so are
    /// authorized afresh.
    pub fn replace_gateway(&self, gateway: Arc<Gateway>) -> Arc<Gateway> {
        let replaced = self.gateway.swap(gateway);
        replaced.end_streams("reload");
        replaced
    }

    /// Open connections keep their certificate.
    pub fn replace_tls(&self, tls: Option<Tls>) {
        self.tls.store(tls.map(Arc::new));
    }

    /// Makes [`run`](Self::run) stop accepting connections, and return once the calls in flight have ended.
    pub fn drain(&self) {
        self.draining.cancel();
        self.gateway.load().end_streams("drain");
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    pub fn calls_in_flight(&self) -> usize {
        self.calls.get()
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
        match self.calls.take_one(self.options.limits.calls_in_flight.get()) {
            Some(place) if gateway.is_watch(method) => {
                Box::pin(streaming::call(&self, &gateway, method, request, place)).await
            }
            Some(place) => unary::call(&self, &gateway, method, request, place).await,
            None => refuse(request, overloaded("calls_in_flight")).await,
        }
    }

    /// These are counted apart, so that an overloaded server still answers its health checks.
    async fn route_built_in(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let limit = self.options.limits.connections.get().saturating_mul(BUILT_IN_CALLS_A_CONNECTION);
        let Some(place) = self.built_in_calls.take_one(limit) else {
            return refuse(request, overloaded("connections")).await;
        };
        let holding = move |error| {
            let _held = &place;
            error
        };
        self.serve_built_in(request).await.map(|body| Body::new(body.map_err(holding)))
    }

    async fn serve_built_in(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let path = request.uri().path();
        if path.starts_with(health::PREFIX) {
            health::serve(self, request).await
        } else if self.options.reflection && reflection::PATHS.contains(&path) {
            reflection::serve(self, request).await
        } else if let (Some(signer), dev::TOKEN_PATH) = (&self.options.dev_tokens, path) {
            dev::serve(signer, &self, request).await
        } else {
            let status = Status::unimplemented(format!("there is no method `{path:.200}`"));
            unary::discard(request.into_body()).await;
            status.into_http()
        }
    }
}

pub(crate) async fn refuse(request: Request<Incoming>, error: Error) -> Response<Body> {
    unary::discard(request.into_body()).await;
    unary::respond(unary::refusal(error), HeaderMap::new(), None)
}
