//! Turns what a step has written into what is stored, in the types that the item's other writers use.

use leadkey_error::Error;
use leadkey_schema::types::{Field, Messages, Role, Type};
use leadkey_store::{Condition, Kind, Path, Value};

use crate::draft::{Base, Draft, Halt, Planning};

/// The attributes whose stored form is not the record's. `None` is one that cannot be stored.
pub(crate) type Spelt<'a> = Vec<(&'a str, Option<Value>)>;

impl<'a> Draft<'a> {
    /// Leaves the record as a later read will find it, since a list that is stored as a set loses its order.
    pub fn spell(&mut self, messages: &Messages) -> Planning<Spelt<'a>> {
        let mut spelt = Vec::new();
        for (at, field) in self.entity.fields.iter().enumerate() {
            if field.key_only || !(self.is_new() || self.is_assigned(at)) {
                continue;
            }
            if field.formerly.is_some() {
                self.spell_in_one_form(messages, at, &mut spelt)?;
                continue;
            }
            let old = self.stored(field).zip(self.before.get(&field.attribute));
            let is_native = !field.holds_json && old.is_none_or(|(stored, read)| stored == read);
            let Some(value) = self.after.get(&field.attribute).filter(|_| !is_native) else { continue };
            let stored = messages.spelt(field, value.clone(), old, self.is_replaced(at))?;
            match &stored {
                Some(stored) => {
                    let read = messages.conformed(field, stored).unwrap_or_else(|| stored.clone());
                    self.after.insert(field.attribute.clone(), read);
                }
                None => drop(self.after.remove(&field.attribute)),
            }
            spelt.push((field.attribute.as_str(), stored));
        }
        Ok(spelt)
    }

    /// Writes a field that has `formerly` in the form of its phase, and removes the other.
    fn spell_in_one_form(&mut self, messages: &Messages, at: usize, spelt: &mut Spelt<'a>) -> Planning<()> {
        let (entity, field) = (self.entity, &self.entity.fields[at]);
        let form = field.written_formerly().unwrap_or(field);
        let formerly = if let Base::Stored(item) = self.base { messages.held_formerly(field, item) } else { None };
        let held = field.former().zip(formerly).or(self.stored(field).map(|stored| (field, stored)));
        let old = held.filter(|(its, _)| its.has_type_of(form)).map(|(_, stored)| stored);
        let pending = || {
            let (name, entity) = (&field.name, &entity.name);
            let why = format!("a sidecar of another schema is live, and its `{name}` of `{entity}` cannot hold this");
            Error::schema_pending(why).with_field(name.as_str())
        };
        let value = self.after.get(&field.attribute);
        let stored = match value {
            None => None,
            // The record may hold a time less finely than the item does.
            _ if old.is_some() && value == self.before.get(&field.attribute) => old.cloned(),
            Some(value) => match field.ty.converted(&form.ty, value.clone()).ok_or_else(pending)? {
                None => None,
                Some(value) => {
                    let read = old.map(|old| messages.conformed(form, old).unwrap_or_else(|| old.clone()));
                    messages.spelt(form, value, old.zip(read.as_ref()), self.is_replaced(at))?
                }
            },
        };
        let read = match &stored {
            Some(stored) => messages.converted(form, field, stored).unwrap_or_else(|| value.cloned()),
            None => None,
        };
        // A former set has dropped the repeats of a list.
        if let (Some(Value::L(given)), Some(Value::L(read))) = (value, &read)
            && read.len() < given.len()
        {
            return Err(pending().into());
        }
        self.put(&field.attribute, read);
        for attribute in field.attributes() {
            spelt.push((attribute.as_str(), if *attribute == form.attribute { stored.clone() } else { None }));
            if !self.is_new() {
                self.written.insert(attribute);
            }
        }
        Ok(())
    }

    /// What a record holds for a set that has lost its last member. As a list or JSON text it can stay, empty.
    pub fn emptied_set(&self, field: &Field) -> Option<Value> {
        let can_stay = |stored: &Value| matches!(stored.kind(), Kind::L | Kind::S | Kind::Null);
        let is_set = matches!(field.ty, Type::Set(_)) && field.formerly.is_none();
        (is_set && self.stored(field).is_some_and(can_stay)).then_some(Value::Null)
    }

    fn stored(&self, field: &Field) -> Option<&'a Value> {
        if let Base::Stored(item) = self.base { item.get(&field.attribute) } else { None }
    }

    /// For an item that was not read: that no attribute which is written has a type that [`Self::spell`] would keep.
    pub fn has_declared_types(&self) -> Planning<Vec<Condition>> {
        let mut conditions = Vec::new();
        let assigned = self.entity.fields.iter().enumerate().filter(|(at, _)| self.is_assigned(*at));
        for (_, field) in
            assigned.filter(|(_, field)| !field.key_only && !field.is_verbatim && field.role != Role::Etag)
        {
            let path = || Path::new(field.attribute.clone());
            let is_kind = |kind| Condition::IsKind(path(), kind);
            match (&field.ty, self.after.get(&field.attribute)) {
                _ if field.holds_json => return Err(Halt::NeedsRead),
                (Type::Scalar(scalar), Some(value)) => {
                    let kinds =
                        [Kind::S, Kind::N, Kind::Bool].into_iter().filter(|it| scalar.spelt_as(value, *it).is_some());
                    conditions.extend(kinds.map(|kind| Condition::Not(Box::new(is_kind(kind)))));
                }
                (Type::Set(_), _) | (_, Some(_)) => {
                    let Some(kind) = field.ty.kind() else { continue };
                    let null = self.after.get(&field.attribute).map(|_| is_kind(Kind::Null));
                    conditions.push(Condition::Or(
                        [Condition::Missing(path()), is_kind(kind)].into_iter().chain(null).collect(),
                    ));
                }
                (_, None) => {}
            }
        }
        Ok(conditions)
    }
}
