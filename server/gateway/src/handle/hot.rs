//! Names the partitions that a request touches, for the report of hot keys.

use leadkey_budget::Partition;
use leadkey_store::{Item, ItemKey};

use super::{Handle, Range, RangeRequest};

impl Handle<'_> {
    pub(super) fn partitions<'k>(&self, keys: impl IntoIterator<Item = &'k ItemKey>) -> Vec<Partition> {
        keys.into_iter().filter_map(|ItemKey { table, key }| self.partition(table, None, key)).collect()
    }

    pub(super) fn partitions_of_range(&self, range: &Range) -> Vec<Partition> {
        let RangeRequest::Query(query) = range.request() else { return Vec::new() };
        Vec::from_iter(self.partition(&query.table, query.index.as_deref(), &query.equal))
    }

    pub(super) fn partition(&self, deployed: &str, index: Option<&str>, key: &Item) -> Option<Partition> {
        let gateway = &self.context.services;
        let name = gateway.parts.tables.logical(deployed);
        let table = gateway.definitions.iter().find(|table| table.name == name)?;
        let schema = match index {
            Some(index) => &table.indexes.iter().find(|it| it.name == index)?.key,
            None => &table.key,
        };
        Some(Partition {
            table: deployed.into(),
            index: index.map(Into::into),
            tenant: self.context.permit.caller.tenant.clone(),
            key: key.select(schema.partition.iter().map(|attribute| &attribute.name)),
        })
    }
}
