//! Which tables and indexes a method touches. Budgets, tenants' grants and IAM policies are all derived from this.

use std::collections::HashSet;

use leadkey_schema::{Entity, EntityId, Method, Operation, RECEIPTS_TABLE, Schema, Step, Tenancy, Writes};
use leadkey_store::Text;

/// One use that a method makes of a table or an index.
pub struct Access<'s> {
    /// The table's name in the schema, which may differ from its deployed name.
    pub table: &'s str,
    pub index: Option<&'s Text>,
    /// Whose items or unique markers are touched. `None` for receipts.
    pub entity: Option<&'s Entity>,
    pub kind: AccessKind<'s>,
}

#[derive(Clone, Copy)]
pub enum AccessKind<'s> {
    Get,
    BatchGet,
    Query,
    Scan,
    Search,
    /// Gets from the table the items that were found in an index which lacks some of their attributes.
    Fetch,
    /// A step of a write, which may be one that only reads or checks its item.
    Step(&'s Writes, &'s Step),
    /// The backend updates the index when the item is written. It is billed, but no request names it.
    IndexUpdate,
    UniqueMarkers,
    Receipts(&'s Writes),
}

/// Everything that serving the method can read or write. A watch has nothing: it reads the table's changes, which
/// take none of the table's capacity.
pub fn accesses<'s>(schema: &'s Schema, method: &'s Method) -> Vec<Access<'s>> {
    let access = |entity: EntityId, index: Option<usize>, kind| {
        let (entity, table) = (&schema[entity], schema.table_of(&schema[entity]));
        Access { table: &table.name, index: index.map(|at| &table.indexes[at].name), entity: Some(entity), kind }
    };
    let mut all = Vec::new();
    match &method.operation {
        Operation::Get(step) => {
            all.push(access(step.entity, None, AccessKind::Get));
            if step.for_each.is_some() {
                all.push(access(step.entity, None, AccessKind::BatchGet));
            }
        }
        Operation::GetTogether(steps) => all.extend(steps.iter().map(|it| access(it.entity, None, AccessKind::Get))),
        Operation::List(list) => {
            let kind = if list.scan { AccessKind::Scan } else { AccessKind::Query };
            for selection in &list.selections {
                all.push(access(selection.entity, list.index, kind));
                if list.fetches {
                    all.push(access(selection.entity, None, AccessKind::Fetch));
                }
            }
        }
        Operation::Search(search) => {
            all.push(access(search.selection.entity, Some(search.index), AccessKind::Search));
            if search.fetches {
                all.push(access(search.selection.entity, None, AccessKind::Fetch));
            }
        }
        Operation::Write(writes) => {
            all.push(Access { table: RECEIPTS_TABLE, index: None, entity: None, kind: AccessKind::Receipts(writes) });
            for step in &writes.steps {
                all.push(access(step.entity, None, AccessKind::Step(writes, step)));
                if !step.verb.writes() {
                    continue;
                }
                let entity = &schema[step.entity];
                for index in entity.indexes.iter().filter_map(|key| key.index) {
                    all.push(access(step.entity, Some(index), AccessKind::IndexUpdate));
                }
                if !entity.unique.is_empty()
                    && let Some(table) = &schema.tables[entity.table].uniques
                {
                    all.push(Access { table, index: None, entity: Some(entity), kind: AccessKind::UniqueMarkers });
                }
            }
        }
        Operation::Watch(_) => {}
    }
    all
}

/// Whether the caller's token must name a tenant.
pub fn needs_tenant(schema: &Schema, method: &Method) -> bool {
    !method.access.cross_tenant && method.operation.entities().iter().any(|id| schema[*id].tenancy != Tenancy::Shared)
}

/// For each entity, the methods that read or write it.
pub fn methods_by_entity(schema: &Schema) -> Vec<Vec<&Method>> {
    let mut methods = vec![Vec::new(); schema.entities.len()];
    for method in &schema.methods {
        HashSet::<_>::from_iter(method.operation.entities())
            .into_iter()
            .for_each(|entity| methods[entity.0].push(method));
    }
    methods
}
