//! A write is either left to the store's own expressions, or computed from a read. Both must do the same.

use fastrand::Rng;
use leadkey_tests::on_each_backend;
use serde_json::{Value, json};

use super::serve_over;

const DOCS: usize = 24;

fn pick(random: &mut Rng, choices: &Value) -> Value {
    random.choice(choices.as_array().unwrap()).unwrap().clone()
}

/// Some of the fields, each with one of its choices.
fn some_of(random: &mut Rng, choices: Value) -> Value {
    let chosen =
        |(name, choices): (&String, &Value)| (random.u8(..3) == 0).then(|| (name.clone(), pick(random, choices)));
    Value::Object(choices.as_object().unwrap().iter().filter_map(chosen).collect())
}

/// Attributes in the odd forms that other writers leave.
fn stored_doc(random: &mut Rng) -> Value {
    let nil = json!({"NULL": true});
    let choices = json!({
        "name": [{"S": ""}, {"S": "a"}, nil], "count": [{"N": "0"}, {"N": "2147483647"}, {"N": "-1"}, nil],
        "legacy": [{"S": "099"}, nil], "balance": [{"N": "0.5"}, nil], "log": [{"L": []}, {"L": [{"S": "a"}]}, nil],
        "tags": [{"SS": ["a"]}, nil], "address": [{"M": {}}, {"M": {"unknown": {"S": "u"}}}, nil],
        "totals": [{"M": {}}, nil], "email": [{"S": "a"}, nil], "owner": [{"S": "ann"}, nil],
    });
    some_of(random, choices)
}

fn any_write(random: &mut Rng, id: &str) -> (String, Value) {
    let choices = json!({
        "name": ["a", "b"], "count": [1], "legacy": [99, 100], "log": [["b"]], "tags": [["a", "b"]],
        "owner": ["ann", "bob"], "address": [{}, {"city": "c"}], "totals": [{"all": 1}], "phone": ["", "1"],
    });
    let mut doc = some_of(random, choices);
    doc["id"] = id.into();
    let step = json!({"id": id, "by": random.i32(-1..2)});
    let words = json!({"id": id, "words": pick(random, &json!([[], ["a"], ["b", "a"]]))});
    let mask = pick(random, &json!(["name,count", "log,tags", "address.city,totals.all", "phone,owner"]));
    let writes = json!([
        ["Update", {"doc": doc}], ["Update", {"doc": doc, "update_mask": mask}], ["Upsert", {"doc": doc}],
        ["Count", step], ["CountOrStart", step], ["CountAsText", step], ["CountInMap", step],
        ["Append", words], ["Prepend", words], ["Tag", words], ["Untag", words], ["Pop", {"id": id}],
        ["Pay", {"id": id, "amount": "0.5"}], ["NameOnce", {"id": id, "fallback": "f"}], ["DeleteIfEmpty", {"id": id}],
    ]);
    serde_json::from_value(pick(random, &writes)).unwrap()
}

on_each_backend! {
    async fn a_write_has_the_same_outcome_with_and_without_a_read(backend) {
        let (mut random, mut items) = (Rng::with_seed(1), Vec::new());
        for id in 0..DOCS {
            let mut doc = stored_doc(&mut random);
            (doc["SK"], doc["type"]) = (json!({"S": format!("DOC#{id}")}), json!({"S": "Doc"}));
            for tenant in ["plain", "keyed"] {
                doc["PK"] = json!({"S": format!("T#{tenant}")});
                items.push(doc.clone());
            }
        }
        let (sidecar, _) = serve_over(backend, "writes", items.into()).await;
        let (plain, keyed) = (sidecar.user("plain", "ann"), sidecar.user("keyed", "ann"));
        for number in 0..6 * DOCS {
            let (method, request) = any_write(&mut random, &(number % DOCS).to_string());
            // A receipt holds the response, so a write with a key has to know its item beforehand.
            let mut outcomes = Vec::new();
            for caller in [plain.clone(), keyed.with_idempotency_key(&number.to_string())] {
                let mut outcome = caller.call(&method, request.clone()).await.result.map_err(|refusal| refusal.message);
                outcome.iter_mut().for_each(|doc| doc["etag"] = Value::Null);
                outcomes.push(outcome);
            }
            assert_eq!(outcomes[0], outcomes[1], "write {number}: {method} {request}");
        }
    }
}
