//! When a backfill may begin, and what it has finished.

use std::collections::BTreeSet;
use std::sync::Arc;

use leadkey_lint::changes::{KEY_MOVE, Structure, Upkeep};
use leadkey_schema::EntityId;

use crate::admission::Admission;
use crate::lease::some_of;
use crate::orders::Order;
use crate::peers::Peers;
use crate::record::{Build, Recorded, Snapshot, State};
use crate::{Control, Error, Layout, Patience, Result, Table};

/// Leave to backfill one table.
#[derive(Debug)]
pub struct Clearance {
    table: Table,
    /// What it would finish, each with its name and the tokens that the recorded layouts have for it.
    builds: Vec<(Structure, String, BTreeSet<String>)>,
}

impl Clearance {
    /// A backfill can be resumed only while these are the same.
    pub fn tokens(&self) -> impl Iterator<Item = &String> {
        self.builds.iter().flat_map(|(.., tokens)| tokens)
    }
}

impl Control {
    /// Waits until every sidecar keeps up what the layout has for these entities.
    ///
    /// The layout need not be a recorded one, so that a checkout which differs in a comment will do.
    pub async fn clear_backfill(
        &self,
        layout: &Arc<Layout>,
        table: &Table,
        is_wanted: impl Fn(EntityId) -> bool,
        patience: &mut Patience<'_>,
    ) -> Result<Clearance> {
        let mut peers = Peers::new(layout.clone());
        let wanted = |(structure, _): &(Structure, String)| {
            is_wanted(structure.entity()) && !matches!(structure, Structure::Guard(..))
        };
        let structures = Vec::from_iter(layout.structures(table).filter(wanted));
        loop {
            let snapshot = self.survey(&mut peers, table).await?;
            let is_empty = snapshot.record.layout(&layout.id).is_none() && self.is_empty(table).await;
            let admission = Admission { peers: &peers, table, snapshot: &snapshot, is_empty, asker: None };
            admission.check()?;
            let mut record = admission.record();
            let Some(own) = record.layout(&layout.id).filter(|_| !snapshot.record.layouts.is_empty()).cloned() else {
                return Ok(Clearance { table: table.clone(), builds: Vec::new() });
            };
            let builds = || structures.iter().filter_map(|(_, name)| own.builds.get(name));
            let is_unbuilt = builds().any(|build| snapshot.state_of(build) == State::Building);
            let undoes_others = snapshot.record.layouts.iter().any(|other| record.layout(&other.id) != Some(other));

            // With the whole deployment stopped, there is no rollout to wait for.
            let versions = Vec::from_iter(record.versions_of(&own).map(|version| version.id.clone()));
            if (is_unbuilt || undoes_others) && !versions.iter().any(|version| snapshot.is_live(version)) {
                versions.iter().for_each(|version| record.drop_layout(version));
                if record != snapshot.record {
                    self.save_layout(table, layout).await?;
                    self.replace_record(table, &snapshot, &record).await?;
                    continue;
                }
            }
            let awaited = match builds().find_map(|build| build.undone_by.first()) {
                Some(other) if snapshot.is_live(other) => {
                    format!("the sidecars of schema {other} to go: {}", some_of(snapshot.leases_of(other)))
                }
                Some(other) => format!("schema {other}, which has no sidecar, to be replaced or forgotten"),
                None if undoes_others => "this schema to be rolled out".into(),
                None if is_unbuilt && !snapshot.laggards().is_empty() => {
                    format!("these sidecars to see the last change: {}", some_of(snapshot.laggards()))
                }
                None => {
                    let with_tokens = |(structure, name): (Structure, String)| {
                        let tokens = tokens(&peers, &snapshot, structure, &name);
                        (!tokens.is_empty()).then_some((structure, name, tokens))
                    };
                    return Ok(Clearance {
                        table: table.clone(),
                        builds: structures.into_iter().filter_map(with_tokens).collect(),
                    });
                }
            };
            self.wait(patience, &awaited).await?;
        }
    }

    /// Marks the structures that `is_whole` passes. Gives the name of each that was waiting, and whether it is now built.
    pub async fn finish_backfill(
        &self,
        Clearance { table, builds }: &Clearance,
        is_whole: impl Fn(Structure) -> bool,
    ) -> Result<Vec<(String, bool)>> {
        let whole = builds.iter().filter(|(structure, ..)| is_whole(*structure));
        let tokens = BTreeSet::from_iter(whole.flat_map(|(.., tokens)| tokens.clone()));
        if !tokens.is_empty() {
            self.give(table, &Vec::from_iter(tokens.into_iter().map(Order::Finished)), None).await?;
        }
        if builds.is_empty() {
            return Ok(Vec::new());
        }
        let snapshot = self.read(table).await?;
        let outcome = |(structure, name, _): &(Structure, String, _)| {
            (name.clone(), is_whole(*structure) && snapshot.unbuilt().all(|(unbuilt, _)| unbuilt != name))
        };
        Ok(builds.iter().map(outcome).collect())
    }

    /// The tokens of the table keys that have been moved, or an error while one is moving. No item moves between two
    /// equal answers.
    pub async fn finished_key_moves(&self, table: &Table) -> Result<BTreeSet<String>> {
        let snapshot = match self.read(table).await {
            Err(Error::Missing(_)) => return Ok(BTreeSet::new()),
            snapshot => snapshot?,
        };
        if let Some((name, _)) = snapshot.unbuilt().find(|(name, _)| name.starts_with(KEY_MOVE)) {
            return Err(Error::Impossible(format!(
                "`{name}` has not finished, so a scan of `{}` could miss an item: run `leadkey backfill` first",
                table.name
            )));
        }
        Ok(snapshot.orders.finished.into_iter().filter(|token| token.contains(KEY_MOVE)).collect())
    }
}

/// Of the unfinished builds, in every recorded layout, that are this structure of the own one.
fn tokens(peers: &Peers, snapshot: &Snapshot, structure: Structure, name: &str) -> BTreeSet<String> {
    let build_in = |recorded: &'_ Recorded| -> Option<Build> {
        let Some(peer) = peers.get(&recorded.id) else {
            return recorded.builds.get(name).filter(|_| recorded.id == peers.own.id).cloned();
        };
        let is_it = |(_, upkeep): &&(Structure, Upkeep)| *upkeep == Upkeep::Same(structure);
        recorded.builds.get(&peer.change.upkeep_of_old.iter().find(is_it)?.0.name(&peer.layout.schema)).cloned()
    };
    let builds = snapshot.record.layouts.iter().filter_map(build_in);
    let open = builds.filter(|build| snapshot.state_of(build) != State::Complete && build.undone_by.is_empty());
    open.map(|build| build.token).collect()
}
