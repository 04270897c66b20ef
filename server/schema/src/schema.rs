//! A compiled schema.

use std::collections::BTreeSet;
use std::path::PathBuf;

use leadkey_store::{KeyAttribute, KeySchema, Kind, TableDefinition, Text};
use prost_reflect::DescriptorPool;

use crate::source::Sources;
use crate::types::Messages;
use crate::{Entity, Method, Operation, Problems, compile};

/// What sidecars and commands share about each table.
pub const CONTROL_TABLE: &str = "leadkey_control";
/// Its partition key and sort key.
pub const CONTROL_KEY: [&str; 2] = ["scope", "id"];
pub const CONTROL_TTL: &str = "expires";
pub const RECEIPTS_TABLE: &str = "leadkey_receipts";
pub const RECEIPTS_TTL: &str = "expires";
/// The only key attribute of the tables that hold receipts and unique markers.
pub const HOUSEKEEPING_KEY: &str = "id";

#[derive(Debug, Clone)]
pub struct Schema {
    pub pool: DescriptorPool,
    /// Every file that was read from disk.
    pub source_paths: Vec<PathBuf>,
    pub(crate) sources: Sources,
    pub messages: Messages,
    pub tables: Vec<Table>,
    pub entities: Vec<Entity>,
    pub methods: Vec<Method>,
    /// The scopes that fields name, in the bit order of `ScopeSet`.
    pub field_scopes: Vec<Text>,
}

#[derive(Debug, Clone)]
pub struct Table {
    /// Under its name in the schema, which configuration may map to another.
    pub definition: TableDefinition,
    /// The table of its unique markers, where an entity has unique fields.
    pub uniques: Option<Text>,
}

impl Schema {
    /// Imports resolve from `include`, then from each file's folder and the folders above it.
    pub fn load(files: &[PathBuf], include: &[PathBuf]) -> Result<Self, Problems> {
        compile::schema(Sources::read(files, include)?)
    }

    /// Compiles files given as their import name and text.
    pub fn from_sources(files: &[(&str, &str)]) -> Result<Self, Problems> {
        compile::schema(Sources::given(files))
    }

    /// The import name and text of each file, with those that were listed and not only imported.
    pub fn texts(&self) -> (Vec<(&str, &str)>, &[String]) {
        (self.sources.texts().collect(), &self.sources.listed)
    }

    /// Compiles what [`Self::texts`] gave.
    pub fn from_texts(files: &[(&str, &str)], listed: Vec<String>) -> Result<Self, Problems> {
        let mut sources = Sources::given(files);
        sources.listed = listed;
        compile::schema(sources)
    }

    /// The path as it was given, and the text, of the file with this import name. A bundled file has no text.
    pub fn source(&self, name: &str) -> (String, &str) {
        self.sources.find(name)
    }

    /// Every scope that a method or field asks for.
    pub fn scopes(&self) -> Vec<Text> {
        let of_methods = self.methods.iter().flat_map(|method| &method.access.scopes);
        BTreeSet::from_iter(of_methods.chain(&self.field_scopes)).into_iter().cloned().collect()
    }

    /// The declared tables, and those that Leadkey needs beside them.
    pub fn table_definitions(&self) -> Vec<TableDefinition> {
        let housekeeping = |name: &str, ttl_attribute: Option<&str>| TableDefinition {
            name: name.into(),
            key: KeySchema {
                partition: vec![KeyAttribute { name: HOUSEKEEPING_KEY.into(), kind: Kind::S }],
                sort: vec![],
            },
            indexes: Vec::new(),
            ttl_attribute: ttl_attribute.map(Text::from),
        };
        let writes = self.methods.iter().any(|method| matches!(method.operation, Operation::Write(_)));
        let declared = self.tables.iter().map(|table| table.definition.clone());
        let uniques = self.tables.iter().filter_map(|table| Some(housekeeping(table.uniques.as_ref()?, None)));
        declared.chain(uniques).chain(writes.then(|| housekeeping(RECEIPTS_TABLE, Some(RECEIPTS_TTL)))).collect()
    }

    /// The tables whose changes are read: those that are watched, and with `cached` those that have a cached method.
    pub fn streamed_tables(&self, cached: bool) -> Vec<Text> {
        let needs_changes =
            |method: &&Method| matches!(method.operation, Operation::Watch(_)) || (cached && method.cache.is_some());
        let entities = self.methods.iter().filter(needs_changes).flat_map(|method| method.operation.entities());
        BTreeSet::from_iter(entities.map(|id| &self.table_of(&self[id]).name)).into_iter().cloned().collect()
    }

    /// The names of the tables in which an entity has a large field.
    pub fn tables_with_large_fields(&self) -> Vec<Text> {
        let entities = self.entities.iter().filter(|entity| entity.large_fields().next().is_some());
        BTreeSet::from_iter(entities.map(|entity| self.table_of(entity).name.clone())).into_iter().collect()
    }

    /// Whether an entity of the method's response has large fields.
    pub fn returns_large_values(&self, method: &Method) -> bool {
        method.response.outputs.iter().any(|output| self[output.entity].large_fields().next().is_some())
    }

    pub fn table_of(&self, entity: &Entity) -> &TableDefinition {
        &self.tables[entity.table].definition
    }
}

/// It is not among [`Schema::table_definitions`], since no call touches it.
pub fn control_table() -> TableDefinition {
    let [partition, sort] = CONTROL_KEY.map(|name| vec![KeyAttribute { name: name.into(), kind: Kind::S }]);
    TableDefinition {
        name: CONTROL_TABLE.into(),
        key: KeySchema { partition, sort },
        indexes: Vec::new(),
        ttl_attribute: Some(CONTROL_TTL.into()),
    }
}

impl std::ops::Index<crate::EntityId> for Schema {
    type Output = Entity;

    fn index(&self, id: crate::EntityId) -> &Entity {
        &self.entities[id.0]
    }
}
