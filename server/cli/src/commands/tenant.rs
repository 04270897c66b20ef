use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use leadkey_control::Layout;
use leadkey_ops::{Census, Job, Limits, Located, Tenant};
use leadkey_schema::check_tenant;
use serde_json::json;

use crate::aftermath;
use crate::backend::Backend;
use crate::control::{Deployed, Wait};
use crate::job::{JobArguments, Reads, Writes};
use crate::project::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write out everything that a tenant has, as an export for each table
    Export {
        #[command(flatten)]
        arguments: Arguments,
        /// Each table's export goes under its name in this folder
        #[arg(long, value_name = "FOLDER", required_unless_present = "dry_run")]
        to: Option<PathBuf>,
        /// Only count the items
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete everything that a tenant has. Without --confirm it only counts
    Erase {
        #[command(flatten)]
        arguments: Arguments,
        /// The tenant's name again, to delete its items for good
        #[arg(long, value_name = "TENANT")]
        confirm: Option<String>,
        #[command(flatten)]
        writes: Writes,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(clap::Args)]
pub struct Arguments {
    /// As tokens name it
    tenant: String,
    #[command(flatten)]
    reads: Reads,
    #[command(flatten)]
    job: JobArguments,
}

/// A command on one tenant, with its project and backend open.
struct Run<'a> {
    arguments: &'a Arguments,
    project: &'a Project,
    backend: &'a Backend,
    tenant: Tenant<'a>,
    limits: Limits,
}

pub async fn run(command: Command) -> Result<()> {
    let (Command::Export { arguments, .. } | Command::Erase { arguments, .. }) = &command;
    let name = &arguments.tenant;
    check_tenant(name).map_err(|why| anyhow!("{name:?} is not a tenant: {why}"))?;
    let (project, backend) = &arguments.job.open().await?;
    let deployed = &Deployed::open(project, backend).await?;
    let mut others = Vec::new();
    for table in &deployed.tables {
        others.push(deployed.control.other_layouts(&deployed.layout, table).await?);
    }
    let mut tenant =
        Tenant::find(&*backend.admin, (&project.schema, &project.names), name, arguments.reads.segments).await?;
    for ((declared, table), layouts) in project.schema.tables.iter().zip(&deployed.tables).zip(&others) {
        let Ok(its_name) = project.deployed(&declared.definition.name, Some(name)) else { continue };
        for layout in layouts {
            layout.position(table).into_iter().for_each(|at| tenant.add_schema(&its_name, &layout.schema, at));
        }
    }
    let mut run =
        Run { arguments, project, backend, tenant, limits: Limits { read: arguments.reads.read, write: None } };
    match &command {
        Command::Export { to: Some(to), dry_run: false, .. } => run.export(deployed, to).await,
        Command::Export { .. } => run.count("Nothing was written: leave out --dry-run to export them.").await,
        Command::Erase { confirm: None, .. } => {
            run.count("Nothing was deleted. To erase them for good, give the tenant's name again after --confirm.")
                .await
        }
        Command::Erase { confirm: Some(confirmed), writes, wait, .. } => {
            ensure!(confirmed == name, "nothing was deleted: --confirm has {confirmed:?}, and the tenant is {name:?}");
            run.limits.write = writes.write;
            run.erase(deployed, &others.concat(), wait).await
        }
    }
}

impl Run<'_> {
    async fn job<T>(
        &self,
        command: serde_json::Value,
        work: impl AsyncFnOnce(&Job<'_>) -> leadkey_ops::Result<T>,
    ) -> Result<(T, leadkey_ops::Usage)> {
        let command = json!([command, self.arguments.tenant, self.tenant.tables()]);
        self.arguments.job.run((self.project, self.backend), command, self.limits, work).await
    }

    async fn count(&self, then: &str) -> Result<()> {
        let (census, usage) = self.job(json!("count"), async |job| self.tenant.count(job).await).await?;
        let mut outcome = json!(census);
        outcome["dry_run"] = true.into();
        self.arguments.job.print(outcome, &usage, self.summary("Found", &census)? + "\n" + then)
    }

    async fn export(&self, deployed: &Deployed, to: &Path) -> Result<()> {
        let moves = deployed.finished_key_moves().await?;
        let command = json!(["tenant export", std::path::absolute(to)?.to_string_lossy(), moves]);
        let ((census, exports), usage) = self.job(command, async |job| self.tenant.export(job, to).await).await?;
        deployed.vouch_for(&exports, &moves).await?;
        let mut outcome = json!(census);
        outcome["exports"] = serde_json::to_value(&exports)?;
        let text =
            format!("{}\nThey are in {}, and were read back whole.", self.summary("Exported", &census)?, to.display());
        self.arguments.job.print(outcome, &usage, text)?;
        refuse_doubt(&census)
    }

    /// Where it fails, the tenant stays unable to write until it has been run again.
    async fn erase(&self, deployed: &Deployed, others: &[Arc<Layout>], wait: &Wait) -> Result<()> {
        let (Deployed { control, layout, tables }, name) = (deployed, &self.arguments.tenant);
        wait.on(async |patience| control.begin_erasure(tables, name, patience).await).await?;
        let (erased, usage) = self.job(json!("erase"), async |job| self.tenant.erase(job).await).await?;
        if erased.verified {
            if self.backend.engine.is_none() {
                aftermath::outlast_indexes(others.iter().chain([layout]).map(|layout| &*layout.schema)).await;
            }
            let history = aftermath::history(&self.project.config)?;
            wait.on(async |patience| control.end_erasure(tables, name, history, patience).await).await?;
        }
        let copies = aftermath::remaining_copies(&self.project.config)?;
        let mut text = self.summary("Erased", &erased.census)?;
        if erased.verified {
            write!(text, "\nPass {} read every table, and found nothing of the tenant's.", erased.passes)?;
        }
        if let Some(history) = &erased.history {
            write!(
                text,
                "\nErased {} copies of items from the change log, and so from later backups and restores.",
                history.erased
            )?;
            if history.doubtful > 0 {
                write!(
                    text,
                    " {} that only look like the tenant's stay there until `history` has passed.",
                    history.doubtful
                )?;
            }
        }
        let mut outcome = json!(erased);
        outcome["remains"] = json!(copies);
        self.arguments.job.print(outcome, &usage, text + "\n" + copies)?;
        ensure!(
            erased.verified,
            "the tenant's items are still being written: stop the other code that writes them, then erase it again"
        );
        refuse_doubt(&erased.census)
    }

    fn summary(&self, verb: &str, census: &Census) -> Result<String> {
        let mut text = format!("{verb} {} items of tenant {:?}.", census.items, self.arguments.tenant);
        for table in &census.tables {
            let entities = Vec::from_iter(table.entities.iter().map(|(name, count)| format!("{count} {name}")));
            let entities = if entities.is_empty() { String::new() } else { format!(" ({})", entities.join(", ")) };
            write!(text, "\n  `{}`: {}{entities}", table.table, table.items)?;
        }
        if census.objects > 0 {
            write!(text, "\n  and {} objects of large values", census.objects)?;
        }
        if census.doubtful > 0 {
            write!(
                text,
                "\nLeft out, as the schema does not make them the tenant's, are {} that look so:",
                census.doubtful
            )?;
            census.doubtful_keys.iter().try_for_each(|key| write!(text, "\n  {}", Located(key)))?;
        }
        Ok(text)
    }
}

fn refuse_doubt(census: &Census) -> Result<()> {
    let doubtful = census.doubtful;
    ensure!(
        doubtful == 0,
        "{doubtful} items that may be the tenant's were left out: give them an entity, or deal with them yourself"
    );
    Ok(())
}
