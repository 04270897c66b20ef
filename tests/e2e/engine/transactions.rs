//! Transactions under concurrency and across restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use leadkey_engine::Settings;
use leadkey_store::{Comparison, Condition, Error, Path, Store, Write};

use super::fixture::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_transfers_keep_their_total_in_every_transactional_read() {
    // Large accounts and little memory put flushes and compactions among the transfers.
    let fixture = Fixture::with(Settings { memory_mb: 32, ..Settings::default() }, &definition()).await;
    let accounts = || (0..10).map(|n| format!("account {n}"));
    fixture.put_all(accounts().map(|name| item(&name, 0, [("balance", 100.into()), ("body", noise(8000))]))).await;
    let running = Arc::new(AtomicBool::new(true));
    let auditors = [(); 2].map(|()| {
        let (engine, running, keys) =
            (fixture.engine.clone(), running.clone(), Vec::from_iter(accounts().map(|name| key(&name, 0))));
        tokio::spawn(async move {
            let mut states = std::collections::HashSet::new();
            while running.load(Relaxed) {
                let items = engine.transact_get(&keys).await.unwrap().value;
                let balances: Vec<_> = items.iter().flatten().map(|item| number(item, "balance")).collect();
                assert!(
                    balances.iter().sum::<i64>() == 1000 && balances.iter().all(|balance| *balance >= 0),
                    "{balances:?}"
                );
                states.insert(balances);
                tokio::task::yield_now().await;
            }
            states.len()
        })
    });
    let teller = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for n in 0..200 {
            let (from, step, amount) = (random.u8(0..10), random.u8(1..10), random.i64(1..60));
            let covered = Condition::compare(Path::new("balance"), Comparison::GreaterOrEqual, amount.into());
            let debit = Write { condition: Some(covered), ..add(&format!("account {from}"), "balance", -amount) };
            let credit = add(&format!("account {}", (from + step) % 10), "balance", amount);
            let outcome = fixture.transact([debit, credit].into(), &format!("{seed}-{n}")).await;
            assert!(matches!(outcome, Ok(_) | Err(Error::ConditionFailed(_))), "{outcome:?}");
        }
    };
    futures_util::future::join_all((0..8).map(teller)).await;
    running.store(false, Relaxed);
    for auditor in auditors {
        assert!(auditor.await.unwrap() > 1);
    }
}

#[tokio::test]
async fn a_token_is_remembered_across_a_restart() {
    let mut fixture = Fixture::new().await;
    fixture.transact([add("a", "n", 1)].into(), "once").await.unwrap();
    fixture.reopen();
    let replayed = fixture.transact([add("a", "n", 1)].into(), "once").await.unwrap().capacity;
    assert_eq!((replayed.read_units(), replayed.write_units()), (2.0, 0.0));
    assert!(matches!(fixture.transact([add("a", "n", 2)].into(), "once").await, Err(Error::Invalid(_))));
    assert_eq!(fixture.items().await, [item("a", 0, [("n", 1.into())])]);
}
