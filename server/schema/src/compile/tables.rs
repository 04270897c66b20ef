//! Tables and their indexes.

use std::collections::HashSet;

use leadkey_store::limits::{INDEX_KEY_ATTRIBUTES, LOCAL_INDEXES};
use leadkey_store::{
    IndexDefinition, KeyAttribute, KeySchema, Kind, Projection, TableDefinition, Text, limits, validate_layout,
};
use prost_reflect::FileDescriptor;

use super::{Compiler, ensure, vectors};
use crate::problem::{Checked, Issue};
use crate::source::Site;
use crate::{CONTROL_TABLE, RECEIPTS_TABLE, Table, options};

impl Compiler {
    pub(super) fn add_tables(&mut self, file: &FileDescriptor) {
        let site = Site { file: file.clone(), path: Vec::new() };
        for table in options::read::<options::OnFile>(file.options()).tables {
            let near = |name: &str| format!("name: \"{name}\"");
            let checked = self.checked(&site, self.check_table(&table).map_err(|issue| issue.near(&near(&table.name))));
            for (at, index) in table.index.iter().enumerate() {
                self.checked(&site, check_index(&table, index, at).map_err(|issue| issue.near(&near(&index.name))));
            }
            let mut sound = TableDefinition { indexes: Vec::new(), ..definition(&table) };
            for index in table.vector_index.iter().filter(|_| checked.is_some()) {
                let checked = vectors::check_index(&mut sound, index);
                self.checked(&site, checked.map_err(|issue| issue.near(&near(&index.name))));
            }
            // Kept even with problems, so that its entities are checked too.
            self.schema.tables.push(Table { definition: definition(&table), uniques: None });
        }
    }

    fn check_table(&self, table: &options::Table) -> Checked<()> {
        let name = &table.name;
        ensure!(is_resource_name(name), "`{name}` is not a table name", "use letters, digits, `_`, `-` and `.`");
        ensure!(
            name != RECEIPTS_TABLE && name != CONTROL_TABLE && !name.ends_with("_uniques"),
            "the table name `{name}` is kept for Leadkey's own tables",
            "choose another, and map it to the deployed name under [tables] in the configuration",
        );
        let is_new = self.schema.tables.iter().all(|other| other.definition.name != name);
        ensure!(is_new, "table `{name}` is declared twice", "declare it in one file; entities in any file can use it");
        ensure!(!table.partition_key.is_empty(), "table `{name}` has no partition key", "add `partition_key: \"PK\"`");
        ensure!(
            table.partition_key != table.sort_key,
            "table `{name}` has one attribute as both keys",
            "name two attributes"
        );
        let ttl = &table.ttl_attribute;
        ensure!(
            ttl.is_empty() || (*ttl != table.partition_key && *ttl != table.sort_key),
            "the TTL attribute `{ttl}` is a key of table `{name}`",
            "give expiry an attribute of its own",
        );
        let locals = table.index.iter().filter(|index| index.local).count();
        ensure!(
            locals <= LOCAL_INDEXES,
            "table `{name}` has {locals} local indexes",
            "DynamoDB allows {LOCAL_INDEXES}"
        );
        let included = table.index.iter().map(|it| it.include.len());
        let included = included.chain(table.vector_index.iter().map(|it| it.include.len()));
        let (in_one, in_all) = (limits::INCLUDED_IN_ONE_INDEX, limits::INCLUDED_ATTRIBUTES);
        ensure!(
            included.clone().all(|count| count <= in_one) && included.sum::<usize>() <= in_all,
            "the indexes of table `{name}` include too many attributes",
            "DynamoDB allows {in_one} in an index and {in_all} in all; without `include`, an index projects everything",
        );
        Ok(())
    }

    /// Asks the store's own rules about a schema that is otherwise sound, so that its tables can be created.
    pub(super) fn check_layouts(&mut self, file: &FileDescriptor) {
        for options::Table { name, .. } in options::read::<options::OnFile>(file.options()).tables {
            let table = self.schema.tables.iter().find(|table| table.definition.name == name);
            if let Some(Err(issue)) = table.map(|table| check_layout(&table.definition)) {
                self.report(&Site { file: file.clone(), path: Vec::new() }, issue.near(&format!("name: \"{name}\"")));
            }
        }
    }

    /// Gives each key attribute the type that its templates produce.
    pub(super) fn settle_key_kinds(&mut self) {
        for (at, table) in self.schema.tables.iter_mut().enumerate() {
            let TableDefinition { key, indexes, .. } = &mut table.definition;
            let of_indexes = indexes.iter_mut().flat_map(|IndexDefinition { key, vector, .. }| {
                let filters = vector.iter_mut().flat_map(|vector| &mut vector.filters);
                key.partition.iter_mut().chain(&mut key.sort).chain(filters)
            });
            for attribute in of_indexes.chain(&mut key.partition).chain(&mut key.sort) {
                attribute.kind = self.key_kinds.get(&(at, attribute.name.clone())).copied().unwrap_or(Kind::S);
            }
        }
    }
}

/// Whether a table or index may have this name, apart from its least length.
pub fn is_resource_name(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

pub(super) fn check_layout(table: &TableDefinition) -> Checked<()> {
    validate_layout(table).map_err(|error| {
        Issue::new(format!("table `{}` cannot be created: {error}", table.name), "that is DynamoDB's rule")
    })
}

pub(super) fn check_projection(index: &str, keys_only: bool, include: &[String]) -> Checked<()> {
    ensure!(!keys_only || include.is_empty(), "index `{index}` has both `keys_only` and `include`", "keep one");
    Ok(())
}

fn check_index(table: &options::Table, index: &options::Index, at: usize) -> Checked<()> {
    let name = &index.name;
    ensure!(
        is_resource_name(name) && name.len() >= 3,
        "`{name}` is not an index name",
        "use 3 to 255 letters, digits, `_`, `-` and `.`"
    );
    ensure!(
        table.index[..at].iter().all(|other| other.name != *name),
        "index `{name}` is declared twice",
        "rename one"
    );
    let keys: Vec<&String> = index.partition_key.iter().chain(&index.sort_key).collect();
    ensure!(
        keys.iter().all(|key| !key.is_empty()) && HashSet::<&&String>::from_iter(&keys).len() == keys.len(),
        "index `{name}` has an empty or repeated key attribute",
        "name each key attribute once",
    );
    check_projection(name, index.keys_only, &index.include)?;
    if index.local {
        let partition = &table.partition_key;
        ensure!(
            !table.sort_key.is_empty(),
            "local index `{name}` is on a table with no sort key",
            "make the index global"
        );
        ensure!(
            (index.partition_key.is_empty() || index.partition_key == [partition.clone()])
                && matches!(&index.sort_key[..], [sort] if sort != partition && *sort != table.sort_key),
            "local index `{name}` must have the table's partition key and one other sort key",
            "leave out `partition_key`, or give `{partition}`",
        );
        return Ok(());
    }
    ensure!(
        !index.partition_key.is_empty(),
        "index `{name}` has no partition key",
        "add `partition_key`, or `local: true`"
    );
    ensure!(
        index.partition_key.len().max(index.sort_key.len()) <= INDEX_KEY_ATTRIBUTES,
        "index `{name}` has too many key attributes",
        "DynamoDB allows {INDEX_KEY_ATTRIBUTES} in the partition key and {INDEX_KEY_ATTRIBUTES} in the sort key",
    );
    Ok(())
}

/// Text, until the entities settle their types.
pub(super) fn attributes(names: &[String]) -> Vec<KeyAttribute> {
    let named = names.iter().filter(|name| !name.is_empty());
    named.map(|name| KeyAttribute { name: name.into(), kind: Kind::S }).collect()
}

pub(super) fn projection(keys_only: bool, include: &[String]) -> Projection {
    if keys_only || !include.is_empty() {
        Projection::Include(include.iter().map(Text::from).collect())
    } else {
        Projection::All
    }
}

fn definition(table: &options::Table) -> TableDefinition {
    let partition = std::slice::from_ref(&table.partition_key);
    let index = |index: &options::Index| IndexDefinition {
        name: Text::from(&index.name),
        key: KeySchema {
            partition: attributes(if index.local { partition } else { &index.partition_key }),
            sort: attributes(&index.sort_key),
        },
        local: index.local,
        projection: projection(index.keys_only, &index.include),
        vector: None,
    };
    TableDefinition {
        name: Text::from(&table.name),
        key: KeySchema { partition: attributes(partition), sort: attributes(std::slice::from_ref(&table.sort_key)) },
        indexes: table.index.iter().map(index).chain(table.vector_index.iter().map(vectors::definition)).collect(),
        ttl_attribute: (!table.ttl_attribute.is_empty()).then(|| Text::from(&table.ttl_attribute)),
    }
}
