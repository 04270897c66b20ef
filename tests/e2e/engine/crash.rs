//! `kill -9` of the real binary under load. `LEADKEY_TEST_CRASHES` sets the number of rounds.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use leadkey_engine::{Engine, Settings};
use leadkey_store::{FeedStart, Item};
use leadkey_tests::{Backend, Caller, Process, Setup};
use serde_json::{Value, json};

use super::fixture::*;

const WORKERS: u64 = 12;
const ACCOUNTS: u8 = 10;

type Balances = BTreeMap<String, i64>;

/// A call that leaves `witness`, which no other worker writes, with a balance that it has not had before.
struct Call {
    method: &'static str,
    request: Value,
    witness: (String, i64),
    moves: Vec<(String, i64)>,
}

impl Call {
    fn put(id: String, balance: i64, random: &mut fastrand::Rng) -> Self {
        // Large enough that flushes, compactions and new journals come between the kills.
        let notes = String::from_iter((0..random.usize(0..2000)).map(|_| format!("{:016x}", random.u64(..))));
        let branch = ["", "north", "south"][random.usize(0..3)];
        let request = json!({"account": {"id": id, "balance": balance, "branch": branch, "notes": notes}});
        Self { method: "PutAccount", request, witness: (id, balance), moves: Vec::new() }
    }

    fn next(worker: u64, balances: &Balances, random: &mut fastrand::Rng) -> Self {
        let successor = |id: &str| balances.get(id).unwrap_or(&0) + 1;
        if worker.is_multiple_of(2) {
            let id = format!("note-{worker}-{}", random.u8(0..20));
            return Self::put(id.clone(), successor(&id), random);
        }
        let (first, step, amount) = (random.u8(0..ACCOUNTS), random.u8(1..ACCOUNTS), random.i64(1..1000));
        let [from, to] = [first, (first + step) % ACCOUNTS].map(|n| format!("account-{n}"));
        let teller = format!("teller-{worker}");
        let request = json!({"from": from, "to": to, "teller": teller, "amount": amount});
        Self {
            method: "Transfer",
            request,
            witness: (teller.clone(), successor(&teller)),
            moves: vec![(from, -amount), (to, amount)],
        }
    }

    fn apply(&self, balances: &mut Balances) {
        balances.insert(self.witness.0.clone(), self.witness.1);
        self.moves.iter().for_each(|(account, amount)| *balances.get_mut(account).unwrap() += amount);
    }
}

/// Calls until the server is gone, and gives the call that got no answer.
async fn work(caller: &Caller, worker: u64, seed: u64, expected: &RefCell<Balances>, acknowledged: &Cell<u64>) -> Call {
    let mut random = fastrand::Rng::with_seed(seed);
    loop {
        let call = Call::next(worker, &expected.borrow(), &mut random);
        if let Err(refusal) = caller.call(call.method, call.request.clone()).await.result {
            assert_eq!(refusal.reason, "", "{refusal:?}");
            return call;
        }
        call.apply(&mut expected.borrow_mut());
        acknowledged.set(acknowledged.get() + 1);
    }
}

#[tokio::test]
async fn kill_9_loses_no_acknowledged_write_and_leaves_no_partial_transaction() {
    let config =
        "backend.memory_mb = 32\nbudget.tenant = { read_units_per_second = 1e9, write_units_per_second = 1e9 }";
    let mut sidecar = Setup::new(Backend::Engine).schema(include_str!("ledger.proto")).config(config).start().await;
    let (caller, mut random) = (sidecar.user("t", "ann"), fastrand::Rng::with_seed(1));
    let (expected, acknowledged, mut landed) = (RefCell::new(Balances::new()), Cell::new(0), 0);
    for id in (0..ACCOUNTS).map(|n| format!("account-{n}")).chain((0..WORKERS).map(|n| format!("teller-{n}"))) {
        caller.call("PutAccount", json!({"account": {"id": id, "branch": "north"}})).await.ok();
        expected.borrow_mut().insert(id, 0);
    }
    let (mut logged, mut cursor) = (HashMap::new(), FeedStart::Oldest);
    let rounds = number_from_environment("LEADKEY_TEST_CRASHES", 4);
    for round in 0..rounds {
        let workers = join_all(
            (0..WORKERS).map(|worker| work(&caller, worker, round * WORKERS + worker, &expected, &acknowledged)),
        );
        let (enough, delay) = (acknowledged.get() + random.u64(1..300), Duration::from_micros(random.u64(0..3000)));
        let killer = async {
            eventually("calls are answered", async || acknowledged.get() >= enough).await;
            std::thread::sleep(delay);
            sidecar.kill();
        };
        let (unanswered, ()) = tokio::join!(workers, killer);
        if round % 4 == 3 {
            // And again, somewhere in the recovery.
            let _recovering = Process::spawn(sidecar.command(&["serve"]).stdout(Stdio::null()).stderr(Stdio::null()));
            std::thread::sleep(Duration::from_millis(random.u64(0..150)));
        }

        let engine = Engine::open(sidecar.path("data"), Settings::default()).unwrap();
        let items = scan_all(&engine, TABLE, None).await.unwrap();
        let balance = |item: &Item| item.get("balance").map_or(0, |_| number(item, "balance"));
        let found = Balances::from_iter(
            items.iter().map(|item| (item.get("id").unwrap().as_text().unwrap().into(), balance(item))),
        );
        for call in unanswered.iter().filter(|call| found.get(&call.witness.0) == Some(&call.witness.1)) {
            call.apply(&mut expected.borrow_mut());
            landed += 1;
        }
        assert_eq!(found, *expected.borrow(), "round {round}");
        assert_index_agrees(&engine).await;
        assert!(replay(&mut logged, changes_from(&engine, &mut cursor).await) == items, "round {round}");
        engine.close();
        sidecar.restart().await;
    }
    println!("{rounds} kills: {} calls acknowledged, and {landed} applied whole without an answer", acknowledged.get());
}
