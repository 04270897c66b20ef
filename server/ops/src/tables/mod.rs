//! Bringing deployed tables up to a schema and a configuration. Nothing is ever dropped.

mod changes;
mod checked;
mod plan;
mod print;
mod provision;
mod shape;
mod step;
mod strong;

use leadkey_store::{TableAdmin, TableDefinition};

pub use self::checked::CheckedIndexes;
pub use self::plan::Plan;
pub use self::print::{cloudformation, terraform};
pub use self::provision::Provision;
use self::step::Action;
pub use self::step::Step;
use crate::{Error, Result};

/// A table under its deployed name, with what `[provision]` says of it.
#[derive(Debug, Clone)]
pub struct Wanted {
    pub definition: TableDefinition,
    pub provision: Provision,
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
/// Tables that cannot be described are only a warning: an outage, or a role without `DescribeTable`, must not keep a
/// sidecar from starting.
pub async fn check(admin: &dyn TableAdmin, tables: &[TableDefinition]) -> Result<Vec<String>> {
    let plan = match Plan::with(admin, None, &with_defaults(tables)).await {
        Err(error @ Error::Store { .. }) => return Ok(vec![format!("the tables were not checked: {error}")]),
        plan => plan?,
    };
    // Expired items are hidden whether or not the backend deletes them.
    let (optional, needed): (Vec<_>, Vec<_>) =
        plan.steps.iter().partition(|step| matches!(step.action, Action::EnableTtl { .. }));
    let advice = |steps: Vec<&Step>| steps.iter().map(|step| format!("run `leadkey table apply` to {step}")).collect();
    if needed.is_empty() { Ok(advice(optional)) } else { Err(Error::Mismatch(advice(needed))) }
}

/// Refuses a deployed table whose key is not the schema's.
pub(crate) fn check_key(wanted: &TableDefinition, deployed: &TableDefinition) -> Result<()> {
    let difference = shape::key_difference(&wanted.key, &deployed.key);
    difference.map_or(Ok(()), |it| Err(Error::Mismatch(vec![format!("table `{}`: {it}", deployed.name)])))
}

fn with_defaults(tables: &[TableDefinition]) -> Vec<Wanted> {
    tables.iter().map(|table| Wanted { definition: table.clone(), provision: Provision::default() }).collect()
}
