//! What a write takes from its request besides the key: field values and the mask.

use super::addressees::{Source, Withheld};
use super::expressions::top_level;
use super::inputs::Inputs;
use super::methods::Planner;
use super::{already_reported, ensure};
use crate::expr::{Clause, Edit, Expr, Operator, Place};
use crate::problem::Checked;
use crate::types::{Field, Role, Type};
use crate::{Binding, Entity, Step, Verb};

impl Planner<'_> {
    /// What the step's expressions use. A key field that binds by name is not used up: another step may store it.
    pub fn operands(&self, step: &Step) -> Vec<Expr> {
        let fields = &self.compiler.schema[step.entity].fields;
        let binds_by_name = |leaf: &Expr| {
            let is_named_alike = |key: &Binding| leaf.place().is_some_and(|place| place.name == fields[key.field].name);
            step.key.iter().any(|key| key.value == *leaf && is_named_alike(key))
        };
        let mut operands = Vec::new();
        step.leaves(&mut |leaf| operands.extend((!binds_by_name(leaf)).then(|| leaf.clone())));
        operands
    }

    /// `of_all_steps` is their operands, unless a step has an issue. Gives the values that were withheld.
    pub fn add_values(
        &mut self,
        step: &mut Step,
        withheld: Withheld,
        of_all_steps: Option<&[Expr]>,
    ) -> Checked<Vec<Source>> {
        let (entity, inputs, mut left) = (&self.compiler.schema[step.entity], self.inputs_of(step)?, Vec::new());
        match step.verb {
            Verb::Create | Verb::Put => {
                step.values = self.bind_all(&inputs, sources(step, entity, &inputs, &self.operands(step)));
            }
            Verb::Update { upsert } => {
                // An update must not store a value that was meant for another step's expression.
                let (name, earlier) = (&entity.name, self.issues.len());
                let mut sources = sources(step, entity, &inputs, of_all_steps.ok_or_else(already_reported)?);
                left.extend(sources.extract_if(.., |(_, source)| withheld.has(source)));
                left.iter().for_each(|(_, source)| self.note(source));
                ensure!(left.is_empty() || !step.apply.is_empty(), "the request's values are for another step's item, so this update of `{name}` gets none", "set its fields with `apply`", near "update");
                step.values = self.bind_all(&inputs, sources);
                step.update_mask = if step.values.is_empty() { None } else { self.update_mask(step) };
                let is_filled = |field: &Field| matches!(field.role, Role::Etag | Role::Version | Role::UpdateTime);
                let changes = entity.fields.iter().any(is_filled) || !step.values.is_empty() || !step.apply.is_empty();
                ensure!(upsert || changes || self.issues.len() > earlier, "the update of `{name}` changes nothing", "add `apply`, or request fields named like the entity's", near "update");
            }
            _ => {}
        }
        step.apply.extend(role_clauses(entity, step.verb));
        Ok(left)
    }

    fn bind_all(&mut self, inputs: &Inputs<'_>, sources: Vec<Source>) -> Vec<Binding> {
        sources.iter().for_each(|(_, source)| self.note(source));
        sources.into_iter().filter_map(|(field, source)| self.recover(inputs.bind(field, source))).collect()
    }

    fn update_mask(&mut self, step: &Step) -> Option<Place> {
        let own = format!("{}_update_mask", step.name);
        let name = if self.request_fields().iter().any(|field| field.name == own) { &own } else { "update_mask" };
        let field_mask = self.compiler.message_ids.get("google.protobuf.FieldMask").map(|id| Type::Message(*id));
        self.conventional(name, "a google.protobuf.FieldMask", |field| Some(&field.ty) == field_mask.as_ref())
    }
}

/// The fields that the step can take from the request by their names, and where each is.
fn sources(step: &Step, entity: &Entity, inputs: &Inputs<'_>, in_expressions: &[Expr]) -> Vec<Source> {
    let is_open = |(at, field): &(usize, &Field)| {
        !step.apply.iter().any(|clause| clause.target.field == *at && clause.target.path.nested.is_empty())
            && !entity.key.fields.contains(at)
            && matches!(field.role, Role::None | Role::ExpireTime | Role::GeneratedId)
    };
    let source = |at: usize, field: &Field| match inputs.whole() {
        Some(_) => inputs.in_whole(at),
        None => inputs.by_name(&field.name).filter(|source| !in_expressions.contains(source)),
    };
    entity.fields.iter().enumerate().filter(is_open).filter_map(|(at, field)| Some((at, source(at, field)?))).collect()
}

/// The version and times that every write of this kind sets.
fn role_clauses(entity: &Entity, verb: Verb) -> Vec<Clause> {
    let leaves_an_item = verb.writes() && (verb != Verb::Delete || entity.delete_time.is_some());
    let clause = |at: usize| {
        let target = top_level(&entity.fields, at);
        let value = match entity.fields[at].role {
            Role::Version => {
                Expr::Binary(Operator::Plus, Box::new(Expr::Field(target.clone())), Box::new(Expr::Constant(1.into())))
            }
            Role::UpdateTime => Expr::Now,
            Role::DeleteTime if verb == Verb::Delete => Expr::Now,
            _ => return None,
        };
        Some(Clause { target, edit: Edit::Set(value) })
    };
    (0..entity.fields.len()).filter(|_| leaves_an_item).filter_map(clause).collect()
}
