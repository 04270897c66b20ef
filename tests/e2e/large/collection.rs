//! The collector: what it deletes, and what it must not.

use std::time::{Duration, SystemTime};

use leadkey_tests::{Backend, Fault, Gate, Moment, Sidecar, eventually};
use serde_json::json;

use super::{BRIEF, MB, Site, blob, get_blob, noise, put_blob, setup};

pub const WITHOUT_LARGE_FIELDS: &str = r#"
syntax = "proto3";
package large;
import "leadkey/v1/options.proto";
option (leadkey.v1.table) = { name: "app" partition_key: "PK" sort_key: "SK" };
message Doc {
  option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}" sort: "DOC#{id}" } };
  string id = 1;
}
message Key { string id = 1; }
service Docs {
  rpc Delete(Key) returns (Doc) { option (leadkey.v1.pattern) = { delete: { entity: "Doc" } }; }
}"#;

/// Runs passes until one finds this many orphans.
async fn mark(site: &Site, orphans: u64) {
    eventually("the orphans to be marked", async || (site.collect()["waiting"] == orphans).then_some(())).await;
}

on_each_store! {
    async fn a_sidecar_collects_the_orphans_of_replaced_and_deleted_items_by_itself(store) {
        let site = Site::start(store, "large = { retention = '1s', collect_interval = '200ms' }").await;
        for (seed, id) in (0..).zip(["kept", "replaced", "deleted", "replaced"]) {
            site.put_page(id, &noise(seed, 3000)).await;
        }
        site.ann.call("Delete", json!({"id": "deleted"})).await.ok();
        let deleted = async || site.sidecar.metric("leadkey_collector_objects_total", &[("state", "deleted")]).await;
        eventually("two deletions", async || (deleted().await == 2.0).then_some(())).await;
        assert_eq!(site.objects.names("tenants").await.len(), 2);
        site.assert_page("kept", &noise(0, 3000)).await;
        site.assert_page("replaced", &noise(3, 3000)).await;
    }

    async fn an_orphan_whose_item_comes_back_is_kept_and_strangers_are_left_alone(store) {
        let mut site = Site::start(store, "large = { retention = '3s', collect_interval = '1000d' }").await;
        site.put_page("a", &noise(1, 3000)).await;
        let item = site.item("DOC#a").await;
        let strangers = ["notes.txt".into(), format!("{:032}", 1)].map(|name| format!("tenants/acme/app/{name}"));
        for name in &strangers {
            site.objects.put(name, "someone else's").await;
        }
        site.put_page("a", &noise(2, 3000)).await;
        mark(&site, 1).await;
        site.sidecar.put_items("app", json!([item])).await;
        site.collect_down_to(3).await;
        site.assert_page("a", &noise(1, 3000)).await;
        assert_eq!(site.collect()["foreign"], 2);
    }

    async fn a_pass_that_stopped_goes_on_from_its_note(store) {
        let site = Site::start(store, "").await;
        for tenant in ["a", "b", "b", "b", "c"] {
            site.sidecar.user(tenant, "ann").call("Put", json!({"id": "a", "page": noise(1, 3000)})).await.ok();
        }
        let second_of_b = site.values().await[2].rsplit('/').next().unwrap().to_owned();
        let note = json!({"collector": 1, "cursor": {"folder": "tenants/b", "after": format!("{second_of_b}.orphan")}});
        site.objects.put("collector/app.json", note.to_string()).await;
        assert_eq!([site.collect()["live"].clone(), site.collect()["live"].clone()], [2, 5]);
    }

    async fn another_table_is_refused_the_objects_until_it_adopts_them(store) {
        let mut site = Site::start(store, BRIEF).await;
        site.put_page("a", &noise(1, 3000)).await;
        site.put_page("b", &noise(2, 3000)).await;
        let item = site.item("DOC#a").await;
        site.sidecar.stop().await;
        site.sidecar.reconfigure("tables.app = 'restored'");
        site.sidecar.run(&["table", "apply"]).ok();
        site.sidecar.put_items("restored", json!([item])).await;
        site.sidecar.run(&["objects", "collect"]).failed(&["`restored` is another table", "objects adopt"]);
        site.sidecar.run(&["serve"]).failed(&["`restored` is another table"]);

        assert!(site.sidecar.run(&["objects", "adopt"]).ok().contains("`restored` now owns"));
        site.sidecar.restart().await;
        site.collect_down_to(1).await;
        site.assert_page("a", &noise(1, 3000)).await;
    }

    async fn a_table_renamed_in_the_schema_still_collects_and_erases_its_objects(store) {
        let mut site = Site::start(store, BRIEF).await;
        site.put_page("kept", &noise(1, 3000)).await;
        site.put_page("replaced", &noise(2, 3000)).await;
        let head = json!({"table_id": "another", "tenant": "acme", "key": {"PK": {"S": "T#acme"}, "SK": {"S": "X"}}});
        let stranger = format!("tenants/acme/other/{:032}", 1);
        site.objects.put(&stranger, format!("{head}\nanother table's")).await;
        site.sidecar.stop().await;
        site.sidecar.write("schema.proto", super::SCHEMA.replace(r#""app""#, r#""docs""#));
        site.sidecar.reconfigure("tables.docs = 'app'");
        site.sidecar.restart().await;

        site.put_page("replaced", &noise(3, 3000)).await;
        site.collect_down_to(3).await;
        site.assert_page("kept", &noise(1, 3000)).await;
        assert_eq!(super::operators::json_of(&site, &["tenant", "erase", "acme"])["objects"], 2);
        site.sidecar.run(&["tenant", "erase", "acme", "--confirm", "acme"]).ok();
        assert_eq!(site.objects.names("tenants").await, [stranger]);
    }

    async fn a_table_that_has_lost_its_large_fields_still_collects_and_erases_its_objects(store) {
        let mut site = Site::start(store, BRIEF).await;
        for (seed, id) in (0..).zip(["kept", "deleted"]) {
            site.put_page(id, &noise(seed, 3000)).await;
        }
        site.sidecar.stop().await;
        site.sidecar.write("schema.proto", WITHOUT_LARGE_FIELDS);
        site.sidecar.accept_breaks();
        site.sidecar.restart().await;

        site.ann.call("Delete", json!({"id": "deleted"})).await.ok();
        site.collect_down_to(1).await;
        site.sidecar.run(&["tenant", "erase", "acme", "--confirm", "acme"]).ok();
        assert_eq!(site.objects.names("tenants").await, [""; 0]);
    }

    async fn a_wrong_table_deletes_nothing_even_where_the_record_of_the_owner_is_lost(store) {
        let mut site = Site::start(store, BRIEF).await;
        site.put_page("a", &noise(1, 3000)).await;
        site.sidecar.stop().await;
        site.objects.delete("owners/app.json").await;
        site.sidecar.reconfigure("tables.app = 'empty'");
        site.sidecar.run(&["table", "apply"]).ok();
        eventually("the object to be judged", async || (site.collect()["foreign"] == 1).then_some(())).await;
        assert_eq!(site.objects.names("tenants").await.len(), 1);
    }

    async fn tenants_with_tables_of_their_own_are_collected_each_against_its_own(store) {
        let (setup, s3) = setup(store, &format!("tables.app = 'app-{{tenant}}'\n{BRIEF}")).await;
        let deployment = setup.write();
        deployment.run(&["table", "apply", "--tenant", "acme", "--tenant", "globex"]).ok();
        let site = Site::of(Sidecar::start(deployment).await, s3);
        let bob = site.sidecar.user("globex", "bob");
        for seed in 0..2 {
            site.put_page("a", &noise(seed, 3000)).await;
            bob.call("PutManual", json!({"id": "m", "page": noise(seed, 3000)})).await.ok();
        }
        site.collect_down_to(2).await;
        site.assert_page("a", &noise(1, 3000)).await;
        assert_eq!(bob.call("GetManual", json!({"id": "m"})).await.ok()["page"], noise(1, 3000));
    }
}

#[tokio::test]
async fn the_object_of_an_expired_item_goes_once_the_item_has() {
    let site = Site::start(Backend::Engine, &format!("backend.ttl_sweep_interval = '100ms'\n{BRIEF}")).await;
    let past = humantime::format_rfc3339(SystemTime::now() - Duration::from_secs(5)).to_string();
    site.ann.call("Put", json!({"id": "a", "page": noise(1, 3000), "expire_time": past})).await.ok();
    assert_eq!(site.values().await.len(), 1);
    site.collect_down_to(0).await;
}

#[tokio::test]
async fn an_orphan_is_kept_for_the_whole_retention_from_when_it_was_found() {
    let site = Site::start(Backend::Engine, "").await;
    site.put_page("a", &noise(1, 3000)).await;
    let old = site.values().await.remove(0);
    let age = |name: &str, minutes| {
        let file = std::fs::File::open(site.sidecar.path(&format!("data/objects/{name}"))).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_mins(minutes)).unwrap();
    };
    site.put_page("a", &noise(2, 3000)).await;
    assert_eq!(site.collect()["live"], 2);
    age(&old, 1_000_000);
    assert_eq!(site.collect()["waiting"], 1);
    age(&format!("{old}.orphan"), 25 * 60 - 1);
    assert_eq!(site.collect()["waiting"], 1);
    age(&format!("{old}.orphan"), 25 * 60 + 1);

    // A backup holds this lock while it copies.
    let folder = std::fs::File::open(site.sidecar.path("data/objects")).unwrap();
    folder.lock_shared().unwrap();
    assert_eq!(site.collect()["waiting"], 1);
    folder.unlock().unwrap();
    assert_eq!(site.collect()["deleted"], 1);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_reader_that_has_the_old_item_still_finds_its_object() {
    let site = Site::start(Backend::Proxied, "").await;
    site.put_page("a", &noise(1, 3000)).await;
    let gate = Gate::closed();
    site.sidecar.proxy().next(1, "GetItem", Fault::HoldReply(gate.clone()));
    tokio::join!(async { site.assert_page("a", &noise(1, 3000)).await }, async {
        gate.reached().await;
        site.put_page("a", &noise(2, 3000)).await;
        site.ann.call("Delete", json!({"id": "a"})).await.ok();
        site.collect();
        gate.open().await;
    });
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_reader_so_slow_that_the_object_is_collected_reads_the_item_again() {
    let site = Site::start(Backend::Proxied, &format!("backend.request_timeout = '60s'\n{BRIEF}")).await;
    site.put_page("a", &noise(1, 3000)).await;
    let gate = Gate::closed();
    site.sidecar.proxy().next(1, "GetItem", Fault::HoldReply(gate.clone()));
    tokio::join!(async { site.assert_page("a", &noise(2, 3000)).await }, async {
        gate.reached().await;
        site.put_page("a", &noise(2, 3000)).await;
        site.collect_down_to(1).await;
        gate.open().await;
    });
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_writer_so_slow_that_its_object_is_collected_writes_no_item() {
    let site = Site::start(Backend::Proxied, BRIEF).await;
    let (gate, value) = (site.s3.as_ref().unwrap().hold(Moment::Uploaded), blob(1, MB));
    let (written, ()) = tokio::join!(put_blob(&site.ann, "a", &value), async {
        gate.reached().await;
        site.collect_down_to(0).await;
        gate.open().await;
    });
    assert_eq!(written.unwrap_err().code(), tonic::Code::Unavailable);
    assert_eq!(get_blob(&site.ann, "a").await.unwrap_err().code(), tonic::Code::NotFound);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_write_of_unknown_outcome_keeps_its_object_in_case_it_lands() {
    let site = Site::start(Backend::Proxied, "large = { retention = '4s', collect_interval = '1000d' }").await;
    let (late, page) = (Gate::closed(), noise(1, 3000));
    for (id, fault) in [("lost", Fault::LostRequest), ("late", Fault::LateWrite(late.clone()))] {
        site.sidecar.proxy().next(1, "write", fault);
        site.ann.call("Put", json!({"id": id, "page": page})).await.refused("OUTCOME_UNKNOWN");
    }
    mark(&site, 2).await;
    late.open().await;
    site.collect_down_to(1).await;
    site.assert_page("late", &page).await;
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_collector_that_cannot_read_the_table_deletes_nothing() {
    let site = Site::start(Backend::Proxied, BRIEF).await;
    site.put_page("a", &noise(1, 3000)).await;
    site.sidecar.proxy().always("read", Fault::ServerError);
    let fails = async || Some(site.sidecar.run(&["objects", "collect"])).filter(|output| output.code != Some(0));
    eventually("a pass to fail", fails).await.failed(&["left alone"]);
    assert_eq!(site.objects.names("tenants").await.len(), 1);
}

#[tokio::test]
async fn a_pass_over_a_stopped_engine_deletes_nothing_that_its_history_may_need() {
    let mut site = Site::start(Backend::Engine, "").await;
    site.put_page("a", &noise(1, 3000)).await;
    let old = site.values().await.remove(0);
    site.put_page("a", &noise(2, 3000)).await;
    site.sidecar.stop().await;
    for name in [old.clone(), format!("{old}.orphan")] {
        let file = std::fs::File::open(site.sidecar.path(&format!("data/objects/{name}"))).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(1000)).unwrap();
        assert_eq!(site.collect()["waiting"], 1);
    }
    site.sidecar.restart().await;
    site.collect_down_to(1).await;
}
