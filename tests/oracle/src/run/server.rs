//! One deployment for a batch of cases: which of their methods load, the sidecars, and the table at the end.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use leadkey_grpc::client::Client;
use leadkey_store::{Scan, Store};
use leadkey_tests::{Backend, Deployment, Process, Setup, Signal, eventually};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::Options;
use super::table::Table;
use crate::case::{Caller, Case};
use crate::finding::{Check, Finding};
use crate::schema::print::{TABLE, TABLE_NAME, print};
use crate::schema::{IMPORT_SCOPE, Load, SCOPE};
use crate::site::TENANTS;

const CONFIG: &str = r#"
schema.files = ["table.proto"]
budget.tenant = { read_units_per_second = inf, write_units_per_second = inf }
"#;

pub struct Server {
    deployment: Arc<Deployment>,
    sidecars: Vec<Process>,
    pub clients: Vec<Client>,
    /// By run, tenant, and whether the caller has the scope.
    tokens: [[[String; 2]; 2]; 2],
    data: TempDir,
}

impl Server {
    pub fn new(options: &Options) -> Self {
        // The engine syncs every write, which costs nothing in memory.
        let data = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).expect("a temporary folder can be made");
        let mut setup = Setup::new(options.backend).config(CONFIG).file("table.proto", TABLE);
        if options.backend == Backend::Engine {
            // A sweep would restart the versions of expired items at a moment that the model cannot know.
            setup = setup.config(&format!("backend = {{ path = {}, ttl_sweep_interval = '24h' }}", json!(data.path())));
        }
        if let Some(binary) = &options.binary {
            setup = setup.binary(binary);
        }
        for (name, value) in &options.environment {
            setup = setup.env(name, value);
        }
        let deployment = setup.write();
        let tokens = TENANTS.map(|run| {
            run.map(|tenant| {
                [IMPORT_SCOPE.into(), format!("{IMPORT_SCOPE} {SCOPE}")]
                    .map(|scope| deployment.issuer.sign(json!({"tenant_id": tenant, "scope": scope})))
            })
        });
        Self { deployment, sidecars: Vec::new(), clients: Vec::new(), tokens, data }
    }

    pub fn authorization(&self, run: usize, caller: Caller) -> String {
        format!("Bearer {}", self.tokens[run][caller.tenant][usize::from(caller.has_scope)])
    }

    fn command(&self, arguments: &[&str], slots: &BTreeSet<usize>) -> std::process::Command {
        let files = slots.iter().map(|slot| format!("{slot}.proto")).chain(["table.proto".into()]);
        let mut command = self.deployment.command(arguments);
        command.env("LEADKEY_SCHEMA__FILES", json!(Vec::from_iter(files)).to_string());
        command
    }

    /// Removes the methods that do not load, and reports where that differs from what the manual says.
    pub fn filter(&self, cases: &mut [Case]) -> Vec<(usize, Finding)> {
        let mut findings = Vec::new();
        let mut pending = BTreeSet::from_iter(0..cases.len());
        while !pending.is_empty() {
            let printed =
                HashMap::<_, _>::from_iter(pending.iter().map(|slot| (*slot, print(&cases[*slot].schema, *slot))));
            for (slot, printed) in &printed {
                fs::write(self.deployment.path(&format!("{slot}.proto")), &printed.text)
                    .expect("the folder is writable");
            }
            let output = leadkey_tests::run(&mut self.command(&["check", "--json"], &pending));
            let report: Json = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("check: {output:?}"));
            if report["sound"] == true {
                break;
            }
            let errors = report["findings"].as_array().into_iter().flatten().filter(|it| it["level"] == "error");
            let mut has_progressed = false;
            for error in errors {
                let file = Path::new(error["file"].as_str().unwrap_or_default());
                let slot = file.file_stem().and_then(|stem| stem.to_str()?.parse::<usize>().ok());
                let slot = slot.unwrap_or_else(|| panic!("an error belongs to no case: {error}"));
                let method = printed[&slot].method_at(error["line"].as_u64().unwrap_or(0) as usize);
                let message = error["message"].as_str().unwrap_or_default();
                findings.extend(remove(&mut cases[slot], method, message).map(|finding| (slot, finding)));
                has_progressed = true;
                if method.is_none() {
                    pending.remove(&slot);
                }
            }
            assert!(has_progressed, "check failed and named no error: {output:?}");
        }
        for (slot, case) in cases.iter().enumerate().filter(|(_, case)| !case.schema.methods.is_empty()) {
            let methods = case.schema.methods.iter().map(|(id, method)| (Some(*id), method.load));
            for (method, load) in methods.chain([(None, case.schema.load)]) {
                if let Load::Never(reason) = load {
                    let detail = format!("it loads, though {reason}");
                    findings.push((slot, Finding::of_schema(Check::Loads, case, method, detail)));
                }
            }
        }
        findings
    }

    /// Creates the table, starts the sidecars and plants these items.
    pub async fn start(&mut self, cases: &[Case], items: Vec<Json>, sidecars: usize) {
        self.deployment.run(&["table", "apply"]).ok();
        let slots = (0..cases.len()).filter(|slot| !cases[*slot].schema.methods.is_empty()).collect();
        for index in 0..sidecars {
            let path = self.deployment.path(&format!("{index}.log"));
            let log = || File::options().create(true).append(true).open(&path).expect("the folder is writable");
            let mut process = Process::spawn(self.command(&["serve"], &slots).stdout(log()).stderr(log()));
            let ready = eventually("the sidecar to start", async || {
                let log = fs::read_to_string(&path).ok()?;
                assert!(matches!(process.child.try_wait(), Ok(None)), "the sidecar ended at its start: {log}");
                log.lines().flat_map(serde_json::from_str::<Json>).find(|entry| entry["message"] == "ready")
            });
            let ready = ready.await;
            let address = ready["grpc"].as_str().and_then(|it| it.parse().ok()).expect("the log gives the address");
            self.clients.push(Client::connect(&address, None).await.expect("the sidecar listens"));
            self.sidecars.push(process);
        }
        // Only now, since the engine sweeps expired items as it starts.
        let path = self.deployment.write("items.json", Json::from(items).to_string()).display().to_string();
        self.deployment.run(&["load", "--write-units-per-second", "unlimited", "--table", TABLE_NAME, &path]).ok();
    }

    /// Stops the sidecars, and gives the table's items.
    pub async fn finish(mut self) -> Table {
        self.clients.clear();
        for process in &mut self.sidecars {
            process.signal(Signal::TERM);
            eventually("the sidecar to end", async || process.child.try_wait().ok()?).await;
        }
        let store: Box<dyn Store> = match self.deployment.backend {
            Backend::Engine => {
                Box::new(leadkey_engine::Engine::open(self.data.path(), Default::default()).expect("the engine opens"))
            }
            _ => Box::new(self.deployment.dynamodb()),
        };
        let table = TABLE_NAME.into();
        let mut scan = Scan { table, index: None, segment: 0, segments: 1, consistent: true, limit: 1000, after: None };
        let mut items = Vec::new();
        loop {
            let page = store.scan(&scan).await.expect("the table can be scanned").value;
            items.extend(page.items.iter().map(|item| json!(item)));
            scan.after = page.last;
            if scan.after.is_none() {
                return Table::new(items);
            }
        }
    }
}

/// Removes a method that was refused, or every method where the entities were.
fn remove(case: &mut Case, method: Option<usize>, message: &str) -> Option<Finding> {
    let load = match method {
        Some(id) => case.schema.methods.get(&id)?.load,
        None if case.schema.methods.is_empty() => return None,
        None => case.schema.load,
    };
    let finding = (load == Load::Must).then(|| Finding::of_schema(Check::Refused, case, method, message.into()));
    case.schema.methods.retain(|id, _| method.is_some_and(|refused| refused != *id));
    finding
}
