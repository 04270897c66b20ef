//! Adding an index to a table that is in use, and the sizes of partitions and collections.

use std::cell::Cell;
use std::sync::Arc;

use leadkey_engine::{Settings, Simulation};
use leadkey_store::{Error, IndexDefinition, Store, TableAdmin, TableDefinition};

use super::fixture::*;

async fn unindexed(items: i64) -> Fixture {
    let fixture = Fixture::with(Settings::default(), &TableDefinition { indexes: vec![], ..definition() }).await;
    fixture
        .put_all((0..items).map(|n| item(&format!("p{n}"), 0, [("tag", "old".into()), ("body", noise(4000))])))
        .await;
    fixture
}

#[tokio::test]
async fn an_index_added_under_writes_agrees_with_its_table() {
    let mut fixture = unindexed(600).await;
    fixture.put(item("mistyped", 0, [("tag", 7.into())])).await;
    let building = Cell::new(true);
    let build = async {
        fixture.add_index(TABLE, &by_tag()).await.unwrap();
        building.set(false);
    };
    let writer = async |seed| {
        let (mut random, mut writes) = (fastrand::Rng::with_seed(seed), 0);
        while building.get() {
            let pk = format!("p{}", random.u32(0..900));
            match random.u8(0..3) {
                0 => fixture.delete(&pk, 0).await,
                1 => fixture.put(item(&pk, 0, [])).await,
                _ => fixture.put(item(&pk, 0, [("tag", format!("t{}", random.u8(0..5)).as_str().into())])).await,
            }
            writes += 1;
        }
        writes
    };
    let ((), writes) = tokio::join!(build, futures_util::future::join_all((0..16).map(writer)));
    assert!(writes.iter().sum::<u32>() > 32, "{writes:?}");
    assert_index_agrees(&fixture).await;
    fixture.reopen();
    assert_index_agrees(&fixture).await;
}

#[tokio::test]
async fn a_build_that_a_restart_interrupted_goes_on() {
    let mut fixture = unindexed(2000).await;
    let index = by_tag();
    let started = async {
        while !fixture.partitions().unwrap().iter().any(|partition| partition.index.is_some() && partition.items > 0) {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        () = started => {}
        _ = fixture.add_index(TABLE, &index) => panic!("the build had no steps"),
    }
    let unbuilt = scan_all(&fixture.engine, TABLE, Some("by-tag")).await;
    assert_eq!(unbuilt.err(), Some(Error::Invalid("index `by-tag` is still being built".into())));
    fixture.reopen();
    eventually("it is built", async || fixture.describe_table(TABLE).await.unwrap() == Some(definition())).await;
    assert_index_agrees(&fixture).await;
}

fn small_partitions() -> Settings {
    let simulation =
        Simulation { partition_mb: 1, partition_write_units: 1_000_000, lost_replies: 0.0, ..Default::default() };
    Settings { simulation: Some(simulation), ..Settings::default() }
}

#[tokio::test]
async fn a_local_index_limits_the_size_of_one_collection() {
    let local = IndexDefinition { name: "by-rank".into(), key: schema("pk", Some("rank")), local: true, ..by_tag() };
    let mut fixture =
        Fixture::with(small_partitions(), &TableDefinition { indexes: vec![local], ..definition() }).await;
    let large = |pk, sk| item(pk, sk, [("rank", 1.into()), ("body", noise(200_000))]);
    fixture.put_all([large("a", 1), large("a", 2)]).await;
    fixture.reopen();
    let refused = fixture.write(Arc::new(put(large("a", 3)))).await;
    assert!(matches!(&refused, Err(Error::Invalid(reason)) if reason.contains("local index")), "{refused:?}");
    fixture.put(large("b", 1)).await;
    fixture.delete("a", 1).await;
    fixture.put(large("a", 3)).await;
}

#[tokio::test]
async fn partitions_split_as_they_grow() {
    let fixture = Fixture::with(small_partitions(), &TableDefinition { indexes: vec![], ..definition() }).await;
    assert_eq!(fixture.partitions().unwrap().len(), 4);
    fixture.put_all((0..600).map(|n| item(&format!("p{n}"), 0, [("body", noise(10_000))]))).await;
    let partitions = fixture.partitions().unwrap();
    assert!(partitions.len() >= 6 && partitions.iter().all(|partition| partition.bytes <= 1 << 20), "{partitions:?}");
    assert!(partitions.windows(2).all(|pair| pair[0].last_hash + 1 == pair[1].first_hash));
    assert_eq!(partitions.iter().map(|partition| partition.items).sum::<u64>(), 600);
}
