//! A blind write equals `evaluate`: wherever the store would accept it, it leaves the item that `evaluate` makes.

use fastrand::Rng;
use leadkey_planner::{Items, Next, Reads};
use leadkey_store::Item;
use serde_json::{Value, json};

use super::{item, plan, schema};

fn pick(rng: &mut Rng, choices: Value) -> Value {
    let choices = choices.as_array().unwrap();
    choices[rng.usize(..choices.len())].clone()
}

/// A note as Leadkey or another writer might have left it, or none.
fn stored(rng: &mut Rng) -> Option<Item> {
    let usual_and_rare = [
        ("type", json!([{"S": "note"}]), json!([null, {"S": "other"}])),
        ("title", json!([null, {"S": "a"}, {"S": "b"}, {"S": "zz"}]), json!([{"S": ""}, {"N": "1"}])),
        (
            "count",
            json!([null, {"N": "0"}, {"N": "1"}, {"N": "5"}]),
            json!([{"N": "2147483647"}, {"N": "-2147483648"}, {"S": "1"}]),
        ),
        ("total", json!([null, {"N": "0.2"}]), json!([{"N": "0.10000000000000000001"}, {"N": "1e40"}])),
        ("done", json!([null, {"BOOL": false}, {"BOOL": false}, {"BOOL": true}]), json!([{"N": "1"}])),
        ("tags", json!([null, {"SS": ["a"]}, {"SS": ["a", "b"]}]), json!([{"L": []}])),
        ("seen", json!([null, {"L": [{"S": "2020-01-01T00:00:00.123456789+01:00"}]}]), json!([{"L": []}, {"S": "x"}])),
        ("etag", json!([null, {"S": "e"}]), json!([{"S": ""}])),
        ("version", json!([null, {"N": "3"}]), json!([{"N": "9223372036854775807"}])),
        ("expiry", json!([null, {"N": "1900000000"}]), json!([{"N": "0"}, {"N": "1700000000"}])),
        ("deleted", json!([null]), json!([{"S": "2020-01-01T00:00:00Z"}])),
        ("GS", json!([null, {"S": "T#stale"}]), json!([null])),
        ("unknown", json!([null, {"S": "kept"}]), json!([null])),
    ];
    let mut note = json!({"PK": {"S": "acme#N#1"}});
    for (attribute, usual, rare) in usual_and_rare {
        let value = match rng.u8(..20) {
            0 => json!({"NULL": true}),
            1 => pick(rng, rare),
            _ => pick(rng, usual),
        };
        if !value.is_null() {
            note[attribute] = value;
        }
    }
    (rng.u8(..20) > 0).then(|| item(note))
}

fn call(rng: &mut Rng) -> (&'static str, Value) {
    let (word, amount) = (pick(rng, json!(["", "a", "b"])), pick(rng, json!([0, 1, 5, -1])));
    let etag = pick(rng, json!(["", "", "", "e", "none", "old"]));
    match rng.u8(..5) {
        0 => {
            let note = json!({"id": "1", "title": word, "count": amount, "done": rng.bool(), "etag": etag,
                "tags": pick(rng, json!([[], ["b"]])), "version": pick(rng, json!([0, 0, 3, 4]))});
            (
                "Update",
                json!({"note": note, "update_mask": pick(rng, json!([null, null, "title", "count,done", "tags", "*"]))}),
            )
        }
        1 => ("SetDone", json!({"id": "1", "done": rng.bool()})),
        choice => (
            ["Take", "See", "Delete"][usize::from(choice - 2)],
            json!({"id": "1", "amount": amount, "word": word, "etag": etag}),
        ),
    }
}

#[test]
fn a_blind_write_that_the_store_accepts_leaves_what_evaluate_makes() {
    let (schema, mut rng, mut accepted) = (schema(), Rng::with_seed(1), std::collections::BTreeMap::new());
    for _ in 0..10_000 {
        let ((method, request), stored) = (call(&mut rng), stored(&mut rng));
        let Ok(Next::Commit(blind)) = plan(&schema, method, &request, &Items::default(), Reads::Fewest) else {
            continue;
        };
        let [blind] = &blind.actions[..] else { panic!("{method} has one action") };
        if !blind.holds(stored.as_ref()) {
            continue;
        }
        let case = format!("{method} {request} on {stored:?}");
        let mut items = Items::default();
        items.insert(blind.address.clone(), stored.clone());
        let evaluated = match plan(&schema, method, &request, &items, Reads::All).unwrap() {
            Next::Commit(commit) => commit.actions[0].outcome(stored.as_ref()).unwrap(),
            Next::Refuse(refusal) => panic!("{case}: evaluate refuses with {refusal}"),
            _ => panic!("{case}: the item has been read"),
        };
        assert_eq!(blind.outcome(stored.as_ref()).unwrap(), evaluated, "{case}");
        *accepted.entry(method).or_insert(0) += 1;
    }
    assert!(accepted.len() == 5 && accepted.values().all(|count| *count > 50), "{accepted:?}");
}
