//! Conditions, filters and `apply` clauses.

use super::draft::Draft;
use super::{pick, values};
use crate::schema::expression::{Action, Condition, Function, Operand, Place, Test, Verb};
use crate::schema::message::{Field, Guard, Label, Storage, Type};
use crate::schema::{Entity, Step};
use crate::value::{Value, intern};

const ORDERS: [Test; 6] =
    [Test::Equal, Test::NotEqual, Test::Less, Test::LessOrEqual, Test::Greater, Test::GreaterOrEqual];

impl<'a> Draft<'a> {
    /// The fields that expressions may name. Of a wide entity's padding they take only the first.
    pub fn usable(&self, entity: Entity) -> Vec<&'a Field> {
        let is_padding = |field: &Field| field.name.trim_start_matches('w').parse::<u32>().is_ok_and(|index| index > 0);
        self.schema.settable(entity).filter(|field| !is_padding(field)).collect()
    }

    /// A new request field that is compared with, or stored in, `like`.
    pub fn argument(&mut self, step: &Step, like: &Field, label: Label) -> Operand {
        let name = intern(&format!("arg{}", self.request.len() + self.element.len()));
        let in_element = step.for_each.is_some() && self.element_is_open() && self.chance(70);
        Operand::Request(self.add(in_element, Field { label, ..like.in_request(name) }))
    }

    fn literal(&mut self, like: &Field, label: Label) -> Operand {
        let value = values::nonempty(self.rng, like);
        Operand::Literal(if label == Label::List { Value::List(vec![value]) } else { value })
    }

    fn input(&mut self, step: &Step, like: &Field, label: Label) -> Operand {
        if self.whole.is_some() || self.chance(30) {
            self.literal(like, label)
        } else {
            self.argument(step, like, label)
        }
    }

    /// The request's value for a field that the step stores.
    fn stored_input(step: &Step, field: &Field) -> Option<Operand> {
        let values = step.values.as_ref().filter(|values| values.fields.contains(&field.name))?;
        let is_applied = step.apply.iter().any(|action| action.target.field() == field.name);
        (!is_applied).then(|| Operand::Request(values.path.join(field.name)))
    }

    pub fn condition(&mut self, step: &Step, depth: u8) -> Condition {
        match self.rng.u8(..10) {
            0 | 1 if depth > 0 => Condition::Not(Box::new(self.condition(step, depth - 1))),
            2 if depth > 0 => Condition::And(Box::new([0; 2].map(|_| self.condition(step, depth - 1)))),
            3..6 if depth > 0 => Condition::Or(Box::new([0; 2].map(|_| self.condition(step, depth - 1)))),
            6 if step.operation.can_create() => self.existence(step),
            _ => self.comparison(step),
        }
    }

    /// That the item exists, or that it does not, in one of four spellings.
    pub fn existence(&mut self, step: &Step) -> Condition {
        let key = Operand::field(pick(self.rng, step.entity.keys()));
        let test = Condition::Test(pick(self.rng, &[Test::Exists, Test::NotExists]), vec![key]);
        if self.chance(35) { Condition::Not(Box::new(test)) } else { test }
    }

    fn comparison(&mut self, step: &Step) -> Condition {
        let mut fields = self.usable(step.entity);
        fields.retain(|it| !it.is_hidden() && it.storage != Storage::KeyOnly && it.kind != Type::Struct);
        // Often a field that the step also writes.
        let written = fields.iter().copied().filter(|field| {
            Self::stored_input(step, field).is_some() || step.apply.iter().any(|it| it.target.field() == field.name)
        });
        let written = Vec::from_iter(written);
        let field =
            if !written.is_empty() && self.chance(60) { pick(self.rng, &written) } else { pick(self.rng, &fields) };
        let (field, mut place) = self.place(step, field);
        if field.label == Label::List && self.chance_of_subscript(30) {
            place = self.subscript(step, field);
        }
        let is_list = field.is_repeated() && place == Place::Field(field.name);
        let (stored, presence) = (Operand::Stored(place), pick(self.rng, &[Test::Exists, Test::NotExists]));
        let own = Self::stored_input(step, field).filter(|_| place == Place::Field(field.name));
        let can_be_unset = field.default().is_none() || field.label == Label::Map || place.subscript().is_some();
        let (test, mut operands) = match &field.kind {
            // An empty text or list does not exist, whether or not it is stored.
            _ if (is_list || field.kind == Type::Text) && !self.released && self.chance(12) => (presence, vec![]),
            _ if is_list && self.chance(30) => {
                return Condition::Test(
                    Test::Less,
                    vec![Operand::Size(Box::new(stored)), Operand::Literal(Value::Int(3))],
                );
            }
            _ if is_list => (Test::Contains, vec![self.input(step, field, Label::Plain)]),
            _ if can_be_unset && self.chance(50) => (presence, vec![]),
            Type::Text if own.is_some() && self.chance(30) => {
                let size = Operand::Size(Box::new(own.unwrap_or(stored)));
                return Condition::Test(
                    Test::Greater,
                    vec![size, Operand::Literal(Value::Int(pick(self.rng, &[0, 0, 4])))],
                );
            }
            Type::Text if self.chance(30) => {
                (pick(self.rng, &[Test::BeginsWith, Test::Contains]), vec![self.literal(field, Label::Plain)])
            }
            Type::Text | Type::Int64 if self.chance(15) => {
                (Test::In, Vec::from([0; 2].map(|_| self.input(step, field, Label::Plain))))
            }
            Type::Int64 if self.chance(15) => (Test::Between, [0, 2].map(|it| Operand::Literal(Value::Int(it))).into()),
            Type::Time if self.chance(30) => (pick(self.rng, &[Test::Less, Test::Greater]), vec![Operand::Now]),
            kind => {
                let tests = if matches!(kind, Type::Bool | Type::Enum) { &ORDERS[..2] } else { &ORDERS };
                let right = match own {
                    Some(own) if self.chance(60) => own,
                    _ => self.input(step, field, Label::Plain),
                };
                (pick(self.rng, tests), vec![right])
            }
        };
        operands.insert(0, stored);
        let compares_unset = !operands[1..].is_empty() && can_be_unset;
        let test = Condition::Test(test, operands);
        if compares_unset && self.chance(30) {
            let absent = Condition::Test(Test::NotExists, vec![Operand::Stored(place)]);
            return Condition::Or(Box::new([absent, test]));
        }
        test
    }

    /// The field itself, or a value inside it if it is a message or a map, with the field that gives its type.
    fn place(&mut self, step: &Step, field: &'a Field) -> (&'a Field, Place) {
        match field.message() {
            Some(inner) => {
                let member = &inner.fields[self.rng.usize(..2)];
                (member, Place::Member(field.name, member.name))
            }
            None if field.label == Label::Map && self.chance_of_subscript(50) => (field, self.subscript(step, field)),
            None if field.label == Label::Map => (field, Place::Entry(field.name, pick(self.rng, &["k", "a.b"]))),
            None => (field, Place::Field(field.name)),
        }
    }

    /// A request that is an entity has no room for a subscript.
    fn chance_of_subscript(&mut self, percent: u8) -> bool {
        !self.released && self.whole.is_none() && self.chance(percent)
    }

    /// The entry of a map, or the element of a list, that a new request field picks.
    fn subscript(&mut self, step: &Step, field: &Field) -> Place {
        let by = intern(&format!("at{}", self.request.len() + self.element.len()));
        let in_element = step.for_each.is_some() && self.element_is_open() && self.chance(70);
        self.add(in_element, Field::plain(by, if field.label == Label::Map { Type::Text } else { Type::Int32 }));
        self.note("subscript");
        Place::Picked { field: field.name, by, in_element }
    }

    /// Adds a clause on a field that the step's request does not name, if there is one.
    pub fn add_action(&mut self, step: &mut Step) {
        let is_whole = step.values.as_ref().is_some_and(|values| values.is_entity);
        let mut fields = self.usable(step.entity);
        fields.retain(|field| {
            let is_loose = !is_whole && step.values.as_ref().is_some_and(|it| it.fields.contains(&field.name));

            let is_odd = matches!(field.guard, Guard::Immutable | Guard::Hidden) || field.kind == Type::Struct;
            let is_rival = field.label == Label::Oneof && (step.values.is_some() || !step.apply.is_empty());
            let is_taken = step.apply.iter().any(|action| action.target.field() == field.name);
            !(is_loose || is_odd || is_rival || is_taken)
        });
        // Sums and appends have the most ways to go wrong.
        fields.extend(
            fields
                .clone()
                .into_iter()
                .filter(|field| matches!(field.kind, Type::Double | Type::Int32) || field.is_repeated()),
        );
        let Some(field) = self.rng.choice(fields) else { return };
        let is_update = step.operation.updates();
        if field.label == Label::List && is_update && !is_whole && self.chance_of_subscript(30) {
            let target = self.subscript(step, field);
            // Elements are never empty, so the value is a literal.
            let value = self.chance(50).then(|| self.literal(field, Label::Plain));
            return step.apply.push(Action {
                verb: if value.is_some() { Verb::Set } else { Verb::Remove },
                target,
                value,
            });
        }
        let (field, target) = self.place(step, field);
        let stored = Operand::Stored(target);
        let is_number = matches!(field.kind, Type::Int32 | Type::Int64 | Type::Double);
        let is_counter = is_update && is_number && target == Place::Field(field.name);
        let (verb, value) = match (field.label, self.rng.u8(..10)) {
            (_, 0) if is_update => (Verb::Remove, None),
            (Label::Map, 1..4) if is_update && target.subscript().is_some() => (Verb::Remove, None),
            (Label::List, 1) if is_update && !is_whole => {
                return step.apply.push(Action {
                    verb: Verb::Remove,
                    target: Place::Element(field.name, 0),
                    value: None,
                });
            }
            (Label::List, 2..9) if is_update => {
                let more = self.input(step, field, Label::List);
                (Verb::Set, Some(Operand::binary(Function::ListAppend, stored, more)))
            }
            (Label::Set, 1..9) if is_update => {
                (pick(self.rng, &[Verb::Add, Verb::Delete]), Some(self.input(step, field, Label::List)))
            }
            (Label::List | Label::Set, _) => (Verb::Set, Some(self.input(step, field, Label::List))),
            (Label::Plain | Label::Optional, 1..5) if is_counter => {
                (Verb::Add, Some(self.input(step, field, Label::Plain)))
            }
            (Label::Plain, 5..9) if is_counter => {
                let function = pick(self.rng, &[Function::Plus, Function::Minus]);
                (Verb::Set, Some(Operand::binary(function, stored, self.input(step, field, Label::Plain))))
            }
            (Label::Optional, 5..8) if is_update => {
                let first = self.input(step, field, Label::Plain);
                (Verb::Set, Some(Operand::binary(Function::IfNotExists, stored, first)))
            }
            (_, 1..4) if field.name == "due" => (Verb::Set, Some(Operand::Now)),
            (_, 1..4) if field.kind == Type::Text && step.entity == Entity::Book && field.name != "title" => {
                (Verb::Set, Some(Operand::field("title")))
            }
            _ => (Verb::Set, Some(self.input(step, field, Label::Plain))),
        };
        step.apply.push(Action { verb, target, value });
    }
}
