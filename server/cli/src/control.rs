//! The control table of a project, opened, with the tables that it describes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use leadkey_control::{Control, Error, Hosting, Layout, Patience, Table};
use leadkey_dynamodb::DynamoDb;
use leadkey_lint::changes::Structure;
use leadkey_ops::{Exported, Problem, Tally};
use leadkey_schema::{CONTROL_TABLE, Schema, control_table};
use leadkey_store::{Error as StoreError, TableDefinition, Text};

use crate::backend::Backend;
use crate::project::Project;

#[derive(Clone)]
pub struct Deployed {
    pub control: Arc<Control>,
    pub layout: Arc<Layout>,
    /// One for each of the schema's tables, in their order.
    pub tables: Vec<Table>,
}

#[derive(clap::Args)]
pub struct Wait {
    /// How long to wait for sidecars
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    wait: Duration,
}

impl Deployed {
    pub async fn open(project: &Project, backend: &Backend) -> Result<Self> {
        Self::open_some(project, backend, |_| true).await
    }

    /// With only the tables whose names in the schema are wanted.
    pub async fn open_some(project: &Project, backend: &Backend, is_wanted: impl Fn(&Text) -> bool) -> Result<Self> {
        let (settings, name) = (&project.config.control, project.names.pattern(CONTROL_TABLE));
        let (hosting, store) = match (&backend.dynamodb, &backend.engine) {
            (Some(dynamodb), _) => (Hosting::DynamoDb, Arc::new(dynamodb.in_region(settings.region.as_deref())) as _),
            (None, Some(_)) => (Hosting::Engine, backend.store.clone()),
            (None, None) => (Hosting::Remote, backend.store.clone()),
        };
        if hosting != Hosting::DynamoDb {
            let definition = TableDefinition { name: name.clone(), ..control_table() };
            leadkey_ops::apply(&*backend.admin, &[definition], |_| {}).await?;
        }
        let mut tables = Vec::new();
        for logical in project.schema.tables.iter().map(|table| &table.definition.name).filter(|it| is_wanted(it)) {
            let (name, is_per_tenant) = (project.names.pattern(logical), project.names.is_per_tenant(logical));
            let (id, has_replicas) = match backend.dynamodb.as_ref().filter(|_| !is_per_tenant) {
                Some(dynamodb) => identify(dynamodb, &name, settings.region.as_deref()).await?,
                None => (String::new(), false),
            };
            tables.push(Table { name, id, is_per_tenant, has_replicas });
        }
        let poll_interval = settings.poll_interval.unwrap_or(hosting.default_poll_interval());
        let control = Arc::new(Control { store, name, items: backend.store.clone(), hosting, poll_interval });
        Ok(Self { control, layout: project.layout(), tables })
    }

    pub async fn finished_key_moves(&self) -> Result<Vec<BTreeSet<String>>> {
        let mut moves = Vec::new();
        for table in &self.tables {
            moves.push(self.control.finished_key_moves(table).await?);
        }
        Ok(moves)
    }

    /// Removes the exports if items may have moved since `before`, as they would look whole.
    pub async fn vouch_for(&self, exports: &[Exported], before: &[BTreeSet<String>]) -> Result<()> {
        let cause = match self.finished_key_moves().await {
            Ok(now) if now == before => return Ok(()),
            Ok(_) => anyhow::anyhow!("a backfill has moved keys meanwhile, so export again"),
            Err(error) => error,
        };
        exports.iter().try_for_each(|export| std::fs::remove_dir_all(&export.folder))?;
        Err(cause.context("the export may have missed items, and was removed"))
    }
}

/// Each replica has an id of its own, so every Region goes by that of the control table's Region.
async fn identify(dynamodb: &DynamoDb, table: &Text, home: Option<&str>) -> Result<(String, bool)> {
    let describe = async |dynamodb: &DynamoDb| match dynamodb.identify(table).await {
        Err(error @ StoreError::NoSuchTable(_)) => Err(anyhow::Error::from(error)),
        Err(StoreError::Failed(cause) | StoreError::Invalid(cause)) => Err(anyhow::anyhow!(
            "table `{table}` cannot be described, so its record cannot be found: {cause}; `leadkey table iam` prints the policy that is needed"
        )),
        described => Ok(described.map_err(Error::from)?),
    };
    let identity = describe(dynamodb).await?;
    if identity.replicas.is_empty() {
        return Ok((identity.id, false));
    }
    let home = home.with_context(|| {
        format!(
            "table `{table}` has replicas: set `region` under [control] to one of its Regions, the same one everywhere"
        )
    })?;
    Ok((describe(&dynamodb.in_region(Some(home))).await?.id, true))
}

impl Wait {
    /// Runs `work`, and says on standard error what it waits for.
    pub async fn on<T>(&self, work: impl AsyncFnOnce(&mut Patience<'_>) -> leadkey_control::Result<T>) -> Result<T> {
        let mut last = String::new();
        let mut on_wait = |awaited: &str| {
            if last != awaited {
                crate::progress::note(format_args!("waiting for {awaited}"));
                awaited.clone_into(&mut last);
            }
        };
        let until = tokio::time::Instant::now() + self.wait.min(Duration::from_hours(24 * 365));
        Ok(work(&mut Patience { until, on_wait: &mut on_wait }).await?)
    }

    pub fn of(wait: Duration) -> Self {
        Self { wait }
    }
}

/// Whether a backfill left nothing out of the structure.
pub fn is_whole(schema: &Schema, tally: &Tally, structure: Structure) -> bool {
    let name = &schema[structure.entity()].name;
    let mut faults = tally.kinds.iter().filter(|kind| !kind.problem.is_difference());
    faults.all(|kind| {
        kind.entity.as_ref().is_some_and(|entity| entity != name)
            || (kind.problem == Problem::Duplicate && !matches!(structure, Structure::Unique(..)))
    })
}
