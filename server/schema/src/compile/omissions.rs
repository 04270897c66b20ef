//! Keeps a caller who read an item without some fields from clearing them by writing it back.

use std::collections::BTreeSet;

use crate::types::ScopeSet;
use crate::{EntityId, Method, Operation, Schema, etag};

/// Where a response has the item's etag, that says which fields were omitted. Where it has none, or the write takes
/// none, the write keeps them.
pub(super) fn protect(schema: &mut Schema) {
    let steps = schema.methods.iter().flat_map(|method| method.operation.steps()).filter(|step| step.may_replace());
    let replaced = BTreeSet::from_iter(steps.flat_map(|step| step.values.iter().map(|it| (step.entity.0, it.field))));
    let (mut omitted, mut unmarked) = (BTreeSet::new(), BTreeSet::new());
    for at in 0..schema.methods.len() {
        let method = &schema.methods[at];
        let at_risk = method.response.omitted.iter().map(|(entity, field)| (entity.0, *field));
        let at_risk = BTreeSet::from_iter(at_risk.filter(|field| replaced.contains(field)));
        let mut suffixes = Vec::new();
        for entity in BTreeSet::from_iter(at_risk.iter().map(|(entity, _)| *entity)) {
            let fields = at_risk.iter().filter(|(its, _)| *its == entity);
            if always_shows_etag(schema, method, EntityId(entity)) {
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
            let unseen = if takes_etag { &unmarked } else { &omitted };
            let fields = step.values.iter().map(|binding| binding.field);
            step.omitted_unseen = fields.filter(|field| unseen.contains(&(step.entity.0, *field))).collect();
        }
    }
}

fn always_shows_etag(schema: &Schema, method: &Method, entity: EntityId) -> bool {
    schema[entity].etag.is_some_and(|etag| {
        !method.response.omits(entity, etag) && schema[entity].fields[etag].read_scopes == ScopeSet::NONE
    })
}
