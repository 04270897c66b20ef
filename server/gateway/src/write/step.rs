//! Plans one step on one item: whether it may go ahead, and on what conditions.

use leadkey_error::{Error, Reason};
use leadkey_schema::codec::NO_ETAG;
use leadkey_schema::expr::{Bindings, NO_ITEM, Predicate, Unset};
use leadkey_schema::{Entity, Verb};
use leadkey_store::{Change, Comparison, Condition, Item, Path, Value};

use super::draft::{Base, Draft, Halt, Planning};
use super::edits::{Editor, Mask};
use super::instance::Instance;
use super::packing::Packings;
use super::unique::{self, UniqueChange};
use crate::bind::not_found;
use crate::context::Context;
use crate::handle::{Action, Address, Standing};
use crate::large::is_shown;

/// What has been read at an address: nothing yet, or the item if there is one.
pub(super) type Seen<'a> = Option<Option<&'a Item>>;

pub(super) struct StepPlanner<'a> {
    pub context: &'a Context,
    pub instance: &'a Instance<'a>,
    pub bindings: Bindings<'a>,
    pub address: &'a Address,
    pub packings: &'a Packings,
    /// Whether the store will give the item back, as it does for an update or delete outside a transaction.
    pub alone: bool,
}

pub(super) struct PlannedStep {
    pub action: Action,
    /// The item after the step, or before a delete, as far as anything needs it. `None` leaves it to the store's reply.
    pub record: Option<Item>,
    pub unique: Vec<UniqueChange>,
}

impl<'a> StepPlanner<'a> {
    pub fn plan(&self, key_record: Item, seen: Seen<'a>) -> Planning<PlannedStep> {
        let Instance { step, entity, .. } = self.instance;
        let mask = Mask::of(self.context, self.instance)?;
        let mut draft = self.open(key_record, seen, matches!(mask, Mask::All))?;
        self.check_expected(&mut draft)?;
        self.check_condition(&mut draft)?;
        let removes = step.verb == Verb::Delete && entity.delete_time.is_none();
        if step.verb.writes() && !removes {
            let Self { context, instance, address, packings, ref bindings, .. } = *self;
            Editor { context, instance, bindings, address, packings, draft: &mut draft }.edit(&mask)?;
            draft.update_indexes(self.instance, &self.bindings, entity.key.stored_shard(&self.address.key().key))?;
        }
        let unique = if step.verb.writes() {
            unique::changes(&mut draft, self.address, step.verb == Verb::Delete)?
        } else {
            Vec::new()
        };

        let store_returns_it = self.alone && unique.is_empty() && !draft.is_new() && (removes || draft.changes_item());
        let needs_all = step.returned && (!store_returns_it || self.may_open_stored_values(&draft));
        let needed = if needs_all { (0..entity.fields.len()).collect() } else { step.exports.clone() };
        needed.iter().try_for_each(|field| draft.know_after(*field))?;
        let record = match draft.base {
            _ if needed.is_empty() => None,
            Base::Vacant(_) if !step.verb.writes() => Some(Item::new()),
            _ => Some(draft.after.clone()),
        };
        let address = self.address.found_to_be(entity.owner(&draft.after));
        let (change, conditions) = match draft.base {
            _ if removes => (Change::Delete, draft.into_conditions()),
            _ if !step.verb.writes() => (Change::Check, draft.into_conditions()),
            Base::Vacant(_) => draft.into_put(&self.address.key().key),
            _ => draft.into_update(),
        };
        Ok(PlannedStep { action: Action { address, change, conditions }, record, unique })
    }

    /// Opening a value can fail, so it comes before the write, and cannot wait for the item that the store returns.
    fn may_open_stored_values(&self, draft: &Draft<'_>) -> bool {
        let entity = self.instance.entity;
        let is_replaced = |field| draft.base == Base::Unread && draft.is_touched(field);
        self.context.route().returns_large
            && entity.large_fields().any(|(field, ..)| is_shown(self.context, entity, field) && !is_replaced(field))
    }

    /// Settles whether the step is on an item that exists, and refuses it where that is wrong for its verb.
    fn open(&self, key_record: Item, seen: Seen<'a>, replaces_all: bool) -> Planning<Draft<'a>> {
        let (schema, Instance { step, entity, .. }) = (self.context.schema(), self.instance);
        let draft = |base, record| Draft::new(entity, schema.table_of(entity), base, record);
        let rivals = || entity.rivals.iter().filter(|_| entity.yields_to_a_marker).map(|rival| &schema[*rival]);
        let allows_absence = step.verb == Verb::Check { allows_absence: true };
        let item = match seen {
            Some(item) => item,
            None if step.verb == Verb::Create => None,
            None => {
                let owner_is_unknown = entity.tenant().is_some() && self.address.owner().is_none();
                if replaces_all
                    || allows_absence
                    || step.verb == Verb::Get
                    || entity.yields_to_a_marker
                    || owner_is_unknown
                {
                    return Err(Halt::NeedsRead);
                }
                let mut draft = draft(Base::Unread, key_record);
                draft.conditions = self.is_live_and_ours(entity);
                return Ok(draft);
            }
        };
        let mut record = item.cloned().unwrap_or_default();
        let standing = item.map(|_| self.address.inspect(self.context, entity, &mut record)).transpose()?;
        let mut draft = match (standing, item) {
            (Some(Standing::Live), Some(item)) if step.verb != Verb::Create => draft(Base::Stored(item), record),
            _ if allows_absence => draft(Base::Vacant(item), key_record),
            _ if !step.verb.may_create() => return Err(not_found(entity).into()),
            (None | Some(Standing::Dead), _) => {
                self.check_shard(&key_record)?;
                let mut draft = draft(Base::Vacant(item), key_record);
                // The version goes on from the dead item's, so that a writer who saw that item is refused.
                if let Some(version) = entity.version.map(|field| &entity.fields[field].attribute) {
                    record.remove(version).into_iter().for_each(|value| draft.before.insert(version.clone(), value));
                    draft.pin(version);
                }
                draft
            }
            _ => {
                let exists =
                    Error::new(Reason::AlreadyExists, format!("a {} with this key already exists", entity.name));
                return Err(exists.with_metadata("entity", entity.name.as_str()).into());
            }
        };
        draft.pin_standing(rivals());
        Ok(draft)
    }

    /// The store's form of [`Standing::Live`].
    fn is_live_and_ours(&self, entity: &Entity) -> Vec<Condition> {
        let path = |field: usize| Path::new(entity.fields[field].attribute.clone());
        let mut conditions: Vec<_> = entity
            .marker
            .iter()
            .map(|(attribute, value)| Condition::equals(Path::new(attribute.clone()), value.clone()))
            .collect();
        if let (leadkey_schema::Tenancy::Owned(field), Some(owner)) = (entity.tenancy, self.address.owner())
            && !entity.fields[field].key_only
        {
            let is_ours = Condition::equals(path(field), owner.into());
            conditions.push(if entity.key.fields.contains(&field) {
                Condition::Or(vec![Condition::Missing(path(field)), is_ours])
            } else {
                is_ours
            });
        }
        conditions.extend(entity.delete_time.map(|field| Condition::Missing(path(field))));
        conditions.extend(entity.expire_time.map(|field| {
            Condition::Or(vec![
                Condition::Missing(path(field)),
                Condition::compare(path(field), Comparison::Greater, Value::N(self.context.permit.now)),
            ])
        }));
        conditions
    }

    /// An item outside the declared shards can be read by its address, but no list would find a new one there.
    fn check_shard(&self, key_record: &Item) -> Planning<()> {
        let entity = self.instance.entity;
        match (entity.shard, &entity.key.shards, entity.key.shard(entity, key_record)) {
            (Some(field), Some(shards), Some(shard)) if !shards.all().contains(&shard) => {
                let problem = format!("must be from {} to {} for a new item", shards.first, shards.all().end - 1);
                Err(Error::bad_request(&entity.fields[field].name, problem).into())
            }
            _ => Ok(()),
        }
    }

    /// A supplied etag or version is always a condition.
    fn check_expected(&self, draft: &mut Draft<'a>) -> Planning<()> {
        let Instance { step, entity, .. } = self.instance;
        for binding in &step.expected {
            let (field, is_etag) = (&entity.fields[binding.field], entity.etag == Some(binding.field));
            let Some(given) = binding.given(field, &self.bindings)?.filter(|given| given.size() > 0) else { continue };
            let path = Path::new(field.attribute.clone());
            match draft.base {
                Base::Vacant(_) => return Err(not_found(entity).into()),
                Base::Unread if is_etag && given.as_text() == Some(NO_ETAG) => {
                    draft.conditions.push(Condition::Missing(path))
                }
                Base::Unread => draft.conditions.push(Condition::equals(path, given.into_owned())),
                Base::Stored(_) => {
                    draft.know_before(binding.field)?;
                    let held = match draft.before.get(&field.attribute) {
                        None | Some(Value::Null) if is_etag => NO_ETAG.into(),
                        held => field
                            .ty
                            .load(held.unwrap_or(&Value::Null))
                            .map_err(|fault| fault.within(&field.name))?
                            .into_owned(),
                    };
                    if held != *field.ty.load(&given)? {
                        let message = format!(
                            "the {} has changed since its `{}` was read; read it again",
                            entity.name, field.name
                        );
                        return Err(Error::new(Reason::StaleEtag, message)
                            .with_metadata("entity", entity.name.as_str())
                            .into());
                    }
                }
            }
        }
        Ok(())
    }

    fn check_condition(&self, draft: &mut Draft<'a>) -> Planning<()> {
        let Instance { step, entity, .. } = self.instance;
        let condition = match step.verb {
            Verb::Get => self.context.filter(&step.condition, &self.bindings)?,
            _ => step.condition.bind(&self.bindings, Unset::Refuses)?,
        };
        if condition == Predicate::TRUE {
            return Ok(());
        }
        if draft.base == Base::Unread {
            draft.conditions.push(condition.pushed_down(entity).ok_or(Halt::NeedsRead)?);
            return Ok(());
        }
        condition.places().iter().try_for_each(|place| draft.know_before(place.field))?;
        if condition.holds(&self.bindings, if draft.is_new() { NO_ITEM } else { &draft.before })? {
            return Ok(());
        }
        if step.verb == Verb::Get {
            return Err(not_found(entity).into());
        }
        let failed =
            Error::new(Reason::ConditionFailed, format!("the {} does not meet the method's condition", entity.name));
        Err(failed.declared_as(step.error.as_ref()).with_metadata("entity", entity.name.as_str()).into())
    }
}
