//! Turns what a step has written into what is stored, in the types that the item's other writers use.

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

    /// What a record holds for a set that has lost its last member. As a list or JSON text it can stay, empty.
    pub fn emptied_set(&self, field: &Field) -> Option<Value> {
        let can_stay = |stored: &Value| matches!(stored.kind(), Kind::L | Kind::S | Kind::Null);
        (matches!(field.ty, Type::Set(_)) && self.stored(field).is_some_and(can_stay)).then_some(Value::Null)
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
