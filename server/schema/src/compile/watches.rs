//! Watches: which changes a stream carries, and where they go in its responses.

use prost_reflect::{FieldDescriptor, Kind};

use super::expressions::Namespace;
use super::inputs::Term;
use super::lists::key_condition;
use super::methods::{MethodCompiler, is_text};
use super::{already_reported, demand};
use crate::expr::{Expr, Predicate};
use crate::problem::{Checked, Issue, refuse};
use crate::types::Proto;
use crate::{Binding, ChangeFields, Entity, Operation, Response, Selection, Tenancy, Watch, options};

const SHAPE: &str = "a watch's response has `before` and `after` of the entity's type, `string resume_token`, and optionally `google.protobuf.Timestamp change_time` and `bool expired`";

impl MethodCompiler<'_> {
    pub fn watch(&mut self, read: &options::Read) -> Checked<Operation> {
        let entities = self.entities_of_one_table(read)?;
        let unused = [
            ("index", !read.index.is_empty()),
            ("descending", read.descending),
            ("consistent", read.consistent),
            ("limit", read.limit > 0),
            ("for_each", !read.for_each.is_empty()),
        ];
        for (option, is_set) in unused {
            demand!(self, !is_set, "`{option}` has no effect on a watch", "remove it: a watch takes `entity`, `where` and `filter`", near option);
        }
        let shared = entities.iter().filter(|entity| entity.tenancy == Tenancy::Shared).count();
        demand!(self, !self.are_complete(&entities) || shared == 0 || shared == entities.len(), "some of the entities are `shared` and some are not", "watch each kind with a method of its own", near "entity");
        let selections: Vec<_> = entities
            .iter()
            .map(|entity| {
                let selection = self.watched(entity, &entities, read);
                self.recover(selection)
            })
            .collect();
        Ok(Operation::Watch(Box::new(Watch {
            table: entities[0].table,
            selections: selections.into_iter().collect::<Option<_>>().ok_or_else(already_reported)?,
            resume_token: self.conventional("resume_token", "a string", is_text),
            start_time: self.conventional("start_time", "a google.protobuf.Timestamp", |field| {
                field.scalar().is_some_and(|scalar| scalar.proto == Proto::Timestamp)
            }),
            fields: ChangeFields::default(),
        })))
    }

    /// No key is looked up, so any of its fields may be compared, or left out.
    fn watched(&mut self, entity: &Entity, together: &[&Entity], read: &options::Read) -> Checked<Selection> {
        let namespace = Namespace { item: Some(&entity.fields), ..self.namespace() };
        let filter = self.filter(namespace, &read.filter);
        let (inputs, mut terms) =
            (self.inputs(entity, None, "", "")?, self.terms(namespace, entity, together, &read.r#where)?);
        if self.compiler.has_lost_key(entity, None) {
            return Err(already_reported());
        }
        let mut fields = entity.key.fields.clone();
        if let Tenancy::Owned(tenant) = entity.tenancy
            && !fields.contains(&tenant)
        {
            fields.push(tenant);
        }
        if let Some(term) = terms.iter().find(|term| !fields.contains(&term.field)) {
            let message = format!("`{}` is not in the key of `{}`", entity.fields[term.field].name, entity.name);
            return Err(Issue::new(message, "put the condition in `filter`").near(&read.r#where));
        }
        let mut equalities = Vec::new();
        for field in fields {
            let given = self.equality(&inputs, &mut terms, field)?;
            // The tenant guard sees to the caller's own tenant.
            let given = given.filter(|binding| binding.value != Expr::Tenant || self.access.cross_tenant);
            equalities.extend(given.map(|Binding { field, value }| Term::equal(field, value)));
        }
        let sort = key_condition(entity, &entity.key, equalities.into_iter().chain(terms).collect());
        Ok(Selection { entity: entity.id, partition: Vec::new(), sort, filter })
    }

    pub fn filter(&mut self, namespace: Namespace<'_>, source: &str) -> Predicate {
        let filter = namespace.predicate(source);
        let filter = self.recover(filter).unwrap_or(Predicate::TRUE);
        filter.leaves(&mut |leaf| self.note(leaf));
        filter
    }

    pub fn change_response(&self, watch: &mut Watch) -> Checked<Response> {
        let (message, mut response) = (self.descriptor.output(), Response::default());
        let message_name = message.name();
        let mut number = |name: &str| match message.get_field_by_name(name).filter(|field| !field.is_list()) {
            None => refuse(format!("`{message_name}` has no single `{name}`"), SHAPE),
            Some(field) if name == "resume_token" => Ok(field.number()),
            Some(field) => {
                let outputs = self.outputs(&field)?;
                self.check_places(&watch.selections, &outputs)?;
                response.outputs.extend(outputs.into_iter().map(|(_, output)| output));
                Ok(field.number())
            }
        };
        let (before, after, resume_token) = (number("before")?, number("after")?, number("resume_token")?);
        watch.fields = ChangeFields { before, after, resume_token, time: None, expired: None };
        let is_time = |field: &FieldDescriptor| {
            field.kind().as_message().is_some_and(|message| message.full_name() == "google.protobuf.Timestamp")
        };
        for field in message.fields() {
            let (name, alone) =
                (field.name(), !field.is_list() && field.containing_oneof().is_none_or(|it| it.is_synthetic()));
            match name {
                "before" | "after" if alone => {}
                "resume_token" if alone && field.kind() == Kind::String => {}
                "expired" if alone && field.kind() == Kind::Bool => watch.fields.expired = Some(field.number()),
                _ if alone && is_time(&field) && watch.fields.time.is_none() => {
                    watch.fields.time = Some(field.number())
                }
                _ => return refuse(format!("nothing fills `{name}` of `{message_name}` as it is declared"), SHAPE),
            }
        }
        Ok(response)
    }
}
