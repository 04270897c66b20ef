//! What `explain` prints, beside what a sidecar sends to its endpoint for the same call.

use leadkey_store::Item;
use leadkey_tests::{Backend, Setup, Sidecar};
use serde_json::{Value, json};

use super::explain;

const IDEMPOTENCY_KEY: &str = "the-key";

struct Comparison {
    sidecar: Sidecar,
    /// Deployed names.
    tables: &'static [&'static str],
    /// More options for `explain`.
    options: Vec<String>,
}

impl Comparison {
    async fn start(setup: Setup, tables: &'static [&'static str]) -> Self {
        Self { sidecar: setup.start().await, tables, options: Vec::new() }
    }

    async fn of(schema: &str, tables: &'static [&'static str]) -> Self {
        Self::start(Setup::new(Backend::Proxied).schema_file(format!("tests/e2e/patterns/{schema}.proto")), tables)
            .await
    }

    async fn check(&mut self, method: &str, request: Value, operations: &[&str]) -> Value {
        self.check_with(method, request, None, operations).await
    }

    /// Explains the call on the items that are stored now, then makes it. Gives its response.
    async fn check_with(&mut self, method: &str, request: Value, key: Option<&str>, operations: &[&str]) -> Value {
        let mut options = self.options.clone();
        options.extend(key.map(|key| format!("--header=idempotency-key: {key}")));
        for table in self.tables {
            let items = json!(self.sidecar.items(table).await).to_string();
            options.push(format!("--load={table}={}", self.sidecar.write(&format!("{table}.json"), items).display()));
        }
        let (sidecar, proxy) = (&self.sidecar, self.sidecar.proxy());
        proxy.reset_counts();
        let explained = explain(sidecar, method, &request, &Vec::from_iter(options.iter().map(String::as_str)));
        assert_eq!(proxy.count("any") + proxy.count("DescribeTable"), 0, "explain reached the backend");

        let ann = sidecar.user("acme", "ann");
        let reply = key.map_or(ann.clone(), |key| ann.with_idempotency_key(key)).call(method, request).await;
        let sent = proxy.requests("any").into_iter().map(|it| json!({"operation": it.operation, "body": it.body}));
        let (sent, printed) = (Vec::from_iter(sent), explained["requests"].as_array().unwrap());
        assert_eq!(Vec::from_iter(printed.iter().map(|it| it["operation"].as_str().unwrap())), operations, "{method}");
        assert_eq!(comparable(printed), comparable(&sent), "{method}");

        let supposed = &explained["supposed"];
        assert_eq!(supposed["refusal"]["reason"].as_str().unwrap_or("OK"), reply.outcome(), "{method}");
        let units = [("read_units", reply.read_units()), ("write_units", reply.write_units())];
        for (side, used) in units {
            assert_eq!(supposed[side], used, "{side} of {method}");
            assert!(explained["least"][side].as_f64().unwrap() <= used, "least {side} of {method}");
        }
        reply.result.unwrap_or_default()
    }
}

/// In a fixed order, as requests that go together arrive in any, and without the values that each call makes afresh.
fn comparable(requests: &[Value]) -> Vec<String> {
    let text = |request: &Value| format!("{} {}", request["operation"], without_generated(&request["body"]));
    let mut requests = Vec::from_iter(requests.iter().map(text));
    requests.sort();
    requests
}

fn without_generated(json: &Value) -> Value {
    let is_ulid =
        |part: &str| part.len() == 26 && part.bytes().all(|it| it.is_ascii_digit() || it.is_ascii_uppercase());
    let is_time = |part: &str| part.len() == 27 && part.starts_with("20") && part.ends_with('Z');
    let is_epoch = |part: &str| part.parse::<f64>().is_ok_and(|seconds| (1.7e9..4e9).contains(&seconds));
    let fixed = |part| if is_ulid(part) || is_time(part) || is_epoch(part) { "GENERATED" } else { part };
    match json {
        Value::String(text) => Vec::from_iter(text.split('#').map(fixed)).join("#").into(),
        Value::Array(members) => members.iter().map(without_generated).collect(),
        // A receipt holds the encoded response, etags and times included.
        Value::Object(members) => members
            .iter()
            .map(|(name, it)| {
                (name.clone(), if name == "contents" { json!("GENERATED") } else { without_generated(it) })
            })
            .collect(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn the_shop_under_its_deployed_names() {
    let setup = Setup::shop(Backend::Proxied).config("tables.shop = 'prod-shop'");
    let mut shop = Comparison::start(setup, &["prod-shop", "leadkey_receipts"]).await;
    let product = json!({"product": {"sku": "A1", "name": "x".repeat(3000), "price": "1.50", "stock": 9}});
    shop.check("GetProduct", json!({"sku": "none"}), &["GetItem"]).await;
    let created = shop.check("CreateProduct", product.clone(), &["PutItem"]).await;
    shop.check("CreateProduct", product, &["PutItem"]).await;
    let change = json!({"product": {"sku": "A1", "name": "Anvil", "etag": created["etag"]}});
    shop.check("UpdateProduct", change, &["UpdateItem"]).await;
    shop.check("Restock", json!({"sku": "A1", "quantity": 5}), &["UpdateItem"]).await;
    shop.check("ListOpenOrders", json!({"since": "2020-01-01T00:00:00Z"}), &["Query"; 4]).await;
    shop.check("ListOrders", json!({"customer_id": "ann", "page_size": 5}), &["Query"]).await;
    let order = json!({"order": {"customer_id": "ann", "order_id": "o1", "lines": [{"sku": "A1", "quantity": 2}]}});
    shop.check_with("PlaceOrder", order, Some(IDEMPOTENCY_KEY), &["TransactWriteItems"]).await;
    shop.check("ShipOrder", json!({"customer_id": "ann", "order_id": "o1"}), &["UpdateItem"]).await;
    shop.check("DeleteProduct", json!({"sku": "A1"}), &["DeleteItem"]).await;
}

#[tokio::test]
async fn reads_of_every_kind_with_their_later_pages_and_fetches() {
    let row = |id: &str, shard: u32| {
        let (partition, sort) = (format!("T#acme#{shard}"), format!("R#{shard:020}"));
        json!({
            "PK": {"S": "T#acme"}, "SK": {"S": format!("ROW#{id}")}, "id": {"S": id}, "rank": {"N": shard.to_string()},
            "colour": {"S": if id == "c" { "red" } else { "blue" }}, "GSI2PK": {"S": partition}, "GSI2SK": {"S": sort},
        })
    };
    let setup = Setup::new(Backend::Proxied).schema_file("tests/e2e/patterns/reads.proto");
    let mut reads =
        Comparison::start(setup.seed("app", json!([row("a", 1), row("b", 2), row("c", 3)])), &["app"]).await;
    reads.check("GetRowNow", json!({"id": "a"}), &["GetItem"]).await;
    reads.check("GetRows", json!({"ids": ["a", "z", "b"]}), &["BatchGetItem"]).await;
    reads.check("GetTogether", json!({"id": "a", "other": "b"}), &["TransactGetItems"]).await;
    reads.check("GetFamilyAfter", json!({"after": "a"}), &["Query"]).await;
    reads.check("FirstRedRow", json!({}), &["Query", "Query"]).await;
    let fetched = [["Query"; 3], ["BatchGetItem"; 3]].concat();
    reads.check("ListByRandomShard", json!({}), &fetched).await;
    reads.check("ScanRows", json!({"segment": 0, "total_segments": 1}), &["Scan", "Scan"]).await;

    let first = reads.sidecar.user("acme", "ann").call("ListThree", json!({"page_size": 1})).await.ok();
    reads.check("ListThree", json!({"page_token": first["next_page_token"]}), &["Query"]).await;
}

#[tokio::test]
async fn transactions_and_batches_that_read_first_or_not() {
    let mut bank = Comparison::of("steps", &["bank", "ledger"]).await;
    let accounts = json!({"accounts": [{"id": "a", "balance": 10}, {"id": "b"}]});
    bank.check("OpenEach", accounts, &["PutItem", "PutItem"]).await;
    let transfer = json!({"from": "a", "to": "b", "amount": 4});
    bank.check("Transfer", transfer, &["BatchGetItem", "TransactWriteItems"]).await;
    let payments = json!({"payments": [{"id": "a", "amount": 1}]});
    bank.check_with("DepositEach", payments, Some(IDEMPOTENCY_KEY), &["PutItem", "GetItem", "TransactWriteItems"])
        .await;
    bank.check("Close", json!({"id": "a", "heir": "b"}), &["TransactWriteItems"]).await;
}

#[tokio::test]
async fn puts_unique_markers_and_soft_deletes() {
    let mut users = Comparison::of("lifecycle", &["app", "app_uniques"]).await;
    let user = |email: &str| json!({"user": {"id": "u1", "email": email}});
    users.check("Create", user("a@example.com"), &["TransactWriteItems"]).await;
    users.check("Put", user("b@example.com"), &["GetItem", "TransactWriteItems"]).await;
    users.check("Delete", json!({"id": "u1"}), &["GetItem", "TransactWriteItems"]).await;
}

#[tokio::test]
async fn a_vector_search() {
    let setup = Setup::new(Backend::Proxied).schema_file("examples/search/search.proto");
    let mut articles = Comparison::start(setup, &["articles"]).await;
    let article = json!({"slug": "a", "language": "en", "embedding": [1, 0.5, 0]});
    articles.check("PutArticle", article, &["GetItem", "PutItem"]).await;
    articles.check("FindArticles", json!({"embedding": [1, 0.1, 0], "language": "en"}), &["SearchVectors"]).await;
}

#[tokio::test]
async fn a_sidecar_that_has_learnt_the_size_of_the_items() {
    let mut reads = Comparison::of("reads", &["app"]).await;
    let rows = Vec::from_iter(["a", "b", "c"].map(|id| json!({"id": id, "body": "x".repeat(2000)})));
    let ann = reads.sidecar.user("acme", "ann");
    ann.call("PutRows", json!({"rows": rows})).await.ok();
    reads.check("ListCapped", json!({}), &["Query", "Query"]).await;
    let item: Item = serde_json::from_value(reads.sidecar.items("app").await.remove(0)).unwrap();
    reads.options.push(format!("--item-bytes={}", item.size()));
    reads.check("ListCapped", json!({}), &["Query"]).await;
}
