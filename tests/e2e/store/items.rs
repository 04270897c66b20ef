//! Reading and writing single items and batches.

use serde_json::json;

use super::*;

on_each_store! {
    async fn every_type_reads_back_exactly(backend) {
        let db = Db::start(backend).await;
        let item = thing("a", [
            ("text", "\u{0}é\u{1f980}\"\\".into()),
            ("empty", "".into()),
            ("exact", value(json!({"N": "-1234567890123456789.0123456789012345678"}))),
            ("tiny", value(json!({"N": "1e-130"}))),
            ("huge", value(json!({"N": "9e125"}))),
            ("bytes", value(json!({"B": "AP8A"}))),
            ("flag", Value::Bool(false)),
            ("nothing", Value::Null),
            ("a.b #c", value(json!({"M": {"list": {"L": [{"N": "1"}, {"M": {}}, {"L": []}]}}}))),
            ("texts", value(json!({"SS": ["b", "a"]}))),
            ("numbers", value(json!({"NS": ["10", "2.5"]}))),
            ("blobs", value(json!({"BS": ["AA==", "AQ=="]}))),
        ]);
        assert_eq!(db.change(put(item.clone())).await.unwrap().value, None);
        assert_eq!(db.stored("a").await, Some(item));
        assert_eq!(db.stored("b").await, None);
    }

    async fn keys_that_join_to_the_same_text_stay_apart(backend) {
        let db = Db::start(backend).await;
        let keys = [("a#b", "c"), ("a", "b#c"), ("a\0", "b"), ("a", "\0b")];
        let items = keys.map(|(pk, sk)| Item::from_iter([("pk", pk.into()), ("sk", sk.into())]));
        for item in &items {
            db.change(only_if(put(item.clone()), is_new())).await.unwrap();
        }
        assert_eq!(db.batch_get(TABLE, &items, true).await.unwrap().value.items.len(), keys.len());
    }

    async fn a_put_replaces_the_whole_item_and_a_delete_returns_it(backend) {
        let db = Db::start(backend).await;
        let second = thing("a", [("new", 2.into())]);
        db.change(put(thing("a", [("old", 1.into())]))).await.unwrap();
        assert_eq!(db.change(put(second.clone())).await.unwrap().value, None);
        assert_eq!(db.change(write("a", Change::Delete)).await.unwrap().value, Some(second));
        assert_eq!(db.change(write("a", Change::Delete)).await.unwrap().value, None);
        assert_eq!(db.stored("a").await, None);
    }

    async fn an_update_creates_the_item_and_returns_it(backend) {
        let db = Db::start(backend).await;
        assert_eq!(db.change(increment("a")).await.unwrap().value, Some(thing("a", [("count", 1.into())])));
    }

    async fn every_clause_of_an_update_applies(backend) {
        let db = Db::start(backend).await;
        let numbers = |list: &[i64]| Value::L(list.iter().map(|&number| number.into()).collect());
        let before = thing("a", [
            ("size", value(json!({"N": "0.1"}))),
            ("list", numbers(&[1])),
            ("map", value(json!({"M": {"a.b": {"N": "1"}, "gone": {"N": "2"}}}))),
            ("tags", value(json!({"SS": ["a"]}))),
            ("last", value(json!({"SS": ["only"]}))),
            ("unknown", "kept".into()),
        ]);
        db.change(put(before)).await.unwrap();
        let (path, literal) = (Path::new, |value| Box::new(Term::Value(value)));
        let or = |name, value| Box::new(Term::IfMissing(Path::new(name), literal(value)));
        let actions = vec![
            Action::Set(path("size"), Term::Plus(Box::new(Term::Path(path("size"))), literal(value(json!({"N": "0.2"}))))),
            Action::Set(path("debt"), Term::Minus(or("debt", 0.into()), literal(5.into()))),
            Action::Set(path("list"), Term::Append(or("list", numbers(&[])), literal(numbers(&[2])))),
            Action::Set(path("map").join(Segment::Name("a.b".into())), Term::Value(Value::Null)),
            Action::Remove(path("map").join(Segment::Name("gone".into()))),
            Action::Remove(path("never there")),
            Action::Add(path("tags"), value(json!({"SS": ["a", "b"]}))),
            Action::Delete(path("last"), value(json!({"SS": ["only"]}))),
        ];
        let after = thing("a", [
            ("size", value(json!({"N": "0.3"}))),
            ("debt", (-5).into()),
            ("list", numbers(&[1, 2])),
            ("map", value(json!({"M": {"a.b": {"NULL": true}}}))),
            ("tags", value(json!({"SS": ["a", "b"]}))),
            ("unknown", "kept".into()),
        ]);
        assert_eq!(db.change(write("a", Change::Update(actions))).await.unwrap().value.as_ref(), Some(&after));
        assert_eq!(db.stored("a").await, Some(after));
    }

    async fn the_clauses_of_an_update_read_the_item_as_it_was(backend) {
        let db = Db::start(backend).await;
        db.change(put(thing("a", [("x", 1.into()), ("y", 2.into())]))).await.unwrap();
        let copy = |to, from| Action::Set(Path::new(to), Term::Path(Path::new(from)));
        let swapped = db.change(write("a", Change::Update(vec![copy("x", "y"), copy("y", "x")]))).await.unwrap().value;
        assert_eq!(swapped, Some(thing("a", [("x", 2.into()), ("y", 1.into())])));
    }

    async fn a_write_that_breaks_a_rule_is_invalid_and_changes_nothing(backend) {
        let db = Db::start(backend).await;
        let held = thing("a", [("count", "not a number".into())]);
        db.change(put(held.clone())).await.unwrap();
        let no_parent = Path::new("absent").join(Segment::Name("child".into()));
        let twice = vec![Action::Remove(Path::new("count")), Action::Add(Path::new("count"), 1.into())];
        let refused = [
            put(thing("", [])),
            put(thing(&"k".repeat(1025), [])),
            put(thing("a", [("big", text_of(limits::ITEM_BYTES))])),
            put(thing("a", [("set", Value::Ss(Default::default()))])),
            increment("a"),
            write("a", set("sk", "b".into())),
            write("a", Change::Update(twice)),
            write("a", Change::Update(vec![Action::Set(no_parent, Term::Value(1.into()))])),
            only_if(write("a", Change::Check), is_new()),
        ];
        for write in refused {
            assert_invalid(db.change(write).await);
        }
        if db.unless(Backend::Moto, "it does not check the types of index keys") {
            assert_invalid(db.change(put(thing("a", [("group", "g".into()), ("rank", "text".into())]))).await);
        }
        assert_eq!(db.stored("a").await, Some(held));
    }

    async fn a_missing_table_is_named(backend) {
        let db = Db::empty(backend);
        let missing = Error::NoSuchTable(TABLE.into());
        assert_eq!(db.get(&key("a"), true).await.unwrap_err(), missing);
        assert_eq!(db.query(&partition()).await.unwrap_err(), missing);
        assert_eq!(db.change(increment("a")).await.unwrap_err(), missing);
        assert_eq!(db.batch_put(TABLE, &[thing("a", [])]).await.unwrap_err(), missing);
    }

    async fn a_batch_gives_the_items_that_exist(backend) {
        let db = Db::start(backend).await;
        let keys = Vec::from_iter((0..100).map(|number| thing(&format!("{number:03}"), [])));
        db.put_all(TABLE, &keys[..30]).await;
        let mut batch = db.batch_get(TABLE, &keys, true).await.unwrap().value;
        batch.items.sort_by_key(|item| format!("{item:?}"));
        assert_eq!(batch, Batch { items: keys[..30].to_vec(), unprocessed: vec![] });
    }

    async fn a_batch_too_large_or_with_a_key_twice_is_invalid(backend) {
        let db = Db::start(backend).await;
        let keys = Vec::from_iter((0..101).map(|number| thing(&number.to_string(), [])));
        let twice = [thing("a", []), thing("a", [])];
        assert_invalid(db.batch_get(TABLE, &keys, true).await);
        assert_invalid(db.batch_get(TABLE, &twice, true).await);
        if db.unless(Backend::Moto, "it takes any batch of writes") {
            assert_invalid(db.batch_put(TABLE, &keys[..26]).await);
            assert_invalid(db.batch_put(TABLE, &twice).await);
        }
    }
}
