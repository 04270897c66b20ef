//! A consistent scan of some tables, one after another, that can be saved between any two rounds.

use std::num::NonZeroU32;

use futures_util::future::try_join_all;
use leadkey_store::capacity::{READ_UNIT_BYTES, read_units};
use leadkey_store::limits::PAGE_BYTES;
use leadkey_store::{Item, Page, Scan, Text};
use serde::{Deserialize, Serialize};

use super::Job;
use crate::{Error, Result};

/// Bounds memory where items are small.
const PAGE_ITEMS: u32 = 1000;
/// Pages start small and grow by this much, since only what has been read shows how large the items are.
const GROWTH: u32 = 8;

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    tables: Vec<Text>,
    table: usize,
    /// Of each segment of that table.
    places: Vec<Place>,
    /// Over all tables.
    pub scanned: u64,
    /// The item limit of the last round's pages, and the mean size of their items.
    #[serde(skip)]
    last_pages: Option<(u32, usize)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Place {
    After(Option<Item>),
    End,
}

/// A page from each segment of a table.
pub struct Round {
    /// Among the sweep's tables.
    pub table: usize,
    pub pages: Vec<Vec<Item>>,
    pub ends_table: bool,
}

impl Round {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.pages.iter().flatten()
    }
}

impl Sweep {
    pub fn new(tables: Vec<Text>, segments: NonZeroU32) -> Self {
        let places = vec![Place::After(None); segments.get() as usize];
        Self { tables, table: 0, places, scanned: 0, last_pages: None }
    }

    /// `doing` is for reports and errors, such as "auditing".
    pub async fn next(&mut self, job: &Job<'_>, doing: &str) -> Result<Option<Round>> {
        self.next_up_to(job, doing, PAGE_ITEMS).await
    }

    /// With at most this many items from each segment.
    pub async fn next_up_to(&mut self, job: &Job<'_>, doing: &str, most: u32) -> Result<Option<Round>> {
        let Some(table) = self.tables.get(self.table) else { return Ok(None) };
        let failed = |cause| Error::Store { action: format!("scan table `{table}`"), cause };
        let (limit, units) = self.page_size(job.read_rate(table).await.map_err(failed)?, most.min(PAGE_ITEMS));
        let segments = self.places.len() as u32;
        let read = async |(segment, place): (u32, &Place)| match place.clone() {
            Place::After(after) => {
                let scan =
                    Scan { table: table.clone(), index: None, segment, segments, consistent: true, limit, after };
                job.scan(&scan, units).await
            }
            Place::End => Ok(Page::default()),
        };
        let pages = try_join_all((0..).zip(&self.places).map(read)).await.map_err(failed)?;
        let place = |last: Option<Item>| if last.is_some() { Place::After(last) } else { Place::End };
        let (pages, places): (Vec<_>, Vec<_>) = pages.into_iter().map(|page| (page.items, place(page.last))).unzip();
        let round = Round { table: self.table, pages, ends_table: places.iter().all(|place| *place == Place::End) };

        let (count, bytes) = round.items().fold((0, 0), |(count, bytes), item| (count + 1, bytes + item.size()));
        self.scanned += count as u64;
        job.advance(|progress| (progress.doing, progress.items) = (format!("{doing} `{table}`"), self.scanned));
        (self.places, self.last_pages) = (places, Some((limit, bytes / count.max(1))));
        if round.ends_table {
            self.places.fill(Place::After(None));
            (self.table, self.last_pages) = (self.table + 1, None);
        }
        Ok(Some(round))
    }

    /// The item limit that keeps a round within a second's units, and what such a page should cost.
    fn page_size(&self, units_per_second: f64, most: u32) -> (u32, f64) {
        let bytes = units_per_second * READ_UNIT_BYTES as f64 / self.places.len() as f64;
        let (limit, item_bytes) = match self.last_pages {
            None if bytes >= PAGE_BYTES as f64 => (most, 0),
            None => (1, 0),
            Some((limit, item_bytes)) => {
                let affordable = (bytes / item_bytes.max(1) as f64) as u32;
                (affordable.clamp(1, most.min(limit * GROWTH)), item_bytes)
            }
        };
        (limit, read_units(PAGE_BYTES.min(limit as usize * item_bytes), true))
    }
}
