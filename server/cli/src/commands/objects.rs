use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use leadkey_blobs::{Collector, Tally};

use super::print;
use crate::backend::Backend;
use crate::config::ConfigFile;
use crate::objects::Place;
use crate::progress::reporter;
use crate::project::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Mark the orphans now, and delete those that have been marked for `large.retention`, as every sidecar does
    Collect {
        #[command(flatten)]
        file: ConfigFile,
        /// Print the counts as JSON
        #[arg(long)]
        json: bool,
    },
    /// Make the configured tables the owners of the objects, in place of those that they were restored or moved from
    Adopt {
        #[command(flatten)]
        file: ConfigFile,
        /// Whose tables, where [tables] gives each tenant its own
        #[arg(long)]
        tenant: Option<String>,
    },
}

pub async fn run(command: Command) -> Result<()> {
    let (Command::Collect { file, .. } | Command::Adopt { file, .. }) = &command;
    let project = Project::read(file, &mut Default::default())?;
    let backend = Backend::attach(&project.config).await?;
    let collector = Place::of(&project.config)?.open(&project, &backend).await?;
    let collector =
        collector.context("there are no objects: that takes a `large` field and, on DynamoDB, large.bucket")?;
    match command {
        Command::Collect { json, .. } => collect(&collector, json).await,
        Command::Adopt { tenant, .. } => adopt(&project, &collector, tenant.as_deref()).await,
    }
}

async fn collect(collector: &Collector, json: bool) -> Result<()> {
    let mut tallies = BTreeMap::new();
    for table in collector.objects.tables().await? {
        let mut report = reporter();
        let progress = |tally: &Tally| report(&format!("`{table}`: {}", describe(tally)));
        let tally = collector.collect(table, progress).await.with_context(|| format!("cannot collect `{table}`"))?;
        if !json {
            print(format_args!("`{table}`: {}.", describe(&tally)))?;
        }
        tallies.insert(table, tally);
    }
    if json {
        print(serde_json::to_string_pretty(&tallies)?)?;
    }
    match tallies.values().find_map(|tally| tally.first_failure.as_ref()) {
        Some(failure) => bail!("some objects could not be judged, and were left alone: {failure}"),
        None => Ok(()),
    }
}

fn describe(Tally { live, waiting, deleted, deleted_bytes, foreign, .. }: &Tally) -> String {
    let foreign = if *foreign > 0 { format!(", {foreign} of another table") } else { String::new() };
    format!("{live} live, {waiting} orphaned and waiting, {deleted} deleted ({deleted_bytes} bytes){foreign}")
}

async fn adopt(project: &Project, collector: &Collector, tenant: Option<&str>) -> Result<()> {
    let mut tables = collector.objects.tables().await?;
    tables.retain(|table| project.names.is_per_tenant(table) == tenant.is_some());
    match (tables.is_empty(), tenant) {
        (true, None) => bail!("each tenant has its own tables: name one with --tenant"),
        (true, Some(_)) => bail!("all tenants share the tables: leave out --tenant"),
        (false, _) => {}
    }
    for table in tables {
        let deployed = project.deployed(table, tenant)?;
        match collector.objects.adopt(table, tenant).await? {
            Some(earlier) => {
                print(format_args!("`{deployed}` now owns the objects of `{earlier}`, which must serve no more."))?
            }
            None => print(format_args!("`{deployed}` owns its objects."))?,
        }
    }
    Ok(())
}
