//! What other tests take for granted about the harness.

use std::time::Duration;

use leadkey_store::{Item, ItemKey, Store};
use leadkey_tests::{Backend, Endpoint, Fault, Request, Setup, http_client};
use serde_json::{Value, json};

async fn ask(endpoint: &Endpoint, operation: &str, body: Value) -> Value {
    endpoint.ask(&http_client(), &Request { operation: operation.into(), body, access_key: String::new() }).await.1
}

async fn assert_separate(start: fn() -> Endpoint) {
    let (first, second) = (start(), start());
    let table = json!({
        "TableName": "things",
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        "BillingMode": "PAY_PER_REQUEST",
    });
    ask(&first, "CreateTable", table).await;
    assert_eq!(ask(&first, "ListTables", json!({})).await["TableNames"], json!(["things"]));
    assert_eq!(ask(&second, "ListTables", json!({})).await["TableNames"], json!([]));
}

#[tokio::test]
async fn endpoints_share_no_tables() {
    assert_separate(Endpoint::dynoxide).await;
}

#[tokio::test]
#[ignore = "needs moto"]
async fn moto_endpoints_share_no_tables() {
    assert_separate(Endpoint::moto).await;
}

#[tokio::test]
async fn the_proxy_serves_stale_reads_and_half_batches() {
    let item = |name: &str| serde_json::from_value::<Item>(json!({"PK": {"S": name}, "SK": {"S": "x"}})).unwrap();
    let deployment = Setup::shop(Backend::Proxied).deploy();
    let (proxy, items) = (deployment.proxy(), [item("a"), item("b"), item("c")]);
    let store = leadkey_dynamodb::DynamoDb::emulator(proxy.url());
    proxy.next(1, "write", Fault::Unprocessed);
    assert_eq!(store.batch_put("shop", &items).await.unwrap().value, [item("c")]);

    proxy.always("GetItem", Fault::Stale(Duration::MAX));
    let key = ItemKey { table: "shop".into(), key: item("a") };
    assert_eq!(store.get(&key, false).await.unwrap().value, None);
    assert_eq!(store.get(&key, true).await.unwrap().value, Some(item("a")));
    proxy.sync_replica().await;
    assert_eq!(store.get(&key, false).await.unwrap().value, Some(item("a")));

    proxy.next(1, "read", Fault::Unprocessed);
    let batch = store.batch_get("shop", &items, true).await.unwrap().value;
    assert_eq!((batch.items.len(), batch.unprocessed), (2, vec![item("c")]));
    deployment.dynamodb().get(&key, true).await.unwrap();
    assert_eq!((proxy.count("read"), proxy.count("write")), (4, 1));
}
