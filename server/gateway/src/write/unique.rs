//! Unique fields. Each value in use has a marker item that names its owner, written in the owner's transaction.

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::{Entity, EntityId, Schema};
use leadkey_store::{Change, Condition, Item, Path, Text, Value};

use super::draft::{Base, Draft, Planning};
use super::plan::Planner;
use super::receipt::digest;
use crate::handle::{Action, Address, Standing};

pub(super) const OWNER: &str = "owner";

/// An item taking up a value, or giving one up.
pub(super) struct UniqueChange {
    entity: EntityId,
    field: usize,
    /// In logical form, so that two spellings of a number are one value.
    value: Value,
    item: Address,
    tenant: Option<Text>,
    claims: bool,
}

pub(super) fn changes(draft: &mut Draft<'_>, item: &Address, deletes: bool) -> Planning<Vec<UniqueChange>> {
    let (entity, mut changes) = (draft.entity, Vec::new());
    let renews = !deletes && !entity.unique.is_empty() && moves_expiry(draft)?;
    for field in entity.unique.iter().copied() {
        if !deletes && !renews && !draft.is_touched(field) {
            continue;
        }
        draft.know_before(field)?;
        let old = if draft.is_new() { None } else { held(draft.entity, field, &draft.before)? };
        let new = if deletes { None } else { held(draft.entity, field, &draft.after)? };
        let old = old.filter(|old| !renews || Some(old) != new.as_ref());
        let tenant = entity.owner(&draft.after).map(Into::into);
        let change = |value, claims| UniqueChange {
            entity: entity.id,
            field,
            value,
            item: item.clone(),
            tenant: tenant.clone(),
            claims,
        };
        if old != new {
            changes
                .extend(old.map(|value| change(value, false)).into_iter().chain(new.map(|value| change(value, true))));
        }
    }
    Ok(changes)
}

/// Such a write may land after the old expiry, when another item has taken the values, so it claims them again.
fn moves_expiry(draft: &mut Draft<'_>) -> Planning<bool> {
    let entity = draft.entity;
    let Some(field) = entity.expire_time.filter(|field| !draft.is_new() && draft.is_touched(*field)) else {
        return Ok(false);
    };
    draft.know_before(field)?;
    Ok(entity.expiry(&draft.before).is_some_and(|old| entity.expiry(&draft.after).is_none_or(|new| new > old)))
}

pub(super) fn held(entity: &Entity, field: usize, record: &Item) -> Result<Option<Value>> {
    let logical = |stored: &Value| entity.fields[field].ty.load(stored).map(|value| value.into_owned());
    Ok(entity
        .key_value(field, record)
        .as_deref()
        .map(logical)
        .transpose()
        .map_err(|fault| fault.within(&entity.fields[field].name))?)
}

pub(super) fn marker_id(entity: &Entity, field: usize, value: &Value) -> Text {
    let field = &entity.fields[field];
    digest(&(&entity.name, if field.key_only { &field.name } else { &field.attribute }, value))
}

pub(super) fn marker_item(key: &Item, owner: &Item) -> Item {
    key.clone().into_iter().chain([(OWNER.into(), Value::M(owner.clone()))]).collect()
}

/// Conditions that hold while an item's standing, and its value of a unique field, are as they were read.
pub(super) fn as_read(schema: &Schema, entity: &Entity, field: usize, item: Option<&Item>) -> Vec<Condition> {
    let mut draft =
        Draft::new(entity, schema.table_of(entity), item.map_or(Base::Vacant(None), Base::Stored), Item::new());
    draft.pin_standing(std::iter::empty());
    // It has been read, so this only pins.
    let _ = draft.know_before(field);
    draft.into_conditions()
}

impl UniqueChange {
    fn owner(&self) -> Value {
        Value::M(self.item.key().key.clone())
    }
}

impl Planner<'_> {
    pub fn plan_markers(&mut self, changes: &[UniqueChange]) -> Result<()> {
        let markers = changes.iter().map(|change| self.marker(change)).collect::<Result<Vec<_>>>()?;
        for (at, (change, marker)) in changes.iter().zip(&markers).enumerate() {
            let mut on_same_marker = changes
                .iter()
                .zip(&markers)
                .enumerate()
                .filter(|(other, (_, its))| *other != at && its.key() == marker.key());
            let counterpart = on_same_marker
                .clone()
                .find(|(_, (other, _))| other.claims != change.claims)
                .map(|(_, (other, _))| other);
            if change.claims && on_same_marker.any(|(_, (other, _))| other.claims) {
                return Err(self.not_unique(change));
            }
            // Where one item gives a value up and another takes it, the claim does both.
            if change.claims || counterpart.is_none() {
                self.plan_marker(change, marker, counterpart)?;
            }
        }
        Ok(())
    }

    fn plan_marker(
        &mut self,
        change: &UniqueChange,
        marker: &Address,
        released_by: Option<&UniqueChange>,
    ) -> Result<()> {
        let mut owners: Vec<Value> = [change].into_iter().chain(released_by).map(UniqueChange::owner).collect();
        if self.informed && self.seen(marker).is_none() {
            self.needs.push(marker.clone());
        }
        if let Some(holder) =
            self.seen(marker).flatten().and_then(|item| item.get(OWNER)).filter(|holder| !owners.contains(holder))
        {
            if !change.claims {
                return Ok(());
            }
            if let Value::M(key) = holder {
                self.take_over(change, key)?;
            }
            owners = vec![holder.clone()];
        }
        let owned = owners.into_iter().map(|owner| Condition::equals(Path::new(OWNER), owner));
        let conditions = vec![Condition::Or(owned.chain([Condition::Missing(Path::new(OWNER))]).collect())];
        let item = || marker_item(&marker.key().key, &change.item.key().key);
        self.add(Action {
            address: marker.clone(),
            change: if change.claims { Change::Put(item()) } else { Change::Delete },
            conditions,
        })
    }

    /// A marker outlives an owner that expired, or that a direct writer changed or deleted.
    fn take_over(&mut self, change: &UniqueChange, holder: &Item) -> Result<()> {
        let (context, schema) = (self.context, self.context.schema());
        let entity = &schema[change.entity];
        let address = Address::with_key(context, entity, change.tenant.as_deref(), holder.clone())?;
        let Some(item) = self.seen(&address) else {
            self.needs.push(address);
            return Ok(());
        };
        let mut record = item.cloned().unwrap_or_default();
        let is_live = item.is_some() && address.inspect(context, entity, &mut record)? == Standing::Live;
        if is_live && held(entity, change.field, &record)?.as_ref() == Some(&change.value) {
            self.refusals.push(self.not_unique(change));
            return Ok(());
        }
        self.add(Action { address, change: Change::Check, conditions: as_read(schema, entity, change.field, item) })
    }

    fn marker(&self, change: &UniqueChange) -> Result<Address> {
        let entity = &self.context.schema()[change.entity];
        let (table, id) = (&self.context.schema().tables[entity.table], marker_id(entity, change.field, &change.value));
        Address::housekeeping(self.context, table.uniques.as_deref().unwrap_or_default(), change.tenant.as_deref(), &id)
    }

    fn not_unique(&self, change: &UniqueChange) -> Error {
        let entity = &self.context.schema()[change.entity];
        let field = &entity.fields[change.field].name;
        Error::new(Reason::NotUnique, format!("another {} has this `{field}`", entity.name)).with_field(field.as_str())
    }
}
