//! Keeping a tenant's writes out while it is erased, and its past hidden afterwards.

use std::sync::Arc;
use std::time::Duration;

use leadkey_store::clock::since_1970;

use crate::lease::some_of;
use crate::orders::Order;
use crate::peers::Peers;
use crate::settle::Judge;
use crate::{Control, Error, Hosting, Layout, Patience, Result, Table};

impl Control {
    /// The table's other recorded layouts.
    pub async fn other_layouts(&self, layout: &Arc<Layout>, table: &Table) -> Result<Vec<Arc<Layout>>> {
        let mut peers = Peers::new(layout.clone());
        let record = self.survey(&mut peers, table).await?.record;
        if let Some((other, why)) = peers.unknown(&record).next() {
            let (id, table) = (&other.id, &table.name);
            return Err(Error::Impossible(format!("this release cannot compile schema {id} of `{table}`: {why}")));
        }
        Ok(peers.of(&record).map(|(_, peer)| peer.layout.clone()).collect())
    }

    /// Returns once no sidecar writes for the tenant. That lasts until [`Self::end_erasure`].
    pub async fn begin_erasure(&self, tables: &[Table], tenant: &str, patience: &mut Patience<'_>) -> Result<()> {
        self.announce(tables, Order::Erasure { tenant: tenant.into(), ended: None }, None, patience).await
    }

    /// `history` is how long the table's changes can be read again. Returns once every sidecar has dropped its cache.
    pub async fn end_erasure(
        &self,
        tables: &[Table],
        tenant: &str,
        history: Duration,
        patience: &mut Patience<'_>,
    ) -> Result<()> {
        let ended = Some(since_1970().as_micros() as u64);
        if self.hosting == Hosting::DynamoDb {
            // Streams round times down to the second, so a new write in this one would be taken for the erased past.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.announce(tables, Order::Erasure { tenant: tenant.into(), ended }, Some(history), patience).await
    }

    async fn announce(
        &self,
        tables: &[Table],
        order: Order,
        lifetime: Option<Duration>,
        patience: &mut Patience<'_>,
    ) -> Result<()> {
        let mut versions = Vec::new();
        for table in tables {
            self.give(table, std::slice::from_ref(&order), lifetime).await?;
            versions.push(self.read(table).await?.version);
        }
        for (table, version) in tables.iter().zip(versions) {
            loop {
                let leases = self.settle(table, Judge::COMMAND).await?.leases;
                let behind = Vec::from_iter(leases.iter().filter(|lease| lease.acknowledged < version));
                if behind.is_empty() {
                    break;
                }
                self.wait(patience, &format!("these sidecars to see the erasure: {}", some_of(behind))).await?;
            }
        }
        Ok(())
    }
}
