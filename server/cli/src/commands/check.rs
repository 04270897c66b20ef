use std::path::PathBuf;

use anyhow::{Error, Result};
use leadkey_schema::Schema;

use crate::config::ConfigFile;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(required_unless_present = "config", value_name = "FILE.proto")]
    files: Vec<PathBuf>,
    /// A folder to resolve imports from
    #[arg(long, short = 'I', value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// Check this configuration and the schema that it names
    #[arg(long, short, value_name = "FILE", conflicts_with_all = ["files", "include"])]
    config: Option<PathBuf>,
}

pub fn run(Arguments { files, include, config }: Arguments) -> Result<()> {
    let schema = match config {
        Some(_) => {
            let Project { config, schema, .. } = Project::read(&ConfigFile { config }, &mut Default::default())?;
            config.budget.check().map_err(Error::msg)?;
            // Only `serve` needs issuers.
            if !config.auth.issuers.is_empty() {
                config.auth.check().map_err(Error::msg)?;
            }
            schema
        }
        None => Schema::load(&files, &include)?.into(),
    };
    let tables = Vec::from_iter(schema.table_definitions().into_iter().map(|table| table.name));
    super::print(format_args!("The schema is sound. Methods: {}. Tables: {}.", schema.methods.len(), tables.join(", ")))
}
