use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::Result;
use leadkey_admin::{ExportOptions, Exported};

use super::load::TableArguments;
use crate::backend::Backend;
use crate::config::ConfigFile;
use crate::progress::reporter;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    table: TableArguments,
    /// The export goes into AWSDynamoDB/<id> under this folder
    #[arg(long, value_name = "FOLDER")]
    to: PathBuf,
    /// Parts of the table to read side by side, each into its own file
    #[arg(long, value_name = "COUNT", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=256))]
    segments: u32,
    /// Pace the scan, to leave capacity for other readers [default: as fast as the backend allows]
    #[arg(long, value_name = "UNITS")]
    read_units_per_second: Option<NonZeroU32>,
}

pub async fn run(Arguments { file, table, to, segments, read_units_per_second }: Arguments) -> Result<()> {
    let project = Project::read(&file, &mut Default::default())?;
    let name = project.deployed_table(&table.table, table.tenant.as_deref())?;
    let options = ExportOptions { segments: segments.try_into()?, read_units_per_second };
    let backend = Backend::attach(&project.config).await?;
    let Exported { folder, items, read_units } =
        leadkey_admin::export(&*backend.store, &name, &to, options, reporter()).await?;
    super::print(format_args!("Exported {items} items to {}, for {read_units} read units.", folder.display()))
}
