//! Requests as a client would make them, from the items that it has read.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::values::{self, IDS, KEYS};
use super::{chance, pick};
use crate::case::Caller;
use crate::model::identity::standard;
use crate::model::{ItemKey, Model, key_of};
use crate::schema::expression::{Operand, Path};
use crate::schema::message::{FILLED, Field, Guard, Label, Type};
use crate::schema::{AllowMissing, Entity, Form, Mask, Method, Operation, Schema, Step, Values};
use crate::value::{DAY, Map, NOW, Value, child};

/// The last few states of each item that responses have shown, oldest first.
#[derive(Default)]
pub struct Client(BTreeMap<ItemKey, Vec<Map>>);

impl Client {
    pub fn remember(&mut self, schema: &Schema, method: &Method, caller: Caller, response: &Value) {
        for output in &method.outputs {
            let items = match output.field.map(|name| response.as_map().get(name)) {
                None => std::slice::from_ref(response),
                Some(Some(Value::List(list))) => list,
                Some(item) => item.map_or(&[][..], std::slice::from_ref),
            };
            for item in items.iter().map(Value::as_map) {
                let key = key_of(caller.tenant, method.steps[output.steps[0]].entity, item);
                let states = self.0.entry(standard(schema, key)).or_default();
                // A partial item stays the latest until the item changes, so that it is often written back.
                let is_known = states.last().is_some_and(|last| !method.omits && is_same_etag(last, item));
                if !is_known && states.last() != Some(item) {
                    states.drain(..states.len().saturating_sub(3));
                    states.push(item.clone());
                }
            }
        }
    }
}

fn is_same_etag(partial: &Map, item: &Map) -> bool {
    let etag = |item: &Map| item.get("etag").map(|etag| etag.as_text().to_owned());
    etag(item).is_some_and(|whole| etag(partial) == Some(whole + crate::model::OMIT_SUFFIX))
}

pub fn request(
    rng: &mut Rng,
    schema: &Schema,
    method: &Method,
    model: &Model,
    client: &Client,
    caller: Caller,
    shelf: &str,
) -> Map {
    let (request, element, ids) = (Map::new(), Value::Map(Map::new()), Vec::new());
    let mut filler = Filler { rng, schema, method, model, client, caller, shelf, request, element, ids };
    for step in &method.steps {
        match step.for_each {
            None => filler.step(step),
            Some(list) => {
                let elements = (0..filler.rng.usize(1..4)).map(|_| {
                    filler.step(step);
                    std::mem::replace(&mut filler.element, Value::Map(Map::new()))
                });
                let elements = Value::List(elements.collect());
                filler.request.insert(list, elements);
            }
        }
    }
    if method.request.has("page_size") {
        let size = Value::Int(filler.rng.i64(0..4));
        filler.set(&Path::root(false).join("page_size"), size);
    }
    filler.request
}

struct Filler<'a> {
    rng: &'a mut Rng,
    schema: &'a Schema,
    method: &'a Method,
    model: &'a Model,
    client: &'a Client,
    caller: Caller,
    shelf: &'a str,
    request: Map,
    element: Value,
    /// The books that the request has named so far.
    ids: Vec<&'static str>,
}

impl<'a> Filler<'a> {
    fn message(&mut self, in_element: bool, names: &[&'static str]) -> &mut Map {
        let root = match &mut self.element {
            Value::Map(element) if in_element => element,
            _ => &mut self.request,
        };
        names.iter().fold(root, |map, name| child(map, name))
    }

    fn set(&mut self, path: &Path, value: Value) {
        let field = self.method.field_at(path).expect("the request has the fields that its steps name");
        match path.names.split_last() {
            Some((_, parents)) => field.set(self.message(path.in_element, parents), value),
            None => self.element = value,
        }
    }

    /// Sets a field in the element, in the request or in both, where it stands in both.
    fn set_hoisted(&mut self, path: &Path, value: Value) {
        let place = if path.hoisted { self.rng.u8(..3) } else { 0 };
        let shared = Path { in_element: false, ..path.clone() };
        let has_shared = path.hoisted && path.names.last().is_some_and(|name| self.request.contains_key(name));
        if place > 0 && !has_shared {
            self.set(&shared, value.clone());
        }
        // Where the request already has another value, the element's own is nearly always a mistake.
        if if has_shared { chance(self.rng, 15) } else { place < 2 } {
            self.set(path, value);
        }
    }

    fn step(&mut self, step: &'a Step) {
        let key = self.keys(step);
        let states = self.client.0.get(&standard(self.schema, key.clone())).map_or(&[][..], Vec::as_slice);
        let seen = if chance(self.rng, 85) { states.last() } else { self.rng.choice(states) };
        let mut seen = Value::Map(seen.cloned().unwrap_or_default());
        // The real time behind `NOW` is not known, so it cannot be sent back.
        seen.change_scalars(&mut |scalar| {
            if let Value::Time(time) = scalar {
                *time = if *time == *NOW { *NOW - 90 * DAY } else { *time - *time % 1000 };
            }
        });
        let seen = seen.as_map();
        if let Some(values) = &step.values {
            self.values(step, values, seen);
        }
        for (_, path) in step.kept_times(self.schema) {
            if chance(self.rng, 60) {
                let time = Value::Time(*NOW - self.rng.i64(100..104) * DAY);
                self.set(&path, time);
            }
        }
        let is_live = self.is_live(key);
        for path in &step.etags {
            let role = self.method.field_at(path).map_or("etag", |field| field.like);
            let role = if role == "version" { role } else { "etag" };
            match seen.get(role) {
                _ if !chance(self.rng, if is_live { 65 } else { 15 }) => {}
                Some(etag) if chance(self.rng, 93) => self.set(path, etag.clone()),
                _ if role == "etag" => self.set(path, Value::text("none")),
                _ => {
                    let version = Value::Int(self.rng.i64(0..3));
                    self.set(path, version);
                }
            }
        }
        for operand in step.operands() {
            if let Operand::Request(path) = operand {
                self.argument(step, path, seen);
            }
        }
        for path in step.subscripts() {
            let is_key = self.method.field_at(&path).is_some_and(|field| field.kind == Type::Text);
            let value = if is_key { Value::text(pick(self.rng, &KEYS)) } else { Value::Int(self.rng.i64(0..4)) };
            self.set(&path, value);
        }
        if let AllowMissing::Given(path) = &step.allow_missing {
            let value = Value::Bool(chance(self.rng, 70));
            self.set(path, value);
        }
        if let Some((path, _)) = self.method.unused.as_ref().filter(|it| it.0.in_element == step.for_each.is_some()) {
            let is_entity = self.method.field_at(path).is_some_and(|field| field.message().is_some());
            self.set(&if is_entity { path.join("title") } else { path.clone() }, Value::text("unused"));
        }
    }

    fn is_live(&self, key: ItemKey) -> bool {
        self.model.live(&self.model.locate(self.schema, key)).is_some()
    }

    fn keys(&mut self, step: &Step) -> ItemKey {
        let mut values = Vec::new();
        for key in &step.keys {
            let value = match key.field {
                "shelf_id" => Value::text(self.shelf),
                "id" => Value::text(self.id(step)),
                "number" => Value::Int(self.rng.i64(100..120)),
                _ => Value::text(pick(self.rng, &["x", "x", "x", "y z"])),
            };
            if let Operand::Request(path) = &key.source {
                self.set_hoisted(path, value.clone());
            }
            if let Some(path) = &key.repeated
                && self.rng.bool()
            {
                let repeated = if chance(self.rng, 10) { Value::text("other") } else { value.clone() };
                self.set(path, repeated);
            }
            values.push(value);
        }
        (self.caller.tenant, step.entity, values)
    }

    /// Mostly a book that suits the operation, and that the request has not named yet.
    fn id(&mut self, step: &Step) -> &'static str {
        if chance(self.rng, 1) {
            return "";
        }
        let wants_live = match step.operation {
            Operation::Create => chance(self.rng, 15),
            Operation::Put | Operation::Upsert | Operation::Check => chance(self.rng, 65),
            _ if step.allow_missing != AllowMissing::Never => chance(self.rng, 55),
            _ => chance(self.rng, 92),
        };
        let may_repeat = self.method.form == Form::Transact && chance(self.rng, 8);
        let free =
            Vec::from_iter(values::ids(self.schema).into_iter().filter(|id| may_repeat || !self.ids.contains(id)));
        let key = |id| (self.caller.tenant, Entity::Book, vec![Value::text(self.shelf), Value::text(id)]);
        let suited = Vec::from_iter(free.iter().copied().filter(|id| self.is_live(key(id)) == wants_live));
        let id = pick(self.rng, if suited.is_empty() { &free } else { &suited });
        self.ids.push(id);
        values::spelling(self.rng, self.schema, id)
    }

    fn values(&mut self, step: &Step, values: &Values, seen: &Map) {
        let entity = self.schema.entity(step.entity);
        let mut fields = Vec::from_iter(entity.fields.iter().filter(|field| values.fields.contains(&field.name)));
        let percent = match step.operation {
            _ if !values.is_entity => 80,
            Operation::Create | Operation::Put => 60,
            _ => 35,
        };
        let mut given = values::message(self.rng, fields.iter().copied(), percent);
        if values.is_entity && chance(self.rng, 35) {
            // Writes back what was read, with one change.
            let change = self.rng.choice(given).filter(|(name, _)| !matches!(*name, "phone" | "desk"));
            given = seen.clone();
            given.retain(|name, _| values.fields.contains(name) || (FILLED[2..].contains(name)));
            given.extend(change);
        }
        for field in &fields {
            let is_guarded = field.guard == Guard::Immutable || (!self.caller.has_scope && field.guard != Guard::Open);
            if (is_guarded && chance(self.rng, 65)) || (!values.is_entity && chance(self.rng, 15)) {
                given.remove(field.name);
                given.extend(seen.get(field.name).filter(|_| self.rng.bool()).map(|value| (field.name, value.clone())));
            }
        }
        self.message(values.path.in_element, &values.path.names);
        for field in &entity.fields {
            let path = values.path.join(field.name);
            match given.remove(field.name) {
                Some(value) => self.set(&path, value),
                // A loose field can be `optional` where the entity's is not, and so be set to zero.
                None if values.fields.contains(&field.name) && !values.is_entity && chance(self.rng, 40) => {
                    field.default().into_iter().for_each(|zero| self.set(&path, zero));
                }
                None => {}
            }
        }
        if let Mask::Given(path) = &step.mask {
            fields.retain(|field| step.apply.iter().all(|action| action.target.field() != field.name));
            self.mask(path, fields);
        }
    }

    fn mask(&mut self, path: &Path, mut fields: Vec<&Field>) {
        // Fields with paths inside them count three times.
        let nested =
            Vec::from_iter(fields.iter().copied().filter(|it| matches!(it.name, "labels" | "extra" | "address")));
        fields.extend(nested.repeat(2));
        let paths = match self.rng.u8(..40) {
            0..5 => return,
            5 => vec![],
            6..10 => vec![Value::text("*")],
            10 => vec![Value::text("no_such_field")],
            _ => {
                let count = self.rng.usize(1..4);
                let mut chosen = self.rng.choose_multiple(fields, count);
                chosen.sort_by_key(|field| field.number);
                chosen.dedup();
                chosen.iter().map(|field| values::mask_path(self.rng, field)).collect()
            }
        };
        self.set_hoisted(path, Value::List(paths));
    }

    /// A value for a request field that only expressions use. It is often what the item holds.
    fn argument(&mut self, step: &Step, path: &Path, seen: &Map) {
        let Some(field) = self.method.field_at(path) else { return };
        let is_value = field.like == field.name && (step.values.is_some() || step.entity == Entity::Log);
        if is_value || (field.label == Label::Optional && chance(self.rng, 40)) {
            return;
        }
        let held = match seen.get(field.like) {
            Some(Value::List(list)) if !field.is_repeated() => self.rng.choice(list),
            Some(Value::Map(_)) => None,
            held => held,
        };
        let value = match held {
            _ if field.like == "id" => {
                let id = pick(self.rng, &IDS);
                Value::text(values::spelling(self.rng, self.schema, id))
            }
            Some(held) if chance(self.rng, 45) => held.clone(),
            _ => values::value(self.rng, field),
        };
        self.set(path, value);
    }
}
