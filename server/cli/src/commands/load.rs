use std::path::PathBuf;

use anyhow::Result;

use crate::backend::Backend;
use crate::config::ConfigFile;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    table: TableArguments,
    /// DynamoDB JSON, as an array or one item a line; or the folder of an export
    #[arg(value_name = "FILE")]
    items: PathBuf,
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

pub async fn run(Arguments { file, table: TableArguments { table, tenant }, items }: Arguments) -> Result<()> {
    let project = Project::read(&file, &mut Default::default())?;
    let backend = Backend::attach(&project.config).await?;
    let count = project.load_items(&backend, &table, tenant.as_deref(), &items).await?;
    super::print(format_args!("Loaded {count} items into `{table}`."))
}
