//! `audit` and `backfill`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{BufWriter, ErrorKind, Write};

use anyhow::{Result, bail, ensure};
use leadkey_control::Clearance;
use leadkey_lint::listed;
use leadkey_ops::{Finding, Job, Limits, Maintenance, Problem, Repaired, Report, Severity, Tally};
use leadkey_schema::{EntityId, Schema};
use leadkey_store::Text;
use serde_json::json;

use crate::backend::Backend;
use crate::control::{Deployed, Wait, is_whole};
use crate::job::{JobArguments, Reads, Writes};
use crate::progress::note;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// The schema's name for a table, or its deployed name [default: all that the schema declares]
    #[arg(long)]
    table: Option<String>,
    /// Only this entity's items; repeat it for more [default: every item]
    #[arg(long = "entity", value_name = "NAME")]
    entities: Vec<String>,
    /// Whose tables, where [tables] gives each tenant its own [default for a backfill: every tenant's]
    #[arg(long)]
    tenant: Option<String>,
    /// Print a line for each finding of each item, and not only three items of each kind
    #[arg(long)]
    all: bool,
    /// Take an item whose keys may be another kind's, as after a template has changed, for its entity's all the same
    #[arg(long)]
    replace_foreign_keys: bool,
    #[command(flatten)]
    reads: Reads,
    #[command(flatten)]
    job: JobArguments,
}

#[derive(clap::Args)]
pub struct AuditArguments {
    #[command(flatten)]
    arguments: Arguments,
    /// Fail on warnings too, as is wise where other code reads the table
    #[arg(long)]
    strict: bool,
}

#[derive(clap::Args)]
pub struct BackfillArguments {
    #[command(flatten)]
    arguments: Arguments,
    #[command(flatten)]
    writes: Writes,
    #[command(flatten)]
    wait: Wait,
}

pub async fn audit(AuditArguments { arguments, strict }: AuditArguments) -> Result<()> {
    let (project, backend) = arguments.job.open().await?;
    let entities = arguments.entities(&project.schema)?;
    let tenant = arguments.tenant.as_deref();
    let tables = arguments.tables(&project, &entities, tenant)?;
    let tally = arguments.run((&project, &backend), Pass { tenant, tables, entities: &entities }, None).await?;
    let least = if strict { Severity::Warning } else { Severity::Error };
    let failing = || tally.kinds.iter().filter(|kind| kind.severity <= least);
    let all: u64 = failing().map(|kind| kind.count).sum();
    let repairable: u64 = failing().filter(|kind| kind.problem.is_repairable()).map(|kind| kind.count).sum();
    ensure!(repairable == 0, "the audit has {all} findings, of which `leadkey backfill` repairs {repairable}");
    ensure!(all == 0, "the audit has {all} findings");
    // A template that fits no item would otherwise pass.
    let is_unproved = |name: &&String| !tally.entities.contains_key(short_name(name));
    let has_unmatched = tally.undeclared > 0 || tally.findings.contains_key(&Problem::NoEntity);
    if has_unmatched && let Some(name) = arguments.entities.iter().find(is_unproved) {
        bail!("no live item is of `{name}`, so nothing shows that it fits: check its key templates and markers");
    }
    Ok(())
}

pub async fn backfill(BackfillArguments { arguments, writes, wait }: BackfillArguments) -> Result<()> {
    let (project, backend) = arguments.job.open().await?;
    let entities = arguments.entities(&project.schema)?;
    let (chosen, passes) = arguments.passes(&project, &backend, &entities).await?;
    let Deployed { control, layout, tables } = Deployed::open(&project, &backend).await?;
    let is_wanted = |entity| entities.is_empty() || entities.contains(&entity);
    let mut clearances = Vec::new();
    for table in chosen.iter().map(|at| &tables[*at]) {
        clearances
            .push(wait.on(async |patience| control.clear_backfill(&layout, table, is_wanted, patience).await).await?);
    }
    let tokens = Vec::from_iter(clearances.iter().flat_map(Clearance::tokens));
    let mut tallies = Vec::new();
    for (tenant, tables) in passes {
        let pass = Pass { tenant: tenant.as_deref(), tables, entities: &entities };
        tallies.push(arguments.run((&project, &backend), pass, Some((&writes, &tokens))).await?);
    }
    let mut unbuilt = Vec::new();
    // One tenant's table says nothing of the others'.
    for clearance in clearances.iter().filter(|_| arguments.tenant.is_none()) {
        let is_done = |structure| tallies.iter().all(|tally| is_whole(&project.schema, tally, structure));
        for (name, is_built) in control.finish_backfill(clearance, is_done).await? {
            if is_built { note(format_args!("`{name}` is ready")) } else { unbuilt.push(name) }
        }
    }
    let left: u64 = tallies.iter().flat_map(|tally| tally.findings.values()).sum();
    let waiting = if unbuilt.is_empty() { String::new() } else { format!(" Not ready: {}.", listed(&unbuilt)) };
    ensure!(left == 0, "findings beyond a backfill: {left}. Mend those items, then run it again.{waiting}");
    ensure!(unbuilt.is_empty(), "an older schema was started meanwhile, so run the backfill again.{waiting}");
    Ok(())
}

/// One sweep, over the shared tables or one tenant's.
struct Pass<'a> {
    tenant: Option<&'a str>,
    tables: Vec<(usize, Text)>,
    entities: &'a [EntityId],
}

type Passes = BTreeMap<Option<String>, Vec<(usize, Text)>>;

impl Arguments {
    /// The places of the chosen tables in the schema, and the deployed tables of each tenant.
    async fn passes(
        &self,
        project: &Project,
        backend: &Backend,
        entities: &[EntityId],
    ) -> Result<(Vec<usize>, Passes)> {
        let declared = Vec::from_iter(project.schema.tables.iter().map(|table| &table.definition.name));
        let named = self.table.as_deref().map(|table| project.names.logical(table));
        let is_chosen = |at: &usize| {
            named.is_none_or(|named| named == declared[*at])
                && (entities.is_empty() || entities.iter().any(|entity| project.schema[*entity].table == *at))
        };
        let chosen = Vec::from_iter((0..declared.len()).filter(is_chosen));
        let names_a_tenant =
            self.tenant.is_some() || self.table.as_ref().and_then(|it| project.names.tenant_of(it)).is_some();
        if names_a_tenant || chosen.iter().all(|at| !project.names.is_per_tenant(declared[*at])) {
            let tables = self.tables(project, entities, self.tenant.as_deref())?;
            return Ok((tables.iter().map(|(at, _)| *at).collect(), [(self.tenant.clone(), tables)].into()));
        }
        let mut passes = Passes::new();
        for deployed in backend.admin.list_tables().await? {
            let tenant = project.names.tenant_of(&deployed).map(String::from);
            let is_it =
                |at: &&usize| project.deployed(declared[**at], tenant.as_deref()).is_ok_and(|it| it == deployed);
            if let Some(at) = chosen.iter().find(is_it) {
                passes.entry(tenant).or_default().push((*at, deployed));
            }
        }
        Ok((chosen, passes))
    }

    /// A backfill has its limit on writes, and the tokens of what it builds.
    async fn run(
        &self,
        (project, backend): (&Project, &Backend),
        Pass { tenant, tables, entities }: Pass<'_>,
        backfill: Option<(&Writes, &[&String])>,
    ) -> Result<Tally> {
        let ((writes, tokens), entities) = (backfill.unzip(), entities.to_vec());
        let command = json!([if writes.is_some() { "backfill" } else { "audit" }, tables, self.entities, tokens]);
        let maintenance = Maintenance {
            schema: &project.schema,
            names: &project.names,
            tenant,
            tables,
            entities,
            segments: self.reads.segments,
            replaces_foreign_keys: self.replace_foreign_keys,
        };
        let limits = Limits { read: self.reads.read, write: writes.and_then(|writes| writes.write) };
        let report: Report<'_> = &mut |findings| match self.print(findings) {
            // Once its reader has gone, as `head` does, an audit is of no use; a backfill still is.
            Err(error) if error.kind() == ErrorKind::BrokenPipe && writes.is_some() => Ok(()),
            printed => printed,
        };
        let work = async |job: &Job<'_>| match writes {
            Some(_) => maintenance.backfill(job, report).await,
            None => maintenance.audit(job, report).await,
        };
        let (tally, usage) = self.job.run((project, backend), command, limits, work).await?;
        self.job.print(&tally, &usage, self.summary(&tally)?).map(|()| tally)
    }

    fn entities(&self, schema: &Schema) -> Result<Vec<EntityId>> {
        let mut found = Vec::new();
        for name in &self.entities {
            let before = found.len();
            let named = schema.entities.iter().filter(|it| it.name == name || it.descriptor.full_name() == name);
            found.extend(named.map(|entity| entity.id));
            let known = || listed(schema.entities.iter().map(|entity| &entity.name));
            ensure!(found.len() > before, "the schema has no entity `{name}`; it has {}", known());
        }
        Ok(found)
    }

    fn tables(&self, project: &Project, entities: &[EntityId], tenant: Option<&str>) -> Result<Vec<(usize, Text)>> {
        let named = self.table.as_ref().map(|table| project.deployed_table(table, tenant)).transpose()?;
        let mut tables = Vec::new();
        for (at, table) in project.schema.tables.iter().map(|table| &table.definition.name).enumerate() {
            if !entities.is_empty() && entities.iter().all(|entity| project.schema[*entity].table != at) {
                continue;
            }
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
            Some(name) if tables.is_empty() && !entities.is_empty() => {
                bail!("`{name}` holds no entity that --entity names")
            }
            Some(name) if tables.is_empty() => {
                bail!("`{name}` is Leadkey's own: name a table that the schema declares")
            }
            None if tables.is_empty() => bail!("no name in [tables] holds {{tenant}}: leave out --tenant"),
            _ => Ok(tables),
        }
    }

    /// A difference can be in every item of a table, so those are printed one by one only on request.
    fn print(&self, findings: &[Finding]) -> std::io::Result<()> {
        let mut out = BufWriter::new(std::io::stdout().lock());
        for finding in findings.iter().filter(|it| self.all || (self.job.json && !it.problem.is_difference())) {
            if self.job.json {
                writeln!(out, "{}", serde_json::to_string(finding)?)?;
            } else {
                writeln!(out, "{finding}")?;
            }
        }
        out.flush()
    }

    fn summary(&self, tally: &Tally) -> Result<String> {
        let entities = String::from_iter(tally.entities.iter().map(|(name, count)| format!("{count} {name}, ")));
        let others = match tally.others + tally.undeclared {
            0 => String::new(),
            count => format!("{count} passed over, "),
        };
        let mut text = format!("Read {} items: {entities}{others}{} expired or deleted.", tally.items, tally.dead);
        if let Some(Repaired { index_keys, unique_markers, moved, converted }) = tally.repaired {
            if moved + converted > 0 {
                write!(text, "\nMoved {moved} items, and converted the fields of {converted} others.")?;
            }
            write!(text, "\nWrote the index keys of {index_keys} items, and {unique_markers} unique markers.")?;
        }
        for kind in &tally.kinds {
            write!(text, "\n{kind}")?;
        }
        if tally.kinds.iter().any(|kind| kind.severity == Severity::Warning) {
            text += "\nA warning matters where other code reads the table. With --strict it fails the audit.";
        }
        Ok(text)
    }
}

/// Without its package.
fn short_name(entity: &str) -> &str {
    entity.rsplit('.').next().unwrap_or(entity)
}
