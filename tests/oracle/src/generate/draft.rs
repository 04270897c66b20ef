//! A method being made: the fields of its request so far, and what the manual says of loading it.

use std::sync::Arc;

use fastrand::Rng;

use super::chance;
use crate::schema::expression::Path;
use crate::schema::message::{Field, Label, Message, Type};
use crate::schema::{Entity, Form, Load, Method, Output, Schema, Step};
use crate::value::{Name, join};

/// How a request, or a `for_each` element, gives an item.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// It is the entity.
    Whole,
    /// It has a field of the entity's type.
    Holder(Name),
    /// It has fields named like the entity's.
    Loose,
    /// The element is an id.
    Scalar,
}

pub struct Draft<'a> {
    pub rng: &'a mut Rng,
    pub schema: &'a Schema,
    pub id: usize,
    pub released: bool,
    pub has_validate_only: bool,
    /// Other steps bind by the request's `shelf_id`, so it does not stand in for an element's.
    pub shares_shelf: bool,
    /// Set where the request is an entity, and so takes no more fields.
    pub whole: Option<Entity>,
    pub request: Vec<Field>,
    /// The name of the `for_each` list, and the shape of its elements.
    pub list: Option<(Name, Shape)>,
    pub element: Vec<Field>,
    pub response: Vec<Field>,
    pub outputs: Vec<Output>,
    pub unused: Option<(Path, bool)>,
    pub load: Load,
    pub words: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(rng: &'a mut Rng, schema: &'a Schema, id: usize, released: bool) -> Self {
        Self {
            rng,
            schema,
            id,
            released,
            has_validate_only: false,
            shares_shelf: false,
            whole: None,
            request: Vec::new(),
            list: None,
            element: Vec::new(),
            response: Vec::new(),
            outputs: Vec::new(),
            unused: None,
            load: Load::Must,
            words: Vec::new(),
        }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        chance(self.rng, percent)
    }

    /// Whether to use an option that release 0.1.0 lacks, such as `from`, `mask`, `etag` or `ignore`.
    pub fn spells(&mut self, percent: u8) -> bool {
        self.chance(percent) && !self.released
    }

    pub fn doubt(&mut self, load: Load) {
        if load > self.load {
            self.load = load;
        }
    }

    pub fn note(&mut self, word: &str) {
        if !self.words.iter().any(|other| other == word) {
            self.words.push(word.into());
        }
    }

    pub fn has(&self, name: Name) -> bool {
        self.request.iter().any(|field| field.name == name)
    }

    /// Whether the element is a message of this method's own, which can take more fields.
    pub fn element_is_open(&self) -> bool {
        matches!(self.list, Some((_, Shape::Holder(_) | Shape::Loose)))
    }

    /// Adds a field to the request or the element, unless it has one of that name.
    pub fn add(&mut self, in_element: bool, field: Field) -> Path {
        let path = Path::root(in_element).join(field.name);
        let fields = if in_element { &mut self.element } else { &mut self.request };
        if !fields.iter().any(|other| other.name == field.name) {
            fields.push(field);
        }
        path
    }

    pub fn entity_type(&self, entity: Entity) -> Type {
        Type::Message(self.schema.entity(entity).clone())
    }

    /// Returns the items of these steps in a field of the response.
    pub fn output(&mut self, name: Name, entity: Entity, label: Label, steps: Vec<usize>) {
        self.response.push(Field::new(name, self.entity_type(entity), label));
        self.outputs.push(Output { field: Some(name), steps });
    }

    /// Makes the response the item of this step.
    pub fn output_whole(&mut self, step: usize) {
        self.outputs.push(Output { field: None, steps: vec![step] });
    }

    pub fn finish(mut self, form: Form, steps: Vec<Step>) -> Method {
        if let Some((name, shape)) = self.list {
            let kind = match shape {
                Shape::Whole => self.entity_type(Entity::Book),
                Shape::Scalar => Type::Text,
                _ => Type::Message(Message::new(format!("Element{}", self.id), std::mem::take(&mut self.element))),
            };
            self.add(false, Field::new(name, kind, Label::List));
        }
        if self.has_validate_only && steps.iter().any(|step| step.operation.writes()) {
            self.add(false, Field::plain("validate_only", Type::Bool));
        }
        if form == Form::Batch {
            self.response.push(Field::new("statuses", Type::Status, Label::List));
        }
        let request = match self.whole {
            Some(entity) => self.schema.entity(entity).clone(),
            None => Message::new(format!("Request{}", self.id), self.request),
        };
        let response: Arc<Message> = match self.outputs.first() {
            Some(Output { field: None, steps: returned }) => self.schema.entity(steps[returned[0]].entity).clone(),
            _ if self.response.is_empty() => Message::new("google.protobuf.Empty", Vec::new()),
            _ => Message::new(format!("Response{}", self.id), self.response),
        };
        let shape = format!("{form:?}: {}", join(&self.words, ", ")).to_lowercase();
        let (outputs, unused, load) = (self.outputs, self.unused, self.load);
        Method { form, steps, request, response, outputs, omits: false, unused, load, shape }
    }
}
