//! The writes of a draft: a create, a put, an update and a delete for each entity.

use super::Tenancy;
use super::entity::Entity;
use super::print::Printer;
use super::roles::Role;

impl Printer<'_> {
    /// Those of an entity with hazards are comments, for its owner to enable once the hazards are settled.
    pub(super) fn writes(&mut self, entity: &Entity<'_>) {
        let name = &entity.name;
        let mut methods = Vec::new();
        for verb in ["Create", "Put"] {
            methods.push((self.types.take(&format!("{verb}{name}")), verb, name.clone(), name.clone()));
        }
        let in_key = entity.key.columns();
        let may_change =
            |at: usize| !in_key.contains(&at) && matches!(entity.columns[at].role, None | Some(Role::ExpireTime));
        if (0..entity.columns.len()).any(may_change) {
            let mask = self.imported("google.protobuf.FieldMask", "google/protobuf/field_mask.proto");
            let fields = vec![(name.clone(), entity.other_names().take("item")), (mask, "update_mask".into())];
            let method = self.types.take(&format!("Update{name}"));
            let request = self.plain_message(&format!("{method}Request"), fields);
            methods.push((method, "Update", request, name.clone()));
        }
        let mut fields = self.inputs(entity, &in_key);
        for guard in entity.columns.iter().filter(|column| matches!(column.role, Some(Role::Version | Role::Etag))) {
            let label = if guard.presence(false).is_optional { "optional " } else { "" };
            fields.push((format!("{label}{}", self.type_of(&guard.shape, "").0), guard.name.clone()));
        }
        let method = self.types.take(&format!("Delete{name}"));
        let request = self.plain_message(&format!("{method}Request"), fields);
        methods.push((method, "Delete", request, name.clone()));

        let is_open = entity.tenant().is_some() || *self.tenancy == Tenancy::Shared;
        let service = if is_open { &mut self.methods.writes } else { &mut self.methods.guarded };
        for (method, verb, request, response) in methods {
            let pattern = format!("{}: {{ entity: \"{name}\" }}", verb.to_lowercase());
            let text = super::methods::rpc(&method, &request, &response, &pattern);
            service.push(if entity.hazards.is_empty() { text } else { text.lines().map(commented).collect() });
        }
    }
}

fn commented(line: &str) -> String {
    format!("  // {}\n", line.strip_prefix("  ").unwrap_or(line))
}
