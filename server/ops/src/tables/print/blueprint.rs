//! A table with every setting decided, as `apply` would leave it.

use std::collections::BTreeMap;

use leadkey_store::settings::{Provisioner, Replication, TableSettings, Units};
use leadkey_store::{TableAdmin, TableDefinition, Text};

use crate::tables::changes::{Changes, drop_needless_warmth};
use crate::tables::{Provision, Wanted};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Blueprint {
    pub(super) definition: TableDefinition,
    pub(super) settings: TableSettings,
    /// Always known for a table with replicas.
    pub(super) home: Option<String>,
    pub(super) replication: Replication,
    /// `None` where the table is new.
    pub(super) existing: Option<Existing>,
}

/// What a printed resource must allow for where its table is deployed.
#[derive(Clone)]
pub(super) struct Existing {
    /// Its provisioned units are not in the configuration, so auto scaling may be changing them.
    pub has_unmanaged_units: bool,
}

impl Blueprint {
    /// Takes the table not to exist. `region` is the backend's, where it is known.
    pub fn of_new(wanted: &Wanted, region: Option<&str>) -> Self {
        let home = region.or(wanted.provision.regions().first().map(String::as_str));
        Self {
            definition: wanted.definition.clone(),
            settings: Changes::of_new_table(wanted, home).settings,
            home: home.map(String::from),
            replication: wanted.provision.replication(home),
            existing: None,
        }
    }

    /// Keeps all that the deployed table has and is not asked to change. `None` where there is no such table.
    pub async fn of_deployed(admin: &dyn TableAdmin, wanted: &Wanted) -> Result<Option<Self>> {
        let Wanted { definition: declared, provision, .. } = wanted;
        let name = &declared.name;
        let unread = || Error::store(format!("describe table `{name}`"));
        let Some(provisioner) = admin.provisioner() else { return Ok(None) };
        let Some(deployed) = admin.describe_table(name).await.map_err(unread())? else { return Ok(None) };
        let home = provisioner.region();
        let settings = settings_after(provisioner, wanted, None).await.map_err(unread())?;
        let mut replicas = Vec::new();
        for region in &settings.replicas {
            // Another Region is asked only where the configuration names it.
            if !provision.regions().contains(region) {
                return Err(Error::would_harm(name, format!("it has a replica in {region}; list it in `regions`")));
            }
            replicas.push((region, settings_after(provisioner, wanted, Some(region)).await.map_err(unread())?));
        }
        check_replicas(provision, &settings, &replicas).map_err(|problem| Error::would_harm(name, problem))?;

        let existing =
            Existing { has_unmanaged_units: settings.throughput.provisioned.is_some() && provision.capacity.is_none() };
        Ok(Some(Self {
            definition: merged(declared, deployed),
            settings,
            home: home.map(String::from),
            replication: provision.replication(home),
            existing: Some(existing),
        }))
    }

    pub(super) fn without_vector_indexes(&self) -> Self {
        let mut table = self.clone();
        table.definition.indexes.retain(|index| index.vector.is_none());
        table
    }

    pub(super) fn is_replicated(&self) -> bool {
        !self.replication.replicas.is_empty()
    }

    pub(super) fn billing_mode(&self) -> &'static str {
        if self.settings.throughput.provisioned.is_some() { "PROVISIONED" } else { "PAY_PER_REQUEST" }
    }

    pub(super) fn recovery_days(&self) -> Option<u8> {
        self.settings.recovery_days.filter(|days| *days > 0)
    }

    /// Each once, with its type.
    pub(super) fn attributes(&self) -> BTreeMap<&Text, &'static str> {
        self.definition.typed_attributes().map(|attribute| (&attribute.name, attribute.kind.name())).collect()
    }

    /// Letters and digits. It depends on this table's name alone, since a resource that is renamed is replaced.
    pub(super) fn identifier(&self) -> String {
        let name = &self.definition.name;
        let words = name.split(|found: char| !found.is_ascii_alphanumeric()).flat_map(|word| word.split_at_checked(1));
        let words = String::from_iter(words.map(|(first, rest)| first.to_ascii_uppercase() + rest));
        format!("Table{words:.100}{:.8}", format!("{:X}", md5::compute(name.as_bytes())))
    }
}

/// The declared indexes and then the others. A deployed index may project more than the schema says, and stays so.
fn merged(declared: &TableDefinition, deployed: TableDefinition) -> TableDefinition {
    let as_deployed = declared.indexes.iter().map(|index| deployed.index(&index.name).unwrap_or(index));
    let undeclared = deployed.indexes.iter().filter(|index| declared.index(&index.name).is_none());
    TableDefinition {
        indexes: as_deployed.chain(undeclared).cloned().collect(),
        ttl_attribute: deployed.ttl_attribute.or(declared.ttl_attribute.clone()),
        ..deployed
    }
}

/// The settings of a deployed table, or of its replica in a Region, with the configured changes made.
async fn settings_after(
    provisioner: &dyn Provisioner,
    Wanted { definition, provision, .. }: &Wanted,
    region: Option<&str>,
) -> leadkey_store::Result<TableSettings> {
    let mut deployed = provisioner.settings(&definition.name, region).await?;
    deployed.recovery_days.get_or_insert(0);
    let mut changes = Changes::from(deployed, provision);
    changes.change_regional(region.or(provisioner.region()));
    changes.change_shared(definition);
    for index in definition.indexes.iter().filter(|index| index.is_global()) {
        let throughput = changes.of_new_index(&index.name);
        changes.settings.indexes.entry(index.name.clone()).or_insert(throughput);
    }

    // Warm throughput rises with traffic, and Terraform replaces a table that has more than its resource says.
    // So only what the configuration sets is printed.
    let mut settings = changes.settings;
    let indexes = settings.indexes.iter_mut().map(|(name, throughput)| (Some(name.as_str()), throughput));
    for (index, throughput) in indexes.chain([(None, &mut settings.throughput)]) {
        let configured = provision.of_index(index);
        throughput.warm = Units {
            read: configured.warm_read_units.map_or(0, |_| throughput.warm.read),
            write: configured.warm_write_units.map_or(0, |_| throughput.warm.write),
        };
        drop_needless_warmth(throughput);
    }
    Ok(settings)
}

/// A printed replica has the configured key and the settings of its table, so the deployed ones must be the same.
fn check_replicas(
    provision: &Provision,
    home: &TableSettings,
    replicas: &[(&String, TableSettings)],
) -> std::result::Result<(), String> {
    if home.throughput.provisioned.is_some() && provision.regions().len() > 1 {
        return Err("its capacity is provisioned, which with replicas needs auto scaling".into());
    }
    if home.kms_key.is_some() && provision.kms_keys.is_none() && provision.regions().len() > 1 {
        return Err("it is encrypted with a KMS key; give the key of each Region in `kms_keys`".into());
    }
    let shared = |it: &TableSettings| {
        let maximums = Vec::from_iter(it.indexes.values().chain([&it.throughput]).map(|each| each.maximum));
        (it.class, it.recovery_days, maximums)
    };
    match replicas.iter().find(|(_, replica)| shared(replica) != shared(home)) {
        Some((region, _)) => Err(format!(
            "its replica in {region} has another class, maximum or time of recovery; set them in [provision]"
        )),
        None => Ok(()),
    }
}
