//! A configuration and its schema, checked against each other.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail, ensure};
use leadkey_catalog::TableNames;
use leadkey_control::Layout;
use leadkey_ops::{Job, Provision, Wanted};
use leadkey_schema::{CONTROL_TABLE, Schema, check_tenant, control_table};
use leadkey_store::{TableDefinition, Text};

use crate::backend::Backend;
use crate::config::{Config, ConfigFile};
use crate::objects::{Place, offloaded};
use crate::suggest::nearest;
use crate::watch::Stamps;

pub struct Project {
    pub config: Config,
    pub schema: Arc<Schema>,
    pub names: TableNames,
}

impl Project {
    /// `stamps` gains each file that is read, whether or not the project loads.
    pub fn read(file: &ConfigFile, stamps: &mut Stamps) -> Result<Self> {
        stamps.add([file.path()]);
        Self::load(file.read()?, stamps)
    }

    pub fn load(config: Config, stamps: &mut Stamps) -> Result<Self> {
        stamps.add(config.files());
        let schema = config.load_schema()?;
        stamps.add(&schema.source_paths);
        Self::new(config, schema)
    }

    pub fn new(config: Config, schema: Schema) -> Result<Self> {
        // As when a file has been emptied: a reload would take every method away.
        ensure!(!schema.methods.is_empty(), "the schema has no method to serve");
        let names = TableNames::new(&schema, &config.tables).map_err(Error::msg)?;
        check_budgets(&config, &schema)?;
        check_tiers(&config)?;
        check_engine(&config, &schema, &names)?;
        if config.store.is_some() {
            Place::of(&config)?.check(&schema)?;
        }
        config.provision.check(&schema, config.region()).map_err(Error::msg)?;
        Ok(Self { config, schema: Arc::new(schema), names })
    }

    /// Every table under its deployed name. One that each tenant has for itself is listed for each of `tenants`.
    pub fn wanted(&self, tenants: &[String]) -> Result<Vec<Wanted>> {
        let streamed = self.schema.streamed_tables(self.config.feed.invalidate_cache);
        let mut deployed = Vec::new();
        for table in self.schema.table_definitions() {
            let owners = match self.names.is_per_tenant(&table.name) {
                true => BTreeSet::from_iter(tenants.iter().map(|tenant| Some(tenant.as_str()))),
                false => [None].into(),
            };
            let mut provision = self.config.provision.of_table(&table.name);
            provision.stream = streamed.contains(&table.name).then_some(true).or(provision.stream);
            let is_own = self.schema.tables.iter().all(|declared| declared.definition.name != table.name);
            for tenant in owners {
                let definition = TableDefinition { name: self.deployed(&table.name, tenant)?, ..table.clone() };
                deployed.push(Wanted { definition, provision: provision.clone(), is_own });
            }
        }
        Ok(deployed)
    }

    /// `None` where it is in another Region, whose own configuration makes it.
    pub fn wanted_control(&self) -> Option<Wanted> {
        let (region, home) = (self.config.control.region.as_deref(), self.config.region());
        let definition = TableDefinition { name: self.names.pattern(CONTROL_TABLE), ..control_table() };
        let wanted = Wanted { definition, provision: self.config.provision.of_table(CONTROL_TABLE), is_own: true };
        region.zip(home).is_none_or(|(region, home)| region == home).then_some(wanted)
    }

    pub fn layout(&self) -> Arc<Layout> {
        Layout::new(self.schema.clone(), self.names.clone(), self.config.tables.clone())
    }

    /// The definitions of [`Self::wanted`].
    pub fn tables(&self, tenants: &[String]) -> Result<Vec<TableDefinition>> {
        Ok(self.wanted(tenants)?.into_iter().map(|wanted| wanted.definition).collect())
    }

    pub fn deployed(&self, table: &str, tenant: Option<&str>) -> Result<Text> {
        tenant.map_or(Ok(()), check_tenant).map_err(|why| anyhow!("--tenant: {why}"))?;
        self.names.deployed(table, tenant).map_err(|error| anyhow!("{}", error.message()))
    }

    /// The deployed name of a table, given the schema's name for it or the deployed one.
    pub fn deployed_table(&self, table: &str, tenant: Option<&str>) -> Result<Text> {
        let name = &self.logical_table(table, tenant)?;
        match (self.names.is_per_tenant(name), tenant) {
            (true, None) => bail!("each tenant has its own `{name}` table: name one with --tenant"),
            (false, Some(_)) => bail!("all tenants share the `{name}` table: leave out --tenant"),
            _ => {}
        }
        self.deployed(name, tenant)
    }

    /// The schema's name for a table, given that or the deployed one.
    pub fn logical_table(&self, table: &str, tenant: Option<&str>) -> Result<Text> {
        let logical = Vec::from_iter(self.schema.table_definitions().into_iter().map(|table| table.name));
        let deployed_as = |name: &&Text| self.deployed(name, tenant).is_ok_and(|deployed| deployed == table);
        match logical.iter().find(|name| *name == table).or_else(|| logical.iter().find(deployed_as)) {
            Some(name) => Ok(name.clone()),
            None => bail!("the schema has no table `{table}`; it has: {}", logical.join(", ")),
        }
    }

    /// Loads a file of items, or an export, into a table, with no limit and no checkpoint.
    pub async fn load_items(&self, backend: &Backend, table: &str, tenant: Option<&str>, file: &Path) -> Result<u64> {
        let mut report = crate::progress::reporter();
        let job = Job::new(&*backend.store)
            .with_objects(offloaded(self, backend).await?)
            .reporting(move |progress| report(progress));
        let loaded = leadkey_ops::load(&job, &self.describe(backend, table, tenant).await?, file).await?;
        loaded.warnings.iter().for_each(crate::progress::note);
        Ok(loaded.items)
    }

    /// A table as it is deployed, given either of its names.
    pub async fn describe(&self, backend: &Backend, table: &str, tenant: Option<&str>) -> Result<TableDefinition> {
        let name = self.deployed_table(table, tenant)?;
        Ok(backend.admin.describe_table(&name).await?.ok_or(leadkey_store::Error::NoSuchTable(name))?)
    }
}

/// A simulated limit for a misspelt table would throttle nothing.
fn check_engine(config: &Config, schema: &Schema, names: &TableNames) -> Result<()> {
    let Some(crate::config::Backend::Embedded(_, settings)) = &config.store else { return Ok(()) };
    settings.check()?;
    ensure!(
        config.provision == Provision::default(),
        "[provision] is for DynamoDB: the embedded engine has no such settings"
    );
    ensure!(config.control.region.is_none(), "control.region is for DynamoDB: the embedded engine has no Regions");
    // The tables that tenants have for themselves cannot be listed.
    let deployed = schema.table_definitions().into_iter().map(|table| names.deployed(&table.name, None).ok());
    let Some(deployed) = deployed.collect::<Option<Vec<_>>>() else { return Ok(()) };
    let mut limited = settings.simulation.iter().flat_map(|simulation| simulation.tables.keys());
    match limited.find(|name| !deployed.iter().any(|known| known == *name)) {
        Some(name) => {
            bail!("backend.simulation.tables names `{name}`; the deployed tables are: {}", deployed.join(", "))
        }
        None => Ok(()),
    }
}

/// A budget for a misspelt name would cap nothing.
fn check_budgets(config: &Config, schema: &Schema) -> Result<()> {
    let tables = schema.table_definitions();
    let methods = schema.methods.iter().map(|method| leadkey_grpc::client::path_of(&method.descriptor).split_off(1));
    let indexes = tables.iter().flat_map(|it| it.indexes.iter().map(|index| format!("{}/{}", it.name, index.name)));
    let sections: [(_, _, Vec<String>); 3] = [
        ("methods", &config.budget.methods, methods.collect()),
        ("tables", &config.budget.tables, tables.iter().map(|table| table.name.to_string()).collect()),
        ("indexes", &config.budget.indexes, indexes.collect()),
    ];
    for (section, budgets, known) in sections {
        if let Some(name) = budgets.keys().find(|name| !known.iter().any(|known| known == *name)) {
            let hint = match nearest(name, known.iter().map(String::as_str)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("it has: {}", known.join(", ")),
            };
            bail!("budget.{section} names `{name}`, which the schema does not have; {hint}");
        }
    }
    Ok(())
}

/// A tier that nothing selects would cap nobody, and a misspelt one would leave its workload with the default budget.
fn check_tiers(Config { auth, budget, .. }: &Config) -> Result<()> {
    let given = Vec::from_iter(auth.issuers.iter().flat_map(|it| &it.workloads).filter_map(|it| it.tier.as_ref()));
    if let Some(tier) = given.iter().find(|tier| !budget.tiers.contains_key(**tier)) {
        bail!("a workload has the tier `{tier}`, and there is no [budget.tiers.{tier}]");
    }
    // Only `serve` needs issuers, and it asks for them itself.
    let takes_any = auth.issuers.is_empty() || auth.issuers.iter().any(|issuer| issuer.tier_claim.is_some());
    match budget.tiers.keys().find(|tier| !takes_any && !given.contains(tier)) {
        Some(tier) => {
            bail!("nothing selects [budget.tiers.{tier}]: give an issuer a `tier_claim`, or a workload this `tier`")
        }
        None => Ok(()),
    }
}
