//! Sidecars that are killed, paused or cut off.

use leadkey_tests::{Fault, Process, Signal};

use super::*;

async fn close(sidecar: &Sidecar) -> Reply {
    ann(sidecar).call("Update", json!({"id": "1", "state": "CLOSED"})).await
}

#[tokio::test]
async fn a_killed_sidecar_counts_until_it_is_evicted_and_a_live_one_cannot_be() {
    let (cloud, mut old) = Cloud::in_use().await;
    let (new, name) = (cloud.start(ENUM_VALUE).await, lease_of(&old).unwrap());
    new.run(&["status", "--evict", &name]).failed(&["answers"]);
    new.run(&["status", "--evict", "nobody"]).failed(&["no sidecar is named"]);
    old.kill();
    close(&new).await.refused("SCHEMA_PENDING");
    assert!(new.run(&["status"]).ok().contains(&format!("is still served by `{name}`")));
    new.run(&["status", "--evict", &name]).ok();
    once_served(async || close(&new).await).await.ok();
}

#[tokio::test]
async fn a_restart_at_the_same_address_replaces_the_lease() {
    let cloud = Cloud::new();
    let address = std::net::TcpListener::bind("127.0.0.77:0").unwrap().local_addr().unwrap();
    let mut desk = cloud.setup(DESK).config(&format!("listen.admin = '{address}'")).start().await;
    create(&desk, "1").await.ok();
    desk.kill();
    desk.write("schema.proto", super::desk(ENUM_VALUE));
    desk.restart().await;
    close(&desk).await.ok();
}

#[tokio::test]
async fn an_hour_of_silence_ends_a_lease() {
    let (cloud, mut old) = Cloud::in_use().await;
    let (new, name) = (cloud.start(ENUM_VALUE).await, lease_of(&old).unwrap());
    old.kill();
    let mut silent_for = async |minutes: u64| {
        let items = old.items("leadkey_control").await;
        let mut lease = items.into_iter().find(|item| item["id"]["S"].as_str().unwrap().contains(&name)).unwrap();
        let renewed = leadkey_store::clock::since_1970().as_millis() as u64 - minutes * 60_000;
        let mut data: Value = serde_json::from_str(lease["data"]["S"].as_str().unwrap()).unwrap();
        data["renewed"] = renewed.into();
        (lease["data"]["S"], lease["renewed"]["N"]) = (data.to_string().into(), renewed.to_string().into());
        old.put_items("leadkey_control", json!([lease])).await;
    };
    silent_for(59).await;
    assert!(next(&new).ends_with(&format!("`leadkey status --evict {name}`")));
    silent_for(61).await;
    assert_eq!(status(&new)["settled"], true);
    once_served(async || close(&new).await).await.ok();
}

#[tokio::test]
async fn a_paused_sidecar_that_was_evicted_serves_nothing_when_it_wakes() {
    let (cloud, mut old) = Cloud::in_use().await;
    let (new, name) = (cloud.start(SOFT_DELETE).await, lease_of(&old).unwrap());
    old.signal(Signal::STOP);
    new.run(&["status", "--evict", &name]).ok();
    pending_becomes(&new, 0.0).await;
    ann(&new).call("Delete", json!({"id": "1"})).await.ok();
    old.signal(Signal::CONT);
    get(&old, "1").await.refused("SCHEMA_PENDING");
    eventually("the refusal", async || old.log().contains("exposes-items:Ticket").then_some(())).await;
    get(&old, "1").await.refused("SCHEMA_PENDING");
    assert_eq!(old.admin("/readyz").await.0, 503);
}

#[tokio::test]
async fn an_evicted_sidecar_whose_schema_still_fits_takes_a_new_lease() {
    let (_cloud, mut desk) = Cloud::in_use().await;
    let name = lease_of(&desk).unwrap();
    desk.signal(Signal::STOP);
    desk.run(&["status", "--evict", &name]).ok();
    assert_eq!(lease_of(&desk), None);
    desk.signal(Signal::CONT);
    once_served(async || get(&desk, "1").await).await.ok();
    assert_eq!(lease_of(&desk), Some(name));
}

#[tokio::test]
async fn sidecars_serve_and_reload_through_an_outage_and_a_start_waits_for_its_end() {
    let (cloud, mut desk) = Cloud::in_use().await;
    cloud.proxy.decide_control(|_| Some(Fault::ServerError));
    let failing = async |desk: &Sidecar, value| {
        eventually("the metric", async || (desk.metric("leadkey_control_failing", &[]).await == value).then_some(()))
            .await;
    };
    failing(&desk, 1.0).await;
    create(&desk, "2").await.ok();
    desk.reload().await.unwrap();
    get(&desk, "2").await.ok();

    let log = desk.path("starting.log");
    let file = std::fs::File::create(&log).unwrap();
    let admin = std::net::TcpListener::bind("127.0.0.79:0").unwrap().local_addr().unwrap();
    let mut command = desk.command(&["serve"]);
    command.env("LEADKEY_LISTEN__ADMIN", admin.to_string()).stdout(file.try_clone().unwrap()).stderr(file);
    let _starting = Process::spawn(&mut command);
    let health =
        async || leadkey_tests::http_client().get(format!("http://{admin}/healthz")).send().await.unwrap().status();
    let has_logged = |text: &str| std::fs::read_to_string(&log).unwrap().contains(text);
    eventually("the wait", async || has_logged("waiting for the control table").then_some(())).await;
    assert!(!has_logged("\"ready\""));
    assert_eq!(health().await, 503);
    cloud.proxy.heal();
    eventually("the start", async || has_logged("\"ready\"").then_some(())).await;
    assert_eq!(health().await, 200);
    failing(&desk, 0.0).await;
}

#[tokio::test]
async fn sidecars_that_start_together_all_get_a_lease_though_replies_are_lost() {
    let (cloud, _old) = Cloud::in_use().await;
    let mut random = fastrand::Rng::with_seed(1);
    cloud.proxy.decide_control(move |_| {
        [Fault::LostReply, Fault::LostRequest, Fault::Throttle].get(random.usize(..20)).cloned()
    });
    let new = cloud.deploy(ENUM_VALUE);
    let started = futures_util::future::join_all([&new; 4].map(|it| Sidecar::start(it.clone()))).await;
    cloud.proxy.heal();
    let table = &status(&started[0])["tables"][0];
    assert_eq!(["schemas", "sidecars"].map(|list| table[list].as_array().unwrap().len()), [2, 5]);
}

#[tokio::test]
async fn an_idle_sidecar_only_polls_one_small_item() {
    let (cloud, _desk) = Cloud::in_use().await;
    cloud.proxy.reset_counts();
    eventually("some polls", async || (cloud.proxy.count("control") >= 3).then_some(())).await;
    let is_poll = |it: &leadkey_tests::Request| it.operation == "GetItem" && it.body["ConsistentRead"] != true;
    assert!(cloud.proxy.requests("control")[..3].iter().all(is_poll));
}
