//! The tenant guard. An item is reached only by an address made here, and becomes a record only here.

use compact_str::format_compact;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::{Entity, EntityId, Fit, HOUSEKEEPING_KEY, Key, Parts, Recognized, Tenancy};
use leadkey_store::{Item, ItemKey, Text, Value};

use crate::{Invocation, bind};

/// An item's key that the call may use.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    key: ItemKey,
    /// `None` for Leadkey's own receipts and markers.
    entity: Option<EntityId>,
    /// Whose item is meant. `None` for a shared one, and for whoever's a cross-tenant call finds there.
    owner: Option<Text>,
    /// Which reading of the key is meant. `None` is any.
    parts: Option<Parts>,
}

/// What an item is to a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Live,
    /// Expired or soft-deleted.
    Dead,
    OtherTenant,
    OtherEntity,
    /// Its key fits the entity's templates, but its fields make another.
    Misfiled,
}

impl Address {
    /// The address of a record that has its key fields, in one `spelling` of the entity's key.
    pub fn of(
        call: &Invocation<'_>,
        entity: &Entity,
        spelling: &Key,
        record: &Item,
        shard: Option<u32>,
    ) -> Result<Self> {
        let (key, parts) = call.schema.address(entity, spelling, record, shard)?;
        bind::named_tenant(call, entity, record, &[])?;
        Ok(Self { parts: Some(parts), ..Self::with_key(call, entity, entity.owner(record).as_deref(), key)? })
    }

    /// Whether a part of the key holds its delimiter, so that the key alone would read as other values.
    pub(crate) fn is_ambiguous(&self) -> bool {
        self.parts.as_ref().is_some_and(|parts| !parts.are_plain())
    }

    /// An item that a list or search has met in an index.
    pub fn listed(call: &Invocation<'_>, entity: &Entity, key: ItemKey) -> Result<Self> {
        let owner = listed_owner(call, entity);
        check_owner(call, entity, owner)?;
        Ok(Self { key, entity: Some(entity.id), owner: owner.map(Text::from), parts: None })
    }

    /// An address from a key that Leadkey stored.
    pub fn with_key(call: &Invocation<'_>, entity: &Entity, owner: Option<&str>, key: Item) -> Result<Self> {
        check_owner(call, entity, owner)?;
        let table = call.tables.deployed(&call.schema.table_of(entity).name, owner.or(call.tenant))?;
        Ok(Self { key: ItemKey { table, key }, entity: Some(entity.id), owner: owner.map(Text::from), parts: None })
    }

    /// A receipt or marker.
    pub(crate) fn housekeeping(call: &Invocation<'_>, table: &str, owner: Option<&str>, id: &str) -> Result<Self> {
        let table = call.tables.deployed(table, owner.or(call.tenant))?;
        let key = housekeeping_key(owner, id);
        Ok(Self { key: ItemKey { table, key }, entity: None, owner: owner.map(Text::from), parts: None })
    }

    /// For a cross-tenant call that has found whose item is here.
    pub(crate) fn found_to_be(&self, owner: Option<&str>) -> Self {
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
    pub fn inspect(&self, call: &Invocation<'_>, entity: &Entity, item: &mut Item) -> Result<Standing> {
        inspect(call, entity, self.owner(), self.parts.as_ref(), item)
    }

    /// Makes a record of the item that a write here has just left or removed, live or not.
    pub fn hydrate(&self, call: &Invocation<'_>, entity: &Entity, item: &mut Item) -> Result<()> {
        let is_meant = |recognized: &Recognized| self.owner.is_none() || recognized.owner == self.owner;
        let recognized = call.schema.recognize(entity, item).filter(is_meant);
        entity.hydrate(call.schema, item, &recognized.ok_or_else(|| bind::not_found(entity))?)?;
        Ok(())
    }
}

/// Whose items a list, search or watch may show. `None` is anyone's.
pub fn listed_owner<'a>(call: &Invocation<'a>, entity: &Entity) -> Option<&'a str> {
    if entity.tenancy == Tenancy::Shared || call.method.access.cross_tenant { None } else { call.tenant }
}

/// Makes a record of a listed item, unless it is another's.
pub fn inspect_listed(call: &Invocation<'_>, entity: &Entity, item: &mut Item) -> Result<Standing> {
    inspect(call, entity, listed_owner(call, entity), None, item)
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

#[inline]
pub fn check_owner(call: &Invocation<'_>, entity: &Entity, owner: Option<&str>) -> Result<()> {
    let is_own = owner.is_some() && owner == call.tenant;
    if is_own || entity.tenancy == Tenancy::Shared || call.method.access.cross_tenant {
        return Ok(());
    }
    Err(Error::new(Reason::NotAllowed, "the key is outside the caller's tenant"))
}

/// Ownership comes first, so that nothing else about another tenant's item, even a fault in it, can show.
fn inspect(
    call: &Invocation<'_>,
    entity: &Entity,
    owner: Option<&str>,
    parts: Option<&Parts>,
    item: &mut Item,
) -> Result<Standing> {
    check_owner(call, entity, owner)?;
    let Some(recognized) = call.schema.recognize(entity, item) else { return Ok(Standing::OtherEntity) };
    if owner.is_some_and(|owner| !is_owned_by(&recognized, owner)) {
        return Ok(Standing::OtherTenant);
    }
    let is_live = entity.is_live(item, call.now);
    Ok(match entity.hydrate(call.schema, item, &recognized) {
        Ok(Fit::Misfiled) => Standing::Misfiled,
        Ok(Fit::Own(own)) if parts.is_some_and(|meant| *meant != own) => Standing::OtherEntity,
        _ if !is_live => Standing::Dead,
        fit => fit.map(|_| Standing::Live)?,
    })
}
