//! Deleting a tenant's items until a whole pass finds none.

use leadkey_store::{Change, Condition, Error as StoreError, ItemKey, Write, capacity};
use serde::{Deserialize, Serialize};

use super::{Census, Tenant};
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
}

impl Tenant<'_> {
    pub async fn erase(&self, job: &Job<'_>) -> Result<Erased> {
        let resumed: Option<(Sweep, Erased)> = job.resume()?;
        // What a resumed pass saw before the interruption may be long out of date.
        let mut is_clean = resumed.is_none();
        let (mut sweep, mut erased) =
            resumed.unwrap_or_else(|| (self.sweep(), Erased { census: Census::new(self), passes: 0, verified: false }));
        for _ in 0..PASSES {
            while let Some(round) =
                sweep.next(job, if erased.passes == 0 { "erasing from" } else { "verifying" }).await?
            {
                is_clean &= !self.delete(job, &round, &mut erased.census).await?;
                job.save_if_due(&(&sweep, &erased))?;
            }
            (erased.passes, erased.verified) = (erased.passes + 1, is_clean);
            if erased.verified {
                break;
            }
            (sweep, is_clean) = (self.sweep(), true);
            (erased.census.doubtful, erased.census.doubtful_keys) = (0, Vec::new());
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
}
