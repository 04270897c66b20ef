//! Keeps a caller who read an item without some fields from clearing them by writing it back.

use std::collections::BTreeSet;

use super::Compiler;
use crate::expr::Expr;
use crate::problem::Issue;
use crate::source::Site;
use crate::types::{Field, ScopeSet};
use crate::{EntityId, Mask, Method, Operation, Schema, etag};

/// Where a response has the item's etag, that says which fields were omitted. Where it has none, or the write takes
/// none, the write keeps them.
pub(crate) fn protect(schema: &mut Schema) {
    let steps = schema.methods.iter().flat_map(|method| method.operation.steps()).filter(|step| step.may_replace());
    let replaced = BTreeSet::from_iter(steps.flat_map(|step| step.values.iter().map(|it| (step.entity.0, it.field))));
    let compared = entities_whose_etags_are_compared(schema);
    let (mut omitted, mut unmarked) = (BTreeSet::new(), BTreeSet::new());
    for at in 0..schema.methods.len() {
        let method = &schema.methods[at];
        let at_risk = method.response.omitted.iter().map(|(entity, field)| (entity.0, *field));
        let at_risk = BTreeSet::from_iter(at_risk.filter(|field| replaced.contains(field)));
        let mut suffixes = Vec::new();
        for entity in BTreeSet::from_iter(at_risk.iter().map(|(entity, _)| *entity)) {
            let fields = at_risk.iter().filter(|(its, _)| *its == entity);
            if always_shows_etag(schema, method, EntityId(entity)) && !compared.contains(&entity) {
                let numbers = fields.map(|(_, field)| schema.entities[entity].fields[*field].number);
                suffixes.push((EntityId(entity), etag::suffix(numbers)));
            } else {
                unmarked.extend(fields.copied());
            }
        }
        omitted.extend(at_risk);
        schema.methods[at].response.etag_suffixes = suffixes;
    }
    for method in &mut schema.methods {
        let Operation::Write(writes) = &mut method.operation else { continue };
        for step in writes.steps.iter_mut().filter(|step| step.may_replace()) {
            let etag = schema.entities[step.entity.0].etag;
            let takes_etag = step.expected.iter().any(|guard| Some(guard.field) == etag);
            // Loose fields are no item that was read, and their caller chose each.
            if !step.takes_whole_entity && step.expected.is_empty() {
                continue;
            }
            let unseen = if takes_etag { &unmarked } else { &omitted };
            let fields = step.values.iter().map(|binding| binding.field);
            step.omitted_unseen = fields.filter(|field| unseen.contains(&(step.entity.0, *field))).collect();
        }
    }
}

impl Compiler {
    /// Keeping an unpopulated field would make it impossible to store `false` or 0 in it, where no mask can name it.
    pub(super) fn check_kept_fields(&mut self) {
        let mut found = Vec::new();
        for method in &self.schema.methods {
            let steps = method.operation.steps().iter().filter(|step| step.mask == Mask::All);
            let mut kept =
                steps.flat_map(|step| step.omitted_unseen.iter().map(|at| &self.schema[step.entity].fields[*at]));
            if let Some(Field { name, .. }) = kept.find(|field| field.stored_default().is_some()) {
                let message =
                    format!("this write cannot tell a `{name}` that is false or 0 from one that a read has omitted");
                let hint = format!(
                    "make `{name}` `optional`, or have the read return, and the write take, a field with the role ETAG that no condition compares"
                );
                let site = Site { file: method.descriptor.parent_file(), path: method.descriptor.path().to_vec() };
                found.push((site, Issue::new(message, hint)));
            }
        }
        found.into_iter().for_each(|(site, issue)| self.report(&site, issue));
    }
}

fn always_shows_etag(schema: &Schema, method: &Method, entity: EntityId) -> bool {
    schema[entity].etag.is_some_and(|etag| {
        !method.response.omits(entity, etag) && schema[entity].fields[etag].read_scopes == ScopeSet::NONE
    })
}

/// A condition or filter compares the stored etag with a caller's as plain text, so theirs can carry no suffix.
pub(crate) fn entities_whose_etags_are_compared(schema: &Schema) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    for operation in schema.methods.iter().map(|method| &method.operation) {
        let mut note = |own: EntityId, leaf: &Expr| {
            let (entity, place) = match leaf {
                Expr::Field(place) => (own, place),
                Expr::Step(step, place) => (operation.steps()[*step].entity, place),
                _ => return,
            };
            if schema[entity].etag == Some(place.field) {
                found.insert(entity.0);
            }
        };
        operation.steps().iter().for_each(|step| step.condition.leaves(&mut |leaf| note(step.entity, leaf)));
        operation.selections().iter().for_each(|it| it.filter.leaves(&mut |leaf| note(it.entity, leaf)));
    }
    found
}
