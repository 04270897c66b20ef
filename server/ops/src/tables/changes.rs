//! The changes that take a table's settings to those that are wanted.

use leadkey_store::settings::{LONGEST_RECOVERY_DAYS, SettingChange, TableSettings, Throughput, Units};
use leadkey_store::{TableDefinition, Text};

use super::provision::CapacityMode;
use super::{Provision, Wanted};

/// What a new on-demand table serves at once.
const FIRST_WARM: Units = Units { read: 12_000, write: 4_000 };

/// Settings, and the changes that have led to them.
pub struct Changes<'a> {
    provision: &'a Provision,
    pub settings: TableSettings,
    /// Each with whether it weakens the table.
    pub made: Vec<(SettingChange, bool)>,
}

impl<'a> Changes<'a> {
    pub fn from(settings: TableSettings, provision: &'a Provision) -> Self {
        Self { provision, settings, made: Vec::new() }
    }

    /// What a new table is created with.
    pub fn of_new_table(Wanted { definition, provision, .. }: &'a Wanted, home: Option<&str>) -> Self {
        let indexes = global_indexes(definition).map(|index| (index.clone(), Throughput::default())).collect();
        let mut new = Self::from(TableSettings { indexes, recovery_days: Some(0), ..Default::default() }, provision);
        new.change_shared(definition);
        new.change_regional(home);
        new.settings.indexes.values_mut().chain([&mut new.settings.throughput]).for_each(drop_needless_warmth);
        new
    }

    /// What every replica has alike.
    pub fn change_shared(&mut self, definition: &TableDefinition) {
        match (self.provision.capacity, self.settings.throughput.provisioned) {
            (Some(CapacityMode::OnDemand), _) => self.want(SettingChange::OnDemand),
            (Some(CapacityMode::Provisioned), None) => {
                let units = |index: Option<&str>| provisioned(&self.provision.of_index(index)).unwrap_or_default();
                let indexes = self.settings.indexes.keys().map(|index| (index.clone(), units(Some(index)))).collect();
                self.want(SettingChange::Provisioned { table: units(None), indexes });
            }
            _ => {}
        }
        self.change_throughput(None);
        // Leave the capacity of an index that the schema does not name as it is.
        for index in global_indexes(definition) {
            if self.settings.indexes.contains_key(index) {
                self.change_throughput(Some(index.clone()));
            }
        }
        if let Some(class) = self.provision.class {
            self.want(SettingChange::Class(class));
        }
    }

    /// What each replica has for itself.
    pub fn change_regional(&mut self, region: Option<&str>) {
        let provision = self.provision;
        self.want(SettingChange::DeletionProtection(provision.deletion_protection.unwrap_or(true)));
        let days = provision.recovery_days.or(self.settings.recovery_days.filter(|days| *days > 0));
        self.want(SettingChange::RecoveryDays(days.unwrap_or(LONGEST_RECOVERY_DAYS)));
        if provision.kms_keys.is_some() {
            self.want(SettingChange::KmsKey(provision.kms_key(region)));
        }
        let replicates_by_stream = provision.regions().len() > 1 && !provision.is_strong();
        if self.settings.stream.is_none() && (provision.stream == Some(true) || replicates_by_stream) {
            self.want(SettingChange::Stream);
        }
    }

    /// What an index that is added now starts with: the table's own, where nothing is configured.
    pub fn of_new_index(&self, index: &str) -> Throughput {
        let table = Throughput { warm: Units::default(), ..self.settings.throughput };
        let settings = TableSettings { indexes: [(index.into(), table)].into(), ..Default::default() };
        let mut new = Self::from(settings, self.provision);
        new.change_throughput(Some(index.into()));
        let mut throughput = new.settings.throughput_of(Some(index));
        drop_needless_warmth(&mut throughput);
        throughput
    }

    pub fn want(&mut self, change: SettingChange) {
        if !self.settings.shows(&change) {
            let weakens = weakens(&change, &self.settings);
            self.settings.apply(&change);
            self.made.push((change, weakens));
        }
    }

    fn change_throughput(&mut self, index: Option<Text>) {
        let (wanted, now) = (self.provision.of_index(index.as_deref()), self.settings.throughput_of(index.as_deref()));
        if let Some(units) = provisioned(&wanted) {
            self.want(SettingChange::Capacity { index: index.clone(), units });
        }
        let units = Units {
            read: wanted.max_read_units.unwrap_or(now.maximum.read),
            write: wanted.max_write_units.unwrap_or(now.maximum.write),
        };
        self.want(SettingChange::Maximum { index: index.clone(), units });
        let raised = |wanted: Option<u32>, now| wanted.filter(|wanted| *wanted > now).unwrap_or_default();
        let units = Units {
            read: raised(wanted.warm_read_units, now.warm.read),
            write: raised(wanted.warm_write_units, now.warm.write),
        };
        self.want(SettingChange::Warm { index, units });
    }
}

fn global_indexes(definition: &TableDefinition) -> impl Iterator<Item = &Text> {
    definition.indexes.iter().filter(|index| index.is_global()).map(|index| &index.name)
}

fn provisioned(provision: &Provision) -> Option<Units> {
    Some(Units { read: provision.read_units?, write: provision.write_units? })
}

/// DynamoDB refuses to create anything with less warm throughput than it would have anyway.
pub fn drop_needless_warmth(Throughput { provisioned, warm, .. }: &mut Throughput) {
    let least = provisioned.unwrap_or(FIRST_WARM);
    let above = |units: u32, least| if units > least { units } else { 0 };
    *warm = Units { read: above(warm.read, least.read), write: above(warm.write, least.write) };
}

/// Whether it takes a protection away, or could throttle what the table serves now.
fn weakens(change: &SettingChange, now: &TableSettings) -> bool {
    let is_lower = |new: &Units, old: Units| {
        [(new.read, old.read), (new.write, old.write)].iter().any(|&(new, old)| new != 0 && (new < old || old == 0))
    };
    match change {
        SettingChange::Provisioned { .. } | SettingChange::KmsKey(None) | SettingChange::DeletionProtection(false) => {
            true
        }
        SettingChange::Capacity { index, units } => {
            is_lower(units, now.throughput_of(index.as_deref()).provisioned.unwrap_or_default())
        }
        SettingChange::Maximum { index, units } => is_lower(units, now.throughput_of(index.as_deref()).maximum),
        SettingChange::RecoveryDays(days) => Some(*days) < now.recovery_days,
        _ => false,
    }
}
