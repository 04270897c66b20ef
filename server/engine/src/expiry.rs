//! Deletes items whose TTL has passed.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use leadkey_store::{Item, Result};

use crate::catalog::Table;
use crate::engine::{Core, blocking};
use crate::format::Cause;
use crate::format::key::{self, Key};
use crate::write::{Commit, GROUP_BYTES, Replacement, Stored, Turn};

const ITEMS_A_STEP: usize = 256;

/// The first whole second at which the item has expired.
pub fn expires_at(item: &Item, attribute: &str) -> Option<u64> {
    u64::try_from(item.get(attribute)?.as_number()?.floor_scaled(0)?).ok()?.checked_add(1)
}

impl Core {
    pub(crate) async fn sweep(&self) -> Result<()> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let catalog = self.view()?.catalog.clone();
        for table in catalog.tables() {
            let Some((_, expiry)) = table.expiry() else { continue };
            let edge = |seconds| key::expiry_row(expiry.space, seconds, &[]);
            let mut due = edge(now.saturating_sub(leadkey_store::limits::TTL_AGE_SECONDS))..edge(now + 1);
            loop {
                let (view, keys) = (self.view()?, due.clone());
                let step = move || view.rows(keys).take(ITEMS_A_STEP).map(|row| Ok(row?.0.to_vec())).collect();
                let rows: Vec<Key> = blocking(step).await?;
                let name = table.record.name.clone();
                if rows.is_empty() {
                    break;
                }
                due.start = self.commit(Turn::Next, move |commit| commit.expire_some(&name, &rows)).await?;
            }
        }
        Ok(())
    }
}

impl Commit<'_> {
    /// Deletes items until the commit is full, and gives the key to go on from.
    fn expire_some(&mut self, table: &str, expiry_rows: &[Key]) -> Result<Key> {
        let table = self.catalog.table(table)?.clone();
        for row in expiry_rows {
            if self.staged_bytes() >= GROUP_BYTES {
                return Ok(row.clone());
            }
            self.expire(&table, row)?;
        }
        Ok(expiry_rows.last().map(|last| key::next(last)).unwrap_or_default())
    }

    fn expire(&mut self, table: &Arc<Table>, expiry_row: &[u8]) -> Result<()> {
        // A write since the sweep read this row has removed it, if it gave the item more time.
        if self.get(expiry_row)?.is_none() {
            return Ok(());
        }
        let key = key::expiring_item(table.record.space, expiry_row);
        let before = self.get(&key)?.map(Stored::decode).transpose()?;
        self.replace(&[Replacement { table: table.clone(), key, before, after: None }], Cause::Expiry, 0.0)
    }
}
