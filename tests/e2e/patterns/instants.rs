//! A transaction is answered as of one instant, whatever another sidecar writes between its requests.

use std::collections::BTreeSet;
use std::future::pending;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use leadkey_tests::{Backend, Caller, Fault, Gate, Reply, Setup, Sidecar};
use serde_json::{Value, json};

use super::sketch::{EMPTY, Sketch, plain_and_keyed};
use super::start;

/// Enough for a call that has lost twice to read its items afresh.
const REQUESTS: usize = 7;

/// Makes `call`, with a call of `other` just before each of its requests in `before`, counted from 0. Gives its reply
/// first. A batch read comes in two halves, since DynamoDB does not read one at an instant.
async fn interleaved(
    sidecar: &Sidecar,
    before: Range<usize>,
    call: impl Future<Output = Reply>,
    other: impl AsyncFn() -> Reply,
) -> Vec<Reply> {
    let gates = Vec::from_iter(before.clone().map(|_| Gate::closed()));
    let holds = gates.clone().into_iter().map(Fault::HoldRequest);
    let mut faults = repeat_n(Fault::Unprocessed, before.start).chain(holds);
    let is_others_turn = Arc::new(AtomicBool::new(false));
    let is_passing = is_others_turn.clone();
    sidecar.proxy().decide(move |request| (request.is("any") && !is_passing.load(SeqCst)).then(|| faults.next())?);
    let mut replies = Vec::new();
    let meddle = async {
        for gate in &gates {
            gate.reached().await;
            is_others_turn.store(true, SeqCst);
            replies.push(other().await);
            is_others_turn.store(false, SeqCst);
            gate.open().await;
        }
        pending().await
    };
    let reply = tokio::select! {
        reply = call => reply,
        never = meddle => never,
    };
    sidecar.proxy().heal();
    replies.insert(0, reply);
    replies
}

fn projects() -> Sketch {
    let steps = r#"step: { name: "p" update: { entity: "Project" apply: "ADD last 1" } }
        step: { name: "issue" create: { entity: "Issue" apply: "SET number = @p.last" } }"#;
    Sketch::of(
        r#"message Project {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#P#{project}" sort: "PROJECT" } };
          string project = 1;
          int64 last = 2;
        }
        message Issue {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#P#{project}" sort: "ISSUE#{number}" } };
          string project = 1;
          int64 number = 2;
        }"#,
    )
    .rpc("Begin", "Project", EMPTY, r#"put: { entity: "Project" }"#)
    .rpc("File", "string project = 1;", "Issue issue = 1;", &format!("transact: {{ {steps} }}"))
}

/// A method that gives out consecutive numbers, on two sidecars.
struct Numbering {
    sidecars: [Sidecar; 2],
    method: &'static str,
    request: Value,
}

impl Numbering {
    async fn of_issues() -> Self {
        let (sidecar, ann) = projects().serve(Backend::Proxied).await;
        ann.call("Begin", json!({"project": "p"})).await.ok();
        Self { sidecars: [sidecar.another().await, sidecar], method: "File", request: json!({"project": "p"}) }
    }

    async fn of_revisions() -> Self {
        let (sidecar, _) = start(Setup::new(Backend::Proxied).schema_file("examples/versions/versions.proto")).await;
        Self { sidecars: [sidecar.another().await, sidecar], method: "Save", request: json!({"document_id": "d"}) }
    }

    fn callers(&self) -> [Caller; 2] {
        self.sidecars.each_ref().map(|sidecar| sidecar.user("acme", "ann"))
    }

    async fn next(&self, caller: &Caller) -> Reply {
        caller.call(self.method, self.request.clone()).await
    }

    async fn assert_holds_at_every_request(self) {
        let ([ann, bob], mut replies) = (self.callers(), Vec::new());
        for last in 1..=REQUESTS {
            for ann in plain_and_keyed(&ann) {
                replies.extend(interleaved(&self.sidecars[0], 0..last, self.next(&ann), || self.next(&bob)).await);
            }
        }
        assert_consecutive(&replies);
    }

    async fn assert_holds_in_a_race(self) {
        let (callers, mut replies) = (self.callers(), Vec::new());
        for _ in 0..8 {
            let racers = callers.iter().cycle().take(4).flat_map(plain_and_keyed);
            replies.extend(join_all(racers.map(async |caller| self.next(&caller).await)).await);
        }
        // A busy machine can bring a call to its deadline.
        replies.retain(|reply| reply.outcome() != "CONFLICT");
        assert!(replies.len() >= 32);
        assert_consecutive(&replies);
    }
}

#[track_caller]
fn assert_consecutive(replies: &[Reply]) {
    let number = |reply: &Reply| {
        let response = reply.ok();
        response.as_object().unwrap().values().next().unwrap()["number"].as_str().unwrap().parse::<usize>().unwrap()
    };
    assert_eq!(BTreeSet::from_iter(replies.iter().map(number)), BTreeSet::from_iter(1..=replies.len()));
}

#[tokio::test]
async fn an_issue_takes_the_next_number_when_another_sidecar_takes_one_meanwhile() {
    Numbering::of_issues().await.assert_holds_at_every_request().await;
}

#[tokio::test]
async fn a_revision_takes_the_next_number_when_another_sidecar_takes_one_meanwhile() {
    Numbering::of_revisions().await.assert_holds_at_every_request().await;
}

#[tokio::test]
async fn two_racing_sidecars_give_out_each_number_once() {
    Numbering::of_issues().await.assert_holds_in_a_race().await;
    Numbering::of_revisions().await.assert_holds_in_a_race().await;
}

#[tokio::test]
async fn a_number_that_really_is_taken_is_refused() {
    let (_sidecar, ann) = projects().serve(Backend::Proxied).await;
    for expected in ["OK", "ALREADY_EXISTS"] {
        ann.call("Begin", json!({"project": "p"})).await.ok();
        assert_eq!(ann.call("File", json!({"project": "p"})).await.outcome(), expected);
    }
}

#[tokio::test]
async fn a_condition_that_holds_at_every_instant_is_never_refused() {
    let comparing = |key: &str| {
        let second = format!(r#"entity: "Twin" where: "id = {key}" condition: "n = @first.n" apply: "ADD seen 1""#);
        format!(
            r#"transact: {{ step: {{ name: "first" get: {{ entity: "Twin" }} }} step: {{ update: {{ {second} }} }} }}"#
        )
    };
    let bump = r#"update: { entity: "Twin" for_each: "ids" upsert: true apply: "SET other = 'b' ADD n 1" }"#;
    let request = "string id = 1; bool validate_only = 2;";
    let schema = Sketch::of(
        r#"message Twin {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#{id}" sort: "TWIN" } };
          string id = 1;
          string other = 2;
          int32 n = 3;
          int32 seen = 4;
        }"#,
    )
    .rpc("Bump", "repeated string ids = 1;", EMPTY, &format!("transact: {{ step: {{ {bump} }} }}"))
    .rpc("Compare", request, EMPTY, &comparing("'b'"))
    .rpc("Follow", request, EMPTY, &comparing("@first.other"));
    let (sidecar, ann) = schema.serve(Backend::Proxied).await;
    let replica = sidecar.another().await;
    let bob = replica.user("acme", "bob");
    let bump = || bob.call("Bump", json!({"ids": ["a", "b"]}));
    bump().await.ok();
    for method in ["Compare", "Follow"] {
        for before in (0..REQUESTS).flat_map(|nth| [nth..nth + 1, 0..nth + 1]) {
            let [plain, keyed] = plain_and_keyed(&ann);
            for (caller, validate_only) in [(&plain, false), (&keyed, false), (&plain, true)] {
                let call = caller.call(method, json!({"id": "a", "validate_only": validate_only}));
                let replies = interleaved(&sidecar, before.clone(), call, bump).await;
                for reply in replies {
                    assert_eq!(reply.outcome(), "OK", "{method}, {before:?}, {validate_only}");
                }
            }
        }
    }
}
