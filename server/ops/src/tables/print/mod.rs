//! The tables that `apply` would create, for the tools that manage infrastructure.

mod cloudformation;
mod hcl;
mod terraform;

use std::collections::BTreeMap;

use leadkey_store::settings::{Replication, TableSettings};
use leadkey_store::{KeySchema, Projection, TableDefinition, Text};

pub use self::cloudformation::cloudformation;
pub use self::terraform::terraform;
use super::Wanted;
use super::changes::Changes;

/// A table with every setting decided.
struct Blueprint<'a> {
    definition: &'a TableDefinition,
    settings: TableSettings,
    /// Always known for a table with replicas.
    home: Option<&'a str>,
    replication: Replication,
}

impl<'a> Blueprint<'a> {
    fn new(wanted: &'a Wanted, region: Option<&'a str>) -> Self {
        let home = region.or(wanted.provision.regions().first().map(String::as_str));
        let settings = Changes::of_new_table(wanted, home).settings;
        Self { definition: &wanted.definition, settings, home, replication: wanted.provision.replication(home) }
    }

    fn is_replicated(&self) -> bool {
        !self.replication.replicas.is_empty()
    }

    fn billing_mode(&self) -> &'static str {
        if self.settings.throughput.provisioned.is_some() { "PROVISIONED" } else { "PAY_PER_REQUEST" }
    }

    fn recovery_days(&self) -> Option<u8> {
        self.settings.recovery_days.filter(|days| *days > 0)
    }

    /// Each once, with its type.
    fn attributes(&self) -> BTreeMap<&Text, &'static str> {
        self.definition.typed_attributes().map(|attribute| (&attribute.name, attribute.kind.name())).collect()
    }

    /// Letters and digits. It depends on this table's name alone, since a resource that is renamed is replaced.
    fn identifier(&self) -> String {
        let name = &self.definition.name;
        let words = name.split(|found: char| !found.is_ascii_alphanumeric()).flat_map(|word| word.split_at_checked(1));
        let words = String::from_iter(words.map(|(first, rest)| first.to_ascii_uppercase() + rest));
        format!("Table{words:.100}{:.8}", format!("{:X}", md5::compute(name.as_bytes())))
    }
}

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
