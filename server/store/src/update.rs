//! Updates to a stored item, as trees.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Error, Item, Number, Path, Result, Segment, Value};

/// One clause of an update. No two paths of one update may overlap.
#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub enum Action {
    Set(Path, Term),
    Remove(Path),
    /// Adds to a number or a set, either of which may be missing.
    Add(Path, Value),
    /// Takes members out of a set, and removes the set once it is empty.
    Delete(Path, Value),
}

/// What `SET` assigns. As in DynamoDB, `Plus` and `Minus` do not nest.
#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub enum Term {
    Value(Value),
    Path(Path),
    IfMissing(Path, Box<Term>),
    Plus(Box<Term>, Box<Term>),
    Minus(Box<Term>, Box<Term>),
    Append(Box<Term>, Box<Term>),
}

impl Action {
    pub fn path(&self) -> &Path {
        let (Self::Set(path, _) | Self::Remove(path) | Self::Add(path, _) | Self::Delete(path, _)) = self;
        path
    }

    /// The value at the path afterwards; `None` removes it.
    fn outcome(&self, before: &Item) -> Result<Option<Value>> {
        let combined = match (self, before.at(self.path())) {
            (Self::Set(_, term), _) => return term.evaluate(before).map(Some),
            (Self::Remove(_), _) | (Self::Delete(..), None) => return Ok(None),
            (Self::Add(_, more @ (Value::N(_) | Value::Ss(_) | Value::Ns(_) | Value::Bs(_))), None) => more.clone(),
            (Self::Add(_, Value::N(more)), Some(Value::N(held))) => sum(*held, *more)?,
            (Self::Add(_, Value::Ss(more)), Some(Value::Ss(held))) => Value::Ss(held | more),
            (Self::Add(_, Value::Ns(more)), Some(Value::Ns(held))) => Value::Ns(held | more),
            (Self::Add(_, Value::Bs(more)), Some(Value::Bs(held))) => Value::Bs(held | more),
            (Self::Delete(_, Value::Ss(gone)), Some(Value::Ss(held))) => return Ok(without(held, gone).map(Value::Ss)),
            (Self::Delete(_, Value::Ns(gone)), Some(Value::Ns(held))) => return Ok(without(held, gone).map(Value::Ns)),
            (Self::Delete(_, Value::Bs(gone)), Some(Value::Bs(held))) => return Ok(without(held, gone).map(Value::Bs)),
            _ => return Err(wrong_type()),
        };
        Ok(Some(combined))
    }
}

impl Term {
    fn evaluate(&self, item: &Item) -> Result<Value> {
        let number = |term: &Self| term.evaluate(item)?.as_number().ok_or_else(wrong_type);
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Path(path) => item
                .at(path)
                .cloned()
                .ok_or_else(|| Error::Invalid(format!("the update reads `{path}`, which the item does not have"))),
            Self::IfMissing(path, fallback) => item.at(path).cloned().map_or_else(|| fallback.evaluate(item), Ok),
            Self::Plus(left, right) => sum(number(left)?, number(right)?),
            Self::Minus(left, right) => sum(number(left)?, number(right)?.negated()),
            Self::Append(left, right) => match (left.evaluate(item)?, right.evaluate(item)?) {
                (Value::L(mut left), Value::L(right)) => {
                    left.extend(right);
                    Ok(Value::L(left))
                }
                _ => Err(wrong_type()),
            },
        }
    }
}

/// The item after an update. Every clause reads the item as it was before.
pub fn apply(actions: &[Action], before: &Item) -> Result<Item> {
    let mut outcomes =
        actions.iter().map(|action| Ok((action.path(), action.outcome(before)?))).collect::<Result<Vec<_>>>()?;
    outcomes.sort_by_key(|(path, _)| *path);
    if let Some(pair) = outcomes.windows(2).find(|pair| pair[0].0.overlaps(pair[1].0)) {
        return Err(Error::Invalid(format!("the update changes both `{}` and `{}`", pair[0].0, pair[1].0)));
    }
    let (writes, removals): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(|(_, value)| value.is_some());
    let mut after = before.clone();
    // Removals come last and from the back, so that list positions keep their old meaning.
    for (path, value) in writes.into_iter().chain(removals.into_iter().rev()) {
        let appended_just_now = value.is_none() && before.at(path).is_none() && after.at(path).is_some();
        if !appended_just_now {
            place(&mut after, path, value)
                .ok_or_else(|| Error::Invalid(format!("the update changes `{path}`, whose parent does not exist")))?;
        }
    }
    Ok(after)
}

fn place(item: &mut Item, path: &Path, value: Option<Value>) -> Option<()> {
    let Some((last, parents)) = path.nested.split_last() else {
        place_named(item, &path.attribute, value);
        return Some(());
    };
    let parent = parents.iter().try_fold(item.get_mut(&path.attribute)?, |value, segment| match (value, segment) {
        (Value::M(map), Segment::Name(name)) => map.get_mut(name),
        (Value::L(list), Segment::Index(index)) => list.get_mut(*index),
        _ => None,
    })?;
    match (parent, last, value) {
        (Value::M(map), Segment::Name(name), value) => place_named(map, name, value),
        (Value::L(list), Segment::Index(index), Some(value)) if *index < list.len() => list[*index] = value,
        (Value::L(list), Segment::Index(_), Some(value)) => list.push(value),
        (Value::L(list), Segment::Index(index), None) if *index < list.len() => drop(list.remove(*index)),
        (Value::L(_), Segment::Index(_), None) => {}
        _ => return None,
    }
    Some(())
}

fn place_named(map: &mut Item, name: &str, value: Option<Value>) {
    match value {
        Some(value) => map.insert(name, value),
        None => drop(map.remove(name)),
    }
}

fn sum(left: Number, right: Number) -> Result<Value> {
    left.checked_add(right).map(Value::N).map_err(|error| Error::Invalid(format!("the updated number {error}")))
}

fn without<T: Ord + Clone>(held: &BTreeSet<T>, gone: &BTreeSet<T>) -> Option<BTreeSet<T>> {
    Some(held - gone).filter(|rest| !rest.is_empty())
}

fn wrong_type() -> Error {
    Error::Invalid("an operand of the update has the wrong type".into())
}
