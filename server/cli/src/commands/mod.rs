//! The commands, a file each.

mod backup;
mod call;
mod check;
mod cost;
pub mod dev;
mod explain;
mod export;
mod health;
mod import;
mod load;
mod maintenance;
mod objects;
mod partitions;
mod proto;
mod request;
mod restore;
mod serve;
mod status;
mod table;
mod tenant;
mod token;

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve a schema with development tokens, on the embedded engine or an emulator, and reload it on save
    Dev(dev::Arguments),
    /// Serve a configuration until SIGTERM
    Serve(serve::Arguments),
    /// Ask whether the sidecar on this machine is ready, and exit 0 if it is
    Health(health::Arguments),
    /// Report the problems in a schema, and what a change to it would break
    Check(check::Arguments),
    /// Show the live sidecars and their schemas, what is pending and why, and what to do next
    Status(status::Arguments),
    /// Show a call's keys, DynamoDB requests, policy and units, without making it
    Explain(explain::Arguments),
    /// Price a month of traffic, method by method
    Cost(cost::Arguments),
    /// Draft a schema from a NoSQL Workbench model or a sample of a table
    Import(import::Arguments),
    /// Work on the configured tables
    #[command(subcommand)]
    Table(table::Command),
    /// Put items, in DynamoDB JSON, into a table
    Load(load::Arguments),
    /// Write a table out in DynamoDB's S3 export format
    Export(export::Arguments),
    /// Report the items that do not fit the schema, and how a create would store the rest otherwise
    Audit(maintenance::AuditArguments),
    /// Complete new indexes, unique fields and moves, safely beside live traffic
    Backfill(maintenance::BackfillArguments),
    /// Export or erase everything that one tenant has
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Copy the embedded engine's data to a file, while it serves or not
    Backup(backup::Arguments),
    /// Build a new data directory from a backup, or as of an earlier time
    Restore(restore::Arguments),
    /// Work on the objects that hold large values
    #[command(subcommand)]
    Objects(objects::Command),
    /// List the partitions of a serving embedded engine, with their sizes, traffic and hot keys
    Partitions(partitions::Arguments),
    /// Print a token that a running `leadkey dev` accepts
    Token(token::Arguments),
    /// Call a method with JSON
    Call(call::Arguments),
    /// Work with the .proto files that Leadkey ships
    #[command(subcommand)]
    Proto(proto::Command),
}

impl Command {
    /// Whether it goes through whole tables.
    pub fn is_long(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Export(_) | Self::Audit(_) | Self::Backfill(_) | Self::Tenant(_))
    }

    pub async fn run(self) -> Result<()> {
        match self {
            Self::Dev(arguments) => dev::run(arguments).await,
            Self::Serve(arguments) => serve::run(arguments).await,
            Self::Health(arguments) => health::run(arguments).await,
            Self::Check(arguments) => check::run(arguments),
            Self::Status(arguments) => status::run(arguments).await,
            Self::Explain(arguments) => explain::run(arguments).await,
            Self::Cost(arguments) => cost::run(arguments).await,
            Self::Import(arguments) => import::run(arguments).await,
            Self::Table(command) => table::run(command).await,
            Self::Load(arguments) => load::run(arguments).await,
            Self::Export(arguments) => export::run(arguments).await,
            Self::Audit(arguments) => maintenance::audit(arguments).await,
            Self::Backfill(arguments) => maintenance::backfill(arguments).await,
            Self::Tenant(command) => tenant::run(command).await,
            Self::Backup(arguments) => backup::run(arguments),
            Self::Restore(arguments) => restore::run(arguments),
            Self::Objects(command) => objects::run(command).await,
            Self::Partitions(arguments) => partitions::run(arguments).await,
            Self::Token(arguments) => token::run(arguments).await,
            Self::Call(arguments) => call::run(arguments).await,
            Self::Proto(command) => proto::run(command),
        }
    }
}

/// Unlike `println!`, does not panic when the reader has gone, as `head` does.
pub fn print(line: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
