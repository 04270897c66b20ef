//! What a schema can tell before it is deployed: its weak points, what a change breaks and what it costs. Also drafts
//! one from existing items. No network.

pub mod changes;
pub mod cost;
mod finding;
pub mod import;
mod site;
pub mod warnings;

use std::collections::HashSet;

pub use finding::{Finding, Level};
use leadkey_schema::types::Role;
use leadkey_schema::{Entity, Method, Schema};

/// Names as a message lists them.
fn listed<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}

/// For each entity, the methods that read or write it.
fn methods_by_entity(schema: &Schema) -> Vec<Vec<&Method>> {
    let mut methods = vec![Vec::new(); schema.entities.len()];
    for method in &schema.methods {
        HashSet::<_>::from_iter(method.operation.entities())
            .into_iter()
            .for_each(|entity| methods[entity.0].push(method));
    }
    methods
}

/// Whether every item has a value of the field to put in a key.
fn is_always_set(entity: &Entity, at: usize) -> bool {
    let field = &entity.fields[at];
    entity.key.fields.contains(&at)
        || !matches!(field.role, Role::None | Role::ExpireTime | Role::DeleteTime)
        || (!field.presence && field.scalar().is_some_and(|scalar| scalar.has_zero()))
}
