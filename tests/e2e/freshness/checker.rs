//! Checks a recorded history of one page against every promise about writes and freshness.
//!
//! Times are taken by the caller, before sending and after receiving, so a slow machine can hide a fault but cannot
//! make one up.

use std::time::{Duration, Instant};

/// The oldest answer that the cached methods may give.
pub const MAX_AGE: Duration = Duration::from_millis(400);
/// How far the replica lags.
pub const LAG: Duration = Duration::from_millis(150);
/// After a write of unknown outcome, nothing is cached for at least this long.
const HOLD: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Applied,
    NotApplied,
    Unknown,
}

/// One call. A write that is repeated under its idempotency key has several, with one mark.
#[derive(Debug, Clone)]
pub struct Write {
    pub mark: String,
    pub sidecar: usize,
    pub began: Instant,
    pub ended: Instant,
    pub outcome: Outcome,
}

#[derive(Debug, Clone)]
pub struct Read {
    pub marks: Vec<String>,
    pub sidecar: usize,
    pub began: Instant,
    pub ended: Instant,
    pub consistent: bool,
    /// The write whose session token it presented.
    pub session_of: Option<String>,
    pub hit: bool,
    /// As the answer stated it.
    pub age: Duration,
}

#[derive(Debug, Default)]
pub struct History {
    pub writes: Vec<Write>,
    pub reads: Vec<Read>,
}

impl History {
    /// The name of each promise broken, once for each breach. `stored` is the page at the end.
    pub fn breaches(&self, stored: &[String]) -> Vec<&'static str> {
        let mut found = Vec::new();
        let mut check = |promise, broken: bool| found.extend(broken.then_some(promise));
        for (at, mark) in stored.iter().enumerate() {
            check("a write was applied twice", stored[..at].contains(mark));
            let mut calls = self.writes.iter().filter(|write| write.mark == *mark);
            check("a refused write was applied", calls.all(|write| write.outcome == Outcome::NotApplied));
        }
        let applied = || self.writes.iter().filter(|write| write.outcome == Outcome::Applied);
        applied().for_each(|write| check("an acknowledged write was lost", !stored.contains(&write.mark)));

        for read in &self.reads {
            check("a read showed a state that never was", !stored.starts_with(&read.marks));
            check("an answer was older than max_age", read.hit && read.age > MAX_AGE + (read.ended - read.began));
            for missed in applied().filter(|write| write.ended < read.began && !read.marks.contains(&write.mark)) {
                check("a consistent read missed a write", read.consistent);
                check("a read missed its own sidecar's write", missed.sidecar == read.sidecar);
                check("a read missed its session's write", read.session_of.as_ref() == Some(&missed.mark));
                // The stated age is rounded down to a millisecond.
                let allowed = read.age + LAG + Duration::from_millis(1);
                check("an answer was older than it said", read.began - missed.ended > allowed);
            }
            let mut unknown =
                self.writes.iter().filter(|it| it.outcome == Outcome::Unknown && it.sidecar == read.sidecar);
            let is_held = unknown.any(|write| write.ended < read.began && read.ended < write.began + HOLD);
            check("an answer was cached while a write might still land", read.hit && is_held);
        }
        found
    }
}

#[test]
fn the_checker_names_each_kind_of_breach() {
    let start = Instant::now();
    let at = |millis| start + Duration::from_millis(millis);
    let write = Write { mark: "m".into(), sidecar: 0, began: at(0), ended: at(10), outcome: Outcome::Applied };
    let (began, ended, age) = (at(20), at(30), Duration::ZERO);
    let stale = Read { marks: vec![], sidecar: 1, began, ended, consistent: false, session_of: None, hit: true, age };
    let breaches = |outcome, read: Read, copies| {
        History { writes: vec![Write { outcome, ..write.clone() }], reads: vec![read] }
            .breaches(&vec!["m".into(); copies])
    };
    assert!(breaches(Outcome::Applied, stale.clone(), 1).is_empty());
    for (outcome, read, copies, words) in [
        (Outcome::Applied, stale.clone(), 2, "twice"),
        (Outcome::Applied, stale.clone(), 0, "lost"),
        (Outcome::NotApplied, stale.clone(), 1, "refused"),
        (Outcome::Applied, Read { marks: vec!["other".into()], ..stale.clone() }, 1, "never was"),
        (Outcome::Applied, Read { age: 2 * MAX_AGE, ..stale.clone() }, 1, "max_age"),
        (Outcome::Applied, Read { consistent: true, ..stale.clone() }, 1, "consistent"),
        (Outcome::Applied, Read { sidecar: 0, ..stale.clone() }, 1, "own sidecar"),
        (Outcome::Applied, Read { session_of: Some("m".into()), ..stale.clone() }, 1, "session"),
        (Outcome::Applied, Read { began: at(200), ..stale.clone() }, 1, "older than it said"),
        (Outcome::Unknown, Read { sidecar: 0, ..stale.clone() }, 1, "might still land"),
    ] {
        let found = breaches(outcome, read, copies);
        assert!(matches!(found[..], [only] if only.contains(words)), "{words}: {found:?}");
    }
}
