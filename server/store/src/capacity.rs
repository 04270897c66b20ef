//! Capacity units, as DynamoDB bills them.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{IndexDefinition, Item, TableDefinition, Text, Value};

pub const READ_UNIT_BYTES: usize = 4096;
pub const WRITE_UNIT_BYTES: usize = 1024;
/// Vector search is billed in bytes. This many cost about as much as one read unit.
pub const SEARCH_UNIT_BYTES: usize = 64 * 1024;

pub fn read_units(bytes: usize, consistent: bool) -> f64 {
    bytes.div_ceil(READ_UNIT_BYTES).max(1) as f64 * if consistent { 1.0 } else { 0.5 }
}

pub fn write_units(bytes: usize) -> f64 {
    bytes.div_ceil(WRITE_UNIT_BYTES).max(1) as f64
}

/// Rounded up to half a unit, the least that any read costs.
pub fn search_units(bytes: u64) -> f64 {
    bytes.div_ceil(SEARCH_UNIT_BYTES as u64 / 2).max(1) as f64 / 2.0
}

/// What one write costs on the table and its indexes. A condition check has `before` as its `after`.
pub fn of_write(table: &TableDefinition, before: Option<&Item>, after: Option<&Item>, transactional: bool) -> Capacity {
    let size = |item: Option<&Item>| item.map_or(0, |item| table.billed_size(item, item.size()));
    let larger = size(before).max(size(after));
    let mut capacity =
        Capacity::of(&table.name, None, 0.0, write_units(larger) * if transactional { 2.0 } else { 1.0 });
    for index in &table.indexes {
        let units = index_write_units(table, index, before, after);
        if units > 0.0 {
            capacity.add(&table.name, Some(&index.name), 0.0, units);
        }
    }
    capacity
}

/// Writes whose conditions failed are billed by their items' sizes, and DynamoDB reports nothing of it. `failures` is as
/// in [`crate::Error::ConditionFailed`].
pub fn of_failure(writes: &[crate::Write], failures: &[(usize, Option<Item>)], transactional: bool) -> Capacity {
    let (mut capacity, factor) = (Capacity::default(), if transactional { 2.0 } else { 1.0 });
    for (at, write) in writes.iter().enumerate() {
        let stored = failures.iter().find(|(failed, _)| *failed == at).and_then(|(_, item)| item.as_ref());
        let given = if let crate::Change::Put(item) = &write.change { item.size() } else { 0 };
        capacity.add(&write.target.table, None, 0.0, factor * write_units(given.max(stored.map_or(0, Item::size))));
    }
    capacity
}

/// An index is billed on its projected entry, and a transaction does not double that. Bytes written to a vector
/// index count as units too, as a kilobyte costs about the same either way.
fn index_write_units(
    table: &TableDefinition,
    index: &IndexDefinition,
    before: Option<&Item>,
    after: Option<&Item>,
) -> f64 {
    let vector = index.vector.as_ref();
    let is_vector = |name: &Text| vector.is_some_and(|vector| vector.attribute == name);
    let entry = |item| Item::iter(item).filter(move |(name, _)| table.projects(index, name) || is_vector(name));
    let size = |(name, value): (&Text, &Value)| match vector {
        Some(vector) if is_vector(name) => name.len() + vector.bytes(),
        _ => name.len() + value.size(),
    };
    let units = |item| write_units(entry(item).map(size).sum());
    match (before.filter(|item| index.holds(item)), after.filter(|item| index.holds(item))) {
        (None, None) => 0.0,
        (Some(only), None) | (None, Some(only)) => units(only),
        (Some(old), Some(new)) if vector.is_none() && index.key.names().any(|name| old.get(name) != new.get(name)) => {
            units(old) + units(new)
        }
        (Some(old), Some(new)) if entry(old).eq(entry(new)) => 0.0,
        (Some(old), Some(new)) => units(old).max(units(new)),
    }
}

/// An answer and what it cost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metered<T> {
    pub value: T,
    pub capacity: Capacity,
}

/// Units used, with one charge for each table and index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity(#[serde(with = "crate::json::small_list")] SmallVec<[Charge; 2]>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub table: Text,
    /// `None` is the table itself, without its indexes.
    pub index: Option<Text>,
    pub read_units: f64,
    pub write_units: f64,
}

impl Capacity {
    pub fn of(table: &str, index: Option<&str>, read_units: f64, write_units: f64) -> Self {
        let mut capacity = Self::default();
        capacity.add(table, index, read_units, write_units);
        capacity
    }

    pub fn add(&mut self, table: &str, index: Option<&str>, read_units: f64, write_units: f64) {
        match self.0.iter_mut().find(|charge| charge.table == table && charge.index.as_deref() == index) {
            Some(charge) => {
                charge.read_units += read_units;
                charge.write_units += write_units;
            }
            None => self.0.push(Charge { table: table.into(), index: index.map(Text::from), read_units, write_units }),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for charge in other.charges() {
            self.add(&charge.table, charge.index.as_deref(), charge.read_units, charge.write_units);
        }
    }

    pub fn charges(&self) -> &[Charge] {
        &self.0
    }

    pub fn read_units(&self) -> f64 {
        self.0.iter().fold(0.0, |sum, charge| sum + charge.read_units)
    }

    pub fn write_units(&self) -> f64 {
        self.0.iter().fold(0.0, |sum, charge| sum + charge.write_units)
    }
}
