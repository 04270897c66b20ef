//! Schemas that share a table, through rollouts, rollbacks and outages.

mod breaks;
mod builds;
mod erasure;
mod held_back;
mod leases;
mod returns;
mod teams;
mod upgrade;

use std::sync::Arc;

use leadkey_tests::{Backend, Caller, Deployment, Proxy, Reply, Setup, Sidecar, eventually};
use serde_json::{Value, json};

const DESK: &str = include_str!("desk.proto");

/// Pairs of a text in the schema and what goes in front of it, or replaces it if it is no comment.
type Edits<'a> = &'a [(&'a str, &'a str)];

const INDEX_KEY: (&str, &str) =
    ("// more keys", r#"index: { name: "ByOwner" partition: "T#{$tenant}#{owner}" sort: "{id}" }"#);
const INDEX_READ: (&str, &str) = (
    "// more methods",
    r#"rpc ListOwned(Owner) returns (Tickets) { option (leadkey.v1.pattern) = { query: { entity: "Ticket" index: "ByOwner" } }; }"#,
);
const INDEX: Edits<'_> = &[INDEX_KEY, INDEX_READ];
const SOFT_DELETE: Edits<'_> =
    &[("// more fields", "google.protobuf.Timestamp deleted = 10 [(leadkey.v1.field).role = DELETE_TIME];")];
const ETAG: Edits<'_> = &[("// more fields", "string etag = 11 [(leadkey.v1.field).role = ETAG];")];
const ENUM_VALUE: Edits<'_> = &[("OPEN = 1;", "OPEN = 1; CLOSED = 2;")];
const REKEYED: Edits<'_> = &[("TICKET#{id}", "T#{id}")];

fn desk(edits: Edits<'_>) -> String {
    edits.iter().fold(DESK.to_owned(), |schema, (text, new)| {
        assert!(schema.contains(text), "{text}");
        schema.replace(text, &if text.starts_with("//") { format!("{new}\n{text}") } else { (*new).into() })
    })
}

/// One DynamoDB, for deployments that each have a schema of their own.
struct Cloud {
    proxy: Proxy,
}

impl Cloud {
    fn new() -> Self {
        Self { proxy: Proxy::start() }
    }

    fn setup(&self, schema: &str) -> Setup {
        Setup::at(self.proxy.url().into()).schema(schema).config("control.poll_interval = '200ms'")
    }

    fn deploy(&self, edits: Edits<'_>) -> Arc<Deployment> {
        self.setup(&desk(edits)).deploy()
    }

    async fn start(&self, edits: Edits<'_>) -> Sidecar {
        Sidecar::start(self.deploy(edits)).await
    }

    /// A sidecar of the first schema, which has stored a ticket `1`.
    async fn in_use() -> (Self, Sidecar) {
        let cloud = Self::new();
        let old = cloud.start(&[]).await;
        create(&old, "1").await.ok();
        (cloud, old)
    }
}

fn ann(sidecar: &Sidecar) -> Caller {
    sidecar.user("acme", "ann")
}

async fn create(sidecar: &Sidecar, id: &str) -> Reply {
    ann(sidecar).call("Create", json!({"id": id, "owner": "ann", "state": "OPEN"})).await
}

async fn get(sidecar: &Sidecar, id: &str) -> Reply {
    ann(sidecar).call("Get", json!({"id": id})).await
}

async fn owned(sidecar: &Sidecar) -> Reply {
    ann(sidecar).call("ListOwned", json!({"owner": "ann"})).await
}

fn ids(list: &Value) -> Vec<&str> {
    list["tickets"].as_array().into_iter().flatten().map(|ticket| ticket["id"].as_str().unwrap()).collect()
}

/// The first answer that is not `SCHEMA_PENDING`.
async fn once_served(call: impl AsyncFn() -> Reply) -> Reply {
    eventually("the call to be served", async || Some(call().await).filter(|it| it.outcome() != "SCHEMA_PENDING")).await
}

async fn pending_becomes(sidecar: &Sidecar, count: f64) {
    let pending = async || sidecar.metric("leadkey_schema_pending", &[("table", "desk")]).await;
    eventually("the count of what is pending", async || (pending().await == count).then_some(())).await;
}

fn status(deployment: &Deployment) -> Value {
    let output = deployment.run(&["status", "--json"]);
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn next(deployment: &Deployment) -> String {
    status(deployment)["next"].as_str().unwrap_or_default().into()
}

fn lease_of(sidecar: &Sidecar) -> Option<String> {
    let status = status(sidecar);
    let mut leases = status["tables"][0]["sidecars"].as_array().unwrap().iter();
    leases.find(|it| it["address"] == sidecar.listening("grpc")).map(|it| it["name"].as_str().unwrap().into())
}
