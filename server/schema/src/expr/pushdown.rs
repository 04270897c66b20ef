//! Bound expressions as conditions and updates that the store evaluates, which saves reading the item first.
//!
//! A pushed-down condition need only imply the expression. Where it fails, the store returns the item, and the
//! expression is evaluated on that. So rare stored forms, such as NULL, are left to fail.

use leadkey_store::{Action, Comparison, Condition, Kind, Number, Operand, Segment, Term, Value};

use super::{Clause, Edit, Expr, Function, Operator, Place, Predicate};
use crate::Entity;
use crate::types::{Proto, Role, Scalar, Storage, Type};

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
            Self::Exists(Expr::Field(place)) => (place, place.is_set()?, false),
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
                    // A list that lacks the value may still hold it in another spelling.
                    Type::List(element) if wanted || has_no_other_type(element, part) => comparable(element, part)?,
                    Type::List(_) => return None,
                    Type::Set(member) => comparable(&Type::Scalar(member.clone()), part)?,
                    text => comparable(text, part)?,
                };
                (place, Condition::Contains(place.path.clone(), part), false)
            }
            _ => return None,
        };
        // Without its attribute, a key field still has the value in the key.
        if !is_plain(entity, place) || entity.fields[place.field].key_only || entity.key.fields.contains(&place.field) {
            return None;
        }
        let matches_any_type = !wanted
            || matches!(
                present,
                Condition::Compare(_, Comparison::NotEqual, _)
                    | Condition::Compare(Operand::Size(_), ..)
                    | Condition::Contains(..)
            );
        let mut present = if wanted { present } else { Condition::Not(Box::new(present)) };
        if matches_any_type {
            present = Condition::And(vec![place.has_its_type()?, present]);
        }
        Some(if if_absent == wanted { Condition::Or(vec![place.is_missing(), present]) } else { present })
    }
}

/// The store cannot see into JSON text, or tell a time from what stands for none.
fn is_plain(entity: &Entity, place: &Place) -> bool {
    let field = &entity.fields[place.field];
    !field.as_json && !matches!(field.role, Role::ExpireTime | Role::DeleteTime)
}

fn has_no_other_type(element: &Type, value: &Value) -> bool {
    let is_text = |scalar: &&Scalar| matches!(scalar.proto, Proto::String | Proto::Bytes);
    element.scalar().filter(is_text).is_some_and(|scalar| scalar.spelt_as(value, Kind::N).is_none())
}

impl Place {
    fn has_its_type(&self) -> Option<Condition> {
        let (kind, path) = (self.ty.kind()?, || self.path.clone());
        let is_kind = Condition::IsKind(path(), kind);
        // Empty text is no enum, time or number.
        let is_text = self.ty.scalar().is_some_and(|scalar| scalar.proto == Proto::String);
        Some(if kind == Kind::S && !is_text {
            Condition::And(vec![is_kind, Condition::compare(path(), Comparison::NotEqual, "".into())])
        } else {
            is_kind
        })
    }

    /// The store's form of [`Place::get`].
    fn is_set(&self) -> Option<Condition> {
        let default = self.ty.store(self.ty.default()).ok().flatten();
        Some(match default.filter(|default| self.ty.is_unset(default, self.presence)) {
            Some(none) => Condition::And(vec![
                self.has_its_type()?,
                Condition::compare(self.path.clone(), Comparison::NotEqual, none),
            ]),
            None => self.has_its_type()?,
        })
    }

    /// The store also misses a value that lies inside JSON text, or inside a set that stands for a list.
    fn is_missing(&self) -> Condition {
        let (mut conditions, mut path) = (vec![Condition::Missing(self.path.clone())], self.path.clone());
        while let Some(parent) = path.parent() {
            let kind = if matches!(path.nested.last(), Some(Segment::Index(_))) { Kind::L } else { Kind::M };
            conditions
                .push(Condition::Or(vec![Condition::Missing(parent.clone()), Condition::IsKind(parent.clone(), kind)]));
            path = parent;
        }
        Condition::all(conditions).unwrap_or(Condition::Missing(path))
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
    pub fn pushed_down(&self, entity: &Entity, operand: &Expr) -> Option<(Action, Condition)> {
        let target = &self.target;
        if !target.path.nested.is_empty() || self.normalizes || !is_plain(entity, target) {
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
        // The store's `if_not_exists` keeps an empty value, which to Leadkey is none.
        let held = if falls_back(operand, &target.ty.default()) { target.is_set() } else { target.has_its_type() };
        Some((action, Condition::Or(vec![Condition::Missing(path()), held?])))
    }
}

/// Whether it has an `if_not_exists` whose fallback is not the default.
fn falls_back(operand: &Expr, default: &Value) -> bool {
    match operand {
        Expr::Binary(Operator::IfMissing, _, fallback) => !matches!(&**fallback, Expr::Constant(it) if it == default),
        Expr::Binary(_, left, right) => falls_back(left, default) || falls_back(right, default),
        _ => false,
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
