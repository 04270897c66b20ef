//! What every method of the published schemas asks of DynamoDB, against `recorded.txt`.
//!
//! A line there has a method, a situation, the outcome, the read and write units, and the requests with their counts
//! of keys or actions. `LEADKEY_TEST_REWRITE=1` records it anew.

mod requests;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use leadkey_schema::Schema;
use leadkey_store::{Change, Item, ItemKey, Scan, Store, TableDefinition, Write};
use leadkey_tests::{Backend, Caller, Request, S3, Setup, Sidecar, repository};
use prost_reflect::{MessageDescriptor, MethodDescriptor};
use serde_json::{Value, json};

use self::requests::{Maker, Shape, option, texts_under};
use crate::docs::blocks;

const RECORDED: &str = "tests/e2e/baseline/recorded.txt";

/// What the reference's examples leave out.
const HEADER: &str = r#"syntax = "proto3"; import "leadkey/v1/options.proto"; import "google/rpc/status.proto";
    import "google/type/date.proto"; import "google/protobuf/timestamp.proto";
    import "google/protobuf/duration.proto";"#;

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(&path) else { return vec![path] };
    entries.flat_map(|entry| files_under(entry.unwrap().path())).collect()
}

/// The text of each schema, by its file. A page has one if it declares a table.
fn schemas() -> BTreeMap<String, String> {
    let files = ["examples", "docs", "tests/models"].into_iter().flat_map(|it| files_under(repository().join(it)));
    let schema = |path: PathBuf| {
        let name = path.strip_prefix(repository()).unwrap().to_str().unwrap().to_owned();
        let text = match path.extension()?.to_str()? {
            "proto" => fs::read_to_string(&path).unwrap(),
            "md" => Some(blocks(&name, "proto").concat()).filter(|text| text.contains("(leadkey.v1.table)"))?,
            _ => return None,
        };
        Some((name, if text.contains("syntax =") { text } else { format!("{HEADER}{text}") }))
    };
    files.filter_map(schema).collect()
}

/// A method that creates each entity, since a schema may have none.
fn seeding_service(entities: &[MessageDescriptor]) -> String {
    let methods = entities.iter().map(|entity| {
        let (name, full_name) = (entity.name(), entity.full_name());
        // A create would pick its own shard.
        let verb = if entity.fields().any(|field| requests::role(&field) == "SHARD") { "put" } else { "create" };
        let pattern = format!(r#"{verb}: {{ entity: "{full_name}" }} access: {{ scopes: "seed" }}"#);
        format!(
            "rpc Seed{name}(.{full_name}) returns (.{full_name}) {{ option (leadkey.v1.pattern) = {{ {pattern} }}; }}"
        )
    });
    format!("\nservice Seeding {{ {} }}", String::from_iter(methods))
}

/// A stored item, and the entity that it was made for.
#[derive(Clone, PartialEq)]
struct Seed {
    entity: String,
    table: usize,
    item: Item,
}

struct Bench {
    sidecar: Sidecar,
    caller: Caller,
    tables: Vec<TableDefinition>,
    /// What the tables held when they were last looked at.
    held: Vec<(usize, Item)>,
    store: Box<dyn Store>,
}

impl Bench {
    async fn look(&mut self) {
        self.held.clear();
        for (number, table) in self.tables.iter().enumerate() {
            let table = table.name.clone();
            let scan = Scan { table, index: None, segment: 0, segments: 1, consistent: true, limit: 1000, after: None };
            self.held.extend(self.store.scan(&scan).await.unwrap().value.items.into_iter().map(|item| (number, item)));
        }
    }

    /// Leaves the tables with these items and no others.
    async fn hold(&mut self, seeds: &[&Seed]) {
        let wanted = Vec::from_iter(seeds.iter().map(|seed| (seed.table, seed.item.clone())));
        for (table, item) in self.held.iter().filter(|held| !wanted.contains(held)) {
            let table = &self.tables[*table];
            let target = ItemKey { table: table.name.clone(), key: table.key.of(item) };
            self.store.write(Write { target, change: Change::Delete, condition: None }.into()).await.unwrap();
        }
        for (number, table) in self.tables.iter().enumerate() {
            let lacking = wanted.iter().filter(|seed| seed.0 == number && !self.held.contains(seed));
            for items in Vec::from_iter(lacking.map(|(_, item)| item.clone())).chunks(25) {
                assert_eq!(self.store.batch_put(&table.name, items).await.unwrap().value, []);
            }
        }
        self.held = wanted;
    }

    /// Creates the items that requests refer to. Each has the etag that a request gives.
    async fn seed(&mut self, maker: &Maker<'_>, entities: &[MessageDescriptor]) -> Vec<Seed> {
        let mut seeds = Vec::new();
        for entity in entities {
            for item in maker.items(entity) {
                let (before, reply) =
                    (self.held.clone(), self.caller.call(&format!("Seed{}", entity.name()), item).await);
                // Two entities can have one key, when all their fields have one value.
                if reply.outcome() == "ALREADY_EXISTS" {
                    continue;
                }
                let etag = requests::etag_of(entity, &reply.ok());
                self.look().await;
                for (table, item) in self.held.iter().filter(|held| !before.contains(held)) {
                    let stored = json!(item).to_string();
                    let stored = etag.as_ref().map_or(stored.clone(), |etag| stored.replace(etag, requests::ETAG));
                    let item = serde_json::from_str(&stored).unwrap();
                    seeds.push(Seed { entity: entity.name().into(), table: *table, item });
                }
            }
        }
        seeds
    }

    /// The outcome, units and requests of one call.
    async fn measure(&mut self, method: &MethodDescriptor, request: Value, key: Option<String>) -> String {
        let caller = key.map_or(self.caller.clone(), |key| self.caller.with_idempotency_key(&key));
        self.sidecar.proxy().reset_counts();
        let reply = caller.call(method.full_name(), request.clone()).await;
        let sent = self.sidecar.proxy().requests("any");
        if sent.iter().any(|request| request.is("write")) {
            self.look().await;
        }
        let mut outcome = reply.outcome().to_owned();
        for status in reply.result.iter().filter_map(|response| response["statuses"].as_array()).flatten() {
            outcome += &format!("/{}", status["details"][0]["reason"].as_str().unwrap_or("OK"));
        }
        let units = |kind| reply.metadata.get(&format!("leadkey-{kind}-units")).map_or("0", String::as_str);
        let mut words = vec![outcome, units("read").into(), units("write").into()];
        words.extend(sent.iter().map(describe));
        words.join(" ")
    }
}

fn describe(request: &Request) -> String {
    let batches = request.body["RequestItems"].as_object().into_iter().flat_map(|tables| tables.values());
    let lists = batches.map(|batch| batch.get("Keys").unwrap_or(batch)).chain([&request.body["TransactItems"]]);
    let operation = request.operation.trim_end_matches("Items").trim_end_matches("Item");
    match lists.filter_map(Value::as_array).map(Vec::len).sum() {
        0 => operation.into(),
        count => format!("{operation}({count})"),
    }
}

/// The lines of one schema.
async fn record(name: &str, text: &str) -> String {
    let schema = Schema::from_sources(&[("schema.proto", text)]);
    let schema = schema.unwrap_or_else(|problems| panic!("{name} no longer loads: {problems:?}"));
    let entities = Vec::from_iter(schema.pool.all_messages().filter(|it| !option(&it.options(), "entity").is_null()));
    let budget = "budget.tenant = { read_units_per_second = 1000000, write_units_per_second = 1000000 }";
    let mut setup =
        Setup::new(Backend::Proxied).schema(&(text.to_owned() + &seeding_service(&entities))).config(budget);
    let bucket = if text.contains("offload_above") { Some(S3::start().await) } else { None };
    if let Some(bucket) = &bucket {
        setup = setup.config(&bucket.config());
    }
    let sidecar = setup.start().await;
    let maker = Maker { file: name, entities: &entities, dimensions: requests::dimensions(text) };
    let caller = sidecar.caller(requests::claims(text, &sidecar.scopes())).with("cache-control", "no-cache");
    let mut tables = schema.table_definitions();
    // No two calls have one idempotency key, so receipts can stay.
    tables.retain(|table| !table.name.starts_with("leadkey_"));
    let mut bench = Bench { store: Box::new(sidecar.dynamodb()), sidecar, caller, tables, held: Vec::new() };
    let seeds = bench.seed(&maker, &entities).await;

    let mut lines = format!("# {name}\n");
    for method in schema.pool.services().flat_map(|service| Vec::from_iter(service.methods())) {
        let (pattern, plain) = (option(&method.options(), "pattern"), maker.request(&method, Shape::Plain));
        if method.is_server_streaming() {
            let opened = bench.caller.try_watch(method.full_name(), plain).await;
            lines += &format!("{} open: {} 0 0\n", method.name(), opened.map_or_else(|it| it.reason, |_| "OK".into()));
            continue;
        }
        let writes = ["create", "put", "update", "delete"].iter().any(|verb| !texts_under(&pattern, verb).is_empty());
        let created = texts_under(&pattern, "create");
        let others = Vec::from_iter(seeds.iter().filter(|seed| !created.contains(&seed.entity)));
        let mut situations =
            vec![("empty", Vec::new(), plain.clone()), ("held", seeds.iter().collect(), plain.clone())];
        if !created.is_empty() && !pattern["transact"].is_null() {
            // All but what the transaction creates, so that it can succeed.
            situations.push(("ready", others.clone(), plain.clone()));
        }
        for (situation, shape) in [("etag", Shape::Etag), ("mask", Shape::Mask), ("star", Shape::Star)] {
            let request = maker.request(&method, shape);
            situations.extend((writes && request != plain).then(|| (situation, others.clone(), request)));
        }
        for (situation, held, request) in situations {
            for suffix in if writes { &["", "+key"][..] } else { &[""] } {
                let call = format!("{} {situation}{suffix}", method.name());
                bench.hold(&held).await;
                let key = (!suffix.is_empty()).then(|| call.replace(' ', "-"));
                lines += &format!("{call}: {}\n", bench.measure(&method, request.clone(), key).await);
            }
        }
    }
    lines
}

/// What each call did, by its schema, method and situation.
fn parse(text: &str) -> BTreeMap<String, &str> {
    let (mut calls, mut schema) = (BTreeMap::new(), "");
    for line in text.lines().filter(|line| !line.is_empty()) {
        match line.split_once(": ") {
            Some((call, result)) => drop(calls.insert(format!("{schema} {call}"), result)),
            None => schema = line.trim_start_matches("# "),
        }
    }
    calls
}

fn is_no_worse(now: &str, recorded: &str) -> bool {
    let [now, recorded] = [now, recorded].map(|result| Vec::from_iter(result.split(' ')));
    let units = |word: &str| word.parse::<f64>().unwrap();
    now[0] == recorded[0] && now.len() <= recorded.len() && (1..3).all(|at| units(now[at]) <= units(recorded[at]))
}

/// A few schemas at a time, each on a thread of its own, since deploying one blocks.
fn record_all() -> String {
    let (waiting, done) = (Mutex::new(schemas()), Mutex::new(BTreeMap::new()));
    let next = || waiting.lock().unwrap().pop_last();
    let work = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        while let Some((name, text)) = next() {
            let lines = runtime.block_on(record(&name, &text));
            done.lock().unwrap().insert(name, lines);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    Vec::from_iter(done.into_inner().unwrap().into_values()).join("\n")
}

#[test]
fn no_published_schema_changes_an_outcome_or_costs_more_than_was_recorded() {
    let text = record_all();
    let path = repository().join(RECORDED);
    if std::env::var_os("LEADKEY_TEST_REWRITE").is_some() {
        fs::write(&path, &text).unwrap();
    }
    let recorded = fs::read_to_string(path).unwrap();
    let (mut now, mut faults) = (parse(&text), Vec::new());
    for (call, recorded) in parse(&recorded) {
        match now.remove(&call) {
            Some(now) if is_no_worse(now, recorded) => {}
            now => faults.push(format!("{call}\n  recorded: {recorded}\n  now:      {}", now.unwrap_or("not called"))),
        }
    }
    faults.extend(now.iter().map(|(call, now)| format!("{call}\n  not recorded: {now}")));
    assert!(faults.is_empty(), "{}\nIf that is meant, set LEADKEY_TEST_REWRITE=1.", faults.join("\n"));
}

#[test]
fn only_another_outcome_or_a_higher_cost_is_worse() {
    let recorded = "OK 1 2 Get Update";
    assert!(["OK 1 2 Get Put", "OK 0 2 Update"].iter().all(|now| is_no_worse(now, recorded)));
    for now in ["NOT_FOUND 1 0 Get", "OK 1.5 2 Get Update", "OK 0 3 Update", "OK 1 2 Get Get Update"] {
        assert!(!is_no_worse(now, recorded), "{now}");
    }
}
