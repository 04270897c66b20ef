//! Gets, queries of several entities, filters and scans.

use leadkey_tests::{Backend, Caller, Fault, on_each_backend};
use serde_json::{Value, json};

use super::{assert_blames, column, listed, serve};

/// Rows `000` and up, with tied ranks. Every seventh is red.
pub fn rows(count: usize, body_bytes: usize) -> Vec<Value> {
    let row = |n: usize| {
        let colour = if n % 7 == 6 { "red" } else { "grey" };
        json!({"id": format!("{n:03}"), "rank": 1 + n * 5 % 11, "colour": colour, "body": "b".repeat(body_bytes)})
    };
    (0..count).map(row).collect()
}

pub async fn put_rows(caller: &Caller, rows: &[Value]) {
    for rows in rows.chunks(50) {
        caller.call("PutRows", json!({"rows": rows})).await.ok();
    }
}

on_each_backend! {
    async fn one_query_fills_a_parent_with_children_or_a_list_in_stored_order(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        let (head, rows) = (json!({"name": "h"}), rows(2, 1));
        put_rows(&ann, &rows).await;
        ann.call("PutHead", head.clone()).await.ok();
        assert_eq!(ann.call("GetFamily", json!({})).await.ok(), json!({"head": head, "rows": rows}));
        let later = ann.call("GetFamilyAfter", json!({"after": "000"})).await.ok();
        assert_eq!(later, json!({"head": head, "rows": [rows[1]]}));
        let parts = ann.pages("ListParts", json!({"page_size": 1}), "items").await.concat();
        assert_eq!(parts, [json!({"head": head}), json!({"row": rows[0]}), json!({"row": rows[1]})]);
    }

    async fn an_entity_as_the_response_is_the_first_match_or_not_found(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        ann.call("LastRow", json!({})).await.refused("NOT_FOUND");
        put_rows(&ann, &rows(20, 1)).await;
        assert_eq!(ann.call("LastRow", json!({})).await.ok()["id"], "019");
        assert_eq!(ann.call("FirstRedRow", json!({})).await.ok()["id"], "006");
        ann.call("GetRedRow", json!({"id": "006"})).await.ok();
        ann.call("GetRedRow", json!({"id": "005"})).await.refused("NOT_FOUND");
    }

    async fn a_filter_drops_the_comparisons_that_the_request_leaves_unset(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        let rows = [
            json!({"id": "a", "colour": "red", "body": "it's :x OR #y", "tags": ["x"]}),
            json!({"id": "b", "colour": "blue", "tags": ["x", "y"]}),
            json!({"id": "c"}),
        ];
        put_rows(&ann, &rows).await;
        for (request, expected) in [
            (json!({}), "abc"),
            (json!({"word": "'s :x OR #"}), "a"),
            (json!({"tag": "x"}), "ab"),
            (json!({"colours": ["blue", ""]}), "bc"),
            (json!({"longer": 0}), "ab"),
            (json!({"tag": "x", "longer": 1}), "b"),
        ] {
            assert_eq!(listed(&ann, "ListMatching", request.clone(), "id").await.concat(), expected, "{request}");
        }
    }

    async fn a_batched_get_keeps_request_order_and_leaves_out_what_is_missing(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        let rows = rows(130, 1);
        put_rows(&ann, &rows).await;
        let mut ids = column(&rows, "id");
        fastrand::Rng::with_seed(1).shuffle(&mut ids);
        assert_eq!(listed(&ann, "GetRows", json!({"ids": ids}), "id").await, ids);
        assert_eq!(
            listed(&ann, "GetRows", json!({"ids": ["002", "none", "001", "002"]}), "id").await,
            ["002", "001", "002"]
        );
        assert_eq!(ann.call("GetRows", json!({})).await.ok(), json!({}));
        assert_blames(&ann.call("GetFewRows", json!({"ids": ["1", "2", "3"]})).await, "ids");
    }

    async fn a_transactional_read_fills_a_field_for_each_step(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        let rows = rows(2, 1);
        put_rows(&ann, &rows).await;
        ann.call("PutHead", json!({"name": "h"})).await.ok();
        let together = ann.call("GetTogether", json!({"id": "001", "other": "000"})).await.ok();
        assert_eq!(together, json!({"first": rows[1], "second": rows[0], "head": {"name": "h"}}));
        let twice = ann.call("GetTogether", json!({"id": "001", "other": "001"})).await.ok();
        assert_eq!([&twice["first"], &twice["second"]], [&rows[1]; 2]);
    }

    async fn a_scan_needs_its_scope_and_its_segments_cover_every_tenant_once(backend) {
        let (sidecar, ann) = serve(backend, "reads").await;
        let rows = rows(21, 1);
        for (tenant, rows) in ["a", "b", "c"].into_iter().zip(rows.chunks(7)) {
            put_rows(&sidecar.user(tenant, "ann"), rows).await;
        }
        ann.call("PutHead", json!({})).await.ok();
        sidecar.user_with_scopes("a", "ann", &[]).call("ScanRows", json!({})).await.refused("NOT_ALLOWED");
        let mut ids = Vec::new();
        for segment in 0..3 {
            ids.extend(
                listed(&ann, "ScanRows", json!({"segment": segment, "total_segments": 3, "page_size": 2}), "id").await,
            );
        }
        ids.sort();
        assert_eq!(ids, column(&rows, "id"));
        assert_eq!(listed(&ann, "ScanRows", json!({"colour": "red"}), "id").await.len(), 3);
        assert_blames(&ann.call("ScanRows", json!({"segment": 3, "total_segments": 3})).await, "segment");
    }

    async fn a_random_shard_is_part_of_the_address_and_lists_merge_them_all(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        let mut hits = Vec::new();
        for id in 10..30 {
            hits.push(ann.call("CreateHit", json!({"id": id.to_string(), "shard": 99})).await.ok());
        }
        assert!(hits.iter().all(|hit| (1..=5).contains(&hit["shard"].as_u64().unwrap())));
        assert!(hits.iter().any(|hit| hit["shard"] != hits[0]["shard"]));
        hits[3]["note"] = "seen".into();
        ann.call("UpdateHit", json!({"hit": hits[3]})).await.ok();
        assert_eq!(ann.call("GetHit", hits[4].clone()).await.ok(), hits[4]);
        assert_eq!(ann.pages("ListHits", json!({"page_size": 3}), "items").await.concat(), hits);
    }
}

#[tokio::test]
async fn a_batched_get_asks_again_for_unprocessed_keys() {
    let (sidecar, ann) = serve(Backend::Proxied, "reads").await;
    let rows = rows(12, 1);
    put_rows(&ann, &rows).await;
    sidecar.proxy().always("BatchGetItem", Fault::Unprocessed);
    assert_eq!(ann.call("GetRows", json!({"ids": column(&rows, "id")})).await.ok()["items"], json!(rows));
    assert!(sidecar.proxy().count("BatchGetItem") >= 4);
}

#[tokio::test]
async fn consistent_and_transactional_reads_never_see_a_lagging_replica() {
    let (sidecar, ann) = serve(Backend::Proxied, "reads").await;
    sidecar.proxy().always("read", Fault::Stale(std::time::Duration::from_secs(600)));
    put_rows(&ann, &rows(2, 1)).await;
    ann.call("PutHead", json!({})).await.ok();
    ann.call("GetRow", json!({"id": "000"})).await.refused("NOT_FOUND");
    ann.call("GetRowNow", json!({"id": "000"})).await.ok();
    assert_eq!(listed(&ann, "ListRowsNow", json!({}), "id").await, ["001", "000"]);
    assert_eq!(ann.call("GetTogether", json!({"id": "000", "other": "001"})).await.ok()["second"]["id"], "001");
    assert_eq!(sidecar.proxy().count("TransactGetItems"), 1);
}
