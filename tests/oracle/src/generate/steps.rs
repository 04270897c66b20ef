//! One step in one shape: where its keys, values, mask and etags stand in the request.

use super::draft::{Draft, Shape};
use super::pick;
use crate::schema::expression::{Action, Condition, Operand, Path, Place, Test, Verb};
use crate::schema::message::{Field, Guard, Label, Type};
use crate::schema::{AllowMissing, Entity, Key, Load, Mask, Operation, Step, Values};
use crate::value::{Name, intern};

impl Draft<'_> {
    /// A step whose keys bind, and which has the values and etags of a whole entity if the request gives one.
    pub fn step(&mut self, operation: Operation, entity: Entity, shape: Shape, for_each: Option<Name>) -> Step {
        let mut step = Step { for_each, ..Step::new(operation, entity) };
        let (message, in_element) = (self.schema.entity(entity), for_each.is_some());
        let holder = match shape {
            Shape::Whole => Some(Path::root(in_element)),
            Shape::Holder(name) => Some(self.add(in_element, Field::plain(name, self.entity_type(entity)))),
            Shape::Loose | Shape::Scalar => None,
        };
        if shape == Shape::Whole && !in_element {
            self.whole = Some(entity);
        }
        for field in entity.keys().iter().flat_map(|name| message.field(name)) {
            let is_shared = field.name == "shelf_id" && (self.has("shelf_id") || shape == Shape::Scalar);
            let mut spelled = false;
            let path = match &holder {
                _ if is_shared && in_element && shape == Shape::Loose && !self.shares_shelf && self.chance(50) => {
                    self.note("hoisted key");
                    Path { hoisted: true, ..self.add(true, field.in_request(field.name)) }
                }
                _ if is_shared => self.add(false, field.in_request(field.name)),
                Some(_) if field.name == "id" && shape == Shape::Holder("book") && self.chance(15) => {
                    self.add(in_element, field.in_request("id"))
                }
                Some(holder) => {
                    // The release finds no key inside an element's message.
                    spelled = in_element && shape != Shape::Whole && (self.released || self.chance(30));
                    holder.join(field.name)
                }
                None if shape == Shape::Scalar => Path::root(true),
                None => {
                    spelled = field.name == "id" && self.chance(20);
                    self.add(in_element, field.in_request(if spelled { "book_id" } else { field.name }))
                }
            };
            // A create may be of a copy, and drops the key inside it.
            let inside = holder.as_ref().map(|holder| holder.join(field.name));
            let repeated = inside.filter(|inside| *inside != path && operation != Operation::Create);
            step.keys.push(Key { field: field.name, source: Operand::Request(path), spelled, repeated });
        }
        if let Some(path) = holder.filter(|_| operation.writes()) {
            if operation != Operation::Create {
                step.etags =
                    ["etag", "version"].into_iter().filter(|it| message.has(it)).map(|it| path.join(it)).collect();
            }
            if operation != Operation::Delete {
                let fields = self.schema.settable(entity).map(|field| field.name).collect();
                step.values = Some(Values { path, fields, is_entity: true });
            }
        }
        step
    }

    /// Gives a write some loose values, clauses, a mask, an etag and a condition.
    pub fn elaborate(&mut self, step: &mut Step, shape: Shape) {
        let stores = step.operation != Operation::Delete;
        if matches!(shape, Shape::Holder(_)) && step.operation == Operation::Update && self.spells(12) {
            self.ignore_values(step);
        }
        step.keeps_times = step.values.is_some() && self.spells(40);
        if !step.kept_times(self.schema).is_empty() {
            self.note("keep_times");
        }
        if shape == Shape::Loose && stores {
            let count = pick(self.rng, &[0, 1, 1, 2, 3, 4]);
            let chosen = self.rng.choose_multiple(self.usable(step.entity), count);
            let mut fields = Vec::from_iter(chosen.iter().map(|field| field.name));
            // Loose fields could set two members of a oneof at once, of which the manual says nothing.
            fields.retain(|name| *name != "desk" || !chosen.iter().any(|field| field.name == "phone"));
            let path = Path::root(step.for_each.is_some());
            step.values = (!fields.is_empty()).then_some(Values { path, fields, is_entity: false });
        }
        if stores && (self.chance(35) || (step.values.is_none() && step.operation.updates())) {
            for _ in 0..self.rng.usize(1..3) {
                self.add_action(step);
            }
            self.note("apply");
        }
        step.spelled.from = step.values.is_some() && self.spells(if step.apply.is_empty() { 20 } else { 50 });
        if step.operation.updates() && step.values.is_some() {
            self.add_mask(step, shape);
        }
        let zeros = self.add_loose_values(step);
        self.feed_apply(step, shape);
        if step.operation != Operation::Create {
            self.add_etag(step, shape);
        }
        if step.operation == Operation::Delete && self.spells(50) {
            self.allow_missing(step);
        }
        if self.chance(40) {
            step.condition = Some(self.condition(step, 2));
            step.error = self.chance(40).then_some("REFUSED");
            self.note("condition");
        }
        if !zeros.is_empty() {
            self.test_zeros(step, zeros);
        }
        // An update whose fields must already have their values changes nothing, and may be refused for that.
        let is_idle = step.values.as_ref().is_some_and(|it| it.fields.iter().all(|name| step.equates(name)));
        if is_idle && (step.apply.is_empty() || step.mask != Mask::Populated || step.spelled.mask) {
            self.doubt(Load::May);
        }
        // Beside an `apply`, a field that an expression uses may be meant for that alone, and so may an element's entity.
        if let Some(values) = step.values.as_ref().filter(|_| !step.spelled.from) {
            let is_in_element = step.for_each.is_some() && matches!(shape, Shape::Holder(_));
            let is_used = |name| step.operands().contains(&&Operand::Request(values.path.join(name)));
            if step.operation.updates()
                && !step.apply.is_empty()
                && (is_in_element || values.fields.iter().copied().any(is_used))
            {
                self.doubt(Load::May);
            }
        }
    }

    fn allow_missing(&mut self, step: &mut Step) {
        step.allow_missing = if self.whole.is_some() || self.chance(40) {
            AllowMissing::Always
        } else {
            let in_element = step.for_each.is_some() && self.element_is_open() && self.chance(50);
            AllowMissing::Given(self.add(in_element, Field::plain("allow_missing", Type::Bool)))
        };
        self.note("allow_missing");
    }

    /// Has an update take only its key and etag from the entity in its request.
    fn ignore_values(&mut self, step: &mut Step) {
        self.unused = step.values.take().map(|values| (values.path, true));
        for key in &mut step.keys {
            (key.spelled, key.repeated) = (true, None);
        }
        self.note("ignored values");
    }

    /// Has a write of a whole entity drop the etag inside it.
    pub fn ignore_etag(&mut self, step: &mut Step) {
        let Some(inside) = step.values.as_ref().filter(|it| it.is_entity).map(|it| it.path.join("etag")) else {
            return;
        };
        if !step.spelled.etag && step.etags.contains(&inside) {
            step.etags.retain(|path| *path != inside);
            self.unused = Some((inside, true));
            self.note("ignored etag");
        }
    }

    /// An update with no mask can take a plain number or `bool` only if its condition tests it.
    fn test_zeros(&mut self, step: &mut Step, zeros: Vec<Name>) {
        let root = Path::root(step.for_each.is_some());

        for name in &zeros {
            let given = Operand::Request(root.join(name));
            if step.condition.as_ref().is_some_and(|condition| condition.operands().contains(&&given)) {
                continue;
            }
            if self.chance(20) {
                self.doubt(Load::Never("an update with no mask cannot tell zero from absent"));
                continue;
            }
            let test = Condition::Test(Test::NotEqual, vec![Operand::field(name), given]);
            step.condition = Some(match step.condition.take() {
                Some(other) => Condition::Or(Box::new([test, other])),
                None => test,
            });
        }
        step.mask = Mask::PopulatedAnd(zeros);
        self.note("tested zero");
    }

    fn add_mask(&mut self, step: &mut Step, shape: Shape) {
        let mask = |name| Field::plain(name, Type::Mask);
        let in_element = step.for_each.is_some() && shape != Shape::Whole;
        if self.spells(15) {
            step.mask = pick(self.rng, &[Mask::All, Mask::Populated]);
            step.spelled.mask = true;
        } else if self.whole.is_none() && self.chance(60) {
            step.spelled.mask = self.spells(15);
            let name = match step.name {
                _ if step.spelled.mask => "paths",
                Some(name) if step.for_each.is_none() && self.chance(50) => intern(&format!("{name}_update_mask")),
                _ => "update_mask",
            };
            let in_element = in_element && self.chance(75);
            let mut path = self.add(in_element, mask(name));
            if in_element && !step.spelled.mask && self.chance(40) {
                self.add(false, mask(name));
                path.hoisted = true;
            }
            step.mask = Mask::Given(path);
            self.note("mask");
        }
    }

    /// Declares the loose fields, under the rules for an update that has no mask. Gives those whose zero is unclear.
    fn add_loose_values(&mut self, step: &mut Step) -> Vec<Name> {
        let mut zeros = Vec::new();
        let Some(values) = step.values.clone().filter(|values| !values.is_entity) else { return zeros };
        let has_no_mask = step.operation.updates() && step.mask == Mask::Populated && !step.spelled.mask;
        let is_all_it_does = values.fields.len() == 1 && step.apply.is_empty();
        for field in values.fields.iter().flat_map(|name| self.schema.entity(step.entity).field(name)) {
            let mut field = field.in_request(field.name);
            let has_zero = matches!(field.kind, Type::Bool | Type::Int32 | Type::Int64 | Type::Double);
            if field.label == Label::Plain && field.default().is_some() && self.chance(15) {
                field.label = Label::Optional;
            }
            if has_no_mask && is_all_it_does && field.default().is_some() {
                step.mask = Mask::PopulatedAnd(vec![field.name]);
                self.note("one field");
            } else if has_no_mask && has_zero && field.label == Label::Plain {
                if self.chance(60) {
                    field.label = Label::Optional;
                } else {
                    zeros.push(field.name);
                }
            }
            self.add(values.path.in_element, field);
        }
        zeros
    }

    /// Now and then has `apply` copy `title` from the request, which raises the question whether it is stored too.
    fn feed_apply(&mut self, step: &mut Step, shape: Shape) {
        let is_free = |name: Name| {
            let is_loose = step.values.as_ref().is_some_and(|it| !it.is_entity && it.fields.contains(&name));
            !is_loose && step.apply.iter().all(|action| action.target.field() != name)
        };
        let mut targets = self.usable(step.entity);
        targets.retain(|it| it.kind == Type::Text && it.label == Label::Plain && it.guard == Guard::Open);
        targets.retain(|it| it.name != "title" && is_free(it.name));
        let is_applied = step.apply.iter().any(|action| action.target.field() == "title");
        let fits = step.entity == Entity::Book && step.operation != Operation::Delete && !is_applied;
        // One more clause would end the rule for an update that only takes one field.
        if !fits || matches!(step.mask, Mask::PopulatedAnd(_)) || !self.chance(15) {
            return;
        }
        let Some(target) = self.rng.choice(targets) else { return };
        let source = match &step.values {
            Some(values) if values.fields.contains(&"title") => values.path.join("title"),
            None if shape == Shape::Loose && !self.released => {
                step.spelled.from = true;
                self.add(step.for_each.is_some(), Field::plain("title", Type::Text))
            }
            _ => return,
        };
        if step.operation.updates() && !step.spelled.from {
            self.doubt(Load::May);
        }
        self.note("apply takes a value");
        step.apply.push(Action {
            verb: Verb::Set,
            target: Place::Field(target.name),
            value: Some(Operand::Request(source)),
        });
    }

    fn add_etag(&mut self, step: &mut Step, shape: Shape) {
        let entity = self.schema.entity(step.entity);
        let roles = Vec::from_iter(["etag", "version"].into_iter().flat_map(|name| entity.field(name)));
        let percent = match shape {
            Shape::Loose => 60,
            Shape::Holder(_) => 20,
            Shape::Whole | Shape::Scalar => 0,
        };
        if roles.is_empty() || !self.chance(percent) {
            step.spelled.etag = !step.etags.is_empty() && self.spells(15);
            return;
        }
        let role = pick(self.rng, &roles);
        step.spelled.etag = shape == Shape::Loose && self.spells(25);
        let name = match step.name {
            _ if step.spelled.etag => "if_match",
            Some(name) if role.name == "etag" && step.for_each.is_none() => intern(&format!("{name}_etag")),
            _ => role.name,
        };
        let label = if role.name == "version" && self.chance(30) { Label::Optional } else { Label::Plain };
        step.etags.push(self.add(step.for_each.is_some(), Field { label, ..role.in_request(name) }));
    }
}
