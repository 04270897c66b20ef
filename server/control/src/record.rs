//! What the control table says of one table.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::lease::Lease;
use crate::orders::Orders;

pub const FORMAT: u32 = 1;
const HISTORY: usize = 20;

/// All that was read of a table, at one version.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Grows with each change to the record or the orders.
    pub version: u64,
    /// Grows with each lease that is taken. A layout is dropped only if it has not grown since the leases were read.
    pub joins: u64,
    pub record: Record,
    pub orders: Orders,
    pub leases: Vec<Lease>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub layouts: Vec<Recorded>,
    /// The ids of the last layouts to be dropped. To start one of them again is a rollback.
    pub history: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    pub id: String,
    /// Layouts that share a service are versions of each other.
    pub services: BTreeSet<String>,
    /// The version that added it.
    pub since: u64,
    /// By the name of each structure.
    pub builds: BTreeMap<String, Build>,
    /// The entities whose writes would undo something that another layout's sidecars may still rely on. They wait until
    /// those have acknowledged `since`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub held: BTreeSet<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub state: State,
    /// A backfill finishes the token that it began with. Whatever undoes the structure meanwhile changes the token.
    pub token: String,
    /// The layouts that must go before it can be built.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub undone_by: BTreeSet<String>,
    /// Of an etag: the last version at which a layout began to leave it alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub era: Option<u64>,
}

/// The least ready comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Building,
    /// It serves, on trust: the items were there before the record.
    Unverified,
    Complete,
}

impl Record {
    pub fn layout(&self, id: &str) -> Option<&Recorded> {
        self.layouts.iter().find(|layout| layout.id == id)
    }

    /// The other versions of a layout.
    pub fn versions_of<'a>(&'a self, own: &'a Recorded) -> impl Iterator<Item = &'a Recorded> {
        self.layouts.iter().filter(|other| other.id != own.id && !other.services.is_disjoint(&own.services))
    }

    pub fn drop_layout(&mut self, id: &str) {
        self.layouts.retain(|layout| layout.id != id);
        for build in self.layouts.iter_mut().flat_map(|layout| layout.builds.values_mut()) {
            build.undone_by.remove(id);
        }
        self.history.retain(|earlier| earlier != id);
        self.history.insert(0, id.into());
        self.history.truncate(HISTORY);
    }
}

impl Snapshot {
    pub fn state_of(&self, build: &Build) -> State {
        if self.orders.finished.contains(&build.token) { State::Complete } else { build.state }
    }

    pub fn leases_of(&self, layout: &str) -> impl Iterator<Item = &Lease> {
        self.leases.iter().filter(move |lease| lease.layout == layout)
    }

    pub fn is_live(&self, layout: &str) -> bool {
        self.leases_of(layout).next().is_some()
    }

    pub fn unbuilt(&self) -> impl Iterator<Item = (&String, &Build)> {
        let builds = self.record.layouts.iter().flat_map(|layout| &layout.builds);
        builds.filter(|(_, build)| self.state_of(build) == State::Building)
    }

    /// The sidecars that could still write behind a backfill. One layout with no move writes alike at every version.
    pub fn laggards(&self) -> Vec<&Lease> {
        let can_differ = self.record.layouts.len() > 1 || self.unbuilt().any(|(name, _)| name.starts_with("move"));
        self.leases.iter().filter(|lease| can_differ && lease.acknowledged < self.version).collect()
    }

    /// Whether a sidecar's going, or its acknowledgement, could change the record.
    pub fn is_in_motion(&self) -> bool {
        let waits = |layout: &Recorded| !layout.held.is_empty() || self.record.versions_of(layout).next().is_some();
        self.record.layouts.iter().any(waits) || self.unbuilt().next().is_some()
    }
}
