//! The load generator. It writes frames itself, because a stock client costs as much as the server that it measures.

pub mod flood;
mod grpc;
mod json;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::net::TcpStream;

const STALL: Duration = Duration::from_secs(60);

pub struct Call {
    /// A gRPC method of the schema, or a DynamoDB operation.
    pub method: &'static str,
    pub tenant: u64,
    pub body: Vec<u8>,
    pub idempotency_key: Option<String>,
    pub expect: Expect,
}

/// What a reply must be to count. Any other ends the benchmark.
pub struct Expect {
    /// The id of the last document asked for.
    pub holds: String,
    pub least_bytes: usize,
}

/// Makes the call with a serial number. No two calls of one [`Load`] get the same number.
pub type Work = Rc<dyn Fn(u64) -> Call>;

#[derive(Clone)]
pub enum Protocol {
    /// With each tenant's `authorization`.
    Grpc(Rc<[String]>),
    DynamoDb,
}

/// A server to call.
#[derive(Clone)]
pub struct Target {
    pub pid: u32,
    pub address: String,
    pub protocol: Protocol,
}

pub struct Load {
    pub target: Target,
    work: Work,
    serial: Cell<u64>,
    connections: usize,
    /// Calls in flight on each connection.
    depth: usize,
    pace: Option<Duration>,
}

#[derive(Clone, Copy)]
pub enum Until {
    Time(Duration),
    Calls(u64),
}

impl Target {
    /// 64 calls in flight.
    pub fn load(&self, work: Work) -> Load {
        Load { target: self.clone(), work, serial: Cell::new(0), connections: 4, depth: 16, pace: None }
    }
}

impl Load {
    pub fn in_flight(self, connections: usize, depth: usize) -> Self {
        Self { connections, depth, ..self }
    }

    /// One call at a time, at this rate.
    pub fn paced(self, per_second: u32) -> Self {
        Self { pace: Some(Duration::from_secs(1) / per_second), ..self.in_flight(1, 1) }
    }

    /// Gives each call's latency in microseconds.
    pub async fn run(&self, until: Until) -> Result<Vec<f64>> {
        let run = Run { load: self, until, start: Instant::now(), sent: Cell::new(0), latencies: RefCell::default() };
        let connect = async || {
            let socket = TcpStream::connect(&self.target.address).await?;
            socket.set_nodelay(true).map(|()| socket)
        };
        let all = async {
            match &self.target.protocol {
                Protocol::Grpc(tokens) => {
                    let one = async |_| grpc::converse(connect().await?, tokens, &run).await;
                    try_join_all((0..self.connections).map(one)).await
                }
                // HTTP/1.1 carries one call at a time.
                Protocol::DynamoDb => {
                    let one = async |_| json::converse(connect().await?, &run).await;
                    try_join_all((0..self.connections * self.depth).map(one)).await
                }
            }
        };
        tokio::time::timeout(STALL, all).await.context("the server stalled")??;
        Ok(run.latencies.into_inner())
    }
}

/// What the connections of one run share.
struct Run<'a> {
    load: &'a Load,
    until: Until,
    start: Instant,
    sent: Cell<u64>,
    latencies: RefCell<Vec<f64>>,
}

struct Pending {
    method: &'static str,
    expect: Expect,
    since: Instant,
}

impl Run<'_> {
    async fn next(&self) -> Option<Call> {
        let sent = self.sent.get();
        let over = match self.until {
            Until::Time(time) => self.start.elapsed() >= time,
            Until::Calls(calls) => sent >= calls,
        };
        if over {
            return None;
        }
        self.sent.set(sent + 1);
        if let Some(pace) = self.load.pace {
            // Tokio's timer ticks in whole milliseconds, and would send calls in pairs.
            std::thread::sleep((pace * sent as u32).saturating_sub(self.start.elapsed()));
        }
        Some((self.load.work)(self.load.serial.replace(self.load.serial.get() + 1)))
    }

    fn finish(&self, Pending { method, expect, since }: Pending, reply: &[u8]) -> Result<()> {
        self.latencies.borrow_mut().push(since.elapsed().as_secs_f64() * 1e6);
        // The last document's id is near the end of a long reply.
        let tail = &reply[reply.len().saturating_sub(4096)..];
        let holds = |part| memchr::memmem::find(part, expect.holds.as_bytes()).is_some();
        ensure!(
            reply.len() >= expect.least_bytes && (holds(tail) || holds(reply)),
            "{method} gave {} bytes, not {} or more that hold `{}`: {:.300}",
            reply.len(),
            expect.least_bytes,
            expect.holds,
            String::from_utf8_lossy(reply)
        );
        Ok(())
    }
}

impl From<Call> for Pending {
    fn from(call: Call) -> Self {
        Self { method: call.method, expect: call.expect, since: Instant::now() }
    }
}
