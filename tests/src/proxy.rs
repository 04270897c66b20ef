//! dynoxide behind a proxy that counts requests and injects the faults that no emulator has.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{Background, Endpoint, Fault, Port, Request, http_client};

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
/// An HTTP status and its body.
type Answer = (u16, Value);

pub struct Proxy {
    url: String,
    state: Arc<State>,
    _server: Background,
}

struct State {
    primary: Endpoint,
    /// Absent in a long run, which keeps neither writes nor requests.
    replica: Option<Endpoint>,
    http: reqwest::Client,
    /// Writes that the replica has yet to see. Held while one is applied, so that they are replayed in order.
    backlog: tokio::sync::Mutex<VecDeque<(Instant, Request)>>,
    rules: Mutex<Vec<Rule>>,
    /// For the control table's requests, which come at any time, and so never meet the other rules.
    control_rules: Mutex<Vec<Rule>>,
    seen: Mutex<Vec<Request>>,
}

impl Proxy {
    pub fn start() -> Self {
        let state = State::new(Endpoint::dynoxide(), Some(Endpoint::dynoxide()));
        Self::over(state.clone(), Background::serve(|listener| state.accept(listener)))
    }

    /// Remembers nothing, so it can neither count requests nor serve stale reads.
    pub fn for_a_long_run(primary: Endpoint, port: &Port) -> Self {
        let state = State::new(primary, None);
        Self::over(state.clone(), port.serve(|listener| state.accept(listener)))
    }

    fn over(state: Arc<State>, server: Background) -> Self {
        Self { url: server.url(), state, _server: server }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Reaches the same tables without being counted or faulted.
    pub fn direct_url(&self) -> String {
        format!("{}/direct", self.url)
    }

    /// Faults the next `times` requests of a kind, as [`Request::is`] names them.
    pub fn next(&self, mut times: usize, kind: &'static str, fault: Fault) {
        self.decide(move |request| {
            let applies = times > 0 && request.is(kind);
            times -= usize::from(applies);
            applies.then(|| fault.clone())
        });
    }

    pub fn always(&self, kind: &'static str, fault: Fault) {
        self.next(usize::MAX, kind, fault);
    }

    /// Rules are asked in the order they were added, until one gives a fault.
    pub fn decide(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state.rules.lock().unwrap().push(Box::new(rule));
    }

    /// As [`Self::decide`], for the requests of the class `"control"`.
    pub fn decide_control(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state.control_rules.lock().unwrap().push(Box::new(rule));
    }

    /// Removes every rule.
    pub fn heal(&self) {
        self.state.control_rules.lock().unwrap().clear();
        self.state.rules.lock().unwrap().clear();
    }

    /// Brings the replica up to date, so that a stale read shows the state as it is now.
    pub async fn sync_replica(&self) {
        self.state.replicate(Duration::ZERO, &http_client()).await;
    }

    /// The requests of a kind that have arrived, faulted or not.
    pub fn requests(&self, kind: &str) -> Vec<Request> {
        self.state.seen.lock().unwrap().iter().filter(|request| request.is(kind)).cloned().collect()
    }

    /// Those on tables and streams too, but not those of the class `"control"`.
    pub fn all_requests(&self) -> Vec<Request> {
        self.state.seen.lock().unwrap().iter().filter(|request| !request.is("control")).cloned().collect()
    }

    pub fn count(&self, kind: &str) -> usize {
        self.state.seen.lock().unwrap().iter().filter(|request| request.is(kind)).count()
    }

    pub fn reset_counts(&self) {
        self.state.seen.lock().unwrap().clear();
    }
}

impl State {
    fn new(primary: Endpoint, replica: Option<Endpoint>) -> Arc<Self> {
        let (backlog, rules, control_rules, seen) = Default::default();
        Arc::new(Self { primary, replica, http: http_client(), backlog, rules, control_rules, seen })
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let state = self.clone();
            let service = service_fn(move |request| state.clone().serve(request));
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    fn replica(&self) -> &Endpoint {
        self.replica.as_ref().expect("the proxy has a replica")
    }

    /// An error cuts the connection.
    async fn serve(
        self: Arc<Self>,
        http: http::Request<Incoming>,
    ) -> Result<http::Response<Full<Bytes>>, &'static str> {
        let (head, body) = http.into_parts();
        let operation = head.headers["x-amz-target"].to_str().unwrap().rsplit('.').next().unwrap().into();
        let body = serde_json::from_slice(&body.collect().await.or(Err("cut short"))?.to_bytes()).unwrap();
        let signature = head.headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        let access_key = signature.split(['=', '/']).nth(1).unwrap_or_default().into();
        let request = Request { operation, body, access_key };
        let mut fault = None;
        if !head.uri.path().starts_with("/direct") {
            self.seen.lock().unwrap().extend(self.replica.is_some().then(|| request.clone()));
            let rules = if request.is("control") { &self.control_rules } else { &self.rules };
            fault = rules.lock().unwrap().iter_mut().find_map(|rule| rule(&request));
        }
        // On a task of its own, since DynamoDB carries on when its client hangs up.
        let (status, body) = tokio::spawn(self.answer(request, fault)).await.ok().flatten().ok_or("cut on purpose")?;
        let response = http::Response::builder().status(status).header("content-type", "application/x-amz-json-1.0");
        Ok(response.body(body.to_string().into()).unwrap())
    }

    async fn answer(self: Arc<Self>, request: Request, fault: Option<Fault>) -> Option<Answer> {
        match fault {
            Some(Fault::LostReply) => {
                self.apply(request).await;
                None
            }
            Some(Fault::LostRequest) => None,
            Some(Fault::LateWrite(gate)) => {
                tokio::spawn(async move { gate.pass(self.apply(request)).await });
                None
            }
            Some(Fault::HoldRequest(gate)) => Some(gate.pass(self.apply(request)).await),
            Some(Fault::HoldReply(gate)) => Some(gate.pass(std::future::ready(self.apply(request).await)).await),
            Some(Fault::Throttle) => Some(throttled(&request)),
            Some(Fault::Conflict) => Some(refused(&request, "TransactionConflictException", "TransactionConflict")),
            Some(Fault::Denied) => Some((400, error("AccessDeniedException"))),
            Some(Fault::ServerError) => Some((500, error("InternalServerError"))),
            Some(Fault::Stale(lag)) if request.is_eventually_consistent() => {
                self.replicate(lag, &self.http).await;
                Some(self.replica().ask(&self.http, &request).await)
            }
            Some(Fault::Unprocessed) if request.operation.starts_with("Batch") => Some(self.apply_half(request).await),
            None | Some(Fault::Stale(_) | Fault::Unprocessed) => Some(self.apply(request).await),
        }
    }

    async fn apply(&self, request: Request) -> Answer {
        if self.replica.is_none()
            || request.is("read")
            || request.is("control")
            || request.operation.starts_with("Describe")
        {
            return self.primary.ask(&self.http, &request).await;
        }
        let mut backlog = self.backlog.lock().await;
        let answer = self.primary.ask(&self.http, &request).await;
        if !request.is("write") {
            self.replica().ask(&self.http, &request).await;
        } else if answer.0 == 200 {
            backlog.push_back((Instant::now(), request));
        }
        answer
    }

    async fn replicate(&self, lag: Duration, http: &reqwest::Client) {
        let mut backlog = self.backlog.lock().await;
        while let Some((_, write)) = backlog.pop_front_if(|(applied, _)| applied.elapsed() >= lag) {
            self.replica().ask(http, &write).await;
        }
    }

    async fn apply_half(&self, mut request: Request) -> Answer {
        let is_read = request.is("read");
        let list = if is_read { "/Keys" } else { "" };
        let mut unprocessed = json!({});
        for (table, wanted) in request.body["RequestItems"].as_object_mut().unwrap() {
            let entries = wanted.pointer_mut(list).unwrap().as_array_mut().unwrap();
            let rest = entries.split_off(entries.len().div_ceil(2));
            if !rest.is_empty() {
                unprocessed[table] = wanted.clone();
                *unprocessed[table].pointer_mut(list).unwrap() = rest.into();
            }
        }
        let (status, mut body) = self.apply(request).await;
        body[if is_read { "UnprocessedKeys" } else { "UnprocessedItems" }] = unprocessed;
        (status, body)
    }
}

fn error(name: &str) -> Value {
    json!({"__type": format!("com.amazonaws.dynamodb.v20120810#{name}"), "message": "injected by the proxy"})
}

/// A transaction is cancelled, with `code` on its first action.
fn refused(request: &Request, name: &str, code: &str) -> Answer {
    let Some(actions) = request.body["TransactItems"].as_array() else { return (400, error(name)) };
    let mut body = error("TransactionCanceledException");
    body["CancellationReasons"] = actions.iter().map(|_| json!({"Code": "None"})).collect();
    body["CancellationReasons"][0]["Code"] = code.into();
    (400, body)
}

fn throttled(request: &Request) -> Answer {
    let (status, mut body) = refused(request, "ProvisionedThroughputExceededException", "ThrottlingError");
    let reason = format!("Table{}KeyRangeThroughputExceeded", if request.is_like("write") { "Write" } else { "Read" });
    body["ThrottlingReasons"] = json!([{"reason": reason, "resource": "arn:aws:dynamodb:us-east-1:0:table/any"}]);
    (status, body)
}
