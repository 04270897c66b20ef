//! Sharing items with code that writes to the table directly.

use std::sync::Arc;

use leadkey_store::{Action, Change, Item, ItemKey, Path, Segment, Store, Term, Write};
use leadkey_tests::{Backend, Fault, Gate, on_each_backend};
use serde_json::{Value, json};

use super::writes::{get, legacy_doc, masked, write};
use super::{assert_has, serve_over, stored};

fn with_unknown_attributes() -> Value {
    let address = |city: &str| json!({"M": {"city": {"S": city}, "unknown": {"S": city}}});
    legacy_doc(json!({"unknown": {"NS": ["1"]}, "address": address("a"), "past": {"L": [address("b"), address("c")]}}))
}

/// Sets an attribute of the document, or one inside it, through the AWS SDK.
async fn set_directly(table: &impl Store, path: &[&str]) {
    let path = path[1..].iter().fold(Path::new(path[0]), |path, name| path.join(Segment::Name((*name).into())));
    let target =
        ItemKey { table: "app".into(), key: Item::from_iter([("PK", "T#acme".into()), ("SK", "DOC#1".into())]) };
    let change = Change::Update(vec![Action::Set(path, Term::Value("direct".into()))]);
    table.write(Arc::new(Write { target, change, condition: None })).await.unwrap();
}

on_each_backend! {
    async fn attributes_that_the_schema_does_not_name_survive_every_write(backend) {
        let (mut sidecar, ann) = serve_over(backend, "writes", with_unknown_attributes()).await;
        let doc = json!({"name": "n", "address": {"city": "new"}, "past": [{"city": "c"}, {"city": "b"}]});
        for method in ["Update", "Upsert", "Put"] {
            write(&ann, method, doc.clone()).await.ok();
        }
        masked(&ann, "address,past", doc).await.ok();
        ann.call("CountInMap", json!({"id": "1", "by": 1})).await.ok();
        let item = stored(&mut sidecar, "DOC#1").await;
        assert_has(&item, json!({"unknown": {"NS": ["1"]}}));
        assert_has(&item["address"]["M"], json!({"city": {"S": "new"}, "unknown": {"S": "a"}}));
        assert_eq!([0, 1].map(|at| &item["past"]["L"][at]["M"]["unknown"]["S"]), ["c", "b"]);
    }
}

async fn a_direct_writer_loses_no_attribute(backend: Backend) {
    let (mut sidecar, ann) = serve_over(backend, "writes", with_unknown_attributes()).await;
    let (table, names) = (sidecar.dynamodb(), Vec::from_iter((0..20).map(|n| format!("direct{n}"))));
    let directly = async {
        for name in &names {
            set_directly(&table, &[name]).await;
            set_directly(&table, &["address", name]).await;
        }
    };
    let through_leadkey = async {
        for (n, method) in ["Put", "Update"].into_iter().cycle().take(20).enumerate() {
            let mut doc = get(&ann).await;
            doc["address"]["floor"] = (n + 1).into();
            assert!(["OK", "CONFLICT"].contains(&write(&ann, method, doc).await.outcome()));
        }
    };
    tokio::join!(directly, through_leadkey);
    let item = stored(&mut sidecar, "DOC#1").await;
    assert!(names.iter().all(|name| item[name].is_object() && item["address"]["M"][name].is_object()), "{item:#}");
    assert!(item["address"]["M"]["floor"].is_object());
}

#[tokio::test]
async fn a_direct_writer_on_dynoxide_loses_no_attribute() {
    a_direct_writer_loses_no_attribute(Backend::Dynoxide).await;
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_direct_writer_on_moto_loses_no_attribute() {
    a_direct_writer_loses_no_attribute(Backend::Moto).await;
}

#[tokio::test]
async fn a_direct_write_that_lands_just_before_a_put_is_kept() {
    let (mut sidecar, ann) = serve_over(Backend::Proxied, "writes", with_unknown_attributes()).await;
    for path in [&["late"][..], &["address", "late"]] {
        let gate = Gate::closed();
        sidecar.proxy().next(1, "write", Fault::HoldRequest(gate.clone()));
        let directly = async {
            gate.reached().await;
            set_directly(&sidecar.dynamodb(), path).await;
            gate.open().await;
        };
        tokio::join!(write(&ann, "Put", json!({"address": {"city": path[0]}})), directly).0.ok();
    }
    let item = stored(&mut sidecar, "DOC#1").await;
    assert_has(&item, json!({"late": {"S": "direct"}}));
    assert_has(&item["address"]["M"], json!({"late": {"S": "direct"}, "city": {"S": "address"}}));
}
