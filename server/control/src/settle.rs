//! Bringing a table's record up to its leases. Any sidecar or command may do this, at any time.

use std::collections::BTreeSet;

use crate::lease::{Holder, LONGEST_SILENCE, Lease};
use crate::record::{Record, Snapshot, State};
use crate::storage::back_off;
use crate::{Control, Error, Hosting, Result, Table};

/// Each lost race means that somebody else has made progress.
pub const RACES: u32 = 50;

/// Whoever decides that a lease is dead.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub holder: Option<&'a Holder>,
    /// False just after an outage of the control table, through which everybody was silent.
    pub heeds_silence: bool,
    /// The layout that the holder is about to take a lease on. Its predecessor's lease on that one counts until then, or
    /// the restart of a layout's last sidecar would end the layout.
    pub joining: Option<&'a str>,
}

impl Judge<'_> {
    pub const COMMAND: Self = Self { holder: None, heeds_silence: true, joining: None };

    fn is_dead(self, lease: &Lease, hosting: Hosting) -> bool {
        let has_its_place = self.holder.is_some_and(|own| own.place.is_some() && own.place == lease.holder.place)
            && self.joining != Some(&lease.layout);
        self.holder.is_none_or(|own| own.name != lease.holder.name)
            && match hosting {
                Hosting::Engine => true,
                Hosting::Remote => false,
                Hosting::DynamoDb => has_its_place || (self.heeds_silence && lease.silence() > LONGEST_SILENCE),
            }
    }
}

impl Control {
    /// The table as it then stands, with its live leases.
    pub(crate) async fn settle(&self, table: &Table, judge: Judge<'_>) -> Result<Snapshot> {
        for attempt in 0..RACES {
            let mut snapshot = self.read_with_leases(table).await?;
            for lease in std::mem::take(&mut snapshot.leases) {
                if !(judge.is_dead(&lease, self.hosting) && self.evict_lease(table, &lease).await?) {
                    snapshot.leases.push(lease);
                }
            }
            let mut record = without_the_departed(&snapshot);
            let buildable = snapshot.unbuilt().filter(|(_, build)| build.undone_by.is_empty());
            let tokens = BTreeSet::from_iter(buildable.map(|(_, build)| &build.token));
            if !tokens.is_empty() && snapshot.laggards().is_empty() && self.is_empty(table).await {
                let builds = record.layouts.iter_mut().flat_map(|layout| layout.builds.values_mut());
                builds.filter(|build| tokens.contains(&build.token)).for_each(|build| build.state = State::Complete);
            }
            if record == snapshot.record {
                return Ok(snapshot);
            }
            if !self.replace_record(table, &snapshot, &record).await? {
                back_off(attempt).await;
            }
        }
        Err(lost_races())
    }
}

pub fn lost_races() -> Error {
    Error::Unreachable("others keep changing it".into())
}

/// A layout with no sidecar stays until another version has one, since a deployment may be stopped for a while.
fn without_the_departed(snapshot: &Snapshot) -> Record {
    let mut record = snapshot.record.clone();
    for layout in &snapshot.record.layouts {
        if !snapshot.is_live(&layout.id) && snapshot.record.versions_of(layout).any(|other| snapshot.is_live(&other.id))
        {
            record.drop_layout(&layout.id);
        }
    }
    for layout in &mut record.layouts {
        if snapshot.leases.iter().all(|lease| lease.layout == layout.id || lease.acknowledged >= layout.since) {
            layout.held.clear();
        }
    }
    record
}
