//! The `[provision]` section: the settings of DynamoDB tables.

use std::collections::{BTreeMap, BTreeSet};

use leadkey_schema::{CONTROL_TABLE, Schema, control_table};
use leadkey_store::TableDefinition;
use leadkey_store::settings::{LONGEST_RECOVERY_DAYS, Replication, TableClass};
use serde::Deserialize;

type Checked<T = ()> = Result<T, String>;

/// A key that is left out leaves a deployed table as it is, but for the two protections, which are turned on.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provision {
    pub capacity: Option<CapacityMode>,
    pub read_units: Option<u32>,
    pub write_units: Option<u32>,
    pub max_read_units: Option<u32>,
    pub max_write_units: Option<u32>,
    pub warm_read_units: Option<u32>,
    pub warm_write_units: Option<u32>,
    pub class: Option<TableClass>,
    /// A key's ARN for each Region. None at all is the key that AWS owns.
    pub kms_keys: Option<Vec<String>>,
    pub stream: Option<bool>,
    pub recovery_days: Option<u8>,
    pub deletion_protection: Option<bool>,
    /// Every Region that holds the table.
    pub regions: Option<Vec<String>>,
    pub consistency: Option<Consistency>,
    pub witness: Option<String>,
    pub tables: BTreeMap<String, Provision>,
    pub indexes: BTreeMap<String, Provision>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CapacityMode {
    OnDemand,
    Provisioned,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consistency {
    Eventual,
    Strong,
}

fn require(holds: bool, problem: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(problem.into()) }
}

impl Provision {
    /// Whatever can be refused without asking DynamoDB. `home` is the backend's Region, where it is known.
    pub fn check(&self, schema: &Schema, home: Option<&str>) -> Checked {
        require(self.indexes.is_empty(), "provision.indexes: write [provision.tables.TABLE.indexes.INDEX]")?;
        let mut tables = schema.table_definitions();
        tables.push(control_table());
        let control = self.tables.get(CONTROL_TABLE).filter(|own| !own.regions().is_empty());
        require(
            control.is_none(),
            format!("`{CONTROL_TABLE}` cannot have replicas: [control] `region` says where it is"),
        )?;
        if let Some(name) = self.tables.keys().find(|name| tables.iter().all(|table| table.name != *name)) {
            let known = Vec::from_iter(tables.iter().map(|table| table.name.as_str())).join(", ");
            return Err(format!("provision.tables names `{name}`, which the schema does not have; it has: {known}"));
        }
        tables.iter().try_for_each(|table| {
            let own = self.of_table(&table.name);
            let checked = own.check_table(table, home).and_then(|()| super::strong::check(&own, schema, table));
            checked.map_err(|problem| format!("[provision] for table `{}`: {problem}", table.name))
        })
    }

    /// What holds for the table of this name in the schema.
    pub fn of_table(&self, table: &str) -> Self {
        let mut own = self.tables.get(table).cloned().unwrap_or_default();
        // Its conditions hold only in one Region, and nothing reads its changes.
        if table == CONTROL_TABLE {
            own.regions = self.regions.as_ref().map(|_| Vec::new());
            own.stream = own.stream.or(self.stream.map(|_| false));
        }
        own.over(self)
    }

    /// Of a table's provision: what holds for the table itself, or for one of its global indexes.
    pub(super) fn of_index(&self, index: Option<&str>) -> Self {
        index.and_then(|index| self.indexes.get(index)).cloned().unwrap_or_default().over(self)
    }

    /// Units do not carry over to another capacity mode, nor a witness to other Regions.
    fn over(self, base: &Self) -> Self {
        let same_mode = self.capacity.is_none() || self.capacity == base.capacity.or(Some(CapacityMode::OnDemand));
        let units = |own: Option<u32>, inherited: Option<u32>| if same_mode { own.or(inherited) } else { own };
        let same_group = self.regions.is_none() && self.consistency.is_none();
        let is_alone = self.regions.as_ref().is_some_and(Vec::is_empty);
        Self {
            capacity: self.capacity.or(base.capacity),
            read_units: units(self.read_units, base.read_units),
            write_units: units(self.write_units, base.write_units),
            max_read_units: units(self.max_read_units, base.max_read_units),
            max_write_units: units(self.max_write_units, base.max_write_units),
            warm_read_units: self.warm_read_units.or(base.warm_read_units),
            warm_write_units: self.warm_write_units.or(base.warm_write_units),
            class: self.class.or(base.class),
            kms_keys: self.kms_keys.or_else(|| base.kms_keys.clone()),
            stream: self.stream.or(base.stream),
            recovery_days: self.recovery_days.or(base.recovery_days),
            deletion_protection: self.deletion_protection.or(base.deletion_protection),
            regions: self.regions.or_else(|| base.regions.clone()),
            consistency: if is_alone { self.consistency } else { self.consistency.or(base.consistency) },
            witness: if same_group { self.witness.or_else(|| base.witness.clone()) } else { self.witness },
            ..self
        }
    }

    pub(super) fn regions(&self) -> &[String] {
        self.regions.as_deref().unwrap_or_default()
    }

    pub(super) fn is_strong(&self) -> bool {
        self.consistency == Some(Consistency::Strong)
    }

    /// The key for a Region, or the first where the Region is not known.
    pub(crate) fn kms_key(&self, region: Option<&str>) -> Option<String> {
        let is_there = |key: &&String| region.is_none() || region_of_key(key) == region;
        self.kms_keys.iter().flatten().find(is_there).cloned()
    }

    /// The Regions besides `home`.
    pub(crate) fn replication(&self, home: Option<&str>) -> Replication {
        let others = self.regions().iter().filter(|region| Some(region.as_str()) != home);
        Replication {
            replicas: others.map(|region| (region.clone(), self.kms_key(Some(region)))).collect(),
            witness: self.witness.clone(),
            strongly_consistent: self.is_strong(),
        }
    }

    fn check_table(&self, table: &TableDefinition, home: Option<&str>) -> Checked {
        require(self.tables.is_empty(), "a table has no `tables`")?;
        self.check_units()?;
        if let Some(index) = table.indexes.iter().find(|index| index.vector.is_some()) {
            let problem = format!("the vector index `{}` needs `capacity = \"on_demand\"`", index.name);
            require(self.capacity != Some(CapacityMode::Provisioned), problem)?;
        }
        for (name, own) in &self.indexes {
            require(
                table.index(name).is_some_and(|index| index.is_global()),
                format!("it has no global index `{name}`"),
            )?;
            let but_for_units = Self {
                read_units: None,
                write_units: None,
                max_read_units: None,
                max_write_units: None,
                warm_read_units: None,
                warm_write_units: None,
                ..own.clone()
            };
            require(
                but_for_units == Self::default(),
                format!("index `{name}` takes only the keys that end in `_units`"),
            )?;
            self.of_index(Some(name)).check_units().map_err(|problem| format!("index `{name}`: {problem}"))?;
        }
        let days = self.recovery_days.unwrap_or_default();
        require(
            days <= LONGEST_RECOVERY_DAYS,
            format!("`recovery_days` is 1 to {LONGEST_RECOVERY_DAYS}, or 0 for none"),
        )?;
        self.check_regions(home)
    }

    fn check_units(&self) -> Checked {
        let units = [self.read_units, self.write_units];
        if self.capacity != Some(CapacityMode::Provisioned) {
            return require(units == [None; 2], "`read_units` and `write_units` need `capacity = \"provisioned\"`");
        }
        require(
            units.iter().all(|units| *units > Some(0)),
            "provisioned capacity needs `read_units` and `write_units`, above 0",
        )?;
        let is_uncapped = self.max_read_units.or(self.max_write_units).is_none();
        require(is_uncapped, "`max_read_units` and `max_write_units` are for on-demand capacity")
    }

    /// Also called once the backend's Region is known.
    pub(super) fn check_regions(&self, home: Option<&str>) -> Checked {
        let mut seen = BTreeSet::new();
        for region in self.regions().iter().chain(&self.witness) {
            let is_spelt = region.split('-').count() > 2
                && region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            require(is_spelt, format!("{region:?} is not a Region, such as \"eu-west-1\""))?;
            require(seen.insert(region), format!("the Region {region} is named twice"))?;
        }
        if !self.regions().is_empty()
            && let Some(home) = home
        {
            let is_listed = self.regions().iter().any(|region| region == home);
            require(
                is_listed,
                format!("`regions` lists every Region of the table, and lacks the backend's own, {home}"),
            )?;
        }
        require(
            self.regions().len() < 2 || self.capacity != Some(CapacityMode::Provisioned),
            "DynamoDB replicates provisioned capacity only under auto scaling, which Leadkey does not set up: use `capacity = \"on_demand\"`",
        )?;
        require(self.witness.is_none() || self.is_strong(), "a `witness` needs `consistency = \"strong\"`")?;
        self.check_keys(home)
    }

    fn check_keys(&self, home: Option<&str>) -> Checked {
        let mut keyed = BTreeSet::new();
        for key in self.kms_keys.iter().flatten() {
            // DynamoDB describes a key by its ARN, so any other name would look like a change at every run.
            let region = region_of_key(key)
                .ok_or_else(|| format!("{key:?} is not the ARN of a key, arn:aws:kms:REGION:ACCOUNT:key/ID"))?;
            require(keyed.insert(region), format!("`kms_keys` has two keys in {region}"))?;
        }
        if keyed.is_empty() {
            return Ok(());
        }
        let mut regions = self.regions().iter().map(String::as_str).chain(home);
        regions.try_for_each(|region| require(keyed.contains(region), format!("`kms_keys` has no key in {region}")))
    }
}

fn region_of_key(arn: &str) -> Option<&str> {
    let is_plain = arn.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":/-".contains(&byte));
    match Vec::from_iter(arn.split(':'))[..] {
        ["arn", _, "kms", region, _, key] if is_plain && key.starts_with("key/") => Some(region),
        _ => None,
    }
}
