//! A schema's tables as they are deployed: their names, which of them each method touches, and what a tenant may reach.

mod access;
mod grants;
mod names;

pub use access::{Access, AccessKind, accesses, methods_by_entity, needs_tenant};
pub use grants::{grants, is_confinable};
pub use names::TableNames;
