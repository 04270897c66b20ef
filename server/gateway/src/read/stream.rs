//! One shard's items, read a page at a time.

use std::cmp::Ordering;
use std::collections::VecDeque;

use leadkey_error::Result;
use leadkey_planner::guard::{Address, Standing, listed_owner};
use leadkey_schema::{Entity, Recognized};
use leadkey_store::{Item, ItemKey, KeySchema, Query, Text, Value};

use crate::handle::{Handle, Range, RangeRequest};

pub(super) struct Stream {
    pub range: Range,
    /// Read, and not yet taken.
    pub rows: VecDeque<Row>,
    /// The last item taken, or at least its keys.
    pub position: Option<Item>,
    /// Where the next page starts, once there has been one.
    next: Option<Item>,
    pub exhausted: bool,
}

pub(super) struct Row {
    pub item: Item,
    /// It is only passed: the table no longer has it as the index does, or the streams of another form of its key have it.
    pub outdated: bool,
}

impl Stream {
    pub fn new(range: Range) -> Self {
        Self { range, rows: VecDeque::new(), position: None, next: None, exhausted: false }
    }

    /// The key attributes that all its items share.
    pub fn fixed_keys(&self) -> Option<&Item> {
        if let RangeRequest::Query(query) = self.range.request() { Some(&query.equal) } else { None }
    }

    /// Forgets all that it has read.
    pub fn rewind(&mut self) {
        self.rows.clear();
        (self.position, self.next, self.exhausted) = (None, None, false);
    }

    /// A range that moves with `$now` may have left the key behind, which DynamoDB would refuse.
    pub fn start_after(&mut self, key: Item) {
        match place_in_range(self, &key) {
            Ordering::Less => {}
            Ordering::Equal if self.fixed_keys() != Some(&key) => self.position = Some(key),
            Ordering::Equal | Ordering::Greater => self.exhausted = true,
        }
    }

    pub fn is_hungry(&self) -> bool {
        self.rows.is_empty() && !self.exhausted
    }

    pub fn is_finished(&self) -> bool {
        self.rows.is_empty() && self.exhausted
    }

    /// Reads the next page, and gives the mean size of its items.
    pub async fn refill(
        &mut self,
        handle: &Handle<'_>,
        limit: u32,
        fetch: Option<&Fetch<'_>>,
    ) -> Result<Option<usize>> {
        self.position = self.next.take().or(self.position.take());
        self.range.resume(self.position.clone(), limit);
        let page = handle.page(&self.range).await?;
        let mut rows: Vec<Row> = page.items.into_iter().map(|item| Row { item, outdated: false }).collect();
        if let Some(fetch) = fetch {
            fetch.complete(handle, self.range.table(), &mut rows).await?;
        }
        let mean = rows.iter().map(|row| row.item.size()).sum::<usize>().checked_div(rows.len());
        // A query that fixes the whole key has one item at most, and DynamoDB refuses to resume it.
        let next = page.last.filter(|last| self.fixed_keys() != Some(last));
        (self.exhausted, self.next, self.rows) = (next.is_none(), next, rows.into());
        if self.rows.is_empty() {
            self.position = self.next.clone();
        }
        Ok(mean)
    }
}

/// Whether a key is before, within or past the stream's range, in the order of reading.
fn place_in_range(stream: &Stream, key: &Item) -> Ordering {
    let RangeRequest::Query(Query { range: Some(range), descending, .. }) = stream.range.request() else {
        return Ordering::Equal;
    };
    let versus = |end: &Option<Value>| key.get(&range.attribute)?.order(end.as_ref()?);
    let below = versus(&range.from).filter(|order| order.is_lt());
    let place = below.or(versus(&range.to).filter(|order| order.is_gt())).unwrap_or(Ordering::Equal);
    if *descending { place.reverse() } else { place }
}

/// How to replace the partial items of an index with the table's.
pub(super) struct Fetch<'a> {
    pub entities: Vec<&'a Entity>,
    pub table_key: &'a KeySchema,
    pub index_key: &'a KeySchema,
    pub consistent: bool,
}

impl Fetch<'_> {
    /// `table` is the deployed one that gave the rows.
    pub async fn complete(&self, handle: &Handle<'_>, table: &Text, rows: &mut [Row]) -> Result<()> {
        let context = handle.context;
        let mut wanted = Vec::new();
        for (at, row) in rows.iter_mut().enumerate() {
            row.outdated = true;
            // The index may lack the markers, so any entity whose key fits is worth the read.
            let mut fitting = self.entities.iter().filter_map(|it| Some((it, it.match_key(&row.item)?))).peekable();
            let fits_any = fitting.peek().is_some();
            let may_be_ours = |(entity, key): &(&&Entity, Recognized)| {
                listed_owner(&context.invocation(), entity).is_none_or(|owner| key.may_belong_to(owner))
            };
            if let Some((entity, _)) = fitting.find(may_be_ours) {
                let key = ItemKey { table: table.clone(), key: self.table_key.of(&row.item) };
                wanted.push((at, Address::listed(&context.invocation(), entity, key)?));
            } else if fits_any {
                context.route().admits(Standing::OtherTenant);
            }
        }
        let items =
            handle.get_many(&Vec::from_iter(wanted.iter().map(|(_, address)| address)), self.consistent, false).await?;
        for ((at, _), item) in wanted.iter().zip(items) {
            let row = &mut rows[*at];
            if let Some(item) =
                item.filter(|item| self.index_key.names().all(|name| item.get(name) == row.item.get(name)))
            {
                *row = Row { item, outdated: false };
            }
        }
        Ok(())
    }
}
