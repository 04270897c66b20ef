//! Methods that do their job the costly or the confusing way.

use leadkey_schema::expr::{Expr, Place, Predicate};
use leadkey_schema::{Entity, Key, List, Method, Operation, Selection, Step, Verb};
use leadkey_store::Comparison;

use super::{FILTER_NEEDS_INDEX, Review, SINGLE_WRITE_TRANSACTION, UNRESUMABLE_WATCH};
use crate::site::Site;

/// A part of a filter that picks items as a key could.
struct Pick<'a> {
    place: &'a Place,
    is_constant: bool,
}

impl Review<'_> {
    pub(super) fn filter(&mut self, method: &Method) {
        let Operation::List(list) = &method.operation else { return };
        for selection in &list.selections {
            let entity = &self.schema[selection.entity];
            let Some(key) = entity.key_in(list.index) else { continue };
            // Where the key already names one item, the filter discards that at most.
            let is_fixed = |key: &Key| key.fields.iter().all(|field| selection.fixes(*field));
            if !list.scan && is_fixed(&entity.key) {
                continue;
            }
            // A key serves one range, so a second has to be a filter.
            let has_range = selection.sort.places().iter().any(|place| !selection.fixes(place.field));
            let Some(pick) = selection.filter.conjuncts().iter().find_map(|part| pick(part, has_range)) else {
                continue;
            };
            let whole = if list.scan { "the scan reads" } else { "in its key range" };
            let (method_name, name) = (method.descriptor.name(), &pick.place.name);
            let message =
                format!("`{method_name}` picks items by `{name}` in a filter, so it pays for every item {whole}");
            let hint = self.instead(entity, key, list, selection, &pick);
            return self.warn(FILTER_NEEDS_INDEX, Site::method(method).near("filter"), message, hint);
        }
    }

    fn instead(&self, entity: &Entity, read: &Key, list: &List, selection: &Selection, pick: &Pick<'_>) -> String {
        let (field, name) = (pick.place.field, &pick.place.name);
        let serves = |key: &&Key| {
            let is_open = |at: &usize| !selection.fixes(*at) && entity.tenancy != leadkey_schema::Tenancy::Owned(*at);
            let mut open = key.slots().filter_map(|slot| slot.field).filter(is_open);
            open.next() == Some(field) && open.all(|other| other == field || !key.partition_holds(other))
        };
        let table = self.schema.table_of(entity);
        match [read, &entity.key].into_iter().chain(&entity.indexes).find(serves).map(|key| key.index) {
            Some(index) if index == list.index && !list.scan => "the key can serve this: move it to `where`".into(),
            Some(Some(index)) => format!("query index `{}`, and move this to `where`", table.indexes[index].name),
            Some(None) => "query the table, and move this to `where`".into(),
            None if pick.is_constant => "query an index that has this condition as its `when`".into(),
            None => format!("query an index that has `{name}` in its key"),
        }
    }

    pub(super) fn watch(&mut self, method: &Method) {
        if matches!(&method.operation, Operation::Watch(watch) if watch.resume_token.is_none()) {
            let message = format!(
                "callers of `{}` miss the changes between one stream and the next, as after a restart",
                method.descriptor.name()
            );
            self.warn(UNRESUMABLE_WATCH, Site::method(method), message, "add `string resume_token` to the request");
        }
    }

    pub(super) fn transaction(&mut self, method: &Method) {
        let Operation::Write(writes) = &method.operation else { return };
        let Some(write) = writes.steps.iter().find(|step| step.verb.writes() && step.for_each.is_none()) else {
            return;
        };
        let is_on_its_item = |step: &Step| {
            std::ptr::eq(step, write)
                || (matches!(step.verb, Verb::Check { .. })
                    && step.entity == write.entity
                    && step.key == write.key
                    && step.error.is_none())
        };
        if !writes.steps.iter().all(is_on_its_item) || !is_declared_as_transaction(method) {
            return;
        }
        let verb = match write.verb {
            Verb::Create => "create",
            Verb::Put => "put",
            Verb::Delete => "delete",
            _ => "update",
        };
        let checks = if writes.steps.len() > 1 { ", with the check as its `condition`" } else { "" };
        self.warn(
            SINGLE_WRITE_TRANSACTION,
            Site::method(method).near("transact"),
            format!(
                "the transaction of `{}` is one write to one item, which is atomic by itself",
                method.descriptor.name()
            ),
            format!("add the step that is missing, or declare the method as `{verb}`{checks}"),
        );
    }
}

/// A comparison that every call makes. One with an optional request field only narrows a list on demand.
fn pick(part: &Predicate, has_range: bool) -> Option<Pick<'_>> {
    let (place, is_equality, value) = match part {
        Predicate::Compare(_, Comparison::NotEqual, _) => return None,
        Predicate::Compare(Expr::Field(place), comparison, value) => (place, *comparison == Comparison::Equal, value),
        Predicate::BeginsWith(Expr::Field(place), value) => (place, false, value),
        Predicate::And(parts) => return parts.iter().find_map(|part| pick(part, has_range)),
        _ => return None,
    };
    let mut is_optional = false;
    value.leaves(&mut |leaf| is_optional |= matches!(leaf, Expr::Request(it) if it.presence || it.enclosing.is_some()));
    let is_constant = matches!(value, Expr::Constant(_));
    // `archived = false` and `stock > 0` keep most items, so an index would spare little.
    let keeps_most = is_constant && (!is_equality || *value == Expr::Constant(place.ty.default()));
    let fits_a_key = place.path.nested.is_empty() && place.ty.scalar().is_some() && !value.reads_item();
    (fits_a_key && !is_optional && !keeps_most && (is_equality || !has_range)).then_some(Pick { place, is_constant })
}

/// The plan of a transaction of one step is that of the plain write, so only the annotation tells.
fn is_declared_as_transaction(method: &Method) -> bool {
    let options = method.descriptor.options();
    let mut patterns = options.extensions().filter(|(option, _)| option.full_name() == "leadkey.v1.pattern");
    patterns.any(|(_, pattern)| pattern.as_message().is_some_and(|pattern| pattern.has_field_by_name("transact")))
}
