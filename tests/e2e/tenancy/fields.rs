use super::*;

const SALARY: &str = "ninety-thousand";

fn paid() -> Value {
    json!({"person": {"id": "p", "city": "Oslo", "salary": SALARY}})
}

#[tokio::test]
async fn a_hidden_field_shows_through_no_response_cache_entry_or_receipt() {
    let office = office(Backend::Engine).start().await;
    let payroll = office.user("acme", "ann");
    let clerk = office.user_with_scopes("acme", "ann", &["census"]);
    payroll.call("Hire", paid()).await.ok();
    let moved = json!({"person": {"id": "p", "city": "Bergen"}});
    let calls = [
        ("UpdatePerson", moved),
        ("GetPerson", id("p")),
        ("ListPeople", json!({})),
        ("ListEveryoneInCity", json!({"city": "Bergen"})),
        ("ScanEveryone", json!({})),
    ];
    for (method, request) in calls {
        for (caller, sees) in [(&payroll, true), (&clerk, false), (&payroll, true), (&clerk, false)] {
            let caller = if method == "UpdatePerson" { caller.with_idempotency_key("once") } else { caller.clone() };
            let response = caller.call(method, request.clone()).await.ok().to_string();
            assert!(response.contains("Bergen") && response.contains(SALARY) == sees, "{method}: {response}");
        }
    }
    assert!(!clerk.call("Fire", id("p")).await.ok().to_string().contains(SALARY));
}

#[tokio::test]
async fn a_guarded_field_cannot_be_set_cleared_or_replaced_without_its_scope() {
    let office = office(Backend::Engine).start().await;
    let (payroll, clerk) = (office.user("acme", "ann"), office.user_with_scopes("acme", "bob", &["pay.read"]));
    for method in ["Hire", "PutPerson"] {
        clerk.call(method, paid()).await.refused("NOT_ALLOWED").saying("salary");
    }
    payroll.call("Hire", paid()).await.ok();
    clerk.call("UpdatePerson", json!({"person": {"id": "p", "salary": "more"}})).await.refused("NOT_ALLOWED");
    clerk.call("UpdatePerson", json!({"person": id("p"), "update_mask": "salary"})).await.refused("NOT_ALLOWED");
    clerk.call("PutPerson", json!({"person": {"id": "p", "city": "Bergen"}})).await.ok();
    assert_eq!(payroll.call("GetPerson", id("p")).await.ok(), json!({"id": "p", "city": "Bergen", "salary": SALARY}));
}

#[tokio::test]
async fn a_filter_on_a_hidden_field_tells_nothing_to_a_caller_who_cannot_read_it() {
    let filtered =
        OFFICE.replace(r#"query: { entity: "Person" }"#, r#"query: { entity: "Person" filter: "salary > 'm'" }"#);
    let office = Setup::new(Backend::Engine).schema(&filtered).start().await;
    let payroll = office.user("acme", "ann");
    payroll.call("Hire", paid()).await.ok();
    assert_eq!(ids(&payroll.call("ListPeople", json!({})).await.ok()["people"]), ["p"]);
    office.user_with_scopes("acme", "bob", &[]).call("ListPeople", json!({})).await.refused("NOT_ALLOWED");
}

/// An edited element was taken for a new one, and the hidden value went with the old.
#[tokio::test]
async fn a_change_to_a_list_that_could_lose_a_hidden_value_is_refused() {
    let job = r#"message Job { string title = 1; string pay = 2 [(leadkey.v1.field).read_scopes = "pay.read"]; }"#;
    let schema = OFFICE.replace("  string city = 2;", "  string city = 2; repeated Job jobs = 9;") + job;
    let office = Setup::new(Backend::Engine).schema(&schema).start().await;
    let (payroll, clerk) = (office.user("acme", "ann"), office.user_with_scopes("acme", "bob", &[]));
    let with = |jobs: Value| json!({"person": {"id": "p", "city": "Oslo", "jobs": jobs}});
    let titled = |titles: &[&str]| with(titles.iter().map(|title| json!({"title": title})).collect());
    payroll.call("Hire", with(json!([{"title": "a", "pay": "1"}, {"title": "b", "pay": "2"}]))).await.ok();
    for titles in [&["A", "b", "c"][..], &["b", "A"], &["A"]] {
        clerk.call("PutPerson", titled(titles)).await.refused("NOT_ALLOWED").saying("jobs");
    }
    for titles in [&["A", "b"][..], &["c", "b", "A"], &["c", "A"]] {
        clerk.call("PutPerson", titled(titles)).await.ok();
    }
    let jobs = json!([{"title": "c"}, {"title": "A", "pay": "1"}]);
    assert_eq!(payroll.call("GetPerson", id("p")).await.ok()["jobs"], jobs);
    payroll.call("PutPerson", titled(&["z"])).await.ok();
}
