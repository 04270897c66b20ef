//! Random concurrent reads and writes on two sidecars, over a backend that lags, loses, delays and throttles.
//! `LEADKEY_TEST_SEED` picks another run.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use leadkey_tests::{Fault, Gate, Request};

use super::checker::{History, LAG, MAX_AGE, Outcome, Read, Write};
use super::*;

const BOOKS_AT_ONCE: usize = 4;
/// A write of unknown outcome stops its book being cached for long, so books are short and many.
const BOOKS: usize = 16;
const WRITES_PER_BOOK: usize = 6;
const READERS_PER_BOOK: usize = 3;

fn fault(random: &mut Rng, request: &Request) -> Option<Fault> {
    let delay = Gate::after(Duration::from_millis(random.u64(20..120)));
    match (request.is("write"), random.u8(..100)) {
        _ if !request.is("any") => None,
        (_, 0..5) => Some(Fault::Throttle),
        (true, 5..17) => Some(Fault::LostReply),
        (true, 17..27) => Some(Fault::LateWrite(delay)),
        (true, 27..30) => Some(Fault::LostRequest),
        (true, 30..40) => Some(Fault::HoldReply(delay)),
        (true, _) => None,
        (false, 5..8) => Some(Fault::LostReply),
        (false, 8..50) => Some(Fault::HoldReply(delay)),
        (false, _) => Some(Fault::Stale(LAG)),
    }
}

/// One page, and everything that was done to it.
struct Book<'a> {
    name: String,
    /// One on each sidecar.
    callers: &'a [Caller; 2],
    /// Where most of its writes go, so that the other sidecar's entries last long enough to age.
    home: usize,
    history: Mutex<History>,
}

impl Book<'_> {
    async fn exercise(&self, mut random: Rng) {
        let readers = (0..READERS_PER_BOOK).map(|_| self.keep_reading(random.fork()));
        tokio::select! {
            _ = join_all(readers.collect::<Vec<_>>()) => {}
            () = self.keep_writing(random) => {}
        }
    }

    async fn keep_reading(&self, mut random: Rng) {
        loop {
            let method = ["Get", "Get", "Get", "List", "List", "GetExactly"][random.usize(..6)];
            self.read(random.usize(..2), method, None).await;
            tokio::time::sleep(Duration::from_millis(random.u64(..30))).await;
        }
    }

    async fn keep_writing(&self, mut random: Rng) {
        for number in 0..WRITES_PER_BOOK {
            let longest_pause = if number == 2 { 1200 } else { 120 };
            tokio::time::sleep(Duration::from_millis(random.u64(longest_pause / 2..longest_pause))).await;
            let (mark, has_key) = (number.to_string(), random.bool());
            let mut sidecar = if random.u8(..10) == 0 { 1 - self.home } else { self.home };
            let mut reply = self.write(sidecar, &mark, has_key).await;
            // A write with a key is repeated at least once, on either sidecar, whatever came of it.
            for _ in 0..if has_key { random.usize(1..3) } else { 0 } {
                sidecar = if random.u8(..4) == 0 { 1 - sidecar } else { sidecar };
                reply = self.write(sidecar, &mark, true).await;
            }
            let method = ["Get", "List"][random.usize(..2)];
            let session = (reply.outcome() == "OK").then(|| (mark.as_str(), reply.session()));
            tokio::join!(self.read(sidecar, method, None), self.read(1 - sidecar, method, session));
        }
    }

    async fn write(&self, sidecar: usize, mark: &str, has_key: bool) -> Reply {
        let caller = &self.callers[sidecar];
        let caller =
            if has_key { caller.with_idempotency_key(&format!("{}-{mark}", self.name)) } else { caller.clone() };
        let began = Instant::now();
        let reply = append(&caller, &self.name, mark).await;
        let outcome = match reply.outcome() {
            "OK" => Outcome::Applied,
            "THROTTLED" | "BACKEND_UNAVAILABLE" | "CONFLICT" => Outcome::NotApplied,
            "OUTCOME_UNKNOWN" => Outcome::Unknown,
            _ => panic!("{reply:#?}"),
        };
        let write = Write { mark: mark.into(), sidecar, began, ended: Instant::now(), outcome };
        self.history.lock().unwrap().writes.push(write);
        reply
    }

    async fn read(&self, sidecar: usize, method: &str, session: Option<(&str, &str)>) {
        let caller = &self.callers[sidecar];
        let caller = session.map_or_else(|| caller.clone(), |(_, token)| caller.with("leadkey-session", token));
        let began = Instant::now();
        let reply = read(&caller, method, &self.name).await;
        if !["THROTTLED", "BACKEND_UNAVAILABLE"].contains(&reply.outcome()) {
            self.history.lock().unwrap().reads.push(Read {
                marks: marks(&reply),
                sidecar,
                began,
                ended: Instant::now(),
                consistent: method == "GetExactly",
                session_of: session.map(|(mark, _)| mark.into()),
                hit: reply.cache() == "hit",
                age: Duration::from_millis(reply.metadata["leadkey-age-ms"].parse().unwrap()),
            });
        }
    }
}

#[tokio::test]
async fn under_faults_no_answer_is_staler_than_promised_and_no_write_is_applied_twice() {
    let seed = std::env::var("LEADKEY_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let schema = JOURNAL.replace("10m", &format!("{}ms", MAX_AGE.as_millis()));
    let first = Setup::new(Backend::Proxied).schema(&schema).start().await;
    let second = first.another().await;
    let (mut random, callers) = (Rng::with_seed(seed), [&first, &second].map(|it| it.user("acme", "ann")));
    let mut for_faults = random.fork();
    first.proxy().decide(move |request| fault(&mut for_faults, request));

    let book = |at: usize| Book { name: at.to_string(), callers: &callers, home: at % 2, history: Mutex::default() };
    let books: Vec<_> = (0..BOOKS).map(book).collect();
    stream::iter(&books).for_each_concurrent(BOOKS_AT_ONCE, |book| book.exercise(random.fork())).await;
    first.proxy().heal();

    let (mut breaches, mut all) = (BTreeMap::<_, usize>::new(), History::default());
    for Book { name, history, .. } in books {
        let history = history.into_inner().unwrap();
        for breach in history.breaches(&marks(&read(&callers[0], "GetExactly", &name).await)) {
            *breaches.entry(breach).or_default() += 1;
        }
        all.writes.extend(history.writes);
        all.reads.extend(history.reads);
    }
    assert!(breaches.is_empty(), "seed {seed}, {} writes, {} reads: {breaches:?}", all.writes.len(), all.reads.len());
    let saw = |outcome| all.writes.iter().any(|write| write.outcome == outcome);
    assert!(saw(Outcome::Applied) && saw(Outcome::Unknown) && all.reads.iter().any(|read| read.hit), "an idle run");
}
