//! DynamoDB's limits on the size of a write's own expressions.

use super::require;
use crate::expression::Printer;
use crate::{Action, Change, Condition, Operand, Path, Result, Segment, Term, Write, limits};

/// No part of an expression prints to more than about 100 bytes, so one with this few is not worth printing.
const FEW_PARTS: usize = 32;

pub(super) fn validate_request_size(write: &Write, transactional: bool) -> Result<()> {
    let actions = if let Change::Update(actions) = &write.change { &actions[..] } else { &[] };
    // A lone update is held to the item limit on a figure of its own, whatever item it would leave.
    let charge = 3 + actions.iter().map(action_charge).sum::<usize>();
    let limit = limits::ITEM_BYTES;
    require!(transactional || charge <= limit, "the update counts as {charge} bytes; the limit is {limit}");

    if actions.iter().map(action_parts).sum::<usize>() + write.condition.as_ref().map_or(0, condition_parts) > FEW_PARTS
    {
        let (mut printer, limit) = (Printer::default(), limits::EXPRESSION_BYTES);
        let bytes = printer.update(actions).len();
        require!(bytes <= limit, "the update is an expression of {bytes} bytes; the limit is {limit}");
        let bytes = write.condition.as_ref().map_or(0, |condition| printer.condition(condition).len());
        require!(bytes <= limit, "the condition is an expression of {bytes} bytes; the limit is {limit}");
    }
    Ok(())
}

/// The constants here and below are those that the dynoxide project reports measuring on AWS.
fn action_charge(action: &Action) -> usize {
    path_charge(action.path(), 4) - 4
        + match action {
            Action::Set(_, term) => 19 + term_charge(term),
            Action::Add(_, value) => 19 + value.size(),
            Action::Remove(_) | Action::Delete(..) => 1,
        }
}

fn term_charge(term: &Term) -> usize {
    match term {
        Term::Value(value) => value.size(),
        Term::Path(path) => 1 + path_charge(path, 14),
        Term::IfMissing(path, fallback) => 40 + path_charge(path, 14) + term_charge(fallback),
        Term::Plus(left, right) => 34 + term_charge(left) + term_charge(right),
        Term::Minus(left, right) | Term::Append(left, right) => 37 + term_charge(left) + term_charge(right),
    }
}

fn path_charge(path: &Path, each: usize) -> usize {
    let length = |segment: &Segment| match segment {
        Segment::Name(name) => name.len(),
        Segment::Index(index) => index.checked_ilog10().map_or(1, |log| log as usize + 1),
    };
    each + path.attribute.len() + path.nested.iter().map(|segment| each + length(segment)).sum::<usize>()
}

fn action_parts(action: &Action) -> usize {
    1 + action.path().nested.len() + if let Action::Set(_, term) = action { term_parts(term) } else { 0 }
}

fn term_parts(term: &Term) -> usize {
    match term {
        Term::Value(_) => 0,
        Term::Path(path) => path.nested.len(),
        Term::IfMissing(path, fallback) => 1 + path.nested.len() + term_parts(fallback),
        Term::Plus(left, right) | Term::Minus(left, right) | Term::Append(left, right) => {
            1 + term_parts(left) + term_parts(right)
        }
    }
}

fn condition_parts(condition: &Condition) -> usize {
    use Condition::*;
    let nested =
        |operand: &Operand| if let Operand::Path(path) | Operand::Size(path) = operand { path.nested.len() } else { 0 };
    1 + match condition {
        Compare(left, _, right) => nested(left) + nested(right),
        Exists(path) | Missing(path) | IsKind(path, _) | BeginsWith(path, _) | Contains(path, _) => path.nested.len(),
        And(conditions) | Or(conditions) => conditions.iter().map(condition_parts).sum(),
        Not(condition) => condition_parts(condition),
    }
}
