//! All the objects that one tenant has in a table, orphans included.

use std::time::Duration;

use futures_util::TryStreamExt;

use crate::bucket::Entry;
use crate::error::if_present;
use crate::names::{MARK, folder, segment};
use crate::owner::Record;
use crate::{Error, Objects, Result};

const AT_ONCE: usize = 16;

impl Objects {
    pub async fn count(&self, table: &str, tenant: &str) -> Result<u64> {
        self.sweep(table, tenant, false).await
    }

    /// Deletes them at once, and counts them. The tenant's items must be gone already.
    pub async fn erase(&self, table: &str, tenant: &str) -> Result<u64> {
        self.sweep(table, tenant, true).await
    }

    async fn sweep(&self, table: &str, tenant: &str, erase: bool) -> Result<u64> {
        let (of_tenant, mut count) = (folder(Some(tenant)), 0);
        let folders = self.folders_of(table, &of_tenant).await?;
        let owner = match folders.iter().any(|name| erase || *name != segment(table)) {
            false => None,
            true => match self.owner_or_dropped(table, tenant).await {
                Err(Error::NoTable(_)) if !folders.contains(&segment(table)) => return Ok(0),
                owner => Some(owner?),
            },
        };
        for name in folders {
            let only_of = if name != segment(table) { owner.as_ref().map(|(owner, _)| owner) } else { None };
            let path = &format!("{of_tenant}/{name}");
            let entries = self.bucket.list(path, "").await?;
            let swept = entries.map_ok(|entry| self.sweep_one(path, entry, only_of, erase));
            count += swept.try_buffer_unordered(AT_ONCE).try_fold(0, async |sum, one| Ok(sum + one)).await?;
            if erase {
                self.bucket.remove_drafts(path, Duration::ZERO).await?;
                self.bucket.tidy(path)?;
            }
        }
        if erase && owner.is_some_and(|(_, is_dropped)| is_dropped) {
            self.bucket.delete(&self.owner_name(table, Some(tenant))).await?;
        }
        Ok(count)
    }

    /// With `only_of`, leaves an object that names another table. Its mark may go, which only delays a collector.
    async fn sweep_one(&self, path: &str, entry: Entry, only_of: Option<&Record>, erase: bool) -> Result<u64> {
        let (name, is_mark) = (format!("{path}/{}", entry.name), entry.name.ends_with(MARK));
        if !is_mark && let Some(owner) = only_of {
            let head = if entry.bytes == 0 { None } else { if_present(self.head(&name).await)?.flatten() };
            if !head.is_some_and(|head| owner.covers(&head.table_id)) {
                return Ok(0);
            }
        }
        if erase {
            self.bucket.delete(&name).await?;
        }
        Ok(u64::from(!is_mark))
    }
}
