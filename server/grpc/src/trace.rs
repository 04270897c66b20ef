//! A span for each sampled call, continuing the caller's W3C `traceparent`.
//!
//! A span is made of fixed fields, so nothing from a token, a message or an error's text can reach a trace.

use std::time::{Duration, Instant, SystemTime};

use http::HeaderMap;
use leadkey_gateway::{CacheStatus, Reply};
use tokio::sync::mpsc;

const QUEUED_SPANS: usize = 4096;

pub struct Span {
    pub trace_id: u128,
    pub span_id: u64,
    pub parent_id: Option<u64>,
    pub trace_state: String,
    /// Such as `shop.v1.Shop/GetProduct`.
    pub method: String,
    pub start: SystemTime,
    pub duration: Duration,
    /// The gRPC code and the reason.
    pub refusal: Option<(tonic::Code, String)>,
    pub cache: Option<CacheStatus>,
    pub read_units: f64,
    pub write_units: f64,
}

pub struct Tracer {
    spans: mpsc::Sender<Span>,
    root_ratio: f64,
}

pub(crate) struct Started<'a> {
    tracer: &'a Tracer,
    parent: Option<Parent>,
    trace_state: String,
    at: Instant,
}

struct Parent {
    trace_id: u128,
    span_id: u64,
    sampled: bool,
}

impl Tracer {
    /// A call with a `traceparent` is traced when its caller is; `root_ratio` is the share of the others.
    pub fn new(root_ratio: f64) -> (Self, mpsc::Receiver<Span>) {
        let (spans, finished) = mpsc::channel(QUEUED_SPANS);
        (Self { spans, root_ratio }, finished)
    }

    pub(crate) fn start(&self, headers: &HeaderMap) -> Option<Started<'_>> {
        let text = |name| headers.get(name)?.to_str().ok();
        let parent = text("traceparent").and_then(Parent::parse);
        let sampled = parent.as_ref().map_or_else(|| fastrand::f64() < self.root_ratio, |parent| parent.sampled);
        sampled.then(|| {
            let state = text("tracestate").filter(|state| parent.is_some() && state.len() <= 512);
            Started { tracer: self, parent, trace_state: state.unwrap_or_default().into(), at: Instant::now() }
        })
    }
}

impl Parent {
    /// A malformed header starts a new trace, as the W3C recommendation asks.
    fn parse(header: &str) -> Option<Self> {
        let mut parts = header.split('-');
        let mut hex = |digits| {
            let is_hex = |part: &&str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(parts.next().filter(|part| part.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)?);
        let valid = version != 0xff && trace_id != 0 && span_id != 0 && (version > 0 || parts.next().is_none());
        valid.then_some(Self { trace_id, span_id, sampled: flags & 1 == 1 })
    }
}

impl Started<'_> {
    pub(crate) fn finish(self, path: &str, reply: &Reply) {
        let duration = self.at.elapsed();
        let refusal = reply.result.as_ref().err();
        let span = Span {
            trace_id: self.parent.as_ref().map_or_else(|| fastrand::u128(1..), |parent| parent.trace_id),
            span_id: fastrand::u64(1..),
            parent_id: self.parent.map(|parent| parent.span_id),
            trace_state: self.trace_state,
            method: path.trim_start_matches('/').into(),
            start: SystemTime::now() - duration,
            duration,
            refusal: refusal.map(|error| (error.reason().code().into(), error.reason_name().into())),
            cache: reply.freshness.map(|freshness| freshness.status),
            read_units: reply.read_units,
            write_units: reply.write_units,
        };
        if self.tracer.spans.try_send(span).is_err() {
            metrics::counter!("leadkey_spans_dropped_total").increment(1);
        }
    }
}
