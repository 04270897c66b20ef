//! The limits on time, side by side on the real clock.

use std::time::{Duration, Instant};

use leadkey_tests::{Backend, Fault, Gate, RawConnection, Sidecar, eventually};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::rig::*;

const GET: &str = "/limits.v1.Limits/Get";
/// How far from each limit its edges are tried.
const MARGIN: Duration = Duration::from_secs(2);

async fn ends_after<T>(seconds: u64, work: impl Future<Output = T>) -> T {
    let (began, outcome) = (Instant::now(), work.await);
    let took = began.elapsed();
    assert!(took.abs_diff(Duration::from_secs(seconds)) < MARGIN, "{took:?} in place of {seconds} s");
    outcome
}

async fn nearly(seconds: u64) {
    sleep(Duration::from_secs(seconds) - MARGIN).await;
}

async fn sending(sidecar: &Sidecar) {
    let (mut connection, nobody) = (RawConnection::to(sidecar).await, sidecar.anonymous());
    let slow = connection.begin(&nobody, GET).await;
    nearly(10).await;
    assert_eq!(slow.with_message(&[]).refusal().await.unwrap().reason, "BAD_TOKEN");
    let mut stalled = connection.begin(&nobody, GET).await.announce(100);
    assert_eq!(ends_after(10, stalled.refusal()).await.unwrap().saying("10 seconds").reason, "BAD_REQUEST");
}

async fn first_call(sidecar: &Sidecar) {
    let (mut late, unused) = (RawConnection::to(sidecar).await, RawConnection::to(sidecar).await);
    let call = async {
        nearly(30).await;
        late.begin(&sidecar.anonymous(), GET).await.with_message(&[]).refusal().await.unwrap();
    };
    let closed = eventually("the connection to close", async || unused.is_closed().then_some(()));
    tokio::join!(call, ends_after(30, closed));
    sleep(2 * MARGIN).await;
    assert!(!late.is_closed());
}

/// A peer that connects, and says nothing at all.
async fn silence(sidecar: &Sidecar, port: &str, seconds: u64) {
    let mut socket = TcpStream::connect(sidecar.listening(port)).await.unwrap();
    ends_after(seconds, socket.read_to_end(&mut Vec::new())).await.unwrap();
}

/// The backend answers just in time for the tenant `prompt`, and never for the other.
async fn deadline(sidecar: &Sidecar, asked: Option<&str>, seconds: u64) {
    let get = async |tenant: String, gate: Gate| {
        let caller = sidecar.caller(json!({"tenant_id": tenant}));
        sidecar.proxy().decide(move |request| {
            request.body.to_string().contains(&tenant).then(|| Fault::HoldRequest(gate.clone()))
        });
        asked.iter().fold(caller, |caller, time| caller.with("grpc-timeout", time)).call("Get", a_box()).await
    };
    let in_time = get(format!("prompt-{seconds}"), Gate::after(Duration::from_secs(seconds) - MARGIN));
    let (in_time, late) = tokio::join!(in_time, ends_after(seconds, get(format!("late-{seconds}"), Gate::closed())));
    in_time.refused("NOT_FOUND");
    late.refused("BACKEND_UNAVAILABLE");
}

/// Of a write that meets a conflict. The pauses between them take seconds.
async fn attempts(sidecar: &Sidecar) {
    let ann = sidecar.user("acme", "ann").with("grpc-timeout", "60S");
    sidecar.proxy().next(39, "write", Fault::Conflict);
    ann.call("Mark", a_box()).await.ok();
    sidecar.proxy().reset_counts();
    sidecar.proxy().always("write", Fault::Conflict);
    ann.call("Mark", a_box()).await.refused("CONFLICT");
    assert_eq!(sidecar.proxy().count("write"), 40);
}

pub async fn timeouts() -> u64 {
    let sidecar = setup(Backend::Proxied).config("backend.request_timeout = '1h'").start().await;
    tokio::join!(
        sending(&sidecar),
        attempts(&sidecar),
        first_call(&sidecar),
        silence(&sidecar, "grpc", 31),
        silence(&sidecar, "admin", 10),
        deadline(&sidecar, None, 10),
        deadline(&sidecar, Some("99999999H"), 60),
    );
    sidecar.proxy().heal();
    resumed(&sidecar).await
}
