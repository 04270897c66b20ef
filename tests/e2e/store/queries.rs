//! Queries and scans.

use serde_json::json;

use super::*;

fn sort_keys(items: &[Item]) -> String {
    items.iter().map(|item| item.get("sk").unwrap().as_text().unwrap()).collect()
}

fn range(attribute: &str, from: Option<Value>, to: Option<Value>) -> Option<SortRange> {
    Some(SortRange { attribute: attribute.into(), from, to })
}

fn group(name: &str) -> Query {
    Query { index: Some("by_group".into()), equal: Item::from_iter([("group", name.into())]), ..partition() }
}

on_each_store! {
    async fn a_range_includes_both_ends_at_any_page_size(backend) {
        let db = Db::start(backend).await;
        let neighbour = Item::from_iter([("pk", "pp".into()), ("sk", "c".into())]);
        db.put_all(TABLE, &["a", "b", "c", "d", "e"].map(|sort| thing(sort, []))).await;
        db.put_all(TABLE, &[neighbour]).await;
        let cases = [
            (Some("b"), Some("d"), "bcd"),
            (Some("bb"), None, "cde"),
            (None, Some("b"), "ab"),
            (Some("c"), Some("c"), "c"),
            (Some(""), None, "abcde"),
            (Some("x"), None, ""),
        ];
        for (from, to, expected) in cases {
            for limit in [1, 2, 100] {
                let query = Query { range: range("sk", from.map(Value::from), to.map(Value::from)), limit, ..partition() };
                assert_eq!(sort_keys(&db.all_pages(query.clone()).await), expected, "{query:?}");
                let backwards = db.all_pages(Query { descending: true, ..query }).await;
                assert_eq!(sort_keys(&backwards), String::from_iter(expected.chars().rev()));
            }
        }
    }

    async fn keys_sort_by_number_and_by_bytes(backend) {
        let db = Db::empty(backend);
        let orders = [
            (Kind::N, vec!["-100", "-9.5", "-0.01", "0", "0.001", "2", "10", "10.5", "1e30"]),
            (Kind::S, vec!["A", "Z", "a", "a#", "aa", "é", "\u{ff5e}", "\u{1f980}"]),
            (Kind::B, vec!["AA==", "AAA=", "AAE=", "fw==", "gA==", "/w=="]),
        ];
        for (kind, ascending) in orders {
            let table = format!("sorted_{kind}");
            db.admin.create_table(&plain_table(&table, schema(&[("pk", Kind::S)], &[("sk", kind)]))).await.unwrap();
            let item = |text| Item::from_iter([("pk", "p".into()), ("sk", value(json!({kind.name(): text})))]);
            let items = Vec::from_iter(ascending.iter().map(item));
            db.put_all(&table, &Vec::from_iter(items.iter().rev().cloned())).await;
            assert_eq!(db.all_pages(Query { table: table.into(), limit: 4, ..partition() }).await, items);
        }
    }

    async fn a_page_resumes_after_an_item_that_is_gone(backend) {
        let db = Db::start(backend).await;
        db.put_all(TABLE, &[thing("a", []), thing("c", [])]).await;
        assert_eq!(sort_keys(&db.all_pages(Query { after: Some(thing("b", [])), ..partition() }).await), "c");
    }

    async fn a_page_ends_at_a_megabyte(backend) {
        let db = Db::start(backend).await;
        db.put_all(TABLE, &["a", "b", "c", "d", "e"].map(|sort| thing(sort, [("body", text_of(300_000))]))).await;
        let page = db.query(&partition()).await.unwrap().value;
        assert!(matches!(page.items.len(), 3 | 4) && page.last.is_some(), "{} items", page.items.len());
        assert_eq!(sort_keys(&db.all_pages(partition()).await), "abcde");
    }

    async fn an_index_follows_its_items(backend) {
        let db = Db::start(backend).await;
        let member = |sort, rank: i64| thing(sort, [("group", "g".into()), ("rank", rank.into())]);
        let unranked = thing("x", [("group", "g".into())]);
        db.put_all(TABLE, &[member("a", 10), member("b", 9), member("c", 11), member("d", 12), unranked]).await;
        assert_eq!(sort_keys(&db.all_pages(group("g")).await), "bacd");
        db.change(write("b", set("rank", 20.into()))).await.unwrap();
        db.change(write("c", Change::Update(vec![Action::Remove(Path::new("group"))]))).await.unwrap();
        db.change(write("d", Change::Delete)).await.unwrap();
        assert_eq!(db.all_pages(group("g")).await, [member("a", 10), member("b", 20)]);
    }

    async fn items_with_one_index_key_are_each_paged_once(backend) {
        let db = Db::start(backend).await;
        let items = ["a", "b", "c", "d"].map(|sort| thing(sort, [("group", "g".into()), ("rank", 1.into())]));
        db.put_all(TABLE, &items).await;
        let first = db.query(&Query { limit: 1, ..group("g") }).await.unwrap().value;
        assert_eq!(first.last.as_ref(), first.items.first());
        let mut seen = Vec::from_iter(sort_keys(&db.all_pages(Query { limit: 1, ..group("g") }).await).chars());
        seen.sort();
        assert_eq!(seen, ['a', 'b', 'c', 'd']);
    }

    async fn a_local_index_gives_only_what_it_projects(backend) {
        let db = Db::start(backend).await;
        db.put_all(TABLE, &[thing("a", [("label", "l".into()), ("note", "n".into()), ("other", 1.into())])]).await;
        let found = db.all_pages(Query { index: Some("by_label".into()), consistent: true, ..partition() }).await;
        assert_eq!(found, [thing("a", [("label", "l".into()), ("note", "n".into())])]);
    }

    async fn an_index_key_may_have_several_attributes(backend) {
        let db = Db::empty(backend);
        let (text, number) = (Kind::S, Kind::N);
        let keys_only = Projection::Include(vec![]);
        let wide = index("wide", &[("z", text), ("y", number)], &[("x", text), ("w", number)], false, keys_only);
        db.admin.create_table(&TableDefinition { indexes: vec![wide], ..things() }).await.unwrap();
        let item = |sort, y: i64, x: &str, w: i64| thing(sort, [("z", "z".into()), ("y", y.into()), ("x", x.into()), ("w", w.into())]);
        db.put_all(TABLE, &[item("a", 1, "m", 10), item("b", 1, "m", 9), item("c", 1, "l", 50), item("d", 2, "m", 9)]).await;
        let equal = Item::from_iter([("z", "z".into()), ("y", 1.into())]);
        let mut query = Query { index: Some("wide".into()), equal, limit: 1, ..partition() };
        assert_eq!(sort_keys(&db.all_pages(query.clone()).await), "cba");
        query.equal.insert("x", "m".into());
        query.range = range("w", Some(10.into()), None);
        assert_eq!(db.all_pages(query).await, [item("a", 1, "m", 10)]);
    }

    async fn a_query_that_the_key_cannot_serve_is_invalid(backend) {
        let db = Db::start(backend).await;
        assert_invalid(db.query(&Query { consistent: true, ..group("g") }).await);
        assert_invalid(db.query(&Query { equal: Item::from_iter([("sk", "a".into())]), ..partition() }).await);
        assert_invalid(db.query(&Query { range: range("other", Some("a".into()), None), ..partition() }).await);
        if db.unless(Backend::Moto, "it takes a range that ends before it starts") {
            assert_invalid(db.query(&Query { range: range("sk", Some("b".into()), Some("a".into())), ..partition() }).await);
        }
    }

    async fn the_segments_of_a_scan_cover_each_item_once(backend) {
        let db = Db::start(backend).await;
        let item = |number: usize| Item::from_iter([("pk", (number / 2).to_string().as_str().into()), ("sk", text_of(1 + number % 2))]);
        let items = Vec::from_iter((0..40).map(item));
        db.put_all(TABLE, &items).await;
        for segments in [1, 3] {
            let mut seen = Vec::new();
            for segment in 0..segments {
                let mut scan = Scan { table: TABLE.into(), index: None, segment, segments, consistent: true, limit: 7, after: None };
                loop {
                    let page = db.scan(&scan).await.unwrap().value;
                    seen.extend(page.items);
                    let Some(last) = page.last else { break };
                    scan.after = Some(last);
                }
            }
            assert_eq!(seen.len(), items.len());
            assert!(items.iter().all(|item| seen.contains(item)));
        }
    }
}
