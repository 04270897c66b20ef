//! What one write may send and keep.

use leadkey_tests::Sts;
use serde_json::Map;

use super::schemas::with_fields;
use super::*;

const LARGE: &str = "bytes file = 9 [(leadkey.v1.field).large.compress = true];";

#[tokio::test]
async fn an_update_is_an_expression_of_4096_bytes() {
    let sidecar = serving(&with_fields(1900, |at| format!("string f{at} = {};", 9 + at))).await;
    let ann = sidecar.user("acme", "ann");
    let put = json!({"shelf": "s", "ids": ["1"], "text": "x"});
    ann.call("LabelTogether", put).await.ok();
    let update = async |count: usize| {
        let fields = Map::from_iter((0..count).map(|at| (format!("f{at}"), json!(count.to_string()))));
        ann.call("Update", json!({"box": a_box(fields.into())})).await
    };
    update(290).await.ok();
    for count in [400, 1900] {
        update(count).await.refused("BAD_REQUEST").saying("the limit is 4096");
    }
    assert_eq!(ann.call("Get", a_box(json!({}))).await.ok()["f0"], "290");
}

#[tokio::test]
async fn a_receipt_keeps_a_response_up_to_its_limit_and_else_the_keys_of_its_items() {
    for (schema, fits, others) in
        [(SCHEMA.into(), 399_000, [399_500, 405_000]), (with_fields(1, |_| LARGE.into()), 16_300, [16_400, 400_000])]
    {
        let sidecar = serving(&schema).await;
        let ann = sidecar.user("acme", "ann");
        for bytes in [fits].into_iter().chain(others) {
            let update = |caller: Caller, weight: u32| async move {
                caller.call("Update", json!({"box": a_box(json!({"weight": weight}))})).await.ok()["weight"].clone()
            };
            ann.call("Put", a_box(json!({"text": "x".repeat(bytes)}))).await.ok();
            let keyed = ann.with_idempotency_key(&bytes.to_string());
            update(keyed.clone(), 1).await;
            update(ann.clone(), 2).await;
            // An item that has changed since shows its key alone.
            assert_eq!(update(keyed, 1).await, json!((bytes == fits).then_some(1)), "{bytes}");
        }
    }
}

#[tokio::test]
async fn a_large_value_has_four_megabytes_unless_its_field_says() {
    let sidecar = serving(&with_fields(1, |_| LARGE.into())).await;
    let ann = sidecar.user("acme", "ann");
    let put = async |bytes| ann.call_encoded("Put", a_box_with(9, vec![0; bytes])).await;
    put(4 * MB).await.ok();
    put(4 * MB + 1).await.refused("BAD_REQUEST").saying("4194304");
    put(100 * MB).await.refused("BAD_REQUEST").saying("8388608");
}

#[tokio::test]
async fn a_request_with_a_list_of_large_values_has_64_megabytes() {
    let schema = with_fields(1, |_| LARGE.into())
        + r#"service Bulk {
          rpc PutAll(Found) returns (Outcomes) {
            option (leadkey.v1.pattern) = { batch_write: { step: { put: { entity: "Box" for_each: "boxes" } } } };
          }
        }"#;
    let sidecar = serving(&schema).await;
    let ann = sidecar.user("acme", "ann").with("grpc-timeout", "60S");
    // The method skips this field, since it has none of that number.
    let put = async |padding| {
        let mut request = Vec::new();
        bytes::encode(15, &vec![0; padding], &mut request);
        ann.call_encoded("PutAll", request).await
    };
    put(64 * MB - 5).await.ok();
    for padding in [64 * MB - 4, 200 * MB] {
        put(padding).await.refused("BAD_REQUEST").saying("67108864");
    }
}

#[tokio::test]
async fn items_read_at_one_instant_have_four_megabytes() {
    let (_sidecar, ann) = serve(Backend::Engine).await;
    let several = |ids: &[String], bytes| json!({"shelf": "s", "ids": ids, "text": "x".repeat(bytes)});
    for ten in ids(100).chunks(10) {
        ann.call("LabelTogether", several(ten, 400_000)).await.ok();
    }
    ann.call("GetTogether", several(&ids(10), 1)).await.ok();
    for count in [11, 100] {
        ann.call("GetTogether", several(&ids(count), 1)).await.refused("BAD_REQUEST").saying("4194304");
    }
}

#[tokio::test]
async fn a_session_policy_has_2048_characters() {
    let (sts, tenant) = (Sts::start(), "u".repeat(36));
    let padded = |more: usize| {
        let schema = SCHEMA.replace("#NUMBERED", &format!("#NUMBERED{}", "X".repeat(more)));
        setup(Backend::Dynoxide).file("schema.proto", schema).tenant_role(&sts)
    };
    let get = async |sidecar: &Sidecar, tenant: &str| sidecar.user(tenant, "ann").call("Get", a_box(json!({}))).await;
    get(&padded(0).start().await, &tenant).await.refused("NOT_FOUND");
    let room = 2048 - sts.policy(0).len();
    let full = padded(room).start().await;
    get(&full, &tenant).await.refused("NOT_FOUND");
    assert_eq!(sts.policy(1).len(), 2048);
    get(&full, &"u".repeat(128)).await.refused("BACKEND_UNAVAILABLE");
    assert!(full.log().contains("STS allows 2048"));
    for more in [room + 1, 100_000] {
        padded(more).deploy().run(&["serve"]).failed(&["STS allows 2048"]);
    }
}
