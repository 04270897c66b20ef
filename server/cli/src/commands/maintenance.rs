//! `audit` and `backfill`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{BufWriter, ErrorKind, Write};

use anyhow::{Result, bail, ensure};
use leadkey_ops::{Finding, Job, Limits, Maintenance, Problem, Repaired, Report, Tally};
use leadkey_store::Text;
use serde_json::json;

use crate::job::{JobArguments, Reads, Writes};
use crate::project::Project;

/// Of each kind, unless all are asked for.
const FINDINGS_SHOWN: u64 = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The schema's name for a table, or its deployed name [default: all that the schema declares]
    #[arg(long)]
    table: Option<String>,
    /// Whose tables, where [tables] gives each tenant its own
    #[arg(long)]
    tenant: Option<String>,
    /// Print every finding, as --json does, and not only the first 20 of each kind
    #[arg(long)]
    all: bool,
    /// Take an item whose index key fits no template, as after a template has changed, for its entity's all the same
    #[arg(long)]
    replace_foreign_keys: bool,
    #[command(flatten)]
    reads: Reads,
    #[command(flatten)]
    job: JobArguments,
}

#[derive(clap::Args)]
pub struct BackfillArguments {
    #[command(flatten)]
    arguments: Arguments,
    #[command(flatten)]
    writes: Writes,
}

pub async fn audit(arguments: Arguments) -> Result<()> {
    let tally = arguments.run(None).await?;
    let count = |repairable| tally.findings.iter().filter(move |(kind, _)| kind.is_repairable() == repairable);
    match [true, false].map(|repairable| count(repairable).map(|(_, count)| count).sum::<u64>()) {
        [0, 0] => Ok(()),
        [0, others] => bail!("the audit has {others} findings"),
        [repairable, others] => {
            bail!("the audit has {} findings, of which `leadkey backfill` repairs {repairable}", repairable + others)
        }
    }
}

pub async fn backfill(BackfillArguments { arguments, writes }: BackfillArguments) -> Result<()> {
    let left: u64 = arguments.run(Some(writes)).await?.findings.values().sum();
    ensure!(left == 0, "findings beyond a backfill: {left}. Mend those items, then run it again");
    Ok(())
}

impl Arguments {
    /// With `writes` it is a backfill.
    async fn run(&self, writes: Option<Writes>) -> Result<Tally> {
        let (project, backend) = self.job.open().await?;
        let (tables, tenant) = (self.tables(&project)?, self.tenant.as_deref());
        let command = json!([if writes.is_some() { "backfill" } else { "audit" }, tables]);
        let maintenance = Maintenance {
            schema: &project.schema,
            names: &project.names,
            tenant,
            tables,
            segments: self.reads.segments,
            replaces_foreign_keys: self.replace_foreign_keys,
        };
        let limits = Limits { read: self.reads.read, write: writes.as_ref().and_then(|writes| writes.write) };
        let mut shown = BTreeMap::new();
        let report: Report<'_> = &mut |findings| match self.print(findings, &mut shown) {
            // Once its reader has gone, as `head` does, an audit is of no use; a backfill still is.
            Err(error) if error.kind() == ErrorKind::BrokenPipe && writes.is_some() => Ok(()),
            printed => printed,
        };
        let work = async |job: &Job<'_>| match writes {
            Some(_) => maintenance.backfill(job, report).await,
            None => maintenance.audit(job, report).await,
        };
        let (tally, usage) = self.job.run((&project, &backend), command, limits, work).await?;
        self.job.print(&tally, &usage, self.summary(&tally)?).map(|()| tally)
    }

    fn tables(&self, project: &Project) -> Result<Vec<(usize, Text)>> {
        let tenant = self.tenant.as_deref();
        let named = self.table.as_ref().map(|table| project.deployed_table(table, tenant)).transpose()?;
        let mut tables = Vec::new();
        for (at, table) in project.schema.tables.iter().map(|table| &table.definition.name).enumerate() {
            if project.names.is_per_tenant(table) == tenant.is_some() {
                tables.push((at, project.deployed(table, tenant)?));
            } else if named.is_none() && tenant.is_none() {
                bail!(
                    "each tenant has its own `{table}` table: name one with --tenant, or a shared table with --table"
                );
            }
        }
        tables.retain(|(_, deployed)| named.as_ref().is_none_or(|named| named == deployed));
        match named {
            Some(name) if tables.is_empty() => {
                bail!("`{name}` is Leadkey's own: name a table that the schema declares")
            }
            None if tables.is_empty() => bail!("no name in [tables] holds {{tenant}}: leave out --tenant"),
            _ => Ok(tables),
        }
    }

    fn print(&self, findings: &[Finding], shown: &mut BTreeMap<Problem, u64>) -> std::io::Result<()> {
        let mut out = BufWriter::new(std::io::stdout().lock());
        let written = findings.iter().try_for_each(|finding| {
            let count = shown.entry(finding.problem).and_modify(|count| *count += 1).or_insert(1);
            match self.job.json {
                true => writeln!(out, "{}", serde_json::to_string(finding)?),
                false if self.all || *count <= FINDINGS_SHOWN => writeln!(out, "{finding}"),
                false => Ok(()),
            }
        });
        written.and_then(|()| out.flush())
    }

    fn summary(&self, tally: &Tally) -> Result<String> {
        let entities = String::from_iter(tally.entities.iter().map(|(name, count)| format!("{count} {name}, ")));
        let mut text = format!("Read {} items: {entities}{} expired or deleted.", tally.items, tally.dead);
        if let Some(Repaired { index_keys, unique_markers }) = tally.repaired {
            write!(text, "\nWrote the index keys of {index_keys} items, and {unique_markers} unique markers.")?;
        }
        for (kind, count) in &tally.findings {
            let hint = if self.all || *count <= FINDINGS_SHOWN { "" } else { " (--all prints each)" };
            write!(text, "\n  {kind}: {count}{hint}")?;
        }
        Ok(text)
    }
}
