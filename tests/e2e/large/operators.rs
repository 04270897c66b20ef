//! Configuration, backups and the commands, with large values.

use std::fs;
use std::time::SystemTime;

use leadkey_store::{Change, ItemKey, Write};
use leadkey_tests::{Backend, Setup, repository};
use serde_json::{Value, json};

use super::{BRIEF, SCHEMA, Site, noise, refrain};
use crate::docs::{blocks, page, shell};

#[test]
fn settings_that_cannot_work_are_refused() {
    for (backend, config, cause) in [
        (Backend::Dynoxide, "", "`blob` of Doc has `offload_above`, and the configuration has no large.bucket"),
        (Backend::Dynoxide, "large.bucket = 's3://docs'", "the name of a bucket alone"),
        (Backend::Dynoxide, "large.prefix = 'docs'", "large.prefix has no effect without large.bucket"),
        (Backend::Dynoxide, "large = { bucket = 'docs', prefix = 'a/../b' }", "large.prefix takes"),
        (Backend::Dynoxide, "large = { bucket = 'docs', endpoint = 'localhost' }", "large.endpoint is not a URL"),
        (Backend::Engine, "large.bucket = 'docs'", "large.bucket is for DynamoDB"),
        (Backend::Engine, "large.retention = '1h'", "shorter than backend.history"),
    ] {
        Setup::new(backend).schema(SCHEMA).config(config).write().run(&["check"]).failed(&[cause]);
    }
}

#[tokio::test]
async fn a_backup_restores_the_values_of_any_moment() {
    let mut site = Site::start(Backend::Engine, "").await;
    let (first, second) = (noise(1, 700_000), noise(2, 3000));
    site.put_page("a", &first).await;
    let between = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    site.put_page("a", &second).await;
    let path = |name: &str| site.sidecar.path(name).display().to_string();
    let [served, stopped, now, earlier, cut] = ["served", "stopped", "now", "earlier", "cut"].map(path);
    site.sidecar.run(&["backup", "--to", &served]).ok();
    site.sidecar.stop().await;
    site.sidecar.run(&["backup", "--to", &stopped]).ok();
    fs::remove_dir_all(site.sidecar.path("data")).unwrap();

    site.sidecar.run(&["restore", "--from", &stopped, "--to", &now]).ok();
    site.sidecar.run(&["restore", "--from", &served, "--at", &between, "--to", &earlier]).ok();
    for (directory, page) in [(now, &second), (earlier, &first)] {
        site.sidecar.reconfigure(&format!("backend.path = {directory:?}"));
        site.sidecar.restart().await;
        site.assert_page("a", page).await;
    }
    let whole = fs::read(&served).unwrap();
    fs::write(&served, &whole[..whole.len() - 100_000]).unwrap();
    site.sidecar.run(&["restore", "--from", &served, "--to", &cut]).failed(&["cut short"]);
    assert_eq!(fs::read_dir(cut).unwrap().count(), 0);
}

#[tokio::test]
async fn the_metrics_count_bytes_and_are_documented_as_are_the_settings() {
    let site = Site::start(Backend::Engine, "large.collect_interval = '100ms'").await;
    site.ann.call("Create", json!({"id": "a", "text": refrain(26_000), "page": noise(1, 500_000)})).await.ok();
    let bytes = async |name, form| site.sidecar.metric(name, &[("form", form)]).await;
    assert_eq!(bytes("leadkey_large_given_bytes_total", "compressed").await, 26_000.0);
    assert!((1.0..100.0).contains(&bytes("leadkey_large_stored_bytes_total", "compressed").await));
    assert_eq!(bytes("leadkey_large_given_bytes_total", "object").await, 500_000.0);
    let judged = async || (site.sidecar.metric("leadkey_collector_objects_total", &[]).await > 0.0).then_some(());
    leadkey_tests::eventually("a pass", judged).await;

    let (_, metrics) = site.sidecar.admin("/metrics").await;
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let is_ours = ["large", "object", "collector"].iter().any(|word| name.contains(word));
        assert!(!is_ours || page("docs/operations.md").contains(name), "{name}");
    }
    let refusal = Setup::shop(Backend::Engine).config("large.'?' = 1").write().run(&["check"]).failed(&["expected"]);
    for key in refusal.split('`').skip(3).step_by(2) {
        assert!(page("docs/configuration.md").contains(&format!("| `{key}` |")), "{key}");
    }
}

#[tokio::test]
async fn the_examples_of_the_page_run() {
    let [schema, config, script] = ["proto", "toml", "sh"].map(|it| blocks("docs/large-values.md", it));
    let example = fs::read_to_string(repository().join("examples/files/files.proto")).unwrap();
    assert!(schema.concat().lines().all(|line| example.contains(line.trim())));
    Setup::new(Backend::Dynoxide).schema(&example).config(&config.concat()).write().run(&["check"]).ok();

    let dev = leadkey_tests::Dev::start(&[repository().join("examples/files/files.proto").to_str().unwrap()]).await;
    let (folder, script) = (tempfile::tempdir().unwrap(), script.concat().replace("leadkey dev ", "# "));
    fs::write(folder.path().join("report.pdf"), super::blob(1, 100_000)).unwrap();
    let mut shell = shell(&script);
    shell.current_dir(&folder).env("LEADKEY_ADDRESS", dev.listening("grpc"));
    assert!(leadkey_tests::run(&mut shell).ok().contains(r#""name": "report.pdf""#));
}

pub fn json_of(site: &Site, arguments: &[&str]) -> Value {
    serde_json::from_str(&site.sidecar.run(&[arguments, &["--json"]].concat()).ok()).unwrap()
}

on_each_store! {
    async fn a_tenants_export_has_its_objects_and_its_erasure_leaves_none(store) {
        let mut site = Site::start(store, "").await;
        let neighbour = site.sidecar.user("acme-eu", "bob");
        for seed in 0..2 {
            site.put_page("a", &noise(seed, 3000)).await;
        }
        site.ann.call("PutDeed", json!({"id": "d", "secret": noise(2, 3000)})).await.ok();
        neighbour.call("Put", json!({"id": "a", "page": noise(3, 3000)})).await.ok();
        let exported = site.sidecar.path("exported").display().to_string();
        assert_eq!(json_of(&site, &["tenant", "export", "acme", "--to", &exported])["objects"], 2);
        assert_eq!(json_of(&site, &["tenant", "erase", "acme"])["objects"], 3);
        let doubtful = json!({"PK": {"S": "T#acme"}, "SK": {"S": "MYSTERY"}});
        site.sidecar.put_items("app", json!([doubtful])).await;
        site.sidecar.run(&["tenant", "erase", "acme", "--confirm", "acme"]).failed(&["were left out"]);
        assert_eq!(site.values().await.len(), 4);
        let target = ItemKey { table: "app".into(), key: serde_json::from_value(doubtful).unwrap() };
        let delete = Write { target, change: Change::Delete, condition: None }.into();
        site.sidecar.with_store(async |store| store.write(delete).await.unwrap()).await;

        let erased = json_of(&site, &["tenant", "erase", "acme", "--confirm", "acme"]);
        assert_eq!((&erased["objects"], &erased["verified"]), (&json!(3), &json!(true)));
        assert_eq!(site.objects.names("tenants/acme").await, [""; 0]);
        assert_eq!(neighbour.call("Get", json!({"id": "a"})).await.ok()["page"], noise(3, 3000));

        // In another deployment the objects are its own, to read and to collect.
        let other = Site::start(Backend::Engine, BRIEF).await;
        other.sidecar.run(&["load", "--table", "app", &format!("{exported}/app")]).ok();
        other.assert_page("a", &noise(1, 3000)).await;
        other.ann.call("Delete", json!({"id": "a"})).await.ok();
        other.collect_down_to(1).await;
        assert_eq!(other.ann.call("GetDeed", json!({"id": "d"})).await.ok()["secret"], noise(2, 3000));
    }
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_tenant_whose_table_is_gone_is_still_erased_and_another_owners_objects_are_not() {
    let (setup, s3) = super::setup(Backend::Dynoxide, "tables.app = 'app-{tenant}'").await;
    let deployment = setup.write();
    deployment.run(&["table", "apply", "--tenant", "acme"]).ok();
    let mut site = Site::of(leadkey_tests::Sidecar::start(deployment).await, s3);
    site.put_page("a", &noise(1, 3000)).await;
    site.sidecar.stop().await;
    let (erase, empty) = (["tenant", "erase", "acme", "--confirm", "acme"], leadkey_tests::Endpoint::dynoxide());
    site.sidecar.reconfigure(&format!("backend.endpoint = {:?}\ntables.app = 'other-{{tenant}}'", empty.url()));
    site.sidecar.run(&["table", "apply"]).ok();
    site.sidecar.run(&erase).failed(&["`other-acme` does not exist"]);
    site.sidecar.run(&["table", "apply", "--tenant", "acme"]).ok();
    site.sidecar.run(&erase).failed(&["`other-acme` is another table"]);
    assert_eq!(site.values().await.len(), 1);
    site.sidecar.reconfigure("tables.app = 'app-{tenant}'");
    site.sidecar.run(&erase).ok();
    assert_eq!(site.objects.names("").await, [""; 0]);
}

#[tokio::test]
async fn an_export_copies_all_that_it_can_and_names_a_value_that_it_cannot() {
    let site = Site::start(Backend::Engine, "").await;
    site.put_page("lost", &noise(1, 3000)).await;
    site.objects.delete(&site.values().await[0]).await;
    site.put_page("a", &noise(2, 3000)).await;
    site.ann.call("PutManual", json!({"id": "m", "page": noise(3, 3000)})).await.ok();
    let (exported, other) =
        (site.sidecar.path("exported").display().to_string(), Site::start(Backend::Engine, "").await);
    site.sidecar.run(&["export", "--table", "app", "--to", &exported]).failed(&["but 1 large values", "DOC#lost"]);
    other.sidecar.run(&["load", "--table", "app", &exported]).failed(&["but 1 large values", "DOC#lost"]);
    other.assert_page("a", &noise(2, 3000)).await;
    assert_eq!(other.ann.call("GetManual", json!({"id": "m"})).await.ok()["page"], noise(3, 3000));
}

#[tokio::test]
async fn an_export_has_the_objects_of_a_removed_field_and_a_load_without_them_says_so() {
    let mut site = Site::start(Backend::Engine, "").await;
    site.put_page("a", &noise(1, 3000)).await;
    site.sidecar.stop().await;
    site.sidecar.write("schema.proto", super::collection::WITHOUT_LARGE_FIELDS);
    let exported = site.sidecar.path("exported").display().to_string();
    site.sidecar.run(&["export", "--table", "app", "--to", &exported]).ok();
    let (whole, lacking) = (Site::start(Backend::Engine, "").await, Site::start(Backend::Engine, "").await);
    whole.sidecar.run(&["load", "--table", "app", &exported]).ok();
    whole.assert_page("a", &noise(1, 3000)).await;

    let export = fs::read_dir(format!("{exported}/AWSDynamoDB")).unwrap().next().unwrap().unwrap().path();
    fs::remove_dir_all(export.join("objects")).unwrap();
    whole.sidecar.run(&["load", "--table", "app", &exported]).ok();
    lacking.sidecar.run(&["load", "--table", "app", &exported]).failed(&["but 1 large values", "DOC#a"]);
}

#[tokio::test]
async fn audit_takes_packed_values_as_sound_and_backfill_leaves_them_as_they_are() {
    let mut site = Site::start(Backend::Engine, "").await;
    site.ann.call("Put", json!({"id": "a", "title": "A", "text": refrain(5000), "page": noise(1, 3000)})).await.ok();
    site.sidecar.run(&["audit"]).ok();
    let mut item = site.item("DOC#a").await;
    item.as_object_mut().unwrap().remove("G");
    let stray = json!({"PK": {"S": "T#acme"}, "SK": {"S": "DOC#b"}, "page": {"M": {}}});
    site.sidecar.put_items("app", json!([item, stray])).await;
    let printed = site.sidecar.run(&["backfill"]).stdout;
    assert!(printed.contains("`page` is a map, but not that of a large value"), "{printed}");
    assert_eq!(site.ann.call("ListByTitle", json!({})).await.ok()["items"][0]["page"], noise(1, 3000));
}

#[test]
fn explain_shows_the_reference_and_says_what_goes_to_s3() {
    let deployment = Setup::new(Backend::Dynoxide).schema(SCHEMA).config("large.bucket = 'docs'").write();
    let request = json!({"id": "a", "page": noise(1, 3000)}).to_string();
    let printed = deployment.run(&["explain", "Create", &request]).ok();
    for part in ["sha256", "`page` of Doc holds up to 25165824 bytes, compressed, as an object above 1024", "to S3"] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
}

#[tokio::test]
async fn an_export_or_load_that_cannot_place_an_object_fails() {
    let mut site = Site::start(Backend::Engine, "").await;
    site.put_page("a", &noise(1, 3000)).await;
    site.sidecar.stop().await;
    let [whole, lacking] = ["whole", "lacking"].map(|name| site.sidecar.path(name).display().to_string());
    site.sidecar.run(&["export", "--table", "app", "--to", &whole]).ok();
    site.sidecar.write("schema.proto", SCHEMA.replace("DOC#", "PAGE#"));
    site.sidecar.run(&["export", "--table", "app", "--to", &lacking]).failed(&["fits no entity"]);
    site.sidecar.run(&["load", "--table", "app", &whole]).failed(&["fits no entity"]);
    let plain = Setup::new(Backend::Engine).schema(include_str!("../patterns/forms.proto")).deploy();
    plain.run(&["load", "--table", "app", &whole]).failed(&["this deployment keeps none"]);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_tenant_that_moves_to_its_own_table_needs_another_prefix() {
    let mut site = Site::start(Backend::Proxied, "").await;
    site.put_page("a", &noise(1, 3000)).await;
    site.sidecar.stop().await;
    let exported = site.sidecar.path("exported").display().to_string();
    site.sidecar.run(&["export", "--table", "app", "--to", &exported]).ok();
    site.sidecar.reconfigure("tables.app = 'app-{tenant}'");
    site.sidecar.run(&["table", "apply", "--tenant", "acme"]).ok();
    let load = ["load", "--table", "app", "--tenant", "acme", &exported];
    for command in [&load[..], &["objects", "adopt", "--tenant", "acme"], &["serve"]] {
        site.sidecar.run(command).failed(&["both a shared `app` table and tenants' own"]);
    }
    site.sidecar.reconfigure("large.prefix = 'own'");
    site.sidecar.run(&load).ok();
    site.sidecar.restart().await;
    site.assert_page("a", &noise(1, 3000)).await;
}

#[tokio::test]
async fn items_are_not_loaded_beside_objects_that_another_table_collects() {
    let mut site = Site::start(Backend::Engine, "").await;
    site.put_page("a", &noise(1, 3000)).await;
    site.sidecar.stop().await;
    let exported = site.sidecar.path("exported");
    site.sidecar.run(&["export", "--table", "app", "--to", exported.to_str().unwrap()]).ok();
    let export = fs::read_dir(exported.join("AWSDynamoDB")).unwrap().next().unwrap().unwrap().path();
    fs::remove_dir_all(export.join("objects")).unwrap();
    site.sidecar.run(&["load", "--table", "app", export.to_str().unwrap()]).ok();
    site.sidecar.write("schema.proto", SCHEMA.replace(r#""app""#, r#""docs""#));
    site.sidecar.run(&["table", "apply"]).ok();
    site.sidecar.run(&["load", "--table", "docs", export.to_str().unwrap()]).failed(&["another table's object"]);
}
