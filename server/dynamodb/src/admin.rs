//! Creating and describing tables.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::{
    BillingMode, CreateGlobalSecondaryIndexAction, GlobalSecondaryIndex, GlobalSecondaryIndexUpdate,
    LocalSecondaryIndex, TableDescription, TableStatus, TimeToLiveSpecification, TimeToLiveStatus,
};
use leadkey_store::settings::{LONGEST_RECOVERY_DAYS, Provisioner, TableClass, TableSettings, Throughput};
use leadkey_store::{Error, IndexDefinition, Result, TableAdmin, TableDefinition, Text};

use crate::DynamoDb;
use crate::definition::{attribute_definitions, described, key_elements, projection};
use crate::error::{classify, classify_change, unbuilt};
use crate::table_settings::{self, busy, encryption, maximum, provisioned, stream, warm};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// With the pauses above, about a minute of failures in a row.
const FAILURES_WHILE_WAITING: u32 = 18;
/// About ten seconds.
const THROTTLES_IN_A_ROW: u32 = 8;

#[async_trait]
impl TableAdmin for DynamoDb {
    fn provisioner(&self) -> Option<&dyn Provisioner> {
        Some(self)
    }

    async fn list_tables(&self) -> Result<Vec<Text>> {
        let (mut tables, mut after) = (Vec::new(), None);
        loop {
            let request = self.client().list_tables().set_exclusive_start_table_name(after);
            let page = unthrottled(|| request.clone().send()).await.map_err(|error| classify(error, ""))?;
            tables.extend(page.table_names().iter().map(Text::from));
            after = page.last_evaluated_table_name;
            if after.is_none() {
                return Ok(tables);
            }
        }
    }

    async fn describe_table(&self, table: &str) -> Result<Option<TableDefinition>> {
        let Some(description) = self.description_if_any(table).await? else { return Ok(None) };
        // DynamoDB refuses to describe the TTL of a table that it is creating.
        let is_new = description.table_status == Some(TableStatus::Creating);
        let ttl_attribute = if is_new { None } else { self.ttl_attribute(table).await? };
        described(table, &description, ttl_attribute).map(Some)
    }

    async fn describe_keys(&self, table: &str) -> Result<Option<TableDefinition>> {
        self.description_if_any(table).await?.map(|description| described(table, &description, None)).transpose()
    }

    async fn create_table(&self, definition: &TableDefinition) -> Result<()> {
        let protected = TableSettings {
            deletion_protection: true,
            recovery_days: Some(LONGEST_RECOVERY_DAYS),
            ..Default::default()
        };
        self.create(definition, &protected).await
    }

    async fn add_index(&self, table: &str, index: &IndexDefinition) -> Result<()> {
        self.build_index(table, index, None).await
    }

    async fn enable_ttl(&self, table: &str, attribute: &str) -> Result<()> {
        let ttl =
            TimeToLiveSpecification::builder().attribute_name(attribute).enabled(true).build().map_err(unbuilt)?;
        let request = self.client().update_time_to_live().table_name(table).time_to_live_specification(ttl);
        unthrottled(|| request.clone().send()).await.map(drop).map_err(|error| match classify_change(error, table) {
            Error::Invalid(why) => Error::Invalid(format!("{why} (a table's TTL can change once an hour)")),
            other => other,
        })
    }
}

impl DynamoDb {
    pub(crate) async fn create(&self, definition: &TableDefinition, settings: &TableSettings) -> Result<()> {
        let (table, own) = (definition.name.as_str(), settings.throughput);
        let mut request = (self.client().create_table().table_name(table))
            .set_key_schema(key_elements(&definition.key)?)
            .set_attribute_definitions(attribute_definitions(definition.typed_attributes())?)
            .billing_mode(if own.provisioned.is_some() { BillingMode::Provisioned } else { BillingMode::PayPerRequest })
            .set_provisioned_throughput(own.provisioned.map(provisioned).transpose()?)
            .set_on_demand_throughput(maximum(own.maximum))
            .set_warm_throughput(warm(own.warm))
            .set_table_class((settings.class != TableClass::Standard).then(|| settings.class.name().into()))
            .set_sse_specification(settings.kms_key.as_deref().map(|key| encryption(Some(key))))
            .set_stream_specification(settings.stream.as_ref().map(|_| stream()).transpose()?)
            .deletion_protection_enabled(settings.deletion_protection);
        for index in &definition.indexes {
            let (name, key, projected) =
                (index.name.as_str(), key_elements(&index.key)?, projection(&index.projection));
            request = if let Some(vector) = &index.vector {
                request.vector_indexes(crate::vector::declared(index, vector)?)
            } else if index.local {
                let local = LocalSecondaryIndex::builder().index_name(name).set_key_schema(key);
                request.local_secondary_indexes(local.projection(projected).build().map_err(unbuilt)?)
            } else {
                let its = settings.throughput_of(Some(name));
                let global = (GlobalSecondaryIndex::builder().index_name(name).set_key_schema(key))
                    .set_provisioned_throughput(its.provisioned.map(provisioned).transpose()?)
                    .set_on_demand_throughput(maximum(its.maximum))
                    .set_warm_throughput(warm(its.warm));
                request.global_secondary_indexes(global.projection(projected).build().map_err(unbuilt)?)
            };
        }
        unthrottled(|| request.clone().send()).await.map_err(|error| classify_change(error, table))?;
        self.settled(table, None).await?;
        if let Some(attribute) = &definition.ttl_attribute {
            self.enable_ttl(table, attribute).await?;
        }
        let Some(days) = settings.recovery_days.filter(|days| *days > 0) else { return Ok(()) };
        wait_for(|| async { self.set_recovery(table, days).await.map(Some) }).await.map_err(|error| {
            Error::Failed(format!("table `{table}` was created, but point-in-time recovery is still off: {error}"))
        })
    }

    /// Without `throughput`, an index of a provisioned table starts with the table's.
    pub(crate) async fn build_index(
        &self,
        table: &str,
        index: &IndexDefinition,
        throughput: Option<&Throughput>,
    ) -> Result<()> {
        if index.local {
            return Err(Error::Invalid(format!("local index `{}` can only be created with its table", index.name)));
        }
        let description = self.description(table).await?;
        // DynamoDB builds one index of a table at a time.
        self.settled(table, None).await?;
        let of_table = table_settings::described(&description)?.throughput;
        let its = throughput.copied().unwrap_or(Throughput { provisioned: of_table.provisioned, ..Default::default() });
        let create = (CreateGlobalSecondaryIndexAction::builder().index_name(index.name.as_str()))
            .set_key_schema(key_elements(&index.key)?)
            .projection(projection(&index.projection))
            .set_provisioned_throughput(its.provisioned.map(provisioned).transpose()?)
            .set_on_demand_throughput(maximum(its.maximum))
            .set_warm_throughput(warm(its.warm));
        let update = GlobalSecondaryIndexUpdate::builder().create(create.build().map_err(unbuilt)?).build();
        let request = self.client().update_table().table_name(table);
        let request = match &index.vector {
            Some(vector) => request.vector_index_updates(crate::vector::added(index, vector)?),
            None => request.global_secondary_index_updates(update),
        };
        // Some endpoints replace the definitions that they have with those given.
        let existing = described(table, &description, None)?;
        let request = request.set_attribute_definitions(attribute_definitions(
            existing.typed_attributes().chain(index.typed_attributes()),
        )?);
        unthrottled(|| request.clone().send()).await.map_err(|error| classify_change(error, table))?;
        self.settled(table, Some(&index.name)).await.map(drop)
    }

    pub(crate) async fn description(&self, table: &str) -> Result<TableDescription> {
        let output = unthrottled(|| self.client().describe_table().table_name(table).send()).await;
        output.map_err(|error| classify(error, table))?.table.ok_or_else(|| Error::NoSuchTable(table.into()))
    }

    async fn description_if_any(&self, table: &str) -> Result<Option<TableDescription>> {
        match self.description(table).await {
            Err(Error::NoSuchTable(_)) => Ok(None),
            description => description.map(Some),
        }
    }

    async fn ttl_attribute(&self, table: &str) -> Result<Option<Text>> {
        let output = unthrottled(|| self.client().describe_time_to_live().table_name(table).send()).await;
        let ttl = output.map_err(|error| classify(error, table))?.time_to_live_description;
        Ok(ttl
            .filter(|ttl| {
                matches!(ttl.time_to_live_status, Some(TimeToLiveStatus::Enabled | TimeToLiveStatus::Enabling))
            })
            .and_then(|ttl| ttl.attribute_name.map(Text::from)))
    }

    /// Waits until nothing is being built. A description may lag, so a new index must also appear in it.
    pub(crate) async fn settled(&self, table: &str, new_index: Option<&str>) -> Result<TableDescription> {
        wait_for(|| async {
            let description = self.description(table).await?;
            let global = description.global_secondary_indexes().iter().map(|index| index.index_name());
            let mut names = global.chain(description.vector_indexes().iter().map(|index| index.index_name()));
            match new_index.filter(|&new| names.all(|name| name != Some(new))) {
                Some(absent) => Err(Error::Unavailable(format!("index `{absent}` does not appear in the table"))),
                None => Ok(busy(&description)?.is_none().then(|| description.clone())),
            }
        })
        .await
    }
}

/// Sends a request again while it is throttled. The control plane throttles some after a handful in a row.
pub(crate) async fn unthrottled<T, E, F>(send: impl Fn() -> F) -> std::result::Result<T, E>
where
    E: ProvideErrorMetadata,
    F: Future<Output = std::result::Result<T, E>>,
{
    for throttles in 0..THROTTLES_IN_A_ROW {
        match send().await {
            Err(error) if error.code() == Some("ThrottlingException") => {}
            outcome => return outcome,
        }
        tokio::time::sleep((FIRST_PAUSE * (1 << throttles)).mul_f64(0.5 + fastrand::f64())).await;
    }
    send().await
}

/// Polls until there is an answer, for as long as it takes: building an index can take hours.
pub(crate) async fn wait_for<T, F: Future<Output = Result<Option<T>>>>(poll: impl Fn() -> F) -> Result<T> {
    let (mut pause, mut failures) = (FIRST_PAUSE, 0);
    loop {
        match poll().await {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) => failures = 0,
            // A table that was just created may be reported missing.
            Err(Error::NoSuchTable(_) | Error::Throttled { .. } | Error::Unavailable(_) | Error::Unknown(_))
                if failures < FAILURES_WHILE_WAITING =>
            {
                failures += 1;
            }
            Err(error) => return Err(error),
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
