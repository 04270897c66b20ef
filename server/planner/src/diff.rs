//! From an item before and after a step, and the values that it used, to the store's request.

use leadkey_store::{Action as Update, Change, Condition, Item, Path, Term};

use crate::commit::{Action, Returned};
use crate::draft::{Base, Draft, Planning};
use crate::input::Input;
use crate::unique::{self, UniqueChange};

/// A step as the store is to do it.
pub(crate) struct PlannedStep {
    pub action: Action,
    pub returned: Returned,
    /// The record that later steps read.
    pub exported: Option<Item>,
    pub unique: Vec<UniqueChange>,
}

/// What the store is to evaluate itself, for an item that was not read.
#[derive(Default)]
pub(crate) struct Delegated {
    pub conditions: Vec<Condition>,
    pub updates: Vec<Update>,
}

/// `is_alone` says that the call has no other action, unless this step needs one. The store then gives back the item
/// of an update or delete.
pub(crate) fn diff(
    input: &Input<'_>,
    mut draft: Draft<'_>,
    delegated: Delegated,
    is_alone: bool,
) -> Planning<PlannedStep> {
    let (step, entity) = (input.instance.step, input.instance.entity);
    let is_absent = draft.is_new() && !step.verb.stores();
    let spelt = if step.leaves_item() && !is_absent { draft.spell(&input.call.schema.messages)? } else { Vec::new() };
    let unique = unique::changes(&mut draft, input)?;
    step.exports.iter().try_for_each(|field| draft.use_after(*field))?;
    let mut conditions = delegated.conditions;
    conditions.extend(draft.conditions());

    let changes_item = step.removes_item || !draft.written.is_empty() || !delegated.updates.is_empty();
    let store_returns_it = is_alone && unique.is_empty() && !draft.is_new() && changes_item;
    let mut unchanged = Vec::new();
    let returned = if !step.returned || is_absent {
        Returned::Nothing
    } else if store_returns_it && !opens_stored_values(input, &draft) {
        Returned::ByStore
    } else {
        unchanged = draft.conditions_for_response()?;
        Returned::Record(draft.after.clone())
    };
    let exported = if step.exports.is_empty() || is_absent { None } else { Some(draft.after.clone()) };

    let address = input.address.found_to_be(entity.owner(&draft.after).as_deref());
    for (attribute, value) in spelt {
        draft.put(attribute, value);
    }
    let stored = if let Base::Stored(item) = draft.base { Some(item) } else { None };
    let change = match draft.base {
        _ if is_absent || !step.verb.writes() => Change::Check,
        _ if step.removes_item => Change::Delete,
        Base::Vacant(_) => Change::Put(draft.into_item(&address.key().key)),
        Base::Stored(_) | Base::Unread => draft.into_update(delegated.updates),
    };
    let action = Action { address, change, conditions, unchanged };
    crate::held_back::check_write(entity, &action, stored)?;
    Ok(PlannedStep { action, returned, exported, unique })
}

/// Opening a large value can fail, so it comes before the write, and cannot wait for the item that the store returns.
fn opens_stored_values(input: &Input<'_>, draft: &Draft<'_>) -> bool {
    let entity = input.instance.entity;
    let is_replaced = |field| matches!(draft.base, Base::Unread) && draft.is_touched(field);
    entity.large_fields().any(|(field, ..)| input.call.shows(entity, field) && !is_replaced(field))
}

impl Draft<'_> {
    /// That the item still exists or does not, and that the values which were used are as they were.
    pub fn conditions(&self) -> Vec<Condition> {
        let key = Path::new(self.table.partition_attribute());
        match self.base {
            Base::Vacant(None) => vec![Condition::Missing(key)],
            _ => {
                [Condition::Exists(key)].into_iter().chain(self.used.iter().filter_map(|it| self.as_read(it))).collect()
            }
        }
    }

    /// That the other fields are as they were, so that the record is what the write leaves. Those that change on every
    /// write come first, in case they do not all fit.
    fn conditions_for_response(&mut self) -> Planning<Vec<Condition>> {
        let (entity, required) = (self.entity, std::mem::take(&mut self.used));
        (0..entity.fields.len()).try_for_each(|field| self.use_after(field))?;
        let first = entity.fields.iter().filter(|field| field.changes_on_every_write());
        let mut attributes = Vec::from_iter(first.map(|field| field.attribute.as_str()));
        attributes.retain(|attribute| self.used.remove(attribute));
        attributes.extend(&self.used);
        attributes.retain(|attribute| !required.contains(attribute));
        Ok(attributes.into_iter().filter_map(|attribute| self.as_read(attribute)).collect())
    }

    fn as_read(&self, attribute: &str) -> Option<Condition> {
        let (Base::Stored(item) | Base::Vacant(Some(item))) = self.base else { return None };
        if self.table.key.has(attribute) {
            return None;
        }
        Some(match item.get(attribute) {
            Some(value) => Condition::equals(Path::new(attribute), value.clone()),
            None => Condition::Missing(Path::new(attribute)),
        })
    }

    /// The whole of a new item.
    pub fn into_item(self, key: &Item) -> Item {
        let mut item = self.after;
        for field in self.entity.fields.iter().filter(|field| field.key_only) {
            item.remove(&field.attribute);
        }
        item.into_iter().chain(self.entity.marker.iter().cloned()).chain(key.clone()).collect()
    }

    /// Only what was written, so that attributes which the schema does not name stay.
    pub fn into_update(mut self, mut updates: Vec<Update>) -> Change {
        updates.extend(self.written.into_iter().map(|attribute| match self.after.remove(attribute) {
            Some(value) => Update::Set(Path::new(attribute), Term::Value(value)),
            None => Update::Remove(Path::new(attribute)),
        }));
        if updates.is_empty() { Change::Check } else { Change::Update(updates) }
    }
}
