//! Sends the same seeded operations to the engine and to an independent DynamoDB, and compares what comes back.
//!
//! `LEADKEY_TEST_OPERATIONS` and `LEADKEY_TEST_SEED` choose a longer or another run.

mod generate;
mod known;
mod operation;

use std::collections::BTreeMap;
use std::sync::Arc;

use generate::{Generator, tables};
use leadkey_dynamodb::DynamoDb;
use leadkey_engine::{Engine, Settings};
use leadkey_store::{Change, Error, Store, TableAdmin, Write};
use leadkey_tests::Endpoint;
use operation::{Operation, Outcome};

use super::fixture::number_from_environment;

const UNEXPLAINED: &str = "unexplained";

#[derive(Debug)]
pub struct Difference<'a> {
    operation: &'a Operation,
    ours: &'a Outcome,
    theirs: &'a Outcome,
}

#[tokio::test]
async fn the_engine_agrees_with_dynoxide() {
    compare(&Endpoint::dynoxide(), known::dynoxide, true).await;
}

#[tokio::test]
#[ignore = "needs moto"]
async fn the_engine_agrees_with_moto() {
    compare(&Endpoint::moto(), known::moto, false).await;
}

/// A peer that is not `faithful` reports constant capacity, and is spared the edges, where it often crashes.
async fn compare(endpoint: &Endpoint, explain: known::Explain, faithful: bool) {
    let folder = tempfile::tempdir().unwrap();
    let (engine, peer) =
        (Engine::open(folder.path(), Settings::default()).unwrap(), DynamoDb::emulator(endpoint.url()));
    for table in tables() {
        engine.create_table(&table).await.unwrap();
        peer.create_table(&table).await.unwrap();
    }
    let (seed, count) =
        (number_from_environment("LEADKEY_TEST_SEED", 1), number_from_environment("LEADKEY_TEST_OPERATIONS", 600));
    let (mut generator, mut tally) = (Generator::new(seed, faithful), BTreeMap::<_, u64>::new());
    for number in 0..count {
        let operation = generator.operation();
        let before = operation.stored(&engine).await;
        let (mut ours, mut theirs) = (operation.run(&engine).await, operation.run(&peer).await);
        if !faithful {
            (ours.units, theirs.units) = Default::default();
        }
        let difference = Difference { operation: &operation, ours: &ours, theirs: &theirs };
        let verdict = match &ours.items {
            _ if !ours.same_effect(&theirs) || ours.units != theirs.units => {
                explain(&difference).unwrap_or_else(|| {
                    println!("operation {number}, on items {before:?}: {difference:?}");
                    UNEXPLAINED
                })
            }
            Ok(_) => "agreed: done",
            Err(Error::ConditionFailed(_)) => "agreed: condition failed",
            Err(_) => "agreed: invalid",
        };
        *tally.entry(verdict).or_default() += 1;
        realign(&engine, &peer, &difference).await;
    }
    println!("seed {seed}: {tally:#?}");
    assert!(!tally.contains_key(UNEXPLAINED));
    let agreed = ["agreed: done", "agreed: condition failed", "agreed: invalid"].map(|verdict| tally[verdict]);
    assert!(agreed[0] > count / 2 && agreed.iter().sum::<u64>() > count * 9 / 10, "{tally:#?}");
}

/// After a known difference, gives the peer the engine's items, or both sides none where it cannot take them.
async fn realign(engine: &Engine, peer: &DynamoDb, Difference { operation, ours, theirs, .. }: &Difference<'_>) {
    for (target, (ours, theirs)) in operation.targets().into_iter().zip(ours.stored.iter().zip(&theirs.stored)) {
        let write = |change| Arc::new(Write { target: target.clone(), change, condition: None });
        if ours == theirs {
            continue;
        }
        if peer.write(write(ours.clone().map_or(Change::Delete, Change::Put))).await.is_err() {
            engine.write(write(Change::Delete)).await.unwrap();
            drop(peer.write(write(Change::Delete)).await);
        }
    }
}
