use std::path::PathBuf;

use anyhow::Result;
use leadkey_ops::{Job, Limits};
use serde_json::json;

use crate::job::{JobArguments, Writes};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    table: TableArguments,
    /// Items in DynamoDB JSON, the output of `aws dynamodb scan`, a `batch-write-item` file, or the folder of an export
    #[arg(value_name = "FILE")]
    items: PathBuf,
    #[command(flatten)]
    writes: Writes,
    #[command(flatten)]
    job: JobArguments,
}

#[derive(clap::Args)]
pub struct TableArguments {
    /// The schema's name for the table, or its deployed name
    #[arg(long)]
    pub table: String,
    /// Whose table, where [tables] gives each tenant its own
    #[arg(long)]
    pub tenant: Option<String>,
}

pub async fn run(Arguments { table: TableArguments { table, tenant }, items, writes, job }: Arguments) -> Result<()> {
    let (project, backend) = job.open().await?;
    let definition = project.describe(&backend, &table, tenant.as_deref()).await?;
    let command = json!(["load", definition.name, std::path::absolute(&items)?.to_string_lossy()]);
    let load = async |job: &Job<'_>| leadkey_ops::load(job, &definition, &items).await;
    let (loaded, usage) =
        job.run((&project, &backend), command, Limits { read: None, write: writes.write }, load).await?;
    loaded.warnings.iter().for_each(crate::progress::note);
    job.print(&loaded, &usage, format_args!("Loaded {} items into `{table}`.", loaded.items))
}
