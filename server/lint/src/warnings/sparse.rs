//! Indexes that hold less than their readers expect.

use leadkey_schema::expr::{Edit, Expr};
use leadkey_schema::{Entity, Key, Method, Step};

use super::{ACCIDENTALLY_SPARSE, Review};
use crate::is_always_set;
use crate::site::Site;

impl Review<'_> {
    pub(super) fn accidentally_sparse(&mut self, entity: &Entity) {
        for (key, index) in entity.indexes.iter().filter_map(|key| Some((key, key.index?))) {
            let needed = key.slots().filter(|slot| !slot.or_empty).filter_map(|slot| slot.field);
            for field in needed.filter(|field| !is_always_set(entity, *field)) {
                let Some((cause, hint)) = self.never_set(entity, field).or_else(|| self.left_out(entity, key, field))
                else {
                    continue;
                };
                let (name, index) = (&entity.fields[field].name, &self.schema.table_of(entity).indexes[index].name);
                let message =
                    format!("an item of `{}` without `{name}` is not in index `{index}`, {cause}", entity.name);
                self.warn(ACCIDENTALLY_SPARSE, Site::key(self.schema, entity, key), message, hint);
            }
        }
    }

    /// The cause and its fix, where methods create items and none gives them the field.
    fn never_set(&self, entity: &Entity, field: usize) -> Option<(String, String)> {
        let writers = self.writers(entity);
        let can_set = |step: &Step| {
            step.values.iter().any(|it| it.field == field) || step.apply.iter().any(|it| it.target.field == field)
        };
        let (creator, _) = writers.iter().find(|(_, step)| step.verb.may_create())?;
        let hint = format!("add it to the request of `{}`, or set it with `apply`", creator.descriptor.name());
        writers.iter().all(|(_, step)| !can_set(step)).then(|| ("and no method sets it".into(), hint))
    }

    /// A query that asks about a field rightly misses an item that lacks it. It should not miss one for want of a value
    /// that it only sorts by.
    fn left_out(&self, entity: &Entity, key: &Key, field: usize) -> Option<(String, String)> {
        let expects_all = |method: &&Method| {
            let selections =
                method.operation.list().filter(|list| !list.scan).into_iter().flat_map(|list| &list.selections);
            let mut own = selections.filter(|selection| selection.entity == entity.id);
            own.any(|selection| {
                !selection.fixes(field) && selection.sort.places().iter().all(|place| place.field != field)
            })
        };
        let reader = self.readers(entity, key.index?).into_iter().find(expects_all)?;
        if self.is_set_with(entity, key, field) {
            return None;
        }
        let creators = Vec::from_iter(self.writers(entity).into_iter().filter(|(_, step)| step.verb.may_create()));
        let is_optional =
            entity.descriptor.get_field(entity.fields[field].number).is_some_and(|it| it.containing_oneof().is_some());
        let cause = match creators.iter().find(|(method, step)| !sets(method, step, field)) {
            Some((method, _)) => format!("`{}` can create one", method.descriptor.name()),
            None if creators.is_empty() && is_optional => "the field is optional".into(),
            None => return None,
        };
        let name = &entity.fields[field].name;
        Some((
            format!("so `{}` leaves it out; {cause}", reader.descriptor.name()),
            format!(
                "to keep such items, write `{{{name}|or_empty}}` or `require` the value; to leave them out, say so with `when: \"attribute_exists({name})\"`"
            ),
        ))
    }

    /// Whether `when` names the field, or a write sets the field together with one that `when` names, as with a
    /// status and its date.
    fn is_set_with(&self, entity: &Entity, key: &Key, field: usize) -> bool {
        let named = Vec::from_iter(key.when.places().iter().map(|place| place.field));
        let sets_both = |(method, step): &(&Method, &Step)| {
            sets(method, step, field) && step.apply.iter().any(|clause| named.contains(&clause.target.field))
        };
        named.contains(&field) || self.writers(entity).iter().any(sets_both)
    }
}

/// Whether the step gives the field a value, whatever the request holds.
fn sets(method: &Method, step: &Step, field: usize) -> bool {
    let is_checked = |value: &Expr| {
        let mut is_named = false;
        method.access.require.leaves(&mut |leaf| is_named |= Some(leaf) == value.source());
        // A key's value may not be empty.
        is_named
            || method
                .operation
                .steps()
                .iter()
                .flat_map(|step| &step.key)
                .any(|binding| binding.value.source() == value.source())
    };
    let applied = step.apply.iter().filter(|clause| clause.target.field == field).any(|clause| match &clause.edit {
        // An expression refuses a request that leaves out an optional value, but takes an empty string.
        Edit::Set(value @ (Expr::Request(place) | Expr::Each(place))) => place.presence || is_checked(value),
        edit => matches!(edit, Edit::Set(_)),
    });
    applied || step.values.iter().any(|binding| binding.field == field && is_checked(&binding.value))
}
