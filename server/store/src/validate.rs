//! DynamoDB's rules for items and keys, which need no stored data to check.

use crate::{Error, Item, KeySchema, Result, TableDefinition, Value, limits};

/// Checks a whole item: size, nesting, sets, and the keys of the table and of each index.
pub fn validate_item(table: &TableDefinition, item: &Item) -> Result<()> {
    require_key_attributes(&table.key, item)?;
    validate_key_values(&table.key, item)?;
    for index in &table.indexes {
        validate_key_values(&index.key, item)
            .map_err(|error| Error::Invalid(format!("index `{}`: {error}", index.name)))?;
    }
    for (name, value) in item.iter() {
        if name.is_empty() {
            return Err(Error::Invalid("an attribute name is empty".into()));
        }
        validate_value(name, value, 1)?;
    }
    match item.size() {
        size if size > limits::ITEM_BYTES => {
            Err(Error::Invalid(format!("the item is {size} bytes; the limit is {}", limits::ITEM_BYTES)))
        }
        _ => Ok(()),
    }
}

/// Checks that `key` is exactly the attributes of `schema`, each of its type and within its size.
pub fn validate_key(schema: &KeySchema, key: &Item) -> Result<()> {
    require_key_attributes(schema, key)?;
    match key.iter().find(|(name, _)| !schema.has(name)) {
        Some((name, _)) => Err(Error::Invalid(format!("`{name}` is not a key attribute"))),
        None => validate_key_values(schema, key),
    }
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
            if given != wanted {
                return Err(Error::Invalid(format!("key attribute `{name}` must be of type {wanted}, not {given}")));
            }
            if value.size() == 0 {
                return Err(Error::Invalid(format!("key attribute `{name}` is empty")));
            }
            bytes += value.size();
            if bytes > limit {
                return Err(Error::Invalid(format!("{part} key `{name}` is {bytes} bytes; the limit is {limit}")));
            }
        }
    }
    Ok(())
}

fn require_key_attributes(schema: &KeySchema, item: &Item) -> Result<()> {
    match schema.names().find(|name| item.get(name).is_none()) {
        Some(name) => Err(Error::Invalid(format!("key attribute `{name}` is missing"))),
        None => Ok(()),
    }
}

pub(crate) fn validate_value(attribute: &str, value: &Value, level: usize) -> Result<()> {
    if level > limits::NESTING {
        return Err(Error::Invalid(format!("`{attribute}` nests deeper than {} levels", limits::NESTING)));
    }
    match value {
        Value::L(list) => list.iter().try_for_each(|value| validate_value(attribute, value, level + 1)),
        Value::M(map) => map.iter().try_for_each(|(_, value)| validate_value(attribute, value, level + 1)),
        Value::Ss(_) | Value::Ns(_) | Value::Bs(_) if value.length() == Some(0) => {
            Err(Error::Invalid(format!("`{attribute}` holds an empty set")))
        }
        _ => Ok(()),
    }
}
