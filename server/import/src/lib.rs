//! Drafts a schema from a table's definition and some of its items.
//!
//! Items are sorted into groups, each group's keys are explained by its attributes, and the result is compiled and
//! audited on every item. A draft that cannot read them is made again from coarser groups.

mod blanks;
mod columns;
mod conventions;
mod doubts;
mod encodings;
mod entity;
mod groups;
mod keys;
mod markers;
mod methods;
mod names;
mod print;
mod proof;
mod roles;
mod segments;
mod shapes;
mod shards;
mod signature;
mod sparse;
mod syntax;
mod tenants;
mod times;
pub mod workbench;
mod writes;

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
    /// How many of a model's items were not in DynamoDB JSON throughout.
    pub mended: usize,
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
    /// False where its writes are commented out.
    pub writes: bool,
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
    // Group items without regard to a tenant, so that a user can name a first draft's field as the tenant.
    let without_tenant = if matches!(tenancy, Tenancy::In(_)) { &Tenancy::Undecided } else { tenancy };
    let mut grains = Vec::new();
    for sample in samples {
        let try_grain = |grain| assemble(&[(sample, grain)], without_tenant, &package).map(|draft| (grain, draft));
        let finer = Grain::FINER.into_iter().find_map(|grain| try_grain(grain).ok());
        let (grain, draft) = finer.map_or_else(|| try_grain(Grain::Whole), Ok)?;
        if samples.len() == 1 && tenancy == without_tenant {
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
        if sample.mended > 0 {
            table.decisions.push(format!(
                "{} of the model's items hold plain JSON, or a type inside the same type, where DynamoDB JSON belongs. They are read as what they seem to mean: check the types of their maps and lists.",
                sample.mended
            ));
        }
        let groups = groups::of(sample, *grain, &mut table.decisions).ok_or("the items are of too many kinds")?;
        table.entities = entity::all(sample, groups, *grain, tenancy, &mut types);
        tables.push(table);
    }
    let entities = || tables.iter().flat_map(|table| &table.entities);
    if let Tenancy::In(wanted) = tenancy
        && let Some(name) = wanted.iter().find(|name| !entities().any(|entity| entity.is_owned_by(name)))
    {
        let fields = leadkey_lint::listed(tenants::possible(entities(), |_| true));
        return Err(format!(
            "no entity can have {} as its tenant; it must be text or an integer, in an attribute or the partition key. There are: {fields}",
            shown(name)
        ));
    }
    let compiled = |tables: &[Table<'_>]| {
        let (text, decisions) = print::file(tables, tenancy, package, &mut types.clone());
        let schema = Schema::from_sources(&[("draft.proto", &text)])
            .map_err(|problems| format!("no sound schema was found for these items: {problems}"))?;
        Ok::<_, String>((schema, text, decisions))
    };
    let (schema, ..) = compiled(&tables)?;
    let mut summaries = Vec::new();
    for table in &mut tables {
        for entity in &mut table.entities {
            entity.prove(&schema, &table.sample.definition)?;
            let (name, items, writes) = (entity.name.clone(), entity.rows.len(), entity.hazards.is_empty());
            summaries.push(Summary { name, table: table.name.clone(), items, writes });
        }
    }
    let (_, text, decisions) = compiled(&tables)?;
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
