//! Giving items their present forms, and the index keys and unique markers that they lack, on condition that nothing
//! they depend on has changed.

use std::borrow::Cow;
use std::collections::HashMap;

use leadkey_planner::stored::Claim;
use leadkey_store::{Change, Error as StoreError, Item, Write, capacity};

use super::mover::{self, Mover};
use super::{Examiner, Finding, Maintenance, Problem, Report, Tally, markers};
use crate::job::{Round, each_at_once};
use crate::{Error, Job, Result};

/// Each attempt starts from the item that beat the one before.
const ATTEMPTS: usize = 8;

enum Outcome {
    Repaired,
    /// Another writer has put it right, or removed it.
    Needless,
    Left(Finding),
}

impl Maintenance<'_> {
    /// Reports only the items that it could not finish.
    pub async fn backfill(&self, job: &Job<'_>, report: Report<'_>) -> Result<Tally> {
        self.sweep(job, "backfilling", report, async |examiner, round, counts| {
            let tally = &mut counts.tally;
            let (mut left, mut repairs, mut claims) = (Vec::new(), Vec::new(), Vec::new());
            let mut doubts = HashMap::new();
            let items = bring_all(job, examiner, round, tally, &mut left).await?;
            for item in items.iter().map(|item| &**item) {
                let examined = examiner.examine(item, tally);
                left.extend(examined.findings.into_iter().filter(|finding| finding.problem.blocks_repair()));
                repairs.extend(examined.repair.map(|write| (item, write)));
                claims.extend(examined.claims);
                doubts.extend(examined.doubt.map(|doubt| (doubt.item.clone(), doubt)));
            }
            let repair = async {
                let repairs = repairs.into_iter().map(|(item, write)| repair_keys(job, examiner, item, write));
                let of_keys = each_at_once(repairs).await?;
                let unmarked = markers::unmarked(job, claims).await?.into_iter();
                let (doubtful, unmarked): (Vec<_>, Vec<_>) =
                    unmarked.partition(|(claim, _)| doubts.contains_key(&claim.item));
                left.extend(doubtful.iter().filter_map(|(claim, _)| doubts.remove(&claim.item)));
                let unmarked = unmarked.into_iter();
                Ok((of_keys, each_at_once(unmarked.map(|(claim, marker)| mark(job, examiner, claim, marker))).await?))
            };
            let (of_keys, of_markers) =
                repair.await.map_err(Error::store(format_args!("backfill `{}`", examiner.deployed)))?;
            let repaired = tally.repaired.get_or_insert_default();
            for (outcomes, count) in [(of_keys, &mut repaired.index_keys), (of_markers, &mut repaired.unique_markers)] {
                for outcome in outcomes {
                    match outcome {
                        Outcome::Repaired => *count += 1,
                        Outcome::Needless => {}
                        Outcome::Left(finding) => left.push(finding),
                    }
                }
            }
            Ok(left)
        })
        .await
    }
}

/// The round's items in their present forms, but for those that are gone or `left`.
async fn bring_all<'r>(
    job: &Job<'_>,
    examiner: &Examiner<'_>,
    round: &'r Round,
    tally: &mut Tally,
    left: &mut Vec<Finding>,
) -> Result<Vec<Cow<'r, Item>>> {
    if examiner.schema().entities.iter().all(|entity| entity.former_parts().next().is_none()) {
        return Ok(round.items().map(Cow::Borrowed).collect());
    }
    let (mover, repaired, mut items) = (Mover::new(job, examiner), tally.repaired.get_or_insert_default(), Vec::new());
    for (outcome, item) in each_at_once(round.items().map(|item| mover.bring(item))).await? {
        match outcome {
            mover::Outcome::Needless => {}
            mover::Outcome::Moved => repaired.moved += 1,
            mover::Outcome::Converted => repaired.converted += 1,
            mover::Outcome::Left(finding) => {
                left.push(finding);
                continue;
            }
        }
        items.extend(item);
    }
    Ok(items)
}

async fn repair_keys(
    job: &Job<'_>,
    examiner: &Examiner<'_>,
    item: &Item,
    mut write: Write,
) -> leadkey_store::Result<Outcome> {
    let mut item = Cow::Borrowed(item);
    let mut why = "other writers keep changing it; run the backfill again".to_owned();
    for _ in 0..ATTEMPTS {
        let Change::Update(actions) = &write.change else { break };
        let after = leadkey_store::apply(actions, &item).ok();
        let units = capacity::of_write(examiner.table, Some(&item), after.as_ref(), false).write_units();
        item = match job.write(write, units).await {
            Ok(()) => return Ok(Outcome::Repaired),
            Err(StoreError::ConditionFailed(mut failed)) => match failed.pop() {
                Some((_, Some(changed))) => Cow::Owned(changed),
                _ => return Ok(Outcome::Needless),
            },
            // For example, the new keys would make the item too large.
            Err(StoreError::Invalid(refusal)) => {
                why = refusal;
                break;
            }
            Err(error) => return Err(error),
        };
        let examined = examiner.examine(&item, &mut Tally::default());
        let blocker = examined.findings.into_iter().find(|finding| finding.problem.blocks_repair());
        let Some(again) = examined.repair else { return Ok(blocker.map_or(Outcome::Needless, Outcome::Left)) };
        write = again;
    }
    let detail = format!("its index keys were not written: {why}");
    Ok(Outcome::Left(Finding::new(Problem::Unrepairable, examiner.key_of(&item), None, detail)))
}

/// A free value takes no transaction. Should its item give it up meanwhile, the marker is one that has outlived its
/// owner's value, and the next item to want it takes it over.
async fn mark(
    job: &Job<'_>,
    examiner: &Examiner<'_>,
    claim: Claim<'_>,
    mut marker: Option<Item>,
) -> leadkey_store::Result<Outcome> {
    for _ in 0..ATTEMPTS {
        let put = claim.put_over(marker.as_ref());
        let written = match claim.holder(marker.as_ref()) {
            None => job.write(put, 1.0).await,
            Some(holder) if holder == claim.item => return Ok(Outcome::Needless),
            Some(holder) => {
                let item = job.get(&holder).await?;
                if examiner.holds(&claim, item.as_ref()) {
                    let is_duplicate = examiner.holds(&claim, job.get(&claim.item).await?.as_ref());
                    return Ok(if is_duplicate {
                        Outcome::Left(markers::duplicate(&claim, &holder))
                    } else {
                        Outcome::Needless
                    });
                }
                job.transact([put, claim.while_released(holder, item.as_ref())].into()).await
            }
        };
        match written {
            Err(StoreError::ConditionFailed(_)) => marker = job.get(&claim.marker).await?,
            written => return written.map(|()| Outcome::Repaired),
        }
    }
    let detail = format_args!("was not marked: other writers keep taking it; run the backfill again");
    Ok(Outcome::Left(markers::finding(&claim, Problem::Unrepairable, detail)))
}
