use leadkey_tests::{Backend, Setup, leadkey, repository, run};
use serde_json::{Value, json};

use super::explain;
use crate::docs::{blocks, shell};

fn rules(explained: &Value, name: &str) -> Vec<String> {
    let named = explained["policy"].as_array().unwrap().iter().filter(|rule| rule["name"] == name);
    named.map(|rule| rule["text"].as_str().unwrap().into()).collect()
}

#[test]
fn the_examples_in_the_docs_print_what_they_show() {
    let (commands, outputs) = (blocks("docs/explain.md", "sh"), blocks("docs/explain.md", "console"));
    assert_eq!(commands.len(), outputs.len());
    for (command, output) in commands.iter().zip(outputs) {
        let printed = run(shell(command).current_dir(repository())).ok();
        for line in output.lines().filter(|line| line.trim() != "...") {
            assert!(printed.lines().any(|printed| printed == line), "{line:?} in:\n{printed}");
        }
    }
}

#[test]
fn the_least_units_count_size_indexes_transactions_and_receipts() {
    let shop = Setup::shop(Backend::Engine).write();
    let large = json!({"product": {"sku": "A1", "name": "x".repeat(5500)}});
    for method in ["CreateProduct", "UpdateProduct"] {
        assert_eq!(explain(&shop, method, &large, &[])["least"], json!({"read_units": 0.0, "write_units": 6.0}));
    }
    let order = json!({"order": {"customer_id": "ann", "order_id": "o1", "lines": [{"sku": "A1", "quantity": 1}]}});
    let explained = explain(&shop, "PlaceOrder", &order, &["-H", "idempotency-key: 1"]);
    assert_eq!(explained["least"]["write_units"], 7.0);
    let keys = explained["requests"][0]["keys"].as_array().unwrap();
    assert_eq!(Vec::from_iter(keys.iter().map(|key| &key["action"])), ["put", "indexed", "update", "put"]);
    assert_eq!(keys[0]["key"], json!({"PK": {"S": "T#acme#CUSTOMER#ann"}, "SK": {"S": "ORDER#o1"}}));
    let shipped = explain(&shop, "ShipOrder", &json!({"customer_id": "ann", "order_id": "o1"}), &[]);
    assert_eq!(shipped["requests"][0]["keys"][1]["action"], "unindexed");
    assert!(!shop.path("data").exists(), "the configured engine was opened");
}

#[test]
fn requests_that_follow_an_answer_are_told_from_those_that_are_certain() {
    let reads = Setup::new(Backend::Engine).schema_file("tests/e2e/patterns/reads.proto").write();
    let rounds = |explained: Value| {
        Value::from_iter(explained["requests"].as_array().unwrap().iter().map(|it| it["round"].clone()))
    };
    assert_eq!(rounds(explain(&reads, "ListHits", &json!({}), &[])), json!([1, 1, 1, 1, 1]));
    assert_eq!(rounds(explain(&reads, "PutHead", &json!({"name": "h"}), &[])), json!([1, 2]));
    let text = reads.run(&["explain", "PutHead"]).ok();
    let expected =
        ["Request 1: GetItem, sent whatever is stored", "Request 2: PutItem, depends on the answers before it"];
    assert!(expected.iter().all(|line| text.contains(line)), "{text}");
}

#[test]
fn the_policy_is_the_callers_own_under_the_configuration() {
    let config = "tables.app = 'app-{tenant}'\nbudget.overrides.acme.daily.write_units = 7\n\
                  budget.tables.app.read_units_per_second = 40\nbudget.call.max_read_units = 9";
    let writes = Setup::new(Backend::Engine).schema_file("tests/e2e/patterns/writes.proto").config(config).write();
    let explained = explain(&writes, "GetNote", &json!({"id": "n"}), &["--scope", ""]);
    assert_eq!(explained["requests"][0]["body"]["TableName"], "app-acme");
    assert_eq!(explained["supposed"]["refusal"]["reason"], "NOT_FOUND");
    assert_eq!(rules(&explained, "hidden"), ["`verdict` is left out, as the caller lacks `review.read`"]);
    let budgets = [
        "call: `max_read_units = 9`",
        "tenant: `daily.write_units = 7`, `read_units_per_second = 3000`, `write_units_per_second = 1000`",
        "tables.app: `read_units_per_second = 40`",
    ];
    assert_eq!(rules(&explained, "budget"), budgets);
    assert_eq!(rules(&explain(&writes, "GetNote", &json!({"id": "n"}), &[]), "hidden"), [""; 0]);
    assert!(!writes.path("leadkey-spend.jsonl").exists());
}

#[test]
fn a_call_that_could_never_be_sent_fails_with_its_cause() {
    let shop = Setup::shop(Backend::Engine).write();
    let restock = r#"{"sku": "A1", "quantity": 1}"#;
    let refused = shop.run(&["explain", "Restock", restock, "--scope", ""]);
    assert!(refused.stdout.contains("`catalog.write`, which the caller lacks"), "{refused:?}");
    refused.failed(&["NOT_ALLOWED"]);
    shop.run(&["explain", "Restock", r#"{"sku": "A1"}"#]).failed(&["NOT_ALLOWED", "require"]);
    shop.run(&["explain", "GetProduct"]).failed(&["BAD_REQUEST", "sku"]);
    shop.run(&["explain", "PlaceOrder", r#"{"order": {"customer_id": "dev"}}"#]).failed(&["idempotency-key"]);
    shop.run(&["explain", "Restok"]).failed(&["did you mean `Restock`"]);
    shop.run(&["explain", "Restock", r#"{"skew": 1}"#]).failed(&["RestockRequest", "skew"]);
    shop.run(&["explain", "Restock", restock, "--tenant", "a#b"]).failed(&["tenant"]);
    shop.run(&["explain", "Restock", restock, "--load", "shp=items.json"]).failed(&["no table `shp`"]);
    run(leadkey().current_dir(tempfile::tempdir().unwrap().path()).args(["explain", "Restock"])).failed(&["--schema"]);
}

#[test]
fn key_text_cannot_drive_the_terminal() {
    let shop = Setup::shop(Backend::Engine).write();
    let text = shop.run(&["explain", "GetProduct", r#"{"sku": "\u001b[2J\u009b1m\n"}"#]).ok();
    assert!(text.contains(r"\u001b[2J\u009b1m\n") && !text.contains(['\u{1b}', '\u{9b}']), "{text}");
}

#[test]
fn a_watch_has_a_policy_and_no_request() {
    let tasks = Setup::new(Backend::Engine).schema_file("examples/tasks/tasks.proto").write();
    let explained = explain(&tasks, "WatchUrgent", &json!({}), &[]);
    assert_eq!((&explained["requests"], &explained["supposed"]["refusal"]), (&json!([]), &Value::Null));
    assert!(rules(&explained, "filter")[0].contains("done = false"));
    assert!(explained["notes"][0].as_str().unwrap().contains("the table's stream"));
    tasks.run(&["explain", "WatchUrgent", "--tenant", ""]).failed(&["NOT_ALLOWED"]);
}

#[test]
fn a_request_and_items_as_windows_saves_them_give_the_same_explanation() {
    let shop = Setup::shop(Backend::Engine).write();
    let item = json!([{"PK": {"S": "T#acme#PRODUCT#A1"}, "SK": {"S": "PRODUCT"}, "entityType": {"S": "Product"}}]);
    let explained = |save: fn(String) -> String| {
        let request = shop.write("request.json", save(format!("{:#}\n", json!({"sku": "A1"}))));
        let items = format!("--load=shop={}", shop.write("items.json", save(format!("{item:#}\n"))).display());
        run(shop.command(&["explain", "GetProduct", "-", &items]).stdin(std::fs::File::open(request).unwrap())).ok()
    };
    let clean = explained(|text| text);
    assert!(clean.contains("On the 1 item given the call succeeds"), "{clean}");
    assert_eq!(explained(|text| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))), clean);
}
