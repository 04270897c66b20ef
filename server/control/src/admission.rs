//! Adding a layout to a table's record: what forbids it, what it inherits, and what it undoes. Nothing here does I/O.

use std::collections::BTreeSet;

use leadkey_lint::changes::{Applies, Break, Structure, Upkeep};
use leadkey_schema::Part;

use crate::peers::{Peer, Peers};
use crate::record::{Build, Record, Recorded, Snapshot, State};
use crate::{Error, Result, Table, digest};

pub struct Admission<'a> {
    pub peers: &'a Peers,
    pub table: &'a Table,
    pub snapshot: &'a Snapshot,
    pub is_empty: bool,
    /// The process that asks. Its own leases end with the reload.
    pub asker: Option<&'a str>,
}

/// A break that no operator has accepted.
pub struct Objection {
    pub found: Break,
    /// The key of the acceptance that would cover it.
    pub acceptance: String,
}

impl Admission<'_> {
    /// None for a layout that is recorded, since the others have been restrained for it all along.
    pub fn objections(&self) -> Vec<Objection> {
        let (record, own) = (&self.snapshot.record, &self.peers.own);
        if record.layout(&own.id).is_some() || (self.is_empty && self.snapshot.leases.is_empty()) {
            return Vec::new();
        }
        let mut breaks = Vec::new();
        for (recorded, peer) in self.peers.of(record) {
            breaks.extend(self.breaks_from(recorded, peer).into_iter().map(|found| (recorded, found)));
        }
        breaks.extend(self.peers.unknown(record).map(|(recorded, why)| (recorded, self.not_compared(recorded, why))));
        let objections = breaks.into_iter().map(|(from, found)| {
            let acceptance = digest(format!("{} {} {} {}", from.id, from.since, found.name, found.message));
            Objection { found, acceptance }
        });
        objections.filter(|objection| !self.snapshot.orders.accepted.contains(&objection.acceptance)).collect()
    }

    pub fn check(&self) -> Result<()> {
        let moves_items = |(structure, _)| matches!(structure, Structure::Move(_, Part::Key(None)));
        if self.table.has_replicas && self.peers.own.structures(self.table).any(moves_items) {
            let table = &self.table.name;
            return Err(Error::Impossible(format!(
                "`{table}` has replicas, so its keys cannot have `formerly`: a move is a transaction, which other Regions see in parts"
            )));
        }
        let breaks = distinct(self.objections());
        if breaks.is_empty() { Ok(()) } else { Err(Error::Refused(breaks)) }
    }

    /// The record as it would be with the layout in it.
    pub fn record(&self) -> Record {
        let (mut record, own) = (self.snapshot.record.clone(), &self.peers.own);
        if record.layout(&own.id).is_some() {
            return record;
        }
        let builds = own.structures(self.table).map(|(structure, name)| (name.clone(), self.build(structure, &name)));
        let mut added = Recorded {
            id: own.id.clone(),
            services: own.services(),
            since: self.version(),
            builds: builds.collect(),
            held: BTreeSet::new(),
        };
        for other in &mut record.layouts {
            added.held.extend(self.undo(other));
        }
        record.layouts.push(added);
        record
    }

    fn version(&self) -> u64 {
        self.snapshot.version + 1
    }

    fn breaks_from(&self, recorded: &Recorded, peer: &Peer) -> Vec<Break> {
        let (snapshot, services) = (self.snapshot, self.peers.own.services());
        let is_rollback = snapshot.record.history.contains(&self.peers.own.id);
        let is_neighbour = recorded.services.is_disjoint(&services);
        let is_live = snapshot.leases_of(&recorded.id).any(|lease| Some(lease.holder.name.as_str()) != self.asker);
        let applies = |found: &&Break| match found.applies {
            _ if found.table.as_ref().is_some_and(|table| *table != self.table.name) => false,
            Applies::UnlessFinished(moved) => {
                let build = recorded.builds.get(&moved.name(&peer.layout.schema));
                build.is_none_or(|build| snapshot.state_of(build) != State::Complete)
            }
            Applies::Never => false,
            _ if is_neighbour => true,
            Applies::Always => true,
            Applies::UnlessRollback => !is_rollback,
            Applies::WhileLive => !is_rollback && is_live,
        };
        let mut breaks = Vec::from_iter(peer.change.breaks.iter().filter(applies).cloned());
        // Otherwise what was accepted between two teams would stop each of their later rollouts.
        let earlier = self.peers.of(&snapshot.record).filter(|(it, _)| !it.services.is_disjoint(&services));
        for (_, version) in earlier.filter(|_| is_neighbour) {
            if !breaks.is_empty() {
                let standing = version.layout.change_from(&peer.layout).breaks;
                breaks.retain(|found| {
                    !standing.iter().any(|it| (&it.name, &it.message) == (&found.name, &found.message))
                });
            }
        }
        breaks
    }

    fn not_compared(&self, recorded: &Recorded, why: &str) -> Break {
        Break {
            name: format!("not-compared:{}", recorded.id),
            table: Some(self.table.name.clone()),
            message: format!("this release cannot compile a schema that `{}` records: {why}", self.table.name),
            hint: "run the release that deployed it".into(),
            applies: Applies::Always,
        }
    }

    fn build(&self, structure: Structure, name: &str) -> Build {
        let (mut inherited, mut undone_by, mut upkeeps) = (Vec::new(), BTreeSet::new(), Vec::new());
        for (recorded, peer) in self.peers.of(&self.snapshot.record) {
            let Some((_, upkeep)) = peer.change.upkeep_of_new.iter().find(|(of, _)| *of == structure) else { continue };
            match upkeep {
                Upkeep::Same(its) => inherited.extend(recorded.builds.get(&its.name(&peer.layout.schema))),
                Upkeep::Undone => drop(undone_by.insert(recorded.id.clone())),
                Upkeep::Implicit | Upkeep::Absent => upkeeps.push(*upkeep),
            }
        }
        let least_ready = inherited.into_iter().min_by_key(|build| self.snapshot.state_of(build));
        if let Some(build) = least_ready.filter(|_| undone_by.is_empty()) {
            return Build { undone_by, ..build.clone() };
        }
        let state = match structure {
            Structure::Guard(..) => State::Complete,
            _ if !undone_by.is_empty() => State::Building,
            _ if self.is_empty && self.snapshot.leases.is_empty() => State::Complete,
            Structure::Move(..) => State::Building,
            _ if upkeeps.contains(&Upkeep::Absent) => State::Building,
            _ if upkeeps.contains(&Upkeep::Implicit) => State::Complete,
            _ => State::Unverified,
        };
        let era = (matches!(structure, Structure::Guard(..)) && !undone_by.is_empty()).then(|| self.version());
        Build { state, token: format!("{}#{name}", self.version()), undone_by, era }
    }

    /// Unbuilds what the own layout does not keep up. Gives the own entities whose writes must wait for that to be seen.
    fn undo(&self, other: &mut Recorded) -> Vec<usize> {
        let Some(Peer { layout, change }) = self.peers.get(&other.id) else { return Vec::new() };
        let mut held = Vec::new();
        for (structure, _) in change.upkeep_of_old.iter().filter(|(_, upkeep)| *upkeep == Upkeep::Undone) {
            let name = structure.name(&layout.schema);
            // It has none for another table's entity.
            let Some(build) = other.builds.get_mut(&name) else { continue };
            build.undone_by.insert(self.peers.own.id.clone());
            match structure {
                Structure::Guard(..) => build.era = Some(self.version()),
                _ => (build.state, build.token) = (State::Building, format!("{}#{}#{name}", self.version(), other.id)),
            }
            let is_relied_on = match structure {
                Structure::Index(..) => layout.schema.methods.iter().any(|it| structure.is_needed_by(&it.operation)),
                Structure::Unique(..) => false,
                Structure::Guard(..) | Structure::Move(..) => true,
            };
            held.extend(change.successors[structure.entity().0].filter(|_| is_relied_on).map(|entity| entity.0));
        }
        held
    }
}

/// Several recorded layouts can give the same break.
pub fn distinct(objections: impl IntoIterator<Item = Objection>) -> Vec<Break> {
    let mut seen = BTreeSet::new();
    let breaks = objections.into_iter().map(|objection| objection.found);
    breaks.filter(|found| seen.insert((found.name.clone(), found.message.clone()))).collect()
}
