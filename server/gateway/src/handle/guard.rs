//! The tenant guard. The store is reached only with the addresses made here, and its items are seen only from here.

use compact_str::format_compact;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::{Entity, EntityId, HOUSEKEEPING_KEY, Recognized, Tenancy};
use leadkey_store::{Item, ItemKey, Query, Scan, Search, Text, Value};

use crate::context::Context;

/// An item's key that the call may use.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Address {
    key: ItemKey,
    /// `None` for Leadkey's own receipts and markers.
    entity: Option<EntityId>,
    /// Whose item is meant. `None` for a shared one, and for whoever's a cross-tenant call finds there.
    owner: Option<Text>,
}

/// A query or scan that the call may make.
pub(crate) struct Range(RangeRequest);

pub(crate) enum RangeRequest {
    Query(Query),
    Scan(Scan),
}

/// A search that the call may make.
pub(crate) struct Neighbourhood(Search);

/// What an item is to a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Live,
    /// Expired or soft-deleted.
    Dead,
    OtherTenant,
    OtherEntity,
}

impl Standing {
    /// Counts an item that a read paid for and cannot show.
    pub fn counted(self, context: &Context) -> Self {
        match self {
            Self::Live => {}
            Self::Dead => context.route().record_skipped("expired_or_deleted"),
            Self::OtherTenant => context.route().record_skipped("other_tenant"),
            Self::OtherEntity => context.route().record_skipped("other_entity"),
        }
        self
    }
}

impl Address {
    /// The address of a record that has its key fields.
    pub fn of(context: &Context, entity: &Entity, record: &Item, shard: Option<u32>) -> Result<Self> {
        let key = context.schema().address(entity, record, shard)?;
        crate::bind::named_tenant(context, entity, record, &[])?;
        Self::with_key(context, entity, entity.owner(record), key)
    }

    /// An item that a list or search has met in an index.
    pub fn listed(context: &Context, entity: &Entity, key: ItemKey) -> Result<Self> {
        let owner = Range::owner(context, entity);
        check_owner(context, entity, owner).map(|()| Self {
            key,
            entity: Some(entity.id),
            owner: owner.map(Text::from),
        })
    }

    /// An address from a key that Leadkey stored.
    pub fn with_key(context: &Context, entity: &Entity, owner: Option<&str>, key: Item) -> Result<Self> {
        check_owner(context, entity, owner)?;
        let table = context
            .services
            .parts
            .tables
            .deployed(&context.schema().table_of(entity).name, owner.or(context.permit.tenant()))?;
        Ok(Self { key: ItemKey { table, key }, entity: Some(entity.id), owner: owner.map(Text::from) })
    }

    /// A receipt or marker.
    pub fn housekeeping(context: &Context, table: &str, owner: Option<&str>, id: &str) -> Result<Self> {
        let table = context.services.parts.tables.deployed(table, owner.or(context.permit.tenant()))?;
        let key = housekeeping_key(owner, id);
        Ok(Self { key: ItemKey { table, key }, entity: None, owner: owner.map(Text::from) })
    }

    /// For a cross-tenant call that has found whose item is here.
    pub fn found_to_be(&self, owner: Option<&str>) -> Self {
        let mut address = self.clone();
        address.owner = address.owner.or_else(|| owner.map(Text::from));
        address
    }

    pub fn key(&self) -> &ItemKey {
        &self.key
    }

    pub fn entity(&self) -> Option<EntityId> {
        self.entity
    }

    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// Makes a record of the item at this address, unless it is another's.
    pub fn inspect(&self, context: &Context, entity: &Entity, item: &mut Item) -> Result<Standing> {
        inspect(context, entity, self.owner(), item)
    }

    /// Makes a record of the item that a write here has just left or removed, live or not.
    pub fn hydrate(&self, context: &Context, entity: &Entity, item: &mut Item) -> Result<()> {
        let is_meant = |recognized: &Recognized| self.owner.is_none() || recognized.owner == self.owner;
        let recognized =
            context.schema().recognize(entity, item).filter(is_meant).ok_or_else(|| crate::bind::not_found(entity))?;
        Ok(entity.hydrate(item, &recognized)?)
    }
}

impl Range {
    /// `partition` is the record that the query's partition key was made from.
    pub fn query(context: &Context, entity: &Entity, partition: &Item, query: Query) -> Result<Self> {
        check_owner(context, entity, entity.owner(partition)).map(|()| Self(RangeRequest::Query(query)))
    }

    pub fn scan(context: &Context, entities: &[&Entity], scan: Scan) -> Result<Self> {
        entities
            .iter()
            .try_for_each(|entity| check_owner(context, entity, None))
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

    /// Makes a record of a listed item, unless it is another's.
    pub fn inspect(context: &Context, entity: &Entity, item: &mut Item) -> Result<Standing> {
        inspect(context, entity, Self::owner(context, entity), item)
    }

    /// Whose items a list may show.
    pub fn owner<'a>(context: &'a Context, entity: &Entity) -> Option<&'a str> {
        context.permit.tenant().filter(|_| entity.tenancy != Tenancy::Shared && !context.method().access.cross_tenant)
    }
}

impl Neighbourhood {
    /// `partition` is the record that the search's partition key was made from.
    pub fn new(context: &Context, entity: &Entity, partition: &Item, search: Search) -> Result<Self> {
        check_owner(context, entity, entity.owner(partition)).map(|()| Self(search))
    }

    pub fn search(&self) -> &Search {
        &self.0
    }

    pub(super) fn limit(&mut self, top_k: u32, most_bytes: u64) {
        (self.0.top_k, self.0.most_bytes) = (top_k, most_bytes);
    }
}

/// It starts with the tenant, as a `LeadingKeys` policy expects.
pub(crate) fn housekeeping_key(owner: Option<&str>, id: &str) -> Item {
    Item::from_iter([(HOUSEKEEPING_KEY, Value::S(format_compact!("{}#{id}", owner.unwrap_or_default())))])
}

/// Whose a receipt or marker is. No tenant holds a `#`.
pub fn housekeeping_owner(item: &Item) -> Option<&str> {
    let (owner, _) = item.get(HOUSEKEEPING_KEY)?.as_text()?.split_once('#')?;
    Some(owner).filter(|owner| !owner.is_empty())
}

pub(crate) fn is_owned_by(item: &Recognized, tenant: &str) -> bool {
    item.owner.as_deref() == Some(tenant)
}

pub(super) fn check_owner(context: &Context, entity: &Entity, owner: Option<&str>) -> Result<()> {
    let is_own = owner.is_some() && owner == context.permit.tenant();
    if is_own || entity.tenancy == Tenancy::Shared || context.method().access.cross_tenant {
        return Ok(());
    }
    Err(Error::new(Reason::NotAllowed, "the key is outside the caller's tenant"))
}

/// Ownership comes first, so that nothing else about another tenant's item, even a fault in it, can show.
fn inspect(context: &Context, entity: &Entity, owner: Option<&str>, item: &mut Item) -> Result<Standing> {
    check_owner(context, entity, owner)?;
    let Some(recognized) = context.schema().recognize(entity, item) else { return Ok(Standing::OtherEntity) };
    if owner.is_some_and(|owner| !is_owned_by(&recognized, owner)) {
        return Ok(Standing::OtherTenant);
    }
    if !entity.is_live(item, context.permit.now) {
        return Ok(Standing::Dead);
    }
    entity.hydrate(item, &recognized)?;
    Ok(Standing::Live)
}
