//! The clauses of `apply`.

use std::borrow::Cow;
use std::collections::HashSet;

use leadkey_store::{Item, Number, Segment, Text, Value};

use super::{Bindings, Expr, Operator, Place, other_type, unfit_result};
use crate::fault::{Fault, Result};
use crate::types::{Proto, Type, members, set_of};

#[derive(Debug, Clone, PartialEq)]
pub struct Clause {
    pub target: Place,
    pub edit: Edit,
    /// Whether stored values are taken as a read shows them, and not with all their digits and in their own spelling.
    /// A key must hold what a query will ask for, and a sum must agree with the condition that allowed it.
    pub normalizes: bool,
    /// Whether its value, or the place that it changes, comes in any part from the request.
    pub is_the_callers: bool,
    pub(super) has_subscripts: bool,
}

/// `ADD` of a number is compiled to `SET` of a sum.
#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    Set(Expr),
    Remove,
    AddMembers(Expr),
    DeleteMembers(Expr),
}

impl Clause {
    pub(crate) fn new(target: Place, edit: Edit) -> Self {
        let clause = Self { target, edit, normalizes: false, is_the_callers: false, has_subscripts: false };
        let (mut is_the_callers, mut has_subscripts) = (false, !clause.target.subscripts.is_empty());
        clause.leaves(&mut |leaf| {
            is_the_callers |= matches!(leaf, Expr::Request(_) | Expr::Each(_));
            has_subscripts |= leaf.place().is_some_and(|place| !place.subscripts.is_empty());
        });
        Self { is_the_callers, has_subscripts, ..clause }
    }

    /// Elements set past the end of a list are appended in order. Removals go last and from the back, so that none
    /// moves an element that is named. An error is the name of a place that is changed twice.
    pub(crate) fn in_order(mut clauses: Vec<Self>) -> std::result::Result<Vec<Self>, Text> {
        clauses.sort_by(|a, b| a.target.path.cmp(&b.target.path));
        if let Some(pair) = clauses.windows(2).find(|pair| pair[0].target.path.overlaps(&pair[1].target.path)) {
            return Err(pair[0].target.name.clone());
        }
        let removals = Vec::from_iter(clauses.extract_if(.., |clause| clause.edit == Edit::Remove));
        Ok(clauses.into_iter().chain(removals.into_iter().rev()).collect())
    }

    /// Calls `visit` on every leaf of its operand, and of the operands in its target's brackets.
    pub fn leaves<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        let subscripts = self.target.subscripts.iter().map(|subscript| &subscript.value);
        self.operand().into_iter().chain(subscripts).for_each(|operand| operand.leaves(visit));
    }

    pub fn operand(&self) -> Option<&Expr> {
        match &self.edit {
            Edit::Set(operand) | Edit::AddMembers(operand) | Edit::DeleteMembers(operand) => Some(operand),
            Edit::Remove => None,
        }
    }

    /// Whether the caller's value is laid over the stored one, so that its fields are guarded one by one.
    pub fn overlays(&self) -> bool {
        let is_given = matches!(self.edit, Edit::Set(Expr::Request(_) | Expr::Each(_)));
        matches!(self.target.ty, Type::Message(_)) || (is_given && self.target.ty.message().is_some())
    }

    /// Whether it is an `if_not_exists` of its own target, which has a value.
    pub fn keeps_target(&self, before: &Item) -> bool {
        matches!(&self.edit, Edit::Set(Expr::Binary(Operator::IfMissing, first, _)) if self.is_target(first))
            && self.target.get(before).is_some_and(|held| self.target.ty.kind().is_none_or(|kind| kind == held.kind()))
    }

    fn is_target(&self, operand: &Expr) -> bool {
        matches!(operand, Expr::Field(place) if place.path == self.target.path)
    }

    /// Whether it counts on from a stored time that is unset, or not after 1970.
    pub fn counts_from_no_time(&self, bindings: &Bindings<'_>, before: &Item) -> bool {
        fn is_no_time(term: &Expr, bindings: &Bindings<'_>, before: &Item) -> bool {
            match term {
                Expr::Binary(Operator::Plus, a, b) => [a, b].into_iter().any(|it| is_no_time(it, bindings, before)),
                Expr::Binary(Operator::Minus, a, _) => is_no_time(a, bindings, before),
                Expr::Binary(Operator::IfMissing, first, fallback) => {
                    is_no_time(first.or_if_missing(fallback, bindings, before), bindings, before)
                }
                Expr::Field(place) | Expr::Step(_, place) => {
                    place.ty.scalar().is_some_and(|scalar| matches!(scalar.proto, Proto::Timestamp | Proto::Date))
                        && term.evaluate(bindings, before).is_ok_and(|time| time.as_number() <= Some(Number::ZERO))
                }
                _ => false,
            }
        }
        self.operand().is_some_and(|sum| matches!(sum, Expr::Binary(..)) && is_no_time(sum, bindings, before))
    }

    /// The fields whose stored values the outcome depends on.
    pub fn reads(&self) -> Vec<usize> {
        let keeps_some = !self.target.path.nested.is_empty() || !matches!(self.edit, Edit::Set(_) | Edit::Remove);
        let mut fields = Vec::from_iter(keeps_some.then_some(self.target.field));
        if let Some(operand) = self.operand() {
            operand.leaves(&mut |leaf| {
                fields.extend(if let Expr::Field(place) = leaf { Some(place.field) } else { None })
            });
        }
        fields
    }

    /// The target's new stored value, computed from the record as it was; `None` removes it.
    pub fn outcome(&self, bindings: &Bindings<'_>, before: &Item) -> Result<Option<Value>> {
        match &self.edit {
            Edit::Remove => Ok(None),
            // Copying an unset field unsets the target.
            Edit::Set(copied @ (Expr::Field(from) | Expr::Step(_, from)))
                if from.presence && copied.stored(bindings, before).is_none() =>
            {
                Ok(None)
            }
            Edit::Set(value) => self.stored_form(value, bindings, before),
            Edit::AddMembers(operand) | Edit::DeleteMembers(operand) => self.changed_set(operand, bindings, before),
        }
    }

    /// An operand as the target stores it. What is stored already is not decoded, since that could cut its digits.
    fn stored_form(&self, operand: &Expr, bindings: &Bindings<'_>, before: &Item) -> Result<Option<Value>> {
        let ty = &self.target.ty;
        match (operand, operand.stored(bindings, before)) {
            (Expr::Field(from) | Expr::Step(_, from), Some(stored)) if from.ty == *ty && !self.normalizes => {
                if ty.kind().is_some_and(|kind| kind != stored.kind()) {
                    return Err(ty.mismatch(stored).within(&from.name));
                }
                Ok(Some(stored.clone()))
            }
            (Expr::Binary(Operator::IfMissing, first, fallback), _) => {
                self.stored_form(first.or_if_missing(fallback, bindings, before), bindings, before)
            }
            (Expr::Binary(Operator::Append, left, right), _) if matches!(ty, Type::List(_)) => {
                match (self.stored_form(left, bindings, before)?, self.stored_form(right, bindings, before)?) {
                    (Some(Value::L(mut list)), Some(Value::L(more))) => {
                        list.extend(more);
                        Ok(Some(Value::L(list)))
                    }
                    _ => Err(self.blamed(other_type())),
                }
            }
            (Expr::Binary(Operator::Plus | Operator::Minus, ..), _) if self.target.is_a_float() => {
                let (sum, is_counter) = (self.float_sum(operand, bindings, before)?, self.is_float_counter());
                let sum = Cow::Owned(Value::N(sum));
                self.store(if is_counter { sum } else { ty.as_read(sum) })
            }
            _ => self.store(ty.as_read(operand.evaluate(bindings, before)?)),
        }
    }

    /// Whether it adds to a float as DynamoDB would, keeping every digit.
    fn is_float_counter(&self) -> bool {
        let mut adds_to_target = false;
        self.operand().into_iter().for_each(|sum| sum.leaves(&mut |leaf| adds_to_target |= self.is_target(leaf)));
        adds_to_target && !self.normalizes
    }

    /// Exact where 38 digits hold it, and else the nearest double.
    fn float_sum(&self, sum: &Expr, bindings: &Bindings<'_>, before: &Item) -> Result<Number> {
        let term = |term: &Expr| self.float_sum(term, bindings, before);
        match (sum, sum.stored(bindings, before)) {
            (Expr::Binary(operator @ (Operator::Plus | Operator::Minus), left, right), _) => {
                let (first, second) = (term(left)?, term(right)?);
                let second = if *operator == Operator::Minus { second.negated() } else { second };
                let rounded = |_| format!("{:e}", first.to_f64() + second.to_f64()).parse();
                first.checked_add(second).or_else(rounded).map_err(|error| left.blamed(unfit_result(error)))
            }
            (Expr::Binary(Operator::IfMissing, first, fallback), _) => {
                term(first.or_if_missing(fallback, bindings, before))
            }
            (_, Some(stored)) if self.is_target(sum) && self.is_float_counter() => {
                let every_digit = self.target.ty.load(stored).map_err(|fault| self.blamed(fault))?;
                every_digit.as_number().ok_or_else(other_type)
            }
            _ => sum.evaluate(bindings, before)?.as_number().ok_or_else(other_type),
        }
    }

    /// Members are matched by their values, and those that stay keep their spelling.
    fn changed_set(&self, operand: &Expr, bindings: &Bindings<'_>, before: &Item) -> Result<Option<Value>> {
        let list = |value: &Value| if let Value::L(list) = value { list.clone() } else { Vec::new() };
        let (values, mut named) = (list(&*self.target.load(before)?), list(&*operand.evaluate(bindings, before)?));
        let stored = self.target.get(before).map(members).unwrap_or_default();
        if matches!(self.edit, Edit::DeleteMembers(_)) {
            let gone = HashSet::<Value>::from_iter(named);
            let kept = stored.into_iter().zip(values).filter(|(_, value)| !gone.contains(value));
            return Ok(set_of(kept.map(|(member, _)| member).collect()));
        }
        let held = HashSet::<Value>::from_iter(values);
        named.retain(|value| !held.contains(value));
        let added = self.store(Cow::Owned(Value::L(named)))?;
        Ok(set_of([stored, added.as_ref().map(members).unwrap_or_default()].concat()))
    }

    fn store(&self, logical: Cow<'_, Value>) -> Result<Option<Value>> {
        self.target.ty.store(logical.into_owned()).map_err(|fault| self.blamed(fault))
    }

    fn blamed(&self, fault: Fault) -> Fault {
        fault.within(&self.target.name)
    }

    /// Puts a nested outcome into the top-level field's value. Missing messages and maps on the way are created.
    pub fn place(&self, outcome: Option<Value>, top: &mut Option<Value>) -> Result<()> {
        let Some(value) = outcome else {
            remove(top, &self.target.path.nested);
            return Ok(());
        };
        let mut place = top.get_or_insert(Value::Null);
        for (depth, segment) in self.target.path.nested.iter().enumerate() {
            place = match (container(place, segment), segment) {
                (Value::M(map), Segment::Name(name)) => {
                    if map.get(name).is_none() {
                        map.insert(name.clone(), Value::Null);
                    }
                    map.get_mut(name)
                }
                (Value::L(list), Segment::Index(index)) => {
                    let appends = *index >= list.len() && depth + 1 == self.target.path.nested.len();
                    list.extend(appends.then_some(Value::Null));
                    if appends { list.last_mut() } else { list.get_mut(*index) }
                }
                _ => return Err(self.wrong_parent()),
            }
            .ok_or_else(|| Fault::request("lies in a list element that does not exist").within(&self.target.name))?;
        }
        *place = value;
        Ok(())
    }

    /// Free-form data may hold any type, so there the item is not at fault.
    fn wrong_parent(&self) -> Fault {
        let fault = if matches!(self.target.ty, Type::Json(_)) { Fault::request } else { Fault::stored };
        fault("lies in a value that is stored as another type").within(&self.target.name)
    }
}

/// Where the path leads nowhere, nothing changes.
fn remove(top: &mut Option<Value>, path: &[Segment]) {
    let Some((last, parents)) = path.split_last() else { return *top = None };
    let Some(top) = top else { return };
    let parent = parents.iter().try_fold(top, |parent, segment| match (parent, segment) {
        (Value::M(map), Segment::Name(name)) => map.get_mut(name),
        (Value::L(list), Segment::Index(index)) => list.get_mut(*index),
        _ => None,
    });
    match (parent, last) {
        (Some(Value::M(map)), Segment::Name(name)) => drop(map.remove(name)),
        (Some(Value::L(list)), Segment::Index(index)) if *index < list.len() => drop(list.remove(*index)),
        _ => {}
    }
}

fn container<'a>(value: &'a mut Value, segment: &Segment) -> &'a mut Value {
    match (&*value, segment) {
        (Value::Null, Segment::Name(_)) => *value = Value::M(Item::new()),
        (Value::Null, Segment::Index(_)) => *value = Value::L(Vec::new()),
        _ => {}
    }
    value
}
