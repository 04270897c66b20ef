//! Vector search, on the two backends that have it.

use fastrand::Rng;
use leadkey_tests::{Backend, Caller, Setup};
use serde_json::{Value, json};

use super::{assert_blames, assert_has, column, serve, serve_over, start};

const BACKENDS: [Backend; 2] = [Backend::Engine, Backend::Dynoxide];
/// No multiple of any SIMD width.
const DIMENSIONS: usize = 37;

fn random(rng: &mut Rng) -> Vec<f32> {
    (0..DIMENSIONS).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

/// Zero but for its first number.
fn along(length: f32) -> Vec<f32> {
    (0..DIMENSIONS).map(|at| if at == 0 { length } else { 0.0 }).collect()
}

fn stored(vector: &[f32]) -> Value {
    json!({"L": Vec::from_iter(vector.iter().map(|float| json!({"N": float.to_string()})))})
}

fn score(method: &str, a: &[f32], b: &[f32]) -> f64 {
    let sum = |of: fn(f64, f64) -> f64| a.iter().zip(b).map(|(a, b)| of((*a).into(), (*b).into())).sum::<f64>();
    match method {
        "Cosine" => 1.0 - sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt(),
        "Euclidean" => sum(|a, b| (a - b) * (a - b)).sqrt(),
        _ => sum(|a, b| a * b),
    }
}

async fn matches(caller: &Caller, method: &str, request: Value) -> Vec<Value> {
    caller.call(method, request).await.ok()["matches"].as_array().cloned().unwrap_or_default()
}

async fn found(caller: &Caller, method: &str, request: Value) -> Vec<String> {
    column(&Vec::from_iter(matches(caller, method, request).await.iter().map(|found| found["doc"].clone())), "id")
}

async fn create(caller: &Caller, id: &str, length: f32, mut fields: Value) {
    (fields["id"], fields["folder"], fields["embedding"]) = (id.into(), "f".into(), along(length).into());
    caller.call("Create", fields).await.ok();
}

#[tokio::test]
async fn each_distance_gives_the_brute_force_answer_among_the_callers_own_items() {
    for backend in BACKENDS {
        let (sidecar, ann) = serve(backend, "search").await;
        let (rival, mut rng) = (sidecar.user("acme2", "bob"), Rng::with_seed(1));
        let (vectors, targets) = ([(); 60].map(|()| random(&mut rng)), [(); 3].map(|()| random(&mut rng)));
        for (id, vector) in vectors.iter().enumerate() {
            ann.call("Create", json!({"id": id.to_string(), "folder": "f", "embedding": vector.to_vec()})).await.ok();
        }
        for (id, closest) in targets.iter().enumerate() {
            rival.call("Create", json!({"id": format!("rival{id}"), "folder": "f", "embedding": closest})).await.ok();
        }
        for (method, target) in ["Cosine", "Euclidean", "Dot"].into_iter().zip(&targets) {
            let mut expected = Vec::from_iter(vectors.iter().map(|vector| score(method, target, vector)).enumerate());
            expected.sort_by(|a, b| if method == "Dot" { b.1.total_cmp(&a.1) } else { a.1.total_cmp(&b.1) });
            for (top_k, count) in [(1, 1), (0, 10), (25, 25), (5000, 60)] {
                let request = match method {
                    "Dot" => json!({"vector": target, "top_k": top_k}),
                    _ => json!({"folder": "f", "embedding": target, "top_k": top_k}),
                };
                let matches = matches(&ann, method, request).await;
                assert_eq!(matches.len(), count, "{backend:?} {method}");
                for (found, (id, score)) in matches.iter().zip(&expected) {
                    assert_eq!(found["doc"]["id"], id.to_string(), "{backend:?} {method}");
                    assert!((found["score"].as_f64().unwrap() - score).abs() < 1e-5, "{found} is not {score}");
                    let vector: Option<Vec<f32>> = serde_json::from_value(found["doc"]["embedding"].clone()).unwrap();
                    assert_eq!(vector.as_ref(), Some(&vectors[*id]).filter(|_| method != "Dot"));
                }
            }
        }
    }
}

#[tokio::test]
async fn filters_apply_before_the_closest_are_chosen() {
    for backend in BACKENDS {
        let (_sidecar, ann) = serve(backend, "search").await;
        create(&ann, "near", 1.0, json!({"kind": "NOTE", "year": 1, "tag": "a"})).await;
        create(&ann, "far", -1.0, json!({"kind": "MAIL", "year": 0, "tag": "b = :v0 OR #n0"})).await;
        let request = |mut filters: Value| {
            (filters["folder"], filters["embedding"], filters["top_k"]) = ("f".into(), along(1.0).into(), 1.into());
            filters
        };
        assert_eq!(found(&ann, "Cosine", request(json!({}))).await, ["near"]);
        for filters in [json!({"kind": "MAIL"}), json!({"year": 0}), json!({"tag": "b = :v0 OR #n0", "kind": "MAIL"})] {
            assert_eq!(found(&ann, "Cosine", request(filters)).await, ["far"]);
        }
        assert!(found(&ann, "Cosine", request(json!({"kind": "MAIL", "year": 1}))).await.is_empty());
        assert_blames(&ann.call("Cosine", request(json!({"tag": ""}))).await, "tag");
        assert_blames(&ann.call("Cosine", request(json!({"kind": "KIND_UNSPECIFIED"}))).await, "kind");
    }
}

#[tokio::test]
async fn the_index_follows_every_write() {
    for backend in BACKENDS {
        let (_sidecar, ann) = serve(backend, "search").await;
        let closest = async || found(&ann, "Dot", json!({"vector": along(1.0), "top_k": 2})).await;
        for (id, length) in [("a", 4.0), ("b", 3.0), ("c", 2.0), ("d", 1.0)] {
            create(&ann, id, length, json!({})).await;
        }
        ann.call("Change", json!({"doc": {"id": "d", "embedding": along(9.0)}})).await.ok();
        assert_eq!(closest().await, ["d", "a"]);
        ann.call("Change", json!({"doc": {"id": "d"}, "update_mask": "embedding"})).await.ok();
        ann.call("Change", json!({"doc": {"id": "a", "year": -1}})).await.ok();
        assert_eq!(closest().await, ["b", "c"]);
        ann.call("Change", json!({"doc": {"id": "b", "expires": "2001-01-01T00:00:00Z"}})).await.ok();
        ann.call("Put", json!({"id": "a", "folder": "g", "embedding": along(0.5)})).await.ok();
        assert_eq!(closest().await, ["c", "a"]);
        assert_eq!(found(&ann, "Euclidean", json!({"folder": "g", "embedding": along(1.0)})).await, ["a"]);
    }
}

#[tokio::test]
async fn soft_deleted_items_take_no_place_however_many_there_are() {
    for backend in BACKENDS {
        let (_sidecar, ann) = serve(backend, "search").await;
        create(&ann, "kept", 1.0, json!({})).await;
        for id in (0..101).map(|id| id.to_string()) {
            create(&ann, &id, 2.0, json!({})).await;
            ann.call("Delete", json!({"id": id})).await.ok();
        }
        assert_eq!(found(&ann, "Dot", json!({"vector": along(1.0), "top_k": 1})).await, ["kept"]);
    }
}

#[tokio::test]
async fn an_item_planted_in_another_tenants_partition_is_never_shown() {
    for backend in BACKENDS {
        let planted = json!({"PK": {"S": "T#globex#DOC#x"}, "VPK": {"S": "T#acme#f"}, "v": stored(&along(1.0))});
        let (sidecar, ann) = serve_over(backend, "search", json!([planted])).await;
        create(&ann, "own", -1.0, json!({})).await;
        for method in ["Cosine", "Euclidean"] {
            assert_eq!(found(&ann, method, json!({"folder": "f", "embedding": along(1.0), "top_k": 1})).await, ["own"]);
        }
        assert!(sidecar.metric("leadkey_skipped_items_total", &[("why", "other_tenant")]).await >= 2.0);
    }
}

#[tokio::test]
async fn field_scopes_hold_and_a_hidden_vector_cannot_be_searched() {
    for backend in BACKENDS {
        let (sidecar, ann) = serve(backend, "search").await;
        create(&ann, "a", 1.0, json!({"secret": "s"})).await;
        ann.call("Sit", json!({"id": "a", "face": [1, 1]})).await.ok();
        sidecar.user("globex", "bob").call("Sit", json!({"id": "b", "face": [2, 2]})).await.ok();
        let (plain, request) = (sidecar.user_with_scopes("acme", "cy", &["support"]), json!({"vector": along(1.0)}));
        assert_has(&matches(&ann, "Dot", request.clone()).await[0]["doc"], json!({"secret": "s"}));
        assert_has(&matches(&plain, "Dot", request).await[0]["doc"], json!({"id": "a", "secret": null}));
        plain.call("Faces", json!({"vector": [2, 2]})).await.refused("NOT_ALLOWED").saying("faces");
        let everyone = ann.call("Faces", json!({"vector": [2, 2]})).await.ok();
        assert_eq!(column(everyone["portraits"].as_array().unwrap(), "id"), ["b", "a"]);
    }
}

#[tokio::test]
async fn bad_vectors_are_refused_by_name_and_extreme_ones_are_scored() {
    for backend in BACKENDS {
        let (_sidecar, ann) = serve(backend, "search").await;
        let mut infinite = json!(along(1.0));
        infinite[3] = "Infinity".into();
        for vector in [json!([1, 2]), json!(vec![0.5; DIMENSIONS + 1]), infinite] {
            assert_blames(&ann.call("Dot", json!({"vector": vector})).await, "vector");
            assert_blames(&ann.call("Create", json!({"id": "x", "embedding": vector})).await, "embedding");
        }
        assert_blames(&ann.call("Dot", json!({})).await, "vector");
        assert_blames(&ann.call("Dot", json!({"vector": along(1.0), "top_k": -1})).await, "top_k");
        assert_blames(&ann.call("Cosine", json!({"embedding": along(1.0)})).await, "folder");

        for (id, length) in [("zero", 0.0), ("huge", -3e38), ("tiny", 1e-30)] {
            create(&ann, id, length, json!({})).await;
        }
        let scores = async |method, request| {
            let matches = matches(&ann, method, request).await;
            Vec::from_iter(matches.iter().map(|found| found["score"].as_f64().unwrap_or(0.0) as f32))
        };
        assert_eq!(scores("Cosine", json!({"folder": "f", "embedding": along(1e-30)})).await, [0.0, 1.0, 2.0]);
        assert_eq!(scores("Dot", json!({"vector": along(-3e38), "top_k": 1})).await, [f32::MAX]);
    }
}

#[tokio::test]
async fn a_search_is_metered_in_bytes_capped_and_cached() {
    for backend in BACKENDS {
        let large =
            |id| json!({"PK": {"S": format!("T#big#DOC#{id}")}, "DPK": {"S": "T#big"}, "v": stored(&along(1.0))});
        let (sidecar, ann) = serve_over(backend, "search", (0..500).map(large).collect()).await;
        let (big, request) = (sidecar.user("big", "bob"), json!({"vector": along(1.0), "top_k": 3}));
        let reply = big.call("Dot", request.clone()).await;
        let bytes = sidecar.metric("leadkey_search_bytes_total", &[]).await;
        assert!(bytes >= (500 * 4 * DIMENSIONS) as f64, "{bytes}");
        assert_eq!(reply.read_units(), (bytes / 32768.0).ceil() / 2.0);
        big.call("Cheap", request.clone()).await.refused("OVER_BUDGET").saying("max_read_units");
        ann.call("Cheap", request.clone()).await.ok();

        let first = big.call("Cached", request.clone()).await.ok();
        assert_eq!(first["docs"].as_array().unwrap().len(), 2);
        assert_eq!(big.call("Cached", request.clone()).await.cache(), "hit");
        assert_eq!(ann.call("Cached", request.clone()).await.ok(), json!({}));
        create(&big, "new", 2.0, json!({})).await;
        assert_eq!(big.call("Cached", request).await.ok()["docs"][0]["id"], "new");
    }
}

#[tokio::test]
async fn both_backends_bill_a_vector_as_floats() {
    let (mut units, vector) = (Vec::new(), random(&mut Rng::with_seed(2)));
    for backend in BACKENDS {
        let (_sidecar, ann) = serve(backend, "search").await;
        // Just under 1 KB with the vector as floats, and over it as numbers.
        let doc = json!({"id": "a", "folder": "f", "embedding": vector, "secret": "s".repeat(800)});
        let change = json!({"doc": {"id": "a", "secret": "t"}});
        units.push([ann.call("Create", doc).await.write_units(), ann.call("Change", change).await.write_units()]);
    }
    assert_eq!(units, [[4.0, 3.0]; 2]);
}

#[tokio::test]
async fn the_engine_builds_an_added_index_from_the_items_that_fit_and_keeps_it() {
    let schema = std::fs::read_to_string(leadkey_tests::repository().join("tests/e2e/patterns/search.proto")).unwrap();
    let item = |id: &str, vector| json!({"PK": {"S": format!("T#acme#DOC#{id}")}, "DPK": {"S": "T#acme"}, "v": vector});
    let items =
        json!([item("fits", stored(&along(1.0))), item("short", stored(&[1.0])), item("text", json!({"S": "x"}))]);
    let bare = r#"syntax = "proto3"; import "leadkey/v1/options.proto";
        option (leadkey.v1.table) = { name: "app" partition_key: "PK" ttl_attribute: "ttl" };
        message Doc { option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#DOC#{id}" } }; string id = 1; }
        service Docs { rpc Get(Doc) returns (Doc) { option (leadkey.v1.pattern) = { get: { entity: "Doc" } }; } }"#;
    let deployment = Setup::new(Backend::Engine).schema(bare).seed("app", items).deploy();
    deployment.write("schema.proto", schema);
    deployment.run(&["table", "apply"]).ok();
    let mut sidecar = leadkey_tests::Sidecar::start(deployment).await;
    sidecar.kill();
    sidecar.restart().await;
    assert_eq!(found(&sidecar.user("acme", "ann"), "Dot", json!({"vector": along(1.0)})).await, ["fits"]);
}

#[tokio::test]
async fn a_removed_number_is_found_as_zero() {
    let (_sidecar, ann) = super::serve(leadkey_tests::Backend::Engine, "search").await;
    create(&ann, "a", 1.0, json!({"folder": "f", "year": 2020})).await;
    ann.call("Undate", json!({"id": "a"})).await.ok();
    assert_eq!(found(&ann, "Cosine", json!({"folder": "f", "embedding": along(1.0), "year": 0})).await, ["a"]);
}

#[tokio::test]
async fn the_example_finds_articles() {
    for backend in BACKENDS {
        let (_sidecar, ann) = start(Setup::new(backend).schema_file("examples/search/search.proto")).await;
        for (slug, embedding) in [("refunds", [1, 0, 0]), ("shipping", [0, 1, 0])] {
            ann.call("PutArticle", json!({"slug": slug, "language": "en", "embedding": embedding})).await.ok();
        }
        ann.call("DeleteArticle", json!({"slug": "refunds"})).await.ok();
        let reply = ann.call("FindArticles", json!({"embedding": [1, 0, 0], "language": "en"})).await.ok();
        assert_eq!(reply, json!({"matches": [{"article": {"slug": "shipping", "language": "en"}, "score": 1.0}]}));
    }
}
