//! Comparing deployed tables with those that are wanted, and taking the steps between them.

use leadkey_store::settings::{BOTH_IMAGES, Provisioner, Replication, SettingChange, TableSettings};
use leadkey_store::{Error as StoreError, Scan, Store, TableAdmin, TableDefinition, Text};

use super::changes::Changes;
use super::provision::CapacityMode;
use super::{Action, Provision, Step, Wanted, shape};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// What is deployed and not asked for, which stays.
    pub kept: Vec<String>,
    conflicts: Vec<String>,
}

/// Plans one table.
struct Planner<'a> {
    plan: &'a mut Plan,
    name: &'a Text,
    wanted: &'a Wanted,
    provisioner: Option<&'a dyn Provisioner>,
}

impl Plan {
    /// Changes nothing. Fails, naming every difference, where no step can make the tables match.
    pub async fn new(admin: &dyn TableAdmin, wanted: &[Wanted]) -> Result<Self> {
        Self::with(admin, admin.provisioner(), wanted).await
    }

    /// Without a provisioner, only keys, indexes and TTL count.
    pub(super) async fn with(
        admin: &dyn TableAdmin,
        provisioner: Option<&dyn Provisioner>,
        wanted: &[Wanted],
    ) -> Result<Self> {
        let mut plan = Self::default();
        for wanted in wanted {
            let name = &wanted.definition.name;
            let planned = Planner { plan: &mut plan, name, wanted, provisioner }.plan(admin).await;
            planned.map_err(|cause| Error::Store { action: format!("describe table `{name}`"), cause })?;
        }
        if plan.conflicts.is_empty() { Ok(plan) } else { Err(Error::Mismatch(plan.conflicts)) }
    }

    /// Marks each step that turns TTL on for a table with items, as it deletes some that other readers may want.
    pub async fn weigh_expiry(&mut self, store: &dyn Store) -> Result<()> {
        for step in self.steps.iter_mut().filter(|step| matches!(step.action, Action::EnableTtl { .. })) {
            let table = step.table.clone();
            let first = Scan { table, index: None, segment: 0, segments: 1, consistent: true, limit: 1, after: None };
            step.weakens = match store.scan(&first).await {
                Ok(page) => !page.value.items.is_empty() || page.value.last.is_some(),
                // It is still being created.
                Err(StoreError::NoSuchTable(_)) => false,
                Err(cause) => return Err(Error::Store { action: format!("read table `{}`", step.table), cause }),
            };
        }
        Ok(())
    }

    /// Takes the steps one at a time, announcing each first. After an interruption, a new plan has what is left.
    pub async fn apply(&self, admin: &dyn TableAdmin, mut on_step: impl FnMut(&Step) + Send) -> Result<()> {
        for step in &self.steps {
            on_step(step);
            step.take(admin).await?;
        }
        Ok(())
    }
}

impl Step {
    pub(super) async fn take(&self, admin: &dyn TableAdmin) -> Result<()> {
        let table = &self.table;
        match (&self.action, admin.provisioner()) {
            (Action::CreateTable { definition, settings: Some(settings), .. }, Some(provisioner)) => {
                provisioner.create_table_with(definition, settings).await
            }
            (Action::CreateTable { definition, .. }, _) => admin.create_table(definition).await,
            (Action::AddIndex { index, throughput: Some(throughput) }, Some(provisioner)) => {
                provisioner.add_index_with(table, index, throughput).await
            }
            (Action::AddIndex { index, .. }, _) => admin.add_index(table, index).await,
            (Action::EnableTtl { attribute }, _) => admin.enable_ttl(table, attribute).await,
            (Action::Wait { .. }, Some(provisioner)) => provisioner.settle(table).await,
            (Action::Change { change }, Some(provisioner)) => {
                provisioner.change(table, self.region.as_deref(), change).await
            }
            (_, None) => Err(StoreError::Invalid("this backend's tables have no settings".into())),
        }
        .map_err(|cause| Error::Store { action: self.to_string(), cause })
    }
}

impl<'a> Planner<'a> {
    async fn plan(mut self, admin: &dyn TableAdmin) -> leadkey_store::Result<()> {
        let Wanted { definition, provision, .. } = self.wanted;
        let home = self.provisioner.and_then(Provisioner::region);
        if let Err(problem) = provision.check_regions(home) {
            self.conflict(problem);
        }
        let changes = match admin.describe_table(self.name).await? {
            Some(deployed) => {
                let changes = self.change_settings(home).await?;
                self.add_what_is_missing(&deployed, changes.as_ref());
                changes
            }
            None => {
                let mut changes = self.provisioner.map(|_| Changes::of_new_table(self.wanted, home));
                let with = changes.iter_mut().flat_map(|it| it.made.drain(..)).map(|(change, _)| change).collect();
                let settings = changes.as_ref().map(|changes| changes.settings.clone().into());
                self.step(Action::CreateTable { definition: definition.clone(), settings, with });
                changes
            }
        };
        match changes.zip(self.provisioner) {
            Some((changes, provisioner)) => self.replicate(changes, provisioner).await,
            None => Ok(()),
        }
    }

    async fn change_settings(&mut self, home: Option<&str>) -> leadkey_store::Result<Option<Changes<'a>>> {
        let Some(provisioner) = self.provisioner else { return Ok(None) };
        let Wanted { definition, provision, .. } = self.wanted;
        let mut deployed = provisioner.settings(self.name, None).await?;
        setting_conflicts(provision, &deployed, home).into_iter().for_each(|problem| self.conflict(problem));
        if let Some(reason) = deployed.busy.take() {
            self.step(Action::Wait { reason });
        }
        let unlisted = |region: &&String| provision.regions.as_ref().is_some_and(|listed| !listed.contains(region));
        for region in deployed.replicas.iter().filter(unlisted) {
            self.keep(format_args!("its replica in {region}, which `regions` does not list"));
        }
        let mut changes = Changes::from(deployed, provision);
        changes.change_regional(home);
        changes.change_shared(definition);
        self.take_steps(&mut changes, None);
        Ok(Some(changes))
    }

    fn add_what_is_missing(&mut self, deployed: &TableDefinition, changes: Option<&Changes<'_>>) {
        let wanted = &self.wanted.definition;
        shape::differences(wanted, deployed).into_iter().for_each(|difference| self.conflict(difference));
        for index in wanted.indexes.iter().filter(|index| deployed.index(&index.name).is_none()) {
            if index.vector.is_some() && changes.is_some_and(|it| it.settings.throughput.provisioned.is_some()) {
                self.conflict(format!("the vector index `{}` needs `capacity = \"on_demand\"`", index.name));
            }
            let throughput = match changes {
                Some(changes) if index.is_global() => Some(changes.of_new_index(&index.name)),
                _ => None,
            };
            self.step(Action::AddIndex { index: index.clone(), throughput });
        }
        for index in deployed.indexes.iter().filter(|index| wanted.index(&index.name).is_none()) {
            self.keep(format_args!("its index `{}`, which the schema does not have", index.name));
        }
        match (&wanted.ttl_attribute, &deployed.ttl_attribute) {
            (Some(attribute), None) => self.step(Action::EnableTtl { attribute: attribute.clone() }),
            (None, Some(attribute)) => {
                self.keep(format_args!("its TTL on `{attribute}`, which the schema does not have"))
            }
            _ => {}
        }
    }

    /// Last, so that new replicas copy the finished table.
    async fn replicate(&mut self, mut home: Changes<'_>, provisioner: &dyn Provisioner) -> leadkey_store::Result<()> {
        let provision = &self.wanted.provision;
        let group = provision.replication(provisioner.region());
        let deployed = home.settings.replicas.clone();
        if group.strongly_consistent {
            home.want(SettingChange::Replicas(group.clone()));
        } else {
            for replica in group.replicas.iter().filter(|(region, _)| !deployed.contains(region)) {
                home.want(SettingChange::Replicas(Replication {
                    replicas: vec![replica.clone()],
                    ..Default::default()
                }));
            }
        }
        self.take_steps(&mut home, None);
        for (region, kms_key) in group.replicas {
            let settings = match deployed.contains(&region) {
                true => provisioner.settings(self.name, Some(&region)).await?,
                false => TableSettings {
                    kms_key,
                    stream: if group.strongly_consistent { None } else { home.settings.stream.clone() },
                    recovery_days: home.settings.recovery_days.and(Some(0)),
                    ..Default::default()
                },
            };
            let mut replica = Changes::from(settings, provision);
            replica.change_regional(Some(&region));
            self.take_steps(&mut replica, Some(&region));
        }
        Ok(())
    }

    fn take_steps(&mut self, changes: &mut Changes<'_>, region: Option<&String>) {
        self.plan.steps.extend(changes.made.drain(..).map(|(change, weakens)| Step {
            table: self.name.clone(),
            region: region.cloned(),
            action: Action::Change { change },
            weakens,
        }));
    }

    fn step(&mut self, action: Action) {
        self.plan.steps.push(Step { table: self.name.clone(), region: None, action, weakens: false });
    }

    fn keep(&mut self, what: std::fmt::Arguments<'_>) {
        self.plan.kept.push(format!("table `{}` keeps {what}", self.name));
    }

    fn conflict(&mut self, problem: String) {
        self.plan.conflicts.push(format!("table `{}`: {problem}", self.name));
    }
}

/// What DynamoDB cannot change in place, or only by dropping something.
fn setting_conflicts(provision: &Provision, deployed: &TableSettings, home: Option<&str>) -> Vec<String> {
    let mut found = Vec::new();
    if let Some(kind) = deployed.stream.as_ref().filter(|kind| *kind != BOTH_IMAGES && provision.stream == Some(true)) {
        found.push(format!(
            "its stream holds {kind}, and {BOTH_IMAGES} is needed; replacing a stream cuts off its readers, so turn it off yourself first"
        ));
    }
    let has_maximum = |it: &Provision| it.max_read_units > Some(0) || it.max_write_units > Some(0);
    if deployed.throughput.provisioned.is_some()
        && provision.capacity != Some(CapacityMode::OnDemand)
        && provision.indexes.values().chain([provision]).any(has_maximum)
    {
        found.push("its capacity is provisioned, so a maximum needs `capacity = \"on_demand\"`".into());
    }
    if deployed.replicas.is_empty() {
        return found;
    }
    let group = provision.replication(home);
    if !group.replicas.is_empty() && group.strongly_consistent != deployed.strongly_consistent {
        let mode = if deployed.strongly_consistent { "strong" } else { "eventual" };
        found.push(format!("its replicas have `consistency = \"{mode}\"`, which DynamoDB cannot change"));
    } else if group.strongly_consistent && !deployed.shows(&SettingChange::Replicas(group)) {
        found.push("it is strongly consistent in other Regions than these, which DynamoDB cannot change".into());
    }
    if provision.kms_keys.as_ref().is_some_and(|keys| keys.is_empty() != deployed.kms_key.is_none()) {
        found.push(
            "it has replicas, which must all switch between AWS's key and yours at once: do that in AWS's console"
                .into(),
        );
    }
    found
}
