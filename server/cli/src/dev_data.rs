//! Keeps the items of `leadkey dev` in step with a schema that is being edited.

use std::num::NonZeroU32;

use anyhow::Result;
use leadkey_gateway::Gateway;
use leadkey_lint::Level;
use leadkey_lint::changes::{Version, compare, needs_backfill};
use leadkey_ops::{Job, Maintenance, Repaired};

use crate::objects::offloaded;
use crate::progress::note;
use crate::project::Project;
use crate::wiring::Wiring;

/// Says what a save has broken, such as a key that no longer finds its items, and fills the indexes that it changed.
pub async fn follow(old: &Gateway, new: &Project, wiring: &Wiring) -> Result<()> {
    let old = Version { schema: old.schema(), names: &old.parts().tables };
    let findings = compare(old, Version { schema: &new.schema, names: &new.names });
    for finding in findings.iter().filter(|finding| finding.level == Level::Error) {
        note(format!("this save would not be safe to roll out: {}", finding.problem.message));
    }
    if !findings.iter().any(needs_backfill) {
        return Ok(());
    }
    // An emulator's items may be other code's, and a half-edited schema would write wrong keys onto them.
    if wiring.backend.engine.is_none() {
        note("the emulator's items were not backfilled: older ones lack the new index keys or unique markers");
        return Ok(());
    }
    backfill(new, wiring).await
}

pub async fn backfill(project: &Project, wiring: &Wiring) -> Result<()> {
    let Project { schema, names, .. } = project;
    let tables = schema.tables.iter().map(|table| table.definition.name.clone()).enumerate().collect();
    let (entities, segments) = (Vec::new(), NonZeroU32::MIN);
    let maintenance =
        Maintenance { schema, names, tenant: None, tables, entities, segments, replaces_foreign_keys: true };
    let job = Job::new(&*wiring.backend.store).with_objects(offloaded(project, &wiring.backend).await?);
    let tally = maintenance.backfill(&job, &mut |_| Ok(())).await?;
    wiring.cache.clear();
    if let Some(Repaired { index_keys, unique_markers }) =
        tally.repaired.filter(|it| it.index_keys + it.unique_markers > 0)
    {
        note(format!("backfilled the index keys of {index_keys} items, and {unique_markers} unique markers"));
    }
    tally.findings.iter().for_each(|(kind, count)| note(format!("stored items that do not fit, as {kind}: {count}")));
    Ok(())
}
