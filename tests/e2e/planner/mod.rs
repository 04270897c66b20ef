//! However a write is planned (blind, from a read, or in a transaction with a receipt), it must do the same thing.

mod model;

use leadkey_tests::{Backend, Caller, Setup, Sidecar, on_each_backend};
use serde_json::{Value, json};

use self::model::{Member, Model};

async fn start(backend: Backend) -> Sidecar {
    Setup::new(backend).schema(include_str!("planner.proto")).start().await
}

async fn listed(caller: &Caller, method: &str, request: Value) -> Vec<Member> {
    caller.pages(method, request, "members").await.concat().iter().map(Member::from_json).collect()
}

async fn assert_lists_agree(caller: &Caller, model: &Model, page_size: u32) {
    let members = || model.members.values().cloned();
    assert_eq!(listed(caller, "List", json!({"page_size": page_size})).await, Vec::from_iter(members()));

    let mut team: Vec<_> = members().filter(|member| member.team == "red").collect();
    team.sort_by_key(|member| -member.credit);
    assert_eq!(listed(caller, "ListTeam", json!({"team": "red", "page_size": page_size})).await, team);

    let mut active = listed(caller, "ListActive", json!({"page_size": page_size})).await;
    assert!(active.is_sorted_by_key(|member| member.points), "{active:?}");
    active.sort_by(|a, b| a.id.cmp(&b.id));
    assert_eq!(active, Vec::from_iter(members().filter(|member| member.active)));
}

on_each_backend! {
    async fn random_writes_agree_with_a_model(backend) {
        let sidecar = start(backend).await;
        let (ann, mut model, mut rng) = (sidecar.user("acme", "ann"), Model::default(), fastrand::Rng::with_seed(7));
        let rounds = if backend == Backend::Moto { 80 } else { 400 };
        for round in 0..rounds {
            let (method, request, expected) = model.step(&mut rng);
            let caller = if rng.bool() { ann.with_idempotency_key(&round.to_string()) } else { ann.clone() };
            let reply = caller.call(method, request.clone()).await;
            assert_eq!(reply.outcome(), expected.as_ref().err().unwrap_or(&"OK").to_owned(), "round {round}: {method} {request}");
            if let Ok(Some(member)) = expected {
                assert_eq!(Member::from_json(&reply.ok()), member, "round {round}: {method} {request}");
            }
            if round % 10 == 9 {
                assert_lists_agree(&ann, &model, rng.u32(1..5)).await;
            }
        }
    }

    async fn a_query_for_one_whole_key_ends_after_its_item(backend) {
        let sidecar = start(backend).await;
        let ann = sidecar.user("acme", "ann");
        ann.call("Create", json!({"member": {"id": "a"}})).await.ok();
        let page = ann.call("ListOne", json!({"id": "a", "page_size": 1})).await.ok();
        assert_eq!(page["members"][0]["id"], "a");
        assert_eq!(page["next_page_token"].as_str().unwrap_or_default(), "");
    }
}

#[tokio::test]
async fn a_get_that_costs_more_than_its_cap_is_refused() {
    let sidecar = start(Backend::Engine).await;
    let ann = sidecar.user("acme", "ann");
    for (id, bytes) in [("small", 10_000), ("large", 20_000)] {
        ann.call("Create", json!({"member": {"id": id, "tags": ["x".repeat(bytes)]}})).await.ok();
    }
    ann.call("GetSmall", json!({"id": "small"})).await.ok();
    ann.call("GetSmall", json!({"id": "large"})).await.refused("OVER_BUDGET").saying("max_read_units");
}

#[tokio::test]
async fn a_cross_tenant_write_must_name_a_valid_tenant() {
    let sidecar = start(Backend::Engine).await;
    let support = sidecar.user("staff", "sam");
    for owner in ["", "a#b"] {
        support.call("CreateNote", json!({"id": "1", "owner": owner})).await.refused("BAD_REQUEST").saying("owner");
    }
    assert_eq!(support.call("CreateNote", json!({"id": "1", "owner": "acme"})).await.ok()["owner"], "acme");
}

#[tokio::test]
async fn a_batch_stops_where_its_tenants_budget_ends() {
    let setup = Setup::new(Backend::Engine).schema(include_str!("planner.proto"));
    let sidecar = setup.config("[budget.tenant]\ndaily.write_units = 20").start().await;
    let ann = sidecar.user("acme", "ann");
    let members = Vec::from_iter((0..200).map(|id| json!({"id": id.to_string()})));
    let reply = ann.call("CreateMany", json!({"members": members})).await;
    let stored = listed(&ann, "List", json!({})).await.len();
    assert!((20..20 + 16).contains(&stored), "{stored}");
    assert_eq!(reply.write_units(), stored as f64);
    let refused = reply.ok()["statuses"].as_array().unwrap().iter().filter(|status| status["code"] == 8).count();
    assert_eq!(refused, 200 - stored);
    ann.call("CreateMany", json!({"members": [{"id": "more"}]})).await.refused("OVER_BUDGET");
}
