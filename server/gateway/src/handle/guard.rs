//! The tenant guard for requests that name no item: queries, scans and searches.

use leadkey_error::Result;
use leadkey_planner::guard::{check_owner, listed_owner};
use leadkey_schema::Entity;
use leadkey_store::{Item, Query, Scan, Search, Text};

use crate::context::Context;

/// A query or scan that the call may make.
#[derive(Clone)]
pub(crate) struct Range(RangeRequest);

#[derive(Clone)]
pub(crate) enum RangeRequest {
    Query(Query),
    Scan(Scan),
}

/// A search that the call may make.
pub(crate) struct Neighbourhood(Search);

impl Range {
    /// `partition` is the record that the query's partition key was made from.
    pub fn query(context: &Context, entity: &Entity, partition: &Item, query: Query) -> Result<Self> {
        // A partition of the table that does not name its tenant holds anyone's items, and each is checked as it is read.
        let (call, named) = (context.invocation(), entity.owner(partition));
        let is_of_the_table = query.index.as_ref().is_none_or(|name| {
            context.schema().table_of(entity).indexes.iter().any(|index| index.name == name && index.local)
        });
        let owner = named.as_deref().or(call.tenant.filter(|_| is_of_the_table));
        if let (None, Some(field), Some(tenant)) = (&named, entity.tenant(), listed_owner(&call, entity)) {
            field.stored_tenant(tenant)?;
        }
        check_owner(&call, entity, owner).map(|()| Self(RangeRequest::Query(query)))
    }

    pub fn scan(context: &Context, entities: &[&Entity], scan: Scan) -> Result<Self> {
        entities
            .iter()
            .try_for_each(|entity| check_owner(&context.invocation(), entity, None))
            .map(|()| Self(RangeRequest::Scan(scan)))
    }

    pub fn request(&self) -> &RangeRequest {
        &self.0
    }

    pub fn table(&self) -> &Text {
        let (RangeRequest::Query(Query { table, .. }) | RangeRequest::Scan(Scan { table, .. })) = &self.0;
        table
    }

    pub fn resume(&mut self, from: Option<Item>, at_most: u32) {
        let (RangeRequest::Query(Query { after, limit, .. }) | RangeRequest::Scan(Scan { after, limit, .. })) =
            &mut self.0;
        (*after, *limit) = (from, at_most);
    }

    pub fn set_consistent(&mut self, wanted: bool) {
        let (RangeRequest::Query(Query { consistent, .. }) | RangeRequest::Scan(Scan { consistent, .. })) = &mut self.0;
        *consistent = wanted;
    }
}

impl Neighbourhood {
    /// `partition` is the record that the search's partition key was made from.
    pub fn new(context: &Context, entity: &Entity, partition: &Item, search: Search) -> Result<Self> {
        check_owner(&context.invocation(), entity, entity.owner(partition).as_deref()).map(|()| Self(search))
    }

    pub fn search(&self) -> &Search {
        &self.0
    }

    pub(super) fn limit(&mut self, top_k: u32, most_bytes: u64) {
        (self.0.top_k, self.0.most_bytes) = (top_k, most_bytes);
    }
}
