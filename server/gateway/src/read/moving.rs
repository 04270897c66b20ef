//! A query of a table key that is moving. It has streams for both forms, and one place in the order that they share.
//!
//! Items move only from the former partitions to the present ones. So none is missed, if a stretch of the present ones
//! is always read after the same stretch of the former: whenever those are read further, the present ones are read
//! again from the list's place. An item that both reads meet is at the same place in both, and is taken once.

use std::cmp::Ordering;
use std::ops::Range;

use leadkey_error::Result;
use leadkey_planner::guard::{Standing, inspect_listed};
use leadkey_schema::{Entity, Key};
use leadkey_store::{Item, Value};

use super::page_token::{PageTokens, Passed};
use super::selection::Selected;
use super::stream::{Row, Stream};
use crate::context::Context;

pub(super) struct Moving<'a> {
    /// Every entity of the list has the partitions of this one, and only a list of one can have two sort templates.
    entity: &'a Entity,
    former: &'a Key,
    /// Among the list's streams.
    pub present_streams: Range<usize>,
    pub former_streams: Range<usize>,
    /// A live sidecar may know only the former key, and takes only page tokens for that.
    is_waiting: bool,
    /// Whether the two sort templates start with different text, which is then no part of a place.
    has_two_prefixes: bool,
    /// The last sort key that the list has passed.
    place: Option<Value>,
}

impl<'a> Moving<'a> {
    /// Adds the `former` streams to those of the present key. `None` where the key has no earlier form.
    pub fn new(selected: &[Selected<'a>], streams: &mut Vec<Stream>, former: Vec<Stream>) -> Option<Self> {
        let (entity, present) = (selected.first()?.entity, streams.len());
        let is_waiting = selected.iter().any(|it| it.key.written().is_former);
        let former_streams = present..present + former.len();
        let key = entity.key.former()?;
        let has_two_prefixes = key.sort.iter().map(|it| &it.prefix).ne(entity.key.sort.iter().map(|it| &it.prefix));
        streams.extend(former);
        Some(Self {
            entity,
            former: key,
            present_streams: 0..present,
            former_streams,
            is_waiting,
            has_two_prefixes,
            place: None,
        })
    }

    fn form(&self, stream: usize) -> &'a Key {
        if self.former_streams.contains(&stream) { self.former } else { &self.entity.key }
    }

    /// Takes the place from a token for either form, whichever schema issued it.
    pub fn restore(&mut self, tokens: &PageTokens<'_>, token: &str, streams: &mut [Stream]) -> Result<Passed> {
        let open = |group: &Range<usize>, form: &'a Key| -> Result<_> {
            let (positions, mut passed) = tokens.open(token, &streams[group.clone()])?;
            let is_finished = positions.iter().all(Option::is_none);
            let reached = match &positions[..] {
                [Some(only)] => form
                    .sort
                    .first()
                    .zip(only.first())
                    .map(|(sort, key)| Item::from_iter([(sort.attribute.clone(), key.clone())])),
                _ => passed.reached.take(),
            };
            let place = reached.and_then(|reached| self.place_of(form, &reached));
            // A token opens as both where only the sort keys differ. If it does not say which it is, the longer leading
            // text claims it, as it would an item.
            let fit = (
                passed.is_former == Some(form.is_former),
                place.is_some(),
                form.sort.first().map(|it| it.prefix.len()),
            );
            Ok((fit, place, is_finished, passed.filled))
        };
        let (_, place, is_finished, filled) =
            match (open(&self.present_streams, &self.entity.key), open(&self.former_streams, self.former)) {
                (Ok(present), Ok(former)) if former.0 > present.0 => former,
                (present, former) => present.or(former)?,
            };
        self.place = place;
        self.restart(0..streams.len(), streams);
        streams.iter_mut().for_each(|stream| stream.exhausted |= is_finished);
        Ok(Passed { filled, ..Passed::default() })
    }

    /// A token as a schema with only the written form would issue it.
    pub fn save(&self, tokens: &PageTokens<'_>, streams: &[Stream], passed: &Passed) -> String {
        let is_former = self.present_streams.is_empty() || (self.is_waiting && !self.former_streams.is_empty());
        let group = if is_former { &self.former_streams } else { &self.present_streams };
        let mut restarted = Vec::from_iter(streams.iter().map(|stream| Stream::new(stream.range.clone())));
        self.restart(group.clone(), &mut restarted);
        let reached = self.sort_key(self.form(group.start));
        let passed = Passed { reached, filled: passed.filled.clone(), is_former: Some(is_former) };
        tokens.save(&restarted[group.clone()], &passed)
    }

    /// The list's place in the present form.
    pub fn reached(&self) -> Option<Item> {
        self.sort_key(&self.entity.key)
    }

    /// Has these streams read again from the list's place.
    pub fn restart(&self, group: Range<usize>, streams: &mut [Stream]) {
        for at in group {
            let stream = &mut streams[at];
            stream.rewind();
            if let Some(sort_key) = self.sort_key(self.form(at)) {
                stream.start_after(stream.fixed_keys().cloned().into_iter().flatten().chain(sort_key).collect());
            }
        }
    }

    /// The list's place, as one form spells it.
    fn sort_key(&self, form: &Key) -> Option<Item> {
        let place = self.place.as_ref()?;
        let spelt = form.sort.iter().map(|sort| match place {
            Value::S(rest) if self.has_two_prefixes => (sort.attribute.clone(), Value::S(sort.prefix.clone() + rest)),
            place => (sort.attribute.clone(), place.clone()),
        });
        Some(spelt.collect())
    }

    /// For streams that have just been read. Where the two forms share a partition, each one's range can hold the
    /// other's items, at places that are not theirs.
    pub fn sift(&self, group: Range<usize>, streams: &mut [Stream]) {
        if !self.has_two_prefixes {
            return;
        }
        for at in group {
            let (form, rows) = (self.form(at), &mut streams[at].rows);
            rows.retain(|row| form.place_in_order(&row.item).is_some());
            for row in rows {
                let fits = self.entity.match_key(&row.item).map(|recognized| recognized.form(self.entity));
                row.outdated = fits.is_some_and(|fits| fits.is_former != form.is_former);
            }
        }
    }

    /// The stream whose next item comes first. Others at the same place are dropped: they are that item again, or, in a
    /// former partition that has no tenant, somebody else's.
    pub fn next_stream(
        &self,
        context: &Context,
        selected: &[Selected<'_>],
        streams: &mut [Stream],
        descending: bool,
    ) -> Option<usize> {
        let place =
            |(at, stream): (usize, &Stream)| Some((at, self.place_of(self.form(at), &stream.rows.front()?.item)?));
        let heads = Vec::from_iter(streams.iter().enumerate().filter_map(place));
        let order = |a: &Value, b: &Value| if descending { b.order(a) } else { a.order(b) }.unwrap_or(Ordering::Equal);
        let (first, least) = heads.iter().min_by(|a, b| order(&a.1, &b.1))?;
        let tied = Vec::from_iter(heads.iter().filter(|(_, place)| place == least).map(|(at, _)| *at));
        if tied.len() == 1 {
            return Some(*first);
        }
        let is_ours = |row: &Row| {
            let inspect = |it: &Selected<'_>| inspect_listed(&context.invocation(), it.entity, &mut row.item.clone());
            !row.outdated && selected.iter().any(|it| matches!(inspect(it), Err(_) | Ok(Standing::Live)))
        };
        let kept = tied.iter().copied().find(|at| streams[*at].rows.front().is_some_and(is_ours)).unwrap_or(*first);
        tied.into_iter().filter(|at| *at != kept).for_each(|at| drop(streams[at].rows.pop_front()));
        Some(kept)
    }

    pub fn pass(&mut self, stream: usize, item: &Item) {
        self.place = self.place_of(self.form(stream), item);
    }

    fn place_of(&self, form: &Key, item: &Item) -> Option<Value> {
        match &form.sort[..] {
            [sort] if !self.has_two_prefixes => item.get(&sort.attribute).cloned(),
            _ => form.place_in_order(item),
        }
    }
}
