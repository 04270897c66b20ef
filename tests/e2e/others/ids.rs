//! Generated ids in the format that the table's other writers use.

use std::collections::BTreeSet;

use super::*;

fn generating(option: &str) -> Sketch {
    let id = format!("string id = 1 [(leadkey.v1.field) = {{ role: GENERATED_ID {option} }}]; string title = 2;");
    standard_methods(r#"key: { partition: "T#{$tenant}" sort: "DOC#{id}" }"#, &id, BY_ID)
}

/// Ids from blind writes and from those that read first. Each must be new, and must find its item.
async fn generated(option: &str) -> Vec<String> {
    let mut ids = Vec::new();
    for app in App::both_ways(Backend::Engine, &generating(option), &[]).await {
        for _ in 0..20 {
            let created = app.write("Create", json!({})).await.ok();
            ids.push(created["id"].as_str().unwrap().to_owned());
            assert_eq!(app.get(&ids[ids.len() - 1]).await.ok(), created);
        }
    }
    assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
    ids
}

/// The layout of RFC 9562, in lower case.
#[track_caller]
fn assert_uuid(id: &str, version: char) {
    let groups = Vec::from_iter(id.split('-'));
    assert_eq!(Vec::from_iter(groups.iter().map(|group| group.len())), [8, 4, 4, 4, 12], "{id}");
    assert!(groups.concat().chars().all(|digit| matches!(digit, '0'..='9' | 'a'..='f')), "{id}");
    assert!(groups[2].starts_with(version) && groups[3].starts_with(['8', '9', 'a', 'b']), "{id}");
}

#[tokio::test]
async fn the_default_is_a_ulid() {
    for id in generated("").await {
        assert!(id.len() == 26 && id.chars().all(|digit| "0123456789ABCDEFGHJKMNPQRSTVWXYZ".contains(digit)), "{id}");
    }
}

#[tokio::test]
async fn a_version_4_uuid_is_random() {
    let ids = generated("id_format: UUID_V4").await;
    ids.iter().for_each(|id| assert_uuid(id, '4'));
    assert!(!ids.is_sorted());
}

#[tokio::test]
async fn a_version_7_uuid_starts_with_its_time() {
    let start = chrono::Utc::now().timestamp_millis();
    let ids = generated("id_format: UUID_V7").await;
    ids.iter().for_each(|id| assert_uuid(id, '7'));
    let times = ids.iter().map(|id| i64::from_str_radix(&id[..13].replace('-', ""), 16).unwrap());
    let times = Vec::from_iter([start].into_iter().chain(times).chain([chrono::Utc::now().timestamp_millis()]));
    assert!(times.is_sorted(), "{times:?}");
}

#[tokio::test]
async fn a_repeated_create_gives_the_same_uuid() {
    let app = App::start(Backend::Engine, &generating("id_format: UUID_V4"), &[]).await;
    let caller = app.caller.with_idempotency_key("once");
    let first = caller.call("Create", json!({})).await.ok();
    assert_eq!(caller.call("Create", json!({})).await.ok(), first);
    assert_eq!(app.list("List", json!({})).await, [first]);
}

#[test]
fn only_a_generated_id_takes_a_format() {
    generating("id_format: UUID_V4").assert_loads();
    docs("string other = 2 [(leadkey.v1.field).id_format = UUID_V4];").refusal(&["id_format"]);
}
