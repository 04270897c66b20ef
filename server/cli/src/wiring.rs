//! The parts that live as long as the process, and the gateway that each load of the project builds on them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use arc_swap::{ArcSwap, ArcSwapOption};
use leadkey_auth::{DevIssuer, Identity, Sealer};
use leadkey_blobs::Collector;
use leadkey_budget::Budgets;
use leadkey_cache::Cache;
use leadkey_catalog::grants;
use leadkey_console::Notices;
use leadkey_feed::{FeedLink, FeedSource};
use leadkey_fleet::{Fleet, SharedFeed};
use leadkey_gateway::memory::{MemoryLimiter, ResponseMemory};
use leadkey_gateway::tenure::Tenure;
use leadkey_gateway::{LargeValues, Parts};
use leadkey_grpc::Tls;
use leadkey_ops::{CheckedIndexes, EmulatorTables};
use tokio_util::task::TaskTracker;

use crate::backend::Backend;
use crate::config::Config;
use crate::objects::Place;
use crate::project::Project;

pub struct Wiring {
    pub backend: Backend,
    pub budgets: Arc<Budgets>,
    pub cache: Arc<Cache>,
    pub identity: ArcSwap<Identity>,
    /// Writes that have started, which outlive their calls.
    pub writes: TaskTracker,
    place: Place,
    large_memory: Arc<MemoryLimiter>,
    responses: Arc<ResponseMemory>,
    /// Of the last load, where its schema has objects.
    collector: ArcSwapOption<Collector>,
    pub notices: Arc<Notices>,
    /// Each embedded engine has changes of its own, so only sidecars on DynamoDB share them.
    feed_link: Option<Arc<dyn FeedLink>>,
    /// Set under `leadkey dev`, which has no `[auth]` and creates its own tables.
    pub dev_sealer: Option<Arc<Sealer>>,
    emulator_tables: EmulatorTables,
}

/// A load of the project that is ready to serve.
pub struct Prepared {
    parts: Parts,
    tls: Option<Tls>,
    collector: Option<Collector>,
}

impl Wiring {
    pub async fn new(project: &Project, dev: Option<&DevIssuer>) -> Result<Self> {
        let config = &project.config;
        let identity = match dev {
            Some(dev) => Identity::development(dev),
            None => Identity::new(&config.auth, &config.base).await.map_err(Error::msg)?,
        };
        let shares_changes = matches!(config.backend()?, crate::config::Backend::DynamoDb(_));
        let feed_link = match &config.fleet {
            Some(fleet) if shares_changes => Some(SharedFeed::new(fleet, &config.base)),
            _ => None,
        };
        Ok(Self {
            feed_link: feed_link.transpose().map_err(Error::msg)?.map(|link| Arc::new(link) as _),
            identity: ArcSwap::new(identity),
            budgets: Budgets::new(&config.budget, &config.base).map_err(Error::msg)?,
            cache: Cache::new(config.cache.clone()),
            backend: Backend::open(config).await?,
            writes: TaskTracker::new(),
            place: Place::of(config)?,
            large_memory: Arc::new(MemoryLimiter::new(&config.large)),
            responses: Arc::default(),
            collector: ArcSwapOption::empty(),
            notices: Arc::default(),
            dev_sealer: dev.map(|_| Arc::new(Sealer::random())),
            emulator_tables: EmulatorTables::default(),
        })
    }

    pub fn is_dev(&self) -> bool {
        self.dev_sealer.is_some()
    }

    /// Does nothing that serving calls can see.
    pub async fn prepare(&self, project: &Project) -> Result<Prepared> {
        let Project { config, schema, names } = project;
        let tls = config.listen.tls.as_ref().map(Tls::load).transpose()?;
        let mut is_checked = schema.tables.iter().all(|table| !names.is_per_tenant(&table.definition.name));
        let (identity, sealer) = match &self.dev_sealer {
            Some(sealer) => {
                self.create_tables(project, &[]).await?;
                (self.identity.load_full(), sealer.clone())
            }
            None => {
                let sealer = Sealer::new(&config.auth, &config.base).map_err(Error::msg)?;
                for warning in leadkey_ops::check(&*self.backend.admin, &project.wanted(&[])?).await? {
                    tracing::warn!("{warning}");
                    is_checked = false;
                }
                let identity = self.identity.load_full().reloaded(&config.auth, &config.base).await;
                (identity.map_err(Error::msg)?, Arc::new(sealer))
            }
        };
        let (of_schema, of_names) = (schema.clone(), names.clone());
        let mut store = match &self.backend.dynamodb {
            Some(dynamodb) => dynamodb.confined(Box::new(move |tenant| grants(&of_schema, &of_names, tenant)))?,
            None => self.backend.store.clone(),
        };
        if !is_checked {
            store = Arc::new(CheckedIndexes::new(
                store,
                self.backend.admin.clone(),
                schema.table_definitions(),
                names.clone(),
            ));
        }
        let collector = self.place.open_to_serve(project, &self.backend).await?;
        let large = LargeValues {
            limiter: self.large_memory.clone(),
            objects: collector.as_ref().map(|it| it.objects.clone()),
        };
        let parts = Parts {
            schema: schema.clone(),
            tables: names.clone(),
            store,
            identity,
            budgets: self.budgets.clone(),
            sealer,
            cache: self.cache.clone(),
            large,
            responses: self.responses.clone(),
            feed: self.backend.changes().map(|changes| FeedSource {
                changes,
                link: self.feed_link.clone(),
                settings: config.feed.clone(),
            }),
            writes: self.writes.clone(),
            tenure: Tenure::default(),
        };
        Ok(Prepared { parts, tls, collector })
    }

    /// Changes nothing where it fails.
    pub fn commit(&self, project: &Project, prepared: Prepared) -> Result<(Parts, Option<Tls>)> {
        let Prepared { parts, tls, collector } = prepared;
        self.budgets.reload(&project.config.budget).map_err(Error::msg)?;
        self.collector.store(collector.map(Arc::new));
        self.identity.store(parts.identity.clone());
        if let Some(engine) = &self.backend.engine {
            engine.key_mask().set(project.names.key_mask(&project.schema));
        }
        Ok((parts, tls))
    }

    /// For `dev` and `explain`. The engine's tables are their own, and an emulator's may be other code's.
    pub async fn create_tables(&self, project: &Project, tenants: &[String]) -> Result<()> {
        let admin = &*self.backend.admin;
        let (crate::config::Backend::Emulator(emulator), Some(dynamodb)) =
            (project.config.backend()?, &self.backend.dynamodb)
        else {
            leadkey_ops::apply(admin, &project.tables(tenants)?, |_| {}).await?;
            return Ok(());
        };
        let identify = async |table: &str| Ok(dynamodb.identify(table).await?.id);
        let notes = self.emulator_tables.prepare(admin, identify, project.wanted(tenants)?).await;
        let notes = notes.map_err(|error| anyhow!("the emulator at {}: {error}", emulator.endpoint))?;
        notes.iter().for_each(crate::progress::note);
        Ok(())
    }

    pub async fn join_fleet(&self, config: &Config) -> Result<Option<Fleet>> {
        let Some(settings) = &config.fleet else { return Ok(None) };
        Fleet::join(settings, &config.base, self.budgets.clone(), self.cache.clone())
            .await
            .map(Some)
            .map_err(Error::msg)
    }

    /// Collects orphaned objects for as long as the sidecar serves.
    pub async fn collect(&self) -> Infallible {
        loop {
            tokio::time::sleep(self.collector.load_full().map_or(Duration::from_mins(1), |it| it.pause())).await;
            if let Some(collector) = self.collector.load_full() {
                collector.collect_if_due().await;
            }
        }
    }

    pub fn close(&self) {
        self.budgets.save();
        self.backend.close();
    }
}
