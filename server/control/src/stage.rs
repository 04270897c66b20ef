//! What a layout may do, by the records of its tables. Nothing here does I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use leadkey_lint::changes::Structure;
use leadkey_schema::{EntityId, Method, Operation, Part, Phase, Restraint, Schema};
use leadkey_store::Text;

use crate::Table;
use crate::peers::Peers;
use crate::record::{Build, Snapshot, State};

/// A sidecar builds a new gateway whenever this changes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stage {
    finished_moves: Vec<(EntityId, Part)>,
    /// Each with the id of the layout that it is for.
    restraints: Vec<(EntityId, Restraint, String)>,
    etag_eras: Vec<(EntityId, u64)>,
    /// Why each of these methods, by its place in the schema, is refused.
    refused: BTreeMap<usize, String>,
    /// For each table, by its place in the schema: the erased tenants, and when each erasure ended if it has.
    pub erasures: BTreeMap<usize, BTreeMap<Text, Option<u64>>>,
}

/// Something that is held back or half built.
#[derive(Debug, Clone, PartialEq)]
pub struct Pending {
    pub what: String,
    pub awaits: Awaits,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Awaits {
    /// Of the sidecars of this layout.
    Departure(String),
    /// Of this version, by the sidecars of other layouts.
    Acknowledgement(u64),
    Backfill,
    Erasure(Text),
}

impl Stage {
    /// Adds what one table's record says, and gives what is pending there.
    pub(crate) fn add(&mut self, peers: &Peers, table: &Table, snapshot: &Snapshot) -> Vec<Pending> {
        let (own, mut pending) = (&peers.own, Vec::new());
        let (Some(position), Some(recorded)) = (own.position(table), snapshot.record.layout(&own.id)) else {
            return pending;
        };
        let schema = &*own.schema;
        for (structure, name) in own.structures(table) {
            let Some(build) = recorded.builds.get(&name) else { continue };
            pending.extend(self.add_build(schema, (structure, &name), build, snapshot.state_of(build)));
        }
        for (other, peer) in peers.of(&snapshot.record) {
            for (id, restraint) in peer.change.restraints.iter().filter(|(id, _)| schema[*id].table == position) {
                let what = restraint.describe(schema, *id);
                self.refuse(schema, format!("{what} while a sidecar of another schema is live"), |method| {
                    let is_new = peer.layout.schema.methods.iter().all(|its| its.name != method.name);
                    method.operation.steps().iter().any(|step| restraint.stops(&schema[*id], step, is_new))
                });
                self.restraints.push((*id, restraint.clone(), other.id.clone()));
                pending.push(Pending { what, awaits: Awaits::Departure(other.id.clone()) });
            }
        }
        for entity in recorded.held.iter().filter_map(|at| schema.entities.get(*at)) {
            let what = format!("no `{}` is written", entity.name);
            self.refuse(schema, format!("{what} until the sidecars of other schemas have seen this one"), |method| {
                matches!(method.operation, Operation::Write(_))
                    && method.operation.steps().iter().any(|step| step.entity == entity.id && step.verb.writes())
            });
            pending.push(Pending { what, awaits: Awaits::Acknowledgement(recorded.since) });
        }
        if !snapshot.orders.erasures.is_empty() {
            self.erasures.insert(position, snapshot.orders.erasures.clone());
        }
        pending.extend(erasures(snapshot));
        pending
    }

    fn add_build(
        &mut self,
        schema: &Schema,
        (structure, name): (Structure, &str),
        build: &Build,
        state: State,
    ) -> Option<Pending> {
        match structure {
            Structure::Guard(id, field) if schema[id].etag == Some(field) => {
                self.etag_eras.extend(build.era.map(|era| (id, era)));
            }
            Structure::Move(id, part) if state == State::Complete => self.finished_moves.push((id, part)),
            _ => {}
        }
        if state != State::Building {
            return None;
        }
        let (awaits, why) = match build.undone_by.first() {
            Some(layout) => (Awaits::Departure(layout.clone()), "the sidecars of another schema to go, and a backfill"),
            None => (Awaits::Backfill, "`leadkey backfill`"),
        };
        self.refuse(schema, format!("`{name}` is not built, and waits for {why}"), |it| {
            structure.is_needed_by(&it.operation)
        });
        Some(Pending { what: format!("`{name}` is not built"), awaits })
    }

    fn refuse(&mut self, schema: &Schema, why: String, is_refused: impl Fn(&Method) -> bool) {
        for (at, _) in schema.methods.iter().enumerate().filter(|(_, method)| is_refused(method)) {
            self.refused.entry(at).or_insert_with(|| why.clone());
        }
    }

    /// The schema to serve.
    pub(crate) fn apply(&self, peers: &Peers) -> Arc<Schema> {
        if *self == (Self { erasures: self.erasures.clone(), ..Self::default() }) {
            return peers.own.schema.clone();
        }
        let mut schema = Schema::clone(&peers.own.schema);
        self.finished_moves.iter().for_each(|(id, part)| schema.set_phase(*id, *part, Phase::Done));
        for (id, restraint, other) in &self.restraints {
            peers.get(other).into_iter().for_each(|peer| schema.restrain(*id, restraint, &peer.layout.schema));
        }
        self.etag_eras.iter().for_each(|(id, era)| schema.set_etag_era(*id, *era));
        self.refused.iter().for_each(|(at, why)| schema.methods[*at].pending = Some(why.into()));
        schema.into()
    }
}

/// Those that have begun and not ended.
pub fn erasures(snapshot: &Snapshot) -> impl Iterator<Item = Pending> {
    snapshot.orders.erasures.iter().filter(|(_, ended)| ended.is_none()).map(|(tenant, _)| Pending {
        what: format!("tenant {tenant:?} cannot write"),
        awaits: Awaits::Erasure(tenant.clone()),
    })
}
