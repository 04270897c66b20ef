//! Everything that one tenant has, in every table: counting it, exporting it and erasing it.
//!
//! Tables are scanned whole. No query could find an item on a shard that the schema no longer lists, or one whose
//! tenant is only in an attribute.

mod census;
mod erase;
mod export;
mod tables;

use std::num::NonZeroU32;

use leadkey_catalog::TableNames;
use leadkey_planner::guard::housekeeping_owner;
use leadkey_planner::receipt::receipt_table;
use leadkey_planner::stored::Stored;
use leadkey_schema::Schema;
use leadkey_store::{Item, TableAdmin, Text, Value};

pub use self::census::{Census, TableCensus};
pub use self::erase::Erased;
use self::tables::{Holds, Table};
use crate::job::Sweep;
use crate::{Job, Result};

pub struct Tenant<'a> {
    schema: &'a Schema,
    name: &'a str,
    tables: Vec<Table>,
    segments: NonZeroU32,
}

#[expect(clippy::large_enum_variant, reason = "one is made for each item, and none is kept")]
enum Ownership<'a> {
    /// With its entity, where it has one.
    Theirs(Option<Stored<'a, 'a>>),
    /// The schema does not make it the tenant's, though it looks so.
    Doubtful,
    Others,
}

impl<'a> Tenant<'a> {
    pub async fn find(
        admin: &dyn TableAdmin,
        (schema, names): (&'a Schema, &TableNames),
        name: &'a str,
        segments: NonZeroU32,
    ) -> Result<Self> {
        Ok(Self { schema, name, tables: tables::find(admin, schema, names, name).await?, segments })
    }

    /// The deployed names of the tables that can hold the tenant's items.
    pub fn tables(&self) -> Vec<Text> {
        self.tables.iter().map(|table| table.definition.name.clone()).collect()
    }

    /// Changes nothing.
    pub async fn count(&self, job: &Job<'_>) -> Result<Census> {
        let (mut sweep, mut census) = job.resume()?.unwrap_or_else(|| (self.sweep(), Census::new(self)));
        while let Some(round) = sweep.next(job, "counting in").await? {
            for item in round.items() {
                census.count(self, round.table, item);
            }
            job.save_if_due(&(&sweep, &census))?;
        }
        census.objects = self.objects(job, false).await?;
        Ok(census)
    }

    async fn objects(&self, job: &Job<'_>, erase: bool) -> Result<u64> {
        let Some(offloaded) = &job.offloaded else { return Ok(0) };
        offloaded.of_tenant(self.name, erase).await
    }

    fn sweep(&self) -> Sweep {
        Sweep::new(self.tables(), self.segments)
    }

    fn ownership<'i>(&'i self, table: &Table, item: &'i Item) -> Ownership<'i> {
        let is_theirs = match table.holds {
            Holds::Entities(declared) => return self.ownership_among(declared, table, item),
            Holds::Housekeeping => {
                // Another deployment's tenant of this name may be somebody else.
                let is_here =
                    receipt_table(item).is_none_or(|its| self.tables.iter().any(|it| it.definition.name == its));
                is_here && (table.is_own || housekeeping_owner(item) == Some(self.name))
            }
            // Only its name says that the table is Leadkey's, so the item must look like a marker: an id and a key.
            Holds::FormerMarkers => {
                let mut others = item.iter().filter(|(name, _)| !table.definition.key.has(name));
                matches!((others.next(), others.next()), (Some((_, Value::M(_))), None))
                    && housekeeping_owner(item) == Some(self.name)
            }
        };
        if is_theirs { Ownership::Theirs(None) } else { Ownership::Others }
    }

    fn ownership_among<'i>(&'i self, declared: usize, table: &Table, item: &'i Item) -> Ownership<'i> {
        match Stored::resembled(self.schema, declared, item) {
            Some(stored) if stored.belongs_to(self.name) => Ownership::Theirs(Some(stored)),
            Some(stored) if table.is_own && stored.owner().is_some() => Ownership::Doubtful,
            stored if table.is_own => Ownership::Theirs(stored),
            None if self.is_named_in(declared, item) => Ownership::Doubtful,
            _ => Ownership::Others,
        }
    }

    /// Whether the tenant's id stands as a word in the item's key, or in an attribute that holds tenants.
    fn is_named_in(&self, table: usize, item: &Item) -> bool {
        let entities = self.schema.entities.iter().filter(|entity| entity.table == table);
        let of_tenants = entities.filter_map(|entity| Some(&entity.tenant()?.attribute));
        let attributes = self.schema.tables[table].definition.key.names().chain(of_tenants);
        attributes.filter_map(|attribute| item.get(attribute).and_then(Value::as_text)).any(|text| {
            text.match_indices(self.name).any(|(at, name)| {
                !text[..at].ends_with(char::is_alphanumeric)
                    && !text[at + name.len()..].starts_with(char::is_alphanumeric)
            })
        })
    }
}
