//! Connections, and the streams that stay open on them.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use leadkey_grpc::client::Client;
use leadkey_tests::{Backend, RawConnection, Sidecar, eventually};
use serde_json::json;
use tokio::net::TcpStream;

use crate::rig::*;

/// Opens this many at a time, calls on each, and gives those that are served.
async fn served(sidecar: &Sidecar, count: usize) -> Vec<Client> {
    let open = async |_| {
        let client = Client::connect(&sidecar.address(), None).await.ok()?;
        let refusal = client.call("/limits.v1.Limits/Get", Default::default(), &[]).await.ok()?.result.unwrap_err();
        refusal.message().contains("authorization").then_some(client)
    };
    stream::iter(0..count).map(open).buffer_unordered(100).filter_map(std::future::ready).collect().await
}

pub async fn connections() -> u64 {
    let sidecar = setup(Backend::Engine).start().await;
    // The harness has one.
    let all = served(&sidecar, MOST - 1).await;
    assert_eq!(all.len(), MOST - 1);
    assert_eq!(served(&sidecar, 3 * MOST).await.len(), 0);
    sidecar.user("acme", "ann").call("Put", a_box()).await.ok();
    drop(all);
    eventually("a free place", async || served(&sidecar, 1).await.pop()).await;
    resumed(&sidecar).await
}

/// With a hard limit of 1,024, and every port full, the backend still gets all of its connections.
pub async fn few_file_handles() -> u64 {
    let ports = "listen = { metrics = '127.0.0.1:0', probes = '127.0.0.1:0' }\nlog.level = 'warn'";
    let (sidecar, gate) = stalled(setup(Backend::Proxied).under(&["-n 1024"]).config(ports)).await;
    let allowed = sidecar.logged("the limit on open files lowers limits.connections")[0]["connections"].as_u64();
    let (service, all) = (Service::connect(&sidecar, 1).await, served(&sidecar, MOST).await);
    assert_eq!(Some(all.len() as u64 + 2), allowed);
    let addresses = ["admin", "metrics", "probes"].map(|key| sidecar.listening(key)).repeat(200);
    let idle = join_all(addresses.into_iter().map(TcpStream::connect)).await;
    let writes = flood(0..1000, 1000, async |tenant| service.tenant(tenant).call("Put", a_box()).await);
    let release = async {
        let is_full = async || (sidecar.proxy().count("write") == BACKEND_CONNECTIONS).then_some(());
        eventually("every connection to the backend", is_full).await;
        gate.open().await;
    };
    assert_only(&tokio::join!(writes, release).0, &["OK"]);
    assert_eq!(sidecar.metric("leadkey_retries_total", &[]).await, 0.0);
    drop((all, idle));
    resumed(&sidecar).await
}

/// They need no token, and are not calls in flight.
pub async fn health_streams() -> u64 {
    let sidecar = setup(Backend::Engine).start().await;
    let (nobody, mut held, mut open) = (sidecar.anonymous(), Vec::new(), 0);
    for _ in 0..100 {
        let (mut connection, mut calls) = (RawConnection::to(&sidecar).await, Vec::new());
        for _ in 0..PER_CONNECTION {
            calls.push(connection.begin(&nobody, "/grpc.health.v1.Health/Watch").await.with_message(&[]));
        }
        open += join_all(calls.iter_mut().map(|call| call.refusal())).await.iter().filter(|it| it.is_none()).count();
        held.push((connection, calls));
    }
    assert_eq!(open, 2 * MOST, "{} MB", peak_mb(&sidecar));
    sidecar.user("acme", "ann").call("Put", a_box()).await.ok();
    drop(held);
    eventually("reflection", async || sidecar.client().methods().await.ok()).await;
    resumed(&sidecar).await
}

pub async fn watches() -> u64 {
    let sidecar = setup(Backend::Engine).start().await;
    let (service, mut all) = (Service::connect(&sidecar, 8).await, Vec::new());
    let watch = async |turn, tenant| service.caller(turn, tenant).try_watch("Watch", json!({"shelf": "s"})).await;
    for tenant in 0..5 {
        let tries = stream::iter(0..4 * 1024).map(|turn| watch(turn, tenant)).buffer_unordered(64);
        let (open, refused): (Vec<_>, Vec<_>) = tries.collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
        assert_eq!(open.len(), if tenant < 4 { 1024 } else { 0 });
        assert!(refused.into_iter().flat_map(Result::err).all(|refusal| refusal.reason == "OVERLOADED"));
        all.extend(open.into_iter().flatten());
    }
    for tenant in 0..4 {
        service.tenant(tenant).call("Put", a_box()).await.ok();
    }
    for watching in &mut all {
        assert_eq!(watching.change().await["after"], a_box());
    }
    drop(all);
    eventually("a free place", async || watch(0, 4).await.ok()).await;
    resumed(&sidecar).await
}
