//! The values of operands and conditions: `docs/expressions.md`.

use std::collections::BTreeMap;

use super::{Context, ItemKey, Unspecified};
use crate::decimal::Decimal;
use crate::schema::expression::{Condition, Function, Operand, Path, Place, Test};
use crate::schema::message::{Field, Type};
use crate::schema::{Mask, Step};
use crate::value::{Map, NOW, Name, Value, intern};

/// What the expressions of one step, for one element, can see.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub context: Context<'a>,
    pub step: &'a Step,
    pub element: Option<&'a Value>,
    pub item: &'a Map,
    /// The items of earlier steps, by name.
    pub earlier: &'a BTreeMap<Name, Map>,
}

impl<'a> Scope<'a> {
    /// What the caller sent at a path, if it is populated.
    pub fn given(&self, path: &Path) -> Option<&'a Value> {
        let request = &self.context.call.request;
        let root = if path.in_element { self.element? } else { request };
        let own = path.names.iter().try_fold(root, |value, name| value.as_map().get(name));
        // An empty mask is as good as none.
        let is_unset = own.is_none_or(|own| *own == Value::List(Vec::new()));
        if is_unset && path.hoisted { request.as_map().get(path.names.last()?) } else { own }
    }

    /// Whether the element and the request give different values for a field that both have.
    fn disagrees(&self, path: &Path) -> bool {
        let shared = path.names.last().and_then(|name| self.context.call.request.as_map().get(name));
        path.hoisted && shared.is_some_and(|shared| *shared != Value::List(Vec::new())) && shared != self.given(path)
    }

    /// Whether a key or the mask is given twice, with different values.
    pub fn has_conflict(&self) -> bool {
        let mut keys = self.step.keys.iter();
        matches!(&self.step.mask, Mask::Given(path) if self.disagrees(path))
            || keys.any(|key| {
                let repeated = key.repeated.as_ref().and_then(|path| self.given(path));
                repeated.is_some_and(|repeated| Some(repeated) != self.value(&key.source).as_ref())
                    || matches!(&key.source, Operand::Request(path) if self.disagrees(path))
            })
    }

    /// The values of the step's keys, unless one is empty.
    pub fn key(&self) -> Option<ItemKey> {
        let mut values = Vec::new();
        for key in &self.step.keys {
            values.push(self.value(&key.source).filter(|value| *value != Value::text(""))?);
        }
        Some((self.context.call.caller.tenant, self.step.entity, values))
    }

    pub fn field(&self, name: Name) -> &'a Field {
        self.context.schema.entity(self.step.entity).field(name).expect("expressions name fields of the entity")
    }

    /// The place with the request's value in its brackets. The generator sends no empty key or negative index.
    pub fn resolve(&self, place: Place) -> Place {
        match place.subscript().and_then(|path| self.value(&Operand::Request(path))) {
            Some(Value::Text(key)) => Place::Entry(place.field(), intern(&key)),
            Some(index) => Place::Element(place.field(), index.as_int() as usize),
            None => place,
        }
    }

    fn stored(&self, place: Place) -> Option<&'a Value> {
        let value = self.item.get(place.field())?;
        match self.resolve(place) {
            Place::Field(_) => Some(value),
            Place::Picked { .. } => unreachable!("it was resolved"),
            Place::Member(_, name) | Place::Entry(_, name) => value.as_map().get(name),
            Place::Element(_, index) => value.as_list().get(index),
        }
    }

    /// `None` is an unset value.
    pub fn value(&self, operand: &Operand) -> Option<Value> {
        match operand {
            Operand::Literal(value) => Some(value.clone()),
            Operand::Now => Some(Value::Time(*NOW)),
            Operand::Request(path) => {
                self.given(path).cloned().or_else(|| self.context.method.field_at(path)?.default())
            }
            Operand::Stored(place) => self.stored(*place).map(Value::as_read).or_else(|| match place {
                Place::Field(name) => self.field(name).default(),
                Place::Member(name, member) => self.field(name).message()?.field(member)?.default(),
                _ => None,
            }),
            Operand::Step(name, field) => {
                let step = self.context.method.steps.iter().find(|step| step.name == Some(name))?;
                let value = self.earlier.get(name)?.get(field).map(Value::as_read);
                value.or_else(|| self.context.schema.entity(step.entity).field(field)?.default())
            }
            Operand::Size(inner) => Some(Value::Int(match self.value(inner)? {
                Value::Text(text) => text.encode_utf16().count(),
                Value::List(list) => list.len(),
                other => other.as_map().len(),
            } as i64)),
            Operand::Binary(function, both) => {
                let (left, right) = (self.value(&both[0]), self.value(&both[1]));
                match function {
                    Function::IfNotExists => left.or(right),
                    Function::ListAppend => Some(Value::List([left?.as_list(), right?.as_list()].concat())),
                    Function::Plus => Some(sum(&left?, &right?, false).as_read()),
                    Function::Minus => Some(sum(&left?, &right?, true).as_read()),
                }
            }
        }
    }

    /// Whether a condition compares with a request field that is unset.
    pub fn lacks_argument(&self, condition: &Condition) -> bool {
        condition.operands().into_iter().any(|it| matches!(it, Operand::Request(_)) && self.value(it).is_none())
    }

    /// A test that the model cannot decide matters only if the other side of its `AND` or `OR` does not settle it.
    pub fn holds(&self, condition: &Condition) -> Result<bool, Unspecified> {
        match condition {
            Condition::Test(test, operands) => self.test(*test, operands).ok_or(Unspecified),
            Condition::Not(inner) => Ok(!self.holds(inner)?),
            Condition::And(both) | Condition::Or(both) => {
                let decisive = matches!(condition, Condition::Or(_));
                match (self.holds(&both[0]), self.holds(&both[1])) {
                    (Ok(result), _) | (_, Ok(result)) if result == decisive => Ok(decisive),
                    (left, right) => left.and(right),
                }
            }
        }
    }

    fn test(&self, test: Test, operands: &[Operand]) -> Option<bool> {
        if let (Test::Exists | Test::NotExists, Operand::Stored(place)) = (test, &operands[0]) {
            return Some(self.stored(*place).is_some() == (test == Test::Exists));
        }
        let compared = |operand: &Operand| match (self.value(operand), operand) {
            (None, Operand::Stored(place)) => Some(match self.field(place.field()).kind {
                Type::Time => Value::Time(0),
                Type::Text => Value::text(""),
                Type::Double => Value::Double(Decimal::default()),
                _ => Value::Int(0),
            }),
            (value, _) => value,
        };
        let values = operands.iter().map(compared).collect::<Option<Vec<_>>>()?;
        let (left, right) = (&values[0], &values[1]);
        if *left == Value::Time(*NOW) && left == right {
            // Two readings of the clock, which the model does not tell apart.
            return None;
        }
        Some(match test {
            Test::Equal => left == right,
            Test::NotEqual => left != right,
            Test::Less => left < right,
            Test::LessOrEqual => left <= right,
            Test::Greater => left > right,
            Test::GreaterOrEqual => left >= right,
            Test::Between => right <= left && *left <= values[2],
            Test::In => values[1..].contains(left),
            Test::BeginsWith => left.as_text().starts_with(right.as_text()),
            Test::Contains => match left {
                Value::Text(text) => text.contains(right.as_text()),
                list => list.as_list().contains(right),
            },
            Test::Exists | Test::NotExists => return None,
        })
    }
}

/// Exact. Generated integers are too small to overflow 64 bits.
pub fn sum(left: &Value, right: &Value, subtract: bool) -> Value {
    match (left, right) {
        (Value::Double(left), Value::Double(right)) => Value::Double(*left + if subtract { -*right } else { *right }),
        _ => Value::Int(left.as_int() + if subtract { -right.as_int() } else { right.as_int() }),
    }
}
