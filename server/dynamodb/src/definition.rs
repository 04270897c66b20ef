//! Table definitions to and from the SDK's types.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::{
    self as sdk, AttributeDefinition, IndexStatus, KeySchemaElement, KeyType, ProjectionType, TableDescription,
};
use leadkey_store::{Error, IndexDefinition, KeyAttribute, KeySchema, Kind, Projection, Result, TableDefinition, Text};

use crate::error::unbuilt;

pub fn key_elements(key: &KeySchema) -> Result<Option<Vec<KeySchemaElement>>> {
    let partition = key.partition.iter().map(|attribute| (attribute, KeyType::Hash));
    let sort = key.sort.iter().map(|attribute| (attribute, KeyType::Range));
    let elements = partition.chain(sort).map(|(attribute, role)| {
        KeySchemaElement::builder().attribute_name(attribute.name.as_str()).key_type(role).build().map_err(unbuilt)
    });
    elements.collect::<Result<_>>().map(Some)
}

/// Each attribute of the keys, once.
pub fn attribute_definitions<'a>(
    keys: impl IntoIterator<Item = &'a KeySchema>,
) -> Result<Option<Vec<AttributeDefinition>>> {
    let attributes = keys.into_iter().flat_map(KeySchema::attributes);
    let distinct = BTreeSet::from_iter(attributes.map(|attribute| (attribute.name.as_str(), attribute.kind.name())));
    let definitions = distinct.into_iter().map(|(name, kind)| {
        AttributeDefinition::builder().attribute_name(name).attribute_type(kind.into()).build().map_err(unbuilt)
    });
    definitions.collect::<Result<_>>().map(Some)
}

pub fn projection(projection: &Projection) -> sdk::Projection {
    let builder = sdk::Projection::builder();
    match projection {
        Projection::All => builder.projection_type(ProjectionType::All),
        Projection::Include(names) if names.is_empty() => builder.projection_type(ProjectionType::KeysOnly),
        Projection::Include(names) => builder
            .projection_type(ProjectionType::Include)
            .set_non_key_attributes(Some(names.iter().map(Text::to_string).collect())),
    }
    .build()
}

pub fn described(name: &str, table: &TableDescription, ttl_attribute: Option<Text>) -> Result<TableDefinition> {
    let index = |name: Option<&str>, key, projected: Option<&sdk::Projection>, local| {
        let projection = match projected.filter(|projected| projected.projection_type != Some(ProjectionType::All)) {
            Some(part) => Projection::Include(part.non_key_attributes().iter().map(Text::from).collect()),
            None => Projection::All,
        };
        Ok(IndexDefinition { name: name.unwrap_or_default().into(), key: key_schema(table, key)?, local, projection })
    };
    let global = (table.global_secondary_indexes().iter())
        .filter(|each| each.index_status != Some(IndexStatus::Deleting))
        .map(|each| index(each.index_name(), each.key_schema(), each.projection(), false));
    let local = (table.local_secondary_indexes().iter())
        .map(|each| index(each.index_name(), each.key_schema(), each.projection(), true));
    let indexes = global.chain(local).collect::<Result<_>>()?;
    Ok(TableDefinition { name: name.into(), key: key_schema(table, table.key_schema())?, indexes, ttl_attribute })
}

fn key_schema(table: &TableDescription, elements: &[KeySchemaElement]) -> Result<KeySchema> {
    let mut key = KeySchema::default();
    for KeySchemaElement { attribute_name: name, key_type, .. } in elements {
        let kind = (table.attribute_definitions().iter().find(|defined| defined.attribute_name == *name))
            .and_then(|defined| Kind::named(defined.attribute_type.as_str()))
            .ok_or_else(|| Error::Failed(format!("DynamoDB gave no type for the key attribute `{name}`")))?;
        let part = if *key_type == KeyType::Hash { &mut key.partition } else { &mut key.sort };
        part.push(KeyAttribute { name: name.into(), kind });
    }
    Ok(key)
}
