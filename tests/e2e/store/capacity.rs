//! Capacity units. moto reports constants, so it is only held to charging something.

use super::*;

impl Db {
    /// Each charge is an index, or "" for the table, with its read and write units.
    #[track_caller]
    fn assert_cost<T>(&self, outcome: Result<Metered<T>>, expected: &[(&str, f64, f64)]) {
        let capacity = outcome.unwrap_or_else(|error| panic!("{error}")).capacity;
        assert!(capacity.read_units() + capacity.write_units() > 0.0);
        assert!(capacity.charges().iter().all(|charge| charge.table == TABLE));
        if self.unless(Backend::Moto, "it reports constants") {
            let charges = capacity.charges().iter();
            let mut found =
                Vec::from_iter(charges.map(|c| (c.index.as_deref().unwrap_or(""), c.read_units, c.write_units)));
            found.sort_by_key(|charge| charge.0);
            assert_eq!(found, expected);
        }
    }
}

fn indexed(sort: &str, bytes: usize) -> Item {
    thing(sort, [("group", "g".into()), ("rank", 1.into()), ("body", text_of(bytes))])
}

on_each_store! {
    async fn reads_are_billed_by_four_kilobytes(backend) {
        let db = Db::start(backend).await;
        db.put_all(TABLE, &[indexed("a", 5000), indexed("b", 5000)]).await;
        db.assert_cost(db.get(&key("a"), true).await, &[("", 2.0, 0.0)]);
        db.assert_cost(db.get(&key("a"), false).await, &[("", 1.0, 0.0)]);
        db.assert_cost(db.get(&key("absent"), false).await, &[("", 0.5, 0.0)]);
        db.assert_cost(db.batch_get(TABLE, &[thing("a", []), thing("b", [])], true).await, &[("", 4.0, 0.0)]);
        db.assert_cost(db.query(&Query { consistent: true, ..partition() }).await, &[("", 3.0, 0.0)]);
        let equal = Item::from_iter([("group", "g".into())]);
        let on_index = Query { index: Some("by_group".into()), equal, ..partition() };
        db.assert_cost(db.query(&on_index).await, &[("by_group", 1.5, 0.0)]);
        db.assert_cost(db.transact_get(&[key("a"), key("absent")]).await, &[("", 6.0, 0.0)]);
    }

    async fn writes_are_billed_by_the_kilobyte_on_the_table_and_each_index(backend) {
        let db = Db::start(backend).await;
        db.assert_cost(db.change(put(indexed("a", 2500))).await, &[("", 0.0, 3.0), ("by_group", 0.0, 3.0)]);
        db.assert_cost(db.change(write("a", set("rank", 2.into()))).await, &[("", 0.0, 3.0), ("by_group", 0.0, 6.0)]);
        db.assert_cost(db.change(put(thing("a", []))).await, &[("", 0.0, 3.0), ("by_group", 0.0, 3.0)]);
        db.assert_cost(db.change(write("absent", Change::Delete)).await, &[("", 0.0, 1.0)]);
        db.assert_cost(db.batch_put(TABLE, &[thing("b", []), thing("c", [])]).await, &[("", 0.0, 2.0)]);
    }

    async fn a_transaction_doubles_the_table_units_and_its_repeat_bills_reads(backend) {
        let db = Db::start(backend).await;
        let writes: Arc<[Write]> = [put(indexed("a", 2500)), increment("b")].into();
        db.assert_cost(db.transact(writes.clone(), "token").await, &[("", 0.0, 8.0), ("by_group", 0.0, 3.0)]);
        db.assert_cost(db.transact(writes, "token").await, &[("", 4.0, 0.0)]);
    }
}
