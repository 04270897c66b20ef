//! A list gives what gets would, however little of an item its index or key holds.

use leadkey_tests::{Backend, Sidecar, eventually, on_each_backend};
use serde_json::json;

use super::{serve, setup};

on_each_backend! {
    async fn a_narrow_index_neither_drops_an_item_or_a_value_nor_shows_one_as_another_entity(backend) {
        let (_sidecar, ann) = serve(backend, "projections").await;
        let org = ann.call("PutOrg", json!({"name": "o"})).await.ok();
        let user = ann.call("PutUser", json!({"id": "1", "name": "u"})).await.ok();
        assert_eq!(ann.call("ListPeople", json!({})).await.ok(), json!({"org": org, "users": [user]}));

        let public = ann.call("PutPublic", json!({"id": "1", "name": "shown"})).await.ok();
        ann.call("PutPrivate", json!({"id": "2", "name": "hidden"})).await.ok();
        assert_eq!(ann.call("ListPublic", json!({})).await.ok()["items"], json!([public]));

        let task = ann.call("PutTask", json!({"id": "1", "code": "c", "done": true})).await.ok();
        assert_eq!(ann.call("ListTasks", json!({})).await.ok()["items"], json!([task]));
    }

    async fn a_cross_tenant_list_reads_the_table_of_the_tenant_that_it_names(backend) {
        let deployment = setup(backend, "projections").config("tables.app = 'app-{tenant}'").write();
        deployment.run(&["table", "apply", "--tenant", "acme", "--tenant", "globex"]).ok();
        let sidecar = Sidecar::start(deployment).await;
        let (ann, job) = (sidecar.user("acme", "ann"), sidecar.caller(json!({"scope": "ops leadkey.act_as"})));
        let mut watch = job.watch("WatchNotesOf", json!({"owner": "acme"})).await;
        let note = ann.call("PutNote", json!({"id": "1"})).await.ok();
        assert_eq!(watch.change().await["after"], note);
        job.call("ScanNotesOf", json!({})).await.refused("BAD_REQUEST").saying("is not a tenant");
        for caller in [&job, &sidecar.user("globex", "bob")] {
            for method in ["NotesOf", "ScanNotesOf"] {
                assert_eq!(caller.call(method, json!({"tenant": "acme"})).await.ok()["items"], json!([note]));
            }
        }
        let (user, staff) = (sidecar.user_with_scopes("acme", "ann", &["ops"]), job.with("leadkey-tenant", "acme"));
        let is_cached = async || (staff.call("AllNotes", json!({})).await.cache() == "hit").then_some(());
        eventually("a hit", is_cached).await;
        user.call("AllNotes", json!({})).await.refused("NOT_ALLOWED");
    }
}

#[tokio::test]
async fn a_time_finds_the_item_that_it_was_rounded_into() {
    let (_sidecar, ann) = serve(Backend::Engine, "projections").await;
    let time = "2030-01-02T03:04:05.678Z";
    let mut watch = ann.watch("WatchDay", json!({"day": time})).await;
    let event = ann.call("PutEvent", json!({"day": time, "second": time})).await.ok();
    assert_eq!(ann.call("ListEvents", json!({"day": time, "second": time})).await.ok()["items"], json!([event]));
    assert_eq!(watch.change().await["after"], event);
}

#[test]
fn a_vector_index_that_items_could_not_leave_is_refused() {
    let schema = |partition: &str, key: &str| {
        format!(
            r#"syntax = "proto3";
            import "leadkey/v1/options.proto";
            option (leadkey.v1.table) = {{
              name: "app" partition_key: "PK"
              vector_index: {{ name: "near" attribute: "place" dimensions: 2 distance: COSINE partition_key: "{partition}" }}
            }};
            message Doc {{
              option (leadkey.v1.entity) = {{ key: {{ partition: "{{id}}" }} index: {{ name: "near" partition: "{{$tenant}}" {key} }} }};
              string id = 1;
              string tenant = 2 [(leadkey.v1.field).role = TENANT];
              repeated float place = 3;
              bool draft = 4;
            }}
            service Docs {{ rpc Put(Doc) returns (Doc) {{ option (leadkey.v1.pattern) = {{ put: {{ entity: "Doc" }} }}; }} }}"#
        )
    };
    let check = |schema: String| leadkey_tests::Setup::new(Backend::Engine).schema(&schema).write().run(&["check"]);
    check(schema("tenant", r#"when: "draft = false""#)).failed(&["would stay in vector index `near`"]);
    check(schema("VPK", r#"when: "draft = false""#)).ok();
    check(schema("tenant", "")).ok();
}
