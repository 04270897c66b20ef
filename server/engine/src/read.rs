//! Gets, queries and scans of a view.

use std::ops::Range;

use fjall::KvPair;
use leadkey_store::capacity::read_units;
use leadkey_store::{Batch, Capacity, Error, Item, ItemKey, KeySchema, Metered, Page, Query, Result, Scan, limits};
use leadkey_store::{validate_batch, validate_key, validate_query, validate_scan};

use crate::catalog::{Catalog, Index, Table};
use crate::format::key::{self, Key};
use crate::format::{SpaceId, item};
use crate::partitions::Access;
use crate::view::View;

/// The current tables over rows that, under the simulation, may be older.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub catalog: &'a Catalog,
    pub view: &'a View,
}

impl Reader<'_> {
    pub fn get(self, target: &ItemKey, consistent: bool) -> Result<Metered<Option<Item>>> {
        let table = self.catalog.table(&target.table)?;
        validate_key(&table.definition.key, &target.key)?;
        let (value, units) = self.item(table, &target.key, if consistent { 1.0 } else { 0.5 })?;
        Ok(Metered { value, capacity: Capacity::of(&target.table, None, units, 0.0) })
    }

    pub fn batch_get(self, name: &str, keys: &[Item], consistent: bool) -> Result<Metered<Batch>> {
        validate_batch(keys.iter(), limits::BATCH_GET_KEYS)?;
        let table = self.catalog.table(name)?;
        keys.iter().try_for_each(|key| validate_key(&table.definition.key, key))?;
        let (mut batch, mut total, mut bytes) = (Batch::default(), 0.0, 0);
        for key in keys {
            if bytes + limits::ITEM_BYTES > limits::BATCH_BYTES {
                batch.unprocessed.push(key.clone());
                continue;
            }
            match self.item(table, key, if consistent { 1.0 } else { 0.5 }) {
                Ok((item, units)) => {
                    total += units;
                    bytes += item.as_ref().map_or(0, Item::size);
                    batch.items.extend(item);
                }
                // Only a batch of which nothing was read is an error.
                Err(Error::Throttled { .. }) if batch.unprocessed.len() + 1 < keys.len() => {
                    batch.unprocessed.push(key.clone())
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Metered { value: batch, capacity: Capacity::of(name, None, total, 0.0) })
    }

    pub fn transact_get(self, targets: &[ItemKey]) -> Result<Metered<Vec<Option<Item>>>> {
        validate_batch(targets.iter(), limits::TRANSACTION_ACTIONS)?;
        let (mut value, mut capacity, mut bytes) = (Vec::with_capacity(targets.len()), Capacity::default(), 0);
        for target in targets {
            let table = self.catalog.table(&target.table)?;
            validate_key(&table.definition.key, &target.key)?;
            let (item, units) = self.item(table, &target.key, 2.0)?;
            bytes += item.as_ref().map_or(0, Item::size);
            check_transaction_size(bytes)?;
            capacity.add(&target.table, None, units, 0.0);
            value.push(item);
        }
        Ok(Metered { value, capacity })
    }

    pub fn query(self, query: &Query) -> Result<Metered<Page>> {
        let table = self.catalog.table(&query.table)?;
        validate_query(&table.definition, query)?;
        let source = ReadTarget::of(table, query.index.as_deref())?;
        let prefix = key::row(source.space, source.key, &query.equal);
        let hash = key::hash(&prefix);
        table.serving(source.index).admit(Access::Read, hash, source.key, &query.equal)?;
        let bound = |end: Option<_>| {
            let mut key = prefix.clone();
            end.into_iter().for_each(|value| key::push(&mut key, value));
            key
        };
        let (from, to) = query.range.as_ref().map_or((None, None), |range| (range.from.as_ref(), range.to.as_ref()));
        let keys = source.resume(bound(from)..key::after_all(bound(to)), query.after.as_ref(), query.descending)?;
        let rows = self.view.rows(keys);
        let filled =
            if query.descending { source.fill(rows.rev(), query.limit) } else { source.fill(rows, query.limit) };
        Ok(source.bill(filled?, hash, query.consistent))
    }

    pub fn scan(self, scan: &Scan) -> Result<Metered<Page>> {
        let table = self.catalog.table(&scan.table)?;
        validate_scan(&table.definition, scan)?;
        let source = ReadTarget::of(table, scan.index.as_deref())?;
        let edge = |segment: u32| key::place(source.space, (u64::from(segment) << 32) / u64::from(scan.segments));
        let keys = source.resume(edge(scan.segment)..edge(scan.segment + 1), scan.after.as_ref(), false)?;
        let hash = key::hash(&keys.start);
        table.serving(source.index).admit(Access::Read, hash, source.key, &Item::new())?;
        Ok(source.bill(source.fill(self.view.rows(keys), scan.limit)?, hash, scan.consistent))
    }

    /// An item, and its cost at `rate` times that of a consistent read.
    fn item(self, table: &Table, key: &Item, rate: f64) -> Result<(Option<Item>, f64)> {
        let row_key = key::row(table.record.space, &table.definition.key, key);
        let hash = key::hash(&row_key);
        table.partitions.admit(Access::Read, hash, &table.definition.key, key)?;
        let found = self.view.item(row_key)?;
        let bytes = found.as_ref().map_or(0, |(item, size)| table.definition.billed_size(item, *size));
        let units = rate * read_units(bytes, true);
        table.partitions.charge(Access::Read, hash, units);
        Ok((found.map(|(item, _)| item), units))
    }
}

pub fn check_transaction_size(bytes: usize) -> Result<()> {
    if bytes > limits::TRANSACTION_BYTES {
        return Err(Error::Invalid(format!("the items of the transaction exceed {} bytes", limits::TRANSACTION_BYTES)));
    }
    Ok(())
}

/// The table or index that a page is read from.
pub struct ReadTarget<'a> {
    table: &'a Table,
    pub index: Option<Index<'a>>,
    pub space: SpaceId,
    pub key: &'a KeySchema,
}

impl<'a> ReadTarget<'a> {
    pub fn of(table: &'a Table, index: Option<&str>) -> Result<Self> {
        match index.and_then(|name| table.indexes().find(|index| index.definition.name == name)) {
            None => Ok(Self { table, index: None, space: table.record.space, key: &table.definition.key }),
            Some(index) if index.record.unbuilt_from.is_some() => {
                Err(Error::Invalid(format!("index `{}` is still being built", index.definition.name)))
            }
            Some(index) => {
                Ok(Self { table, index: Some(index), space: index.record.space, key: &index.definition.key })
            }
        }
    }

    /// What is left of `keys` past the item `after`.
    fn resume(&self, keys: Range<Key>, after: Option<&Item>, descending: bool) -> Result<Range<Key>> {
        let Some(after) = after else { return Ok(keys) };
        let mut key = key::row(self.table.record.space, &self.table.definition.key, after);
        if self.index.is_some() {
            key = key::index_row(self.space, self.key, after, &key);
        }
        if !keys.contains(&key) {
            return Err(Error::Invalid("the key to resume after is outside the query or segment".into()));
        }
        Ok(if descending { keys.start..key } else { key::next(&key)..keys.end })
    }

    /// A page and its size. As on DynamoDB, one that reaches its limit says where to resume even if nothing follows.
    fn fill(&self, rows: impl Iterator<Item = Result<KvPair>>, limit: u32) -> Result<(Page, usize)> {
        let (mut items, mut bytes, mut full) = (Vec::with_capacity(limit.min(64) as usize), 0, false);
        for row in rows {
            let (_, row) = row?;
            let size = item::size(&row);
            full = bytes + size > limits::PAGE_BYTES;
            if !full {
                bytes += size;
                items.push(item::decode(&row)?);
                full = items.len() == limit as usize;
            }
            if full {
                break;
            }
        }
        let names = self.key.names().chain(self.table.definition.key.names());
        let last = if full { items.last().map(|last| last.select(names)) } else { None };
        Ok((Page { items, last }, bytes))
    }

    fn bill(&self, (page, bytes): (Page, usize), hash: u32, consistent: bool) -> Metered<Page> {
        let bytes = page.items.iter().fold(bytes, |bytes, item| self.table.definition.billed_size(item, bytes));
        let units = read_units(bytes, consistent);
        self.table.serving(self.index).charge(Access::Read, hash, units);
        let index = self.index.map(|index| index.definition.name.as_str());
        Metered { value: page, capacity: Capacity::of(&self.table.definition.name, index, units, 0.0) }
    }
}
