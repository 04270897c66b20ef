//! Drafts a schema from a table's definition and some of its items.
//!
//! Items are sorted into groups, each group's keys are explained by its attributes, and the result is compiled and
//! made to read every item. A draft that cannot is made again from coarser groups.

mod columns;
mod entity;
mod groups;
mod keys;
mod methods;
mod names;
mod print;
mod shapes;
pub mod workbench;

use leadkey_schema::types::ScopeSet;
use leadkey_schema::{RECEIPTS_TABLE, Schema, is_resource_name};
use leadkey_store::{Item, Kind, TableDefinition, Text};
use serde::Serialize;

use self::entity::Entity;
use self::groups::Grain;
use self::names::{Names, shown};

/// What is known of one table.
pub struct Sample {
    pub definition: TableDefinition,
    pub items: Vec<Item>,
    /// Attributes that a model declares, whether or not an item has them.
    pub attributes: Vec<(Text, Kind)>,
    pub facets: Vec<Facet>,
}

/// A kind of item that a model names.
pub struct Facet {
    pub name: String,
    /// What it calls the partition key and the sort key.
    pub aliases: [String; 2],
    pub attributes: Vec<Text>,
    /// Among the sample's items.
    pub items: Vec<usize>,
}

#[derive(Clone, PartialEq)]
pub enum Tenancy {
    /// Only an administrator's token reads anything.
    Undecided,
    Shared,
    /// The attributes, or the draft's fields, that hold the tenant.
    In(Vec<String>),
}

#[derive(Serialize)]
pub struct Draft {
    pub schema: String,
    /// The schema's name for each table.
    pub tables: Vec<String>,
    pub entities: Vec<Summary>,
    /// What a person has to settle. Each is a `DECIDE` comment in the schema too.
    pub decisions: Vec<String>,
}

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub table: String,
    /// How many of the sampled items it was seen to read.
    pub items: usize,
}

/// One table of a draft.
struct Table<'a> {
    name: String,
    sample: &'a Sample,
    entities: Vec<Entity<'a>>,
    decisions: Vec<String>,
}

/// `package` defaults to the first table's name.
pub fn draft(samples: &[Sample], tenancy: &Tenancy, package: Option<&str>) -> Result<Draft, String> {
    let first = samples.first().ok_or("there is no table to import")?;
    let package = match package {
        Some(package) if names::is_package(package) => package.to_owned(),
        Some(package) => return Err(format!("{} is not a package name, such as `shop.v1`", shown(package))),
        None => format!("{}.v1", Names::fields().take(&first.definition.name)),
    };
    // Group items without regard to tenancy, so that a user can name a first draft's field as the tenant.
    let mut grains = Vec::new();
    for sample in samples {
        let try_grain = |grain| assemble(&[(sample, grain)], &Tenancy::Undecided, &package).map(|draft| (grain, draft));
        let finer = Grain::FINER.into_iter().find_map(|grain| try_grain(grain).ok());
        let (grain, draft) = finer.map_or_else(|| try_grain(Grain::Whole), Ok)?;
        if samples.len() == 1 && *tenancy == Tenancy::Undecided {
            return Ok(draft);
        }
        grains.push((sample, grain));
    }
    assemble(&grains, tenancy, &package)
}

fn assemble(samples: &[(&Sample, Grain)], tenancy: &Tenancy, package: &str) -> Result<Draft, String> {
    let (mut types, mut tables) = (Names::types(), Vec::<Table<'_>>::new());
    for (sample, grain) in samples {
        let mut table =
            Table { name: table_name(sample, &tables), sample, entities: Vec::new(), decisions: Vec::new() };
        if table.name != sample.definition.name {
            let (name, deployed) = (&table.name, shown(&sample.definition.name));
            table
                .decisions
                .push(format!("A schema cannot call a table {deployed}. Map `{name}` to it under [tables]."));
        }
        let groups = groups::of(sample, *grain, &mut table.decisions).ok_or("the items are of too many kinds")?;
        table.entities = entity::all(sample, groups, *grain, tenancy, &mut types);
        tables.push(table);
    }
    let entities = || tables.iter().flat_map(|table| &table.entities);
    if let Tenancy::In(wanted) = tenancy
        && let Some(name) = wanted.iter().find(|name| !entities().any(|entity| entity.is_owned_by(name)))
    {
        let fields = leadkey_lint::listed(entity::possible_tenants(entities(), |_| true));
        return Err(format!(
            "no entity can have {} as its tenant; it must be text, in an attribute or the partition key. There are: {fields}",
            shown(name)
        ));
    }
    let (text, decisions) = print::file(&tables, tenancy, package, &mut types);
    let schema = Schema::from_sources(&[("draft.proto", &text)])
        .map_err(|problems| format!("no sound schema was found for these items: {problems}"))?;
    let mut summaries = Vec::new();
    for (table, entity) in tables.iter().flat_map(|table| table.entities.iter().map(move |entity| (table, entity))) {
        reads_all(&schema, entity)?;
        summaries.push(Summary { name: entity.name.clone(), table: table.name.clone(), items: entity.rows.len() });
    }
    Ok(Draft {
        schema: text,
        tables: tables.into_iter().map(|table| table.name).collect(),
        entities: summaries,
        decisions,
    })
}

fn table_name(sample: &Sample, earlier: &[Table<'_>]) -> String {
    let given = &sample.definition.name;
    let is_free = |name: &String| {
        name.len() >= 3
            && is_resource_name(name)
            && name != RECEIPTS_TABLE
            && !name.ends_with("_uniques")
            && earlier.iter().all(|table| table.name != *name)
    };
    let others = (1..).map(|number| format!("{:.200}_{number}", Names::fields().take(given)));
    [given.to_string()].into_iter().chain(others).find(is_free).unwrap_or_default()
}

/// Takes each item through the same steps as a read does.
fn reads_all(schema: &Schema, drafted: &Entity<'_>) -> Result<(), String> {
    let failure = |cause: &dyn std::fmt::Display| {
        format!("no schema was found that reads every item: as `{}`, one {cause}", drafted.name)
    };
    let entity =
        schema.entities.iter().find(|entity| entity.name == drafted.name).ok_or_else(|| failure(&"is lost"))?;
    let mut encoded = Vec::new();
    drafted.rows.iter().try_for_each(|item| {
        let recognized = schema.recognize(entity, item).ok_or_else(|| failure(&"has a key that does not fit"))?;
        let mut record = (*item).clone();
        encoded.clear();
        let read = entity.hydrate(schema, &mut record, &recognized).map(drop);
        read.and_then(|()| schema.messages.encode(entity.message, &record, ScopeSet::ALL, &mut encoded))
            .map_err(|fault| failure(&fault))
    })
}
