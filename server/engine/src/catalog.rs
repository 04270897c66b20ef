//! The tables, ready for use.

use std::sync::Arc;

use foldhash::HashMap;
use leadkey_store::{Error, IndexDefinition, Result, TableDefinition, Text};

use crate::Settings;
use crate::format::{Derivation, DerivedRecord, SpaceId, TableRecord};
use crate::partitions::Partitions;

#[derive(Clone, Default)]
pub struct Catalog(HashMap<Text, Arc<Table>>);

pub struct Table {
    pub record: TableRecord,
    /// Includes indexes that are still being built, as writes must already keep their rules.
    pub definition: TableDefinition,
    pub partitions: Arc<Partitions>,
    /// One for each of `definition.indexes`.
    index_partitions: Vec<Arc<Partitions>>,
}

/// An index with its storage.
#[derive(Clone, Copy)]
pub struct Index<'a> {
    pub definition: &'a IndexDefinition,
    pub record: &'a DerivedRecord,
    pub partitions: &'a Arc<Partitions>,
}

impl Catalog {
    pub fn table(&self, name: &str) -> Result<&Arc<Table>> {
        self.0.get(name).ok_or_else(|| Error::NoSuchTable(name.into()))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.0.values()
    }

    /// Adds or replaces a table. What it already had keeps its partitions.
    pub fn put(&mut self, record: TableRecord, settings: &Settings) -> Result<()> {
        let definition = record.definition(|_| true)?;
        let earlier = self.0.get(&record.name);
        let partitions = |space: SpaceId, index: Option<&Text>| {
            let kept = earlier.and_then(|table| table.all_partitions().find(|kept| kept.space == space)).cloned();
            kept.unwrap_or_else(|| Arc::new(Partitions::new(space, &record.name, index, settings)))
        };
        let index_partitions = record.derived.iter().filter_map(|derived| match &derived.kind {
            Derivation::Index { name, .. } => Some(partitions(derived.space, Some(name))),
            Derivation::Expiry { .. } => None,
        });
        let (index_partitions, partitions) = (index_partitions.collect(), partitions(record.space, None));
        self.0.insert(record.name.clone(), Arc::new(Table { record, definition, partitions, index_partitions }));
        Ok(())
    }
}

impl Table {
    pub fn indexes(&self) -> impl Iterator<Item = Index<'_>> {
        let records = self.record.derived.iter().filter(|derived| matches!(derived.kind, Derivation::Index { .. }));
        let parts = self.definition.indexes.iter().zip(records).zip(&self.index_partitions);
        parts.map(|((definition, record), partitions)| Index { definition, record, partitions })
    }

    /// The TTL attribute, and the rows that order items by it.
    pub fn expiry(&self) -> Option<(&Text, &DerivedRecord)> {
        self.record.derived.iter().find_map(|derived| match &derived.kind {
            Derivation::Expiry { attribute } => Some((attribute, derived)),
            Derivation::Index { .. } => None,
        })
    }

    pub fn all_partitions(&self) -> impl Iterator<Item = &Arc<Partitions>> {
        std::iter::once(&self.partitions).chain(&self.index_partitions)
    }

    /// The partitions that serve an index: a local one lives in the table's.
    pub fn serving<'a>(&'a self, index: Option<Index<'a>>) -> &'a Arc<Partitions> {
        index.filter(|index| !index.definition.local).map_or(&self.partitions, |index| index.partitions)
    }
}
