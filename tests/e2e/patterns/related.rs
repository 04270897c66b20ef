//! Where features meet: steps on related items, and fields that keys, indexes, caches and markers depend on.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leadkey_tests::{Backend, Caller, Setup, Sidecar, eventually, on_each_backend};
use serde_json::{Value, json};

use super::{assert_has, call_each, column, listed, serve, stored};

const FLAT: &str = "message Flat { string file_id = 1; string parent_id = 2; string name = 3; }\nmessage Id";
const SHARED: &str = r#"message Country {
  option (leadkey.v1.entity) = { key: { partition: "COUNTRIES" sort: "{id}" } shared: true unique: "code" };
  string id = 1;
  string code = 2;
}"#;

async fn folder(caller: &Caller, id: &str) -> Value {
    caller.call("GetFolder", json!({"id": id})).await.ok()
}

/// The sizes of all pages, with `between` run after each.
async fn sizes(caller: &Caller, between: impl AsyncFn(&[i64])) -> Vec<i64> {
    let (mut sizes, mut token) = (Vec::new(), json!(""));
    while !token.is_null() {
        let page = caller.call("BySize", json!({"page_size": 4, "page_token": token})).await.ok();
        sizes.extend(page["items"].as_array().into_iter().flatten().map(|file| file["size"].as_i64().unwrap()));
        token = page["next_page_token"].clone();
        between(&sizes).await;
    }
    sizes
}

on_each_backend! {
    async fn the_requests_values_and_version_go_to_its_own_item_and_not_its_parent(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        ann.call("PutFolder", json!({"id": "root", "name": "Root"})).await.ok();
        ann.call("AddFolder", json!({"folder": {"id": "a", "parent_id": "root", "name": "A"}})).await.ok();
        let file = ann.call("AddFile", json!({"file_id": "f", "parent_id": "root", "name": "F"})).await.ok();
        assert_eq!(file["limit"], 5);
        assert_eq!(folder(&ann, "root").await, json!({"id": "root", "name": "Root", "children": 2, "version": 3}));

        let moved = |version| json!({"folder": {"id": "a", "parent_id": "root", "name": "B", "version": version}});
        ann.call("MoveFolder", moved(3)).await.refused("STALE_ETAG");
        ann.call("MoveFolder", moved(1)).await.ok();
        ann.call("Revise", moved(1)).await.refused("STALE_ETAG");
        ann.call("Touch", moved(3)).await.refused("STALE_ETAG");
        ann.call("Touch", moved(2)).await.ok();
        ann.call("Adopt", json!({"which": "a", "to": "root", "folder": {"name": "C", "version": 2}})).await.ok();
        assert_eq!(folder(&ann, "root").await, json!({"id": "root", "name": "Root", "children": 4, "version": 5}));
    }

    async fn a_step_with_no_elements_leaves_the_response_whole(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        ann.call("PutFolder", json!({"id": "a", "name": "A"})).await.ok();
        assert_eq!(ann.call("FileAll", json!({"id": "a"})).await.ok(), folder(&ann, "a").await);
    }

    async fn a_repeat_succeeds_where_its_own_write_has_made_the_request_a_bad_one(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        call_each(&ann, "PutFolder", json!([{"id": "a"}, {"id": "b"}])).await;
        ann.call("AddFile", json!({"file_id": "f", "parent_id": "a"})).await.ok();
        let request = json!({"file_id": "f", "to": "b"});
        call_each(&ann.with("idempotency-key", "k"), "Refile", json!([request, request])).await;
        assert_eq!(folder(&ann, "b").await["children"], 1);
        ann.with("idempotency-key", "other").call("Refile", request).await.refused("BAD_REQUEST").saying("twice");
    }

    async fn empty_text_is_no_value_however_it_is_written(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        ann.call("PutFolder", json!({"id": "a", "name": "A"})).await.ok();
        for (method, request) in [("Unname", json!({"id": "a"})), ("Rename", json!({"id": "a", "name": ""}))] {
            ann.call(method, request).await.ok();
            ann.call("Claim", json!({"id": "a", "name": "B"})).await.ok();
        }
    }

    async fn a_default_that_the_store_could_have_kept_does_not_count_as_a_value(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        ann.call("PutFolder", json!({"id": "a"})).await.ok();
        call_each(&ann, "Paint", json!([{"id": "a"}, {"id": "a", "to": "A", "shade": "RED"}])).await;
        assert_has(&folder(&ann, "a").await, json!({"name": "A", "colour": "RED"}));
    }

    async fn elements_set_past_the_end_of_a_list_are_appended_in_order(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        call_each(&ann, "PutFolder", json!([{"id": "a"}, {"id": "b", "labels": ["w", "x", "y", "z"]}])).await;
        assert_eq!(ann.call("Label", json!({"id": "a"})).await.ok()["labels"], json!(["a", "b"]));
        assert_eq!(ann.call("Label", json!({"id": "b"})).await.ok()["labels"], json!(["a", "b", "z"]));
    }

    async fn a_field_for_one_item_is_filled_on_one_page_only(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        call_each(&ann, "PutFolder", json!([{"id": "a"}, {"id": "b"}, {"id": "c"}])).await;
        let first = ann.call("Browse", json!({"page_size": 1})).await.ok();
        let rest = ann.call("Browse", json!({"page_size": 1, "page_token": first["next_page_token"]})).await.ok();
        assert_eq!((&first["first"]["id"], rest), (&json!("a"), json!({})));
    }

    async fn a_sharded_list_keeps_its_items_and_its_order_while_they_are_written(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        let write = async |size: i64| drop(ann.call("EditFile", json!({"file_id": size.to_string(), "size": size})).await.ok());
        let all = Vec::from_iter((1..=12).map(|step| step * 100));
        let write_all = async |_: &[i64]| {
            for size in &all {
                write(*size).await;
            }
        };
        write_all(&[]).await;
        assert_eq!(sizes(&ann, write_all).await, all);
        let write_behind = async |seen: &[i64]| {
            for back in 1..=8 {
                write(seen[seen.len() - 1] - back).await;
            }
        };
        assert_eq!(sizes(&ann, write_behind).await, all);
    }

    async fn an_unset_part_of_a_table_key_is_empty_where_the_template_allows(backend) {
        let (mut sidecar, ann) = serve(backend, "related").await;
        call_each(&ann, "PutVariant", json!([{"colour": "red"}, {}, {}])).await;
        assert_has(&stored(&mut sidecar, "V#red#").await, json!({"colour": {"S": "red"}, "due": null}));
        assert_eq!(sidecar.items("app").await.len(), 2);
    }

    async fn moving_an_expiry_leaves_an_item_that_never_expires_as_it_is(backend) {
        let (_sidecar, ann) = serve(backend, "related").await;
        call_each(&ann, "Take", json!([{"id": "a"}, {"id": "b", "expiry": "2100-01-01T00:00:00Z"}])).await;
        assert_has(&ann.call("Extend", json!({"id": "a"})).await.ok(), json!({"expiry": null}));
        ann.call("Sublet", json!({"id": "a"})).await.ok();
        assert_has(&ann.call("GetLease", json!({"id": "sub"})).await.ok(), json!({"expiry": null}));
        let held = ann.call("Hold", json!({"id": "new"})).await.ok();
        assert!(held["expiry"].as_str().unwrap() > held["made"].as_str().unwrap());
        assert_eq!(ann.call("Extend", json!({"id": "b"})).await.ok()["expiry"], "2100-01-01T01:00:00Z");
    }

    async fn an_item_that_other_code_left_in_the_wrong_partition_of_an_index_is_not_listed_there(backend) {
        let (mut sidecar, ann) = serve(backend, "related").await;
        call_each(&ann, "Take", json!([{"id": "a", "seat": "s"}, {"id": "b", "seat": "S"}, {"id": "c"}])).await;
        let mut cleared = stored(&mut sidecar, "LEASE#c").await;
        (cleared["GP"], cleared["GS"]) = (json!({"S": "T#acme#SEAT#s"}), json!({"S": "c"}));
        let mut lease = stored(&mut sidecar, "LEASE#a").await;
        lease["seat"] = json!({"S": "other"});
        sidecar.put_items("app", json!([lease, cleared])).await;
        assert_eq!(listed(&sidecar.user("acme", "ann"), "BySeat", json!({"seat": "s"}), "id").await, ["b"]);
        assert_eq!(listed(&sidecar.user("acme", "ann"), "AllSeats", json!({}), "id").await.len(), 3);
    }

    /// The renewal is of an item that this sidecar holds to be live, and another has taken for expired.
    async fn a_renewal_that_lands_after_its_value_was_taken_is_refused(backend) {
        let (mut sidecar, ann) = serve(backend, "related").await;
        let soon = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 600;
        ann.call("Take", json!({"id": "a", "seat": "s", "expiry": humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(soon)).to_string()})).await.ok();
        ann.call("Renew", json!({"id": "a"})).await.ok();
        let mut lease = stored(&mut sidecar, "LEASE#a").await;
        lease["expiry"] = json!({"N": (soon - 1200).to_string()});
        sidecar.put_items("app", json!([lease])).await;
        sidecar.user("acme", "bob").call("Take", json!({"id": "b", "seat": "s"})).await.ok();
        lease["expiry"] = json!({"N": soon.to_string()});
        sidecar.put_items("app", json!([lease])).await;
        sidecar.user("acme", "ann").call("Renew", json!({"id": "a"})).await.refused("NOT_UNIQUE");
    }
}

#[tokio::test]
async fn zero_stays_in_an_index_and_a_cross_tenant_write_clears_its_owners_cached_list() {
    let (sidecar, ann) = serve(Backend::Engine, "related").await;
    call_each(&ann, "PutPlayer", json!([{"id": "a", "score": 3}, {"id": "b", "score": 4}])).await;
    ann.call("Reset", json!({"id": "b"})).await.ok();
    let ranking = async || column(ann.call("Ranking", json!({})).await.ok()["items"].as_array().unwrap(), "id");
    let is_cached = async || (ann.call("Ranking", json!({})).await.cache() == "hit").then_some(());
    eventually("the list to be cached", is_cached).await;
    assert_eq!(ranking().await, ["b", "a"]);
    sidecar.caller(json!({"sub": "sam", "scope": "ops"})).call("Ban", json!({"id": "a"})).await.ok();
    assert_eq!(ranking().await, ["b"]);
}

#[tokio::test]
async fn a_cross_tenant_scan_of_tenants_own_tables_must_say_whose() {
    let deployment = super::setup(Backend::Engine, "related").config("tables.app = 'app-{tenant}'").write();
    deployment.run(&["table", "apply", "--tenant", "acme"]).ok();
    let sidecar = Sidecar::start(deployment).await;
    let ann = sidecar.user("acme", "ann");
    ann.call("Take", json!({"id": "a"})).await.ok();
    ann.call("AllLeases", json!({})).await.refused("NOT_ALLOWED").saying("names no tenant");
    let staff = sidecar.caller(json!({"sub": "sam", "scope": "leadkey.act_as ops"})).with("leadkey-tenant", "acme");
    assert_eq!(listed(&staff, "AllLeases", json!({}), "id").await, ["a"]);
}

#[tokio::test]
async fn a_part_that_two_keys_share_confuses_no_step_and_a_missing_number_is_not_zero() {
    let (_sidecar, ann) = serve(Backend::Engine, "owned").await;
    ann.call("Put", json!({"owner": "ann", "name": "Root"})).await.ok();
    ann.call("Add", json!({"node": {"id": 1, "name": "Child"}})).await.ok();
    ann.call("Delete", json!({})).await.refused("BAD_REQUEST");
    assert_eq!(ann.call("Delete", json!({"id": 0})).await.ok(), json!({"owner": "ann", "name": "Root", "children": 1}));
}

#[tokio::test]
async fn copying_nothing_into_an_element_does_not_shift_the_others() {
    let schema = include_str!("related.proto").replace("labels[0] = 'a'", "labels[0] = labels[7]");
    let (_sidecar, ann) = super::start(Setup::new(Backend::Engine).schema(&schema)).await;
    ann.call("PutFolder", json!({"id": "a", "labels": ["x", "y", "z"]})).await.ok();
    ann.call("Label", json!({"id": "a"})).await.refused("BAD_REQUEST").saying("labels[0]");
}

#[test]
fn a_schema_whose_steps_or_unique_values_could_be_confused_is_refused() {
    let schema = include_str!("related.proto");
    let check = |schema: &str| Setup::new(Backend::Engine).schema(schema).write().run(&["check"]);
    check(&schema.replacen(r#"parent_id" apply: "ADD children 1""#, r#"parent_id""#, 1))
        .failed(&["which describes the item of step `folder`"]);
    check(&schema.replace("rpc AddFile(File)", "rpc AddFile(Flat)").replace("message Id", FLAT))
        .failed(&["may or may not be meant to store"]);
    let tables = "tables = { app = 'app-{tenant}', app_uniques = 'marks' }";
    let shared = Setup::new(Backend::Engine).schema(&format!("{schema}{SHARED}")).config(tables);
    shared.write().run(&["table", "apply"]).failed(&["to both `app` and `app_uniques`"]);
    let namesake = r#"message Old { message Lease {
      option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}" sort: "OLD#{id}" } unique: "seat" };
      string id = 1;
      string seat = 2;
    } }"#;
    check(&format!("{schema}{namesake}")).failed(&["two entities named `Lease`"]);
}
