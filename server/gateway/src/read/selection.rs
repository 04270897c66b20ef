//! What a list takes of each entity, and the key ranges that hold it.

use leadkey_error::{Error, Reason, Result};
use leadkey_planner::bind;
use leadkey_schema::expr::{Expr, Predicate, Unset};
use leadkey_schema::template::{Bounds, Interval, Slot};
use leadkey_schema::{Entity, Key, List, Selection, Spelling};
use leadkey_store::{Item, Query, Scan, SortRange, Value};

use super::misfits::note_if_stale;
use crate::context::Context;
use crate::handle::Range;

const MAX_SEGMENTS: i128 = 1_000_000;

/// A selection with the request's values in place.
#[derive(Clone)]
pub(super) struct Selected<'a> {
    pub entity: &'a Entity,
    pub key: &'a Key,
    /// The record of the partition's fields.
    partition: Item,
    /// It reads every partition.
    is_scan: bool,
    sort: Predicate,
    filter: Predicate,
}

impl<'a> Selected<'a> {
    pub fn bind(context: &'a Context, list: &List, selection: &Selection) -> Result<Self> {
        let (entity, bindings) = (&context.schema()[selection.entity], context.permit.bindings());
        Ok(Self {
            entity,
            key: entity.key_in(list.index).unwrap_or(&entity.key),
            partition: bind::record(entity, &selection.partition, &bindings)?,
            is_scan: list.scan,
            sort: selection.sort.bind(&bindings, Unset::IsDropped)?.rounded_as_keys(),
            filter: context.invocation().filter(&selection.filter, &bindings)?,
        })
    }

    /// A key range holds more than was asked for, and a direct writer may have left an item in an index.
    pub fn wants(&self, context: &Context, record: &Item) -> Result<bool> {
        let holds = |predicate: &Predicate| predicate.holds(&context.permit.bindings(), record);
        let is_here = self.is_scan || self.key.is_in_partition(self.entity, record, &self.partition);
        if is_here && holds(&self.sort)? && holds(&self.key.when)? {
            return Ok(holds(&self.filter)?);
        }
        note_if_stale(context, self.entity, self.key, record);
        Ok(false)
    }

    /// Each way in which the key may be spelt, with the partition's record. Leadkey's own comes first.
    fn spellings(&self) -> Vec<Spelling<'_>> {
        let mut given = Vec::from_iter(self.partition.iter().map(|(_, value)| value));
        self.sort.leaves(&mut |leaf| given.extend(if let Expr::Constant(value) = leaf { Some(value) } else { None }));
        let keys = [self.key].into_iter().chain(self.key.sigma_spellings(given.into_iter()));
        let own = keys.map(|key| Spelling { key, record: self.partition.clone() });
        own.chain(self.key.fraction_spellings(self.entity, &self.partition)).collect()
    }

    fn fixes_a_time(&self) -> bool {
        let mut times = self.key.slots().filter(|slot| slot.scalar.rounds()).filter_map(|slot| slot.field);
        times.any(|field| self.sort.bounds(field).equal.is_some())
    }

    /// One interval for each leading sort attribute: points, and then perhaps a range.
    fn intervals(&self, key: &Key) -> Result<Vec<Interval>> {
        let mut known = Vec::new();
        if !self.partition.is_empty() {
            for (at, field) in self.entity.fields.iter().enumerate() {
                if let Some(stored) = self.partition.get(&field.attribute) {
                    known.push((at, field.ty.load(stored)?));
                }
            }
        }
        let bounds_of = |slot: &Slot| match known.iter().find(|(field, _)| Some(*field) == slot.field) {
            Some((_, value)) => Bounds { equal: Some(value), ..Bounds::default() },
            None => slot.field.map(|field| self.sort.bounds(field)).unwrap_or_default(),
        };
        let mut intervals: Vec<Interval> = Vec::new();
        for template in &key.sort {
            if intervals.last().is_none_or(|last| last.as_point().is_some()) {
                intervals.push(template.interval(bounds_of)?);
            }
        }
        Ok(intervals)
    }

    /// The shards that can hold what is asked for: one where the request decides it, else all.
    fn shards(&self, key: &Key) -> Result<Vec<Option<u32>>> {
        let Some(shards) = &key.shards else { return Ok(vec![None]) };
        let mut known = self.partition.clone();
        if let Some(by) = shards.by
            && let Some(value) = self.sort.bounds(by).equal
            && let Some(stored) = self.entity.fields[by].ty.store(value.clone())?
        {
            known.insert(self.entity.fields[by].attribute.clone(), stored);
        }
        let is_decided = shards.by.is_none_or(|by| known.get(&self.entity.fields[by].attribute).is_some());
        Ok(match key.shard(self.entity, &known) {
            Some(shard) if is_decided => vec![Some(shard)],
            _ => shards.all().map(Some).collect(),
        })
    }
}

/// A range for each shard and each spelling of the partition, or none where no key can match.
pub(super) fn ranges(context: &Context, list: &List, selected: &[Selected<'_>]) -> Result<Vec<Range>> {
    let Some(first) = selected.first() else { return Ok(Vec::new()) };
    let definition = context.schema().table_of(first.entity);
    let mut named = selected
        .iter()
        .map(|it| bind::named_tenant(&context.invocation(), it.entity, &it.partition, &[&it.sort, &it.filter]));
    let table = context.listed_table(first.entity.table, named.find_map(Result::transpose).transpose()?.as_deref())?;
    let index = list.index.map(|index| definition.indexes[index].name.clone());
    if list.scan {
        let (segment, segments) = segment(context, list)?;
        let scan = Scan { table, index, segment, segments, consistent: list.consistent, limit: 1, after: None };
        return Ok(vec![Range::scan(context, &Vec::from_iter(selected.iter().map(|one| one.entity)), scan)?]);
    }
    let (spellings, mut each, mut shards) =
        (Vec::from_iter(selected.iter().map(Selected::spellings)), Vec::new(), Vec::new());
    for (selected, spellings) in selected.iter().zip(&spellings) {
        each.push(selected.intervals(selected.key)?);
        // Another spelling may be unable to hold the time that is asked for.
        let others = spellings[1..]
            .iter()
            .map(|spelling| spelling.key)
            .chain(selected.key.range_spellings().iter().filter(|_| selected.fixes_a_time()));
        each.extend(others.flat_map(|key| selected.intervals(key)));
        for spelling in spellings {
            shards.extend(selected.shards(spelling.key)?);
        }
    }
    each.retain(|intervals| !intervals.iter().any(Interval::is_empty));
    let Some(intervals) = each.into_iter().reduce(hull) else { return Ok(Vec::new()) };
    let (mut points, mut range) = (Vec::new(), None);
    for (template, interval) in first.key.sort.iter().zip(intervals) {
        let attribute = template.attribute.clone();
        match interval.as_point() {
            Some(key) => points.push((attribute, key.clone())),
            None if interval == Interval::default() => {}
            None => range = Some(SortRange { attribute, from: interval.from, to: interval.to }),
        }
    }
    shards.sort_unstable();
    shards.dedup();
    let mut partitions = Vec::new();
    for (at, Spelling { key, record }) in spellings[0].iter().enumerate() {
        for shard in &shards {
            let partition = key.render_partition(first.entity, record, *shard)?;
            if at == 0 || !partitions.contains(&partition) {
                partitions.push(partition);
            }
        }
    }
    let query = |partition: Item| {
        let equal = partition.into_iter().chain(points.iter().cloned()).collect();
        let (table, index, range) = (table.clone(), index.clone(), range.clone());
        let query = Query {
            table,
            index,
            equal,
            range,
            descending: list.descending,
            consistent: list.consistent,
            limit: 1,
            after: None,
        };
        Range::query(context, first.entity, &first.partition, query)
    };
    partitions.into_iter().map(query).collect()
}

/// The same by the earlier form of the key, if it has one. Values that make no key of that form have no items there.
pub(super) fn former_ranges(context: &Context, list: &List, selected: &[Selected<'_>]) -> Result<Vec<Range>> {
    let former =
        Vec::from_iter(selected.iter().filter_map(|it| Some(Selected { key: it.key.former()?, ..it.clone() })));
    match ranges(context, list, &former) {
        Err(error) if error.reason() == Reason::BadRequest => Ok(Vec::new()),
        ranges => ranges,
    }
}

/// The points that both share, then one range that holds both.
fn hull(a: Vec<Interval>, b: Vec<Interval>) -> Vec<Interval> {
    let mut joined: Vec<Interval> = a.into_iter().zip(b).map(|(a, b)| a.hull(b)).collect();
    joined.truncate(joined.iter().take_while(|interval| interval.as_point().is_some()).count() + 1);
    joined
}

fn segment(context: &Context, list: &List) -> Result<(u32, u32)> {
    let Some((segment, total)) = &list.segments else { return Ok((0, 1)) };
    let whole =
        |place| context.permit.given(Some(place)).and_then(Value::as_number).and_then(|number| number.to_i128());
    match (whole(segment).unwrap_or(0), whole(total).unwrap_or(1)) {
        (_, total) if !(1..=MAX_SEGMENTS).contains(&total) => {
            Err(Error::bad_request("total_segments", format_args!("must be from 1 to {MAX_SEGMENTS}")))
        }
        (segment, total) if !(0..total).contains(&segment) => {
            Err(Error::bad_request("segment", "must be from 0 to one below `total_segments`"))
        }
        (segment, total) => Ok((segment as u32, total as u32)),
    }
}
