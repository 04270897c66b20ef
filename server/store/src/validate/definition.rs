//! Rules for tables and indexes.

use super::require;
use crate::{IndexDefinition, KeySchema, Kind, Projection, Result, TableDefinition, limits};

pub fn validate_definition(table: &TableDefinition) -> Result<()> {
    validate_resource_name(&table.name)?;
    validate_schema(&table.name, &table.key, 1)?;
    for (position, index) in table.indexes.iter().enumerate() {
        let repeated = table.indexes.iter().take(position).any(|earlier| earlier.name == index.name);
        require!(!repeated, "table `{}` already has an index `{}`", table.name, index.name);
        validate_index(table, index)?;
    }
    for (local, limit, kind) in [(true, limits::LOCAL_INDEXES, "local"), (false, limits::GLOBAL_INDEXES, "global")] {
        let count = table.indexes.iter().filter(|index| index.local == local).count();
        require!(count <= limit, "a table may have {limit} {kind} indexes, not {count}");
    }
    let included =
        |index: &IndexDefinition| if let Projection::Include(names) = &index.projection { names.len() } else { 0 };
    let (count, limit) = (table.indexes.iter().map(included).sum::<usize>(), limits::INCLUDED_ATTRIBUTES);
    require!(count <= limit, "the indexes of a table may include {limit} attributes, not {count}");

    let attributes = || table.key.attributes().chain(table.indexes.iter().flat_map(|index| index.key.attributes()));
    for attribute in attributes() {
        let clashes = attributes().any(|other| other.name == attribute.name && other.kind != attribute.kind);
        require!(!clashes, "key attribute `{}` is given two types", attribute.name);
    }
    table.ttl_attribute.as_deref().map_or(Ok(()), validate_short_name)
}

fn validate_index(table: &TableDefinition, index: &IndexDefinition) -> Result<()> {
    let name = &index.name;
    validate_resource_name(name)?;
    validate_schema(name, &index.key, if index.local { 1 } else { limits::INDEX_KEY_ATTRIBUTES })?;
    if index.local {
        require!(index.key.partition == table.key.partition, "local index `{name}` needs the table's partition key");
        let sorted = !index.key.sort.is_empty() && !table.key.sort.is_empty();
        require!(sorted, "local index `{name}` needs a sort key, on a table that has one");
    }
    Ok(())
}

fn validate_schema(owner: &str, schema: &KeySchema, most: usize) -> Result<()> {
    let fits = (1..=most).contains(&schema.partition.len()) && schema.sort.len() <= most;
    require!(fits, "`{owner}` needs a partition key, and may have {most} attribute(s) in it and in its sort key");
    for attribute in schema.attributes() {
        let name = &attribute.name;
        validate_short_name(name)?;
        require!(matches!(attribute.kind, Kind::S | Kind::N | Kind::B), "key attribute `{name}` must be S, N or B");
        require!(schema.names().filter(|other| *other == name).count() == 1, "the key of `{owner}` has `{name}` twice");
    }
    Ok(())
}

fn validate_resource_name(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    require!(
        (3..=255).contains(&name.len()) && name.bytes().all(allowed),
        "`{name:.300}` is not a table or index name: use 3 to 255 letters, digits, `_`, `-` or `.`"
    );
    Ok(())
}

fn validate_short_name(name: &str) -> Result<()> {
    require!((1..=255).contains(&name.len()), "the name of a key or TTL attribute must be 1 to 255 bytes");
    Ok(())
}
