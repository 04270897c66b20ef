//! What the schema lets one tenant reach, for a backend that enforces the boundary a second time.

use leadkey_schema::template::Template;
use leadkey_schema::{Entity, Key, Method, Operation, Schema, Tenancy};
use leadkey_store::{Grant, Text};

use crate::{Access, AccessKind, TableNames, accesses};

/// Whether a tenant's own credentials can serve the method. No policy on keys can confine a scan, a search or the
/// reader of changes; scans that are not cross-tenant read only shared entities.
pub fn is_confinable(method: &Method) -> bool {
    let names_keys = match &method.operation {
        Operation::List(list) => !list.scan,
        operation => !matches!(operation, Operation::Search(_) | Operation::Watch(_)),
    };
    names_keys && !method.access.cross_tenant
}

pub fn grants(schema: &Schema, tables: &TableNames, tenant: &str) -> Vec<Grant> {
    let mut grants = Vec::new();
    let mut grant = |table: &str, index: Option<Text>, writable, partition| {
        // A tenant whose id gives no table name is refused before it reaches the store.
        if let Ok(table) = tables.deployed(table, Some(tenant)) {
            grants.push(Grant { table, index, writable, partition });
        }
    };
    let starting_with = |owner: &str| vec![format!("{owner}#"), String::new()];
    for method in schema.methods.iter().filter(|method| is_confinable(method)) {
        let writable = matches!(method.operation, Operation::Write(_));
        for Access { table, index, entity, kind } in accesses(schema, method) {
            match (kind, entity) {
                // No request names an index that is updated, and a fetch is covered by the grant for its query.
                (AccessKind::IndexUpdate | AccessKind::Fetch, _) => {}
                (_, None) => grant(table, None, true, starting_with(tenant)),
                (AccessKind::UniqueMarkers, Some(entity)) => {
                    grant(
                        table,
                        None,
                        true,
                        starting_with(if entity.tenancy == Tenancy::Shared { "" } else { tenant }),
                    );
                }
                (_, Some(entity)) => {
                    let keys = [(index, entity.key_in(method.operation.index())), (None, Some(&entity.key))];
                    for (index, key) in keys {
                        let templates = key.into_iter().flat_map(Key::forms).filter_map(|key| key.partition.first());
                        for partition in templates.filter_map(|it| literals(it, entity, tenant)) {
                            grant(table, index.cloned(), writable, partition);
                        }
                    }
                }
            }
        }
    }
    grants
}

/// The text of a key that is known once the tenant is, split where other fields stand. `None` where the tenant
/// can be in no such key.
fn literals(template: &Template, entity: &Entity, tenant: &str) -> Option<Vec<String>> {
    let (mut literals, mut known) = (Vec::new(), template.prefix.to_string());
    for slot in &template.slots {
        match slot.field.filter(|field| entity.tenancy == Tenancy::Owned(*field)) {
            None => literals.push(std::mem::take(&mut known)),
            Some(_) if template.whole().is_some() => known.push_str(tenant),
            Some(field) => {
                slot.write_stored(Some(&entity.fields[field].stored_tenant(tenant).ok()?), &mut known).ok()?
            }
        }
        known.push_str(&slot.suffix);
    }
    literals.push(known);
    Some(literals)
}
