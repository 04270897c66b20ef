//! Rules for writes, which DynamoDB checks before it looks at the item.

use super::item::{validate_name, validate_value};
use super::request_size::validate_request_size;
use super::{require, validate_item, validate_key};
use crate::{Action, Change, Condition, Kind, Operand, Path, Result, Segment};
use crate::{TableDefinition, Term, Value, Write, limits};

pub fn validate_write(table: &TableDefinition, write: &Write, transactional: bool) -> Result<()> {
    let key = &write.target.key;
    validate_key(&table.key, key)?;
    match &write.change {
        Change::Put(item) => {
            validate_item(table, item)?;
            require!(key.iter().all(|(name, value)| item.get(name) == Some(value)), "the item has another key");
        }
        Change::Update(actions) => validate_update(table, actions)?,
        Change::Delete => {}
        Change::Check => {
            require!(transactional && write.condition.is_some(), "a check needs a condition and a transaction");
        }
    }
    write.condition.as_ref().map_or(Ok(()), validate_condition)?;
    validate_request_size(write, transactional)
}

fn validate_update(table: &TableDefinition, actions: &[Action]) -> Result<()> {
    require!(!actions.is_empty(), "an update needs an action");
    let mut operators = 0;
    for action in actions {
        let path = action.path();
        validate_path(path)?;
        require!(!table.key.has(&path.attribute), "the update changes key attribute `{}`", path.attribute);
        match action {
            Action::Set(_, term) => operators += count_operators(term, &Kind::ALL, true)?,
            Action::Add(_, value) => validate_operand(value, &[Kind::N, Kind::Ss, Kind::Ns, Kind::Bs])?,
            Action::Delete(_, value) => validate_operand(value, &[Kind::Ss, Kind::Ns, Kind::Bs])?,
            Action::Remove(_) => {}
        }
    }
    let limit = limits::EXPRESSION_OPERATORS;
    require!(operators <= limit, "the update has {operators} operators and functions; the limit is {limit}");
    let mut paths: Vec<_> = actions.iter().map(Action::path).collect();
    paths.sort();
    for (first, second) in paths.iter().zip(paths.iter().skip(1)) {
        require!(!conflict(first, second), "the update changes both `{first}` and `{second}`");
    }
    Ok(())
}

/// Whether the paths overlap, or one treats as a list what the other treats as a map.
fn conflict(first: &Path, second: &Path) -> bool {
    let fork = first.nested.iter().zip(&second.nested).find(|(a, b)| a != b);
    first.attribute == second.attribute
        && fork.is_none_or(|(a, b)| std::mem::discriminant(a) != std::mem::discriminant(b))
}

/// Checks a term whose literal must be of one of `kinds`.
fn count_operators(term: &Term, kinds: &[Kind], outermost: bool) -> Result<usize> {
    let both =
        |left, right, kind| Ok(1 + count_operators(left, &[kind], false)? + count_operators(right, &[kind], false)?);
    match term {
        Term::Value(value) => validate_operand(value, kinds).map(|()| 0),
        Term::Path(path) => validate_path(path).map(|()| 0),
        Term::IfMissing(path, fallback) => {
            validate_path(path).and(Ok(1 + count_operators(fallback, &Kind::ALL, false)?))
        }
        Term::Plus(left, right) | Term::Minus(left, right) => {
            require!(outermost, "`+` and `-` do not nest in an update");
            both(left, right, Kind::N)
        }
        Term::Append(left, right) => both(left, right, Kind::L),
    }
}

fn validate_condition(condition: &Condition) -> Result<()> {
    match condition {
        Condition::Compare(left, _, right) => [left, right].into_iter().try_for_each(|operand| match operand {
            Operand::Path(path) | Operand::Size(path) => validate_path(path),
            Operand::Value(value) => validate_operand(value, &Kind::ALL),
        }),
        Condition::Exists(path) | Condition::Missing(path) | Condition::IsKind(path, _) => validate_path(path),
        Condition::BeginsWith(path, value) | Condition::Contains(path, value) => {
            validate_path(path).and(validate_operand(value, &Kind::ALL))
        }
        Condition::And(conditions) | Condition::Or(conditions) => {
            require!(!conditions.is_empty(), "AND and OR need a condition");
            conditions.iter().try_for_each(validate_condition)
        }
        Condition::Not(condition) => validate_condition(condition),
    }
}

fn validate_operand(value: &Value, kinds: &[Kind]) -> Result<()> {
    require!(kinds.contains(&value.kind()), "an operand has type {}, which its operator does not take", value.kind());
    validate_value(format_args!("an operand"), value, 1)
}

fn validate_path(path: &Path) -> Result<()> {
    validate_name(&path.attribute)?;
    require!(path.nested.len() < limits::NESTING, "a path nests deeper than {} levels", limits::NESTING);
    path.nested
        .iter()
        .try_for_each(|segment| if let Segment::Name(name) = segment { validate_name(name) } else { Ok(()) })
}
