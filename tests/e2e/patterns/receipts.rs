//! What a receipt shows of its call's items, which it outlives.

use base64::prelude::{BASE64_STANDARD, Engine};
use leadkey_tests::{Backend, Caller, Sidecar, on_each_backend, repository};
use serde_json::{Value, json};

use super::sketch::Sketch;

fn notes() -> Sketch {
    Sketch::of(
        r#"message Note {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}" sort: "N#{id}" } };
          string id = 1;
          string text = 2;
          int32 views = 3;
        }
        message Diary {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}" sort: "D#{id}" } };
          string id = 1;
          string text = 2 [(leadkey.v1.field).read_scopes = "diaries"];
        }"#,
    )
    .rpc("Create", "Note", "Note", r#"create: { entity: "Note" }"#)
    .rpc("View", "string id = 1;", "Note", r#"update: { entity: "Note" apply: "ADD views 1" }"#)
    .rpc("Delete", "string id = 1;", "Note", r#"delete: { entity: "Note" }"#)
    .rpc("Write", "Diary", "Diary", r#"create: { entity: "Diary" }"#)
    .rpc(
        "CreateEach",
        "repeated Note notes = 1;",
        "repeated google.rpc.Status statuses = 1; repeated Note notes = 2;",
        r#"batch_write: { step: { create: { entity: "Note" for_each: "notes" } } }"#,
    )
}

/// Every attribute of every receipt, with binary ones decoded.
async fn readable(sidecar: &mut Sidecar) -> String {
    let receipts = sidecar.items("leadkey_receipts").await;
    let binary = receipts.iter().flat_map(|it| it.as_object().unwrap().values()).filter_map(|it| it["B"].as_str());
    let decoded = Vec::from_iter(binary.flat_map(|text| BASE64_STANDARD.decode(text).unwrap()));
    format!("{}{}", json!(receipts), String::from_utf8_lossy(&decoded))
}

on_each_backend! {
    async fn only_a_repeat_can_read_what_a_receipt_holds_of_a_deleted_item(backend) {
        let (mut sidecar, ann) = notes().serve(backend).await;
        let calls = [
            ("Create", json!({"id": "private-id", "text": "private words"})),
            ("View", json!({"id": "private-id"})),
            ("Delete", json!({"id": "private-id"})),
            ("CreateEach", json!({"notes": [{"id": "private-too", "text": "private words"}]})),
            ("Delete", json!({"id": "private-too"})),
        ];
        let call_all = async |caller: &Caller| {
            let mut responses = Vec::new();
            for (key, (method, request)) in calls.iter().enumerate() {
                responses.push(caller.with_idempotency_key(&key.to_string()).call(method, request.clone()).await.ok());
            }
            responses
        };
        let first = call_all(&ann).await;
        assert_eq!(first[2], json!({"id": "private-id", "text": "private words", "views": 1}));
        let receipts = readable(&mut sidecar).await;
        assert!(receipts.contains("acme#") && !receipts.contains("private"), "{receipts}");
        assert_eq!(call_all(&sidecar.user("acme", "ann")).await, first);
        assert_eq!(sidecar.items("app").await, [] as [Value; 0]);
    }
}

#[tokio::test]
async fn equal_requests_leave_receipts_that_have_nothing_in_common() {
    let (mut sidecar, ann) = notes().serve(Backend::Dynoxide).await;
    ann.call("Create", json!({"id": "1"})).await.ok();
    for key in ["one", "two"] {
        ann.with_idempotency_key(key).call("View", json!({"id": "1"})).await.ok();
    }
    let [one, two] = &sidecar.items("leadkey_receipts").await[..] else { panic!("there are two receipts") };
    assert_ne!(one["request"], two["request"]);
}

#[tokio::test]
async fn under_another_secret_a_repeat_reads_its_item_again() {
    let (mut sidecar, ann) = notes().serve(Backend::Engine).await;
    let note = json!({"id": "1", "text": "words"});
    ann.with_idempotency_key("k").call("Create", note.clone()).await.ok();
    sidecar.write("secret", "another secret, also of more than thirty-two bytes");
    sidecar.restart().await;
    let ann = sidecar.user("acme", "ann");
    assert_eq!(ann.with_idempotency_key("k").call("Create", note.clone()).await.ok(), note);
    ann.call("Delete", json!({"id": "1"})).await.ok();
    assert_eq!(ann.with_idempotency_key("k").call("Create", note).await.ok(), json!({"id": "1"}));
}

/// `first-receipts.json` has what these calls left before receipts were encrypted. It is never regenerated.
#[tokio::test]
async fn the_receipts_of_the_first_release_are_honoured() {
    let frozen = std::fs::read(repository().join("tests/e2e/patterns/first-receipts.json")).unwrap();
    let mut receipts: Value = serde_json::from_slice(&frozen).unwrap();
    for receipt in receipts.as_array_mut().unwrap() {
        receipt[leadkey_schema::RECEIPTS_TTL] = json!({"N": "9999999999"});
    }
    let (mut sidecar, ann) = super::start(notes().setup(Backend::Dynoxide).seed("leadkey_receipts", receipts)).await;
    let (keyed, note) = (ann.with_idempotency_key("k"), json!({"id": "1", "text": "words"}));
    assert_eq!(keyed.call("Create", note.clone()).await.ok(), note);
    assert_eq!(keyed.call("Write", note.clone()).await.ok(), note);
    keyed.call("Create", json!({"id": "2"})).await.refused("IDEMPOTENCY_KEY_REUSED");
    assert_eq!(sidecar.items("app").await, [] as [Value; 0]);

    // This response was too large to keep, so its item is read again.
    let large = json!({"id": "large", "text": "x".repeat(400_000)});
    ann.call("Create", large.clone()).await.ok();
    assert!(ann.with_idempotency_key("large").call("Create", large.clone()).await.ok() == large);
}
