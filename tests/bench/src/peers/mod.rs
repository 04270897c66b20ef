//! The servers that Leadkey is compared with. Each is this program again, in a process of its own.

mod bare;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;
use leadkey_dynamodb::DynamoDb;
use leadkey_schema::Schema;
use leadkey_tests::{Process, aws_environment};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::data::{Data, SCHEMA, TABLE};
use crate::load::{Protocol, Target};
use crate::measure::Bench;

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    /// tonic, answering from a moka cache.
    Bare,
    /// The same, after the SDK call that Leadkey would make to `AWS_ENDPOINT_URL`.
    BareSdk,
    DynoxideInMemory,
    /// Syncs each write before it answers, as the engine does.
    DynoxideOnDisk,
}

/// Runs in the peer's process, and prints its address first.
pub async fn serve(kind: Kind) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    let database = match kind {
        Kind::Bare => return bare::serve(listener, None).await,
        Kind::BareSdk => return bare::serve(listener, Some(std::env::var("AWS_ENDPOINT_URL")?)).await,
        Kind::DynoxideInMemory => dynoxide::Database::memory()?,
        Kind::DynoxideOnDisk => dynoxide::Database::new("dynoxide.db")?,
    };
    dynoxide::server::serve_on(listener, database).await;
    Ok(())
}

pub struct Peer {
    pub target: Target,
    _process: Process,
    _folder: TempDir,
}

impl Peer {
    /// Is sent the same tokens as `leadkey`.
    pub async fn bare(bench: &Bench, leadkey: &Target, dynamodb: Option<&Self>) -> Result<Self> {
        let kind = if dynamodb.is_some() { Kind::BareSdk } else { Kind::Bare };
        Self::start(bench, kind, leadkey.protocol.clone(), dynamodb).await
    }

    /// With the same table and documents as Leadkey.
    pub async fn dynoxide(bench: &Bench, kind: Kind, data: Data) -> Result<Self> {
        let file = tempfile::NamedTempFile::new()?;
        data.save(file.path())?;
        Self::dynoxide_of(bench, kind, SCHEMA, file.path()).await
    }

    pub async fn dynoxide_of(bench: &Bench, kind: Kind, schema: &str, items: &Path) -> Result<Self> {
        let peer = Self::start(bench, kind, Protocol::DynamoDb, None).await?;
        let tables = Schema::from_sources(&[("bench.proto", schema)])?.table_definitions();
        let table = tables.iter().find(|table| table.name == TABLE).context("the schema has no table")?;
        let store = DynamoDb::emulator(&peer.url());
        leadkey_ops::apply(&store, &tables, |_| ()).await?;
        leadkey_ops::load(&leadkey_ops::Job::new(&store), table, items).await?;
        Ok(peer)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.target.address)
    }

    async fn start(bench: &Bench, kind: Kind, protocol: Protocol, dynamodb: Option<&Self>) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--peer", kind.to_possible_value().context("the peer has no name")?.get_name()]);
        command.envs(dynamodb.map(Self::url).iter().flat_map(|url| aws_environment(url)));
        command.current_dir(folder.path()).stdout(Stdio::piped());
        let mut process = bench.cores.start_server(async { Process::spawn(&mut command) }).await?;
        let output = BufReader::new(process.child.stdout.take().context("the peer has no output")?);
        let address = output.lines().next().context("the peer did not start")??;
        Ok(Self { target: Target { pid: process.child.id(), address, protocol }, _process: process, _folder: folder })
    }
}
