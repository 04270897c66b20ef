//! What a multi-Region strongly consistent table cannot have.

use leadkey_schema::{Method, Operation, RECEIPTS_TABLE, Schema, Verb};
use leadkey_store::TableDefinition;

use super::Provision;

const REGIONS: usize = 3;

pub fn check(provision: &Provision, schema: &Schema, table: &TableDefinition) -> Result<(), String> {
    if !provision.is_strong() {
        return Ok(());
    }
    let obstacles = obstacles(schema, table);
    if !obstacles.is_empty() {
        return Err(format!(
            "a multi-Region strongly consistent table has no transactions, TTL or local index, but:\n  {}\n\
             Give it `consistency = \"eventual\"` under [provision.tables.{}].",
            obstacles.join("\n  "),
            table.name,
        ));
    }
    match provision.regions().len() + usize::from(provision.witness.is_some()) {
        REGIONS => Ok(()),
        _ => Err("strong consistency needs three `regions`, or two and a `witness`".into()),
    }
}

fn obstacles(schema: &Schema, table: &TableDefinition) -> Vec<String> {
    let mut found = Vec::from_iter(table.ttl_attribute.iter().map(|name| format!("its items expire by `{name}`")));
    let local = table.indexes.iter().filter(|index| index.local);
    found.extend(local.map(|index| format!("`{}` is a local index", index.name)));
    if table.name == RECEIPTS_TABLE {
        found.push("receipts are written in transactions".into());
    }
    if schema.tables.iter().any(|owner| owner.uniques.as_ref() == Some(&table.name)) {
        found.push("unique markers are written in transactions".into());
    }
    for method in &schema.methods {
        if method.operation.entities().iter().any(|id| schema.table_of(&schema[*id]).name == table.name) {
            found.extend(why_transactional(schema, method).map(|why| format!("`{}` {why}", method.name)));
        }
    }
    found
}

fn why_transactional(schema: &Schema, method: &Method) -> Option<&'static str> {
    let writes = match &method.operation {
        Operation::GetTogether(_) => return Some("reads in a transaction"),
        Operation::Write(writes) => writes,
        _ => return None,
    };
    let is_several = writes.steps.len() > 1 || writes.steps.iter().any(|step| step.for_each.is_some());
    let only_checks = writes.steps.iter().any(|step| matches!(step.verb, Verb::Get | Verb::Check { .. }));
    if is_several && !writes.independent || only_checks {
        Some("is a transaction")
    } else if writes.requires_idempotency_key {
        Some("is IDEMPOTENT, so it writes a receipt in a transaction")
    } else if writes.steps.iter().any(|step| !schema[step.entity].unique.is_empty()) {
        Some("writes unique markers in a transaction")
    } else {
        None
    }
}
