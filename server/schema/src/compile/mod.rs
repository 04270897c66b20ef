//! From descriptors to a [`Schema`]. Each declaration is checked on its own, so that all problems are found at once.

mod apply;
mod class;
mod counts;
mod coverage;
mod entities;
mod etags;
mod expressions;
mod fields;
mod former_fields;
mod former_keys;
mod inputs;
mod keys;
mod large;
mod lists;
mod masks;
mod messages;
mod methods;
mod omissions;
mod predicates;
mod repeats;
mod responses;
mod rivals;
mod searches;
mod steps;
mod subjects;
mod subscripts;
mod tables;
mod targets;
mod templates;
mod times;
mod values;
mod vectors;
mod versions;
mod watches;

use std::collections::{HashMap, HashSet};

use leadkey_store::{Kind, Text};
use prost_reflect::{FileDescriptor, MessageDescriptor};

pub(crate) use self::omissions::{entities_whose_etags_are_compared, protect as protect_omissions};
pub use self::tables::is_resource_name;
pub(crate) use self::templates::template;
use crate::problem::{Checked, Issue, MAX_PROBLEMS};
use crate::source::{Site, Sources};
use crate::types::MessageId;
use crate::{EntityId, Problem, Problems, Schema};

struct Compiler {
    schema: Schema,
    sources: Sources,
    problems: Vec<Problem>,
    message_ids: HashMap<String, MessageId>,
    /// How many messages are being built, each for a field of the one before.
    message_depth: usize,
    /// By full name. `None` is an entity whose problems are already reported.
    entity_ids: HashMap<String, Option<EntityId>>,
    /// Entities that lack a key or a tenant, for a problem that is already reported. They are kept so that their
    /// methods are checked too, in all that does not depend on what they lack.
    incomplete: HashSet<EntityId>,
    /// The type that an entity has given each key attribute of each table.
    key_kinds: HashMap<(usize, Text), Kind>,
}

pub(crate) fn schema(sources: Sources) -> Result<Schema, Problems> {
    let pool = sources.link()?;
    let files: Vec<FileDescriptor> = pool.files().filter(|file| !file.name().starts_with("google/")).collect();
    let schema = Schema {
        pool,
        source_paths: sources.paths(),
        sources: Sources::default(),
        messages: Default::default(),
        tables: Vec::new(),
        entities: Vec::new(),
        methods: Vec::new(),
        field_scopes: Vec::new(),
    };
    let mut compiler = Compiler {
        schema,
        sources,
        problems: Vec::new(),
        message_ids: HashMap::new(),
        message_depth: 0,
        entity_ids: HashMap::new(),
        incomplete: HashSet::new(),
        key_kinds: HashMap::new(),
    };
    compiler.check_counts(&files);
    if !compiler.problems.is_empty() {
        return Err(compiler.problems.into());
    }
    files.iter().for_each(|file| compiler.add_tables(file));
    compiler.add_entities();
    files.iter().for_each(|file| compiler.add_services(file));
    compiler.check_versions();
    compiler.choose_no_version();
    protect_omissions(&mut compiler.schema);
    compiler.check_kept_fields();
    if compiler.problems.is_empty() {
        files.iter().for_each(|file| compiler.check_layouts(file));
    }
    if compiler.problems.is_empty() {
        Ok(Schema { sources: compiler.sources, ..compiler.schema })
    } else {
        Err(compiler.problems.into())
    }
}

impl Compiler {
    fn report(&mut self, site: &Site, issue: Issue) {
        // An issue with no text follows from one that is already reported.
        if !issue.message.is_empty() && self.problems.len() <= MAX_PROBLEMS {
            self.problems.push(self.sources.locate(site, issue));
        }
    }

    fn checked<T>(&mut self, site: &Site, checked: Checked<T>) -> Option<T> {
        checked.map_err(|issue| self.report(site, issue)).ok()
    }
}

fn already_reported() -> Issue {
    Issue::new("", "")
}

fn site_of(message: &MessageDescriptor) -> Site {
    Site { file: message.parent_file(), path: message.path().to_vec() }
}

/// Refuses with this message and hint unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $message:literal, $hint:literal $(, near $near:expr)? $(,)?) => {
        if !($holds) {
            return Err($crate::problem::Issue::new(format!($message), format!($hint))$(.near($near))?);
        }
    };
}
use ensure;

/// As `ensure!`, but the method's compiler notes the issue and goes on.
macro_rules! demand {
    ($method:expr, $holds:expr, $message:literal, $hint:literal $(, near $near:expr)? $(,)?) => {
        if !($holds) {
            $method.issues.push($crate::problem::Issue::new(format!($message), format!($hint))$(.near($near))?);
        }
    };
}
use demand;
