use anyhow::{Result, bail};

use super::print;
use crate::backend::Backend;
use crate::config::ConfigFile;
use crate::project::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create the tables and indexes that the schema has and the backend lacks
    Apply {
        #[command(flatten)]
        file: ConfigFile,
        /// A tenant to create tables for, where [tables] gives each its own; repeat it for more
        #[arg(long = "tenant", value_name = "TENANT")]
        tenants: Vec<String>,
    },
}

pub async fn run(Command::Apply { file, tenants }: Command) -> Result<()> {
    let project = Project::read(&file, &mut Default::default())?;
    let per_tenant = project.schema.table_definitions().into_iter().find(|it| project.names.is_per_tenant(&it.name));
    match (per_tenant, tenants.is_empty()) {
        (Some(table), true) => print(format_args!("Each tenant has its own `{}`: --tenant creates it.", table.name))?,
        (None, false) => bail!("no name in [tables] holds {{tenant}}: leave out --tenant"),
        _ => {}
    }
    let backend = Backend::attach(&project.config).await?;
    let steps = leadkey_admin::apply(&*backend.admin, &project.tables(&tenants)?, |step| drop(print(step))).await?;
    print(if steps == 0 { "Nothing to change." } else { "Done." })
}
