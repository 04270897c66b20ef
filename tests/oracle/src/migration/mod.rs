//! A migration under traffic: users go from 4 shards to 16, gain a tenant prefix, and have a field retyped.
//!
//! No call may fail, be pending or be wrong, and at the end the table must hold exactly the users in their new form.

mod traffic;
mod users;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::{try_join, try_join_all};
use leadkey_tests::{Fault, Gate, Process};
use serde_json::Value as Json;
use tokio::sync::RwLock;

use self::traffic::{Balancer, Client};
use self::users::{TABLE, TENANTS};
use crate::fleet::{BACKFILL, Binary, Fleet, Sidecar};

const SIDECARS: usize = 3;
const CLIENTS: u64 = 4;
/// So that each state of the rollout meets traffic, however soon it could be left.
const CALLS_IN_EACH_STATE: u64 = 100;
const PAUSE: Duration = Duration::from_millis(10);
const UNLIMITED: [&str; 4] = ["--write-units-per-second", "unlimited", "--read-units-per-second", "unlimited"];

#[derive(Debug, Default, Clone, Copy)]
pub struct Calls {
    pub gets: u64,
    pub writes: u64,
    /// Of table queries.
    pub pages: u64,
}

/// What a trial that passed has done.
#[derive(Debug)]
pub struct Report {
    /// Each with its length, and the calls that were made by its end.
    pub steps: Vec<(&'static str, Duration, Calls)>,
    /// The writes that the first backfill had sent when it was killed, and those of the second.
    pub backfill_writes: [u64; 2],
    /// Those that the table holds at the end.
    pub users: usize,
}

struct Operator<'a> {
    fleet: &'a Fleet,
    balancer: &'a Balancer,
    sidecars: Vec<Sidecar>,
    report: Report,
    step_began: Instant,
}

/// An error says what went wrong first.
pub async fn check(binary: &Binary, items: u64, seed: u64) -> Result<Report, String> {
    let (fleet, [old, moving, new], step_began) = (Fleet::new(binary, None), users::schemas(), Instant::now());
    let loaded = Json::from_iter((0..items).map(|at| users::stored(&users::loaded(2 * at), false)));
    let file = fleet.write("users.json", &loaded.to_string()).display().to_string();
    drop(loaded);
    fleet.run(&old, &["table", "apply"]).await.ok();
    fleet.run(&old, &["load", UNLIMITED[0], UNLIMITED[1], "--table", TABLE, &file]).await.ok();
    let mut sidecars = Vec::new();
    for slot in 0..SIDECARS {
        sidecars.push(fleet.start(slot, &old).await?);
    }
    let balancer = Balancer {
        callers: std::array::from_fn(|slot| RwLock::new(sidecars[slot].caller.clone())),
        tokens: TENANTS.map(|tenant| fleet.authorization(tenant)),
        calls: Cell::default(),
    };
    let report = Report { steps: Vec::new(), backfill_writes: [0; 2], users: 0 };
    let mut operator = Operator { fleet: &fleet, balancer: &balancer, sidecars, report, step_began };
    operator.end_step("load and start");

    let start_of = |client| 2 * (items * client / CLIENTS);
    let client = |at| Client::new(&balancer, seed.wrapping_add(at), start_of(at)..start_of(at + 1));
    let mut clients = Vec::from_iter((0..CLIENTS).map(client));
    under_traffic(&mut clients, operator.roll_out(&moving)).await?;
    operator.end_step("roll out `formerly`");
    under_traffic(&mut clients, operator.kill_a_backfill(&moving, items / 3)).await?;
    operator.end_step("backfill until it is killed");
    try_join_all(clients.iter().map(Client::list_all)).await?;
    operator.end_step("list every user, half moved");
    under_traffic(&mut clients, operator.resume_the_backfill(&moving)).await?;
    operator.end_step("resume the backfill");
    under_traffic(&mut clients, operator.roll_out(&new)).await?;
    operator.end_step("roll out without `formerly`");
    try_join_all(clients.iter().map(Client::list_all)).await?;
    operator.report.users = compare_table(&fleet, &clients).await?;
    let status = fleet.status(&new).await;
    if status["settled"] != true {
        return Err(format!("something is still pending: {status}"));
    }
    operator.end_step("list every user, and scan the table");
    Ok(operator.report)
}

async fn under_traffic(
    clients: &mut [Client<'_>],
    step: impl Future<Output = Result<(), String>>,
) -> Result<(), String> {
    let has_ended = Cell::new(false);
    let traffic = async |client: &mut Client<'_>| {
        while !has_ended.get() {
            client.random_call().await?;
        }
        Ok(())
    };
    let step = async { step.await.map(|()| has_ended.set(true)) };
    try_join(try_join_all(clients.iter_mut().map(&traffic)), step).await.map(drop)
}

/// Gives the number of users.
async fn compare_table(fleet: &Fleet, clients: &[Client<'_>]) -> Result<usize, String> {
    let all = clients.iter().flat_map(|client| &client.users);
    let mut owed = BTreeMap::from_iter(all.map(|(number, user)| (users::id(*number), user)));
    let (count, mut first_fault) = (owed.len(), None);
    let compare = |item: Json| {
        let expected = item["id"]["S"].as_str().and_then(|id| owed.remove(id)).map(|user| users::stored(user, true));
        if expected.as_ref() != Some(&item) {
            first_fault.get_or_insert_with(|| format!("the table holds {item} in place of {}", Json::from(expected)));
        }
    };
    fleet.scan(TABLE, compare).await;
    first_fault.or(owed.values().next().map(|user| format!("the table lacks {user}"))).map_or(Ok(count), Err)
}

impl Operator<'_> {
    fn end_step(&mut self, name: &'static str) {
        let began = std::mem::replace(&mut self.step_began, Instant::now());
        self.report.steps.push((name, began.elapsed(), self.balancer.calls.get()));
    }

    async fn let_calls_pass(&self) {
        let enough = self.balancer.calls.get().total() + CALLS_IN_EACH_STATE;
        while self.balancer.calls.get().total() < enough {
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn roll_out(&mut self, schema: &str) -> Result<(), String> {
        self.let_calls_pass().await;
        for slot in 0..SIDECARS {
            let mut caller = self.balancer.callers[slot].write().await;
            self.fleet.stop(self.sidecars.remove(slot)).await;
            self.sidecars.insert(slot, self.fleet.start(slot, schema).await?);
            *caller = self.sidecars[slot].caller.clone();
            drop(caller);
            self.let_calls_pass().await;
        }
        Ok(())
    }

    /// The proxy counts its writes, and holds those after the first `limit` at the gate.
    fn start_backfill(&self, schema: &str, limit: u64, gate: Gate) -> (Process, Arc<AtomicU64>) {
        let writes = Arc::<AtomicU64>::default();
        let counter = writes.clone();
        self.fleet.proxy.heal();
        self.fleet.proxy.decide(move |request| {
            let is_held =
                request.access_key == BACKFILL && request.is("write") && counter.fetch_add(1, Relaxed) >= limit;
            is_held.then(|| Fault::HoldRequest(gate.clone()))
        });
        (self.fleet.start_backfill(schema, &[&UNLIMITED[..], &["--resume"]].concat()), writes)
    }

    /// It dies with writes under way, which are applied afterwards.
    async fn kill_a_backfill(&mut self, schema: &str, after_writes: u64) -> Result<(), String> {
        let gate = Gate::closed();
        let (mut backfill, writes) = self.start_backfill(schema, after_writes, gate.clone());
        while writes.load(Relaxed) <= after_writes {
            if !matches!(backfill.child.try_wait(), Ok(None)) {
                return Err(format!("the backfill ended before it was killed: {}", self.fleet.log(BACKFILL)));
            }
            tokio::time::sleep(PAUSE).await;
        }
        backfill.kill();
        self.let_calls_pass().await;
        gate.open().await;
        self.let_calls_pass().await;
        self.report.backfill_writes[0] = writes.load(Relaxed);
        Ok(())
    }

    async fn resume_the_backfill(&mut self, schema: &str) -> Result<(), String> {
        let (mut backfill, writes) = self.start_backfill(schema, u64::MAX, Gate::closed());
        while matches!(backfill.child.try_wait(), Ok(None)) {
            tokio::time::sleep(PAUSE).await;
        }
        if !backfill.wait().success() {
            return Err(format!("the backfill failed: {}", self.fleet.log(BACKFILL)));
        }
        self.report.backfill_writes[1] = writes.load(Relaxed);
        Ok(())
    }
}

impl Calls {
    pub fn total(self) -> u64 {
        self.gets + self.writes + self.pages
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:<36}{:>9}{:>9}{:>9}{:>9}", "step", "seconds", "gets", "writes", "pages")?;
        let (mut so_far, mut length) = (Calls::default(), Duration::ZERO);
        let mut row = |name: &str, length: Duration, from: Calls, to: Calls| {
            let (gets, writes, pages) = (to.gets - from.gets, to.writes - from.writes, to.pages - from.pages);
            writeln!(out, "{name:<36}{:>9.1}{gets:>9}{writes:>9}{pages:>9}", length.as_secs_f64())
        };
        for (name, its_length, calls) in &self.steps {
            row(name, *its_length, so_far, *calls)?;
            (so_far, length) = (*calls, length + *its_length);
        }
        row("in all", length, Calls::default(), so_far)?;
        let ([first, second], users) = (self.backfill_writes, self.users);
        writeln!(out, "The backfill sent {first} writes before it was killed, and {second} afterwards.")?;
        write!(out, "No call failed or was wrong, and the table holds exactly the {users} users in their new form.")
    }
}
