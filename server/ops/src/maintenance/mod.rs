//! Comparing stored items with what the gateway would have written, and repairing them.

mod audit;
mod backfill;
mod compare;
mod examine;
mod finding;
mod identity;
mod ids;
mod kinds;
mod markers;
mod mover;
mod proof;

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use leadkey_catalog::TableNames;
use leadkey_schema::{EntityId, Schema};
use leadkey_store::Text;
use leadkey_store::clock::now;
use serde::{Deserialize, Serialize};

pub use self::audit::audit_sample;
use self::examine::Examiner;
pub use self::finding::{Finding, Located, Problem};
pub use self::ids::id_format;
use self::kinds::Counter;
pub use self::kinds::{Kind, Severity};
use crate::job::{Round, Sweep};
use crate::{Error, Job, Result};

/// Takes findings as they come, so that none is kept.
pub type Report<'a> = &'a mut dyn FnMut(&[Finding]) -> std::io::Result<()>;

/// The tables to audit or backfill.
pub struct Maintenance<'a> {
    pub schema: &'a Schema,
    pub names: &'a TableNames,
    /// Whose, where each tenant has its own.
    pub tenant: Option<&'a str>,
    /// Each one's place among the schema's tables, and its deployed name.
    pub tables: Vec<(usize, Text)>,
    /// With any, the items of others are passed over.
    pub entities: Vec<EntityId>,
    pub segments: NonZeroU32,
    pub replaces_foreign_keys: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub items: u64,
    /// Expired or soft-deleted. No read shows these, so they are not examined.
    pub dead: u64,
    /// Passed over, where only some entities were named: the items of the others, and those of none.
    pub others: u64,
    pub undeclared: u64,
    pub entities: BTreeMap<Text, u64>,
    /// The faults of items. Differences are only among the kinds.
    pub findings: BTreeMap<Problem, u64>,
    pub kinds: Vec<Kind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repaired: Option<Repaired>,
}

/// A tally that is under way.
#[derive(Default, Serialize, Deserialize)]
struct Counts {
    tally: Tally,
    kinds: Counter,
}

impl Counts {
    fn add(&mut self, findings: &[Finding]) {
        for finding in findings {
            self.kinds.add(finding);
            if !finding.problem.is_difference() {
                *self.tally.findings.entry(finding.problem).or_default() += 1;
            }
        }
    }

    fn finish(self, items: u64, is_confined: bool) -> Tally {
        Tally { items, kinds: self.kinds.finish(&self.tally.entities, is_confined), ..self.tally }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Repaired {
    /// Items whose index keys were written.
    pub index_keys: u64,
    pub unique_markers: u64,
    /// Items that were given their present key, and their fields' present forms with it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub moved: u64,
    /// Items that kept their key, and whose fields were converted.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub converted: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Maintenance<'_> {
    /// `visit` gives a round's findings, which are reported before the round counts as done.
    async fn sweep(
        &self,
        job: &Job<'_>,
        doing: &str,
        report: Report<'_>,
        visit: impl AsyncFn(&Examiner<'_>, &Round, &mut Counts) -> Result<Vec<Finding>>,
    ) -> Result<Tally> {
        let tables = self.tables.iter().map(|(_, name)| name.clone()).collect();
        let (mut sweep, mut counts) =
            job.resume()?.unwrap_or_else(|| (Sweep::new(tables, self.segments), Counts::default()));
        while let Some(round) = sweep.next(job, doing).await? {
            let findings = visit(&Examiner::new(self, &self.tables[round.table], now()), &round, &mut counts).await?;
            counts.add(&findings);
            report(&findings).map_err(Error::unwritable("the findings".as_ref()))?;
            job.save_if_due(&(&sweep, &counts))?;
        }
        Ok(counts.finish(sweep.scanned, !self.entities.is_empty()))
    }
}
