use std::path::PathBuf;

use anyhow::Result;
use leadkey_ops::Limits;
use serde_json::json;

use super::load::TableArguments;
use crate::control::Deployed;
use crate::job::{JobArguments, Reads};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    table: TableArguments,
    /// The export goes into AWSDynamoDB/<id> under this folder, with a file for each segment
    #[arg(long, value_name = "FOLDER")]
    to: PathBuf,
    #[command(flatten)]
    reads: Reads,
    #[command(flatten)]
    job: JobArguments,
}

pub async fn run(Arguments { table, to, reads, job }: Arguments) -> Result<()> {
    let (project, backend) = job.open().await?;
    let name = project.deployed_table(&table.table, table.tenant.as_deref())?;
    let logical = project.logical_table(&table.table, table.tenant.as_deref())?;
    let deployed = Deployed::open_some(&project, &backend, |it| *it == logical).await?;
    let moves = deployed.finished_key_moves().await?;
    let command = json!(["export", name, std::path::absolute(&to)?.to_string_lossy(), moves]);
    let limits = Limits { read: reads.read, write: None };
    let export = async |job: &leadkey_ops::Job<'_>| leadkey_ops::export(job, &name, &to, reads.segments).await;
    let (exported, usage) = job.run((&project, &backend), command, limits, export).await?;
    deployed.vouch_for(std::slice::from_ref(&exported), &moves).await?;
    let objects = if exported.objects > 0 { format!(" and {} objects", exported.objects) } else { String::new() };
    let text = format!("Exported {} items{objects} to {}.", exported.items, exported.folder.display());
    job.print(&exported, &usage, text)
}
