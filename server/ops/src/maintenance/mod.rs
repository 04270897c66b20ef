//! Comparing stored items with what the gateway would have written, and repairing them.

mod audit;
mod backfill;
mod examine;
mod finding;
mod markers;

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use leadkey_catalog::TableNames;
use leadkey_schema::Schema;
use leadkey_store::Text;
use serde::{Deserialize, Serialize};

use self::examine::Examiner;
pub use self::finding::{Finding, Located, Problem};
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
    pub segments: NonZeroU32,
    pub replaces_foreign_keys: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub items: u64,
    /// Expired or soft-deleted. No read shows these, so they are not examined.
    pub dead: u64,
    pub entities: BTreeMap<Text, u64>,
    pub findings: BTreeMap<Problem, u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repaired: Option<Repaired>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Repaired {
    /// Items whose index keys were written.
    pub index_keys: u64,
    pub unique_markers: u64,
}

impl Maintenance<'_> {
    /// `visit` gives a round's findings, which are reported before the round counts as done.
    async fn sweep(
        &self,
        job: &Job<'_>,
        doing: &str,
        report: Report<'_>,
        visit: impl AsyncFn(&Examiner<'_>, &Round, &mut Tally) -> Result<Vec<Finding>>,
    ) -> Result<Tally> {
        let tables = self.tables.iter().map(|(_, name)| name.clone()).collect();
        let (mut sweep, mut tally) =
            job.resume()?.unwrap_or_else(|| (Sweep::new(tables, self.segments), Tally::default()));
        while let Some(round) = sweep.next(job, doing).await? {
            let findings = visit(&Examiner::new(self, &self.tables[round.table]), &round, &mut tally).await?;
            findings.iter().for_each(|finding| *tally.findings.entry(finding.problem).or_default() += 1);
            report(&findings).map_err(Error::unwritable("the findings".as_ref()))?;
            job.save_if_due(&(&sweep, &tally))?;
        }
        Ok(Tally { items: sweep.scanned, ..tally })
    }
}
