//! Queries and scans: merges shards in key order, and fills a page within the call's cap.

use std::cmp::Ordering;
use std::ops::Range;

use futures_util::future::join_all;
use leadkey_cache::{CacheTag, CacheTags};
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::bind;
use leadkey_planner::guard::{Standing, inspect_listed};
use leadkey_schema::codec::wire::write_bytes;
use leadkey_schema::{List, Output};
use leadkey_store::capacity::{READ_UNIT_BYTES, read_units};
use leadkey_store::{IndexDefinition, Item, KeyAttribute, Query, TableDefinition, Text, Value};

use super::Answer;
use super::misfits::{admits, note_unreadable};
use super::moving::Moving;
use super::page_token::{PageTokens, Passed};
use super::selection::{Selected, former_ranges, ranges};
use super::stream::{Fetch, Row, Stream};
use crate::context::Context;
use crate::handle::{Handle, RangeRequest, over_cap};

/// With one more item, a page still fits the 4 MB that gRPC clients accept by default.
const PAGE_BYTES: usize = 3 << 20;
/// The most items asked of the store at once. It stops at 1 MB by itself.
const MAX_READ: f64 = 10_000.0;

pub(super) struct Listing<'a> {
    list: &'a List,
    table: &'a TableDefinition,
    index: Option<&'a IndexDefinition>,
    key_names: Vec<&'a Text>,
    sort: &'a [KeyAttribute],
    selected: Vec<Selected<'a>>,
    streams: Vec<Stream>,
    moving: Option<Box<Moving<'a>>>,
    passed: Passed,
    outputs: &'a [Output],
    /// How many more items the page takes.
    remaining: usize,
    is_resumable: bool,
    examined: usize,
    taken: usize,
    /// The mean item size of the last page read, or else what the method has seen before.
    item_bytes: usize,
}

impl<'a> Listing<'a> {
    pub fn bind(context: &'a Context, list: &'a List) -> Result<Self> {
        let (table, response) = (&context.schema().tables[list.table].definition, &context.method().response);
        let index = list.index.map(|index| &table.indexes[index]);
        let mut key_names: Vec<&Text> = table.key.names().collect();
        key_names.extend(index.iter().flat_map(|index| index.key.names()).filter(|name| !table.key.has(name)));
        let selected = list
            .selections
            .iter()
            .map(|selection| Selected::bind(context, list, selection))
            .collect::<Result<Vec<_>>>()?;
        let mut streams: Vec<Stream> = ranges(context, list, &selected)?.into_iter().map(Stream::new).collect();
        let sort = &index.map_or(&table.key, |index| &index.key).sort;
        let token =
            context.permit.given(list.page_token.as_ref()).and_then(Value::as_text).filter(|token| !token.is_empty());
        let mut moving = None;
        if !list.scan && selected.iter().any(|selected| selected.key.formerly.is_some()) {
            let mut former = Vec::from_iter(former_ranges(context, list, &selected)?.into_iter().map(Stream::new));
            if index.is_some() {
                // An index can lag behind the end of a backfill, so both forms are read in every phase.
                former.retain(|it| streams.iter().all(|present| present.fixed_keys() != it.fixed_keys()));
                streams.extend(former);
            } else {
                moving = Moving::new(&selected, &mut streams, former).map(Box::new);
            }
        }
        let tokens = PageTokens { context, list, key_names: &key_names };
        let mut passed = match (token, &mut moving) {
            (Some(token), Some(moving)) => moving.restore(&tokens, token, &mut streams)?,
            (Some(token), None) => tokens.restore(token, &mut streams)?,
            (None, _) => Passed::default(),
        };
        // Once every item has moved, the former key serves only to open the page tokens that were issued for it.
        if let Some(done) = moving.take_if(|_| selected.iter().all(|it| it.key.moving_from().is_none())) {
            streams.truncate(done.present_streams.end);
            passed.reached = done.reached();
        }
        // With no repeated field, each page is the next items that fit.
        if passed.filled.len() != response.outputs.len() || response.outputs.iter().all(|output| !output.repeated) {
            passed.filled = vec![false; response.outputs.len()];
        }
        Ok(Self {
            passed,
            sort,
            remaining: page_size(context, list)?,
            is_resumable: response.next_page_token.is_some(),
            outputs: &response.outputs,
            item_bytes: context.route().item_bytes(),
            examined: 0,
            taken: 0,
            list,
            table,
            index,
            key_names,
            selected,
            streams,
            moving,
        })
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        let sources = self.streams.iter().map(|stream| stream.range.request());
        sources.filter_map(|source| if let RangeRequest::Query(query) = source { Some(query) } else { None })
    }

    pub fn tags(&self, context: &Context) -> CacheTags {
        let queries = self.queries();
        if self.index.is_none_or(|index| index.local) {
            let attribute = self.table.partition_attribute();
            return queries.map(|query| CacheTag::partition(&query.table, attribute, &query.equal)).collect();
        }
        let tags = |table, selected: &Selected<'a>| super::index_tags(context, table, selected.entity);
        queries
            .take(1)
            .flat_map(|query| self.selected.iter().flat_map(move |selected| tags(&query.table, selected)))
            .collect()
    }

    pub async fn execute(mut self, handle: &Handle<'_>, consistent: bool, answer: &mut Answer) -> Result<()> {
        let context = handle.context;
        let consistent =
            self.list.consistent || self.moving.is_some() || (consistent && self.index.is_none_or(|index| index.local));
        self.streams.iter_mut().for_each(|stream| stream.range.set_consistent(consistent));
        let mut has_read = false;
        while self.remaining > 0 && !(self.is_resumable && answer.response.size() > PAGE_BYTES) {
            // Nothing is taken while a shard's next item is unknown, since it might come first.
            if self.streams.iter().any(Stream::is_hungry) {
                match self.refill(handle, consistent, has_read).await {
                    Ok(()) => has_read = true,
                    Err(error) if self.is_resumable && has_read && error.reason() != Reason::BadRequest => {
                        break;
                    }
                    Err(error) => return Err(error),
                }
                continue;
            }
            let Some(at) = self.next_stream(context) else { break };
            let Some(Row { mut item, outdated }) = self.streams[at].rows.pop_front() else { break };
            self.examined += 1;
            let offered =
                if self.advance_to(&item) && !outdated { self.offer(context, &mut item, answer) } else { Ok(()) };
            match offered {
                Err(error) if error.reason() == Reason::BadStoredItem && self.is_resumable && self.taken > 0 => {
                    // The items before it are a page of their own, and the next call meets it first.
                    self.streams[at].rows.push_front(Row { item, outdated });
                    break;
                }
                Err(error) if error.reason() == Reason::BadStoredItem => {
                    return Err(self.unreadable(context, at, item, error));
                }
                offered => offered?,
            }
            self.pass(at, item);
        }
        self.finish(context, answer)
    }

    /// The error for an item of stream `at` that does not fit the schema, with a token that goes on after it.
    fn unreadable(&mut self, context: &Context, at: usize, item: Item, error: Error) -> Error {
        let is_its = |selected: &&Selected<'_>| context.schema().recognize(selected.entity, &item).is_some();
        if let Some(selected) = self.selected.iter().find(is_its) {
            note_unreadable(context, selected.entity, &item, &error);
        }
        self.pass(at, item);
        if self.is_resumable { error.with_metadata("next_page_token", self.token(context)) } else { error }
    }

    fn pass(&mut self, at: usize, item: Item) {
        if let Some(moving) = &mut self.moving {
            moving.pass(at, &item);
        }
        self.streams[at].position = Some(item);
    }

    fn token(&self, context: &Context) -> String {
        let tokens = PageTokens { context, list: self.list, key_names: &self.key_names };
        match &self.moving {
            Some(moving) => moving.save(&tokens, &self.streams, &self.passed),
            None => tokens.save(&self.streams, &self.passed),
        }
    }

    /// Reads a page of every shard that has run dry. The first round always runs, so that a list always advances.
    async fn refill(&mut self, handle: &Handle<'_>, consistent: bool, has_read: bool) -> Result<()> {
        let Some(moving) = &self.moving else {
            return self.refill_group(0..self.streams.len(), handle, consistent, has_read).await;
        };
        let groups = [moving.former_streams.clone(), moving.present_streams.clone()];
        if self.streams[moving.former_streams.clone()].iter().any(Stream::is_hungry) {
            moving.restart(moving.present_streams.clone(), &mut self.streams);
        }
        for group in groups {
            if self.streams[group.clone()].iter().any(Stream::is_hungry) {
                self.refill_group(group.clone(), handle, consistent, has_read).await?;
                self.moving.iter().for_each(|moving| moving.sift(group.clone(), &mut self.streams));
            }
        }
        Ok(())
    }

    async fn refill_group(
        &mut self,
        group: Range<usize>,
        handle: &Handle<'_>,
        consistent: bool,
        has_read: bool,
    ) -> Result<()> {
        let hungry = self.streams.iter().filter(|stream| stream.is_hungry()).count() as f64;
        let (least, units_each) = (read_units(0, consistent), handle.read_units_left() / hungry);
        let mut units_per_item = least * self.item_bytes as f64 / READ_UNIT_BYTES as f64;
        if self.list.fetches {
            units_per_item += read_units(self.item_bytes, consistent);
        }
        let affordable = ((units_each / least).floor() * least / units_per_item).floor();
        if has_read && affordable < 1.0 {
            return Err(over_cap("max_read_units", "the method has no `page_token` to go on with"));
        }
        let limit = self.wanted_from_each(&self.streams[group.clone()]).min(affordable).clamp(1.0, MAX_READ) as u32;
        let partial_index = if self.list.fetches { self.index } else { None };
        let fetch = partial_index.map(|index| Fetch {
            entities: self.selected.iter().map(|selected| selected.entity).collect(),
            table_key: &self.table.key,
            index_key: &index.key,
            consistent,
        });
        let hungry = self.streams[group].iter_mut().filter(|stream| stream.is_hungry());
        let means = join_all(hungry.map(|stream| stream.refill(handle, limit, fetch.as_ref()))).await;
        if let Some(mean) = means.into_iter().try_fold(None, |largest, mean| mean.map(|mean| largest.max(mean)))? {
            self.item_bytes = mean.max(1);
            handle.context.route().learn_item_bytes(mean);
        }
        Ok(())
    }

    /// Enough to fill the page, going by how many items have been passed over so far.
    fn wanted_from_each(&self, streams: &[Stream]) -> f64 {
        let remaining =
            if self.outputs.iter().any(|output| output.repeated) { self.remaining } else { self.outputs.len().max(1) };
        // Read one extra item to learn whether the list ends here, which spares the caller an empty last page.
        let wanted = remaining as f64 * (self.examined + 1) as f64 / (self.taken + 1) as f64
            + f64::from(u8::from(self.is_resumable));
        List::share_of(wanted, streams.iter().filter(|stream| !stream.is_finished()).count())
    }

    fn next_stream(&mut self, context: &Context) -> Option<usize> {
        if let Some(moving) = &self.moving {
            return moving.next_stream(context, &self.selected, &mut self.streams, self.list.descending);
        }
        let heads = self.streams.iter().enumerate().filter_map(|(at, stream)| Some((at, &stream.rows.front()?.item)));
        heads.min_by(|a, b| self.compare(a.1, b.1)).map(|(at, _)| at)
    }

    /// False for an item that was written, since an earlier page, at a place that the list has passed.
    fn advance_to(&mut self, item: &Item) -> bool {
        if self.moving.is_some() {
            return true;
        }
        let is_ahead = self.passed.reached.as_ref().is_none_or(|reached| self.compare(item, reached).is_ge());
        if is_ahead && self.streams.len() > 1 {
            self.passed.reached = Some(item.select(self.sort.iter().map(|key| &key.name)));
        }
        is_ahead
    }

    fn compare(&self, a: &Item, b: &Item) -> Ordering {
        let mut orders = self.sort.iter().filter_map(|key| a.get(&key.name)?.order(b.get(&key.name)?));
        let order = orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
        if self.list.descending { order.reverse() } else { order }
    }

    /// Adds the item to the page, if it is wanted and has a place.
    fn offer(&mut self, context: &Context, item: &mut Item, answer: &mut Answer) -> Result<()> {
        for selected in &self.selected {
            match inspect_listed(&context.invocation(), selected.entity, item)? {
                Standing::OtherEntity => continue,
                standing if !admits(context, selected.entity, standing, item) || !selected.wants(context, item)? => {
                    return Ok(());
                }
                _ => {}
            }
            let place = self
                .outputs
                .iter()
                .zip(&mut self.passed.filled)
                .find(|(output, filled)| output.entity == selected.entity.id && !**filled);
            let Some((output, filled)) = place else { return Ok(()) };
            let length = answer.response.encoded.len();
            answer.response.push(context, output, item).inspect_err(|_| answer.response.encoded.truncate(length))?;
            *filled = !output.repeated;
            answer.depends_on(context, selected.entity, item);
            self.taken += 1;
            self.remaining = if self.passed.filled.contains(&false) { self.remaining - 1 } else { 0 };
            return answer.response.check_size();
        }
        context.route().admits(Standing::OtherEntity);
        Ok(())
    }

    fn finish(&self, context: &Context, answer: &mut Answer) -> Result<()> {
        if let Some(output) = self.outputs.iter().find(|output| output.number.is_none() && self.taken == 0) {
            return Err(bind::not_found(&context.schema()[output.entity]));
        }
        if let Some(number) = context.method().response.next_page_token
            && !self.streams.iter().all(Stream::is_finished)
        {
            write_bytes(number, self.token(context).as_bytes(), &mut answer.response.encoded);
        }
        Ok(())
    }
}

fn page_size(context: &Context, list: &List) -> Result<usize> {
    let limit = list.largest_page();
    Ok(context.permit.count(list.page_size.as_ref())?.unwrap_or(limit).min(limit) as usize)
}
