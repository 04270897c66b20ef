//! The clauses of `apply`. Each reads the item as it was before the write.

use std::borrow::Cow;

use leadkey_error::Error;
use leadkey_schema::expr::{Clause, Edit, Expr, NO_ITEM};
use leadkey_schema::types::ScopeSet;
use leadkey_store::{Segment, Value};

use crate::draft::{Base, Planning};
use crate::overlay::Unpopulated;
use crate::values::Editor;

impl Editor<'_, '_> {
    pub fn apply(&mut self, clause: &Clause) -> Planning<()> {
        let (at, target) = (clause.target.field, &clause.target);
        let field = &self.draft.entity.fields[at];
        // What the schema itself sets needs no scope.
        let scopes = if clause.is_the_callers { self.input.call.scopes } else { ScopeSet::ALL };
        let overlaid = clause.overlays().then_some(at);
        clause.reads().into_iter().chain(overlaid).try_for_each(|field| self.draft.use_before(field))?;
        if field.large.is_some() {
            let value = self.large_outcome(clause)?;
            return self.set(at, self.unless_left_out(clause, value), true, scopes);
        }

        let is_element = matches!(target.path.nested.last(), Some(Segment::Index(_)));
        if clause.edit == Edit::Remove && is_element && self.draft.before.at(&target.path).is_none() {
            return Ok(());
        }
        let outcome = self.outcome(clause, scopes)?;
        if outcome.is_none() && is_element && clause.edit != Edit::Remove {
            return Err(Error::bad_request(&target.name, "is an element of a list, and cannot be unset").into());
        }
        let sets = outcome.is_some();
        if target.path.nested.is_empty() {
            let emptied = || self.draft.emptied_set(field).filter(|_| clause.edit != Edit::Remove);
            self.set(at, self.unless_left_out(clause, outcome).or_else(emptied), sets, scopes)?;
            if overlaid.is_none() && !clause.reads().contains(&at) {
                self.draft.note_replaced(at);
            }
            return Ok(());
        }
        let mut value = self.draft.after.get(&field.attribute).cloned();
        clause.place(outcome, &mut value)?;
        if sets && let Some(value) = &mut value {
            let displaced = self.overlay(scopes).displace_along(&field.ty, &target.path.nested, value);
            displaced.map_err(|fault| fault.within(&field.name))?;
            let old = self.draft.after.get(&field.attribute);
            self.overlay(scopes).complete_along(&field.ty, &target.path.nested, old, value);
        }
        self.set(at, value, sets, scopes)
    }

    /// In a new item, a value that the caller left empty is as one that they did not give. So is a set that only loses
    /// members.
    fn unless_left_out(&self, clause: &Clause, outcome: Option<Value>) -> Option<Value> {
        let field = &self.draft.entity.fields[clause.target.field];
        match outcome {
            _ if !self.draft.is_new() || !(clause.is_the_callers || matches!(clause.edit, Edit::DeleteMembers(_))) => {
                outcome
            }
            _ => outcome.filter(|value| !field.is_unset(value)).or_else(|| field.when_new()),
        }
    }

    /// The target's new stored value. `None` removes it.
    fn outcome(&self, clause: &Clause, scopes: ScopeSet) -> Planning<Option<Value>> {
        let (target, bindings, before) = (&clause.target, &self.input.bindings, &self.draft.before);
        if clause.keeps_target(before) {
            return Ok(target.get(before).cloned());
        }
        if self.draft.entity.expire_time == Some(target.field) {
            if clause.reads().contains(&target.field) && self.has_ignored_ttl() {
                return Ok(before.at(&target.path).cloned());
            }
            // An unset expiry means never. Adding to it as if it were 1970 would expire the item.
            if clause.counts_from_no_time(bindings, before) {
                return Ok(before
                    .at(&target.path)
                    .filter(|it| clause.reads().contains(&target.field) && **it == Value::Null)
                    .cloned());
            }
        }
        let Some(mut value) = clause.outcome(bindings, before)? else { return Ok(None) };
        if clause.overlays() {
            let laid =
                self.overlay(scopes).at(target).value(&target.ty, &value, target.get(before), Unpopulated::Clear);
            value = laid.map_err(|fault| fault.within(&target.name))?;
        }
        Ok(if target.ty.is_unspecified(&value, target.presence) { None } else { Some(value) })
    }

    /// A number that DynamoDB ignores, such as -1, says never on purpose. Not even `if_not_exists` replaces it.
    fn has_ignored_ttl(&self) -> bool {
        let (entity, Base::Stored(item)) = (self.draft.entity, self.draft.base) else { return false };
        let ttl = entity.expire_time.and_then(|field| item.get(&entity.fields[field].attribute));
        ttl.and_then(Value::as_number).is_some() && entity.expiry(item, self.input.call.now).is_none()
    }

    /// A packed value that is copied is not opened here: the packer is told where it is.
    fn large_outcome(&mut self, clause: &Clause) -> Planning<Option<Value>> {
        let (input, at) = (self.input, clause.target.field);
        let own_record;
        let source = match clause.operand() {
            Some(Expr::Field(place)) => {
                own_record = self.draft.before.clone();
                Some((self.draft.entity.id, place, &own_record))
            }
            Some(Expr::Step(step, place)) => {
                let entity = input.call.method.operation.steps()[*step].entity;
                input.bindings.steps.get(*step).map(|record| (entity, place, record))
            }
            _ => None,
        };
        if let Some((entity, place, record)) = source
            && input.call.schema[entity].fields[place.field].large.is_some()
            && let Some(packed @ Value::M(_)) = place.get(record)
        {
            return self.packed(at, packed, Some((entity, place.field, record))).map(Some);
        }
        let value = match clause.operand() {
            // Borrowed, since it is large.
            Some(given @ (Expr::Request(_) | Expr::Each(_))) => Some(given.evaluate(&input.bindings, NO_ITEM)?),
            _ => clause.outcome(&input.bindings, &self.draft.before)?.map(Cow::Owned),
        };
        value.map(|value| self.packed(at, &value, None)).transpose()
    }
}
