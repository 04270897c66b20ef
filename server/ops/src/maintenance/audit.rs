//! Reporting what is wrong, and changing nothing.

use std::num::NonZeroU32;

use leadkey_planner::stored::Claim;
use leadkey_schema::Schema;
use leadkey_store::{Item, Number, TableDefinition};

use super::proof::Proof;
use super::{Counts, Examiner, Finding, Maintenance, Problem, Report, Tally, markers};
use crate::{Error, Job, Result};

impl Maintenance<'_> {
    pub async fn audit(&self, job: &Job<'_>, report: Report<'_>) -> Result<Tally> {
        let (proof, mut indexes) = (Proof::new(self.schema), Vec::new());
        for (_, table) in &self.tables {
            indexes.push(job.indexes(table).await.map_err(Error::store(format_args!("describe table `{table}`")))?);
        }
        self.sweep(job, "auditing", report, async |examiner, round, counts| {
            let (mut findings, mut claims) = (Vec::new(), Vec::new());
            for examined in round.items().map(|item| proof.examine(examiner, &indexes[round.table], item, counts)) {
                findings.extend(examined.findings);
                claims.extend(examined.claims);
            }
            let of_markers = audit_markers(job, examiner, claims).await;
            findings
                .extend(of_markers.map_err(Error::store(format_args!("read the markers of `{}`", examiner.deployed)))?);
            Ok(findings)
        })
        .await
    }
}

/// Audits items that are in memory, expired or not, but for their unique markers. `table` is among the schema's.
pub fn audit_sample(schema: &Schema, table: usize, deployed: &TableDefinition, items: &[&Item]) -> Tally {
    let maintenance = Maintenance {
        schema,
        names: &Default::default(),
        tenant: None,
        tables: vec![(table, deployed.name.clone())],
        entities: Vec::new(),
        segments: NonZeroU32::MIN,
        replaces_foreign_keys: false,
    };
    let examiner = Examiner::new(&maintenance, &maintenance.tables[0], Number::ZERO);
    let (proof, mut counts) = (Proof::new(schema), Counts::default());
    for item in items {
        let findings = proof.examine(&examiner, &deployed.indexes, item, &mut counts).findings;
        counts.add(&findings);
    }
    counts.finish(items.len() as u64, false)
}

/// Items are read again before they are reported: one may have changed its value since the scan, marker and all.
async fn audit_markers(
    job: &Job<'_>,
    examiner: &Examiner<'_>,
    claims: Vec<Claim<'_>>,
) -> leadkey_store::Result<Vec<Finding>> {
    let unmarked = markers::unmarked(job, claims).await?;
    let held = Vec::from_iter(unmarked.iter().map(|(claim, marker)| (claim, claim.holder(marker.as_ref()))));
    let items = job.get_all(held.iter().flat_map(|(claim, holder)| holder.iter().chain([&claim.item]))).await?;
    let findings =
        held.iter().filter(|(claim, _)| examiner.holds(claim, items.get(&claim.item))).map(|(claim, holder)| {
            match holder.as_ref().filter(|holder| examiner.holds(claim, items.get(holder))) {
                Some(holder) => markers::duplicate(claim, holder),
                None => markers::finding(
                    claim,
                    Problem::MissingMarker,
                    format_args!("has no marker, so another item could take it"),
                ),
            }
        });
    Ok(findings.collect())
}
