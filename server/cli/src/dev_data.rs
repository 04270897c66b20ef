//! Keeps the items of `leadkey dev` in step with a schema that is being edited.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;
use leadkey_lint::Level;
use leadkey_lint::changes::{Relation, Structure, Version, compare, needs_backfill};
use leadkey_ops::{Job, Maintenance, Repaired, Tally};

use crate::control::{Deployed, Wait, is_whole};
use crate::objects::offloaded;
use crate::progress::note;
use crate::project::Project;
use crate::sidecar::Sidecar;
use crate::wiring::Wiring;

/// For the calls of the schema before.
const PATIENCE: Duration = Duration::from_secs(65);

/// Says what a save has broken, such as a key that no longer finds its items, and fills the indexes that it changed.
pub async fn follow(old: Version<'_>, new: &Project, sidecar: &Sidecar) -> Result<()> {
    let findings = compare(old, Version { schema: &new.schema, names: &new.names }, Relation::Versions).findings;
    for finding in findings.iter().filter(|finding| finding.level == Level::Error) {
        note(format!("this save would not be safe to roll out: {}", finding.problem.message));
    }
    let is_needed = findings.iter().any(needs_backfill);
    // An emulator's items may be other code's, and a half-edited schema would write wrong keys onto them.
    if is_needed && sidecar.rollout.is_none() {
        note("the emulator's items were not backfilled: older ones lack the new index keys or unique markers");
    }
    complete(new, sidecar, is_needed).await
}

/// Backfills, if that `is_needed` or something is pending, and serves what that has built.
pub async fn complete(project: &Project, sidecar: &Sidecar, is_needed: bool) -> Result<()> {
    let Some(rollout) = &sidecar.rollout else { return Ok(()) };
    let Deployed { control, layout, tables } = rollout.deployed().await;
    if !is_needed && control.status(&layout, &tables).await?.settled {
        return Ok(());
    }
    let mut clearances = Vec::new();
    for table in &tables {
        let cleared = Wait::of(PATIENCE)
            .on(async |patience| control.clear_backfill(&layout, table, |_| true, patience).await)
            .await;
        clearances.push(cleared?);
    }
    let tally = backfill(project, &sidecar.wiring).await?;
    for clearance in &clearances {
        // An index serves without the items that do not fit, which were named. A move that left any would hide them.
        let is_done =
            |structure| !matches!(structure, Structure::Move(..)) || is_whole(&project.schema, &tally, structure);
        control.finish_backfill(clearance, is_done).await?;
    }
    rollout.catch_up().await;
    Ok(())
}

async fn backfill(project: &Project, wiring: &Wiring) -> Result<Tally> {
    let Project { schema, names, .. } = project;
    let tables = schema.tables.iter().map(|table| table.definition.name.clone()).enumerate().collect();
    let (entities, segments) = (Vec::new(), NonZeroU32::MIN);
    let maintenance =
        Maintenance { schema, names, tenant: None, tables, entities, segments, replaces_foreign_keys: true };
    let job = Job::new(&*wiring.backend.store).with_objects(offloaded(project, &wiring.backend).await?);
    let tally = maintenance.backfill(&job, &mut |_| Ok(())).await?;
    wiring.cache.clear();
    if let Some(Repaired { index_keys, unique_markers, .. }) =
        tally.repaired.as_ref().filter(|it| it.index_keys + it.unique_markers > 0)
    {
        note(format!("backfilled the index keys of {index_keys} items, and {unique_markers} unique markers"));
    }
    tally.findings.iter().for_each(|(kind, count)| note(format!("stored items that do not fit, as {kind}: {count}")));
    Ok(tally)
}
