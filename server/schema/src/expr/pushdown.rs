//! Bound expressions as conditions and updates that the store evaluates, which saves reading the item first.
//!
//! A pushed-down condition need only imply the expression. Where it fails, the store returns the item, and the
//! expression is evaluated on that. So rare stored forms, such as NULL, are left to fail.

use leadkey_store::{Action, Comparison, Condition, Number, Operand, Term, Value};

use super::{Clause, Edit, Expr, Function, Operator, Place, Predicate};
use crate::Entity;
use crate::types::{Proto, Storage, Type};

impl Predicate {
    /// `None` where the store cannot evaluate it.
    pub fn pushed_down(&self, entity: &Entity) -> Option<Condition> {
        self.to_condition(entity, true)
    }

    fn to_condition(&self, entity: &Entity, wanted: bool) -> Option<Condition> {
        let all =
            |parts: &[Self]| parts.iter().map(|part| part.to_condition(entity, wanted)).collect::<Option<Vec<_>>>();
        let (place, present, if_absent) = match self {
            Self::Not(inner) => return inner.to_condition(entity, !wanted),
            Self::And(parts) | Self::Or(parts) => {
                return Some(if matches!(self, Self::And(_)) == wanted { Condition::And } else { Condition::Or }(all(
                    parts,
                )?));
            }
            Self::Exists(Expr::Field(place)) => (place, Condition::IsKind(place.path.clone(), place.ty.kind()?), false),
            Self::Compare(Expr::Field(place), comparison, Expr::Constant(value)) => {
                let test = Condition::compare(place.path.clone(), *comparison, comparable(&place.ty, value)?);
                (place, test, comparison.holds(&place.ty.default(), value))
            }
            Self::Compare(Expr::Call(Function::Size, sized), comparison, Expr::Constant(size)) => {
                let place = sized.place().filter(|place| place.ty.scalar().is_none())?;
                let test =
                    Condition::Compare(Operand::Size(place.path.clone()), *comparison, Operand::Value(size.clone()));
                (place, test, comparison.holds(&0.into(), size))
            }
            Self::BeginsWith(Expr::Field(place), Expr::Constant(prefix)) if prefix.size() > 0 => {
                (place, Condition::BeginsWith(place.path.clone(), comparable(&place.ty, prefix)?), false)
            }
            Self::Contains(Expr::Field(place), Expr::Constant(part)) if part.size() > 0 => {
                let part = match &place.ty {
                    Type::List(element) => comparable(element, part)?,
                    Type::Set(member) => comparable(&Type::Scalar(member.clone()), part)?,
                    text => comparable(text, part)?,
                };
                (place, Condition::Contains(place.path.clone(), part), false)
            }
            _ => return None,
        };
        // Without its attribute, a key field still has the value in the key.
        if entity.fields[place.field].key_only || entity.key.fields.contains(&place.field) {
            return None;
        }
        let path = || place.path.clone();
        let matches_any_type =
            !wanted || matches!(present, Condition::Compare(_, Comparison::NotEqual, _) | Condition::Contains(..));
        let mut present = if wanted { present } else { Condition::Not(Box::new(present)) };
        if matches_any_type {
            present = Condition::And(vec![Condition::IsKind(path(), place.ty.kind()?), present]);
        }
        Some(if if_absent == wanted { Condition::Or(vec![Condition::Missing(path()), present]) } else { present })
    }
}

/// A constant in the stored form of a field, where comparing stored forms is comparing values.
fn comparable(ty: &Type, logical: &Value) -> Option<Value> {
    let scalar = ty.scalar().filter(|scalar| scalar.compares_as_stored())?;
    if scalar.storage == Storage::Logical { Some(logical.clone()) } else { scalar.store(logical.clone()).ok() }
}

impl Clause {
    /// The action for a clause that changes its target in place, given its bound operand, and the condition under
    /// which the action does what the clause says.
    pub fn pushed_down(&self, operand: &Expr) -> Option<(Action, Condition)> {
        let target = &self.target;
        if !target.path.nested.is_empty() || self.normalizes {
            return None;
        }
        let path = || target.path.clone();
        let stored = |value: &Value| target.ty.store(value.clone()).ok().flatten();
        let or_else = |start: &Value| Some(Box::new(Term::IfMissing(path(), Box::new(Term::Value(stored(start)?)))));
        let action = match (&self.edit, operand) {
            (Edit::AddMembers(_), Expr::Constant(members)) if target.ty.has_one_spelling() => {
                Action::Add(path(), stored(members)?)
            }
            (Edit::DeleteMembers(_), Expr::Constant(members)) if target.ty.has_one_spelling() => {
                Action::Delete(path(), stored(members)?)
            }
            (Edit::Set(_), Expr::Binary(Operator::IfMissing, ..)) => {
                Action::Set(path(), *or_else(&start(target, operand)?)?)
            }
            (Edit::Set(_), Expr::Binary(operator, left, right)) => match (operator, &**left, &**right) {
                (Operator::Append, held, Expr::Constant(more)) => Action::Set(
                    path(),
                    Term::Append(or_else(&start(target, held)?)?, Box::new(Term::Value(stored(more)?))),
                ),
                (Operator::Append, Expr::Constant(more), held) => Action::Set(
                    path(),
                    Term::Append(Box::new(Term::Value(stored(more)?)), or_else(&start(target, held)?)?),
                ),
                (Operator::Plus, held, Expr::Constant(Value::N(step)))
                | (Operator::Plus, Expr::Constant(Value::N(step)), held) => {
                    return count(target, &start(target, held)?, *step);
                }
                (Operator::Minus, held, Expr::Constant(Value::N(step))) => {
                    return count(target, &start(target, held)?, step.negated());
                }
                _ => return None,
            },
            _ => return None,
        };
        Some((action, Condition::Or(vec![Condition::Missing(path()), Condition::IsKind(path(), target.ty.kind()?)])))
    }
}

/// If `operand` is the target's own value, what it is when the attribute is missing.
fn start(target: &Place, operand: &Expr) -> Option<Value> {
    match operand {
        Expr::Field(place) if place.path == target.path => Some(target.ty.default()),
        Expr::Binary(Operator::IfMissing, held, fallback) => match (start(target, held), &**fallback) {
            (Some(_), Expr::Constant(value)) => Some(value.clone()),
            _ => None,
        },
        _ => None,
    }
}

/// Adds to a number, on condition that the sum fits the field's type.
fn count(target: &Place, start: &Value, step: Number) -> Option<(Action, Condition)> {
    let scalar = target.ty.scalar().filter(|scalar| scalar.storage == Storage::Logical)?;
    let path = || target.path.clone();
    let between = |least, most| {
        let limit = |comparison, end| Condition::compare(path(), comparison, Value::N(end));
        Condition::And(vec![limit(Comparison::GreaterOrEqual, least), limit(Comparison::LessOrEqual, most)])
    };
    let fits = match scalar.proto {
        Proto::Integer(integer) => {
            let (step, range) = (step.to_i128()?, integer.range());
            let limit = |end: &i128| Number::from_i128(end.checked_sub(step)?).ok();
            between(limit(range.start())?, limit(range.end())?)
        }
        Proto::Decimal | Proto::Double => {
            // Far inside DynamoDB's range. Sums of larger numbers are computed from the stored value.
            let safe = Number::from_parts(false, 1, 30).ok().filter(|safe| (safe.negated()..=*safe).contains(&step))?;
            between(safe.negated(), safe)
        }
        _ => return None,
    };
    let from_start = start.as_number()?.checked_add(step).is_ok_and(|sum| scalar.store(Value::N(sum)).is_ok());
    let held = Term::IfMissing(path(), Box::new(Term::Value(start.clone())));
    let action = Action::Set(path(), Term::Plus(Box::new(held), Box::new(Term::Value(Value::N(step)))));
    Some((action, if from_start { Condition::Or(vec![Condition::Missing(path()), fits]) } else { fits }))
}
