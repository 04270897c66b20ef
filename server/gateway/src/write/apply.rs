//! The clauses of `apply`: left to the store where it can evaluate them, and else computed from the item.

use std::borrow::Cow;

use leadkey_error::Error;
use leadkey_schema::codec::Unpopulated;
use leadkey_schema::expr::{Clause, Edit, Expr, Place};
use leadkey_schema::types::{ScopeSet, Type};
use leadkey_store::Segment;

use super::draft::{Base, Planning};
use super::edits::{Editor, is_enum, is_unset};

impl Editor<'_, '_> {
    pub fn apply(&mut self, clause: &Clause) -> Planning<()> {
        let (at, field) = (clause.target.field, &self.instance.entity.fields[clause.target.field]);
        // What the schema itself sets needs no scope.
        let scopes = if clause.is_the_callers() { self.context.permit.scopes } else { ScopeSet::ALL };
        let mut reads = clause.reads();
        if field.large.is_some() {
            reads.into_iter().try_for_each(|field| self.draft.know_before(field))?;
            let value = self.packed_outcome(clause)?;
            return self.set(at, value, true, scopes);
        }
        // Never, moved by any time, is never. Counting from zero would expire the item.
        let is_never = self.instance.entity.expire_time == Some(at)
            && clause.counts_from_no_time(self.bindings, &self.draft.before);
        // A query looks for the value that a read shows, so a key must hold no further digits.
        let is_a_float_key =
            clause.target.is_a_float() && self.instance.entity.indexes.iter().any(|key| key.fields.contains(&at));
        if self.draft.base == Base::Unread
            && !is_never
            && !is_a_float_key
            && reads.contains(&at)
            && field.rivals(&self.instance.entity.fields).next().is_none()
            && !field.key_only
            && let Some(operand) = clause.operand().map(|operand| operand.bind(self.bindings)).transpose()?
            && !may_be_unset(&operand, &clause.target)
            && let Some((action, condition)) = clause.pushed_down(&operand)
        {
            self.draft.change_in_place(at, action, condition);
            return Ok(());
        }
        let is_given = matches!(clause.edit, Edit::Set(Expr::Request(_) | Expr::Each(_)));
        let overlays =
            matches!(clause.target.ty, Type::Message(_)) || (is_given && clause.target.ty.message().is_some());
        reads.extend(overlays.then_some(at));
        reads.into_iter().try_for_each(|field| self.draft.know_before(field))?;
        let stored = clause.target.get(&self.draft.before);
        let is_element = matches!(clause.target.path.nested.last(), Some(Segment::Index(_)));
        if clause.edit == Edit::Remove && is_element && self.draft.before.at(&clause.target.path).is_none() {
            return Ok(());
        }
        let mut outcome = if is_never { None } else { clause.outcome(self.bindings, &self.draft.before)? };
        if is_a_float_key {
            outcome = outcome.map(|value| clause.target.as_read(Cow::Owned(value)).into_owned());
        }
        if let Some(value) = outcome.as_ref().filter(|_| overlays) {
            let overlay = self.overlay(scopes).at(&clause.target);
            outcome = Some(
                overlay
                    .value(&clause.target.ty, value, stored, Unpopulated::Clear)
                    .map_err(|fault| fault.within(&clause.target.name))?,
            );
        }
        if outcome.is_none() && is_element && clause.edit != Edit::Remove {
            return Err(Error::bad_request(&clause.target.name, "is an element of a list, and cannot be unset").into());
        }
        outcome.take_if(|value| is_unset(value, &clause.target.ty, clause.target.presence));
        let mut value =
            self.draft.after.get(&field.attribute).filter(|_| !clause.target.path.nested.is_empty()).cloned();
        let sets = outcome.is_some();
        clause.place(outcome, &mut value)?;
        if let Some(value) = value.as_mut().filter(|_| sets) {
            let displaced = self.overlay(scopes).displace_along(&field.ty, &clause.target.path.nested, value);
            displaced.map_err(|fault| fault.within(&field.name))?;
        }
        self.set(at, value, sets, scopes)
    }
}

/// The store would keep such a value, so the gateway must compute the outcome.
fn may_be_unset(operand: &Expr, target: &Place) -> bool {
    let mut found = is_enum(&target.ty);
    operand.leaves(&mut |leaf| found |= matches!(leaf, Expr::Constant(value) if value.length() == Some(0)));
    found && !target.presence
}
