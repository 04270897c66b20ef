//! Reading and changing the settings of tables, one request for each change.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Region;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::update_table::builders::UpdateTableFluentBuilder as UpdateTable;
use aws_sdk_dynamodb::types::{
    BillingMode, CreateGlobalTableWitnessGroupMemberAction, CreateReplicationGroupMemberAction,
    GlobalSecondaryIndexUpdate, GlobalTableWitnessGroupUpdate, MultiRegionConsistency, OnDemandThroughput,
    PointInTimeRecoverySpecification, PointInTimeRecoveryStatus, ReplicationGroupUpdate,
    UpdateGlobalSecondaryIndexAction, builders::UpdateGlobalSecondaryIndexActionBuilder as UpdateIndex,
};
use leadkey_store::settings::{
    LONGEST_RECOVERY_DAYS, Provisioner, Replication, SettingChange, TableSettings, Throughput, Units,
};
use leadkey_store::{Error, IndexDefinition, Result, TableDefinition, Text};

use crate::DynamoDb;
use crate::admin::{unthrottled, wait_for};
use crate::error::{classify_change, unbuilt};
use crate::table_settings::{described, encryption, provisioned, stream, warm};

const NOT_SHOWN: &str = "DynamoDB accepted the change, and a minute later the table does not show it";

#[async_trait]
impl Provisioner for DynamoDb {
    fn region(&self) -> Option<&str> {
        self.client().config().region().map(Region::as_ref)
    }

    async fn settings(&self, table: &str, region: Option<&str>) -> Result<TableSettings> {
        let there = self.in_region(region);
        let mut settings = described(&there.description(table).await?)?;
        // Some descriptions count the table itself among its replicas.
        settings.replicas.retain(|replica| Some(replica.as_str()) != there.region());
        settings.recovery_days = match there.recovery_days(table).await {
            // One that is still being created has no backups to describe.
            Err(Error::NoSuchTable(_)) if settings.busy.is_some() => Some(0),
            days => days?,
        };
        Ok(settings)
    }

    async fn throughput(&self, table: &str) -> Result<Vec<Throughput>> {
        let settings = described(&self.description(table).await?)?;
        Ok([settings.throughput].into_iter().chain(settings.indexes.into_values()).collect())
    }

    async fn create_table_with(&self, definition: &TableDefinition, settings: &TableSettings) -> Result<()> {
        self.create(definition, settings).await
    }

    async fn add_index_with(&self, table: &str, index: &IndexDefinition, throughput: &Throughput) -> Result<()> {
        self.build_index(table, index, Some(throughput)).await
    }

    async fn settle(&self, table: &str) -> Result<()> {
        self.settled(table, None).await.map(drop)
    }

    /// The table is described before each attempt, as DynamoDB refuses many changes that it has already made.
    async fn change(&self, table: &str, region: Option<&str>, change: &SettingChange) -> Result<()> {
        let (there, is_accepted) = (self.in_region(region), AtomicBool::new(false));
        wait_for(|| async {
            let now = there.settings(table, None).await?;
            match now.busy {
                Some(_) => Ok(None),
                None if now.shows(change) => Ok(Some(())),
                None if is_accepted.load(Relaxed) => Err(Error::Unavailable(NOT_SHOWN.into())),
                None => there.send(table, change).await.map(|()| is_accepted.store(true, Relaxed)).map(|()| None),
            }
        })
        .await
        .map_err(|error| match error {
            Error::Unavailable(why) if why == NOT_SHOWN => Error::Failed(why),
            other => other,
        })
    }
}

impl DynamoDb {
    /// `None` is the configured Region.
    pub fn in_region(&self, region: Option<&str>) -> Self {
        let Some(region) = region else { return self.clone() };
        let config = self.client().config().to_builder().region(Region::new(region.to_owned()));
        Self { client: Client::from_conf(config.build()), ..self.clone() }
    }

    async fn recovery_days(&self, table: &str) -> Result<Option<u8>> {
        let output = match unthrottled(|| self.client().describe_continuous_backups().table_name(table).send()).await {
            Err(error) if is_unsupported(&error) => return Ok(None),
            outcome => outcome.map_err(|error| classify_change(error, table))?,
        };
        let recovery = output.continuous_backups_description.and_then(|it| it.point_in_time_recovery_description);
        let recovery =
            recovery.filter(|it| it.point_in_time_recovery_status == Some(PointInTimeRecoveryStatus::Enabled));
        Ok(Some(recovery.map_or(0, |it| it.recovery_period_in_days.map_or(LONGEST_RECOVERY_DAYS, |days| days as u8))))
    }

    pub(crate) async fn set_recovery(&self, table: &str, days: u8) -> Result<()> {
        let recovery = (PointInTimeRecoverySpecification::builder().point_in_time_recovery_enabled(days > 0))
            .set_recovery_period_in_days((days > 0).then_some(days.into()));
        let request = self.client().update_continuous_backups().table_name(table);
        match request.point_in_time_recovery_specification(recovery.build().map_err(unbuilt)?).send().await {
            Err(error) if is_unsupported(&error) => {
                tracing::debug!(table, "this endpoint has no point-in-time recovery");
                Ok(())
            }
            outcome => outcome.map(drop).map_err(|error| classify_change(error, table)),
        }
    }

    async fn send(&self, table: &str, change: &SettingChange) -> Result<()> {
        let request = self.client().update_table().table_name(table);
        let request = match change {
            SettingChange::RecoveryDays(days) => return self.set_recovery(table, *days).await,
            SettingChange::OnDemand => request.billing_mode(BillingMode::PayPerRequest),
            SettingChange::Provisioned { table, indexes } => {
                let request =
                    request.billing_mode(BillingMode::Provisioned).provisioned_throughput(provisioned(*table)?);
                indexes
                    .iter()
                    .try_fold(request, |request, (index, units)| with_index_capacity(request, index, *units))?
            }
            SettingChange::Capacity { index: None, units } => request.provisioned_throughput(provisioned(*units)?),
            SettingChange::Capacity { index: Some(index), units } => with_index_capacity(request, index, *units)?,
            SettingChange::Maximum { index: None, units } => request.on_demand_throughput(new_maximum(*units)),
            SettingChange::Maximum { index: Some(index), units } => {
                with_index(request, index, |update| update.on_demand_throughput(new_maximum(*units)))?
            }
            SettingChange::Warm { index: None, units } => request.set_warm_throughput(warm(*units)),
            SettingChange::Warm { index: Some(index), units } => {
                with_index(request, index, |update| update.set_warm_throughput(warm(*units)))?
            }
            SettingChange::Class(class) => request.table_class(class.name().into()),
            SettingChange::KmsKey(key) => request.sse_specification(encryption(key.as_deref())),
            SettingChange::Stream => request.stream_specification(stream()?),
            SettingChange::DeletionProtection(on) => request.deletion_protection_enabled(*on),
            SettingChange::Replicas(replication) => with_replicas(request, replication)?,
        };
        request.send().await.map(drop).map_err(|error| classify_change(error, table))
    }
}

fn is_unsupported(error: &impl ProvideErrorMetadata) -> bool {
    matches!(error.code(), Some("UnknownOperationException" | "UnsupportedOperationException"))
}

/// In an update, a kind of unit that is left out stays as it is, and -1 removes its maximum.
fn new_maximum(units: Units) -> OnDemandThroughput {
    let [read, write] = [units.read, units.write].map(|units| if units == 0 { -1 } else { units.into() });
    OnDemandThroughput::builder().max_read_request_units(read).max_write_request_units(write).build()
}

fn with_index_capacity(request: UpdateTable, index: &Text, units: Units) -> Result<UpdateTable> {
    let capacity = provisioned(units)?;
    with_index(request, index, |update| update.provisioned_throughput(capacity))
}

fn with_index(request: UpdateTable, index: &Text, set: impl FnOnce(UpdateIndex) -> UpdateIndex) -> Result<UpdateTable> {
    let update =
        set(UpdateGlobalSecondaryIndexAction::builder().index_name(index.as_str())).build().map_err(unbuilt)?;
    Ok(request.global_secondary_index_updates(GlobalSecondaryIndexUpdate::builder().update(update).build()))
}

fn with_replicas(mut request: UpdateTable, replication: &Replication) -> Result<UpdateTable> {
    for (region, key) in &replication.replicas {
        let create =
            CreateReplicationGroupMemberAction::builder().region_name(region).set_kms_master_key_id(key.clone());
        request =
            request.replica_updates(ReplicationGroupUpdate::builder().create(create.build().map_err(unbuilt)?).build());
    }
    if let Some(region) = &replication.witness {
        let create =
            CreateGlobalTableWitnessGroupMemberAction::builder().region_name(region).build().map_err(unbuilt)?;
        request = request.global_table_witness_updates(GlobalTableWitnessGroupUpdate::builder().create(create).build());
    }
    Ok(request.set_multi_region_consistency(replication.strongly_consistent.then_some(MultiRegionConsistency::Strong)))
}
