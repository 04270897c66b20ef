//! Pages, their tokens, and the cap on what one call reads.

use leadkey_tests::{Backend, Caller, Fault, Gate, on_each_backend};
use serde_json::{Value, json};

use super::reads::{put_rows, rows};
use super::{assert_blames, column, listed, serve};

/// Follows a list to its end, with a size for each page drawn from `random`.
async fn at_random_sizes(caller: &Caller, method: &str, mut request: Value, random: &mut fastrand::Rng) -> Vec<Value> {
    let mut items = Vec::new();
    for _ in 0..200 {
        let size = 1 << random.usize(..4);
        request["page_size"] = size.into();
        let page = caller.call(method, request.clone()).await.ok();
        let found = page["items"].as_array().cloned().unwrap_or_default();
        assert!(found.len() <= size, "{method} gave {} of {size}", found.len());
        items.extend(found);
        let Some(token) = page.get("next_page_token") else { return items };
        request["page_token"] = token.clone();
    }
    panic!("{method} never gave its last page");
}

on_each_backend! {
    async fn paging_at_any_size_returns_each_item_exactly_once_and_in_order(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        let (rows, mut random) = (rows(30, 1), fastrand::Rng::with_seed(1));
        put_rows(&ann, &rows).await;
        let lists = [
            ("ListRows", "id", false),
            ("ListRowsNow", "id", true),
            ("ListByRank", "rank", false),
            ("ListByRandomShard", "rank", true),
            ("ScanRows", "unordered", false),
        ];
        for (method, order, descending) in lists {
            for colour in [None, Some("red"), Some("grey"), Some("none")] {
                let mut items = at_random_sizes(&ann, method, json!({"colour": colour}), &mut random).await;
                if descending {
                    items.reverse();
                }
                assert!(
                    items.is_sorted_by_key(|item| (item[order].as_i64(), item[order].as_str())),
                    "{method}: {items:?}"
                );
                items.sort_by_key(|item| item["id"].to_string());
                let expected = rows.iter().filter(|row| colour.is_none_or(|colour| row["colour"] == colour));
                assert_eq!(items, Vec::from_iter(expected.cloned()), "{method} of {colour:?}");
            }
        }
    }

    async fn a_filtered_page_is_filled_and_the_next_resumes_after_its_last_item(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        put_rows(&ann, &rows(50, 1)).await;
        for method in ["ListRows", "ListByRank"] {
            let pages = ann.pages(method, json!({"colour": "red", "page_size": 3}), "items").await;
            assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [3, 3, 1], "{method}");
        }
    }

    async fn limit_is_the_default_and_the_largest_page(backend) {
        let (_sidecar, ann) = serve(backend, "reads").await;
        let rows = rows(101, 1);
        put_rows(&ann, &rows[..3]).await;
        assert_eq!(listed(&ann, "ListWithoutPages", json!({}), "id").await.len(), 3);
        put_rows(&ann, &rows).await;
        let length = async |method, size| {
            let page = ann.call(method, json!({"page_size": size})).await.ok();
            assert!(page["next_page_token"].is_string());
            page["items"].as_array().unwrap().len()
        };
        assert_eq!(
            [length("ListThree", 0).await, length("ListThree", 50).await, length("ListThree", 2).await],
            [3, 3, 2]
        );
        assert_eq!([length("ListRows", 0).await, length("ListRows", i32::MAX).await], [100, 100]);
        assert_blames(&ann.call("ListRows", json!({"page_size": -1})).await, "page_size");
    }

    async fn a_token_serves_only_its_own_tenant_method_and_arguments(backend) {
        let (sidecar, ann) = serve(backend, "reads").await;
        put_rows(&ann, &rows(3, 1)).await;
        let first = ann.call("ListRows", json!({"colour": "grey", "page_size": 1})).await.ok();
        let token = first["next_page_token"].as_str().unwrap();
        let request = |colour, token: &str| json!({"colour": colour, "page_token": token});
        sidecar.user("globex", "ann").call("ListRows", request("grey", token)).await.refused("BAD_PAGE_TOKEN");
        ann.call("ListCapped", request("grey", token)).await.refused("BAD_PAGE_TOKEN");
        ann.call("ListRows", request("red", token)).await.refused("BAD_PAGE_TOKEN");
        for damaged in ["{}", &token[1..], &token[..token.len() / 2]] {
            ann.call("ListRows", request("grey", damaged)).await.refused("BAD_PAGE_TOKEN");
        }
        assert_eq!(listed(&ann, "ListRows", request("grey", token), "id").await, ["001", "002"]);
    }
}

#[tokio::test]
async fn a_token_survives_another_replica_a_restart_and_a_new_secret() {
    let (mut sidecar, ann) = serve(Backend::Dynoxide, "reads").await;
    put_rows(&ann, &rows(3, 1)).await;
    let first = ann.call("ListRows", json!({"page_size": 1})).await.ok();
    let next = json!({"page_token": first["next_page_token"]});
    let replica = sidecar.another().await;
    assert_eq!(listed(&replica.user("acme", "ann"), "ListRows", next.clone(), "id").await, ["001", "002"]);

    sidecar.write("next-secret", "another secret for tests, of more than thirty-two bytes");
    sidecar.reconfigure("[auth]\nsecret_file = 'next-secret'\nother_secret_files = ['secret']");
    sidecar.restart().await;
    assert_eq!(listed(&ann, "ListRows", next, "id").await, ["001", "002"]);
}

#[tokio::test]
async fn a_list_that_reaches_its_cap_returns_what_it_has_and_a_token() {
    let (_sidecar, ann) = serve(Backend::Engine, "reads").await;
    // Reading them all costs 150 units, and each of these methods may spend 4.
    let rows = rows(300, 4000);
    put_rows(&ann, &rows).await;
    let red = column(&Vec::from_iter(rows.iter().filter(|row| row["colour"] == "red").cloned()), "id");
    for method in ["ListCapped", "ListByRankCapped", "ScanRows"] {
        let first = ann.call(method, json!({"colour": "none", "page_size": 100})).await;
        assert!(first.read_units() <= 20.0 && first.ok()["next_page_token"].is_string(), "{method}: {first:?}");
        let mut items = ann.pages(method, json!({"colour": "red"}), "items").await.concat();
        assert!(method != "ListByRankCapped" || items.is_sorted_by_key(|item| item["rank"].as_i64()));
        items.sort_by_key(|item| item["id"].to_string());
        assert_eq!(column(&items, "id"), red, "{method}");
    }
}

#[tokio::test]
async fn shards_are_read_at_once_and_one_that_fails_is_never_left_out() {
    let (sidecar, ann) = serve(Backend::Proxied, "reads").await;
    put_rows(&ann, &rows(12, 1)).await;
    let (proxy, gate) = (sidecar.proxy(), Gate::closed());
    proxy.next(4, "Query", Fault::HoldRequest(gate.clone()));
    let all_arrive = async {
        leadkey_tests::eventually("four queries", async || (proxy.count("Query") == 4).then_some(())).await;
        gate.open().await;
    };
    assert_eq!(tokio::join!(listed(&ann, "ListByRank", json!({}), "id"), all_arrive).0.len(), 12);

    proxy.decide(|request| request.body.to_string().contains("T#acme#2").then_some(Fault::ServerError));
    ann.call("ListByRank", json!({})).await.refused("BACKEND_UNAVAILABLE");
}
