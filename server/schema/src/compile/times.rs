//! `keep_times`: a write that stores the request's create and update times, as an import must.

use super::demand;
use super::inputs::{Inputs, NONE};
use super::methods::MethodCompiler;
use crate::types::Role;
use crate::{Binding, Verb, options};

impl MethodCompiler<'_> {
    /// For a step that has the option.
    pub fn kept_times(&mut self, verb: Verb, write: &options::Write, inputs: &Inputs<'_>) -> Vec<Binding> {
        let takes_values = verb.stores() && write.from != NONE;
        demand!(self, takes_values, "this step stores no values, so `keep_times` has no effect", "remove it", near "keep_times");
        if !takes_values {
            return Vec::new();
        }
        demand!(
            self,
            !self.access.scopes.is_empty(),
            "`keep_times` lets a caller forge an item's times, so the method needs `scopes`",
            "add `access: {{ scopes: \"...\" }}`, with a scope that only importers hold",
            near "keep_times",
        );
        let (entity, earlier, mut kept) = (inputs.entity, self.issues.len(), Vec::new());
        for (at, field) in entity.fields.iter().enumerate() {
            let source = match field.role {
                // A write that can find an item has this time already, as a part of its key.
                Role::CreateTime if entity.key.fields.contains(&at) && verb != Verb::Create => None,
                Role::CreateTime if entity.key.fields.contains(&at) => inputs.key(at),
                Role::CreateTime | Role::UpdateTime => inputs.value(at),
                _ => None,
            };
            if let Some(source) = source.filter(|source| !self.coverage.ignores(source)) {
                self.coverage.consume_copied(&source);
                kept.extend(self.recover(inputs.bind(at, source)));
            }
        }
        let name = &entity.name;
        demand!(
            self,
            !kept.is_empty() || self.issues.len() > earlier,
            "the request gives no time of `{name}` for `keep_times` to store",
            "give it a field named like the entity's CREATE_TIME or UPDATE_TIME, or remove `keep_times`",
            near "keep_times",
        );
        kept
    }
}
