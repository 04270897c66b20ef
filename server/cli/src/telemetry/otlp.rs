//! The part of OTLP's `ExportTraceServiceRequest` that a call's span needs, with the protocol's field numbers.

use std::time::{SystemTime, UNIX_EPOCH};

use leadkey_grpc::{client, trace};
use prost::Message;
use tonic::Code;

const KIND_SERVER: i32 = 2;
const STATUS_ERROR: i32 = 2;

pub fn encode(service_name: &str, spans: impl Iterator<Item = trace::Span>) -> Vec<u8> {
    let identity = vec![text("service.name", service_name), text("service.version", env!("CARGO_PKG_VERSION"))];
    let scope_spans =
        ScopeSpans { scope: InstrumentationScope { name: "leadkey".into() }, spans: spans.map(Span::from).collect() };
    Export { resource_spans: ResourceSpans { resource: Resource { attributes: identity }, scope_spans } }
        .encode_to_vec()
}

impl From<trace::Span> for Span {
    fn from(span: trace::Span) -> Self {
        let nanoseconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let code = span.refusal.as_ref().map_or(Code::Ok, |(code, _)| *code);
        let mut attributes = vec![
            text("rpc.system.name", "grpc"),
            text("rpc.method", &span.method),
            text("rpc.response.status_code", &client::code_name(code)),
            number("leadkey.read_units", span.read_units),
            number("leadkey.write_units", span.write_units),
        ];
        attributes.extend(span.cache.map(|source| text("leadkey.cache", source.name())));
        attributes.extend(span.refusal.map(|(_, reason)| text("leadkey.reason", &reason)));
        // A refusal that is the caller's doing is not an error of the server's span.
        let failed = matches!(code, Code::Unknown | Code::Unavailable | Code::DataLoss | Code::Internal);
        Self {
            trace_id: span.trace_id.to_be_bytes().into(),
            span_id: span.span_id.to_be_bytes().into(),
            trace_state: span.trace_state,
            parent_span_id: span.parent_id.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            name: span.method,
            kind: KIND_SERVER,
            start: nanoseconds(span.start),
            end: nanoseconds(span.start + span.duration),
            attributes,
            status: failed.then_some(Status { code: STATUS_ERROR }),
        }
    }
}

fn text(key: &str, value: &str) -> Attribute {
    Attribute { key: key.into(), value: Value { text: Some(value.into()), number: None } }
}

fn number(key: &str, value: f64) -> Attribute {
    Attribute { key: key.into(), value: Value { text: None, number: Some(value) } }
}

#[derive(Message)]
struct Export {
    #[prost(message, required, tag = 1)]
    resource_spans: ResourceSpans,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, required, tag = 1)]
    resource: Resource,
    #[prost(message, required, tag = 2)]
    scope_spans: ScopeSpans,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = 1)]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, required, tag = 1)]
    scope: InstrumentationScope,
    #[prost(message, repeated, tag = 2)]
    spans: Vec<Span>,
}

#[derive(Message)]
struct InstrumentationScope {
    #[prost(string, tag = 1)]
    name: String,
}

#[derive(Message)]
struct Span {
    #[prost(bytes = "vec", tag = 1)]
    trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    span_id: Vec<u8>,
    #[prost(string, tag = 3)]
    trace_state: String,
    #[prost(bytes = "vec", tag = 4)]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = 5)]
    name: String,
    #[prost(int32, tag = 6)]
    kind: i32,
    #[prost(fixed64, tag = 7)]
    start: u64,
    #[prost(fixed64, tag = 8)]
    end: u64,
    #[prost(message, repeated, tag = 9)]
    attributes: Vec<Attribute>,
    #[prost(message, optional, tag = 15)]
    status: Option<Status>,
}

#[derive(Message)]
struct Status {
    #[prost(int32, tag = 3)]
    code: i32,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(message, required, tag = 2)]
    value: Value,
}

#[derive(Message)]
struct Value {
    #[prost(string, optional, tag = 1)]
    text: Option<String>,
    #[prost(double, optional, tag = 4)]
    number: Option<f64>,
}
