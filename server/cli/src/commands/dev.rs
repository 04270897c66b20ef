use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leadkey_auth::DevIssuer;
use leadkey_engine::Simulation;
use leadkey_grpc::Address;
use leadkey_grpc::dev::{Signer, is_loopback};
use leadkey_schema::check_tenant;
use tokio::signal::unix::SignalKind;

use crate::config::{Backend, Config, DEFAULT_ADMIN, DEFAULT_GRPC, Emulator};
use crate::project::Project;
use crate::reload::Reloader;
use crate::sidecar::Sidecar;
use crate::signals::Stop;
use crate::telemetry::logs::{self, Format};
use crate::tour::{self, Tour};
use crate::watch::Stamps;
use crate::wiring::Wiring;

const TOKEN_LIFETIME: Duration = Duration::from_hours(24);

#[derive(Clone, clap::Args)]
pub struct Arguments {
    /// The schema [default: an example shop, with sample data]
    #[arg(value_name = "FILE.proto")]
    files: Vec<PathBuf>,
    /// A folder to resolve imports from
    #[arg(long, short = 'I', value_name = "FOLDER", requires = "files")]
    include: Vec<PathBuf>,
    /// The gRPC address, on loopback or unix:PATH; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_GRPC, value_parser = parse_loopback)]
    listen: Address,
    /// The address of the console, /healthz, /readyz and /metrics [default: 127.0.0.1:7071, or a free port when --listen is given]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_loopback)]
    admin: Option<Address>,
    /// Serve from the DynamoDB emulator at this URL, on loopback, in place of the embedded engine
    #[arg(long, value_name = "URL", value_parser = parse_endpoint, requires = "files", conflicts_with_all = ["loads", "simulate"])]
    endpoint: Option<String>,
    /// The Region of the emulator's tables [default: AWS_REGION, else AWS_DEFAULT_REGION, else us-east-1]
    #[arg(long, requires = "endpoint")]
    region: Option<String>,
    /// Keep the data in this folder; with --endpoint, only the objects of large values [default: discard it on exit]
    #[arg(long, value_name = "FOLDER", requires = "files")]
    data: Option<PathBuf>,
    /// Load items, in DynamoDB JSON, before serving
    #[arg(long = "load", value_name = "TABLE=FILE", value_parser = parse_load)]
    loads: Vec<(String, PathBuf)>,
    /// Throttle, lag, conflict and lose replies as DynamoDB does
    #[arg(long, value_name = "SEED", num_args = 0..=1, require_equals = true, default_missing_value = "0")]
    simulate: Option<u64>,
}

fn parse_loopback(text: &str) -> Result<Address> {
    let address = text.parse().map_err(anyhow::Error::msg)?;
    let is_local = matches!(address, Address::Unix(_)) || is_loopback(text);
    ensure!(is_local, "`dev` signs a token for anyone who asks, so it listens only on loopback");
    Ok(address)
}

fn parse_endpoint(text: &str) -> Result<String> {
    let url = reqwest::Url::parse(text).ok().filter(|url| url.scheme() == "http");
    let url = url.context("write a URL such as http://127.0.0.1:8000")?;
    let is_local = url.host_str().is_some_and(is_loopback);
    ensure!(is_local, "`dev` lets anyone who asks act as any tenant, so it uses only an emulator on loopback");
    Ok(url.as_str().trim_end_matches('/').into())
}

pub fn parse_load(text: &str) -> Result<(String, PathBuf)> {
    text.split_once('=').map(|(table, file)| (table.into(), file.into())).context("write TABLE=FILE")
}

pub async fn run(arguments: Arguments) -> Result<()> {
    // Closing the terminal stops it.
    let stop = Stop::on(&[SignalKind::hangup()])?;
    logs::start(&logs::Settings { format: Format::Text, ..Default::default() });
    let scratch = tempfile::Builder::new().prefix("leadkey-dev-").tempdir()?;
    let (wanted, folder) = (arguments.clone(), scratch.path().to_owned());
    let (reloader, project) = Reloader::new(move |stamps| wanted.project(folder.clone(), stamps))?;
    let prepare = async |project: &Project, wiring: &Wiring| {
        wiring.budgets.hot_keys.count_every_request();
        for (table, file) in &arguments.loads {
            project.load_items(&wiring.backend, table, None, file).await?;
        }
        Ok(())
    };
    // An unchanged schema is no reason to skip it: `load`, `restore` or `serve` may have written the data since.
    let has_items = arguments.data.is_some() || !arguments.loads.is_empty();
    let sidecar = Sidecar::start(project, Some(DevIssuer::random()), prepare).await?;
    crate::dev_data::complete(&sidecar.project, &sidecar, has_items).await?;
    let calls = if arguments.files.is_empty() { Tour::bundled()?.begin(&sidecar).await? } else { tour::hint(&sidecar) };
    let data = match arguments.emulator() {
        Some(emulator) => format!("the emulator at {}, in {}", emulator.endpoint, emulator.region),
        None => arguments.data.as_ref().map_or("discarded on exit".into(), |folder| folder.display().to_string()),
    };
    super::print(format_args!("grpc:  {}\nadmin: {}\ndata:  {data}\n{calls}", sidecar.grpc, sidecar.http.admin))?;
    if let Some(seed) = arguments.simulate {
        let data = arguments.data(scratch.path());
        super::print(format_args!(
            "Simulating DynamoDB with seed {seed}. Hot keys: leadkey partitions --data {data:?}"
        ))?;
    }
    super::print(format_args!("console: http://{}{}", sidecar.http.admin, leadkey_console::PATH))?;
    super::print("Ready. Ctrl-C stops it.")?;
    sidecar.run(reloader, stop).await
}

impl Arguments {
    fn data(&self, scratch: &Path) -> PathBuf {
        self.data.clone().unwrap_or_else(|| scratch.join("data"))
    }

    /// Some emulators keep each Region's tables apart, so the default is the Region that other code here would use.
    fn emulator(&self) -> Option<Emulator> {
        let from_environment = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().flat_map(std::env::var);
        let region = self.region.clone().into_iter().chain(from_environment).find(|region| !region.is_empty());
        let region = region.unwrap_or_else(|| "us-east-1".into());
        Some(Emulator { endpoint: self.endpoint.clone()?, region, data: self.data.clone() })
    }

    fn project(&self, scratch: PathBuf, stamps: &mut Stamps) -> Result<Project> {
        let mut config = Config::default();
        let simulation = self.simulate.map(|seed| Simulation { seed, ..Simulation::default() });
        config.store = Some(match self.emulator() {
            Some(emulator) => Backend::Emulator(emulator),
            None => {
                Backend::Embedded(self.data(&scratch), leadkey_engine::Settings { simulation, ..Default::default() })
            }
        });
        config.base = scratch;
        let admin = if self.listen == config.listen.grpc { DEFAULT_ADMIN } else { "127.0.0.1:0" };
        config.listen.admin = self.admin.clone().unwrap_or(Address::Tcp(admin.into()));
        config.listen.grpc = self.listen.clone();
        config.listen.socket_mode = 0o600;
        if self.files.is_empty() {
            return Tour::bundled()?.project(config);
        }
        (config.schema.files, config.schema.include) = (self.files.clone(), self.include.clone());
        Project::load(config, stamps)
    }
}

pub fn signer(issuer: DevIssuer) -> Signer {
    Box::new(move |gateway, wanted| {
        wanted.tenant.as_deref().map_or(Ok(()), check_tenant)?;
        let scopes =
            wanted.scopes.unwrap_or_else(|| gateway.schema().scopes().into_iter().map(|it| it.to_string()).collect());
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let mut claims = DevIssuer::claims(wanted.tenant.as_deref(), &wanted.subject, &scopes, TOKEN_LIFETIME);
        wanted.claims.into_iter().for_each(|(name, value)| claims[name] = value);
        Ok(issuer.sign(&claims))
    })
}
