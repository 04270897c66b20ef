//! Erasing a tenant's items from the backend's change log, which also has those that were deleted earlier.

use leadkey_store::ChangeLog;
use serde::{Deserialize, Serialize};

use super::{Ownership, Table, Tenant};
use crate::job::retry;
use crate::{Error, Job, Result};

/// Counts of images, of which a change has one or two: the item before it, and after.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ErasedHistory {
    pub erased: u64,
    /// They look like the tenant's, and stay.
    pub doubtful: u64,
}

impl Tenant<'_> {
    /// `None` where the backend's past cannot be changed.
    pub(super) async fn erase_history(&self, job: &Job<'_>) -> Result<Option<ErasedHistory>> {
        let Some(log) = self.change_log else { return Ok(None) };
        let mut counts = ErasedHistory::default();
        for table in &self.tables {
            let name = &table.definition.name;
            let failed = Error::store(format!("erase from the change log of table `{name}`"));
            self.erase_history_of(job, log, table, &mut counts).await.map_err(failed)?;
        }
        Ok(Some(counts))
    }

    async fn erase_history_of(
        &self,
        job: &Job<'_>,
        log: &dyn ChangeLog,
        table: &Table<'_>,
        counts: &mut ErasedHistory,
    ) -> leadkey_store::Result<()> {
        let name = &table.definition.name;
        // Other tenants go on writing, so this stops where the log ended when it began.
        let (mut from, mut end) = (0, u64::MAX);
        while from < end {
            let page = retry(|| log.read_log(name, from)).await?;
            let mut theirs = Vec::new();
            for (image, item) in &page.images {
                match self.ownership(table, item) {
                    Ownership::Theirs(_) | Ownership::ShownInReceipt => theirs.push(*image),
                    Ownership::Doubtful => counts.doubtful += 1,
                    Ownership::Others => {}
                }
            }
            if !theirs.is_empty() {
                retry(|| log.erase_images(&theirs)).await?;
            }
            counts.erased += theirs.len() as u64;
            (from, end) = (page.next, end.min(page.end));
            job.advance(|progress| {
                (progress.doing, progress.items) = (format!("erasing the history of `{name}`"), counts.erased);
            });
        }
        Ok(())
    }
}
