//! Methods that write: alone, for each element, in transactions and in batches.

use super::draft::{Draft, Shape};
use super::pick;
use crate::schema::expression::{Action, Condition, Operand, Path, Place, Verb};
use crate::schema::message::{Field, Label, Message, Type};
use crate::schema::{AllowMissing, Entity, Form, Key, Load, Mask, Method, Operation, Output, Schema, Step, Values};
use crate::value::{Value, intern};

const OPERATIONS: [Operation; 9] = {
    use Operation::{Create, Delete, Put, Update, Upsert};
    [Create, Put, Put, Update, Update, Update, Update, Upsert, Delete]
};

impl Draft<'_> {
    /// A standard method of Google's API guidelines.
    pub fn plain(mut self, operation: Operation, entity: Entity) -> Method {
        let shape = match operation {
            Operation::Get | Operation::Delete => Shape::Loose,
            _ => Shape::Holder(if entity == Entity::Book { "book" } else { "shelf" }),
        };
        let mut step = self.step(operation, entity, shape, None);
        if operation == Operation::Update {
            step.mask = Mask::Given(self.add(false, Field::plain("update_mask", Type::Mask)));
        }
        self.note(&format!("standard {operation:?}"));
        self.output_whole(0);
        self.finish(Form::Single, vec![step])
    }

    /// Numbering goes wrong only under contention, so there it is more common.
    pub fn write(mut self, is_contended: bool) -> Method {
        let (form, mut steps) = match self.rng.u8(..if is_contended { 24 } else { 20 }) {
            0..8 => (Form::Single, vec![self.book_step(false, true)]),
            8..11 => (Form::Batch, vec![self.book_step(true, false)]),
            11..13 => (Form::Transact, vec![self.book_step(true, false)]),
            13..17 => (Form::Transact, self.with_other_items()),
            17 | 18 => (Form::Transact, self.two_holders()),
            _ => (Form::Transact, self.numbering()),
        };
        if let [step] = &mut steps[..]
            && self.unused.is_none()
            && self.spells(if step.operation == Operation::Put { 40 } else { 10 })
        {
            self.ignore_etag(step);
        }
        if self.whole.is_none() && self.unused.is_none() && self.chance(10) {
            let in_element = self.element_is_open() && self.chance(70);
            let is_ignored = self.spells(60);
            self.unused = Some((self.add(in_element, Field::plain("ttile", Type::Text)), is_ignored));
            if !is_ignored {
                self.doubt(Load::Never("nothing uses a field of the request"));
            }
        }
        // Beside a step that creates, an entity that is only deleted may have been meant to be stored.
        let has_entity =
            self.request.iter().chain(&self.element).any(|field| field.message().is_some_and(|it| it.name == "Book"))
                || matches!(self.list, Some((_, Shape::Whole)));
        let has = |test: fn(Operation) -> bool| steps.iter().any(|step| test(step.operation));
        if has_entity && has(|operation| operation == Operation::Delete) && has(Operation::can_create) {
            self.doubt(Load::May);
        }
        self.respond(form, &steps);
        self.finish(form, steps)
    }

    fn book_step(&mut self, repeats: bool, is_alone: bool) -> Step {
        let operation = pick(self.rng, &OPERATIONS);
        let mut shapes = vec![Shape::Holder("book"), Shape::Loose, Shape::Loose];
        if repeats || (is_alone && !self.has_validate_only) {
            shapes.push(Shape::Whole);
        }
        if repeats && matches!(operation, Operation::Update | Operation::Delete) {
            shapes.push(Shape::Scalar);
        }
        let shape = pick(self.rng, &shapes);
        let list = repeats.then_some(if shape == Shape::Scalar { "ids" } else { "requests" });
        self.list = list.map(|name| (name, shape));
        if (repeats || shape != Shape::Whole) && self.chance(35) {
            self.add(false, Field::plain("shelf_id", Type::Text));
        }
        let mut step = self.step(operation, Entity::Book, shape, list);
        if !is_alone && !repeats && self.chance(50) {
            step.name = Some("book");
        }
        let each = if repeats { "each " } else { "" };
        self.note(&format!("{operation:?} {each}{shape:?}").replace("(\"book\")", ""));
        self.elaborate(&mut step, shape);
        step
    }

    /// A write of books, with some of: a guard, the shelf's counter, and an entry in the log.
    fn with_other_items(&mut self) -> Vec<Step> {
        let repeats = self.chance(25);
        self.shares_shelf = true;
        if repeats {
            self.add(false, Field::plain("shelf_id", Type::Text));
        }
        let book = self.book_step(repeats, false);
        let source =
            if repeats { Operand::Request(Path::root(false).join("shelf_id")) } else { book.keys[0].source.clone() };
        let shelf = Key::new("shelf_id", source, !self.has("shelf_id"));
        let (has_guard, has_counter) =
            pick(self.rng, &[(true, false), (true, false), (true, true), (false, true), (false, false)]);
        let mut steps = vec![book];
        if has_guard {
            let guard = self.guard(&shelf, has_counter);
            steps.insert(self.rng.usize(..2), guard);
        }
        if has_counter {
            let counter = self.counter(&shelf);
            steps.insert(self.rng.usize(..=steps.len()), counter);
        }
        if !(has_guard || has_counter) || self.chance(30) {
            steps.push(self.log(&shelf, &steps));
        }
        // An etag or mask with no step's name could be meant for another step.
        let has_rival = steps.iter().filter(|step| step.entity != Entity::Log).count() > 1;
        let creates = steps.iter().any(|step| step.entity == Entity::Book && step.operation == Operation::Create);
        let has_spare_etag = |name| self.has(name) || (creates && self.schema.entity(Entity::Book).has(name));
        if has_rival && ["etag", "version"].into_iter().any(has_spare_etag) {
            self.doubt(Load::May);
        }
        steps
    }

    /// A `check` or `get` of the shelf or of another book.
    fn guard(&mut self, shelf: &Key, is_book: bool) -> Step {
        let operation = pick(self.rng, &[Operation::Check, Operation::Check, Operation::Get]);
        let entity = if is_book || self.chance(60) { Entity::Book } else { Entity::Shelf };
        let mut step = Step { name: Some("other"), keys: vec![shelf.clone()], ..Step::new(operation, entity) };
        if entity == Entity::Book {
            let source = Operand::Request(self.add(false, Field::plain("other_id", Type::Text)));
            step.keys.push(Key::new("id", source, true));
        }
        if operation == Operation::Check && self.chance(90) {
            let existence = self.existence(&step);
            step.condition = Some(match self.rng.u8(..5) {
                0 => Condition::And(Box::new([existence, self.condition(&step, 1)])),
                1 => Condition::Or(Box::new([existence, self.condition(&step, 1)])),
                2 => self.condition(&step, 1),
                _ => existence,
            });
            step.error = self.chance(50).then_some("CHECK_FAILED");
        }
        self.note(&format!("{operation:?}"));
        step
    }

    fn counter(&mut self, shelf: &Key) -> Step {
        let operation = pick(self.rng, &[Operation::Update, Operation::Update, Operation::Upsert]);
        let mut step = Step { name: Some("shelf"), keys: vec![shelf.clone()], ..Step::new(operation, Entity::Shelf) };
        step.apply.push(Action {
            verb: Verb::Add,
            target: Place::Field("last"),
            value: Some(Operand::Literal(Value::Int(1))),
        });
        if self.schema.entity(Entity::Shelf).has("etag") && self.chance(25) {
            step.etags.push(self.add(false, Field::plain("shelf_etag", Type::Text)));
        }
        self.note("counter");
        step
    }

    fn log(&mut self, shelf: &Key, earlier: &[Step]) -> Step {
        let mut step = Step { keys: vec![shelf.clone()], ..Step::new(Operation::Create, Entity::Log) };
        step.keys.push(if earlier.iter().any(|step| step.name == Some("shelf")) {
            Key::new("number", Operand::Step("shelf", "last"), true)
        } else {
            let source = Operand::Request(self.add(false, Field::plain("number", Type::Int64)));
            Key::new("number", source, false)
        });
        self.add(false, Field::plain("text", Type::Text));
        let mut fields = vec!["text"];
        if self.has("title") && self.schema.entity(Entity::Log).has("title") {
            fields.push("title");
            self.doubt(Load::May);
        }
        step.values = Some(Values { path: Path::root(false), fields, is_entity: false });
        let mut set =
            |name, value| step.apply.push(Action { verb: Verb::Set, target: Place::Field(name), value: Some(value) });
        for book in earlier.iter().filter(|step| step.entity == Entity::Book && step.for_each.is_none()) {
            if let Some(values) = book.values.as_ref().filter(|values| values.fields.contains(&"title")) {
                set("new_title", Operand::Request(values.path.join("title")));
                self.note("log takes a value");
                if !book.spelled.from {
                    self.doubt(Load::May);
                }
            }
        }
        let is_readable = |step: &&Step| {
            step.entity == Entity::Book && !matches!(step.operation, Operation::Check | Operation::Delete)
        };
        if let Some(name) = earlier.iter().filter(is_readable).find_map(|step| step.name) {
            set("copy", Operand::Step(name, "seq"));
        }
        self.note("log");
        step
    }

    fn numbering(&mut self) -> Vec<Step> {
        let source = Operand::Request(self.add(false, Field::plain("shelf_id", Type::Text)));
        let shelf = Key::new("shelf_id", source, false);
        let mut steps = vec![self.counter(&shelf)];
        steps.push(self.log(&shelf, &steps));
        steps
    }

    /// Two books in one request, told apart by the steps' names, by `from`, or only by `where`.
    fn two_holders(&mut self) -> Vec<Step> {
        let (is_named, spells_from) = (self.chance(50), self.spells(50));
        let spells_keys = !is_named || self.chance(60);
        self.note(if is_named { "two named holders" } else { "two holders" });
        let steps = ["from", "to"].map(|name| {
            let operation = pick(self.rng, &OPERATIONS);
            let mut step = self.step(operation, Entity::Book, Shape::Holder(name), None);
            step.name = is_named.then_some(name);
            step.keys.iter_mut().for_each(|key| key.spelled = spells_keys);
            step.spelled.from = spells_from && step.values.is_some();
            if !(is_named || step.spelled.from) || !spells_keys {
                self.doubt(Load::May);
            }
            if operation.updates() && (is_named || spells_from) && self.chance(50) {
                let mask = Field::plain(intern(&format!("{name}_update_mask")), Type::Mask);
                step.mask = Mask::Given(self.add(false, mask));
                step.spelled.mask = !is_named;
            }
            if operation != Operation::Delete && self.chance(25) {
                self.add_action(&mut step);
            }
            step
        });
        steps.into()
    }

    fn respond(&mut self, form: Form, steps: &[Step]) {
        let of = |entity| Vec::from_iter((0..steps.len()).filter(|index| steps[*index].entity == entity));
        let is_single = |indexes: &[usize]| indexes.len() == 1 && steps[indexes[0]].for_each.is_none();
        let has_get = steps.iter().any(|step| step.operation == Operation::Get);
        if !has_get && self.chance(25) {
            return;
        }
        if form == Form::Single || (!has_get && is_single(&of(Entity::Book)) && self.chance(25)) {
            return self.output_whole(of(Entity::Book)[0]);
        }
        for (entity, name) in [(Entity::Shelf, "shelves"), (Entity::Book, "books"), (Entity::Log, "logs")] {
            let mut remaining = Vec::new();
            for index in of(entity) {
                match steps[index].name {
                    Some(name) => self.output(name, entity, Label::Plain, vec![index]),
                    None => remaining.push(index),
                }
            }
            if !remaining.is_empty() && self.chance(85) {
                let label = if is_single(&remaining) { Label::Plain } else { Label::List };
                self.output(name, entity, label, remaining);
            }
        }
    }
}

/// A `batch_write` whose elements are the requests of a single write.
pub fn batched(schema: &Schema, id: usize, single: &Method) -> Method {
    let mut method = single.clone();
    let step = &mut method.steps[0];
    step.for_each = Some("requests");
    step.keys.iter_mut().for_each(|key| key.source.move_to_element());
    step.condition.iter_mut().for_each(Condition::move_to_element);
    for action in &mut step.apply {
        action.target.move_to_element();
        action.value.iter_mut().for_each(Operand::move_to_element);
    }
    let mut paths = Vec::from_iter(step.keys.iter_mut().flat_map(|key| &mut key.repeated));
    if let AllowMissing::Given(path) = &mut step.allow_missing {
        paths.push(path);
    }
    paths.extend(step.values.iter_mut().map(|values| &mut values.path));
    paths.extend(step.etags.iter_mut().chain(method.unused.iter_mut().map(|(path, _)| path)));
    if let Mask::Given(path) = &mut step.mask {
        paths.push(path);
    }
    paths.into_iter().for_each(|path| path.in_element = true);

    // Beside an `apply`, an entity inside an element has two readings.
    let is_held = step.values.as_ref().is_some_and(|values| !values.path.names.is_empty());
    if is_held && step.operation.updates() && !step.apply.is_empty() && !step.spelled.from && method.load == Load::Must
    {
        method.load = Load::May;
    }

    let mut element = Message::clone(&single.request);
    element.name = element.name.replace("Request", "BatchedRequest");
    let list = |name, kind| Field::new(name, kind, Label::List);
    let books = list("books", Type::Message(schema.entity(Entity::Book).clone()));
    method.request = Message::new(format!("Request{id}"), vec![list("requests", Type::Message(element.into()))]);
    method.response = Message::new(format!("Response{id}"), vec![books, list("statuses", Type::Status)]);
    method.outputs = vec![Output { field: Some("books"), steps: vec![0] }];
    method.shape = single.shape.replace("single", "batch of one");
    Method { form: Form::Batch, ..method }
}
