//! The clauses of `apply`.

use std::collections::HashSet;

use leadkey_store::{Item, Number, Segment, Value};

use super::{Bindings, Expr, Operator, Place};
use crate::fault::{Fault, Result};
use crate::types::{Proto, Type};

#[derive(Debug, Clone, PartialEq)]
pub struct Clause {
    pub target: Place,
    pub edit: Edit,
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
    pub fn operand(&self) -> Option<&Expr> {
        match &self.edit {
            Edit::Set(operand) | Edit::AddMembers(operand) | Edit::DeleteMembers(operand) => Some(operand),
            Edit::Remove => None,
        }
    }

    /// Whether its value comes, in any part, from the request.
    pub fn is_the_callers(&self) -> bool {
        let mut found = false;
        let mut visit = |leaf: &Expr| found |= matches!(leaf, Expr::Request(_) | Expr::Each(_));
        self.operand().into_iter().for_each(|operand| operand.leaves(&mut visit));
        found
    }

    /// Whether it counts on from a stored time that is unset or zero.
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
                        && term.evaluate(bindings, before).is_ok_and(|time| time.as_number() == Some(Number::ZERO))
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
        let members = |list: &Value| if let Value::L(members) = list { members.clone() } else { Vec::new() };
        let logical = match &self.edit {
            Edit::Remove => return Ok(None),
            // Copying an unset field unsets the target.
            Edit::Set(copied @ (Expr::Field(from) | Expr::Step(_, from)))
                if from.presence && copied.stored(bindings, before).is_none() =>
            {
                return Ok(None);
            }
            Edit::Set(sum @ Expr::Binary(Operator::Plus | Operator::Minus, ..)) if self.target.is_a_float() => {
                // Taking away all that a read showed leaves nothing, whatever further digits were stored.
                let as_read = sum.rounded_sum(bindings, before, false)?;
                Value::N(if as_read.is_zero() { as_read } else { sum.rounded_sum(bindings, before, true)? })
            }
            Edit::Set(value) => value.evaluate(bindings, before)?.into_owned(),
            Edit::AddMembers(more) => {
                Value::L([members(&*self.target.load(before)?), members(&*more.evaluate(bindings, before)?)].concat())
            }
            Edit::DeleteMembers(gone) => {
                let gone = HashSet::<Value>::from_iter(members(&*gone.evaluate(bindings, before)?));
                Value::L(
                    members(&*self.target.load(before)?).into_iter().filter(|member| !gone.contains(member)).collect(),
                )
            }
        };
        self.target.ty.store(logical).map_err(|fault| fault.within(&self.target.name))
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
