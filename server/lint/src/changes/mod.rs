//! What deploying one schema in place of another does to the items that are stored, and to the callers that exist.

mod calls;
mod entities;
mod fields;
mod keys;
mod methods;
mod steps;
mod stored;
mod tables;
mod terms;
mod wire;

use std::collections::{HashMap, HashSet};

use leadkey_catalog::TableNames;
use leadkey_schema::types::{Field, Role, ScopeSet};
use leadkey_schema::{Entity, EntityId, Method, Schema};
use leadkey_store::Text;

use crate::site::{Files, Site};
use crate::{Finding, Level};

/// A schema, and the names under which its tables are deployed.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub schema: &'a Schema,
    pub names: &'a TableNames,
}

/// Errors first, then the steps in the order to take them.
pub fn compare(old: Version<'_>, new: Version<'_>) -> Vec<Finding> {
    let mut comparison = Comparison {
        successors: successors(old, new),
        old_methods: leadkey_catalog::methods_by_entity(old.schema),
        new_methods: leadkey_catalog::methods_by_entity(new.schema),
        kept: old.schema.methods.iter().map(|method| method.name.as_str()).collect(),
        old_files: Files::new(old.schema),
        new_files: Files::new(new.schema),
        messages: HashMap::new(),
        findings: Vec::new(),
        old,
        new,
    };
    comparison.tables();
    comparison.entities();
    comparison.methods();
    let mut findings = comparison.findings;
    findings
        .sort_by(|a, b| (a.level, a.name == BACKFILL.1).cmp(&(b.level, b.name == BACKFILL.1)).then_with(|| a.cmp(b)));
    findings.dedup();
    findings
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
/// A method that exists gives wrong answers until an index is repaired.
const STALE_INDEX: Kind = (Level::Error, "stale-index");
/// DynamoDB cannot make the change to a table that exists.
const FIXED: Kind = (Level::Error, "fixed-at-creation");
const APPLY: Kind = (Level::Step, "table-apply");
const BACKFILL: Kind = (Level::Step, "backfill");
const BEHAVIOUR: Kind = (Level::Note, "behaviour");

/// What is gone has a place only in the old files.
enum At {
    Old(Site),
    New(Site),
}

struct Comparison<'a> {
    old: Version<'a>,
    new: Version<'a>,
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
    findings: Vec<Finding>,
}

impl Comparison<'_> {
    fn report(&mut self, (level, name): Kind, at: At, message: String, hint: impl Into<String>) {
        let problem = match at {
            At::Old(site) => self.old_files.problem(&site, message, hint.into()),
            At::New(site) => self.new_files.problem(&site, message, hint.into()),
        };
        self.findings.push(Finding { level, name, problem });
    }
}

impl Version<'_> {
    fn deployed(&self, table: usize) -> Text {
        self.names.pattern(&self.schema.tables[table].definition.name)
    }

    fn scopes(&self, set: ScopeSet) -> impl Iterator<Item = &Text> {
        set.names(&self.schema.field_scopes)
    }
}

/// No item or call holds a message's name, so an entity that has lost its name is looked for by its key.
fn successors(old: Version<'_>, new: Version<'_>) -> Vec<Option<EntityId>> {
    let by_name = HashMap::<_, _>::from_iter(new.schema.entities.iter().map(|it| (it.descriptor.full_name(), it.id)));
    let named = Vec::from_iter(old.schema.entities.iter().map(|it| by_name.get(it.descriptor.full_name()).copied()));
    let taken = HashSet::<EntityId>::from_iter(named.iter().flatten().copied());
    let mut free = Vec::from_iter(new.schema.entities.iter().filter(|entity| !taken.contains(&entity.id)));
    let mut renamed = |was: &Entity| {
        let is_in_place = |is: &&Entity| {
            old.deployed(was.table) == new.deployed(is.table) && keys::literals(was) == keys::literals(is)
        };
        let at = free.iter().position(|is| is_in_place(is) && is.marker == was.marker);
        let at =
            at.or_else(|| free.iter().position(|is| is.name == was.name)).or_else(|| free.iter().position(is_in_place));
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
