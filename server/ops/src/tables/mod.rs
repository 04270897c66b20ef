//! Bringing deployed tables up to a schema and a configuration. Nothing is ever dropped.

mod changes;
mod checked;
mod emulator;
mod plan;
mod print;
mod provision;
mod shape;
mod step;
mod strong;

use leadkey_store::{TableAdmin, TableDefinition};

pub use self::checked::CheckedIndexes;
pub use self::emulator::EmulatorTables;
pub use self::plan::Plan;
pub use self::print::{Blueprint, cloudformation, terraform};
pub use self::provision::Provision;
use self::step::Action;
pub use self::step::Step;
use crate::{Error, Result};

/// A table under its deployed name, with what `[provision]` says of it.
#[derive(Debug, Clone)]
pub struct Wanted {
    pub definition: TableDefinition,
    pub provision: Provision,
    /// It is Leadkey's own, and holds none of the schema's entities.
    pub is_own: bool,
}

impl From<TableDefinition> for Wanted {
    fn from(definition: TableDefinition) -> Self {
        Self { definition, provision: Provision::default(), is_own: false }
    }
}

/// Plans and applies with the default settings, announcing each step first, and counts the steps.
pub async fn apply(
    admin: &dyn TableAdmin,
    tables: &[TableDefinition],
    on_step: impl FnMut(&Step) + Send,
) -> Result<usize> {
    let plan = Plan::new(admin, &with_defaults(tables)).await?;
    plan.apply(admin, on_step).await.map(|()| plan.steps.len())
}

/// Whether the schema can be served on the deployed tables. Changes nothing, and gives warnings to log.
///
/// Tables that cannot be described are only a warning: an outage must not keep a sidecar from reloading its keys.
pub async fn check(admin: &dyn TableAdmin, tables: &[Wanted]) -> Result<Vec<String>> {
    let shapes = with_defaults(tables.iter().map(|table| &table.definition));
    let plan = match Plan::with(admin, None, &shapes).await {
        Err(error @ Error::Store { .. }) => return Ok(vec![format!("the tables were not checked: {error}")]),
        plan => plan?,
    };
    // Expired items are hidden whether or not the backend deletes them.
    let (optional, needed): (Vec<_>, Vec<_>) =
        plan.steps.iter().partition(|step| matches!(step.action, Action::EnableTtl { .. }));
    // Another tool may manage the schema's tables, and a plain `apply` would change their settings.
    let advise = |step: &Step| {
        let is_own = tables.iter().any(|table| table.is_own && table.definition.name == step.table);
        format!("run `leadkey table apply{}` to {step}", if is_own { " --own" } else { "" })
    };
    let advice = |steps: Vec<&Step>| steps.into_iter().map(advise).collect();
    if needed.is_empty() { Ok(advice(optional)) } else { Err(Error::Mismatch(advice(needed))) }
}

/// Refuses a deployed table whose key is not the schema's.
pub(crate) fn check_key(wanted: &TableDefinition, deployed: &TableDefinition) -> Result<()> {
    let difference = shape::key_difference(&wanted.key, &deployed.key);
    difference.map_or(Ok(()), |it| Err(Error::Mismatch(vec![format!("table `{}`: {it}", deployed.name)])))
}

fn with_defaults<'a>(tables: impl IntoIterator<Item = &'a TableDefinition>) -> Vec<Wanted> {
    tables.into_iter().cloned().map(Wanted::from).collect()
}
