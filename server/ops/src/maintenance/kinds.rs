//! Findings counted by entity, attribute and problem, and how much each kind matters.

use std::collections::BTreeMap;
use std::fmt;

use leadkey_store::{ItemKey, Text};
use serde::{Deserialize, Serialize};

use super::{Finding, Located, Problem};

const SAMPLES: usize = 3;
/// Where the names of attributes are data, there is no end to them.
pub const MOST_UNDECLARED: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    /// Harmless unless other code reads the table.
    Warning,
    Note,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Kind {
    pub severity: Severity,
    pub problem: Problem,
    pub entity: Option<Text>,
    pub attribute: Option<Text>,
    pub count: u64,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    #[serde(flatten)]
    pub item: ItemKey,
    pub detail: String,
}

/// Entity, attribute and problem.
type Name = (Option<Text>, Option<Text>, Problem);

#[derive(Default, Serialize, Deserialize)]
struct Count {
    found: u64,
    /// Of those, how many Leadkey's own writes can have left.
    ours: u64,
    /// Items that could have had the problem, and are as a `create` would store them.
    agreeing: u64,
    samples: Vec<Sample>,
}

/// The counts so far. Its size depends on the schema, and not on the table.
#[derive(Default, Serialize, Deserialize)]
pub struct Counter {
    #[serde(with = "as_pairs")]
    counts: BTreeMap<Name, Count>,
    undeclared: usize,
}

impl Counter {
    pub fn add(&mut self, finding: &Finding) {
        let mut name = (finding.entity.clone(), finding.attribute.clone(), finding.problem);
        if finding.problem == Problem::UndeclaredAttribute && !self.counts.contains_key(&name) {
            if self.undeclared < MOST_UNDECLARED {
                self.undeclared += 1;
            } else {
                name.1 = None;
            }
        }
        let count = self.counts.entry(name).or_default();
        count.found += 1;
        count.ours += u64::from(finding.may_be_ours);
        if count.samples.len() < SAMPLES {
            count.samples.push(Sample { item: finding.item.clone(), detail: finding.detail.clone() });
        }
    }

    pub fn add_agreement(&mut self, entity: &Text, attribute: Text, problem: Problem) {
        self.counts.entry((Some(entity.clone()), Some(attribute), problem)).or_default().agreeing += 1;
    }

    /// The gravest first. `entities` has the number of items of each, and `is_confined` says that only some were named.
    pub fn finish(self, entities: &BTreeMap<Text, u64>, is_confined: bool) -> Vec<Kind> {
        let mut kinds = Vec::new();
        for ((entity, attribute, problem), count) in self.counts.into_iter().filter(|(_, count)| count.found > 0) {
            let is_on_every_item =
                attribute.is_some() && entity.as_ref().and_then(|it| entities.get(it)) == Some(&count.found);
            let severity = match problem {
                // Other code meets what a create would store often enough to be known to accept it.
                _ if 10 * count.agreeing >= count.found => Severity::Note,
                _ if count.ours == count.found => Severity::Warning,
                Problem::NoEntity if is_confined => Severity::Warning,
                Problem::UndeclaredAttribute if is_on_every_item => Severity::Warning,
                _ => problem.severity(),
            };
            kinds.push(Kind { severity, problem, entity, attribute, count: count.found, samples: count.samples });
        }
        kinds.sort_by_key(|kind| kind.severity);
        kinds
    }
}

impl Kind {
    /// That of its first item.
    pub fn detail(&self) -> &str {
        self.samples.first().map_or("", |sample| &sample.detail)
    }
}

/// A heading, and then each detail over the samples that have it.
impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.severity.serialize(&mut *out)?;
        write!(out, ": {}: {} {}", self.problem, self.count, self.entity.as_deref().unwrap_or("of no entity"))?;
        match &self.attribute {
            Some(attribute) => write!(out, ", in `{}`", attribute.escape_debug())?,
            None if self.problem == Problem::UndeclaredAttribute => write!(out, ", in still other attributes")?,
            None => {}
        }
        for samples in self.samples.chunk_by(|a, b| a.detail == b.detail) {
            write!(out, "\n  {}", samples[0].detail)?;
            samples.iter().try_for_each(|sample| write!(out, "\n    {}", Located(&sample.item)))?;
        }
        Ok(())
    }
}

/// JSON has only text as a map's keys.
mod as_pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, Count, Name};

    pub fn serialize<S: Serializer>(counts: &BTreeMap<Name, Count>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(counts)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Name, Count>, D::Error> {
        Vec::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}
