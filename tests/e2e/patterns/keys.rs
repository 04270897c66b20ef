//! Formatting keys, reading them back, and the ranges that they serve.

use leadkey_tests::on_each_backend;
use serde_json::json;

use super::{assert_blames, call_each, listed, serve, serve_over, stored};

on_each_backend! {
    async fn values_that_hold_a_delimiter_never_overwrite_each_other(backend) {
        let (_sidecar, ann) = serve(backend, "keys").await;
        let (first, second) = (json!({"a": "x", "b": "y#z", "note": "1"}), json!({"a": "x#y", "b": "z", "note": "2"}));
        ann.call("PutPair", first.clone()).await.ok();
        assert_blames(&ann.call("PutPair", second.clone()).await, "`a`");
        assert_eq!(ann.call("GetPair", json!({"a": "x", "b": "y#z"})).await.ok(), first);
        assert_blames(&ann.call("GetPair", json!({"a": "x#y", "b": "z"})).await, "`a`");

        let titles = [first, second, json!({"a": "x%23y", "b": "z", "note": "3"})];
        call_each(&ann, "PutTitle", json!(titles)).await;
        for title in titles.iter().chain(&titles) {
            assert_eq!(&ann.call("GetTitle", json!({"a": title["a"], "b": title["b"]})).await.ok(), title);
        }
    }

    async fn a_key_that_is_empty_too_long_or_another_entitys_is_refused_by_field(backend) {
        let (mut sidecar, ann) = serve(backend, "keys").await;
        assert_blames(&ann.call("PutPair", json!({"a": "x"})).await, "`b`");
        assert_blames(&ann.call("PutPair", json!({"a": "x", "b": "y".repeat(1024)})).await, "`b`");
        assert_blames(&ann.call("PutPost", json!({"id": format!("1#COMMENT#{:020}", 1)})).await, "`id`");
        assert_blames(&ann.call("PutLegacy", json!({"padded": 10_000})).await, "`padded`");
        assert_blames(&ann.call("PutTick", json!({})).await, "`time`");
        assert!(sidecar.items("app").await.is_empty());
    }

    async fn any_leading_run_of_sort_fields_is_a_query_and_never_matches_a_longer_value(backend) {
        let (_sidecar, ann) = serve(backend, "keys").await;
        let places = [["1", "1", "1"], ["1", "1", "10"], ["1", "10", "a"], ["1", "2", "b"], ["10", "1", "c"]];
        let places = places.map(|[country, region, city]| json!({"country": country, "region": region, "city": city}));
        call_each(&ann, "PutPlace", json!(places)).await;
        let cities = async |method, request| listed(&ann, method, request, "city").await;
        assert_eq!(cities("ListPlaces", json!({})).await, ["1", "10", "a", "b", "c"]);
        assert_eq!(cities("ListPlaces", json!({"country": "1"})).await, ["1", "10", "a", "b"]);
        assert_eq!(cities("ListPlaces", json!({"country": "1", "region": "1"})).await, ["1", "10"]);
        assert_eq!(cities("ListPlaces", places[0].clone()).await, ["1"]);
        assert_eq!(cities("ListPlaces", json!({"region": "1"})).await, ["1", "10", "c"]);
        assert_eq!(cities("ListPlacesByPrefix", json!({"country": "1", "prefix": "1"})).await, ["1", "10", "a"]);
        assert_eq!(cities("ListPlacesByPrefix", json!({"country": "10"})).await, ["c"]);
        assert_eq!(cities("ListPlacesInRange", json!({"to": "1"})).await, ["1", "10", "a", "b"]);
        assert_eq!(cities("ListPlacesInRange", json!({"from": "10"})).await, ["c"]);
        assert_eq!(cities("ListPlacesInRange", json!({"from": "2", "to": "1"})).await, [""; 0]);
    }

    async fn a_tenant_never_reaches_one_whose_id_starts_the_same_way(backend) {
        let (sidecar, _) = serve(backend, "keys").await;
        let [short, long, dashed] = ["t1", "t10", "t1-eu"].map(|tenant| sidecar.user(tenant, "ann"));
        long.call("PutPost", json!({"id": "theirs"})).await.ok();
        assert_eq!(listed(&short, "ListPosts", json!({}), "id").await, [""; 0]);

        // Both would have the key `t1-eu-x`.
        short.call("PutFlat", json!({"name": "eu-x", "note": "mine"})).await.ok();
        assert_blames(&dashed.call("GetFlat", json!({"name": "x"})).await, "tenant");
        assert_blames(&dashed.call("PutFlat", json!({"name": "x"})).await, "tenant");
        assert_eq!(short.call("GetFlat", json!({"name": "eu-x"})).await.ok()["note"], "mine");
    }

    async fn case_is_kept_unless_the_template_folds_it(backend) {
        let (mut sidecar, ann) = serve(backend, "keys").await;
        call_each(&ann, "PutPost", json!([{"id": "aB+/"}, {"id": "Ab+/"}, {"id": " é"}, {"id": " e\u{301}"}])).await;
        assert_eq!(listed(&ann, "ListPosts", json!({}), "id").await, [" e\u{301}", " é", "Ab+/", "aB+/"]);

        ann.call("PutLogin", json!({"email": "Ann@Example.com"})).await.ok();
        assert_eq!(ann.call("GetLogin", json!({"email": "ANN@example.COM"})).await.ok()["email"], "Ann@Example.com");
        assert_eq!(stored(&mut sidecar, "LOGIN#ann@example.com").await["email"]["S"], "Ann@Example.com");
    }

    async fn numbers_in_text_keys_sort_by_value_in_both_directions(backend) {
        let (_sidecar, ann) = serve(backend, "keys").await;
        let mut points = [i64::MIN, -10, -2, 2, 10, i64::MAX].map(|points| points.to_string());
        for method in ["PutScore", "PutRank"] {
            call_each(&ann, method, points.iter().map(|points| json!({"points": points})).collect()).await;
        }
        assert_eq!(listed(&ann, "ListScores", json!({}), "points").await, points);
        assert_eq!(listed(&ann, "ListScores", json!({"above": -10, "below": 10}), "points").await, ["-2", "2"]);
        assert_eq!(listed(&ann, "ListScores", json!({"below": 0}), "points").await, points[..3]);
        points.reverse();
        assert_eq!(listed(&ann, "ListRanks", json!({"from": -2}), "points").await, points[..4]);
    }

    async fn existing_layouts_are_written_as_they_are_spelt(backend) {
        let (mut sidecar, ann) = serve(backend, "keys").await;
        let items = json!([{"plain": -7}, {"padded": 42, "plain": 100, "note": "n"}]);
        call_each(&ann, "PutLegacy", items.clone()).await;
        assert_eq!(ann.call("ListLegacy", json!({})).await.ok()["items"], items);
        assert_eq!(
            stored(&mut sidecar, "OLD#0000#-7#").await,
            json!({"PK": {"S": "T#acme"}, "SK": {"S": "OLD#0000#-7#"}})
        );
        stored(&mut sidecar, "OLD#0042#100#n").await;
    }

    async fn a_time_on_the_second_sorts_before_the_rest_of_it_and_a_day_includes_its_end(backend) {
        let (_sidecar, ann) = serve(backend, "keys").await;
        let times = ["01T10:00:00Z", "01T10:00:00.500Z", "01T10:00:01Z", "01T23:59:59.999999Z", "02T00:00:00Z"];
        let times = times.map(|time| format!("2030-01-{time}"));
        call_each(&ann, "PutTick", times.iter().rev().map(|time| json!({"time": time})).collect()).await;
        assert_eq!(listed(&ann, "ListTicks", json!({}), "time").await, times);
        let range = json!({"after": times[0], "day": {"year": 2030, "month": 1, "day": 1}});
        assert_eq!(listed(&ann, "ListTicks", range, "time").await, times[1..4]);
    }

    async fn an_open_range_stays_inside_its_entity(backend) {
        let (sidecar, ann) = serve(backend, "keys").await;
        call_each(&ann, "PutPost", json!([{"id": "1"}, {"id": "2"}, {"id": "3"}])).await;
        call_each(&ann, "PutComment", json!([{"id": "1", "number": 1}, {"id": "2", "number": 1}])).await;
        call_each(&ann, "PutScore", json!([{"points": 1}, {"points": 2}, {"points": 3}])).await;
        assert_eq!(listed(&ann, "ListPosts", json!({"after": "1", "page_size": 1}), "id").await, ["2", "3"]);
        assert!(sidecar.metric("leadkey_skipped_items_total", &[]).await >= 2.0);
    }

    async fn number_and_binary_keys_are_stored_with_their_own_types(backend) {
        let (mut sidecar, ann) = serve(backend, "keys").await;
        let digests = ["AAE=", "AP8=", "AQ==", "/w=="];
        call_each(&ann, "PutReading", digests.iter().map(|digest| json!({"device": -5, "digest": digest})).collect())
            .await;
        assert_eq!(listed(&ann, "ListReadings", json!({"device": -5, "page_size": 1}), "digest").await, digests);
        assert_eq!(listed(&ann, "ListReadings", json!({"device": -5, "prefix": "AA=="}), "digest").await, digests[..2]);
        let key = json!({"device": -5, "digest": "/w=="});
        assert_eq!(ann.call("GetReading", key.clone()).await.ok()["tenant"], "acme");
        sidecar.user("globex", "bob").call("GetReading", key).await.refused("NOT_FOUND");
        let item = json!({"device": {"N": "-5"}, "digest": {"B": "/w=="}, "tenant": {"S": "acme"}});
        assert!(sidecar.items("readings").await.contains(&item));
    }

    async fn the_key_stands_in_for_an_absent_attribute_and_one_that_cannot_be_read_is_named(backend) {
        let post = |id: &str| json!({"PK": {"S": "T#acme"}, "SK": {"S": format!("POST#{id}")}});
        let (mut renamed, mut damaged) = (post("b"), post("a"));
        renamed["id"] = json!({"S": "B"});
        damaged["likes"] = json!({"S": "many"});
        let (_sidecar, ann) = serve_over(backend, "keys", json!([damaged, renamed, post("c")])).await;
        ann.call("GetPost", json!({"id": "b"})).await.refused("NOT_FOUND");
        assert_eq!(ann.call("GetPost", json!({"id": "c"})).await.ok()["id"], "c");
        for reply in [ann.call("GetPost", json!({"id": "a"})).await, ann.call("ListPosts", json!({})).await] {
            assert_eq!(reply.refused("BAD_STORED_ITEM").saying("likes").code, "DATA_LOSS");
        }
    }
}
