//! What a write takes from its request besides the key: field values, the mask, and the etag or version.

use super::ensure;
use super::expressions::{Scope, top_level};
use super::inputs::Inputs;
use super::methods::Planner;
use crate::expr::{Clause, Edit, Expr, Operator, Place};
use crate::problem::Checked;
use crate::types::{Role, Type};
use crate::{Entity, Step, Verb};

impl Planner<'_> {
    pub fn add_values(&mut self, steps: &mut [Step]) -> Checked<()> {
        let schema = &self.compiler.schema;
        let operands = |step: &Step| {
            let mut operands = Vec::new();
            step.leaves(&mut |leaf| operands.push(leaf.clone()));
            // A key field that binds by name is not used up: another step may store it.
            operands.retain(|leaf| {
                !step.key.iter().any(|key| {
                    key.value == *leaf
                        && leaf.place().is_some_and(|place| place.name == schema[step.entity].fields[key.field].name)
                })
            });
            operands
        };
        let of_all_steps: Vec<Expr> = steps.iter().flat_map(operands).collect();
        let mut taken = Vec::new();
        for step in steps.iter_mut().filter(|step| step.verb != Verb::Get) {
            let (entity, for_each) = (&schema[step.entity], step.for_each.clone());
            let scope = Scope { item: Some(&entity.fields), for_each: for_each.as_ref(), ..self.scope() };
            let inputs = Inputs::new(scope, entity, &step.name)?;
            if step.verb != Verb::Create {
                self.add_expected(step, entity, &inputs, &mut taken)?;
            }
            match step.verb {
                // An update must not store a value that was meant for another step's expression.
                Verb::Update { .. } => self.add_fields(step, entity, &inputs, &of_all_steps)?,
                Verb::Create | Verb::Put => self.add_fields(step, entity, &inputs, &operands(step))?,
                _ => {}
            }
            if let Verb::Update { upsert } = step.verb {
                step.update_mask = if step.values.is_empty() { None } else { self.update_mask(step)? };
                let name = &entity.name;
                let touches = entity
                    .fields
                    .iter()
                    .any(|field| matches!(field.role, Role::Etag | Role::Version | Role::UpdateTime));
                ensure!(upsert || touches || !step.values.is_empty() || !step.apply.is_empty(), "the update of `{name}` changes nothing", "add `apply`, or request fields named like the entity's", near "update");
            }
            step.apply.extend(role_clauses(entity, step.verb));
        }
        Ok(())
    }

    /// A request's own `etag` guards one step: the one it is named for, as `order_etag`, or else the first that has one.
    fn add_expected(
        &mut self,
        step: &mut Step,
        entity: &Entity,
        inputs: &Inputs<'_>,
        taken: &mut Vec<Expr>,
    ) -> Checked<()> {
        for field in entity.etag.into_iter().chain(entity.version) {
            let name = &entity.fields[field].name;
            let is_free =
                |source: &Expr| matches!(source, Expr::Each(_)) || (step.for_each.is_none() && !taken.contains(source));
            let alias = (entity.etag == Some(field)).then(|| inputs.by_name("etag")).flatten();
            let named = inputs
                .by_name(&format!("{}_{name}", step.name))
                .or_else(|| inputs.by_name(name).or(alias).filter(is_free));
            let in_whole = inputs.in_whole(field).filter(|source| is_free(source) && Some(source) != named.as_ref());
            for source in named.into_iter().chain(in_whole) {
                self.note(&source);
                taken.push(source.clone());
                step.expected.push(inputs.bind(field, source)?);
            }
        }
        Ok(())
    }

    fn add_fields(
        &mut self,
        step: &mut Step,
        entity: &Entity,
        inputs: &Inputs<'_>,
        in_expressions: &[Expr],
    ) -> Checked<()> {
        for (at, field) in entity.fields.iter().enumerate() {
            let is_applied =
                step.apply.iter().any(|clause| clause.target.field == at && clause.target.path.nested.is_empty());
            if is_applied
                || entity.key.fields.contains(&at)
                || !matches!(field.role, Role::None | Role::ExpireTime | Role::GeneratedId)
            {
                continue;
            }
            let source = match inputs.has_whole() {
                true => inputs.in_whole(at),
                false => inputs.by_name(&field.name).filter(|source| !in_expressions.contains(source)),
            };
            if let Some(source) = source {
                self.note(&source);
                step.values.push(inputs.bind(at, source)?);
            }
        }
        Ok(())
    }

    fn update_mask(&mut self, step: &Step) -> Checked<Option<Place>> {
        let own = format!("{}_update_mask", step.name);
        let name = if self.request_fields().iter().any(|field| field.name == own) { &own } else { "update_mask" };
        let mask = self.conventional(name, "a google.protobuf.FieldMask", |_| true)?;
        let field_mask = self.compiler.message_ids.get("google.protobuf.FieldMask").map(|id| Type::Message(*id));
        ensure!(
            mask.as_ref().is_none_or(|mask| Some(&mask.ty) == field_mask.as_ref()),
            "the request's `{name}` has the wrong type",
            "make it a google.protobuf.FieldMask"
        );
        Ok(mask)
    }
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
