//! What other tests take for granted about the harness.

use leadkey_tests::Endpoint;
use serde_json::{Value, json};

async fn ask(endpoint: &Endpoint, operation: &str, body: Value) -> Value {
    let request = reqwest::Client::new()
        .post(endpoint.url())
        .header("content-type", "application/x-amz-json-1.0")
        .header("x-amz-target", format!("DynamoDB_20120810.{operation}"))
        .header("x-amz-date", "20270101T000000Z")
        .header(
            "authorization",
            "AWS4-HMAC-SHA256 Credential=dummy/20270101/us-east-1/dynamodb/aws4_request, SignedHeaders=host, Signature=0",
        );
    serde_json::from_slice(&request.body(body.to_string()).send().await.unwrap().bytes().await.unwrap()).unwrap()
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
    if Endpoint::moto_is_wanted() {
        assert_separate(Endpoint::moto).await;
    }
}
