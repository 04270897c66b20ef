use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::post;
use bytes::Bytes;
use leadkey_tests::{Backend, Background, Fault, Setup, eventually, http_client, python, run};
use serde_json::{Value, json};

use crate::shop::{SCHEMA, create, get};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

/// An OTLP collector. Concatenated protobuf messages are one message, so `received` is one export request.
struct Collector {
    received: Arc<Mutex<Vec<u8>>>,
    server: Background,
}

impl Collector {
    fn start() -> Self {
        let received = Arc::<Mutex<Vec<u8>>>::default();
        let sink = received.clone();
        let export = async move |headers: HeaderMap, body: Bytes| {
            assert!(headers["content-type"] == "application/x-protobuf" && headers["x-api-key"] == "k");
            sink.lock().unwrap().extend(body);
        };
        let routes = Router::new().route("/v1/traces", post(export));
        Self { received, server: Background::serve(|listener| axum::serve(listener, routes).into_future()) }
    }

    fn section(&self) -> String {
        format!("[tracing]\nendpoint = '{}'\nheaders.x-api-key = 'k'\n", self.server.url())
    }

    fn count(&self, bytes: &[u8]) -> usize {
        self.received.lock().unwrap().windows(bytes.len()).filter(|window| *window == bytes).count()
    }
}

#[tokio::test]
async fn only_the_admin_port_shows_more_than_it_was_opened_for() {
    let listen = "[listen]\nprobes = '127.0.0.1:0'\nmetrics = '127.0.0.1:0'";
    let shop = Setup::shop(Backend::Engine).config(listen).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    for (port, expected) in [("probes", [200, 200, 404, 404]), ("metrics", [200, 200, 200, 404])] {
        for (path, status) in ["healthz", "readyz", "metrics", "usage"].into_iter().zip(expected) {
            let response = http_client().get(format!("http://{}/{path}", shop.listening(port))).send().await.unwrap();
            assert_eq!(response.status(), status, "{port} {path}");
            assert!(!response.text().await.unwrap().contains("acme"));
        }
    }
}

#[tokio::test]
async fn metrics_count_calls_by_method_and_are_all_documented() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    for sku in ["A1", "A1", "B2"] {
        get(&ann, sku).await;
    }
    let method = ("method", "shop.v1.Shop/GetProduct");
    assert_eq!(shop.metric("leadkey_calls_total", &[method, ("outcome", "OK")]).await, 2.0);
    assert_eq!(shop.metric("leadkey_calls_total", &[method, ("outcome", "NOT_FOUND")]).await, 1.0);
    assert_eq!(shop.metric("leadkey_cache_reads_total", &[method, ("result", "hit")]).await, 1.0);
    assert_eq!(shop.metric("leadkey_call_duration_seconds_bucket", &[method, ("le", "+Inf")]).await, 3.0);
    assert_eq!(shop.metric("leadkey_write_units_total", &[("method", "shop.v1.Shop/CreateProduct")]).await, 1.0);

    let docs = crate::docs::page("docs/operations.md");
    for name in
        shop.admin("/metrics").await.1.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(docs.contains(name), "{name} is not in the docs");
    }
}

#[tokio::test]
async fn no_token_or_stored_value_reaches_logs_metrics_or_traces() {
    const SECRET: &str = "Sup3rS3cret";
    let schema = SCHEMA.replace("string sku = 1;", "string sku = 1 [debug_redact = true];");
    let schema = schema.replace("name = 2;", "name = 2 [debug_redact = true];");
    let schema = schema.replace("encoding = NUMBER]", "encoding = NUMBER, debug_redact = true]");
    let collector = Collector::start();
    let setup = Setup::new(Backend::Proxied).schema(&schema).config(&(collector.section() + "sample_ratio = 1"));
    let mut shop = setup.config("log.level = 'debug'").env("RUST_LOG", "trace").start().await;
    let token = shop.issuer.sign(json!({"tenant_id": "acme", "scope": "catalog.write"}));
    let ann = shop.bearer(&token);
    let product = |price| json!({"product": {"sku": SECRET, "name": SECRET, "price": price}});
    ann.call("CreateProduct", product(SECRET)).await.refused("BAD_REQUEST");
    shop.proxy().next(1, "write", Fault::Throttle);
    let session = ann.call("CreateProduct", product("1")).await.session().to_owned();
    ann.call("CreateProduct", product("1")).await.refused("ALREADY_EXISTS");
    ann.call("ListOrders", json!({"customer_id": SECRET})).await.refused("NOT_ALLOWED");
    get(&shop.bearer(&token[..token.len() - 4]), SECRET).await.refused("BAD_TOKEN");
    get(&ann.with("authorization", &token), SECRET).await.refused("BAD_REQUEST");
    let mut stored = shop.items("shop").await;
    stored[0]["price"] = json!({"S": SECRET});
    shop.put_items("shop", stored.into()).await;
    shop.proxy().next(1, "read", Fault::ServerError);
    get(&ann.with("leadkey-session", &session), SECRET).await.refused("BAD_STORED_ITEM");

    let metrics = shop.admin("/metrics").await.1;
    shop.stop().await;
    assert_eq!(collector.count(b"rpc.method"), 7);
    let log = shop.log();
    assert!(log.contains("NOT_ALLOWED") && log.lines().all(|line| line.parse::<Value>().is_ok()), "{log}");
    for secret in token.split('.').skip(1).map(|part| &part[..30]).chain([SECRET, &session]) {
        assert!(!log.contains(secret) && !metrics.contains(secret), "{secret}: {log}");
        assert_eq!(collector.count(secret.as_bytes()), 0);
    }
}

#[tokio::test]
async fn only_calls_that_their_caller_samples_are_traced() {
    let collector = Collector::start();
    let mut shop = Setup::shop(Backend::Engine).config(&collector.section()).start().await;
    let ann = shop.user("acme", "ann");
    let zeros = "0".repeat(32);
    get(&ann, "A1").await;
    for header in [format!("00-{TRACE}-{PARENT}-00"), format!("00-{zeros}-{PARENT}-01"), format!("00-{TRACE}-01")] {
        get(&ann.with("traceparent", &header), "A1").await.refused("NOT_FOUND");
    }
    get(&ann.with("traceparent", &format!("00-{TRACE}-{PARENT}-01")), "A1").await;
    shop.stop().await;
    let trace = u128::from_str_radix(TRACE, 16).unwrap().to_be_bytes();
    assert_eq!((collector.count(b"rpc.method"), collector.count(&trace)), (1, 1));
}

#[tokio::test]
async fn a_collector_that_fails_costs_spans_and_no_calls() {
    let collector = Background::serve(|listener| axum::serve(listener, Router::new()).into_future());
    let tracing = format!("[tracing]\nendpoint = '{}'\nsample_ratio = 1", collector.url());
    let shop = Setup::shop(Backend::Engine).config(&tracing).start().await;
    create(&shop.user("acme", "ann"), "A1", 1).await.ok();
    let dropped = async || (shop.metric("leadkey_spans_dropped_total", &[]).await == 1.0).then_some(());
    eventually("the span to be dropped", dropped).await;
}

#[tokio::test]
#[ignore = "needs opentelemetry-proto"]
async fn opentelemetrys_own_classes_read_a_span_that_continues_its_callers_trace() {
    let collector = Collector::start();
    let mut shop = Setup::shop(Backend::Engine).config(&collector.section()).start().await;
    let ann = shop.user("acme", "ann").with("traceparent", &format!("00-{TRACE}-{PARENT}-01"));
    get(&ann.with("tracestate", "vendor=1"), "A1").await;
    shop.stop().await;

    let export = shop.write("export", &*collector.received.lock().unwrap());
    let read = run(Command::new(python()).args(["-c", include_str!("read_spans.py")]).arg(export)).ok();
    let expected = json!({
        "service": "leadkey", "trace": TRACE, "parent": PARENT, "state": "vendor=1",
        "name": "shop.v1.Shop/GetProduct", "kind": "SPAN_KIND_SERVER", "is_recent": true,
        "attributes": {
            "rpc.system.name": "grpc", "rpc.method": "shop.v1.Shop/GetProduct", "rpc.response.status_code": "NOT_FOUND",
            "leadkey.reason": "NOT_FOUND", "leadkey.cache": "miss", "leadkey.read_units": 0.5, "leadkey.write_units": 0.0,
        },
    });
    assert_eq!(read.parse::<Value>().unwrap(), expected);
}
