//! The database as of one commit.

use std::ops::Range;
use std::sync::Arc;

use fjall::{AbstractTree, Keyspace, KvPair, Readable, Slice, Snapshot};
use leadkey_store::{Item, Result};
use lsm_tree::Guard;

use crate::Settings;
use crate::catalog::Catalog;
use crate::disk::{Disk, Trees};
use crate::error::{damage, storage_failure};
use crate::format::key::{self, Key};
use crate::format::{Head, Sizes, TableRecord, item};

/// Only the committing thread takes snapshots, between commits: one taken elsewhere can see half a batch
/// when a flush or compaction ends at the same moment.
pub struct View {
    pub head: Head,
    pub catalog: Arc<Catalog>,
    snapshot: Snapshot,
    trees: Trees,
}

impl View {
    pub fn of(disk: &Disk, head: Head, catalog: Arc<Catalog>) -> Self {
        Self { head, catalog, snapshot: disk.database.snapshot(), trees: disk.trees.clone() }
    }

    pub fn load(disk: &Disk, settings: &Settings) -> Result<Self> {
        let view = Self::of(disk, Head::default(), Arc::default());
        let head = Head::decode(&view.get(key::HEAD)?.ok_or_else(|| damage("the head row is missing"))?)?;
        let mut catalog = Catalog::default();
        for row in view.rows(key::TABLES.into()..key::after_all(key::TABLES.into())) {
            catalog.put(TableRecord::decode(&row?.1)?, settings)?;
        }
        for partitions in catalog.tables().flat_map(|table| table.all_partitions()) {
            if let Some(row) = view.get(&key::system(key::SIZES, partitions.space))? {
                partitions.resize(Sizes::decode(&row)?);
            }
        }
        let mut view = Self { head, catalog: Arc::new(catalog), ..view };
        view.head.erased_before = view.find_erased_before()?;
        Ok(view)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        self.snapshot.get(&self.trees.data, key).map_err(storage_failure)
    }

    /// The item in a table's row, and its size.
    pub fn item(&self, key: Key) -> Result<Option<(Item, usize)>> {
        let read = |key: &[u8]| self.get(key)?.map(|row| Ok((item::decode(&row)?, item::size(&row)))).transpose();
        self.trees.hot_items.get(key, self.head.commit, read)
    }

    pub fn rows(&self, keys: Range<Key>) -> impl Rows + use<> {
        self.range(&self.trees.data, keys)
    }

    /// Encoded records of the change log, as they were written.
    pub fn changes(&self, numbers: Range<u64>) -> impl Rows + use<> {
        self.range(&self.trees.log, numbers.start.to_be_bytes().into()..numbers.end.to_be_bytes().into())
    }

    pub fn trees(&self) -> &Trees {
        &self.trees
    }

    /// Holds only the files and buffers that it reads. An open snapshot would also hold every later buffer,
    /// so a backup's memory would grow with the writes made while it ran.
    fn range(&self, tree: &Keyspace, keys: Range<Key>) -> impl Rows + use<> {
        tree.tree.range(keys, self.snapshot.seqno(), None).map(|row| row.into_inner().map_err(storage_failure))
    }
}

pub trait Rows: DoubleEndedIterator<Item = Result<KvPair>> + Send {}

impl<T: DoubleEndedIterator<Item = Result<KvPair>> + Send> Rows for T {}
