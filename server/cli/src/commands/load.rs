use std::path::PathBuf;

use anyhow::Result;

use crate::backend::Backend;
use crate::config::ConfigFile;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// The schema's name for the table, or its deployed name
    #[arg(long)]
    table: String,
    /// Whose table, where [tables] gives each tenant its own
    #[arg(long)]
    tenant: Option<String>,
    /// DynamoDB JSON: an array, or one item a line
    #[arg(value_name = "FILE")]
    items: PathBuf,
}

pub async fn run(Arguments { file, table, tenant, items }: Arguments) -> Result<()> {
    let project = Project::read(&file, &mut Default::default())?;
    let backend = Backend::open(&project.config).await?;
    let count = project.load_items(&backend, &table, tenant.as_deref(), &items).await?;
    super::print(format_args!("Loaded {count} items into `{table}`."))
}
