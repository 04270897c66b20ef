//! The deployed tables that can hold a tenant's items.

use leadkey_catalog::TableNames;
use leadkey_schema::{HOUSEKEEPING_KEY, Schema, is_resource_name};
use leadkey_store::{Error as StoreError, TableAdmin, TableDefinition, Text};

use crate::tables::check_key;
use crate::{Error, Result};

pub struct Table<'a> {
    /// Its name in the schema.
    pub name: Text,
    /// As deployed.
    pub definition: TableDefinition,
    pub holds: Holds<'a>,
    /// Whether the tenant has it to itself.
    pub is_own: bool,
}

pub enum Holds<'a> {
    /// Those of each of these schemas, with the table's position among that schema's.
    Entities(Vec<(&'a Schema, usize)>),
    /// Receipts, or unique markers.
    Housekeeping,
    /// The markers of fields that are no longer unique. Each has the key of its item.
    FormerMarkers,
}

impl Table<'_> {
    pub fn has_former_keys(&self) -> bool {
        let Holds::Entities(schemas) = &self.holds else { return false };
        schemas.iter().any(|(it, at)| it.entities.iter().any(|it| it.table == *at && it.key.former().is_some()))
    }
}

/// A table of the tenant's own that was never created is left out.
pub async fn find<'a>(
    admin: &dyn TableAdmin,
    schema: &'a Schema,
    names: &TableNames,
    tenant: &str,
) -> Result<Vec<Table<'a>>> {
    let failed = |table: &str| Error::store(format!("describe table `{table}`"));
    let mut tables = Vec::new();
    for table in schema.table_definitions() {
        // A tenant whose id gives no table name has never been served from one.
        let Ok(deployed) = names.deployed(&table.name, Some(tenant)) else { continue };
        let is_own = names.is_per_tenant(&table.name);
        let definition = match admin.describe_table(&deployed).await.map_err(failed(&deployed))? {
            Some(definition) => definition,
            None if is_own => continue,
            None => return Err(failed(&deployed)(StoreError::NoSuchTable(deployed.clone()))),
        };
        // Under another key no item would be recognized, and the tenant would seem to have none.
        check_key(&table, &definition)?;
        let declared = schema.tables.iter().position(|declared| declared.definition.name == table.name);
        tables.push(Table {
            name: table.name,
            definition,
            holds: declared.map_or(Holds::Housekeeping, |at| Holds::Entities(vec![(schema, at)])),
            is_own,
        });
    }
    for name in schema.tables.iter().filter(|table| table.uniques.is_none()).map(|table| &table.definition.name) {
        let Ok(former) = names.deployed(name, Some(tenant)).map(|deployed| format!("{deployed}_uniques")) else {
            continue;
        };
        if !is_resource_name(&former) || tables.iter().any(|table| table.definition.name == former) {
            continue;
        }
        let described = admin.describe_table(&former).await.map_err(failed(&former))?;
        if let Some(definition) = described.filter(|it| it.key.names().eq([HOUSEKEEPING_KEY])) {
            tables.push(Table {
                name: format!("{name}_uniques").into(),
                definition,
                holds: Holds::FormerMarkers,
                is_own: false,
            });
        }
    }
    Ok(tables)
}
