//! Scopes and `immutable` hold inside messages, maps and oneofs, and in the repeat of a call.

use leadkey_tests::{Backend, Caller, Fault, Gate, Reply, Sidecar, on_each_backend};
use serde_json::{Value, json};

use super::{assert_blames, assert_has, serve};

/// A person, a caller with every scope, and one with none.
async fn with_person(backend: Backend, person: Value) -> (Sidecar, Caller, Caller) {
    let (sidecar, admin) = serve(backend, "guarded").await;
    admin.call("Put", person).await.ok();
    let plain = sidecar.user_with_scopes("acme", "bob", &[]);
    (sidecar, admin, plain)
}

async fn edit(caller: &Caller, person: Value, mask: &str) -> Reply {
    let mask = Some(mask).filter(|mask| !mask.is_empty());
    caller.call("Upsert", json!({"person": person, "update_mask": mask})).await
}

async fn get(caller: &Caller) -> Value {
    caller.call("Get", json!({"id": "a"})).await.ok()
}

on_each_backend! {
    async fn a_write_inside_a_hidden_field_is_answered_alike_for_a_right_guess_and_a_wrong_one(backend) {
        let record = json!({"number": "123", "grade": 7, "cards": [{"issuer": "x"}]});
        let (_sidecar, _, plain) = with_person(backend, json!({"id": "a", "record": record, "credit": 50})).await;
        let guesses = [
            ([json!({"grade": 7}), json!({"grade": 6})], ["", "record.grade"], "NOT_ALLOWED"),
            ([json!({"number": "123"}), json!({"number": "122"})], ["", "record.number"], "BAD_REQUEST"),
            ([json!({"cards": [{"issuer": "x"}]}), json!({"cards": [{"issuer": "y"}]})], ["", "record.cards"], "OK"),
        ];
        for (records, masks, outcome) in guesses {
            for (record, mask) in masks.into_iter().flat_map(|mask| records.iter().map(move |record| (record, mask))) {
                assert_eq!(edit(&plain, json!({"id": "a", "record": record}), mask).await.outcome(), outcome, "{record}");
            }
        }
        for amount in [50, 51] {
            plain.call("Spend", json!({"id": "a", "amount": amount})).await.refused("NOT_ALLOWED").saying("hr");
        }
        plain.call("Reward", json!({"id": "a"})).await.ok();
    }

    async fn a_hidden_field_of_an_immutable_message_confirms_no_guess(backend) {
        let (_sidecar, _, plain) = with_person(backend, json!({"id": "a", "birthplace": {"city": "Oslo", "code": "1"}})).await;
        for code in ["1", "2"] {
            assert_blames(&edit(&plain, json!({"id": "a", "birthplace": {"code": code}}), "birthplace.code").await, "immutable");
        }
        edit(&plain, json!({"id": "a", "birthplace": {"city": "Oslo"}}), "birthplace.city").await.ok();
    }

    async fn an_element_is_edited_in_its_place_among_others_that_read_alike(backend) {
        let stops = |cities: [&str; 2]| json!([{"city": cities[0], "code": "1"}, {"city": cities[1], "code": "2"}]);
        let (_sidecar, admin, plain) = with_person(backend, json!({"id": "a", "stops": stops(["x", "x"])})).await;
        for cities in [["y", "x"], ["x", "x"], ["x", "y"], ["y", "y"]] {
            plain.call("Put", json!({"id": "a", "stops": cities.map(|city| json!({"city": city}))})).await.ok();
            assert_eq!(get(&admin).await["stops"], stops(cities));
        }
    }

    async fn a_oneof_member_that_holds_a_protected_field_is_not_replaced(backend) {
        let (_sidecar, admin, plain) = with_person(backend, json!({"id": "a", "card": {"flag": "stolen"}})).await;
        edit(&plain, json!({"id": "a", "cash": "y"}), "").await.refused("NOT_ALLOWED").saying("risk");
        plain.call("Put", json!({"id": "a", "cash": "y"})).await.refused("NOT_ALLOWED").saying("risk");
        plain.call("UseCash", json!({"id": "a", "to": "y"})).await.refused("NOT_ALLOWED").saying("risk");
        assert_eq!(get(&admin).await["card"], json!({"flag": "stolen"}));
        assert_has(&edit(&admin, json!({"id": "a", "cash": "y"}), "").await.ok(), json!({"cash": "y", "card": null}));

        admin.call("Put", json!({"id": "b", "card": {"issuer": "x"}})).await.ok();
        assert_blames(&edit(&admin, json!({"id": "b", "cash": "y"}), "").await, "issuer");
    }

    async fn replacing_or_clearing_a_member_does_not_tell_whether_its_hidden_field_is_set(backend) {
        let (_sidecar, _, plain) = with_person(backend, json!({"id": "a", "card": {"number": "4"}})).await;
        edit(&plain, json!({"id": "a", "cash": "y"}), "").await.refused("NOT_ALLOWED").saying("risk");
        assert_eq!(edit(&plain, json!({"id": "a"}), "card").await.ok()["card"], json!({}));
    }

    async fn zeros_that_nobody_set_neither_protect_a_member_nor_create_one(backend) {
        let (_sidecar, _, plain) = with_person(backend, json!({"id": "a", "voucher": {"worth": 5}})).await;
        let cash = json!({"id": "a", "cash": "y"});
        assert_eq!(edit(&plain, cash.clone(), "").await.ok(), cash);
        assert_eq!(edit(&plain, cash.clone(), "cash,voucher.worth").await.ok(), cash);
    }

    async fn apply_keeps_the_hidden_fields_of_the_elements_that_it_edits(backend) {
        let (_sidecar, admin, plain) = with_person(backend, json!({"id": "a", "stops": [{"city": "A", "code": "1"}]})).await;
        plain.call("Reroute", json!({"id": "a", "to": [{"city": "B"}]})).await.ok();
        assert_eq!(get(&admin).await["stops"], json!([{"city": "B", "code": "1"}]));
    }

    async fn apply_clears_the_other_members_of_a_nested_oneof_where_the_caller_may(backend) {
        let (_sidecar, admin, plain) = with_person(backend, json!({"id": "a", "address": {"street": "Elm"}})).await;
        assert_eq!(plain.call("UseBox", json!({"id": "a", "to": "7"})).await.ok()["address"], json!({"box": "7"}));
        admin.call("Put", json!({"id": "a", "address": {"depot": "North"}})).await.ok();
        plain.call("UseBox", json!({"id": "a", "to": "7"})).await.refused("NOT_ALLOWED").saying("hr");
    }

    async fn a_mask_sets_immutable_fields_in_what_is_new_and_removes_a_whole_entry(backend) {
        let (_sidecar, admin) = serve(backend, "guarded").await;
        let card = json!({"number": "4", "issuer": "x"});
        let person = json!({"id": "a", "birthplace": {"city": "Oslo", "box": "7"}, "cards": {"k": card}});
        assert_eq!(edit(&admin, person.clone(), "birthplace.city,birthplace.box,cards.k").await.ok(), person);
        assert_eq!(edit(&admin, json!({"id": "a", "card": card}), "card.number,card.issuer").await.ok()["card"], card);
        assert_blames(&edit(&admin, json!({"id": "a", "card": {"issuer": "y"}}), "card.issuer").await, "issuer");
        assert_blames(&edit(&admin, json!({"id": "a", "birthplace": {"city": "Rome"}}), "birthplace.city").await, "birthplace");
        assert_has(&edit(&admin, json!({"id": "a"}), "cards.k").await.ok(), json!({"cards": null}));
    }

    async fn a_repeat_shows_the_first_response_or_the_unchanged_item_and_never_a_later_state(backend) {
        let (sidecar, admin, _) = with_person(backend, json!({"id": "a", "owner": "ann", "credit": 5})).await;
        let [full, bare] = [admin.clone(), sidecar.user_with_scopes("acme", "ann", &[])];
        let write = async |ann: &Caller| {
            ann.with("idempotency-key", "k").call("Write", json!({"id": "a", "to": "plain words"})).await.ok()
        };
        let first = write(&full).await;
        assert_eq!(first, json!({"id": "a", "owner": "ann", "credit": 5, "text": "plain words"}));
        assert_eq!(write(&bare).await, json!({"id": "a", "owner": "ann", "text": "plain words"}));

        admin.call("Put", json!({"id": "a", "owner": "bob", "text": "private"})).await.ok();
        assert_eq!([write(&full).await, write(&bare).await], [first, json!({"id": "a"})]);
    }
}

#[tokio::test]
async fn a_repeat_after_a_field_was_hidden_has_the_item_without_it() {
    let schema = include_str!("guarded.proto");
    let open = schema
        .replace(" anyone_writes: true", "")
        .replace("read_scopes", "write_scopes")
        .replace(r#"write_scopes: "risk" write_scopes"#, "write_scopes");
    let mut sidecar = leadkey_tests::Setup::new(Backend::Engine).schema(&open).start().await;
    let put = async |caller: Caller| {
        caller.with("idempotency-key", "k").call("Put", json!({"id": "a", "text": "t", "credit": 5})).await.ok()
    };
    assert_eq!(put(sidecar.user("acme", "ann")).await["credit"], 5);
    sidecar.write("schema.proto", schema);
    sidecar.reload().await.unwrap();
    assert_eq!(put(sidecar.user_with_scopes("acme", "ann", &[])).await, json!({"id": "a", "text": "t"}));
}

#[tokio::test]
async fn two_writers_of_a_oneof_leave_one_member() {
    let (mut sidecar, admin, _) = with_person(Backend::Proxied, json!({"id": "a", "cash": "x"})).await;
    let rival = sidecar.another().await;
    let gate = Gate::closed();
    sidecar.proxy().next(1, "write", Fault::HoldRequest(gate.clone()));
    let (same, ()) = tokio::join!(edit(&admin, json!({"id": "a", "cash": "x"}), ""), async {
        gate.reached().await;
        edit(&rival.user("acme", "bob"), json!({"id": "a", "card": {"number": "4"}}), "").await.ok();
        gate.open().await;
    });
    same.ok();
    assert_has(&super::stored(&mut sidecar, "P#a").await, json!({"cash": {"S": "x"}, "card": null}));
}

#[tokio::test]
async fn a_key_is_not_honoured_for_other_claims_and_the_audit_has_no_key_of_a_map() {
    let (sidecar, _, plain) = with_person(Backend::Engine, json!({"id": "a", "owner": "ann"})).await;
    let write = async |email: &str| {
        let caller = sidecar.caller(json!({"sub": "web", "tenant_id": "acme", "email": email}));
        caller.with_idempotency_key("k").call("Sign", json!({"id": "a"})).await
    };
    write("ann").await.ok();
    write("bob").await.refused("IDEMPOTENCY_KEY_REUSED");

    let person = json!({"id": "a", "cards": {"secret": {"flag": "x"}}});
    edit(&plain, person, "cards.secret").await.refused("NOT_ALLOWED").saying("cards.secret");
    assert!(sidecar.logged("audit")[0]["detail"].as_str().unwrap().starts_with("`cards` needs the scope"));
}
