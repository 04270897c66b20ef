//! The two ways in which a version could let a stale write pass: by coming round again, and by being absent.

use leadkey_store::Number;

use super::{Compiler, site_of};
use crate::problem::Issue;
use crate::types::{Proto, Role, Type};
use crate::{Entity, Schema, Step};

impl Compiler {
    pub(super) fn check_versions(&mut self) {
        let mut found = Vec::new();
        for entity in &self.schema.entities {
            let Some(version) = entity.version.map(|at| &entity.fields[at]).filter(|it| !it.may_repeat) else {
                continue;
            };
            let steps = self.schema.methods.iter().flat_map(|method| method.operation.steps());
            if can_mislead(entity, &Vec::from_iter(steps.filter(|step| step.entity == entity.id))) {
                let message = format!(
                    "`{}` starts again at 1 when an item of `{}` is removed and created anew, so a writer who read the old one could overwrite the new",
                    version.name, entity.name
                );
                let hint = "guard writes with a field that has the role ETAG, which never repeats; or accept the risk with `[(leadkey.v1.field) = { role: VERSION may_repeat: true }]`";
                found.push((site_of(&entity.descriptor), Issue::new(message, hint).near("VERSION")));
            }
        }
        found.into_iter().for_each(|(site, issue)| self.report(&site, issue));
    }

    /// A caller who sends back an absent version would seem to have sent none. Zero tells them apart only if every
    /// field that carries it is `optional`.
    pub(super) fn choose_no_version(&mut self) {
        let Schema { entities, methods, .. } = &mut self.schema;
        for entity in entities {
            let Some((at, field)) = entity.version.map(|at| (at, &entity.fields[at])) else { continue };
            let steps = methods.iter().flat_map(|method| method.operation.steps()).filter(|it| it.entity == entity.id);
            let guards = steps.flat_map(|step| &step.expected).filter(|guard| guard.field == at);
            let sources = Vec::from_iter(guards.filter_map(|guard| guard.value.source()?.place()));
            let range = |ty: &Type| match ty.scalar()?.proto {
                Proto::Integer(integer) => Some(integer.range()),
                _ => None,
            };
            let ranges = Vec::from_iter(sources.iter().map(|source| &source.ty).chain([&field.ty]).filter_map(range));
            entity.no_version = match ranges.iter().map(|range| *range.end()).min() {
                _ if sources.is_empty() => None,
                _ if field.presence && sources.iter().all(|source| source.presence) => Some(Number::ZERO),
                Some(largest) if ranges.iter().any(|range| *range.start() == 0) => Number::from_i128(largest).ok(),
                _ => Some(Number::from(-1_i64)),
            };
        }
    }
}

fn can_mislead(entity: &Entity, steps: &[&Step]) -> bool {
    let makes_a_new_key = |step: &Step| {
        let is_generated = |field: &usize| matches!(entity.fields[*field].role, Role::GeneratedId | Role::CreateTime);
        entity
            .key
            .fields
            .iter()
            .filter(|field| is_generated(field))
            .any(|field| step.key.iter().chain(&step.kept_times).all(|it| it.field != *field))
    };
    let is_removed = entity.expire_time.is_some() || steps.iter().any(|step| step.removes_item);
    let is_created_again = steps.iter().any(|step| step.verb.may_create() && !makes_a_new_key(step));
    let has_only_version = |step: &&Step| {
        !step.expected.is_empty() && step.expected.iter().all(|guard| Some(guard.field) == entity.version)
    };
    is_removed && is_created_again && steps.iter().any(has_only_version)
}
