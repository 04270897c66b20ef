//! Refuses a version that can come round again, unless the schema accepts the risk.

use super::{Compiler, site_of};
use crate::problem::Issue;
use crate::types::Role;
use crate::{Entity, Step};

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
}

fn can_mislead(entity: &Entity, steps: &[&Step]) -> bool {
    let makes_a_new_key = |step: &Step| {
        let is_generated = |field: &usize| matches!(entity.fields[*field].role, Role::GeneratedId | Role::CreateTime);
        entity
            .key
            .fields
            .iter()
            .filter(|field| is_generated(field))
            .any(|field| step.key.iter().all(|it| it.field != *field))
    };
    let is_removed = entity.expire_time.is_some() || steps.iter().any(|step| step.removes_item);
    let is_created_again = steps.iter().any(|step| step.verb.may_create() && !makes_a_new_key(step));
    let has_only_version = |step: &&Step| {
        !step.expected.is_empty() && step.expected.iter().all(|guard| Some(guard.field) == entity.version)
    };
    is_removed && is_created_again && steps.iter().any(has_only_version)
}
