//! How many tables, indexes and shards a schema may have, and how wide an index may be.

use super::schemas::{assert_limit, check, lines, with_fields};
use super::*;

/// The schema, with more in its table.
fn indexed(schema: &str, indexes: &str) -> String {
    schema.replace(r#"sort_key: "SK" }"#, &format!(r#"sort_key: "SK" {indexes} }}"#))
}

fn repeated(key: &str, prefix: &str, count: usize) -> String {
    lines(count, |at| format!(r#"{key}: "{prefix}-{at}""#))
}

fn indexes(count: usize, kind: &str, body: impl Fn(usize) -> String) -> String {
    indexed(SCHEMA, &lines(count, |at| format!(r#"{kind}: {{ name: "index{at}" {} }}"#, body(at))))
}

fn vector_index(dimensions: usize, more: &str) -> String {
    format!(r#"attribute: "v" dimensions: {dimensions} distance: EUCLIDEAN {more}"#)
}

#[test]
fn a_schema_has_a_thousand() {
    let table = |at| format!(r#"option (leadkey.v1.table) = {{ name: "table{at}" partition_key: "PK" }};"#);
    let schema = SCHEMA.replace("entity) = { key", r#"entity) = { table: "app" key"#);
    assert_limit(1000, 5000, "more than 1000 tables", |count| check(&format!("{schema}{}", lines(count - 1, table))));
}

#[test]
fn a_table_has_so_many_indexes_of_each_kind() {
    let global = |count| indexes(count, "index", |at| format!(r#"partition_key: "g{at}""#));
    assert_limit(100, 10_000, "more than 100 indexes", |count| check(&global(count)));
    assert_limit(20, 100, "20 global indexes", |count| {
        Setup::new(Backend::Engine).schema(&global(count)).capped().write().run(&["table", "apply"])
    });
    assert_limit(5, 100, "DynamoDB allows 5", |count| {
        check(&indexes(count, "index", |at| format!(r#"local: true sort_key: "l{at}""#)))
    });
    assert_limit(5, 100, "5 vector indexes", |count| check(&indexes(count, "vector_index", |_| vector_index(2, ""))));
}

#[test]
fn an_index_has_so_many_attributes() {
    for (many, one) in [("partition_key", "sort_key"), ("sort_key", "partition_key")] {
        let keys = |count| repeated(many, "many", count) + &repeated(one, "one", 1);
        assert_limit(4, 10_000, "too many key attributes", |count| check(&indexes(1, "index", |_| keys(count))));
    }
    let including = |at, count| format!(r#"partition_key: "g{at}" {}"#, repeated("include", "a", count));
    assert_limit(20, 10_000, "include too many", |count| check(&indexes(1, "index", |at| including(at, count))));
    assert_limit(100, 2000, "include too many", |count| {
        check(&indexes(count.div_ceil(20), "index", |at| including(at, (count - 20 * at).min(20))))
    });
    let vector = |dimensions, filters| {
        check(&indexes(1, "vector_index", |_| vector_index(dimensions, &repeated("filter", "f", filters))))
    };
    assert_limit(4096, u32::MAX as usize, "1 to 4096 dimensions", |dimensions| vector(dimensions, 0));
    assert_limit(18, 10_000, "18 filters", |filters| vector(2, filters));
}

#[tokio::test]
async fn a_list_merges_256_shards() {
    let key = |count| format!(r#"{{shelf}}#{{$shard}}" sort: "B#{{id}}" shards: {{ count: {count} by: "id" }}"#);
    let sharded = |count| SCHEMA.replace(r#"{shelf}" sort: "B#{id}""#, &key(count));
    assert_limit(256, u32::MAX as usize, "shards from 0 is out of range", |count| check(&sharded(count)));

    let sidecar = serving(&sharded(256)).await;
    let (ann, mut all) = (sidecar.user("acme", "ann"), ids(300));
    for some in all.chunks(100) {
        ann.call("LabelTogether", json!({"shelf": "s", "ids": some, "text": "x"})).await.ok();
    }
    all.sort();
    let listed = ann.pages("Find", json!({"shelf": "s", "weights": [0]}), "boxes").await.concat();
    assert_eq!(Vec::from_iter(listed.iter().map(|one| one["id"].as_str().unwrap())), all);
}

#[tokio::test]
async fn a_search_takes_4096_dimensions_and_gives_100_results() {
    let schema = with_fields(1, |_| "repeated float v = 9;".into());
    let index = vector_index(4096, r#"partition_key: "VPK""#);
    let schema = indexed(&schema, &format!(r#"vector_index: {{ name: "near" {index} }}"#))
        .replace(r#""B#{id}" }"#, r#""B#{id}" } index: { name: "near" partition: "{$tenant}" }"#);
    let search = r#"message Near { repeated float v = 1; int32 top_k = 2; }
        service Search {
          rpc Search(Near) returns (Found) {
            option (leadkey.v1.pattern) = { search: { entity: "Box" index: "near" } omit: "v" };
          }
        }"#;
    let sidecar = serving(&(schema + search)).await;
    let ann = sidecar.user("acme", "ann");
    for id in ids(101) {
        ann.call("Put", a_box(json!({"id": id, "v": vec![1; 4096]}))).await.ok();
    }
    for top_k in [100, 101, i32::MAX] {
        let found = ann.call("Search", json!({"v": vec![0; 4096], "top_k": top_k})).await.ok();
        assert_eq!(found["boxes"].as_array().unwrap().len(), 100);
    }
    for length in [4097, 100_000] {
        ann.call("Search", json!({"v": vec![0; length]})).await.refused("BAD_REQUEST").saying("4096");
        ann.call("Put", a_box(json!({"v": vec![1; length]}))).await.refused("BAD_REQUEST").saying("4096");
    }
}
