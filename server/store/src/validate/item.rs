//! Rules for items and keys.

use super::require;
use crate::{Error, Item, KeySchema, Result, TableDefinition, Value, Vector, limits};

/// Checks a whole item: size, nesting, sets, and the keys of the table and of each index.
pub fn validate_item(table: &TableDefinition, item: &Item) -> Result<()> {
    require_key_attributes(&table.key, item)?;
    validate_key_values(&table.key, item)?;
    for index in &table.indexes {
        validate_key_values(&index.key, item)
            .and_then(|()| index.vector.iter().try_for_each(|vector| validate_vector(vector, item)))
            .map_err(|error| Error::Invalid(format!("index `{}`: {error}", index.name)))?;
    }
    for (name, value) in item.iter() {
        validate_name(name)?;
        validate_value(format_args!("`{name}`"), value, 1)?;
    }
    let size = item.size();
    require!(size <= limits::ITEM_BYTES, "the item is {size} bytes; the limit is {}", limits::ITEM_BYTES);
    Ok(())
}

fn validate_vector(vector: &Vector, item: &Item) -> Result<()> {
    let Vector { attribute, dimensions, .. } = vector;
    let fits = item.get(attribute).is_none_or(|value| vector.accepts(value));
    require!(fits, "`{attribute}` must be a list of {dimensions} floats");
    match vector.misfit_filter(item) {
        Some(filter) => Err(Error::Invalid(format!("filter `{}` must be of type {}", filter.name, filter.kind))),
        None => Ok(()),
    }
}

/// Checks that `key` is exactly the attributes of `schema`, each of its type and within its size.
pub fn validate_key(schema: &KeySchema, key: &Item) -> Result<()> {
    require_key_attributes(schema, key)?;
    for (name, _) in key.iter() {
        require!(schema.has(name), "`{name}` is not a key attribute");
    }
    validate_key_values(schema, key)
}

/// Checks the type and size of those attributes of `schema` that the item has.
pub fn validate_key_values(schema: &KeySchema, item: &Item) -> Result<()> {
    let parts =
        [("partition", &schema.partition, limits::PARTITION_KEY_BYTES), ("sort", &schema.sort, limits::SORT_KEY_BYTES)];
    for (part, attributes, limit) in parts {
        let mut bytes = 0;
        for attribute in attributes {
            let Some(value) = item.get(&attribute.name) else { continue };
            let (name, wanted, given) = (&attribute.name, attribute.kind, value.kind());
            require!(given == wanted, "key attribute `{name}` must be of type {wanted}, not {given}");
            require!(value.size() > 0, "key attribute `{name}` is empty");
            bytes += value.size();
            require!(bytes <= limit, "{part} key `{name}` is {bytes} bytes; the limit is {limit}");
        }
    }
    Ok(())
}

pub(super) fn require_key_attributes(schema: &KeySchema, item: &Item) -> Result<()> {
    for name in schema.names() {
        require!(item.get(name).is_some(), "key attribute `{name}` is missing");
    }
    Ok(())
}

pub(super) fn validate_name(name: &str) -> Result<()> {
    require!(
        (1..=limits::NAME_BYTES).contains(&name.len()),
        "an attribute name must be 1 to {} bytes",
        limits::NAME_BYTES
    );
    Ok(())
}

pub(super) fn validate_value(what: std::fmt::Arguments<'_>, value: &Value, level: usize) -> Result<()> {
    require!(level <= limits::NESTING, "{what} nests deeper than {} levels", limits::NESTING);
    match value {
        Value::L(list) => list.iter().try_for_each(|value| validate_value(what, value, level + 1)),
        Value::M(map) => map.iter().try_for_each(|(name, value)| {
            validate_name(name)?;
            validate_value(what, value, level + 1)
        }),
        Value::Ss(_) | Value::Ns(_) | Value::Bs(_) if value.length() == Some(0) => {
            Err(Error::Invalid(format!("{what} holds an empty set")))
        }
        _ => Ok(()),
    }
}
