//! Items that other code wrote: what Leadkey reads in them, and what that code finds after Leadkey's writes.

mod brackets;
mod delimiters;
mod empties;
mod encodings;
mod identity;
mod ids;
mod ill_typed;
mod liberal;
mod lower;
mod missing;
mod sentinels;
mod stale_rows;
mod tenants;
mod time_keys;
mod twins;
mod versions;

use leadkey_tests::{Backend, Caller, Reply, Sidecar};
use serde_json::{Value, json};

use crate::patterns::sketch::Sketch;

const BY_ID: &str = "string id = 1;";

/// A schema whose entity `Doc` has these fields after its `id`, and these options after its key. It has the methods
/// `Get`, `List`, `Create`, `Put`, `Update`, `Upsert` and `Delete`.
fn docs_with(options: &str, fields: &str) -> Sketch {
    let key = r#"key: { partition: "T#{$tenant}" sort: "DOC#{id}" }"#;
    standard_methods(&format!("{key} {options}"), &format!("{BY_ID} {fields}"), BY_ID)
}

fn docs(fields: &str) -> Sketch {
    docs_with("", fields)
}

/// As [`docs_with`], for a `Doc` with any key. `key_fields` are the request of `Get` and `Delete`.
fn standard_methods(options: &str, fields: &str, key_fields: &str) -> Sketch {
    let update = "Doc doc = 1; google.protobuf.FieldMask update_mask = 2;";
    Sketch::of(&format!("message Doc {{ option (leadkey.v1.entity) = {{ {options} }}; {fields} }}"))
        .rpc("Get", key_fields, "Doc", r#"get: { entity: "Doc" }"#)
        .rpc("List", PAGE_REQUEST, PAGE, r#"query: { entity: "Doc" }"#)
        .rpc("Create", "Doc", "Doc", r#"create: { entity: "Doc" }"#)
        .rpc("Put", "Doc", "Doc", r#"put: { entity: "Doc" }"#)
        .rpc("Update", update, "Doc", &updating(""))
        .rpc("Upsert", update, "Doc", &updating("upsert: true"))
        .rpc("Delete", key_fields, "Doc", r#"delete: { entity: "Doc" }"#)
}

const PAGE_REQUEST: &str = "int32 page_size = 14; string page_token = 15;";
const PAGE: &str = "repeated Doc items = 1; string next_page_token = 2;";

fn updating(options: &str) -> String {
    format!(r#"update: {{ entity: "Doc" {options} }}"#)
}

fn applying(clauses: &str) -> String {
    updating(&format!(r#"apply: "{clauses}""#))
}

fn querying(options: &str) -> String {
    format!(r#"query: {{ entity: "Doc" {options} }}"#)
}

fn s(text: &str) -> Value {
    json!({"S": text})
}

fn n(number: impl ToString) -> Value {
    json!({"N": number.to_string()})
}

fn stored_null() -> Value {
    json!({"NULL": true})
}

/// An item of the tenant `acme`, in DynamoDB JSON.
fn item(sort_key: &str, attributes: Value) -> Value {
    with(&json!({"PK": s("T#acme"), "SK": s(sort_key)}), attributes)
}

fn doc(id: &str, attributes: Value) -> Value {
    with(&item(&format!("DOC#{id}"), json!({"id": s(id)})), attributes)
}

/// The object with these entries set, and without those that are null.
fn with(object: &Value, changes: Value) -> Value {
    let mut entries = object.as_object().unwrap().clone();
    entries.extend(changes.as_object().unwrap().clone());
    entries.retain(|_, value| !value.is_null());
    entries.into()
}

/// A sidecar over the table `app`, and a caller of the tenant `acme`.
struct App {
    sidecar: Sidecar,
    caller: Caller,
    /// Each write has an idempotency key, which makes it read its item first.
    is_keyed: bool,
}

impl App {
    async fn start(backend: Backend, schema: &Sketch, items: &[Value]) -> Self {
        let mut setup = schema.setup(backend).config("budget.tenant.read_units_per_second = inf");
        if !items.is_empty() {
            setup = setup.seed("app", json!(items));
        }
        let sidecar = setup.start().await;
        Self { caller: sidecar.user("acme", "ann"), sidecar, is_keyed: false }
    }

    /// Two, each with its own table: one whose writes go blind where they can, and one whose writes read first.
    async fn both_ways(backend: Backend, schema: &Sketch, items: &[Value]) -> [Self; 2] {
        let blind = Self::start(backend, schema, items).await;
        [blind, Self { is_keyed: true, ..Self::start(backend, schema, items).await }]
    }

    fn act_for(&mut self, tenant: &str) {
        self.caller = self.sidecar.user(tenant, "ann");
    }

    async fn write(&self, method: &str, request: Value) -> Reply {
        // The output of a failed test then shows which way it went.
        println!("{method} {request}{}", if self.is_keyed { ", with an idempotency key" } else { "" });
        if self.is_keyed {
            return self.caller.with_idempotency_key(&fastrand::u64(..).to_string()).call(method, request).await;
        }
        self.caller.call(method, request).await
    }

    async fn update(&self, mask: &str, doc: Value) -> Reply {
        self.write("Update", json!({"doc": doc, "update_mask": mask})).await
    }

    async fn get(&self, id: &str) -> Reply {
        self.caller.call("Get", json!({"id": id})).await
    }

    /// The items of every page.
    async fn list(&self, method: &str, request: Value) -> Vec<Value> {
        self.caller.pages(method, request, "items").await.concat()
    }

    async fn ids(&self, method: &str, request: Value) -> Vec<String> {
        self.list(method, request).await.iter().map(|item| item["id"].as_str().unwrap().into()).collect()
    }

    /// The stored items, in the order of their keys' text.
    async fn table(&mut self) -> Vec<Value> {
        sorted(&self.sidecar.items("app").await)
    }

    async fn skipped(&self) -> f64 {
        self.sidecar.metric("leadkey_skipped_items_total", &[]).await
    }

    async fn wait_for_log(&self, text: &str) {
        leadkey_tests::eventually(text, async || self.sidecar.log().contains(text).then_some(())).await;
    }
}

fn sorted(items: &[Value]) -> Vec<Value> {
    let mut items = items.to_vec();
    items.sort_by_key(|item| (item["PK"].to_string(), item["SK"].to_string()));
    items
}
