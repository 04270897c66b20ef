//! A sidecar that comes back to a schema on which it still has a lease.

use leadkey_tests::{Fault, Gate};

use super::*;

/// The restart once ended the dead lease before it took its own. The schema was dropped between the two, and refused.
#[tokio::test]
async fn the_last_old_sidecar_can_restart_after_a_crash() {
    let cloud = Cloud::new();
    let address = std::net::TcpListener::bind("127.0.0.77:0").unwrap().local_addr().unwrap();
    let mut old = cloud.setup(DESK).config(&format!("listen.admin = '{address}'")).start().await;
    create(&old, "1").await.ok();
    let new = cloud.start(ENUM_VALUE).await;
    old.kill();
    old.restart().await;
    get(&old, "1").await.ok();
    ann(&new).call("Update", json!({"id": "1", "state": "CLOSED"})).await.refused("SCHEMA_PENDING");
    assert_eq!(status(&new)["tables"][0]["sidecars"].as_array().unwrap().len(), 2);
}

/// The end of that call once released the lease which the second reload had just taken.
#[tokio::test]
async fn a_reload_can_go_back_while_a_call_of_the_first_schema_ends() {
    let (cloud, mut sidecar) = Cloud::in_use().await;
    let (read, join) = (Gate::closed(), Gate::closed());
    cloud.proxy.always("read", Fault::HoldReply(read.clone()));
    let caller = ann(&sidecar);
    let call = tokio::spawn(async move { caller.call("Get", json!({"id": "1"})).await });
    read.reached().await;
    sidecar.write("schema.proto", desk(&[INDEX_KEY]));
    sidecar.reload().await.unwrap();

    // The update of the record's head follows the lease.
    let mut hold = Some(Fault::HoldReply(join.clone()));
    cloud.proxy.decide_control(move |request| hold.take_if(|_| request.operation == "UpdateItem"));
    sidecar.write("schema.proto", DESK);
    let end_the_call = async {
        join.reached().await;
        read.open().await;
        call.await.unwrap();
        let before = cloud.proxy.count("control");
        eventually("some polls", async || (cloud.proxy.count("control") > before + 12).then_some(())).await;
        join.open().await;
    };
    tokio::join!(sidecar.reload(), end_the_call).0.unwrap();
    assert_eq!(sidecar.logged("reload failed"), [Value::Null; 0]);
    assert!(!sidecar.log().contains("evicted"), "{}", sidecar.log());
    get(&sidecar, "1").await.ok();
}
