//! Everything that one tenant has, in every table: counting it, exporting it and erasing it.
//!
//! Tables are scanned whole. No query could find an item on a shard that the schema no longer lists, or one whose
//! tenant is only in an attribute.

mod census;
mod erase;
mod export;
mod history;
mod tables;

use std::num::NonZeroU32;

use leadkey_catalog::TableNames;
use leadkey_planner::guard::housekeeping_owner;
use leadkey_planner::receipt::{receipt_table, shows_items_of};
use leadkey_planner::stored::Stored;
use leadkey_schema::Schema;
use leadkey_store::{ChangeLog, Item, TableAdmin, Text, Value};

pub use self::census::{Census, TableCensus};
pub use self::erase::Erased;
pub use self::history::ErasedHistory;
use self::tables::{Holds, Table};
use crate::job::Sweep;
use crate::{Job, Result};

pub struct Tenant<'a> {
    name: &'a str,
    tables: Vec<Table<'a>>,
    change_log: Option<&'a dyn ChangeLog>,
    segments: NonZeroU32,
}

#[expect(clippy::large_enum_variant, reason = "one is made for each item, and none is kept")]
enum Ownership<'a> {
    /// With its entity, where it has one.
    Theirs(Option<Stored<'a, 'a>>),
    /// The schema does not make it the tenant's, though it looks so.
    Doubtful,
    /// The receipt of another tenant's call, whose response has an item of this one's.
    ShownInReceipt,
    Others,
}

impl<'a> Tenant<'a> {
    pub async fn find(
        admin: &'a dyn TableAdmin,
        (schema, names): (&'a Schema, &TableNames),
        name: &'a str,
        segments: NonZeroU32,
    ) -> Result<Self> {
        let tables = tables::find(admin, schema, names, name).await?;
        Ok(Self { name, tables, change_log: admin.change_log(), segments })
    }

    /// Has the items of a deployed table judged by another schema too: an earlier version, or another team's.
    /// `declared` is the table's position among that schema's.
    pub fn add_schema(&mut self, deployed: &str, schema: &'a Schema, declared: usize) {
        for table in self.tables.iter_mut().filter(|table| table.definition.name == deployed) {
            if let Holds::Entities(schemas) = &mut table.holds {
                schemas.push((schema, declared));
            }
        }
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

    fn ownership<'i>(&'i self, table: &Table<'i>, item: &'i Item) -> Ownership<'i> {
        let is_theirs = match &table.holds {
            Holds::Entities(schemas) => return self.ownership_among(schemas, table.is_own, item),
            Holds::Housekeeping => {
                // Another deployment's tenant of this name may be somebody else.
                let is_here =
                    receipt_table(item).is_none_or(|its| self.tables.iter().any(|it| it.definition.name == its));
                let is_theirs = table.is_own || housekeeping_owner(item) == Some(self.name);
                if is_here && !is_theirs && shows_items_of(item, self.name) {
                    return Ownership::ShownInReceipt;
                }
                is_here && is_theirs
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

    fn ownership_among<'i>(&self, schemas: &[(&'i Schema, usize)], is_own: bool, item: &'i Item) -> Ownership<'i> {
        let readings = schemas.iter().filter_map(|(schema, table)| Stored::resembled(schema, *table, item));
        let (theirs, others): (Vec<_>, Vec<_>) = readings.partition(|stored| stored.belongs_to(self.name));
        let has_other_owner = others.iter().any(|stored| stored.owner().is_some());
        match theirs.into_iter().next() {
            Some(stored) => {
                // Versions of one entity differ in this where it has gained its tenant since.
                let is_shared = !is_own && others.iter().any(|other| other.entity.name != stored.entity.name);
                if has_other_owner || is_shared { Ownership::Doubtful } else { Ownership::Theirs(Some(stored)) }
            }
            None if is_own && has_other_owner => Ownership::Doubtful,
            None if is_own => Ownership::Theirs(others.into_iter().next()),
            None if others.is_empty() && schemas.iter().any(|(it, table)| self.is_named_in(it, *table, item)) => {
                Ownership::Doubtful
            }
            None => Ownership::Others,
        }
    }

    /// Whether the tenant's id stands as a word in the item's key, or in an attribute that holds tenants.
    fn is_named_in(&self, schema: &Schema, table: usize, item: &Item) -> bool {
        let entities = schema.entities.iter().filter(|entity| entity.table == table);
        let of_tenants = entities.filter_map(|entity| Some(&entity.tenant()?.attribute));
        let attributes = schema.tables[table].definition.key.names().chain(of_tenants);
        attributes.filter_map(|attribute| item.get(attribute).and_then(Value::as_text)).any(|text| {
            text.match_indices(self.name).any(|(at, name)| {
                !text[..at].ends_with(char::is_alphanumeric)
                    && !text[at + name.len()..].starts_with(char::is_alphanumeric)
            })
        })
    }
}
