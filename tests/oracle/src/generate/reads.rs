//! Methods that read: gets, batch gets, read transactions and queries.

use super::draft::{Draft, Shape};
use super::pick;
use crate::schema::expression::{Condition, Operand, Test};
use crate::schema::message::{Field, Label, Type};
use crate::schema::{Entity, Form, Index, Key, Load, Method, Operation, Step};

const BOUNDS: [Test; 4] = [Test::Less, Test::LessOrEqual, Test::Greater, Test::GreaterOrEqual];

impl Draft<'_> {
    /// All of a shelf's items of one entity.
    pub fn list(mut self, entity: Entity) -> Method {
        let step = self.partition(entity, None);
        self.note("list");
        self.output("items", entity, Label::List, vec![0]);
        self.finish(Form::Single, vec![step])
    }

    pub fn read(self) -> Method {
        let book = self.schema.entity(Entity::Book);
        let indexes = [("owner", Index::ByOwner), ("topic", Index::ByTopic)];
        let indexes = Vec::from_iter(indexes.into_iter().filter(|(name, _)| book.has(name)).map(|(_, index)| index));
        // The first read of a schema shows an index, and the second a partial item, where there are any.
        let is_first = self.id % 2 == 1;
        let omits = !is_first && book.has("body");
        let method = match self.rng.u8(..10) {
            _ if is_first && !indexes.is_empty() => {
                let index = pick(self.rng, &indexes);
                self.query(Some(index))
            }
            0..4 => self.query(None),
            4..8 => self.get(),
            _ => self.snapshot(),
        };
        Method { omits, ..method }
    }

    fn get(mut self) -> Method {
        let shape = pick(self.rng, &[Shape::Loose, Shape::Scalar]);
        let list = (shape == Shape::Scalar || self.chance(30)).then_some("ids");
        self.list = list.map(|name| (name, shape));
        let mut step = self.step(Operation::Get, Entity::Book, shape, list);
        if list.is_none() && self.chance(40) {
            step.condition = Some(self.condition(&step, 2));
        }
        match list {
            Some(_) => self.output("items", Entity::Book, Label::List, vec![0]),
            None => self.output_whole(0),
        }
        self.note("get");
        self.finish(Form::Single, vec![step])
    }

    fn snapshot(mut self) -> Method {
        let steps = [Entity::Shelf, Entity::Book].map(|entity| self.step(Operation::Get, entity, Shape::Loose, None));
        if self.chance(25) {
            self.doubt(Load::Never("a get step has no effect"));
        } else {
            self.output("shelf", Entity::Shelf, Label::Plain, vec![0]);
        }
        self.output("book", Entity::Book, Label::Plain, vec![1]);
        self.note("gets");
        self.finish(Form::Transact, steps.into())
    }

    fn partition(&mut self, entity: Entity, index: Option<Index>) -> Step {
        let field = match index {
            None => "shelf_id",
            Some(Index::ByOwner) => "owner",
            Some(Index::ByTopic) => "topic",
        };
        let mut step = Step::new(Operation::Query, entity);
        let source = Operand::Request(self.add(false, Field::plain(field, Type::Text)));
        step.keys.push(Key::new(field, source, false));
        step.query.index = index;
        step
    }

    fn query(mut self, index: Option<Index>) -> Method {
        let book = self.schema.entity(Entity::Book);
        let field = |name| book.field(name).expect("every book has it");
        let mut step = self.partition(Entity::Book, index);
        if index != Some(Index::ByTopic) && self.chance(50) {
            let sort = field(if index.is_some() { "seq" } else { "id" });
            let test = if index.is_none() && self.chance(25) { Test::BeginsWith } else { pick(self.rng, &BOUNDS) };
            let bound = self.argument(&step, sort, Label::Optional);
            step.query.range = Some(Condition::Test(test, vec![Operand::field(sort.name), bound]));
        }
        if self.chance(50) {
            let mut filter = self.condition(&step, 2);
            if self.chance(40) {
                let bound = self.argument(&step, field("title"), Label::Optional);
                let optional = Condition::Test(pick(self.rng, &BOUNDS), vec![Operand::field("title"), bound]);
                filter = Condition::And(Box::new([optional, filter]));
            }
            step.condition = Some(filter);
        }
        step.query.descending = self.chance(30);
        step.query.limit = self.chance(30).then_some(2);
        self.output("items", Entity::Book, Label::List, vec![0]);
        if self.chance(70) {
            self.add(false, Field::plain("page_size", Type::Int32));
            self.add(false, Field::plain("page_token", Type::Text));
            self.response.push(Field::plain("next_page_token", Type::Text));
        }
        self.note(&index.map_or("query".into(), |index| format!("query {index:?}")));
        self.finish(Form::Single, vec![step])
    }
}
