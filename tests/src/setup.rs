//! A folder with a schema and a configuration, and a backend with their tables.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use leadkey_dynamodb::DynamoDb;
use serde_json::Value;
use tempfile::TempDir;
use toml::{Table, toml};
use tonic::transport::ClientTlsConfig;

use crate::command::{binary, leadkey_at};
use crate::{CAPS, Endpoint, Issuer, Output, Proxy, Sidecar, Sts, aws_environment, repository, run};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Engine,
    Dynoxide,
    Moto,
    /// dynoxide behind a [`Proxy`] that counts requests and injects faults.
    Proxied,
}

pub struct Setup {
    deployment: Deployment,
    config: Table,
    seeds: Vec<(String, PathBuf)>,
}

/// What the sidecars of one test share. Its folder holds `leadkey.toml`, `jwks.json`, `secret` and the engine's `data`.
pub struct Deployment {
    pub backend: Backend,
    pub issuer: Issuer,
    folder: TempDir,
    endpoint: Option<Endpoint>,
    proxy: Option<Proxy>,
    environment: Vec<(String, String)>,
    /// Arguments of `ulimit`.
    ulimits: Vec<&'static str>,
    /// In place of the one that Cargo built.
    binary: Option<PathBuf>,
    pub(crate) client_tls: Option<ClientTlsConfig>,
}

impl Setup {
    /// With no schema yet.
    pub fn new(backend: Backend) -> Self {
        let endpoint = match backend {
            Backend::Dynoxide => Some(Endpoint::dynoxide()),
            Backend::Moto => Some(Endpoint::moto()),
            Backend::Engine | Backend::Proxied => None,
        };
        Self::over(backend, endpoint, (backend == Backend::Proxied).then(Proxy::start))
    }

    /// With no schema yet, on a dynoxide that the test runs itself.
    pub fn at(url: String) -> Self {
        Self::over(Backend::Dynoxide, Some(Endpoint::at(url)), None)
    }

    fn over(backend: Backend, endpoint: Option<Endpoint>, proxy: Option<Proxy>) -> Self {
        let (issuer, folder) = (Issuer::random(), TempDir::new().unwrap());
        let deployment = Deployment {
            backend,
            issuer,
            folder,
            endpoint,
            proxy,
            environment: vec![],
            ulimits: vec![],
            binary: None,
            client_tls: None,
        };
        deployment.write("jwks.json", deployment.issuer.jwks());
        deployment.write("secret", "a secret for tests, of more than thirty-two bytes");
        let mut config = toml! {
            [listen]
            grpc = "127.0.0.1:0"
            admin = "127.0.0.1:0"
            [auth]
            secret_file = "secret"
            [[auth.issuers]]
            issuer = (Issuer::URL)
            audience = (Issuer::AUDIENCE)
            jwks = "jwks.json"
            tenant_claim = "tenant_id"
        };
        config.extend(match deployment.url() {
            Some(url) => toml! { backend = { kind = "dynamodb", endpoint = url, region = "us-east-1" } },
            None => toml! { backend = { kind = "embedded", path = "data" } },
        });
        Self { deployment, config, seeds: Vec::new() }
    }

    pub fn shop(backend: Backend) -> Self {
        Self::new(backend).schema_file("examples/shop/shop/v1/shop.proto")
    }

    /// Serves this text, saved as `schema.proto`.
    pub fn schema(self, text: &str) -> Self {
        self.file("schema.proto", text).merge(toml! { schema.files = ["schema.proto"] })
    }

    /// Serves a file, named from the repository's root. Call it again to add another.
    pub fn schema_file(self, path: impl AsRef<Path>) -> Self {
        let path = repository().join(path).display().to_string();
        self.merge(toml! { schema.files = [path] })
    }

    /// Merges TOML into the configuration: tables combine, lists are appended to, other values are replaced.
    pub fn config(self, toml: &str) -> Self {
        self.merge(toml.parse().unwrap())
    }

    fn merge(mut self, additions: Table) -> Self {
        merge(&mut self.config, additions);
        self
    }

    /// Puts a file beside the configuration.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.deployment.write(name, contents);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.deployment.environment.push((name.into(), value.into()));
        self
    }

    /// Has the system end any of its commands that passes [`CAPS`].
    pub fn capped(self) -> Self {
        self.under(CAPS)
    }

    /// Runs its commands under these arguments of `ulimit` too.
    pub fn under(mut self, ulimits: &[&'static str]) -> Self {
        self.deployment.ulimits.extend(ulimits);
        self
    }

    /// Runs this `leadkey`, such as an earlier release.
    pub fn binary(mut self, path: &Path) -> Self {
        self.deployment.binary = Some(path.into());
        self
    }

    /// Has each tenant's requests signed by a session from `sts`.
    pub fn tenant_role(self, sts: &Sts) -> Self {
        self.config("backend.tenant_role = 'arn:aws:iam::123456789012:role/tenant'")
            .env("AWS_ENDPOINT_URL_STS", &sts.url())
    }

    /// How the harness connects, where the configuration turns TLS on.
    pub fn client_tls(mut self, tls: ClientTlsConfig) -> Self {
        self.deployment.client_tls = Some(tls);
        self
    }

    /// Loads a list of items in DynamoDB JSON before the start.
    pub fn seed(self, table: &str, items: Value) -> Self {
        let path = self.deployment.write(&format!("seed-{}.json", self.seeds.len()), items.to_string());
        self.seed_file(table, path)
    }

    /// Loads a file, named from the repository's root, before the start.
    pub fn seed_file(mut self, table: &str, path: impl AsRef<Path>) -> Self {
        self.seeds.push((table.into(), repository().join(path)));
        self
    }

    /// Writes the configuration, and runs nothing.
    pub fn write(self) -> Arc<Deployment> {
        self.deployment.write("leadkey.toml", self.config.to_string());
        Arc::new(self.deployment)
    }

    /// Writes the configuration, and runs `table apply` and `load`.
    pub fn deploy(mut self) -> Arc<Deployment> {
        let seeds = std::mem::take(&mut self.seeds);
        let deployment = self.write();
        deployment.run(&["table", "apply"]).ok();
        for (table, path) in &seeds {
            deployment
                .run(&["load", "--write-units-per-second", "unlimited", "--table", table, path.to_str().unwrap()])
                .ok();
        }
        deployment
    }

    /// Deploys, and starts a sidecar.
    pub async fn start(self) -> Sidecar {
        Sidecar::start(self.deploy()).await
    }
}

fn merge(base: &mut Table, additions: Table) {
    for (key, addition) in additions {
        match (base.get_mut(&key), addition) {
            (Some(toml::Value::Table(base)), toml::Value::Table(addition)) => merge(base, addition),
            (Some(toml::Value::Array(base)), toml::Value::Array(addition)) => base.extend(addition),
            (_, addition) => drop(base.insert(key, addition)),
        }
    }
}

impl Deployment {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces a file in one step, so that no reload sees half of it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.path(name), self.path("draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, contents).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    /// Merges TOML into `leadkey.toml`, as [`Setup::config`] does.
    pub fn reconfigure(&self, toml: &str) {
        let mut config = fs::read_to_string(self.path("leadkey.toml")).unwrap().parse().unwrap();
        merge(&mut config, toml.parse().unwrap());
        self.write("leadkey.toml", config.to_string());
    }

    /// `leadkey ARGUMENTS --config leadkey.toml`, from another folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = leadkey_at(&self.binary.clone().unwrap_or_else(binary), &self.ulimits);
        command.envs(self.url().map(aws_environment).into_iter().flatten()).envs(self.environment.iter().cloned());
        command.env("XDG_STATE_HOME", self.path("state"));
        command.args(arguments).arg("--config").arg(self.path("leadkey.toml"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(arguments))
    }

    /// Accepts whatever keeps the configured schema from starting.
    pub fn accept_breaks(&self) {
        let status: Value = serde_json::from_str(&self.run(&["status", "--json"]).stdout).unwrap();
        let names = status["breaks"].as_array().unwrap().iter().map(|found| found["name"].as_str().unwrap());
        let accepted = std::collections::BTreeSet::from_iter(names).into_iter().flat_map(|name| ["--accept", name]);
        self.run(&Vec::from_iter(["status"].into_iter().chain(accepted))).ok();
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("the backend is Backend::Proxied")
    }

    /// The endpoint that sidecars use; the engine has none.
    pub fn url(&self) -> Option<&str> {
        self.proxy.as_ref().map(Proxy::url).or(self.endpoint.as_ref().map(Endpoint::url))
    }

    /// The same DynamoDB as a direct writer sees it. Its requests are neither counted nor faulted.
    pub fn dynamodb(&self) -> DynamoDb {
        match &self.proxy {
            Some(proxy) => DynamoDb::emulator(&proxy.direct_url()),
            None => DynamoDb::emulator(self.url().expect("the backend is not the engine")),
        }
    }
}
