//! Transactions.

use super::*;

on_each_store! {
    async fn a_transaction_applies_each_kind_of_write_across_tables(backend) {
        let db = Db::start(backend).await;
        db.admin.create_table(&plain_table("others", schema(&[("id", Kind::N)], &[]))).await.unwrap();
        db.put_all(TABLE, &[thing("gone", [])]).await;
        let other = ItemKey { table: "others".into(), key: Item::from_iter([("id", 1.into())]) };
        let writes = [
            Write { target: other.clone(), change: Change::Put(other.key.clone()), condition: None },
            increment("a"),
            write("gone", Change::Delete),
            only_if(write("absent", Change::Check), is_new()),
        ];
        db.transact(writes.into(), "token").await.unwrap();
        let read = db.transact_get(&[key("gone"), other.clone(), key("absent"), key("a")]).await.unwrap().value;
        assert_eq!(read, [None, Some(other.key), None, Some(thing("a", [("count", 1.into())]))]);
    }

    async fn a_cancelled_transaction_applies_nothing_and_names_every_failed_condition(backend) {
        let db = Db::start(backend).await;
        let held = thing("held", [("count", 1.into())]);
        db.put_all(TABLE, std::slice::from_ref(&held)).await;
        let must_exist = only_if(write("absent", Change::Check), Condition::Exists(Path::new("pk")));
        let writes = [increment("a"), only_if(increment("held"), is_new()), put(thing("b", [])), must_exist];
        let failure = db.transact(writes.into(), "token").await.unwrap_err();
        assert_eq!(failure, Error::ConditionFailed(vec![(1, Some(held.clone())), (3, None)]));
        assert_eq!(db.all_pages(partition()).await, [held]);
    }

    async fn a_repeated_token_applies_once(backend) {
        let db = Db::start(backend).await;
        let wide = thing("b", [("x", 1.into()), ("y", 2.into()), ("z", 3.into())]);
        let writes: Arc<[Write]> = [increment("a"), only_if(put(wide), is_new())].into();
        db.transact(writes.clone(), "token").await.unwrap();
        if db.unless(Backend::Moto, "it ignores tokens") {
            db.transact(writes, "token").await.unwrap();
            assert_invalid(db.transact([increment("a")].into(), "token").await);
        }
        assert_eq!(db.stored("a").await, Some(thing("a", [("count", 1.into())])));
    }

    async fn a_transaction_that_breaks_a_rule_is_invalid_and_applies_nothing(backend) {
        let db = Db::start(backend).await;
        let held = thing("text", [("count", "not a number".into())]);
        db.put_all(TABLE, std::slice::from_ref(&held)).await;
        assert_invalid(db.transact([increment("a"), write("a", Change::Delete)].into(), "twice").await);
        assert_invalid(db.transact((0..101).map(|number| increment(&number.to_string())).collect(), "many").await);
        assert_invalid(db.transact([increment("a"), write("b", Change::Check)].into(), "no condition").await);
        assert_invalid(db.transact([increment("a"), increment("text")].into(), "type").await);
        assert_eq!(db.all_pages(partition()).await, [held]);
    }
}
