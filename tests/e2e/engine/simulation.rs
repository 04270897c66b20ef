//! The simulation, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use leadkey_engine::{Settings, Simulation, TableLimit};
use leadkey_store::{Error, Item, Query, Store};
use tokio::time::advance;

use super::fixture::*;

/// No faults but those that a test asks for.
fn calm() -> Simulation {
    Simulation { lost_replies: 0.0, transaction_time: Duration::ZERO, ..Simulation::default() }
}

async fn simulated(simulation: Simulation) -> Fixture {
    Fixture::with(Settings { simulation: Some(simulation), ..Settings::default() }, &definition()).await
}

/// Puts items of 20 write units at `units` a second, and gives the reasons of those throttled.
async fn load(fixture: &Fixture, units: u32, seconds: u32, mut make: impl FnMut(i64) -> Item) -> Vec<String> {
    let (mut reasons, body) = (Vec::new(), noise(20_000));
    for n in 0..units / 20 * seconds {
        let mut item = make(n.into());
        item.insert("body", body.clone());
        match fixture.write(Arc::new(put(item))).await {
            Err(Error::Throttled { reason }) => reasons.push(reason.into()),
            other => drop(other.unwrap()),
        }
        advance(Duration::from_secs(20) / units).await;
    }
    reasons
}

fn hot_keys(fixture: &Fixture) -> Vec<Item> {
    fixture.partitions().unwrap().into_iter().filter_map(|partition| partition.hot_key).collect()
}

#[tokio::test(start_paused = true)]
async fn a_date_as_partition_key_is_throttled_and_reported_as_hot_and_shards_cure_it() {
    let dated = simulated(Simulation { split_after: Duration::from_secs(1), ..calm() }).await;
    let reasons = load(&dated, 2000, 5, |n| item("2027-01-02", n, [])).await;
    // Of 500 writes, a partition takes 50 a second, and 50 that it starts with.
    assert!((198..=202).contains(&reasons.len()), "{}", reasons.len());
    assert!(reasons.iter().all(|reason| reason == "TableWriteKeyRangeThroughputExceeded"));
    assert_eq!(hot_keys(&dated), [Item::from_iter([("pk", "2027-01-02".into())])]);

    let sharded = simulated(calm()).await;
    assert_eq!(load(&sharded, 2000, 5, |n| item(&format!("2027-01-02#{}", n % 20), n, [])).await, [""; 0]);
    assert_eq!(hot_keys(&sharded), []);
}

#[tokio::test(start_paused = true)]
async fn without_the_simulation_nothing_is_throttled_and_traffic_is_counted() {
    let fixture = Fixture::new().await;
    assert_eq!(load(&fixture, 4000, 1, |n| item("2027-01-02", n, [])).await, [""; 0]);
    fixture.get(&key("2027-01-02", 0), true).await.unwrap();
    let used = fixture.partitions().unwrap().into_iter().filter(|partition| partition.write_units > 0.0);
    assert_eq!(Vec::from_iter(used.map(|used| (used.items, used.read_units, used.write_units))), [(200, 5.0, 4000.0)]);
}

#[tokio::test(start_paused = true)]
async fn a_hot_global_index_throttles_writes_to_its_table() {
    let fixture = simulated(calm()).await;
    let reasons = load(&fixture, 2000, 2, |n| item(&format!("p{n}"), 0, [("tag", "open".into())])).await;
    assert!(!reasons.is_empty() && reasons.iter().all(|reason| reason == "IndexWriteKeyRangeThroughputExceeded"));
    assert_eq!(hot_keys(&fixture), [Item::from_iter([("tag", "open".into())])]);
    assert_eq!(fixture.items().await.len(), 200 - reasons.len());
}

#[tokio::test(start_paused = true)]
async fn reads_of_one_key_are_throttled_past_three_thousand_units() {
    let fixture = simulated(calm()).await;
    fixture.put(item("a", 0, [("body", noise(409_000))])).await;
    for _ in 0..30 {
        fixture.get(&key("a", 0), true).await.unwrap();
    }
    let throttled = Error::Throttled { reason: "TableReadKeyRangeThroughputExceeded".into() };
    assert_eq!(fixture.get(&key("a", 0), true).await.err(), Some(throttled.clone()));
    assert_eq!(fixture.batch_get(TABLE, &[item("a", 0, [])], true).await.err(), Some(throttled));
    let keys: Vec<_> = ('a'..='z').map(|pk| item(&pk.to_string(), 0, [])).collect();
    let unprocessed = fixture.batch_get(TABLE, &keys, true).await.unwrap().value.unprocessed;
    assert!(unprocessed.contains(&keys[0]) && unprocessed.len() < keys.len());
}

#[tokio::test(start_paused = true)]
async fn partitions_split_under_heat_until_many_keys_fit() {
    let fixture =
        simulated(Simulation { partition_write_units: 100, split_after: Duration::from_secs(1), ..calm() }).await;
    let spread = |n| item(&format!("p{}", n % 50), 0, []);
    assert!(!load(&fixture, 1000, 2, spread).await.is_empty());
    load(&fixture, 1000, 15, spread).await;
    assert_eq!(load(&fixture, 1000, 2, spread).await, [""; 0]);
    assert!(fixture.partitions().unwrap().iter().filter(|partition| partition.index.is_none()).count() >= 10);
}

#[tokio::test(start_paused = true)]
async fn provisioned_capacity_saves_up_a_burst_and_an_on_demand_maximum_does_not() {
    for (provisioned, burst_passes, limit) in
        [(true, true, "ProvisionedThroughput"), (false, false, "MaxOnDemandThroughput")]
    {
        let tables = [(TABLE.into(), TableLimit { read_units: 100, write_units: 100, provisioned })].into();
        let fixture = simulated(Simulation { tables, ..calm() }).await;
        let spread = |n| item(&format!("p{n}"), 0, []);
        let reasons = load(&fixture, 1000, 1, spread).await;
        assert!(reasons.len() >= 39 && reasons.iter().all(|reason| *reason == format!("TableWrite{limit}Exceeded")));
        advance(Duration::from_secs(60)).await;
        assert_eq!(load(&fixture, 1000, 1, spread).await.is_empty(), burst_passes);
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_and_global_indexes_lag_and_consistent_reads_do_not() {
    let fixture = simulated(calm()).await;
    fixture.put(item("a", 0, [("tag", "t".into())])).await;
    let query = Query {
        table: TABLE.into(),
        index: Some("by-tag".into()),
        equal: Item::from_iter([("tag", "t".into())]),
        range: None,
        descending: false,
        consistent: false,
        limit: 10,
        after: None,
    };
    let seen = async || {
        let mut seen = [0; 3];
        for _ in 0..90 {
            seen[0] += fixture.get(&key("a", 0), true).await.unwrap().value.iter().count();
            seen[1] += fixture.get(&key("a", 0), false).await.unwrap().value.iter().count();
            seen[2] += fixture.query(&query).await.unwrap().value.items.len();
        }
        seen
    };
    assert!(matches!(seen().await, [90, 45..=75, 0]));
    advance(Duration::from_millis(100)).await;
    assert!(matches!(seen().await, [90, 90, 30..=60]));
    advance(Duration::from_millis(100)).await;
    assert_eq!(seen().await, [90; 3]);
}

#[tokio::test(start_paused = true)]
async fn whatever_meets_a_running_transaction_conflicts() {
    let fixture = simulated(Simulation { transaction_time: Duration::from_millis(5), ..calm() }).await;
    let others = async {
        assert_eq!(fixture.write(Arc::new(add("a", "n", 10))).await.err(), Some(Error::Conflict));
        assert_eq!(
            fixture.transact([add("b", "n", 10), add("a", "n", 10)].into(), "2").await.err(),
            Some(Error::Conflict)
        );
        assert_eq!(fixture.transact_get(&[key("a", 0)]).await.err(), Some(Error::Conflict));
    };
    tokio::join!(biased; fixture.transact([add("a", "n", 1)].into(), "1"), others).0.unwrap();
    fixture.write(Arc::new(add("a", "n", 1))).await.unwrap();
    assert_eq!(fixture.items().await, [item("a", 0, [("n", 2.into())])]);
}

#[tokio::test(start_paused = true)]
async fn lost_replies_follow_the_seed_and_hide_both_outcomes() {
    let run = async |seed| {
        let fixture = simulated(Simulation { seed, lost_replies: 0.5, ..calm() }).await;
        let mut outcomes = Vec::new();
        for n in 0..40 {
            let reply = fixture.write(Arc::new(put(item("a", n, [])))).await;
            assert!(matches!(reply, Ok(_) | Err(Error::Unknown(_))));
            outcomes.push((reply.is_ok(), fixture.get(&key("a", n), true).await.unwrap().value.is_some()));
        }
        outcomes
    };
    let outcomes = run(1).await;
    assert!(
        outcomes.contains(&(false, true)) && outcomes.contains(&(false, false)) && !outcomes.contains(&(true, false))
    );
    assert_eq!(outcomes, run(1).await);
    assert_ne!(outcomes, run(2).await);
}
