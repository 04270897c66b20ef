//! Turns the replacement of an item into rows: its own, its indexes', its expiry's and the change log's.

use std::borrow::Cow;
use std::sync::Arc;

use fjall::Slice;
use leadkey_store::capacity::write_units;
use leadkey_store::{Error, Item, Projection, Result};

use super::Commit;
use crate::catalog::{Index, Table};
use crate::format::key::{self, Key};
use crate::format::{Cause, DerivedRecord, LogRecord, SpaceId, item, vector};
use crate::partitions::Access;

/// What DynamoDB adds to each row when it sizes an item collection.
const ROW_OVERHEAD_BYTES: i64 = 100;

/// An item with its encoding.
#[derive(Clone)]
pub struct Stored<'a> {
    pub item: Cow<'a, Item>,
    pub row: Slice,
}

impl<'a> Stored<'a> {
    pub fn new(item: Cow<'a, Item>) -> Self {
        Self { row: item::encode(&item), item }
    }

    pub fn decode(row: Slice) -> Result<Self> {
        Ok(Self { item: Cow::Owned(item::decode(&row)?), row })
    }
}

/// One item before and after a write.
pub struct Replacement<'a> {
    pub table: Arc<Table>,
    pub key: Key,
    pub before: Option<Stored<'a>>,
    pub after: Option<Stored<'a>>,
}

/// One row of an index before and after.
struct IndexEdit<'a> {
    index: Index<'a>,
    item: &'a Item,
    key: Key,
    old: Option<Slice>,
    new: Option<Slice>,
}

impl Replacement<'_> {
    pub fn items(&self) -> [Option<&Item>; 2] {
        [&self.before, &self.after].map(|side| side.as_ref().map(|stored| &*stored.item))
    }

    /// The size by which the write is billed.
    pub fn size(&self) -> usize {
        let [old, new] = self.rows().map(size);
        old.max(new).unwrap_or(0)
    }

    fn rows(&self) -> [Option<&Slice>; 2] {
        [&self.before, &self.after].map(|side| side.as_ref().map(|stored| &stored.row))
    }

    fn changes(&self) -> bool {
        self.rows()[0] != self.rows()[1]
    }

    fn index_edits<'a>(&'a self, index: Index<'a>) -> impl Iterator<Item = IndexEdit<'a>> {
        let [old, new] = [&self.before, &self.after].map(|side| {
            let stored = side.as_ref().filter(|stored| index.definition.holds(&stored.item))?;
            let key = key::index_row(index.record.space, &index.definition.key, &stored.item, &self.key);
            let row = match (&index.definition.vector, &index.definition.projection) {
                (Some(vector), _) => vector::encode(vector, &stored.item)?,
                (None, Projection::All) => stored.row.clone(),
                (None, Projection::Include(_)) => {
                    let kept = self.table.definition.projected(index.definition, &stored.item);
                    item::encode(&kept.map(|(name, value)| (name.clone(), value.clone())).collect())
                }
            };
            Some(IndexEdit { index, item: &stored.item, key, old: None, new: Some(row) })
        });
        let removed = old.map(|old| IndexEdit { old: old.new, new: None, ..old });
        let edits = match (removed, new) {
            (Some(removed), Some(new)) if removed.key == new.key => [None, Some(IndexEdit { old: removed.old, ..new })],
            (removed, new) => [removed, new],
        };
        edits.into_iter().flatten().filter(|edit| edit.old != edit.new)
    }

    /// Items that a build has yet to reach get their rows from the build.
    fn is_built(&self, derived: &DerivedRecord) -> bool {
        derived.unbuilt_from.as_ref().is_none_or(|unbuilt| self.key < *unbuilt)
    }
}

impl Commit<'_> {
    /// Stages the replacements together or not at all. `rate` is 2 in a transaction.
    pub fn replace(&mut self, replacements: &[Replacement<'_>], cause: Cause, rate: f64) -> Result<()> {
        let edits: Vec<Vec<_>> = replacements
            .iter()
            .map(|each| {
                let built = each.table.indexes().filter(|index| each.is_built(index.record));
                built.flat_map(|index| each.index_edits(index)).collect()
            })
            .collect();
        let collections = self.collection_sizes(replacements, &edits, cause)?;
        if cause == Cause::Write {
            for (replacement, edits) in replacements.iter().zip(&edits) {
                for IndexEdit { index, item, key, .. } in edits {
                    replacement.table.serving(Some(*index)).admit(
                        Access::Write,
                        key::hash(key),
                        &index.definition.key,
                        item,
                    )?;
                }
            }
            replacements.iter().zip(&edits).for_each(|(replacement, edits)| charge(replacement, edits, rate));
        }
        for (key, bytes) in collections {
            self.set(key, (bytes > 0).then(|| bytes.to_be_bytes().into()));
        }
        edits.into_iter().flatten().for_each(|edit| self.stage_index_row(edit));
        let changed = || replacements.iter().filter(|replacement| replacement.changes());
        for (replacement, following) in changed().zip((0..changed().count() as u64).rev()) {
            let Replacement { table, key, .. } = replacement;
            let [old, new] = replacement.rows();
            self.sizes(&table.partitions).replace(key::hash(key), size(old), size(new));
            self.set(key.clone(), new.cloned());
            if table.expiry().is_some_and(|(_, record)| replacement.is_built(record)) {
                self.stage_expiry_rows(replacement);
            }
            let (old, new) = (old.map(|row| &row[..]), new.map(|row| &row[..]));
            let (time, clock) = (self.head.time, self.clock);
            self.log(&LogRecord { time, clock, table: table.record.space, cause, following, old, new });
        }
        Ok(())
    }

    /// Stages the rows that one derived space gets for an item that was already there.
    pub fn derive(&mut self, existing: &Replacement<'_>, space: SpaceId) {
        match existing.table.indexes().find(|index| index.record.space == space) {
            Some(index) => existing.index_edits(index).for_each(|edit| self.stage_index_row(edit)),
            None => self.stage_expiry_rows(existing),
        }
    }

    fn stage_index_row(&mut self, IndexEdit { index, key, old, new, .. }: IndexEdit<'_>) {
        self.sizes(index.partitions).replace(key::hash(&key), size(old.as_ref()), size(new.as_ref()));
        self.set(key, new);
    }

    fn stage_expiry_rows(&mut self, replacement: &Replacement<'_>) {
        let Some((attribute, record)) = replacement.table.expiry() else { return };
        let [old, new] = replacement.items().map(|item| crate::expiry::expires_at(item?, attribute));
        for (seconds, row) in [(old, None), (new, Some(Slice::empty()))] {
            if old != new
                && let Some(seconds) = seconds
            {
                self.set(key::expiry_row(record.space, seconds, &replacement.key), row);
            }
        }
    }

    /// The new size of each item collection that changes, in tables with a local index.
    fn collection_sizes(
        &self,
        replacements: &[Replacement<'_>],
        edits: &[Vec<IndexEdit<'_>>],
        cause: Cause,
    ) -> Result<Vec<(Key, i64)>> {
        let mut growths = Vec::<(Key, i64)>::new();
        for (replacement, edits) in replacements.iter().zip(edits).filter(|(each, _)| each.changes()) {
            let (table, [before, after]) = (&replacement.table, replacement.items());
            let Some((space, item)) = table.record.collections.zip(after.or(before)) else { continue };
            let weight = |row| size(row).map_or(0, |bytes| bytes as i64 + ROW_OVERHEAD_BYTES);
            let local = edits.iter().filter(|edit| edit.index.definition.local);
            let rows = local.map(|edit| [edit.old.as_ref(), edit.new.as_ref()]).chain([replacement.rows()]);
            let growth: i64 = rows.map(|[old, new]| weight(new) - weight(old)).sum();
            let key = key::collection(space, &table.definition.key, item);
            match growths.iter_mut().find(|(known, _)| *known == key) {
                Some((_, sum)) => *sum += growth,
                None => growths.push((key, growth)),
            }
        }
        let limit = self.settings.partition_bytes() as i64;
        let grown = |(key, growth): (Key, i64)| {
            let held = self.get(&key)?.and_then(|row| row.first_chunk().copied()).map_or(0, i64::from_be_bytes);
            if cause == Cause::Write && growth > 0 && held + growth > limit {
                return Err(Error::Invalid(format!(
                    "the items of one partition key may hold {limit} bytes in a table with a local index"
                )));
            }
            Ok((key, held + growth))
        };
        growths.into_iter().map(grown).collect()
    }
}

/// Counts a write's traffic on the partitions that it touches.
fn charge(replacement: &Replacement<'_>, edits: &[IndexEdit<'_>], rate: f64) {
    let table = &replacement.table;
    table.partitions.charge(Access::Write, key::hash(&replacement.key), rate * write_units(replacement.size()));
    for IndexEdit { index, key, old, new, .. } in edits {
        let bytes = size(old.as_ref()).max(size(new.as_ref())).unwrap_or(0);
        table.serving(Some(*index)).charge(Access::Write, key::hash(key), write_units(bytes));
    }
}

fn size(row: Option<&Slice>) -> Option<usize> {
    row.map(|row| item::size(row))
}
