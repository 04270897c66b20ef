//! The writes that will be synced together.

use std::sync::Arc;
use std::time::SystemTime;

use fjall::Slice;
use foldhash::HashMap;
use leadkey_store::Result;

use crate::Settings;
use crate::catalog::Catalog;
use crate::disk::Disk;
use crate::format::key::{self, Key};
use crate::format::{Head, LogRecord, Sizes, SpaceId, TableRecord, micros};
use crate::partitions::Partitions;
use crate::view::View;

/// Rows staged over the last view. Each job sees what earlier ones staged, and a job that fails stages nothing.
pub struct Commit<'a> {
    pub settings: &'a Settings,
    pub view: Arc<View>,
    pub head: Head,
    /// The present. The head's time is later where the clock has stepped back.
    pub clock: u64,
    pub catalog: Arc<Catalog>,
    /// `None` deletes the row.
    rows: HashMap<Key, Option<Slice>>,
    log: Vec<Vec<u8>>,
    sizes: HashMap<SpaceId, (Arc<Partitions>, Sizes)>,
    bytes: usize,
    /// Commit the head even if no row is staged.
    pub forced: bool,
}

impl<'a> Commit<'a> {
    pub fn over(view: Arc<View>, settings: &'a Settings) -> Self {
        let clock = micros(SystemTime::now());
        let head = Head { time: view.head.time.max(clock), ..view.head };
        let catalog = view.catalog.clone();
        Self {
            settings,
            view,
            head,
            clock,
            catalog,
            rows: HashMap::default(),
            log: Vec::new(),
            sizes: HashMap::default(),
            bytes: 0,
            forced: false,
        }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        self.rows.get(key).map_or_else(|| self.view.get(key), |staged| Ok(staged.clone()))
    }

    pub fn set(&mut self, key: Key, row: Option<Slice>) {
        self.bytes += key.len() + row.as_ref().map_or(0, |row| row.len());
        self.rows.insert(key, row);
    }

    pub fn log(&mut self, record: &LogRecord<'_>) {
        let row = record.encode();
        self.bytes += row.len();
        self.log.push(row);
        self.head.next_change += 1;
    }

    pub fn sizes(&mut self, partitions: &Arc<Partitions>) -> &mut Sizes {
        &mut self.sizes.entry(partitions.space).or_insert_with(|| (partitions.clone(), partitions.sizes())).1
    }

    pub fn new_space(&mut self) -> SpaceId {
        self.head.last_space += 1;
        self.head.last_space
    }

    pub fn put_table(&mut self, record: TableRecord) -> Result<()> {
        let (key, row) = (key::system(key::TABLES, record.space), record.encode()?);
        Arc::make_mut(&mut self.catalog).put(record, self.settings)?;
        self.set(key, Some(row.into()));
        Ok(())
    }

    pub fn staged_bytes(&self) -> usize {
        self.bytes
    }

    /// Makes what is staged durable, and gives the view that shows it.
    pub fn finish(mut self, disk: &mut Disk) -> fjall::Result<View> {
        if self.rows.is_empty() && !self.forced {
            return Ok(View::of(disk, self.view.head, self.catalog));
        }
        let mut batch = disk.database.batch();
        self.head.commit += 1;
        for (key, row) in self.rows {
            disk.trees.hot_items.stamp(&key, self.head.commit);
            match row {
                Some(row) => batch.insert(&disk.trees.data, key, row),
                None => batch.remove(&disk.trees.data, key),
            }
        }
        for (number, row) in (self.view.head.next_change..).zip(self.log) {
            batch.insert(&disk.trees.log, number.to_be_bytes(), row);
        }
        for (space, (_, sizes)) in &self.sizes {
            batch.insert(&disk.trees.data, key::system(key::SIZES, *space), sizes.encode());
        }
        disk.commit(batch, &self.head)?;
        self.sizes.into_values().for_each(|(partitions, sizes)| partitions.resize(sizes));
        Ok(View::of(disk, self.head, self.catalog))
    }
}
