//! What `leadkey status` reports.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::admission::{Admission, distinct};
use crate::lease::{Lease, some_of};
use crate::peers::Peers;
use crate::record::{Snapshot, State};
use crate::stage::{Awaits, Pending, erasures};
use crate::{Control, Layout, Result, Stage, Table};

#[derive(Serialize)]
pub struct Status {
    /// The id of the configured schema.
    schema: String,
    /// Nothing is pending, and nothing keeps the configured schema from starting.
    pub settled: bool,
    tables: Vec<TableStatus>,
    pub breaks: Vec<BreakStatus>,
    next: Option<String>,
}

#[derive(Serialize)]
struct TableStatus {
    table: String,
    schemas: Vec<SchemaStatus>,
    sidecars: Vec<SidecarStatus>,
    pending: Vec<PendingStatus>,
    /// These serve, and no backfill has checked them.
    unverified: Vec<String>,
}

#[derive(Serialize)]
struct SchemaStatus {
    id: String,
    services: Vec<String>,
}

#[derive(Serialize)]
struct SidecarStatus {
    name: String,
    schema: String,
    address: String,
    /// Only where it has missed its heartbeats.
    silent_seconds: Option<u64>,
}

#[derive(Serialize, PartialEq)]
struct PendingStatus {
    what: String,
    why: String,
}

#[derive(Serialize)]
pub struct BreakStatus {
    name: String,
    message: String,
    hint: String,
}

/// What to do next. The most pressing comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Accept(String),
    Evict(String),
    Erase(String),
    Forget(String),
    FinishRollout(String),
    Backfill,
    Wait,
    RollOut,
}

impl Control {
    pub async fn status(&self, layout: &Arc<Layout>, tables: &[Table]) -> Result<Status> {
        let (mut peers, mut objections) = (Peers::new(layout.clone()), Vec::new());
        let (mut described, mut steps) = (Vec::new(), Vec::new());
        for table in tables {
            let snapshot = self.survey(&mut peers, table).await?;
            let is_recorded = snapshot.record.layout(&layout.id).is_some();
            let is_empty = !is_recorded && self.is_empty(table).await;
            objections
                .extend(Admission { peers: &peers, table, snapshot: &snapshot, is_empty, asker: None }.objections());
            steps.extend((!snapshot.is_live(&layout.id)).then_some(Next::RollOut));

            let mut pending = Vec::from_iter(erasures(&snapshot));
            pending.extend(Stage::default().add(&peers, table, &snapshot));
            for (_, peer) in peers.of(&snapshot.record) {
                let mut its_peers = Peers::new(peer.layout.clone());
                its_peers.learn(self, table, &snapshot.record).await?;
                pending.extend(Stage::default().add(&its_peers, table, &snapshot));
            }
            described.push(describe(table, &snapshot, pending, &mut steps));
        }
        let breaks = distinct(objections).into_iter().map(|it| BreakStatus {
            name: it.name,
            message: it.message,
            hint: it.hint,
        });
        let breaks = Vec::from_iter(breaks);
        steps.extend(breaks.first().map(|first| Next::Accept(first.name.clone())));
        Ok(Status {
            schema: layout.id.clone(),
            settled: breaks.is_empty() && described.iter().all(|table| table.pending.is_empty()),
            tables: described,
            breaks,
            next: steps.iter().min().map(Next::to_string),
        })
    }
}

fn describe(table: &Table, snapshot: &Snapshot, all: Vec<Pending>, steps: &mut Vec<Next>) -> TableStatus {
    let mut pending = Vec::new();
    for Pending { what, awaits } in all {
        let (why, next) = explain(snapshot, awaits);
        steps.push(next);
        let found = PendingStatus { what, why };
        if !pending.contains(&found) {
            pending.push(found);
        }
    }
    let builds = snapshot.record.layouts.iter().flat_map(|layout| &layout.builds);
    let unverified =
        builds.filter(|(_, build)| snapshot.state_of(build) == State::Unverified).map(|(name, _)| name.clone());
    let schemas = snapshot.record.layouts.iter();
    let sidecar = |lease: &Lease| SidecarStatus {
        name: lease.holder.name.clone(),
        schema: lease.layout.clone(),
        address: lease.holder.address.clone(),
        silent_seconds: lease.is_overdue().then(|| lease.silence().as_secs()),
    };
    TableStatus {
        table: table.name.to_string(),
        schemas: schemas
            .map(|it| SchemaStatus { id: it.id.clone(), services: Vec::from_iter(it.services.clone()) })
            .collect(),
        sidecars: snapshot.leases.iter().map(sidecar).collect(),
        pending,
        unverified: Vec::from_iter(std::collections::BTreeSet::from_iter(unverified)),
    }
}

fn explain(snapshot: &Snapshot, awaits: Awaits) -> (String, Next) {
    let unless_silent = |leases: &[&Lease], next: Next| {
        leases.iter().find(|lease| lease.is_overdue()).map_or(next, |lease| Next::Evict(lease.holder.name.clone()))
    };
    match awaits {
        Awaits::Departure(layout) => match Vec::from_iter(snapshot.leases_of(&layout)) {
            leases if leases.is_empty() => {
                (format!("schema {layout} is recorded, and has no sidecar"), Next::Forget(layout))
            }
            leases => {
                let why = format!("schema {layout} is still served by {}", some_of(leases.clone()));
                (why, unless_silent(&leases, Next::FinishRollout(layout)))
            }
        },
        Awaits::Acknowledgement(version) => {
            let behind = Vec::from_iter(snapshot.leases.iter().filter(|lease| lease.acknowledged < version));
            (format!("the change has not been seen by {}", some_of(behind.clone())), unless_silent(&behind, Next::Wait))
        }
        Awaits::Backfill => ("no backfill has finished it".into(), unless_silent(&snapshot.laggards(), Next::Backfill)),
        Awaits::Erasure(tenant) => {
            let behind = Vec::from_iter(snapshot.leases.iter().filter(|lease| lease.acknowledged < snapshot.version));
            ("its erasure has begun, and has not ended".into(), unless_silent(&behind, Next::Erase(tenant.into())))
        }
    }
}

/// As a shell takes it.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|character| character.is_ascii_alphanumeric() || "-_.:".contains(character));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

impl fmt::Display for Next {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accept(name) => write!(out, "mend the schema, or run `leadkey status --accept {}`", quoted(name)),
            Self::Evict(name) => {
                write!(out, "if that sidecar has ended, run `leadkey status --evict {}`", quoted(name))
            }
            Self::Erase(tenant) => {
                write!(
                    out,
                    "unless it is running, run `leadkey tenant erase {0} --confirm {0} --resume`",
                    quoted(tenant)
                )
            }
            Self::Forget(id) => {
                write!(out, "start the sidecars; if schema {id} is gone for good, run `leadkey status --forget {id}`")
            }
            Self::FinishRollout(id) => write!(out, "finish the rollout, so that no sidecar of schema {id} is left"),
            Self::Backfill => out.write_str("run `leadkey backfill`"),
            Self::Wait => out.write_str("wait a few seconds"),
            Self::RollOut => out.write_str("roll out this schema"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "This schema is {}.", self.schema)?;
        for TableStatus { table, schemas, sidecars, pending, unverified } in &self.tables {
            write!(out, "\n\nTable `{table}`{}", if schemas.is_empty() { " records no schema yet." } else { "" })?;
            for SchemaStatus { id, services } in schemas {
                let own = if *id == self.schema { " (this one)" } else { "" };
                let serving = Vec::from_iter(sidecars.iter().filter(|sidecar| sidecar.schema == *id));
                let none = if serving.is_empty() { ", with no sidecar" } else { "" };
                write!(out, "\n  schema {id}{own}: {}{none}", services.join(", "))?;
                for SidecarStatus { name, address, silent_seconds, .. } in serving {
                    let silence = silent_seconds.map(|seconds| format!(", silent for {} minutes", seconds / 60));
                    write!(out, "\n    sidecar {name} at {address}{}", silence.unwrap_or_default())?;
                }
            }
            pending
                .iter()
                .try_for_each(|PendingStatus { what, why }| write!(out, "\n  pending: {what}, since {why}"))?;
            if !unverified.is_empty() {
                write!(out, "\n  serving, and not yet verified by `leadkey backfill`: {}", unverified.join(", "))?;
            }
        }
        if !self.breaks.is_empty() {
            write!(out, "\n\nThis schema would not start:")?;
        }
        self.breaks.iter().try_for_each(|it| write!(out, "\n  {}: {} ({})", it.name, it.message, it.hint))?;
        match &self.next {
            Some(next) => write!(out, "\n\nNext: {next}."),
            None => write!(out, "\n\nNothing is pending."),
        }
    }
}
