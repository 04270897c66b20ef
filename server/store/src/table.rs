//! The shape of a table.

use serde::{Deserialize, Serialize};

use crate::{Item, Kind, Text, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub name: Text,
    /// One partition attribute, and at most one sort attribute.
    pub key: KeySchema,
    pub indexes: Vec<IndexDefinition>,
    pub ttl_attribute: Option<Text>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexDefinition {
    pub name: Text,
    pub key: KeySchema,
    pub local: bool,
    pub projection: Projection,
}

/// Up to four attributes each on a global index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KeySchema {
    pub partition: Vec<KeyAttribute>,
    pub sort: Vec<KeyAttribute>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyAttribute {
    pub name: Text,
    /// `S`, `N` or `B`.
    pub kind: Kind,
}

/// What an index holds besides its own key and the table's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Projection {
    All,
    /// Empty for a keys-only index.
    Include(Vec<Text>),
}

impl KeySchema {
    /// Partition attributes, then sort attributes.
    pub fn attributes(&self) -> impl Iterator<Item = &KeyAttribute> + Clone {
        self.partition.iter().chain(&self.sort)
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> + Clone {
        self.attributes().map(|attribute| &attribute.name)
    }

    pub fn has(&self, attribute: &str) -> bool {
        self.names().any(|name| name == attribute)
    }

    /// The key attributes of an item.
    pub fn of(&self, item: &Item) -> Item {
        item.select(self.names())
    }
}

impl IndexDefinition {
    /// Whether the item is in the index. One written before the index existed may have a key that does not fit it.
    pub fn holds(&self, item: &Item) -> bool {
        self.key.names().all(|name| item.get(name).is_some()) && crate::validate_key_values(&self.key, item).is_ok()
    }
}

impl TableDefinition {
    /// The name of the table's one partition key attribute.
    pub fn partition_attribute(&self) -> &str {
        self.key.partition.first().map_or("", |attribute| &attribute.name)
    }

    /// The attributes of an item that the index keeps.
    pub fn projected<'a>(
        &'a self,
        index: &'a IndexDefinition,
        item: &'a Item,
    ) -> impl Iterator<Item = (&'a Text, &'a Value)> {
        item.iter().filter(|(name, _)| self.projects(index, name))
    }

    pub fn index(&self, name: &str) -> Option<&IndexDefinition> {
        self.indexes.iter().find(|index| index.name == name)
    }

    pub fn projects(&self, index: &IndexDefinition, attribute: &str) -> bool {
        match &index.projection {
            Projection::All => true,
            Projection::Include(names) => {
                self.key.has(attribute) || index.key.has(attribute) || names.iter().any(|name| name == attribute)
            }
        }
    }
}
