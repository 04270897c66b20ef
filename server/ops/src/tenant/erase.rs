//! Deleting a tenant's items until a whole pass finds none.

use leadkey_planner::receipt::withhold_response;
use leadkey_store::{Change, Condition, Error as StoreError, ItemKey, Write, capacity};
use serde::{Deserialize, Serialize};

use super::tables::{Holds, Table};
use super::{Census, ErasedHistory, Ownership, Tenant};
use crate::job::{Round, Sweep, each_at_once};
use crate::{Error, Job, Result};

/// The first deletes, the second may meet the last writes that were in flight, and the third verifies.
const PASSES: u32 = 3;

#[derive(Debug, Serialize, Deserialize)]
pub struct Erased {
    /// What was deleted, and what was doubtful in the last pass.
    #[serde(flatten)]
    pub census: Census,
    pub passes: u32,
    /// Whether the last pass read every table from its start, and found nothing of the tenant's.
    pub verified: bool,
    /// Of a verified erasure, on a backend with a change log of its own.
    pub history: Option<ErasedHistory>,
}

impl Tenant<'_> {
    pub async fn erase(&self, job: &Job<'_>) -> Result<Erased> {
        let resumed: Option<(Sweep, Erased)> = job.resume()?;
        // What a resumed pass saw before the interruption may be long out of date. One pass can also miss an item whose
        // key moves meanwhile, but no item moves twice.
        let mut is_clean = resumed.is_none() && !self.tables.iter().any(Table::has_former_keys);
        let (mut sweep, mut erased) = resumed.unwrap_or_else(|| {
            (self.sweep(), Erased { census: Census::new(self), passes: 0, verified: false, history: None })
        });
        for _ in 0..PASSES {
            while let Some(round) =
                sweep.next(job, if erased.passes == 0 { "erasing from" } else { "verifying" }).await?
            {
                is_clean &= !self.delete(job, &round, &mut erased.census).await?;
                is_clean &= !self.withhold_responses(job, &round).await?;
                job.save_if_due(&(&sweep, &erased))?;
            }
            (erased.passes, erased.verified) = (erased.passes + 1, is_clean);
            if erased.verified {
                break;
            }
            (sweep, is_clean) = (self.sweep(), true);
            (erased.census.doubtful, erased.census.doubtful_keys) = (0, Vec::new());
        }
        if erased.verified {
            erased.history = self.erase_history(job).await?;
        }
        // Any item that is left may refer to them.
        if erased.verified && erased.census.doubtful == 0 {
            erased.census.objects = self.objects(job, true).await?;
        }
        Ok(erased)
    }

    /// Gives whether it found any of the tenant's items. One that has changed since it was read stays, for the next
    /// pass to judge.
    async fn delete(&self, job: &Job<'_>, round: &Round, census: &mut Census) -> Result<bool> {
        let table = &self.tables[round.table].definition;
        let theirs =
            Vec::from_iter(round.items().filter_map(|item| Some((item, census.sift(self, round.table, item)?))));
        let deletes = theirs.iter().map(async |(item, stored)| {
            let condition = stored.as_ref().and_then(|stored| Condition::all(stored.while_standing()));
            let target = ItemKey { table: table.name.clone(), key: table.key.of(item) };
            let units = capacity::of_write(table, Some(item), None, false).write_units();
            match job.write(Write { target, change: Change::Delete, condition }, units).await {
                Ok(()) => Ok(Some(stored)),
                Err(StoreError::ConditionFailed(failed)) => {
                    Ok(failed.iter().all(|(_, now)| now.is_none()).then_some(stored))
                }
                Err(error) => Err(error),
            }
        });
        let deleted =
            each_at_once(deletes).await.map_err(Error::store(format_args!("delete from table `{}`", table.name)))?;
        deleted.into_iter().flatten().for_each(|stored| census.add(round.table, stored.as_ref()));
        Ok(!theirs.is_empty())
    }

    /// Gives whether other tenants' receipts held any of this one's items. The receipts themselves stay, or a repeat
    /// would write the items again.
    async fn withhold_responses(&self, job: &Job<'_>, round: &Round) -> Result<bool> {
        let table = &self.tables[round.table];
        if !matches!(table.holds, Holds::Housekeeping) {
            return Ok(false);
        }
        let receipts = round.items().filter(|item| matches!(self.ownership(table, item), Ownership::ShownInReceipt));
        let (table, name) = (&table.definition, &table.definition.name);
        let writes = receipts.map(async |receipt| {
            let write = withhold_response(ItemKey { table: name.clone(), key: table.key.of(receipt) });
            match job.write(write, capacity::write_units(receipt.size())).await {
                Err(StoreError::ConditionFailed(_)) => Ok(()),
                outcome => outcome,
            }
        });
        let written = each_at_once(writes).await.map_err(Error::store(format_args!("write to table `{name}`")))?;
        Ok(!written.is_empty())
    }
}
