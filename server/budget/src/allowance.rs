//! Limits as reports show them. One that is lifted, or was never set, is null.

use leadkey_auth::Caller;
use serde::Serialize;

use super::rules::Limits;
use super::settings::{Amount, Cap};
use super::{MethodBudget, READ, WRITE};

/// One budget's limits, under their names in the configuration.
#[derive(Debug, Serialize)]
pub struct Allowance {
    read_units_per_second: Amount,
    write_units_per_second: Amount,
    daily: Cap,
    monthly: Cap,
    shadow: bool,
}

/// Every limit on one caller's calls of one method.
#[derive(Debug)]
pub struct Allowances {
    pub max_read_units: Option<f64>,
    pub max_write_units: Option<f64>,
    /// The tenant's, then the shared ones, by the names that refusals give them.
    pub budgets: Vec<(String, Allowance)>,
}

impl From<&Limits> for Allowance {
    fn from(limits: &Limits) -> Self {
        let [daily, monthly] = limits.caps.unwrap_or_default();
        let [read_units_per_second, write_units_per_second] = [READ, WRITE].map(|side| Amount(limits.rate[side]));
        Self { read_units_per_second, write_units_per_second, daily, monthly, shadow: limits.shadow }
    }
}

impl MethodBudget {
    pub fn allowances(&self, caller: &Caller) -> Allowances {
        let rules = self.budgets.rules.load();
        let tier = caller.tier.as_ref().and_then(|tier| tier.name.as_deref());
        let own = ("tenant", rules.of_tenant(caller.tenant.as_deref().unwrap_or_default(), tier));
        let shared =
            self.shared.iter().filter_map(|it| it.account.shared_name().filter(|name| rules.limits_shared(name)));
        let all = [own].into_iter().chain(shared.map(|name| (name, rules.of_shared(name))));
        Allowances {
            max_read_units: self.call_read_cap().filter(|cap| *cap < Amount::UNLIMITED.0),
            max_write_units: self.call_write_cap().filter(|cap| *cap < Amount::UNLIMITED.0),
            budgets: all.map(|(name, limits)| (name.into(), Allowance::from(&*limits))).collect(),
        }
    }
}
