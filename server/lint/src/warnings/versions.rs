//! Versions that can come round again.

use leadkey_schema::types::Role;
use leadkey_schema::{Entity, Verb};

use super::{REPEATING_VERSION, Review};
use crate::site::Site;

impl Review<'_> {
    pub(super) fn repeating_version(&mut self, entity: &Entity) {
        let writers = self.writers(entity);
        if entity.etag.is_some() {
            return;
        }
        let Some(version) = entity.version.map(|at| &entity.fields[at]) else {
            return;
        };
        let is_deleted = entity.delete_time.is_none() && writers.iter().any(|(_, step)| step.verb == Verb::Delete);
        let is_key_fresh =
            entity.key.fields.iter().any(|at| matches!(entity.fields[*at].role, Role::GeneratedId | Role::CreateTime));
        let is_made_again = !is_key_fresh && writers.iter().any(|(_, step)| step.verb.may_create());
        let is_relied_on = writers.iter().any(|(_, step)| !step.expected.is_empty());
        if (is_deleted || entity.expire_time.is_some()) && is_made_again && is_relied_on {
            let message = format!(
                "`{}` starts again at 1 when an item of `{}` is removed and made anew, so a writer who read the old one can match it",
                version.name, entity.name
            );
            let site = Site::message(&entity.descriptor).near("VERSION");
            self.warn(REPEATING_VERSION, site, message, "add a field with the role ETAG, which never repeats");
        }
    }
}
