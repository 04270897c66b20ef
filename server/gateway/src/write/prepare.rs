//! Gets a write ready to send: does the reading and packing that the planner asks for, until it asks for no more.

use leadkey_error::{Error, Reason, Result};
use leadkey_planner::guard::Address;
use leadkey_planner::{Commit, Items, Next, Reads, Transaction};
use leadkey_store::Error as StoreError;
use tokio::time::timeout_at;

use super::cost;
use super::executor::Executor;
use super::packing::{Packer, Unpacked};
use crate::handle::ATTEMPTS_IN_CONFLICT;

pub(super) enum Prepared {
    Commit(Commit),
    Refusal(Error),
}

impl Executor<'_> {
    pub async fn prepare(&mut self, attempt: u32) -> Result<Prepared> {
        // Only a plan made from the items themselves can be checked, or priced, without being sent.
        let must_check = self.job.validate_only || self.sum_was_refused || self.handle.write_units_left().is_some();
        let mut prepared = self.settle(if must_check { Reads::All } else { Reads::Fewest }).await?;
        // After losing the item to other writers twice, wait a while and start from fresh values.
        if attempt > 2 && matches!(prepared, Prepared::Commit(_)) {
            self.context.route().record_retry("changed");
            if !self.handle.pause(attempt - 3).await {
                return Ok(self.conflict());
            }
            self.items = Items::default();
            prepared = self.settle(Reads::All).await?;
        }
        match prepared {
            Prepared::Commit(commit) if must_check => Box::pin(self.check(commit, attempt)).await,
            prepared => Ok(prepared),
        }
    }

    async fn check(&mut self, commit: Commit, attempt: u32) -> Result<Prepared> {
        let response = self.respond(&commit.items).await?;
        let receipt = self.receipt_action(&commit.items, &response);
        if let Err(refusal) =
            cost::check(self.handle, &self.items, &Vec::from_iter(commit.actions.iter().chain(&receipt)))
        {
            return Ok(Prepared::Refusal(refusal));
        }
        // The price is known now, and a blind write is less likely to lose to another than one that depends on a read.
        if attempt == 1
            && !self.job.validate_only
            && let (Next::Commit(blind), _) = self.plan(&Items::default(), Reads::Fewest)?
            && blind.actions.iter().all(|action| action.holds(self.items.get(&action.address).flatten()))
        {
            return Ok(Prepared::Commit(blind));
        }
        Ok(Prepared::Commit(commit))
    }

    fn plan(&self, items: &Items, reads: Reads) -> Result<(Next, Vec<Unpacked>)> {
        let (call, mut packer) = (self.context.invocation(), Packer::new(self.context, &self.packings));
        let transaction = Transaction { call: &call, instances: self.instances, has_receipt: self.receipt.is_some() };
        Ok((transaction.plan(items, reads, &mut packer)?, packer.unpacked))
    }

    async fn settle(&mut self, reads: Reads) -> Result<Prepared> {
        let mut snapshots = 0;
        loop {
            match self.plan(&self.items, reads)? {
                (Next::Commit(commit), _) => return Ok(Prepared::Commit(commit)),
                (Next::Refuse(refusal), _) => return Ok(Prepared::Refusal(refusal)),
                (Next::Read(addresses), _) => Box::pin(self.read(addresses)).await?,
                // Each snapshot can show other keys, where those come from items that keep changing.
                (Next::ReadTogether(..), _) if snapshots == ATTEMPTS_IN_CONFLICT => return Ok(self.conflict()),
                (Next::ReadTogether(addresses, likely), _) => {
                    snapshots += 1;
                    match (Box::pin(self.read_together(addresses)).await, likely) {
                        // The items pass the call's cap, or the size of a transaction.
                        (Err(error), Some(refusal))
                            if matches!(error.reason(), Reason::OverBudget | Reason::BadRequest) =>
                        {
                            return Ok(Prepared::Refusal(refusal));
                        }
                        (outcome, _) => outcome?,
                    }
                }
                (Next::Pack, unpacked) => {
                    self.unlock();
                    for value in unpacked {
                        Box::pin(self.packings.pack(self.context, value)).await?;
                    }
                }
            }
        }
    }

    async fn read(&mut self, addresses: Vec<Address>) -> Result<()> {
        if self.lock.is_none()
            && !self.job.validate_only
            && let Some(first) = addresses.first()
        {
            let lock = timeout_at(self.context.deadline, self.context.services.item_locks.lock(first.key())).await;
            self.lock = Some(lock.map_err(|_| self.handle.refusal(StoreError::Conflict))?);
        }
        let items = match &addresses[..] {
            [only] => {
                self.handle.afford_reads(1.0)?;
                vec![self.handle.get(only, true).await?]
            }
            several => self.handle.get_many(&Vec::from_iter(several), true, true).await?,
        };
        addresses.into_iter().zip(items).for_each(|(address, item)| self.items.insert(address, item));
        self.has_no_receipt = false;
        Ok(())
    }

    async fn read_together(&mut self, addresses: Vec<Address>) -> Result<()> {
        if addresses.len() == 1 {
            return self.read(addresses).await;
        }
        let items = self.handle.get_together(&Vec::from_iter(&addresses)).await?;
        self.items.insert_snapshot(addresses, items);
        self.has_no_receipt = false;
        Ok(())
    }

    fn conflict(&self) -> Prepared {
        Prepared::Refusal(self.handle.refusal(StoreError::Conflict))
    }
}
