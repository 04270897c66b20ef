//! Steps that guard a transaction and write nothing.

use leadkey_tests::on_each_backend;
use serde_json::json;

use super::assert_has;
use super::sketch::{EMPTY, Sketch, plain_and_keyed};

const NAMES: &str = "string user = 1; string id = 2;";
const TOUCH: &str = r#"step: { update: { entity: "Issue" upsert: true apply: "ADD views 1" } }"#;

fn tracker() -> Sketch {
    Sketch::of(
        r#"message Member {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#MEMBERS" sort: "MEMBER#{user}" } };
          string user = 1;
          string role = 2;
          string note = 3 [(leadkey.v1.field) = { read_scopes: "hr" write_scopes: "hr" }];
        }
        message Issue {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#ISSUES" sort: "ISSUE#{id}" } };
          string id = 1;
          int32 views = 2;
          string secret = 3 [(leadkey.v1.field) = { read_scopes: "hr" write_scopes: "hr" }];
        }"#,
    )
    .rpc("Join", "Member", EMPTY, r#"create: { entity: "Member" }"#)
}

/// Conditions that mean the same, and their outcome for nobody, an admin and a guest, where the `error` is `NO`.
const SPELLINGS: [(&[&str], [&str; 3]); 6] = [
    (&["attribute_exists(user)", "NOT attribute_not_exists(user)"], ["NO", "OK", "OK"]),
    (&["role = 'admin'", "NOT role <> 'admin'", "attribute_exists(user) AND role IN ('admin')"], ["NO", "OK", "NO"]),
    (&["role <> 'guest'", "NOT role = 'guest'"], ["NOT_FOUND", "OK", "NO"]),
    (&["attribute_not_exists(user)", "NOT attribute_exists(user)"], ["OK", "NO", "NO"]),
    (
        &["attribute_not_exists(user) OR role = 'admin'", "NOT (attribute_exists(user) AND role <> 'admin')"],
        ["OK", "OK", "NO"],
    ),
    (&["attribute_not_exists(role)", "NOT attribute_exists(role)"], ["NOT_FOUND", "NO", "NO"]),
];

on_each_backend! {
    async fn a_check_has_one_rule_for_a_missing_item_however_its_condition_is_spelt(backend) {
        let (mut schema, mut cases) = (tracker(), Vec::new());
        for (conditions, outcomes) in SPELLINGS {
            for condition in conditions {
                let without_error = |missing| if missing { "NOT_FOUND" } else { "CONDITION_FAILED" };
                let unnamed =
                    [0, 1, 2].map(|at| if outcomes[at] == "NO" { without_error(at == 0) } else { outcomes[at] });
                for (error, outcomes) in [(r#"error: "NO""#, outcomes), ("", unnamed)] {
                    let (method, check) =
                        (format!("View{}", cases.len()), format!(r#"condition: "{condition}" {error}"#));
                    let steps = format!(r#"transact: {{ step: {{ check: {{ entity: "Member" {check} }} }} {TOUCH} }}"#);
                    schema = schema.rpc(&method, &format!("{NAMES} bool validate_only = 3;"), EMPTY, &steps);
                    cases.push((method, check, outcomes));
                }
            }
        }
        let (_sidecar, ann) = schema.serve(backend).await;
        for role in ["admin", "guest"] {
            ann.call("Join", json!({"user": role, "role": role})).await.ok();
        }
        let mut wrong = Vec::new();
        for (method, check, outcomes) in cases {
            for (user, expected) in ["nobody", "admin", "guest"].into_iter().zip(outcomes) {
                let [plain, keyed] = plain_and_keyed(&ann);
                for (caller, how) in [(&plain, "plain"), (&keyed, "keyed"), (&plain, "validated")] {
                    let request = json!({"user": user, "id": "1", "validate_only": how == "validated"});
                    let got = caller.call(&method, request).await.outcome().to_owned();
                    wrong.extend((got != expected).then(|| format!("{check}, {user}, {how}: {got}, not {expected}")));
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    async fn a_repeat_under_other_scopes_does_not_invent_the_item_that_a_check_did_not_find(backend) {
        let check =
            r#"name: "member" check: { entity: "Member" condition: "attribute_not_exists(user) OR role = 'admin'" }"#;
        let pattern = format!("transact: {{ step: {{ {check} }} {TOUCH} }}");
        let schema = tracker().rpc("View", NAMES, "Member member = 1; Issue issue = 2;", &pattern);
        let (sidecar, ann) = schema.serve(backend).await;
        let bare = sidecar.user_with_scopes("acme", "ann", &[]);
        for (user, first, second) in [("bob", &ann, &bare), ("cy", &bare, &ann)] {
            let request = json!({"user": user, "id": user});
            let expected = json!({"issue": {"id": user, "views": 1}});
            for caller in [first, second] {
                assert_eq!(caller.with_idempotency_key(user).call("View", request.clone()).await.ok(), expected);
            }
            // Nor does it show one that has come since.
            ann.call("Join", json!({"user": user, "role": "admin"})).await.ok();
            assert_eq!(second.with_idempotency_key(user).call("View", request).await.ok(), expected);
        }
    }

    async fn a_get_that_a_write_depends_on_must_find_its_item(backend) {
        let steps = r#"step: { name: "member" get: { entity: "Member" } }
            step: { update: { entity: "Issue" upsert: true apply: "SET secret = @member.role" } }"#;
        let (_sidecar, ann) =
            tracker().rpc("Mark", NAMES, "Issue", &format!("transact: {{ {steps} }}")).serve(backend).await;
        ann.call("Mark", json!({"user": "bob", "id": "1"})).await.refused("NOT_FOUND");
        ann.call("Join", json!({"user": "bob", "role": "guest"})).await.ok();
        assert_has(&ann.call("Mark", json!({"user": "bob", "id": "1"})).await.ok(), json!({"secret": "guest"}));
    }
}

#[test]
fn a_get_whose_item_is_not_returned_does_not_load_among_gets() {
    let reading = |member: &str, response| {
        let steps = format!(r#"step: {{ {member} }} step: {{ get: {{ entity: "Issue" }} }}"#);
        tracker().rpc("Read", NAMES, response, &format!("transact: {{ {steps} }}"))
    };
    let member = r#"get: { entity: "Member" }"#;
    reading(member, "Issue").refusal(&["Member"]);
    reading(member, "Issue issue = 1;").refusal(&["Member"]);
    reading(r#"get: { entity: "Member" filter: "role = 'admin'" }"#, "Issue").refusal(&["Member"]);
    reading(member, "Issue issue = 1; Member member = 2;").assert_loads();
}
