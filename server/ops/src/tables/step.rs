//! One step of a plan, and how it reads.

use std::fmt;

use leadkey_store::settings::{Replication, SettingChange, TableClass, TableSettings, Throughput, Units};
use leadkey_store::{IndexDefinition, TableDefinition, Text};
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub table: Text,
    /// Of a replica.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(flatten)]
    pub(super) action: Action,
    /// It takes a protection away, lets items be deleted, or could throttle what the table serves now.
    pub weakens: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Action {
    CreateTable {
        #[serde(skip)]
        definition: TableDefinition,
        /// `None` on a backend that has none.
        settings: Option<Box<TableSettings>>,
        /// The settings, as changes to a bare table.
        #[serde(skip)]
        with: Vec<SettingChange>,
    },
    AddIndex {
        #[serde(serialize_with = "by_name")]
        index: IndexDefinition,
        throughput: Option<Throughput>,
    },
    EnableTtl {
        attribute: Text,
    },
    /// For what an interrupted run, or someone else, began.
    Wait {
        reason: String,
    },
    Change {
        change: SettingChange,
    },
}

fn by_name<S: serde::Serializer>(index: &IndexDefinition, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&index.name)
}

impl Step {
    pub fn adds_vector_index(&self) -> bool {
        match &self.action {
            Action::AddIndex { index, .. } => index.vector.is_some(),
            _ => false,
        }
    }

    pub(super) fn adds_stream(&self) -> bool {
        matches!(self.action, Action::Change { change: SettingChange::Stream })
    }

    /// What a new table comes with, a line each.
    pub fn details(&self) -> Vec<String> {
        let Action::CreateTable { definition, with, .. } = &self.action else { return Vec::new() };
        let indexes = definition.indexes.iter().map(|index| format!("add index `{}`", index.name));
        let ttl = definition.ttl_attribute.iter().map(|attribute| format!("expire items by `{attribute}`"));
        indexes.chain(ttl).chain(with.iter().map(describe)).collect()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = &self.table;
        match (&self.action, &self.region) {
            (Action::CreateTable { .. }, _) => write!(out, "create table `{table}`"),
            (Action::AddIndex { index, .. }, _) => write!(out, "add index `{}` to table `{table}`", index.name),
            (Action::EnableTtl { attribute }, _) => write!(out, "expire items of table `{table}` by `{attribute}`"),
            (Action::Wait { reason }, _) => write!(out, "wait for table `{table}`: {reason}"),
            (Action::Change { change }, None) => write!(out, "change table `{table}`: {}", describe(change)),
            (Action::Change { change }, Some(region)) => {
                write!(out, "change table `{table}` in {region}: {}", describe(change))
            }
        }
    }
}

fn describe(change: &SettingChange) -> String {
    let of = |index: &Option<Text>| index.as_ref().map(|index| format!(" of index `{index}`")).unwrap_or_default();
    match change {
        SettingChange::OnDemand => "switch to on-demand capacity".into(),
        SettingChange::Provisioned { table, indexes } => {
            let indexes = indexes.iter().map(|(index, units)| format!("; index `{index}`, {}", spell(units)));
            format!("provision {}{}", spell(table), String::from_iter(indexes))
        }
        SettingChange::Capacity { index, units } => format!("set the capacity{} to {}", of(index), spell(units)),
        SettingChange::Maximum { index, units } => match units.if_any() {
            Some(units) => format!("set the maximum{} to {}", of(index), spell(&units)),
            None => format!("remove the maximum{}", of(index)),
        },
        SettingChange::Warm { index, units } => format!("raise the warm throughput{} to {}", of(index), spell(units)),
        SettingChange::Class(TableClass::Standard) => "use the Standard class".into(),
        SettingChange::Class(TableClass::InfrequentAccess) => "use the Infrequent Access class".into(),
        SettingChange::KmsKey(Some(key)) => format!("encrypt with {key}"),
        SettingChange::KmsKey(None) => "encrypt with the key that AWS owns".into(),
        SettingChange::Stream => "turn on a stream of new and old images".into(),
        SettingChange::DeletionProtection(on) => format!("turn {} deletion protection", if *on { "on" } else { "off" }),
        SettingChange::RecoveryDays(0) => "turn off point-in-time recovery".into(),
        SettingChange::RecoveryDays(days) => format!("keep {days} days of point-in-time recovery"),
        SettingChange::Replicas(Replication { replicas, witness, strongly_consistent }) => {
            let regions = Vec::from_iter(replicas.iter().map(|(region, _)| region.as_str())).join(" and ");
            let witness = witness.as_ref().map(|region| format!(", with a witness in {region}")).unwrap_or_default();
            format!("replicate {}to {regions}{witness}", if *strongly_consistent { "strongly " } else { "" })
        }
    }
}

fn spell(units: &Units) -> String {
    let kinds = [(units.read, "read"), (units.write, "write")].into_iter().filter(|(units, _)| *units > 0);
    Vec::from_iter(kinds.map(|(units, kind)| format!("{units} {kind}"))).join(" and ") + " units"
}
