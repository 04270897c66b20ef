//! Sidecars that each have a schema of their own, on one dynoxide behind a proxy.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use leadkey_store::{Scan, Store};
use leadkey_tests::{
    Caller, Deployment, Endpoint, Output, Port, Process, Proxy, Setup, Signal, eventually, http_client,
};
use serde_json::{Value as Json, json};

/// The addresses at which sidecars can run.
const ADDRESSES: usize = 4;

/// The access key of `backfill`, by which the proxy knows its requests.
pub const BACKFILL: &str = "backfill";

const CONFIG: &str = "budget.tenant = { read_units_per_second = inf, write_units_per_second = inf }";

/// The binary under test.
#[derive(Debug, Clone, Default)]
pub struct Binary {
    /// Without one, the `leadkey` that Cargo built beside this program.
    pub path: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Binary {
    pub fn run_by(&self, mut setup: Setup) -> Setup {
        if let Some(path) = &self.path {
            setup = setup.binary(path);
        }
        self.environment.iter().fold(setup, |setup, (name, value)| setup.env(name, value))
    }
}

pub struct Fleet {
    deployment: Arc<Deployment>,
    pub proxy: Proxy,
    _port: Port,
    /// For each slot. A sidecar that starts on one replaces the lease of the last.
    admin: [SocketAddr; ADDRESSES],
}

/// A running `leadkey serve`, which is killed when dropped.
pub struct Sidecar {
    name: String,
    admin: SocketAddr,
    schema: String,
    process: Process,
    /// With no token.
    pub caller: Caller,
}

/// Names the files, the socket and the access key of the sidecar in a slot.
pub fn name_of(slot: usize) -> String {
    format!("sidecar{slot}")
}

impl Fleet {
    /// Without an interval, sidecars poll as they do by default.
    pub fn new(binary: &Binary, poll_interval: Option<Duration>) -> Self {
        let port = Port::reserve();
        let proxy = Proxy::for_a_long_run(Endpoint::dynoxide(), &port);
        let mut setup = Setup::at(proxy.url().into()).config(CONFIG);
        if let Some(interval) = poll_interval {
            setup = setup.config(&format!("control.poll_interval = '{}ms'", interval.as_millis()));
        }
        // On a loopback address of its own, nobody else takes a port between two sidecars.
        let host = Ipv4Addr::new(127, 78, fastrand::u8(..), fastrand::u8(1..255));
        let listeners = [(); ADDRESSES].map(|()| TcpListener::bind((host, 0)).expect("loopback has a free port"));
        let admin = listeners.map(|listener| listener.local_addr().expect("the listener is bound"));
        Self { deployment: binary.run_by(setup).write(), proxy, _port: port, admin }
    }

    pub fn authorization(&self, tenant: &str) -> String {
        format!("Bearer {}", self.deployment.issuer.sign(json!({"tenant_id": tenant})))
    }

    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        self.deployment.write(name, contents)
    }

    fn command(&self, name: &str, schema: &str, arguments: &[&str]) -> Command {
        let file = self.write(&format!("{name}/app.proto"), schema);
        let mut command = self.deployment.command(arguments);
        command.env("LEADKEY_SCHEMA__FILES", json!([file]).to_string()).env("AWS_ACCESS_KEY_ID", name);
        command
    }

    /// Runs a command with this schema to its end.
    pub async fn run(&self, schema: &str, arguments: &[&str]) -> Output {
        let mut command = self.command("command", schema, arguments);
        tokio::task::spawn_blocking(move || leadkey_tests::run(&mut command)).await.expect("the command can be run")
    }

    pub async fn status(&self, schema: &str) -> Json {
        let output = self.run(schema, &["status", "--json"]).await;
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("status: {output:?}"))
    }

    /// Whether the sidecar's metric says that nothing is pending.
    pub async fn is_at_rest(&self, sidecar: &Sidecar) -> bool {
        let token = self.deployment.issuer.sign(json!({"scope": "leadkey.reports"}));
        let request = http_client().get(format!("http://{}/metrics", sidecar.admin)).bearer_auth(token);
        let text = request.send().await.expect("the sidecar listens").text().await.expect("the metrics are text");
        let samples = Vec::from_iter(text.lines().filter(|line| line.starts_with("leadkey_schema_pending{")));
        !samples.is_empty() && samples.iter().all(|line| line.ends_with(" 0"))
    }

    fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let path = self.write(&format!("{name}.log"), "");
        let log = || File::options().append(true).open(&path).expect("the folder is writable");
        Process::spawn(command.stdout(log()).stderr(log()))
    }

    /// What the last process of this name has printed.
    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.deployment.path(&format!("{name}.log"))).unwrap_or_default()
    }

    fn entries(&self, name: &str) -> Vec<Json> {
        self.log(name).lines().flat_map(serde_json::from_str).collect()
    }

    pub fn start_backfill(&self, schema: &str, options: &[&str]) -> Process {
        self.spawn(BACKFILL, &mut self.command(BACKFILL, schema, &[&["backfill"], options].concat()))
    }

    /// An error is the log of a start that was refused.
    pub async fn start(&self, slot: usize, schema: &str) -> Result<Sidecar, String> {
        let name = name_of(slot);
        let mut command = self.command(&name, schema, &["serve"]);
        let admin = self.admin[slot];
        command.env("LEADKEY_LISTEN__GRPC", self.address(&name)).env("LEADKEY_LISTEN__ADMIN", admin.to_string());
        let mut process = self.spawn(&name, &mut command);
        let end = eventually("a sidecar to start or end", async || match process.child.try_wait() {
            Ok(Some(status)) => Some(Some(status)),
            _ => self.entries(&name).iter().any(|entry| entry["message"] == "ready").then_some(None),
        });
        if let Some(status) = end.await {
            assert_eq!(status.code(), Some(1), "{}", self.log(&name));
            return Err(self.log(&name));
        }
        Ok(Sidecar { caller: self.connect(&name).await, name, admin, schema: schema.into(), process })
    }

    fn address(&self, name: &str) -> String {
        format!("unix:{}", self.deployment.path(&format!("{name}.sock")).display())
    }

    async fn connect(&self, name: &str) -> Caller {
        Caller::at(&self.address(name).parse().expect("the address is a socket's")).await
    }

    /// An error is the reason that was logged. The old schema is then put back, so that the reload is not tried again.
    pub async fn reload(&self, sidecar: &mut Sidecar, schema: &str) -> Result<(), String> {
        let outcome = self.offer(sidecar, schema).await;
        if outcome.is_ok() {
            sidecar.schema = schema.into();
            sidecar.caller = self.connect(&sidecar.name).await;
        } else {
            let old = sidecar.schema.clone();
            self.offer(sidecar, &old).await.unwrap_or_else(|error| panic!("the serving schema is refused: {error}"));
        }
        outcome
    }

    async fn offer(&self, sidecar: &mut Sidecar, schema: &str) -> Result<(), String> {
        let name = sidecar.name.clone();
        let outcomes = || {
            let mut entries = self.entries(&name);
            entries.retain(|entry| entry["message"] == "reloaded" || entry["message"] == "reload failed");
            entries.retain(|entry| entry["trigger"] == "SIGHUP");
            entries
        };
        let before = outcomes().len();
        self.write(&format!("{name}/app.proto"), schema);
        sidecar.signal(Signal::HUP);
        let outcome = eventually("a reload", async || outcomes().get(before).cloned()).await;
        outcome["error"].as_str().map_or(Ok(()), |error| Err(error.into()))
    }

    /// False if it says that it could not give up its lease in time, as on a busy machine.
    pub async fn stop(&self, sidecar: Sidecar) -> bool {
        let Sidecar { name, mut process, .. } = sidecar;
        process.signal(Signal::TERM);
        let status = eventually("a sidecar to end", async || process.child.try_wait().ok()?).await;
        assert!(status.success(), "a sidecar stopped with {status}: {}", self.log(&name));
        !self.log(&name).contains("the lease may still be held")
    }

    /// Calls `visit` with each item of a table, in DynamoDB JSON.
    pub async fn scan(&self, table: &str, visit: impl FnMut(Json)) {
        scan(&self.deployment.dynamodb(), table, visit).await;
    }
}

pub async fn scan(store: &dyn Store, table: &str, mut visit: impl FnMut(Json)) {
    let table = table.into();
    let mut scan = Scan { table, index: None, segment: 0, segments: 1, consistent: true, limit: 1000, after: None };
    loop {
        let page = store.scan(&scan).await.expect("the table can be scanned").value;
        page.items.iter().for_each(|item| visit(json!(item)));
        scan.after = page.last;
        if scan.after.is_none() {
            return;
        }
    }
}

impl Sidecar {
    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }
}
