//! Expressions that are true or false.

use leadkey_store::{Comparison, Item, Value};

use super::{Bindings, Expr, Function, NO_ITEM, Place};
use crate::Entity;
use crate::fault::{Fault, Result};
use crate::template::Bounds;
use crate::types::ScopeSet;

/// Of a list that is searched for each stored item, as in `status IN :statuses`.
const MAX_CHOICES: usize = 1000;

#[derive(Debug, Clone, PartialEq)]
pub enum Predicate {
    Constant(bool),
    Compare(Expr, Comparison, Expr),
    Exists(Expr),
    BeginsWith(Expr, Expr),
    Contains(Expr, Expr),
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    Not(Box<Predicate>),
}

/// What a comparison with an unset optional request field does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unset {
    IsDropped,
    Refuses,
}

impl Predicate {
    pub const TRUE: Self = Self::Constant(true);

    /// Calls `visit` on every leaf of every operand.
    pub fn leaves<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        match self {
            Self::Constant(_) => {}
            Self::Exists(operand) => operand.leaves(visit),
            Self::Compare(left, _, right) | Self::BeginsWith(left, right) | Self::Contains(left, right) => {
                left.leaves(visit);
                right.leaves(visit);
            }
            Self::And(parts) | Self::Or(parts) => parts.iter().for_each(|part| part.leaves(visit)),
            Self::Not(inner) => inner.leaves(visit),
        }
    }

    /// What it reads of the stored item.
    pub fn places(&self) -> Vec<&Place> {
        let mut places = Vec::new();
        self.leaves(&mut |leaf| places.extend(if let Expr::Field(place) = leaf { Some(place) } else { None }));
        places
    }

    /// The scopes that a caller needs to learn whether it holds.
    pub fn read_scopes(&self) -> ScopeSet {
        self.places().iter().fold(ScopeSet::NONE, |scopes, place| scopes | place.read_scopes)
    }

    pub fn holds(&self, bindings: &Bindings<'_>, item: &Item) -> Result<bool> {
        let value = |operand| Expr::evaluate(operand, bindings, item);
        Ok(match self {
            Self::Constant(truth) => *truth,
            Self::Compare(left, comparison, right) => comparison.holds(&*value(left)?, &*value(right)?),
            Self::Exists(operand) => operand.stored(bindings, item).is_some(),
            Self::BeginsWith(whole, prefix) => value(whole)?.begins_with(&*value(prefix)?),
            Self::Contains(whole, part) => value(whole)?.contains(&*value(part)?),
            Self::Not(inner) => !inner.holds(bindings, item)?,
            Self::And(parts) | Self::Or(parts) => {
                // A part that decides the whole excuses a fault in another, so the order of the parts does not matter.
                let (decisive, mut fault) = (matches!(self, Self::Or(_)), None);
                for part in parts {
                    match part.holds(bindings, item) {
                        Ok(truth) if truth == decisive => return Ok(decisive),
                        Ok(_) => {}
                        Err(found) => fault = fault.or(Some(found)),
                    }
                }
                fault.map_or(Ok(()), Err)?;
                !decisive
            }
        })
    }

    /// Decides all that does not depend on the stored item. What is left compares fields with constants.
    pub fn bind(&self, bindings: &Bindings<'_>, unset: Unset) -> Result<Self> {
        Ok(self.reduce(bindings, unset)?.unwrap_or(Self::TRUE))
    }

    /// `None` is a comparison that was dropped.
    fn reduce(&self, bindings: &Bindings<'_>, unset: Unset) -> Result<Option<Self>> {
        let (left, right) = match self {
            Self::And(parts) => return join(parts, false, bindings, unset),
            Self::Or(parts) => return join(parts, true, bindings, unset),
            Self::Not(inner) => {
                return Ok(inner.reduce(bindings, unset)?.map(|inner| match inner {
                    Self::Constant(truth) => Self::Constant(!truth),
                    inner => Self::Not(Box::new(inner)),
                }));
            }
            Self::Exists(operand) if operand.reads_item() => {
                let is_dropped = unset == Unset::IsDropped && operand.is_unset(bindings);
                return Ok(if is_dropped { None } else { Some(Self::Exists(operand.bind(bindings)?)) });
            }
            Self::Constant(_) | Self::Exists(_) => return Ok(Some(Self::Constant(self.holds(bindings, NO_ITEM)?))),
            Self::Compare(left, _, right) | Self::BeginsWith(left, right) | Self::Contains(left, right) => {
                (left, right)
            }
        };
        if unset == Unset::IsDropped && (left.is_unset(bindings) || right.is_unset(bindings)) {
            return Ok(None);
        }
        if !left.reads_item() && !right.reads_item() {
            return Ok(Some(Self::Constant(self.holds(bindings, NO_ITEM)?)));
        }
        let (whole, left, right) = (left, left.bind(bindings)?, right.bind(bindings)?);
        if matches!((self, &left), (Self::Contains(..), Expr::Constant(Value::L(list))) if list.len() > MAX_CHOICES) {
            return Err(whole.blamed(Fault::request(format_args!("has more than {MAX_CHOICES} elements"))));
        }
        Ok(Some(match self {
            Self::Compare(_, comparison, _) => Self::Compare(left, *comparison, right),
            Self::BeginsWith(..) => Self::BeginsWith(left, right),
            _ => Self::Contains(left, right),
        }))
    }

    /// What a bound conjunction asks of one field.
    pub fn bounds(&self, field: usize) -> Bounds<'_> {
        fn unfolded(operand: &Expr) -> &Expr {
            if let Expr::Call(Function::Lower, inner) = operand { inner } else { operand }
        }
        let mut bounds = Bounds::default();
        for part in self.conjuncts() {
            let (Self::BeginsWith(left, right) | Self::Compare(left, _, right)) = part else { continue };
            let (Expr::Field(place), Expr::Constant(value)) = (unfolded(left), unfolded(right)) else { continue };
            match part {
                _ if place.field != field => {}
                Self::Compare(_, comparison, _) => match comparison {
                    Comparison::Equal => bounds.equal = Some(value),
                    Comparison::Greater | Comparison::GreaterOrEqual => bounds.from = Some(value),
                    Comparison::Less | Comparison::LessOrEqual => bounds.to = Some(value),
                    Comparison::NotEqual => {}
                },
                _ => bounds.prefix = Some(value),
            }
        }
        bounds
    }

    /// For a bound condition on a key. A time that it must equal is rounded as a write or a get would round it.
    pub fn rounded_as_keys(self) -> Self {
        match self {
            Self::And(parts) => Self::And(parts.into_iter().map(Self::rounded_as_keys).collect()),
            Self::Compare(Expr::Field(place), Comparison::Equal, Expr::Constant(value)) => {
                let scalar = place.ty.scalar().filter(|scalar| scalar.rounds());
                let rounded = scalar.and_then(|it| Some(it.load(&it.store(value.clone()).ok()?).ok()?.into_owned()));
                Self::Compare(Expr::Field(place), Comparison::Equal, Expr::Constant(rounded.unwrap_or(value)))
            }
            other => other,
        }
    }

    /// For a bound condition. A version that a read showed for an item with none is compared as the 0 that it stands for.
    pub fn with_no_version_as_zero(self, entity: &Entity) -> Self {
        let Some((version, none)) = entity.version.zip(entity.no_version) else { return self };
        let each = |parts: Vec<Self>| parts.into_iter().map(|part| part.with_no_version_as_zero(entity)).collect();
        match self {
            Self::And(parts) => Self::And(each(parts)),
            Self::Or(parts) => Self::Or(each(parts)),
            Self::Not(inner) => Self::Not(Box::new(inner.with_no_version_as_zero(entity))),
            Self::Compare(Expr::Field(place), comparison, Expr::Constant(value))
                if place.field == version && value == Value::N(none) =>
            {
                Self::Compare(Expr::Field(place), comparison, Expr::Constant(0.into()))
            }
            other => other,
        }
    }

    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::And(parts) => parts,
            Self::Constant(true) => &[],
            single => std::slice::from_ref(single),
        }
    }
}

/// A part that decides the whole excuses a missing value in another.
fn join(parts: &[Predicate], decisive: bool, bindings: &Bindings<'_>, unset: Unset) -> Result<Option<Predicate>> {
    let (mut open, mut fault, mut any_kept) = (Vec::new(), None, false);
    for part in parts {
        match part.reduce(bindings, unset) {
            Ok(Some(Predicate::Constant(truth))) if truth == decisive => return Ok(Some(Predicate::Constant(truth))),
            Ok(Some(Predicate::Constant(_))) => any_kept = true,
            Ok(part) => open.extend(part),
            Err(first) => drop(fault.get_or_insert(first)),
        }
    }
    fault.map_or(Ok(()), Err)?;
    Ok(match open.len() {
        0 => any_kept.then_some(Predicate::Constant(!decisive)),
        1 => open.pop(),
        _ => Some(if decisive { Predicate::Or(open) } else { Predicate::And(open) }),
    })
}
