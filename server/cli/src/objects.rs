//! Where a configuration keeps the objects of large fields.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, bail};
use async_trait::async_trait;
use leadkey_blobs::{Bucket, Collector, Error as LargeError, Identity, Objects, Settings, Tables, Timing};
use leadkey_catalog::TableNames;
use leadkey_dynamodb::DynamoDb;
use leadkey_engine::OBJECTS;
use leadkey_ops::Offloaded;
use leadkey_schema::Schema;
use leadkey_store::Text;

use crate::backend::Backend;
use crate::config::{self, Config, Emulator};
use crate::project::Project;

/// How long DynamoDB keeps a table's stream.
const STREAM_RETENTION: Duration = Duration::from_hours(24);
/// A bucket that does not answer must not keep the other methods from being served.
const OWNER_CHECK_TIME: Duration = Duration::from_secs(5);
/// Apart from the engine's: on a shared folder, each backend would collect the other's objects as orphans.
const EMULATOR_OBJECTS: &str = "emulator-objects";

/// The `[large]` section, and the backend that it goes with.
pub struct Place {
    settings: Settings,
    backend: config::Backend,
}

impl Place {
    pub fn of(config: &Config) -> Result<Self> {
        Ok(Self { settings: config.large.clone(), backend: config.backend()?.clone() })
    }

    /// Needs no network.
    pub fn check(&self, schema: &Schema) -> Result<Timing> {
        let offloaded = |entity: &leadkey_schema::Entity| {
            let (_, field, _) = entity.large_fields().find(|(.., large)| large.offload_above.is_some())?;
            Some(format!("`{}` of {}", field.name, entity.name))
        };
        let history = match (&self.backend, self.settings.first_key_of_s3()) {
            (config::Backend::Embedded(..), Some(key)) => {
                bail!("large.{key} is for DynamoDB: the embedded engine keeps objects in its data directory")
            }
            (config::Backend::Embedded(_, engine), None) => Some(engine.history),
            (config::Backend::DynamoDb(_) | config::Backend::Emulator(_), _) => None,
        };
        Bucket::prefix(&self.settings)?;
        match (&self.backend, schema.entities.iter().find_map(offloaded)) {
            (config::Backend::DynamoDb(_), Some(field)) if self.settings.bucket.is_none() => {
                bail!("{field} has `offload_above`, and the configuration has no large.bucket to keep its objects in")
            }
            (config::Backend::Emulator(Emulator { data: None, .. }), Some(field)) => {
                bail!(
                    "{field} has `offload_above`, and its objects must last as long as the emulator's items: give --data"
                )
            }
            _ => {}
        }
        self.settings.timing(history).map_err(Error::msg)
    }

    /// `None` where there is nowhere to keep objects, or the engine has never had a large field. Sends nothing.
    pub async fn open(&self, project: &Project, backend: &Backend) -> Result<Option<Collector>> {
        let (mut timing, tables) = (self.check(&project.schema)?, project.schema.tables_with_large_fields());
        timing.only_marks = backend.is_offline;
        let bucket = match &self.backend {
            config::Backend::Emulator(Emulator { data, .. }) => {
                data.as_ref().map(|path| Bucket::directory(path.join(EMULATOR_OBJECTS))).transpose()?
            }
            config::Backend::Embedded(path, _) if tables.is_empty() && !path.join(OBJECTS).exists() => None,
            config::Backend::Embedded(path, _) => Some(Bucket::directory(path.join(OBJECTS))?),
            config::Backend::DynamoDb(dynamodb) => Bucket::s3(&self.settings, dynamodb.region.as_deref()).await?,
        };
        let deployed = Deployed {
            all: project.schema.tables.iter().map(|table| table.definition.name.clone()).collect(),
            with_large_fields: tables,
            names: project.names.clone(),
            dynamodb: if let config::Backend::DynamoDb(_) = self.backend { backend.dynamodb.clone() } else { None },
        };
        let objects = bucket.map(|bucket| Arc::new(Objects::new(bucket, timing, deployed)));
        Ok(objects.map(|objects| Collector { objects, store: backend.store.clone() }))
    }

    /// As [`Self::open`], for a sidecar, which must not serve a copy of a table from the original's objects.
    pub async fn open_to_serve(&self, project: &Project, backend: &Backend) -> Result<Option<Collector>> {
        let Some(collector) = self.open(project, backend).await? else { return Ok(None) };
        if backend.dynamodb.is_some() && collector.objects.timing.retention <= STREAM_RETENTION {
            tracing::warn!("large.retention is a day or less, so a watch or a restored table can lack objects");
        }
        for table in &project.schema.tables_with_large_fields() {
            let check = async {
                match project.names.is_per_tenant(table) {
                    true => collector.objects.check_layout(table).await,
                    false => collector.objects.check_owner(table, None).await,
                }
            };
            let error = match tokio::time::timeout(OWNER_CHECK_TIME, check).await {
                Ok(Ok(())) => continue,
                Ok(Err(error @ (LargeError::NotOwner { .. } | LargeError::OtherLayout { .. }))) => {
                    return Err(error.into());
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "no answer".into(),
            };
            tracing::warn!(
                table = table.as_str(),
                error,
                "cannot reach the objects; calls that need them fail meanwhile"
            );
        }
        Ok(Some(collector))
    }
}

/// What a command needs to take objects along with their items.
pub async fn offloaded<'a>(project: &'a Project, backend: &Backend) -> Result<Option<Offloaded<'a>>> {
    let collector = Place::of(&project.config)?.open(project, backend).await?;
    Ok(collector.map(|it| Offloaded { objects: it.objects, schema: &project.schema, names: &project.names }))
}

struct Deployed {
    all: Vec<Text>,
    with_large_fields: Vec<Text>,
    names: TableNames,
    dynamodb: Option<Arc<DynamoDb>>,
}

#[async_trait]
impl Tables for Deployed {
    fn names(&self) -> &[Text] {
        &self.all
    }

    fn has_large_fields(&self, table: &str) -> bool {
        self.with_large_fields.iter().any(|name| name == table)
    }

    fn is_per_tenant(&self, table: &str) -> bool {
        self.names.is_per_tenant(table)
    }

    fn deployed(&self, table: &str, tenant: Option<&str>) -> Option<Text> {
        self.names.deployed(table, tenant).ok()
    }

    async fn identify(&self, deployed: &str) -> leadkey_store::Result<Identity> {
        let Some(dynamodb) = &self.dynamodb else {
            // The objects are in a directory that goes with the tables, so no copy of a table shares them.
            return Ok(Identity { name: deployed.into(), id: format!("embedded:{deployed}"), replicas: Vec::new() });
        };
        let leadkey_dynamodb::Identity { arn, id, replicas } = dynamodb.identify(deployed).await?;
        Ok(Identity { name: arn, id, replicas })
    }
}
