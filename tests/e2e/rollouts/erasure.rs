//! What sidecars do during and after `tenant erase`.

use leadkey_tests::{Fault, Gate, on_engine_and_dynoxide};

use super::*;

const ERASE: [&str; 5] = ["tenant", "erase", "acme", "--confirm", "acme"];

#[tokio::test]
async fn the_tenant_cannot_write_until_the_erasure_has_ended() {
    let cloud = Cloud::new();
    let desk = cloud.setup(DESK).config("backend.request_timeout = '60s'").start().await;
    create(&desk, "1").await.ok();
    let gate = Gate::closed();
    cloud.proxy.next(1, "DeleteItem", Fault::HoldRequest(gate.clone()));
    let mut killed = leadkey_tests::Process::spawn(&mut desk.command(&ERASE));
    gate.reached().await;
    create(&desk, "2").await.refused("NOT_ALLOWED").saying("being erased");
    desk.user("globex", "bob").call("Create", json!({"id": "1"})).await.ok();
    killed.kill();
    gate.open().await;
    assert!(next(&desk).contains("leadkey tenant erase acme --confirm acme"));
    desk.run(&ERASE).ok();
    create(&desk, "2").await.ok();
}

#[tokio::test]
async fn an_erasure_waits_for_a_write_that_is_under_way() {
    let cloud = Cloud::new();
    let mut desk = cloud.setup(DESK).config("backend.request_timeout = '60s'").start().await;
    let (gate, caller) = (Gate::closed(), ann(&desk).with("grpc-timeout", "50S"));
    cloud.proxy.next(1, "write", Fault::HoldRequest(gate.clone()));
    let write = tokio::spawn(async move { caller.call("Create", json!({"id": "1"})).await });
    gate.reached().await;
    desk.run(&[&ERASE[..], &["--wait", "1s"]].concat()).failed(&["gave up waiting", "to see the erasure"]);
    gate.open().await;
    write.await.unwrap();
    desk.run(&ERASE).ok();
    assert_eq!(desk.items("desk").await.len(), 0);
}

on_engine_and_dynoxide! {
    async fn a_watch_does_not_replay_what_was_erased(backend) {
        let follow = r#"rpc Follow(Resume) returns (stream Change) { option (leadkey.v1.pattern) = { watch: { entity: "Ticket" } }; }"#;
        let messages = "message Resume { string resume_token = 1; }
            message Change { Ticket before = 1; Ticket after = 2; string resume_token = 3; }";
        let schema = super::desk(&[("// more methods", follow), ("// more messages", messages)]);
        let desk = Setup::new(backend).schema(&schema).config("control.poll_interval = '200ms'").start().await;
        let token = ann(&desk).watch("Follow", json!({})).await.token;
        create(&desk, "1").await.ok();
        desk.run(&ERASE).ok();
        ann(&desk).call("Create", json!({"id": "2", "owner": "bob"})).await.ok();
        let mut replay = ann(&desk).watch("Follow", json!({"resume_token": token})).await;
        // So that a copy which the caller keeps can go too. The engine has erased even the key.
        if backend != Backend::Engine {
            assert_eq!(replay.change().await, json!({"before": {"id": "1"}}));
        }
        assert_eq!(replay.change().await, json!({"after": {"id": "2", "owner": "bob"}}));
    }
}
