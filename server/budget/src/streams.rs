//! How many streams each tenant has open.

use std::sync::Arc;

use leadkey_auth::Caller;
use leadkey_error::Result;
use leadkey_store::Text;

use super::account::Refusal;
use super::admission::report_shadowed;
use super::{Budgets, MethodBudget};

const LIMIT: &str = "max_streams";

/// One of a tenant's streams, until it is dropped.
pub struct StreamSlot {
    budgets: Arc<Budgets>,
    account: Text,
}

impl MethodBudget {
    pub fn open_stream(&self, caller: &Caller) -> Result<StreamSlot> {
        let rules = self.budgets.rules.load();
        let moment = self.budgets.moment(&rules);
        let account = self.account_of(caller, &moment)?;
        let limits = account.lock(&moment).limits.clone();
        let place = StreamSlot { budgets: self.budgets.clone(), account: account.name.clone() };
        let open = *self.budgets.streams.lock().entry(account.name.clone()).and_modify(|open| *open += 1).or_insert(1);
        if open > limits.max_streams {
            if !limits.shadow {
                return Err(account.refuse(Refusal::Crowded { limit: LIMIT }));
            }
            report_shadowed("tenant", LIMIT);
        }
        Ok(place)
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let mut streams = self.budgets.streams.lock();
        match streams.get_mut(&self.account) {
            Some(open @ 2..) => *open -= 1,
            _ => drop(streams.remove(&self.account)),
        }
    }
}
