//! Peers that stop half way. The `limits` program tries these at the defaults, and in far greater numbers.

use futures_util::StreamExt;
use futures_util::future::join_all;
use leadkey_tests::{Fault, Gate, RawConnection, Sts, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const FIND: &str = "/limits.v1.Limits/Find";
const PUT: &str = "/limits.v1.Limits/Put";

/// The decoder reserves the announced length, so a few kilobytes on the wire took gigabytes.
#[tokio::test]
async fn a_request_counts_by_the_length_that_it_announces_and_by_its_metadata() {
    let (sidecar, ann) = serve(Backend::Engine).await;
    let (mut connection, mut calls) = (RawConnection::to(&sidecar).await, Vec::new());
    for _ in 0..1000 {
        calls.push(connection.begin(&sidecar.anonymous(), PUT).await.announce(4 * MB));
    }
    let refusals = futures_util::stream::FuturesUnordered::from_iter(calls.iter_mut().map(|call| call.refusal()));
    for refusal in refusals.take(1000 - 16).collect::<Vec<_>>().await {
        assert_eq!(refusal.unwrap().info["limit"], "bytes_in_flight");
    }
    ann.call("Put", a_box(json!({}))).await.ok();
    let padded = ann.with("padding", &"x".repeat(20_000));
    padded.call("Put", a_box(json!({}))).await.refused("OVERLOADED");
    drop((connection, calls));
    eventually("room", async || padded.call("Put", a_box(json!({}))).await.result.ok()).await;
}

#[tokio::test]
async fn responses_that_are_not_read_hold_up_only_their_tenants_large_reads() {
    let (sidecar, ann) = serve(Backend::Engine).await;
    let (bob, hasty) = (sidecar.user("globex", "bob"), sidecar.user("acme", "ann").with("grpc-timeout", "500m"));
    for caller in [&ann, &bob] {
        caller.call("LabelTogether", json!({"shelf": "s", "ids": ids(8), "text": "x".repeat(400_000)})).await.ok();
    }
    let find = json!({"shelf": "s", "weights": [0]});
    let encoded = leadkey_grpc::client::encode(ann.method("Find").input(), &find.to_string()).unwrap();
    let (mut connection, mut unread) = (RawConnection::to(&sidecar).await, Vec::new());
    // Ten pages of 3.2 million bytes fit in a tenant's 32 MB.
    for _ in 0..10 {
        unread.push(connection.begin(&ann, FIND).await.with_message(&encoded));
        assert!(unread.last_mut().unwrap().refusal().await.is_none());
    }
    let mut waiting = Vec::new();
    for _ in 0..500 {
        waiting.push(connection.begin(&hasty, FIND).await.with_message(&encoded));
    }
    for call in &mut waiting {
        assert_eq!(call.refusal().await.unwrap().reason, "OVERLOADED");
    }
    ann.call("GetByNumber", json!({"number": "1"})).await.refused("NOT_FOUND");
    bob.call("Find", find.clone()).await.ok();
    drop((connection, unread, waiting));
    ann.call("Find", find).await.ok();
    let is_free = async || (sidecar.metric("leadkey_response_bytes_in_flight", &[]).await == 0.0).then_some(());
    eventually("all room to be given back", is_free).await;
}

#[tokio::test]
async fn a_small_list_does_not_wait_behind_other_tenants_unread_pages() {
    let sidecar = setup(Backend::Engine).start().await;
    let ids = Vec::from_iter((0..100).map(|id| id.to_string()));
    let (find, small) = (json!({"shelf": "s", "weights": [0]}), sidecar.user("small", "ann"));
    let encoded = leadkey_grpc::client::encode(small.method("Find").input(), &find.to_string()).unwrap();
    let (mut connection, mut unread) = (RawConnection::to(&sidecar).await, Vec::new());
    for tenant in ["acme", "globex"].map(|tenant| sidecar.user(tenant, "ann")) {
        tenant.call("LabelTogether", json!({"shelf": "s", "ids": ids, "text": "x".repeat(35_000)})).await.ok();
        for _ in 0..10 {
            unread.push(connection.begin(&tenant, FIND).await.with_message(&encoded));
            assert!(unread.last_mut().unwrap().refusal().await.is_none());
        }
    }
    // Its first call, and one whose size is known.
    for _ in 0..2 {
        small.call("Find", find.clone()).await.ok();
        let held = sidecar.metric("leadkey_response_bytes_in_flight", &[]).await;
        assert!(held > 62e6, "{held}");
    }
}

#[tokio::test]
async fn watches_of_health_are_counted_by_the_connections_allowed() {
    let sidecar = setup(Backend::Engine).config("limits.connections = 5").start().await;
    let mut connection = RawConnection::to(&sidecar).await;
    let mut watch = async || {
        let mut call = connection.begin(&sidecar.anonymous(), "/grpc.health.v1.Health/Watch").await.with_message(&[]);
        call.refusal().await.map_or(Ok(call), Err)
    };
    let mut open = Vec::new();
    for _ in 0..10 {
        open.push(eventually("a place", async || watch().await.ok()).await);
    }
    assert_eq!(watch().await.err().unwrap().reason, "OVERLOADED");
    open.pop();
    eventually("a place", async || watch().await.ok()).await;
}

#[tokio::test]
async fn a_connection_carries_1024_calls_and_its_client_holds_back_the_rest() {
    let sidecar = setup(Backend::Proxied).config("backend.request_timeout = '60s'").start().await;
    let (ann, gate) = (sidecar.user("acme", "ann").with("grpc-timeout", "60S"), Gate::closed());
    sidecar.proxy().always("read", Fault::HoldRequest(gate.clone()));
    let in_flight = async || sidecar.metric("leadkey_calls_in_flight", &[]).await;
    let release = async {
        eventually("a full connection", async || (in_flight().await >= 1024.0).then_some(())).await;
        gate.reached().await;
        assert_eq!(in_flight().await, 1024.0);
        gate.open().await;
    };
    for reply in tokio::join!(join_all((0..3000).map(|_| ann.call("Get", a_box(json!({}))))), release).0 {
        reply.refused("NOT_FOUND");
    }
}

#[tokio::test]
async fn a_stalled_sts_takes_only_so_many_connections() {
    let gate = Gate::closed();
    let (sts, limits) =
        (Sts::behind(&gate), "backend = { connections = 3, connect_timeout = '50ms', request_timeout = '60s' }");
    let sidecar = setup(Backend::Dynoxide).tenant_role(&sts).config(limits).start().await;
    let get = async |tenant: usize| {
        sidecar.user(&tenant.to_string(), "ann").with("grpc-timeout", "60S").call("Get", a_box(json!({}))).await
    };
    let others = async {
        eventually("three requests", async || (sts.count() == 3).then_some(())).await;
        for reply in join_all((3..100).map(&get)).await {
            reply.refused("BACKEND_UNAVAILABLE");
        }
        assert_eq!(sts.count(), 3);
        gate.open().await;
    };
    for reply in tokio::join!(join_all((0..3).map(&get)), others).0 {
        reply.refused("NOT_FOUND");
    }
}

/// The status line of the answer to a probe with this much padding.
async fn probe(socket: &mut TcpStream, padding: usize) -> String {
    let request = format!("GET /readyz HTTP/1.1\r\npadding: {}\r\n\r\n", "x".repeat(padding));
    socket.write_all(request.as_bytes()).await.ok();
    let mut answer = [0; 12];
    socket.read_exact(&mut answer).await.map_or("closed".into(), |_| String::from_utf8_lossy(&answer).into())
}

#[tokio::test]
async fn an_http_port_serves_128_connections_and_the_rest_wait() {
    let sidecar = setup(Backend::Engine).config("listen.probes = '127.0.0.1:0'").start().await;
    let connect = async |port| TcpStream::connect(sidecar.listening(port)).await.unwrap();
    assert_eq!(probe(&mut connect("probes").await, 60_000).await, "HTTP/1.1 200");
    for padding in [140_000, 10 * MB] {
        assert_ne!(probe(&mut connect("probes").await, padding).await, "HTTP/1.1 200");
    }
    let mut open = Vec::new();
    for _ in 0..128 {
        open.push(connect("admin").await);
        assert_eq!(probe(open.last_mut().unwrap(), 0).await, "HTTP/1.1 200");
    }
    let mut late = join_all((0..100).map(|_| connect("admin"))).await;
    let mut answers = std::pin::pin!(join_all(late.iter_mut().map(|socket| probe(socket, 0))));
    let mut elsewhere = connect("probes").await;
    tokio::select! {
        biased;
        _ = &mut answers => panic!("they did not wait"),
        answer = probe(&mut elsewhere, 0) => assert_eq!(answer, "HTTP/1.1 200"),
    }
    drop(open);
    assert!(answers.await.iter().all(|answer| answer == "HTTP/1.1 200"));
}

#[tokio::test]
async fn one_item_waits_for_the_room_that_untried_lists_have_set_aside() {
    let setup = Setup::new(Backend::Proxied).schema_file("tests/e2e/patterns/related.proto");
    let sidecar = setup.start().await;
    let (ann, gate) = (sidecar.user("acme", "ann"), Gate::closed());
    ann.call("PutFolder", json!({"id": "a", "name": "x".repeat(70_000)})).await.ok();
    sidecar.proxy().next(8, "Query", Fault::HoldRequest(gate.clone()));
    let lists = join_all((0..8).map(|_| ann.call("BySeat", json!({"seat": "s"}))));
    let get = async {
        eventually("the lists to be sent", async || (sidecar.proxy().count("Query") == 8).then_some(())).await;
        let release = async {
            eventually("the get to be sent", async || (sidecar.proxy().count("GetItem") == 2).then_some(())).await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            gate.open().await;
        };
        tokio::join!(ann.call("GetFolder", json!({"id": "a"})), release).0
    };
    tokio::join!(lists, get).1.ok();
}
