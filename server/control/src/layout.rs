//! A schema with its tables' deployed names, in a form that another process can compile again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use leadkey_catalog::TableNames;
use leadkey_lint::changes::{Change, Relation, Structure, Version, compare};
use leadkey_schema::{Entity, Schema};
use serde::{Deserialize, Serialize};

use crate::{Table, digest};

/// Far above what a schema's own limits allow.
const SOURCE_BYTES: u64 = 256 << 20;

pub struct Layout {
    /// The same wherever the same files are deployed under the same names.
    pub id: String,
    pub schema: Arc<Schema>,
    pub names: TableNames,
    /// The `[tables]` section.
    tables: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    files: BTreeMap<String, String>,
    listed: Vec<String>,
    tables: BTreeMap<String, String>,
}

impl Layout {
    pub fn new(schema: Arc<Schema>, names: TableNames, tables: BTreeMap<String, String>) -> Arc<Self> {
        let mut layout = Self { id: String::new(), schema, names, tables };
        layout.id = digest(layout.source());
        Arc::new(layout)
    }

    fn source(&self) -> Vec<u8> {
        let (files, listed) = self.schema.texts();
        let files = files.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
        serde_json::to_vec(&Source { files, listed: listed.into(), tables: self.tables.clone() }).unwrap_or_default()
    }

    pub(crate) fn pack(&self) -> Vec<u8> {
        let mut packed = Vec::new();
        // Neither side can fail, as both are in memory.
        let _ = GzEncoder::new(&self.source()[..], Compression::default()).read_to_end(&mut packed);
        packed
    }

    /// Fails where another release accepted a schema that this one does not.
    pub(crate) fn unpack(id: &str, packed: &[u8]) -> Result<Arc<Self>, String> {
        let source = serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(packed).take(SOURCE_BYTES)));
        let Source { files, listed, tables } = source.map_err(|error| format!("its files are damaged: {error}"))?;
        let files = Vec::from_iter(files.iter().map(|(name, text)| (name.as_str(), text.as_str())));
        let schema = Schema::from_texts(&files, listed)
            .map_err(|problems| problems.0.first().map(|problem| problem.message.clone()).unwrap_or_default())?;
        Ok(Arc::new(Self { id: id.into(), names: TableNames::new(&schema, &tables)?, schema: schema.into(), tables }))
    }

    pub(crate) fn services(&self) -> BTreeSet<String> {
        self.schema.methods.iter().map(|method| method.descriptor.parent_service().full_name().into()).collect()
    }

    /// What this layout changes, taking over from `old` or serving beside it.
    pub(crate) fn change_from(&self, old: &Self) -> Change {
        let are_versions = !self.services().is_disjoint(&old.services());
        let [old, new] = [old, self].map(|layout| Version { schema: &layout.schema, names: &layout.names });
        compare(old, new, if are_versions { Relation::Versions } else { Relation::Neighbours })
    }

    /// The table's place among the schema's.
    pub fn position(&self, table: &Table) -> Option<usize> {
        self.schema.tables.iter().position(|declared| self.names.pattern(&declared.definition.name) == table.name)
    }

    pub(crate) fn entities(&self, table: &Table) -> impl Iterator<Item = &Entity> {
        let position = self.position(table);
        self.schema.entities.iter().filter(move |entity| Some(entity.table) == position)
    }

    /// Each with its name.
    pub(crate) fn structures(&self, table: &Table) -> impl Iterator<Item = (Structure, String)> {
        self.entities(table).flat_map(Structure::all_of).map(|structure| (structure, structure.name(&self.schema)))
    }
}
