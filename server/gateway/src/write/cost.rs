//! Checks a planned write against DynamoDB's limits and the call's cap, without sending it.

use leadkey_error::{Error, Reason, Result};
use leadkey_planner::{Action, Items};
use leadkey_store::{Change, capacity, limits, validate_item, validate_write};

use crate::handle::{Handle, over_cap};

/// Every action's item, but for the receipt, must have been read.
pub(super) fn check(handle: &Handle<'_>, items: &Items, actions: &[&Action]) -> Result<()> {
    let services = &handle.context.services;
    let transactional = Action::need_transaction(actions.iter().copied());
    let (mut units, mut bytes) = (0.0, 0);
    for action in actions {
        let name = services.parts.tables.logical(&action.address.key().table);
        let Some(table) = services.definitions.iter().find(|table| table.name == name) else { continue };
        validate_write(table, &Action::clone(action).into_write(), transactional)
            .map_err(|error| handle.refusal(error))?;
        let before = items.get(&action.address).flatten();
        let after = action.outcome(before).map_err(|error| handle.refusal(error))?;
        if let Some(item) = &after {
            validate_item(table, item).map_err(|error| handle.refusal(error))?;
        }
        units += capacity::of_write(table, before, after.as_ref(), transactional).write_units();
        if let Change::Put(item) = &action.change {
            bytes += item.size();
        }
    }
    if bytes > limits::TRANSACTION_BYTES {
        return Err(Error::new(Reason::BadRequest, "the transaction's items pass 4 MB"));
    }
    match handle.write_units_left() {
        Some(left) if units > left => Err(over_cap("max_write_units", &format!("this write costs {units}"))),
        _ => Ok(()),
    }
}
