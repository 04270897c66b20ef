//! DynamoDB's limits on the size of a write's own expressions.

use super::require;
use crate::expression::Printer;
use crate::{Action, Change, Condition, Operand, Path, Result, Segment, Term, Write, limits};

/// No part of an expression prints to more than about 110 bytes or 6 operators, so one with this few is not worth
/// printing.
const FEW_PARTS: usize = 32;

/// Two expressions of 4,096 bytes cannot hold 10,000 placeholders between them.
const PLACEHOLDER_DIGITS: usize = 4;

/// Whether DynamoDB takes the condition's length and its count of operators, beside any update.
pub fn condition_fits(condition: &Condition) -> bool {
    if condition_parts(condition) <= FEW_PARTS {
        return true;
    }
    let text = Printer::default().condition(condition);
    // The update is printed first and takes the short placeholders.
    let digits = text.split(['#', ':']).skip(1).map(|rest| rest.bytes().take_while(u8::is_ascii_digit).count());
    let margin = digits.map(|digits| PLACEHOLDER_DIGITS.saturating_sub(digits)).sum::<usize>();
    text.len() + margin <= limits::EXPRESSION_BYTES && count_operators(&text) <= limits::EXPRESSION_OPERATORS
}

/// Each comparison, function, `AND`, `OR` and `NOT` counts once. They are counted in the text, because the printer
/// spells some conditions with several, and no name or value reaches it.
fn count_operators(condition: &str) -> usize {
    let is_operator =
        |word: &&str| word.starts_with(|first: char| first.is_ascii_alphabetic() || "<=>".contains(first));
    condition.split([' ', '(']).filter(is_operator).count()
}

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
        let condition = write.condition.as_ref().map(|condition| printer.condition(condition)).unwrap_or_default();
        let bytes = condition.len();
        require!(bytes <= limit, "the condition is an expression of {bytes} bytes; the limit is {limit}");
        let (operators, limit) = (count_operators(&condition), limits::EXPRESSION_OPERATORS);
        require!(operators <= limit, "the condition has {operators} operators and functions; the limit is {limit}");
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
