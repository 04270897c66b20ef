//! The clauses of `apply`, and the floats, of `docs/expressions.md`.

use super::Unspecified;
use super::expression::{Scope, sum};
use super::forms::Touch;
use super::values::{Editor, repeats_finer_value, set};
use crate::decimal::Decimal;
use crate::schema::Operation;
use crate::schema::expression::{Action, Function, Operand, Place, Verb};
use crate::schema::message::{Label, Type};
use crate::value::{Value, child};

impl Editor<'_> {
    pub fn apply(&mut self) -> Result<(), Unspecified> {
        let (step, given) = (self.scope.step, self.item.fields.clone());
        let mut scope = self.scope;
        if step.operation == Operation::Create {
            scope = Scope { item: &given, ..scope };
        }
        for action in &step.apply {
            let field = scope.field(action.target.field());
            let target = scope.resolve(action.target);
            self.touch(field.name, Touch::Inside);
            let touch = match (action.verb, &action.value) {
                (Verb::Remove, _) => Touch::Removed,
                (Verb::Set, Some(Operand::Request(_) | Operand::Literal(_))) => Touch::Assigned,
                _ => Touch::Computed,
            };
            self.touches.push((target, touch));
            let value = result(scope, action)?;
            if field.kind == Type::Int32 && value.as_ref().is_some_and(|it| i32::try_from(it.as_int()).is_err()) {
                self.refusals.push("BAD_REQUEST");
            }
            let fields = &mut self.item.fields;
            if matches!(target, Place::Member(..))
                && scope.item.contains_key(field.name)
                && !fields.contains_key(field.name)
            {
                // Whether a message that the request clears and a clause fills is the stored one, or a new one.
                return Err(Unspecified);
            }
            match (target, value) {
                (Place::Field(name), None) => drop(fields.remove(name)),
                (Place::Field(_), Some(value)) => set(scope.context.schema.entity(step.entity), field, fields, value),
                // In the release an empty value is a removal, which creates nothing on its way.
                (Place::Member(name, _), Some(value))
                    if scope.context.schema.released && value == Value::text("") && !fields.contains_key(name) => {}
                (Place::Member(name, member), Some(value)) => {
                    let member = field.message().and_then(|message| message.field(member)).ok_or(Unspecified)?;
                    member.set(child(fields, name), value);
                }
                (Place::Entry(name, key), Some(value)) => drop(child(fields, name).insert(key, value)),
                (Place::Member(name, key) | Place::Entry(name, key), None) => {
                    if let Some(Value::Map(mut map)) = fields.remove(name) {
                        map.remove(key);
                        field.set(fields, Value::Map(map));
                    }
                }
                (Place::Element(name, index), value) => {
                    let mut list = fields.get(name).map_or(Vec::new(), |list| list.as_list().to_vec());
                    let end = list.len();
                    list.splice(index.min(end)..(index + 1).min(end), value);
                    field.set(fields, Value::List(list));
                }
                (Place::Picked { .. }, _) => unreachable!("it was resolved"),
            }
        }
        Ok(())
    }
}

/// What an action leaves at its target.
fn result(scope: Scope, action: &Action) -> Result<Option<Value>, Unspecified> {
    let Some(operand) = &action.value else { return Ok(None) };
    let field = scope.field(action.target.field());
    let (itself, stored) = (Operand::Stored(action.target), scope.item.get(field.name));
    let members = stored.map_or(&[][..], Value::as_list);
    let value = |operand| scope.value(operand).ok_or(Unspecified);
    let add = |amount: Value, subtract| {
        let zero = if field.kind == Type::Double { Value::Double(Decimal::default()) } else { Value::Int(0) };
        let is_tested = scope.step.condition.as_ref().is_some_and(|it| it.operands().contains(&&itself));
        let start = stored.unwrap_or(&zero);
        // A counter that the condition does not use keeps digits that a read does not show.
        if is_tested { sum(&start.as_read(), &amount, subtract).as_read() } else { sum(start, &amount, subtract) }
    };
    Ok(Some(match (action.verb, operand) {
        (Verb::Add, _) if field.label == Label::Set => Value::List([members, value(operand)?.as_list()].concat()),
        (Verb::Add, _) => add(value(operand)?, false),
        (Verb::Delete, _) => {
            let taken = value(operand)?;
            Value::List(members.iter().filter(|member| !taken.as_list().contains(member)).cloned().collect())
        }
        (_, Operand::Binary(function, both)) if both[0] == itself && *function != Function::IfNotExists => {
            match function {
                Function::ListAppend => Value::List([members, value(&both[1])?.as_list()].concat()),
                _ => add(value(&both[1])?, *function == Function::Minus),
            }
        }
        _ => {
            let value = value(operand)?;
            let is_whole = action.target == Place::Field(field.name) && !scope.context.schema.released;
            if let Some(stored) = stored.filter(|stored| is_whole && stored.as_read() == value) {
                return Ok(Some(stored.clone()));
            }
            if stored.is_some_and(|stored| repeats_finer_value(stored, &value)) {
                return Err(Unspecified);
            }
            value
        }
    }))
}
