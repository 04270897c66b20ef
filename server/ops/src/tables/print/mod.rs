//! The tables as `apply` would leave them, for the tools that manage infrastructure.

mod blueprint;
mod cloudformation;
mod hcl;
mod terraform;

use leadkey_store::{KeySchema, Projection, Text};

pub use self::blueprint::Blueprint;
pub use self::cloudformation::cloudformation;
pub use self::terraform::terraform;

fn key_roles(key: &KeySchema) -> impl Iterator<Item = (&Text, &'static str)> {
    key.partition.iter().map(|it| (&it.name, "HASH")).chain(key.sort.iter().map(|it| (&it.name, "RANGE")))
}

/// Its type, and the attributes that it names.
fn projection_parts(projection: &Projection) -> (&'static str, Option<&[Text]>) {
    match projection {
        Projection::All => ("ALL", None),
        Projection::Include(names) if names.is_empty() => ("KEYS_ONLY", None),
        Projection::Include(names) => ("INCLUDE", Some(names)),
    }
}
