//! Searches: the items of one partition of a vector index that are closest to the request's vector.

use leadkey_cache::CacheTags;
use leadkey_error::{Error, Result};
use leadkey_planner::bind;
use leadkey_planner::guard::inspect_listed;
use leadkey_schema::expr::Predicate;
use leadkey_schema::{Entity, Key, Search};
use leadkey_store::{IndexDefinition, Item, Text, Value, limits};

use super::Answer;
use super::misfits::{admits, note_if_stale};
use super::stream::{Fetch, Row};
use crate::context::Context;
use crate::handle::{Handle, Neighbourhood};

pub(super) struct Searching<'a> {
    plan: &'a Search,
    entity: &'a Entity,
    key: &'a Key,
    index: &'a IndexDefinition,
    /// The record of the partition's fields.
    partition: Item,
    neighbourhood: Neighbourhood,
    filter: Predicate,
    top_k: u32,
}

impl<'a> Searching<'a> {
    pub fn bind(context: &'a Context, plan: &'a Search) -> Result<Self> {
        let (entity, bindings) = (&context.schema()[plan.selection.entity], context.permit.bindings());
        let (table, key) = (context.schema().table_of(entity), entity.key_in(Some(plan.index)).unwrap_or(&entity.key));
        let index = &table.indexes[plan.index];
        let partition = bind::record(entity, &plan.selection.partition, &bindings)?;
        let filter = context.invocation().filter(&plan.selection.filter, &bindings)?;
        let top_k = plan.results(context.permit.count(plan.top_k.as_ref())?);
        let search = leadkey_store::Search {
            table: context.listed_table(
                entity.table,
                bind::named_tenant(&context.invocation(), entity, &partition, &[&filter])?.as_deref(),
            )?,
            index: index.name.clone(),
            vector: vector(context, plan, index)?,
            equal: key
                .render_partition(entity, &partition, None)?
                .into_iter()
                .chain(equalities(entity, &filter)?)
                .collect(),
            top_k,
            attributes: plan.attributes.clone(),
            most_bytes: 0,
        };
        let neighbourhood = Neighbourhood::new(context, entity, &partition, search)?;
        Ok(Self { plan, entity, key, index, partition, neighbourhood, filter, top_k })
    }

    pub fn table(&self) -> &Text {
        &self.neighbourhood.search().table
    }

    pub fn tags(&self, context: &Context) -> CacheTags {
        super::index_tags(context, self.table(), self.entity).collect()
    }

    pub async fn execute(mut self, handle: &Handle<'_>, answer: &mut Answer) -> Result<()> {
        let (context, top_k) = (handle.context, self.top_k as usize);
        let (mut records, hits) = self.closest(handle, self.top_k).await?;
        // Some of the hits were expired or of other entities.
        if records.len() < top_k && hits == top_k && self.top_k < limits::SEARCH_RESULTS {
            records = self.closest(handle, limits::SEARCH_RESULTS).await?.0;
        }
        for (record, score) in records.into_iter().take(top_k) {
            answer.depends_on(context, self.entity, &record);
            let write_score = |out: &mut Vec<u8>| self.plan.score.iter().for_each(|field| field.write(score, out));
            for output in &context.method().response.outputs {
                answer.response.push_beside(context, output, &record, write_score)?;
            }
            answer.response.check_size()?;
        }
        Ok(())
    }

    /// The records that the caller may have among the `count` closest items, and how many items there were.
    async fn closest(&mut self, handle: &Handle<'_>, count: u32) -> Result<(Vec<(Item, f64)>, usize)> {
        let context = handle.context;
        let (items, scores): (Vec<_>, Vec<_>) =
            handle.search(&mut self.neighbourhood, count).await?.into_iter().unzip();
        let mut rows: Vec<Row> = items.into_iter().map(|item| Row { item, outdated: false }).collect();
        if self.plan.fetches {
            let table_key = &context.schema().table_of(self.entity).key;
            let fetch = Fetch { entities: vec![self.entity], table_key, index_key: &self.index.key, consistent: false };
            fetch.complete(handle, self.table(), &mut rows).await?;
            handle.afford_reads(0.0)?;
        }
        let (mut records, hits) = (Vec::new(), rows.len());
        for (Row { mut item, .. }, score) in rows.into_iter().zip(scores).filter(|(row, _)| !row.outdated) {
            let holds = |predicate: &Predicate, item: &Item| predicate.holds(&context.permit.bindings(), item);
            let standing = inspect_listed(&context.invocation(), self.entity, &mut item)?;
            if !admits(context, self.entity, standing, &item) {
                continue;
            }
            if !(self.key.is_in_partition(self.entity, &item, &self.partition) && holds(&self.key.when, &item)?) {
                note_if_stale(context, self.entity, self.key, &item);
            } else if holds(&self.filter, &item)? {
                records.push((item, score));
            }
        }
        Ok((records, hits))
    }
}

fn vector(context: &Context, plan: &Search, index: &IndexDefinition) -> Result<Vec<f32>> {
    let given = context.permit.given(Some(&plan.vector));
    let floats = given.zip(index.vector.as_ref()).and_then(|(given, vector)| vector.floats(given));
    floats.ok_or_else(|| bind::wrong_dimensions(&plan.vector.name, given, index))
}

/// The stored values that a bound filter asks for.
fn equalities(entity: &Entity, filter: &Predicate) -> Result<Item> {
    let mut equal = Item::new();
    for place in filter.places() {
        let (field, wanted) = (&entity.fields[place.field], filter.bounds(place.field).equal);
        // A default that is not stored cannot be matched by the index.
        let is_stored =
            |logical: &&Value| **logical != field.ty.default() || field.stored_default().is_some() || field.presence;
        let stored = wanted.filter(is_stored).map(|logical| field.ty.store(logical.clone())).transpose();
        let stored = stored.map_err(|fault| fault.within(&field.name))?.flatten().filter(|stored| stored.size() > 0);
        let missing = || Error::bad_request(&field.name, "must have a value, as the search filters on it");
        equal.insert(field.attribute.clone(), stored.ok_or_else(missing)?);
    }
    Ok(equal)
}
