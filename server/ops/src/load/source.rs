//! The items that one file has for one table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use leadkey_store::{Item, TableDefinition, Text, validate_item};

use crate::Result;
use crate::item_file::{Entry, ItemFile};

pub struct Source<'a> {
    path: &'a Path,
    file: ItemFile,
    table: &'a TableDefinition,
    /// Whose requests to take from a `batch-write-item` file. Until it is set, the first table met is taken.
    chosen: Option<Text>,
    /// How many requests each other table has.
    left_out: BTreeMap<Text, u64>,
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path, table: &'a TableDefinition) -> Result<Self> {
        // A pipe cannot be read twice.
        let is_named = path.is_file() && tables_named(path)?.contains(&table.name);
        let chosen = is_named.then(|| table.name.clone());
        Ok(Self { path, file: ItemFile::open(path)?, table, chosen, left_out: BTreeMap::new() })
    }

    /// The next item, which the table would accept, and the line on which it starts.
    pub fn next_item(&mut self) -> Result<Option<(usize, Item)>> {
        while let Some(Entry { line, table, item }) = self.file.next_entry()? {
            if let Some(named) = table
                && !self.is_chosen(line, named)?
            {
                continue;
            }
            let Some(item) = item else {
                return Err(self.file.problem(line, "this is a DeleteRequest, and `load` only puts items".into()));
            };
            validate_item(self.table, &item).map_err(|error| self.file.problem(line, error.to_string()))?;
            return Ok(Some((line, item)));
        }
        Ok(None)
    }

    /// Once the file has been read: each way in which its items may be fewer than the user expects.
    pub fn warnings(&self) -> Vec<String> {
        let path = self.path.display();
        let mut warnings = Vec::new();
        for (table, count) in &self.left_out {
            warnings.push(format!("{path} has {count} requests for the table {table:?}, which were left out"));
        }
        if self.file.has_more_pages() {
            warnings.push(format!("{path} ends with a NextToken or a LastEvaluatedKey, so its scan was not finished"));
        }
        warnings
    }

    /// A file for one table is loaded whatever it calls it. In a file for several, only the table's own name will do.
    fn is_chosen(&mut self, line: usize, named: Text) -> Result<bool> {
        let (chosen, target) = (self.chosen.get_or_insert_with(|| named.clone()), &self.table.name);
        if *chosen == named {
            return Ok(true);
        }
        if chosen != target {
            let problem = format!("it has requests for both `{chosen}` and `{named}`: keep only those for `{target}`");
            return Err(self.file.problem(line, problem));
        }
        *self.left_out.entry(named).or_default() += 1;
        Ok(false)
    }
}

/// The tables of a `batch-write-item` file. Of any other file, only the first item is read.
fn tables_named(path: &Path) -> Result<BTreeSet<Text>> {
    let (mut file, mut tables) = (ItemFile::open(path)?, BTreeSet::new());
    while let Some(Entry { table: Some(table), .. }) = file.next_entry()? {
        tables.insert(table);
    }
    Ok(tables)
}
