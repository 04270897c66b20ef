//! The options that say who may call a method, and what it may cost.

use leadkey_tests::{Backend, Fault, eventually, on_each_backend};
use serde_json::json;

use super::{assert_blames, call_each, listed, serve};

on_each_backend! {
    async fn a_method_needs_its_services_scopes_its_own_and_its_requirement(backend) {
        let (sidecar, _) = serve(backend, "access").await;
        for (scope, teams, outcome) in [
            ("tickets tickets.write", json!(["red", "blue"]), "OK"),
            ("tickets tickets.write", json!("blue red"), "OK"),
            ("tickets tickets.write", json!("infrared"), "NOT_ALLOWED"),
            ("tickets tickets.write", json!(null), "NOT_ALLOWED"),
            ("tickets", json!(["red"]), "NOT_ALLOWED"),
            ("tickets.write", json!(["red"]), "NOT_ALLOWED"),
        ] {
            let caller = sidecar.caller(json!({"tenant_id": "acme", "scope": scope, "teams": teams}));
            assert_eq!(
                caller.call("Put", json!({"id": "1", "team": "red"})).await.outcome(),
                outcome,
                "{scope} {teams}"
            );
        }
    }

    async fn a_tenant_field_guards_an_item_whose_key_has_no_tenant(backend) {
        let (sidecar, ann) = serve(backend, "access").await;
        let (bob, ticket) = (sidecar.user("globex", "bob").with_idempotency_key("k"), json!({"id": "1"}));
        let created = ann.call("Create", json!({"id": "1", "text": "mine"})).await.ok();
        for (method, reason) in [
            ("Get", "NOT_FOUND"),
            ("Delete", "NOT_FOUND"),
            ("Create", "ALREADY_EXISTS"),
            ("PutSmall", "ALREADY_EXISTS"),
        ] {
            bob.call(method, ticket.clone()).await.refused(reason);
        }
        assert_eq!(bob.call("GetAnyones", ticket).await.ok(), created);
    }

    async fn a_cross_tenant_query_names_its_tenant_and_a_key_can_hold_the_creation_time(backend) {
        let (sidecar, ann) = serve(backend, "access").await;
        call_each(&ann, "Log", json!([{"kind": "first"}, {"kind": "second"}])).await;
        let bob = sidecar.user("globex", "bob");
        assert_eq!(listed(&bob, "ListEvents", json!({}), "kind").await, [""; 0]);
        assert_eq!(listed(&bob, "ListEventsOf", json!({"owner": "acme"}), "kind").await, ["second", "first"]);
    }

    async fn an_idempotent_method_needs_a_key_and_a_write_over_its_cap_is_not_made(backend) {
        let (_sidecar, ann) = serve(backend, "access").await;
        assert_blames(&ann.call("Delete", json!({"id": "1"})).await, "idempotency-key");
        ann.call("PutSmall", json!({"id": "1", "text": "t".repeat(3000)})).await.refused("OVER_BUDGET");
        ann.call("Get", json!({"id": "1"})).await.refused("NOT_FOUND");
        ann.call("PutSmall", json!({"id": "1", "text": "t".repeat(1500)})).await.ok();
    }
}

#[tokio::test]
async fn an_old_answer_serves_marked_stale_while_the_backend_fails() {
    let (sidecar, ann) = serve(Backend::Proxied, "access").await;
    let created = ann.call("Create", json!({"id": "1"})).await.ok();
    ann.call("Get", json!({"id": "1"})).await.ok();
    sidecar.proxy().always("read", Fault::ServerError);
    let get = async || Some(ann.call("Get", json!({"id": "1"})).await).filter(|reply| reply.cache() != "hit");
    let reply = eventually("the answer to age", get).await;
    assert_eq!((reply.cache(), reply.ok()), ("stale", created));
    ann.call("Get", json!({"id": "2"})).await.refused("BACKEND_UNAVAILABLE");
}
