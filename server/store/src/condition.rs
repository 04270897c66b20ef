//! Conditions on a stored item, as trees.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Item, Kind, Path, Value};

#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub enum Condition {
    Compare(Operand, Comparison, Operand),
    Exists(Path),
    Missing(Path),
    IsKind(Path, Kind),
    BeginsWith(Path, Value),
    Contains(Path, Value),
    /// Never empty.
    And(Vec<Condition>),
    /// Never empty.
    Or(Vec<Condition>),
    Not(Box<Condition>),
}

#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub enum Operand {
    Path(Path),
    Size(Path),
    Value(Value),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        ["=", "<>", "<", "<=", ">", ">="][self as usize]
    }

    /// The comparison with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    /// Values of different types are unequal and have no order.
    pub fn holds(self, left: &Value, right: &Value) -> bool {
        let ordered = |test: fn(std::cmp::Ordering) -> bool| left.order(right).is_some_and(test);
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => ordered(|order| order.is_lt()),
            Self::LessOrEqual => ordered(|order| order.is_le()),
            Self::Greater => ordered(|order| order.is_gt()),
            Self::GreaterOrEqual => ordered(|order| order.is_ge()),
        }
    }
}

impl Condition {
    pub fn compare(path: Path, comparison: Comparison, value: Value) -> Self {
        Self::Compare(Operand::Path(path), comparison, Operand::Value(value))
    }

    pub fn equals(path: Path, value: Value) -> Self {
        Self::compare(path, Comparison::Equal, value)
    }

    /// The conjunction, or `None` where there is nothing to test.
    pub fn all(mut conditions: Vec<Self>) -> Option<Self> {
        if conditions.len() > 1 { Some(Self::And(conditions)) } else { conditions.pop() }
    }

    /// Evaluates as DynamoDB does. An item that does not exist is an empty one.
    pub fn holds(&self, item: &Item) -> bool {
        match self {
            Self::Compare(left, comparison, right) => match (left.value(item), right.value(item)) {
                (Some(left), Some(right)) => comparison.holds(&left, &right),
                _ => *comparison == Comparison::NotEqual,
            },
            Self::Exists(path) => item.at(path).is_some(),
            Self::Missing(path) => item.at(path).is_none(),
            Self::IsKind(path, kind) => item.at(path).is_some_and(|value| value.kind() == *kind),
            Self::BeginsWith(path, prefix) => item.at(path).is_some_and(|value| value.begins_with(prefix)),
            Self::Contains(path, part) => item.at(path).is_some_and(|value| value.contains(part)),
            Self::And(conditions) => conditions.iter().all(|condition| condition.holds(item)),
            Self::Or(conditions) => conditions.iter().any(|condition| condition.holds(item)),
            Self::Not(condition) => !condition.holds(item),
        }
    }
}

impl Operand {
    fn value<'a>(&'a self, item: &'a Item) -> Option<Cow<'a, Value>> {
        match self {
            Self::Path(path) => item.at(path).map(Cow::Borrowed),
            Self::Size(path) => Some(Cow::Owned(Value::from(item.at(path)?.length()? as i64))),
            Self::Value(value) => Some(Cow::Borrowed(value)),
        }
    }
}
