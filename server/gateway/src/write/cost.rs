//! Checks a planned write against DynamoDB's limits and the call's cap, without sending it.

use leadkey_error::{Error, Reason, Result};
use leadkey_store::{Change, Item, apply, capacity, limits, validate_item};

use super::transaction::Transaction;
use crate::handle::{Action, over_cap};

impl Transaction<'_> {
    /// Every action's item, but for the receipt, must have been read.
    pub fn check_cost(&self, actions: &[Action], receipt: Option<&Action>) -> Result<()> {
        let services = &self.handle.context.services;
        let actions: Vec<&Action> = actions.iter().chain(receipt).collect();
        let transactional = actions.len() > 1 || actions.iter().any(|action| action.change == Change::Check);
        let (mut units, mut bytes) = (0.0, 0);
        for Action { address, change, .. } in actions {
            let name = services.parts.tables.logical(&address.key().table);
            let Some(table) = services.definitions.iter().find(|table| table.name == name) else { continue };
            let before = self.known.get(address.key()).and_then(|(_, item)| item.as_ref());
            let after = match change {
                Change::Put(item) => Ok(Some(item.clone())),
                Change::Update(updates) => apply(updates, before.unwrap_or(&address.key().key)).map(Some),
                Change::Check => Ok(before.cloned()),
                Change::Delete => Ok(None),
            };
            let after =
                after.and_then(|after| after.iter().try_for_each(|item| validate_item(table, item)).map(|()| after));
            let after = after.map_err(|error| self.handle.refusal(error))?;
            units += capacity::of_write(table, before, after.as_ref(), transactional).write_units();
            bytes += after.as_ref().filter(|_| matches!(change, Change::Put(_))).map_or(0, Item::size);
        }
        if bytes > limits::TRANSACTION_BYTES {
            return Err(Error::new(Reason::BadRequest, "the transaction's items pass 4 MB"));
        }
        match self.handle.write_units_left() {
            Some(left) if units > left => Err(over_cap("max_write_units", &format!("this write costs {units}"))),
            _ => Ok(()),
        }
    }
}
