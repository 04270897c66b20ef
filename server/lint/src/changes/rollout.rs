//! Both directions of a comparison together: what stops a start, and what waits while two schemas serve.

use leadkey_schema::{EntityId, Method, Restraint};
use leadkey_store::Text;

use self::Applies::{Always, Never};
use super::{
    At, BACKFILL, Comparison, EXPOSES, Found, HELD_BACK, NEEDS_A_STEP, ORPHANS, Relation, Structure, Subject, Upkeep,
    Version,
};
use crate::Finding;
use crate::site::Site;

pub struct Change {
    /// Errors first, then the steps in the order to take them.
    pub findings: Vec<Finding>,
    pub breaks: Vec<Break>,
    /// For each old entity, what it has become.
    pub successors: Vec<Option<EntityId>>,
    /// What the new schema holds back while the old one serves.
    pub restraints: Vec<(EntityId, Restraint)>,
    /// What the old schema does for each structure of the new one, where it has the entity.
    pub upkeep_of_new: Vec<(Structure, Upkeep)>,
    pub upkeep_of_old: Vec<(Structure, Upkeep)>,
}

/// A finding that can keep the new schema from starting.
#[derive(Debug, Clone, PartialEq)]
pub struct Break {
    pub name: String,
    /// The deployed table, unless it is about all of them.
    pub table: Option<Text>,
    pub message: String,
    pub hint: String,
    pub applies: Applies,
}

/// When a finding stops a start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Applies {
    Always,
    UnlessRollback,
    /// Unless it is a rollback, or the old schema has no sidecar left.
    WhileLive,
    /// Until this move of the old schema has finished.
    UnlessFinished(Structure),
    Never,
}

pub fn compare(old: Version<'_>, new: Version<'_>, relation: Relation) -> Change {
    let (mut forward, backward) = (Comparison::of_items(old, new, relation), Comparison::of_items(new, old, relation));
    forward.tables();
    if relation == Relation::Versions {
        forward.methods();
    }
    forward.unbearable(&backward);
    forward.held_back(&backward);
    forward.undone(&backward);
    forward.scans();

    let order = |found: &Found| (found.finding.level, found.finding.name == BACKFILL.1, found.finding.clone());
    forward.found.sort_by_cached_key(order);
    forward.found.dedup_by(|a, b| a.finding == b.finding);
    Change {
        breaks: forward.found.iter().filter(|found| found.applies != Never).map(Found::as_break).collect(),
        findings: forward.found.into_iter().map(|found| found.finding).collect(),
        successors: forward.successors,
        restraints: backward.restraints,
        upkeep_of_new: forward.upkeep,
        upkeep_of_old: backward.upkeep,
    }
}

impl Found {
    fn as_break(&self) -> Break {
        let Self { finding, subject, applies, .. } = self;
        // Removing `formerly` is only a step to `check`, which cannot know whether the backfill has run.
        let name = match applies {
            Applies::UnlessFinished(_) => format!("{}:{}", ORPHANS.1, subject.name),
            _ => finding.full_name(),
        };
        let (message, hint) = (finding.problem.message.clone(), finding.problem.hint.clone());
        Break { name, table: subject.table.clone(), message, hint, applies: *applies }
    }
}

/// `backward` has the two schemas the other way round, so its `old` is the new one.
impl Comparison<'_> {
    /// What old sidecars would misread, where no restraint helps.
    fn unbearable(&mut self, backward: &Self) {
        for found in backward.found.iter().filter(|found| found.applies == Always && !found.is_bearable) {
            let Some(is) = found.subject.entity.map(|id| &self.new.schema[id]) else { continue };
            let was = backward.successors[is.id.0];
            if self.is_refused(was) {
                continue;
            }
            self.subject = Subject { entity: was, ..found.subject.clone() };
            let (at, cause) = (At::New(Site::message(&is.descriptor)), &found.finding.problem.message);
            match (self.relation, was) {
                (Relation::Neighbours, None) => self.report(EXPOSES, at, cause.clone(), &found.finding.problem.hint),
                _ => {
                    let message = format!("the old schema would misread what this one stores; to it, {cause}");
                    self.report(NEEDS_A_STEP, at, message, STEP_BETWEEN)
                }
            };
        }
    }

    fn held_back(&mut self, backward: &Self) {
        let schema = self.new.schema;
        for (id, restraint) in &backward.restraints {
            if self.is_refused(backward.successors[id.0]) {
                continue;
            }
            let (entity, effect) = (&schema[*id], restraint.describe(schema, *id));
            self.subject = Subject { entity: None, ..self.new.about(entity) };
            let at = At::New(Site::message(&entity.descriptor));
            self.report(HELD_BACK, at, format!("while an old sidecar is live, {effect}"), "`leadkey status` shows it");
            for method in self.new_methods[id.0].clone() {
                let is_stopped = method.operation.steps().iter().any(|step| restraint.stops(entity, step, false));
                if is_stopped && self.kept.contains(method.name.as_str()) {
                    let hint = format!("first roll out the change to `{}`, and then change the method", entity.name);
                    self.stopped(method, At::New(Site::method(method)), &format!("during the rollout {effect}"), &hint);
                }
            }
        }
    }

    /// The old schema's methods that rely on something which the new one does not keep up.
    fn undone(&mut self, backward: &Self) {
        for (structure, _) in backward.upkeep.iter().filter(|(_, upkeep)| *upkeep == Upkeep::Undone) {
            let entity = &self.old.schema[structure.entity()];
            let cause = format!("this schema's writes do not keep up `{}`", structure.name(self.old.schema));
            self.subject = self.old.about(entity);
            if self.is_refused(Some(entity.id)) {
                continue;
            }
            let is_neighbour = self.relation == Relation::Neighbours;
            if is_neighbour && !matches!(structure, Structure::Index(..) | Structure::Move(..)) {
                self.report(
                    NEEDS_A_STEP,
                    At::Old(Site::message(&entity.descriptor)),
                    cause,
                    "declare it in both schemas",
                );
                continue;
            }
            for method in self.old_methods[entity.id.0].clone() {
                let has_callers = is_neighbour || backward.kept.contains(method.name.as_str());
                if has_callers && matches!(structure, Structure::Index(..)) && structure.is_needed_by(&method.operation)
                {
                    let hint = "keep the old key, or give it as `formerly`, until no live sidecar reads by it";
                    self.stopped(method, At::Old(Site::method(method)), &cause, hint);
                }
            }
        }
    }

    fn scans(&mut self) {
        for (structure, upkeep) in self.upkeep.clone() {
            if !matches!(structure, Structure::Move(..)) || matches!(upkeep, Upkeep::Same(_)) {
                continue;
            }
            self.subject = Subject { entity: None, ..self.new.about(&self.new.schema[structure.entity()]) };
            for method in self.new_methods[structure.entity().0].clone() {
                if self.kept.contains(method.name.as_str()) && structure.is_needed_by(&method.operation) {
                    let hint = "stop its callers until `leadkey backfill` has finished, and accept this";
                    let at = At::New(Site::method(method));
                    self.stopped(method, at, "a scan can miss an item that is moved", hint).applies =
                        Applies::UnlessRollback;
                }
            }
        }
    }

    /// Whether the change to an old entity has an error already. One name is enough to accept it by.
    fn is_refused(&self, was: Option<EntityId>) -> bool {
        let stops = |found: &Found| matches!(found.applies, Always | Applies::UnlessRollback);
        was.is_some() && self.found.iter().any(|found| found.subject.entity == was && stops(found))
    }

    fn stopped(&mut self, method: &Method, at: At, cause: &str, hint: &str) -> &mut Found {
        self.subject.name = method.descriptor.name().into();
        let message = format!("`{}` has callers, and would be pending, since {cause}", self.subject.name);
        self.report(NEEDS_A_STEP, at, message, hint)
    }
}

const STEP_BETWEEN: &str = "give the earlier form as `formerly`; or first roll out a schema that reads the new form and \
    writes the old one, such as `large` with its `max_size` alone; or stop the old sidecars first";
