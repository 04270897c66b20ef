//! Tries a draft on its sample, as `leadkey audit` tries a schema on a table.

use leadkey_ops::{Problem, Severity};
use leadkey_schema::Schema;
use leadkey_store::TableDefinition;

use super::entity::Entity;
use super::names::shown;

impl Entity<'_> {
    /// Fails if `schema` does not read every row as this entity. Anything else that is found becomes a decision, or a
    /// reason to hold the writes back.
    pub fn prove(&mut self, schema: &Schema, deployed: &TableDefinition) -> Result<(), String> {
        // The same keys were read without a tenant first, so a failure now is the tenant's.
        let hint = self
            .tenant()
            .map_or("", |_| "; neither a tenant nor a part of a key before it can hold the key's delimiter");
        let failure =
            |cause: &str| format!("no schema was found that reads every item: as `{}`, {cause}{hint}", self.name);
        let entity = schema.entities.iter().find(|entity| entity.name == self.name);
        let table = entity.ok_or_else(|| failure("they are lost"))?.table;
        let tally = leadkey_ops::audit_sample(schema, table, deployed, &self.rows);
        let is_unread = |problem| matches!(problem, Problem::NoEntity | Problem::WrongTableKey | Problem::WrongType);
        if let Some(kind) = tally.kinds.iter().find(|kind| is_unread(kind.problem)) {
            return Err(failure(kind.detail()));
        }
        if tally.entities.keys().any(|name| *name != self.name) {
            return Err(failure("one has the key of another entity"));
        }
        for kind in &tally.kinds {
            let attribute = kind.attribute.as_deref().map(|name| format!(" of {}", shown(name))).unwrap_or_default();
            let found = format!("`{}`{attribute} in {} of {} sampled items", kind.problem, kind.count, self.rows.len());
            let is_unproved = kind.problem == Problem::CreateRefused && kind.count == self.rows.len() as u64;
            if kind.severity == Severity::Error || kind.problem == Problem::UndeclaredKey || is_unproved {
                self.hazards.push(format!("the audit finds {found}"));
            } else if kind.severity == Severity::Warning {
                self.decisions.push(format!("The audit finds {found}: {}.", kind.detail()));
            } else if !matches!(kind.problem, Problem::ReformattedJson | Problem::UndeclaredAttribute) {
                // The advice would only make the other items differ.
                let difference = kind.detail().split("; declare").next().unwrap_or_default();
                self.decisions.push(format!("The audit finds {found}: {difference}, as other items have it. Check that other code takes the two alike."));
            }
        }
        Ok(())
    }
}
