//! What deploying one schema in place of another does to the items that are stored, and to the callers that exist.
//!
//! A [`Comparison`] asks one question: can the `new` schema live with what the `old` one stores? A rollout has both
//! running at once, so [`compare`] asks it in each direction.

mod calls;
mod claims;
mod entities;
mod fields;
mod forms;
mod keys;
mod methods;
mod rollout;
mod steps;
mod stored;
mod structure;
mod tables;
mod terms;
mod wire;

use std::collections::{HashMap, HashSet};

use leadkey_catalog::TableNames;
use leadkey_schema::types::{Field, Role, ScopeSet};
use leadkey_schema::{Entity, EntityId, Method, Restraint, Schema};
use leadkey_store::Text;

pub use self::rollout::{Applies, Break, Change, compare};
pub use self::structure::{KEY_MOVE, Structure, Upkeep};
use crate::site::{Files, Site};
use crate::{Finding, Level};

/// A schema, and the names under which its tables are deployed.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub schema: &'a Schema,
    pub names: &'a TableNames,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// One takes the other's place.
    Versions,
    /// They share a table for good, and each may leave out the other's entities.
    Neighbours,
}

/// Whether `leadkey backfill` has something to do for it.
pub fn needs_backfill(finding: &Finding) -> bool {
    [BACKFILL, STALE_INDEX].contains(&(finding.level, finding.name))
}

type Kind = (Level, &'static str);

/// Stored items or values can no longer be found or read.
const ORPHANS: Kind = (Level::Error, "orphans-items");
/// Items or values show to callers from whom they were kept.
const EXPOSES: Kind = (Level::Error, "exposes-items");
/// A call that works today fails, or means something else.
const BREAKS: Kind = (Level::Error, "breaks-callers");
/// A method that exists is pending until an index is repaired.
const STALE_INDEX: Kind = (Level::Error, "stale-index");
/// The two schemas cannot serve side by side.
const NEEDS_A_STEP: Kind = (Level::Error, "needs-a-step");
/// DynamoDB cannot make the change to a table that exists.
const FIXED: Kind = (Level::Error, "fixed-at-creation");
const APPLY: Kind = (Level::Step, "table-apply");
const BACKFILL: Kind = (Level::Step, "backfill");
const BEHAVIOUR: Kind = (Level::Note, "behaviour");
const HELD_BACK: Kind = (Level::Note, "held-back");

/// What is gone has a place only in the old files.
enum At {
    Old(Site),
    New(Site),
}

/// What the findings of the moment are about.
#[derive(Clone, Default)]
struct Subject {
    name: String,
    /// The deployed table, where it is about one.
    table: Option<Text>,
    /// Of the old schema.
    entity: Option<EntityId>,
}

struct Found {
    finding: Finding,
    subject: Subject,
    applies: Applies,
    /// Whether the two schemas can still serve side by side, if need be with a restraint on the old one.
    is_bearable: bool,
}

struct Comparison<'a> {
    old: Version<'a>,
    new: Version<'a>,
    relation: Relation,
    /// For each old entity, what it has become.
    successors: Vec<Option<EntityId>>,
    old_methods: Vec<Vec<&'a Method>>,
    new_methods: Vec<Vec<&'a Method>>,
    /// The methods that have callers already.
    kept: HashSet<&'a str>,
    old_files: Files<'a>,
    new_files: Files<'a>,
    /// Whether each pair of messages that has been compared is alike on the wire.
    messages: HashMap<(String, String), bool>,
    subject: Subject,
    found: Vec<Found>,
    /// What the old schema must hold back for the new one's sake.
    restraints: Vec<(EntityId, Restraint)>,
    /// What the old schema does for each structure of the new one.
    upkeep: Vec<(Structure, Upkeep)>,
}

impl<'a> Comparison<'a> {
    fn of_items(old: Version<'a>, new: Version<'a>, relation: Relation) -> Self {
        let mut comparison = Self {
            successors: successors(old, new, relation),
            old_methods: leadkey_catalog::methods_by_entity(old.schema),
            new_methods: leadkey_catalog::methods_by_entity(new.schema),
            kept: old.schema.methods.iter().map(|method| method.name.as_str()).collect(),
            old_files: Files::new(old.schema),
            new_files: Files::new(new.schema),
            messages: HashMap::new(),
            subject: Subject::default(),
            found: Vec::new(),
            restraints: Vec::new(),
            upkeep: Vec::new(),
            old,
            new,
            relation,
        };
        comparison.entities();
        comparison
    }

    fn report(&mut self, kind: Kind, at: At, message: String, hint: impl Into<String>) -> &mut Found {
        let problem = match at {
            At::Old(site) => self.old_files.problem(&site, message, hint.into()),
            At::New(site) => self.new_files.problem(&site, message, hint.into()),
        };
        let applies = match kind {
            ORPHANS | EXPOSES => Applies::Always,
            STALE_INDEX => Applies::UnlessRollback,
            NEEDS_A_STEP => Applies::WhileLive,
            _ => Applies::Never,
        };
        let finding = Finding { subject: Some(self.subject.name.clone()), ..Finding::new(kind.0, kind.1, problem) };
        self.found.push_mut(Found { finding, subject: self.subject.clone(), applies, is_bearable: false })
    }

    /// Makes the findings of `report` bearable, by a restraint on the old entity that is being compared.
    fn restrained_by(&mut self, restraint: Restraint, report: impl FnOnce(&mut Self)) {
        let from = self.found.len();
        report(self);
        self.found[from..].iter_mut().for_each(|found| found.is_bearable = true);
        let restraint = self.subject.entity.map(|entity| (entity, restraint));
        self.restraints.extend(restraint.filter(|restraint| !self.restraints.contains(restraint)));
    }

    fn old_writes(&self, entity: &Entity) -> bool {
        let mut steps = self.old_methods[entity.id.0].iter().flat_map(|method| method.operation.steps());
        steps.any(|step| step.entity == entity.id && step.verb.writes())
    }
}

impl Version<'_> {
    fn deployed(&self, table: usize) -> Text {
        self.names.pattern(&self.schema.tables[table].definition.name)
    }

    fn about(&self, entity: &Entity) -> Subject {
        Subject { name: entity.name.to_string(), table: Some(self.deployed(entity.table)), entity: Some(entity.id) }
    }

    fn scopes(&self, set: ScopeSet) -> impl Iterator<Item = &Text> {
        set.names(&self.schema.field_scopes)
    }
}

/// No item or call holds a message's name, so an entity that has lost its name is looked for by its key.
fn successors(old: Version<'_>, new: Version<'_>, relation: Relation) -> Vec<Option<EntityId>> {
    let by_name = HashMap::<_, _>::from_iter(new.schema.entities.iter().map(|it| (it.descriptor.full_name(), it.id)));
    let named = Vec::from_iter(old.schema.entities.iter().map(|it| by_name.get(it.descriptor.full_name()).copied()));
    // Neighbours may each keep the same message in a table of their own.
    let is_together = |was: &Entity, is: &EntityId| {
        relation == Relation::Versions || old.deployed(was.table) == new.deployed(new.schema[*is].table)
    };
    let named =
        Vec::from_iter(old.schema.entities.iter().zip(named).map(|(was, is)| is.filter(|is| is_together(was, is))));
    let taken = HashSet::<EntityId>::from_iter(named.iter().flatten().copied());
    let mut free = Vec::from_iter(new.schema.entities.iter().filter(|entity| !taken.contains(&entity.id)));
    let mut renamed = |was: &Entity| {
        let is_in_place = |is: &&Entity| {
            old.deployed(was.table) == new.deployed(is.table) && keys::literals(was) == keys::literals(is)
        };
        let at = match relation {
            Relation::Versions => (free.iter().position(|is| is_in_place(is) && is.marker == was.marker))
                .or_else(|| free.iter().position(|is| is.name == was.name))
                .or_else(|| free.iter().position(is_in_place)),
            Relation::Neighbours => free.iter().position(|is| is_in_place(is) && is.name == was.name),
        };
        Some(free.remove(at?).id)
    };
    old.schema.entities.iter().zip(named).map(|(was, named)| named.or_else(|| renamed(was))).collect()
}

/// What an old field has become: the field of its name, or else a newly named one with its number.
fn successor(old: &[Field], new: &[Field], at: usize) -> Option<usize> {
    let was = old.get(at)?;
    let is_renamed = |is: &Field| is.number == was.number && old.iter().all(|other| other.name != is.name);
    let is_tenant = |is: &Field| was.role == Role::Tenant && is.role == Role::Tenant;
    let found = new.iter().position(|is| is.name == was.name).or_else(|| new.iter().position(is_renamed));
    found.or_else(|| new.iter().position(is_tenant))
}

fn backfill(version: Version<'_>, entity: &Entity, flags: &str) -> String {
    format!("`leadkey backfill --table {}{flags}`", version.schema.table_of(entity).name)
}
