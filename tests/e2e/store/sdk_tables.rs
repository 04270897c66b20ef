//! DynamoDB's control plane, where a table takes time to build.

use serde_json::json;

use super::scripted::{Answer, Scripted, refusal};
use super::*;

fn described(table: serde_json::Value) -> Answer {
    Answer::Json(200, json!({"Table": table}))
}

fn done() -> Answer {
    Answer::Json(200, json!({}))
}

#[tokio::test]
async fn a_new_table_is_awaited_and_protected() {
    let endpoint = Scripted::answering([
        done(),
        refusal("ResourceNotFoundException", json!({})),
        described(json!({"TableStatus": "CREATING"})),
        described(json!({"TableStatus": "ACTIVE"})),
        refusal("ContinuousBackupsUnavailableException", json!({})),
        done(),
    ]);
    endpoint.store.create_table(&things()).await.unwrap();
    let requests = endpoint.requests();
    assert_eq!(requests.len(), 6);
    assert_eq!(requests[0].1["DeletionProtectionEnabled"], true);
    assert_eq!(requests[5].1["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"], true);
}

#[tokio::test]
async fn a_table_left_without_recovery_is_an_error() {
    let active = described(json!({"TableStatus": "ACTIVE"}));
    let endpoint = Scripted::answering([done(), active, refusal("AccessDeniedException", json!({}))]);
    let error = endpoint.store.create_table(&things()).await.unwrap_err().to_string();
    assert!(error.contains("was created, but point-in-time recovery is still off"), "{error}");
}

#[tokio::test]
async fn an_index_waits_for_the_one_before_it_and_for_its_own_backfill() {
    let with = |name: &str, status: &str| {
        described(json!({
            "TableStatus": "ACTIVE",
            "ProvisionedThroughput": {"ReadCapacityUnits": 7, "WriteCapacityUnits": 3},
            "GlobalSecondaryIndexes": [{"IndexName": name, "IndexStatus": status}],
        }))
    };
    let endpoint = Scripted::answering([
        with("earlier", "CREATING"),
        with("earlier", "CREATING"),
        with("earlier", "ACTIVE"),
        done(),
        with("earlier", "ACTIVE"),
        with("by_group", "CREATING"),
        with("by_group", "ACTIVE"),
    ]);
    endpoint.store.add_index(TABLE, &things().indexes[0]).await.unwrap();
    let requests = endpoint.requests();
    assert_eq!((requests.len(), requests[3].0.as_str()), (7, "UpdateTable"));
    let throughput = &requests[3].1["GlobalSecondaryIndexUpdates"][0]["Create"]["ProvisionedThroughput"];
    assert_eq!(*throughput, json!({"ReadCapacityUnits": 7, "WriteCapacityUnits": 3}));
}
