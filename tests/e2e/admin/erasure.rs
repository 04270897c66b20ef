//! `tenant erase` and the places where a tenant's items could outlive it: the engine's history, other tenants'
//! receipts, and other schemas of its tables.

use std::time::SystemTime;

use leadkey_catalog::TableNames;
use leadkey_ops::{Job, Tenant};
use leadkey_schema::Schema;
use leadkey_tests::{Sidecar, on_each_backend};

use super::tenants::{ERASE, everything, populate};
use super::*;

fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

/// The items of what `restore` makes of these arguments.
async fn restored(source: &Deployment, arguments: &[&str]) -> Vec<Value> {
    let target = club(Backend::Engine).write();
    source.run(&[&["restore", "--to", target.path("data").to_str().unwrap()], arguments].concat()).ok();
    everything(&target).await
}

/// Its path, and its bytes as text.
fn back_up(club: &Deployment, name: &str) -> (String, String) {
    let path = club.path(name).to_str().unwrap().to_owned();
    club.run(&["backup", "--to", &path]).ok();
    let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
    (path, text)
}

#[tokio::test]
async fn later_backups_and_restores_lack_the_tenant_and_keep_the_history_of_others() {
    for is_serving in [true, false] {
        let mut club = club(Backend::Engine).start().await;
        populate(&club, "globex").await;
        let early = everything(&club).await;
        populate(&club, "acme").await;
        // More than a page of the log, of items that the erasure no longer finds in the table.
        let gone =
            Vec::from_iter((0..30).map(|id| member("acme", &id.to_string(), json!({"name": "private".repeat(9000)}))));
        for item in gone {
            put(&club, item.clone()).await;
            let key = serde_json::from_value(json!({"PK": item["PK"], "SK": item["SK"]})).unwrap();
            let target = leadkey_store::ItemKey { table: "club".into(), key };
            let delete = leadkey_store::Write { target, change: leadkey_store::Change::Delete, condition: None };
            store(&club).write(delete.into()).await.unwrap();
        }
        put(&club, item("TICKET#sold", "TICKET", json!({"tenant": "acme", "note": "private"}))).await;
        let before = now();
        put(&club, item("TICKET#sold", "TICKET", json!({"tenant": "globex"}))).await;
        club.user("globex", "ann").call("CreateMember", json!({"id": "late"})).await.ok();
        assert!(back_up(&club, "earlier").1.contains("private"));

        if !is_serving {
            club.stop().await;
        }
        let erased = json_of(&club, &ERASE);
        assert_eq!((erased.code, &erased.summary["history"]["doubtful"]), (Some(0), &json!(0)));
        assert_eq!(json_of(&club, &ERASE).summary["history"]["erased"], 0);
        let (backup, text) = back_up(&club, "later");
        // The record of the erasure itself has the tenant's name, and no more.
        assert!(["private", "T#acme#", "acme-19"].iter().all(|it| !text.contains(it)) && text.contains("T#globex#"));

        let left = everything(&club).await;
        assert_eq!(left.len(), early.len() + 2);
        assert_eq!(restored(&club, &["--from", &backup]).await, left);
        assert_eq!(restored(&club, &["--from", &backup, "--at", &before]).await, early);
        club.kill();
        assert_eq!(restored(&club, &["--at", &before]).await, early);

        // A new tenant of that name has a history of its own.
        let club = Sidecar::start(club.deployment.clone()).await;
        put(&club, legacy_member("new")).await;
        let (with_new, later) = (everything(&club).await, now());
        put(&club, member("acme", "new", json!({}))).await;
        assert_eq!(restored(&club, &["--at", &later]).await, with_new);
        assert_eq!(restored(&club, &["--at", &before]).await, early);
    }
}

const SUPPORT: &str = r#"service Support {
      rpc Open(Ticket) returns (Ticket) {
        option (leadkey.v1.pattern) = { create: { entity: "Ticket" } access: { scopes: "support" cross_tenant: true } };
      }
    }"#;

on_each_backend! {
    async fn another_tenants_receipt_loses_the_erased_item_and_still_stops_a_repeat(backend) {
        let club = Setup::new(backend).schema(&[include_str!("club.proto"), SUPPORT].concat()).start().await;
        let open = async |tenant: &str| {
            let ticket = json!({"id": tenant, "tenant": tenant, "queue": "billing"});
            club.user("staff", "sam").with_idempotency_key(tenant).call("Open", ticket).await
        };
        open("acme").await.ok();
        let kept = open("globex").await.ok();
        club.run(&ERASE).ok();
        assert_eq!(open("acme").await.refused("NOT_FOUND").saying("erased").info["applied"], "true");
        assert_eq!(open("globex").await.ok(), kept);
        assert!(!json!(everything(&club).await).to_string().contains("acme"));
    }
}

/// A schema of the club's table with one entity.
fn other_schema(deployment: &Deployment, entity: &str, key: &str) -> Schema {
    let text = format!(
        r#"syntax = "proto3";
        import "leadkey/v1/options.proto";
        option (leadkey.v1.table) = {{ name: "theirs" partition_key: "PK" sort_key: "SK" }};
        message {entity} {{ option (leadkey.v1.entity) = {{ {key} }}; string id = 1; }}"#
    );
    Schema::load(&[deployment.write(&format!("{entity}.proto"), text)], &[]).unwrap()
}

#[tokio::test]
async fn every_schema_of_a_table_has_a_say_in_what_is_erased() {
    let invoice = |tenant: &str| item(&format!("T#{tenant}#INVOICE#1"), "INVOICE", json!({}));
    // The club takes it for a visit of the tenant's, and the other team for a rate that all share.
    let contested = item("acme-1", "VISIT#1", json!({}));
    let seed = json!([invoice("acme"), invoice("globex"), legacy_member("ann"), contested]);
    let club = club(Backend::Engine).seed("club", seed).deploy();
    let schema = Schema::load(&[club.path("schema.proto")], &[]).unwrap();
    let others = [
        other_schema(&club, "Invoice", r#"key: { partition: "T#{$tenant}#INVOICE#{id}" sort: "INVOICE" }"#),
        other_schema(&club, "Rate", r#"key: { partition: "{id}" sort: "VISIT#1" } shared: true"#),
    ];
    {
        let engine = leadkey_engine::Engine::open(club.path("data"), Default::default()).unwrap();
        let names = TableNames::new(&schema, &Default::default()).unwrap();
        let mut tenant = Tenant::find(&engine, (&schema, &names), "acme", 1.try_into().unwrap()).await.unwrap();
        others.iter().for_each(|other| tenant.add_schema("club", other, 0));
        let erased = tenant.erase(&Job::new(&engine)).await.unwrap();
        assert_eq!((erased.verified, erased.census.items, erased.census.doubtful), (true, 2, 1));
    }
    assert_eq!(items(&club, "club").await, sorted([invoice("globex"), contested]));
    assert!(!back_up(&club, "backup").1.contains("T#acme#"));
}
