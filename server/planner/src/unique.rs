//! Unique fields. Each value in use has a marker item that names its owner, written in the owner's transaction.

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::{Entity, EntityId, Schema, Verb};
use leadkey_store::{Change, Condition, Item, Number, Path, Text, Value};

use crate::commit::Action;
use crate::digest;
use crate::draft::{Base, Draft, Planning};
use crate::guard::{Address, Standing};
use crate::input::Input;
use crate::transaction::{Pass, Reads};

pub(crate) const OWNER: &str = "owner";

/// An item taking up a value, or giving one up.
pub(crate) struct UniqueChange {
    entity: EntityId,
    field: usize,
    /// In logical form, so that two spellings of a number are one value.
    value: Value,
    item: Address,
    tenant: Option<Text>,
    claims: bool,
}

pub(crate) fn changes(draft: &mut Draft<'_>, input: &Input<'_>) -> Planning<Vec<UniqueChange>> {
    let (entity, verb, mut changes) = (draft.entity, input.instance.step.verb, Vec::new());
    if entity.unique.is_empty() || !verb.writes() {
        return Ok(changes);
    }
    let deletes = verb == Verb::Delete;
    let renews = !deletes && moves_expiry(draft, input.call.now)?;
    for field in entity.unique.iter().copied() {
        if !deletes && !renews && !draft.is_touched(field) {
            continue;
        }
        draft.use_before(field)?;
        let old = if draft.is_new() { None } else { held(draft.entity, field, &draft.before)? };
        let new = if deletes { None } else { held(draft.entity, field, &draft.after)? };
        let old = old.filter(|old| !renews || Some(old) != new.as_ref());
        let tenant = entity.owner(&draft.after).map(Into::into);
        let change = |value, claims| UniqueChange {
            entity: entity.id,
            field,
            value,
            item: input.address.clone(),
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
fn moves_expiry(draft: &mut Draft<'_>, now: Number) -> Planning<bool> {
    let entity = draft.entity;
    let Some(field) = entity.expire_time.filter(|field| !draft.is_new() && draft.is_touched(*field)) else {
        return Ok(false);
    };
    draft.use_before(field)?;
    Ok(entity
        .expiry(&draft.before, now)
        .is_some_and(|old| entity.expiry(&draft.after, now).is_none_or(|new| new > old)))
}

pub(crate) fn held(entity: &Entity, field: usize, record: &Item) -> Result<Option<Value>> {
    let logical = |stored: &Value| entity.fields[field].ty.load(stored).map(|value| value.into_owned());
    Ok(entity
        .key_value(field, record)
        .as_deref()
        .map(logical)
        .transpose()
        .map_err(|fault| fault.within(&entity.fields[field].name))?)
}

pub(crate) fn marker_id(entity: &Entity, field: usize, value: &Value) -> Text {
    let field = &entity.fields[field];
    digest::of(&(&entity.name, if field.key_only { &field.name } else { &field.attribute }, value))
}

pub(crate) fn marker_item(key: &Item, owner: &Item) -> Item {
    key.clone().into_iter().chain([(OWNER.into(), Value::M(owner.clone()))]).collect()
}

/// Conditions that hold while an item's standing, and its value of a unique field, are as they were read.
pub(crate) fn as_read(schema: &Schema, entity: &Entity, field: usize, item: Option<&Item>) -> Vec<Condition> {
    let mut draft =
        Draft::new(entity, schema.table_of(entity), item.map_or(Base::Vacant(None), Base::Stored), Item::new());
    draft.use_standing(std::iter::empty());
    // It has been read, so this cannot halt.
    let _ = draft.use_before(field);
    draft.conditions()
}

impl UniqueChange {
    fn owner(&self) -> Value {
        Value::M(self.item.key().key.clone())
    }
}

impl Pass<'_> {
    /// A value that another item holds is a refusal. Any other error ends the call.
    pub(crate) fn plan_markers(&mut self, changes: &[UniqueChange]) -> Result<()> {
        let markers = changes.iter().map(|change| self.marker(change)).collect::<Result<Vec<_>>>()?;
        for (at, (change, marker)) in changes.iter().zip(&markers).enumerate() {
            let on_same_marker =
                (0..changes.len()).filter(|other| *other != at && markers[*other].key() == marker.key());
            let others = Vec::from_iter(on_same_marker.map(|other| &changes[other]));
            let counterpart = others.iter().copied().find(|other| other.claims != change.claims);
            if change.claims && others.iter().any(|other| other.claims) {
                self.refuse_last(self.not_unique(change));
            } else if change.claims || counterpart.is_none() {
                // Where one item gives a value up and another takes it, the claim does both.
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
        let stored = self.items.get(marker);
        if stored.is_none() && self.reads == Reads::All {
            self.needs.push(marker.clone());
        }
        let holder = stored.flatten().and_then(|item| item.get(OWNER));
        if let Some(holder) = holder.filter(|holder| !owners.contains(holder)) {
            if !change.claims {
                return Ok(());
            }
            if let Value::M(key) = holder {
                self.take_over(change, key)?;
            }
            owners = vec![holder.clone()];
        }
        let owned = owners.into_iter().map(|owner| Condition::equals(Path::new(OWNER), owner));
        let is_ours_or_free = Condition::Or(owned.chain([Condition::Missing(Path::new(OWNER))]).collect());
        let change = match change.claims {
            true => Change::Put(marker_item(&marker.key().key, &change.item.key().key)),
            false => Change::Delete,
        };
        self.add(Action::new(marker.clone(), change, vec![is_ours_or_free]))
    }

    /// A marker outlives an owner that expired, or that a direct writer changed or deleted.
    fn take_over(&mut self, change: &UniqueChange, holder: &Item) -> Result<()> {
        let (call, schema) = (self.call, self.call.schema);
        let entity = &schema[change.entity];
        let address = Address::with_key(call, entity, change.tenant.as_deref(), holder.clone())?;
        self.holders.push(address.clone());
        let Some(item) = self.items.get(&address) else {
            self.needs.push(address);
            return Ok(());
        };
        let mut record = item.cloned().unwrap_or_default();
        let is_live = item.is_some() && address.inspect(call, entity, &mut record)? == Standing::Live;
        if is_live && held(entity, change.field, &record)?.as_ref() == Some(&change.value) {
            self.refuse_last(self.not_unique(change));
            return Ok(());
        }
        self.add(Action::new(address, Change::Check, as_read(schema, entity, change.field, item)))
    }

    fn marker(&self, change: &UniqueChange) -> Result<Address> {
        let entity = &self.call.schema[change.entity];
        let (table, id) = (&self.call.schema.tables[entity.table], marker_id(entity, change.field, &change.value));
        Address::housekeeping(self.call, table.uniques.as_deref().unwrap_or_default(), change.tenant.as_deref(), &id)
    }

    fn not_unique(&self, change: &UniqueChange) -> Error {
        let entity = &self.call.schema[change.entity];
        let field = &entity.fields[change.field].name;
        Error::new(Reason::NotUnique, format!("another {} has this `{field}`", entity.name)).with_field(field.as_str())
    }
}
