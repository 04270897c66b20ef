//! What the DynamoDB store makes of each answer, and of none.

use std::mem::discriminant;
use std::time::Duration;

use leadkey_dynamodb::Settings;
use serde_json::json;

use super::scripted::{Answer, Scripted, refusal};
use super::*;

/// The error of one write, which must have been sent once.
async fn error_of(answer: Answer) -> Error {
    let endpoint = Scripted::answering([answer]);
    let error = endpoint.store.write(increment("a").into()).await.unwrap_err();
    assert_eq!(endpoint.requests().len(), 1, "the SDK retried after {error:?}");
    error
}

async fn error_of_transaction(answer: Answer) -> Error {
    Scripted::answering([answer]).store.transact([increment("a"), increment("b")].into(), "token").await.unwrap_err()
}

fn throttled(reason: &str) -> Error {
    Error::Throttled { reason: reason.into() }
}

#[tokio::test]
async fn a_write_with_no_clear_refusal_has_an_unknown_outcome() {
    let answers = [
        Answer::HangUp,
        Answer::Json(500, json!({"__type": "InternalServerError"})),
        Answer::Json(503, json!({"__type": "ServiceUnavailable"})),
        Answer::Json(408, json!({})),
        Answer::Json(200, json!({"Attributes": {"count": {"N": "not a number"}}})),
        Answer::Json(200, json!({"Attributes": {"count": {"NEW": "type"}}})),
        Answer::Raw("HTTP/1.1 502 X\r\ncontent-length: 6\r\n\r\n<html>"),
        Answer::Raw("HTTP/1.1 200 X\r\ncontent-length: 6\r\n\r\n<html>"),
        Answer::Raw("HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\n{"),
        Answer::Raw("not HTTP"),
    ];
    for answer in answers {
        let case = format!("{answer:?}");
        let error = error_of(answer).await;
        assert!(matches!(error, Error::Unknown(_)), "{case} gave {error:?}");
    }
    let pending = error_of_transaction(refusal("TransactionInProgressException", json!({}))).await;
    assert!(matches!(pending, Error::Unknown(_)), "{pending:?}");
}

#[tokio::test]
async fn a_silent_endpoint_times_out_with_an_unknown_outcome() {
    let settings = Settings { request_timeout: Duration::from_millis(100), ..Settings::default() };
    let error = Scripted::with(&settings, [Answer::Silence]).store.write(increment("a").into()).await.unwrap_err();
    assert!(matches!(&error, Error::Unknown(cause) if cause.contains("timeout")), "{error:?}");
}

#[tokio::test]
async fn a_refused_connection_means_not_applied() {
    // Bound, so that no other test takes the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let store = DynamoDb::emulator(&format!("http://{}", socket.local_addr().unwrap()));
    let error = store.write(increment("a").into()).await.unwrap_err();
    assert!(matches!(&error, Error::Unavailable(cause) if cause.contains("refused")), "{error:?}");
    let warnings = leadkey_ops::check(&store, &[things().into()]).await.unwrap();
    assert!(warnings[0].starts_with("the tables were not checked"), "{warnings:?}");
}

#[tokio::test]
async fn an_index_that_is_being_built_is_unavailable_and_not_the_callers_fault() {
    for stage in ["The table does not have the specified index", "Cannot read from backfilling global secondary index"]
    {
        let answer = json!({"__type": "ValidationException", "message": format!("{stage}: by_group")});
        let (table, index) = (TABLE.into(), Some("by_group".into()));
        let scan =
            leadkey_store::Scan { table, index, segment: 0, segments: 1, consistent: false, limit: 1, after: None };
        let error = Scripted::answering([Answer::Json(400, answer)]).store.scan(&scan).await.unwrap_err();
        assert!(matches!(error, Error::Unavailable(_)), "{error:?}");
    }
}

#[tokio::test]
async fn each_refusal_has_its_error() {
    let (invalid, failed) = (Error::Invalid(String::new()), Error::Failed(String::new()));
    let cases = [
        ("TransactionConflictException", Error::Conflict),
        ("ReplicatedWriteConflictException", Error::Conflict),
        ("LimitExceededException", throttled("")),
        ("RequestLimitExceeded", throttled("")),
        ("ThrottlingException", throttled("")),
        ("ProvisionedThroughputExceededException", throttled("")),
        ("ResourceNotFoundException", Error::NoSuchTable(TABLE.into())),
        ("ValidationException", invalid.clone()),
        ("ItemCollectionSizeLimitExceededException", invalid),
        ("AccessDeniedException", failed.clone()),
        ("UnrecognizedClientException", failed.clone()),
        ("SomethingNewException", failed),
    ];
    for (code, expected) in cases {
        let error = error_of(refusal(code, json!({}))).await;
        assert_eq!(discriminant(&error), discriminant(&expected), "{code} gave {error:?}");
    }
}

#[tokio::test]
async fn a_throttle_names_the_limit() {
    let reason = "IndexWriteKeyRangeThroughputExceeded";
    let reasons = json!([{"reason": reason, "resource": "arn"}]);
    let answer = refusal("ProvisionedThroughputExceededException", json!({"ThrottlingReasons": reasons}));
    assert_eq!(error_of(answer).await, throttled(reason));
}

#[tokio::test]
async fn a_cancellation_reports_failed_conditions_only_when_every_write_had_its_say() {
    let cases = [
        (["None", "ConditionalCheckFailed"], Error::ConditionFailed(vec![(1, None)])),
        (["ValidationError", "ConditionalCheckFailed"], Error::ConditionFailed(vec![(1, None)])),
        (["None", "TransactionConflict"], Error::Conflict),
        (["ConditionalCheckFailed", "TransactionConflict"], Error::Conflict),
        (["ConditionalCheckFailed", "ThrottlingError"], throttled("ThrottlingError")),
        (["ProvisionedThroughputExceeded", "None"], throttled("ProvisionedThroughputExceeded")),
        (["None", "ValidationError"], Error::Invalid("why".into())),
        (["None", "ItemCollectionSizeLimitExceeded"], Error::Invalid("why".into())),
        (["None", "SomethingNew"], Error::Failed("DynamoDB cancelled the transaction: as scripted".into())),
    ];
    for (codes, expected) in cases {
        let reasons = codes.map(|code| json!({"Code": code, "Message": "why"}));
        let answer = refusal("TransactionCanceledException", json!({"CancellationReasons": reasons}));
        assert_eq!(error_of_transaction(answer).await, expected, "{codes:?}");
    }
}

#[tokio::test]
async fn capacity_is_computed_where_an_endpoint_reports_none() {
    let large = thing("a", [("body", text_of(5000))]);
    let answers = [
        json!({"Item": large}),
        json!({"Items": [large, large]}),
        json!({"Attributes": large}),
        json!({}),
        json!({"Responses": {TABLE: [large]}, "UnprocessedKeys": {TABLE: {"Keys": [thing("c", [])]}}}),
    ];
    let endpoint = Scripted::answering(answers.map(|answer| Answer::Json(200, answer)));
    let (store, units) = (&endpoint.store, |read, write| Capacity::of(TABLE, None, read, write));
    assert_eq!(store.get(&key("a"), true).await.unwrap().capacity, units(2.0, 0.0));
    assert_eq!(store.query(&partition()).await.unwrap().capacity, units(1.5, 0.0));
    assert_eq!(store.write(increment("a").into()).await.unwrap().capacity, units(0.0, 5.0));
    assert_eq!(
        store.transact([put(large.clone()), increment("b")].into(), "t").await.unwrap().capacity,
        units(0.0, 12.0)
    );
    let batch = store.batch_get(TABLE, &["a", "b", "c"].map(|sort| thing(sort, [])), true).await.unwrap();
    let value = Batch { items: vec![large], unprocessed: vec![thing("c", [])] };
    assert_eq!(batch, Metered { value, capacity: units(3.0, 0.0) });
    assert!(endpoint.requests().iter().all(|(_, body)| body["ReturnConsumedCapacity"] == "INDEXES"));
}
