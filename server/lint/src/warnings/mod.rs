//! Designs that load and work, and then go wrong at scale or lose items from a list.

mod allow;
mod indexes;
mod methods;
mod partitions;
mod sparse;

use leadkey_schema::{Entity, Method, Schema, Step};

use crate::site::{Files, Site};
use crate::{Finding, Level};

const COARSE_PARTITION_KEY: &str = "coarse-partition-key";
const FILTER_NEEDS_INDEX: &str = "filter-needs-index";
const UNUSED_INDEX: &str = "unused-index";
const WIDE_PROJECTION: &str = "wide-projection";
const ACCIDENTALLY_SPARSE: &str = "accidentally-sparse";
const UNBOUNDED_COLLECTION: &str = "unbounded-collection";
const SINGLE_WRITE_TRANSACTION: &str = "single-write-transaction";
const UNRESUMABLE_WATCH: &str = "unresumable-watch";

/// Every warning that a comment can allow.
const NAMES: [&str; 8] = [
    COARSE_PARTITION_KEY,
    FILTER_NEEDS_INDEX,
    UNUSED_INDEX,
    WIDE_PROJECTION,
    ACCIDENTALLY_SPARSE,
    UNBOUNDED_COLLECTION,
    SINGLE_WRITE_TRANSACTION,
    UNRESUMABLE_WATCH,
];

/// The warnings that no comment allows, in order of position.
pub fn find(schema: &Schema) -> Vec<Finding> {
    let mut review = Review { schema, methods: leadkey_catalog::methods_by_entity(schema), warnings: Vec::new() };
    for entity in &schema.entities {
        review.coarse_partitions(entity);
        review.unbounded_collection(entity);
        review.accidentally_sparse(entity);
    }
    (0..schema.tables.len()).for_each(|table| review.indexes(table));
    for method in &schema.methods {
        review.filter(method);
        review.transaction(method);
        review.watch(method);
    }

    let files = Files::new(schema);
    let mut allowed = allow::Allowed::new(&files);
    let mut findings = Vec::new();
    for Warning { name, site, message, hint } in review.warnings {
        let problem = files.problem(&site, message, hint);
        if !allowed.covers(name, &problem.file, [problem.line].into_iter().chain(files.first_line(&site))) {
            findings.push(Finding::new(Level::Warning, name, problem));
        }
    }
    findings.extend(allowed.needless());
    findings.sort();
    findings.dedup();
    findings
}

struct Review<'a> {
    schema: &'a Schema,
    /// For each entity, the methods that read or write it.
    methods: Vec<Vec<&'a Method>>,
    warnings: Vec<Warning>,
}

struct Warning {
    name: &'static str,
    site: Site,
    message: String,
    hint: String,
}

impl<'a> Review<'a> {
    fn warn(&mut self, name: &'static str, site: Site, message: String, hint: impl Into<String>) {
        self.warnings.push(Warning { name, site, message, hint: hint.into() });
    }

    /// The steps that write the entity.
    fn writers(&self, entity: &Entity) -> Vec<(&'a Method, &'a Step)> {
        let steps = |method: &&'a Method| {
            let method = *method;
            method
                .operation
                .steps()
                .iter()
                .filter(|step| step.entity == entity.id && step.verb.writes())
                .map(move |step| (method, step))
        };
        self.methods[entity.id.0].iter().flat_map(steps).collect()
    }
}
