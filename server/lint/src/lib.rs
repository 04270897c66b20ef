//! What a schema can tell before it is deployed: its weak points, and what a change breaks. No network.

pub mod changes;
mod finding;
mod site;
pub mod warnings;

pub use finding::{Finding, Level};
use leadkey_schema::Entity;
use leadkey_schema::types::Role;

/// Names as a message lists them.
pub fn listed<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}

/// Whether every item has a value of the field to put in a key.
fn is_always_set(entity: &Entity, at: usize) -> bool {
    let field = &entity.fields[at];
    entity.key.fields.contains(&at)
        || !matches!(field.role, Role::Unspecified | Role::ExpireTime | Role::DeleteTime)
        || (!field.presence && field.scalar().is_some_and(|scalar| scalar.has_zero()))
}
