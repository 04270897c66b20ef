//! All the objects that one tenant has in a table, orphans included.

use std::time::Duration;

use futures_util::TryStreamExt;

use crate::bucket::Entry;
use crate::error::if_present;
use crate::names::{MARK, folder, segment};
use crate::owner::Record;
use crate::{Error, Objects, Result};

const AT_ONCE: usize = 16;

/// Which objects of a folder are swept.
enum Whose {
    /// In a folder that is named for no table.
    Only(Record),
    /// In the table's own: all but those that another deployment has loaded there.
    NoStranger(Vec<Record>),
}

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
            let whose = match &owner {
                Some((owner, _)) if name != segment(table) => Whose::Only(owner.clone()),
                _ => Whose::NoStranger(self.owners(tenant).await?),
            };
            let path = &format!("{of_tenant}/{name}");
            let entries = self.bucket.list(path, "").await?;
            let swept = entries.map_ok(|entry| self.sweep_one(path, entry, &whose, erase));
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

    /// The mark of an object that is left may go, which only delays a collector.
    async fn sweep_one(&self, path: &str, entry: Entry, whose: &Whose, erase: bool) -> Result<u64> {
        let (name, is_mark) = (format!("{path}/{}", entry.name), entry.name.ends_with(MARK));
        if !is_mark {
            let head = if entry.bytes == 0 { None } else { if_present(self.head(&name).await)?.flatten() };
            let is_ours = match whose {
                Whose::Only(owner) => head.is_some_and(|head| owner.covers(&head.table_id)),
                Whose::NoStranger(owners) => head.is_none_or(|head| owners.iter().any(|it| it.covers(&head.table_id))),
            };
            if !is_ours {
                return Ok(0);
            }
        }
        if erase {
            self.bucket.delete(&name).await?;
        }
        Ok(u64::from(!is_mark))
    }
}
