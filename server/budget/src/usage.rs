//! What each tenant has used through this sidecar, for the admin port.

use std::collections::BTreeMap;

use leadkey_store::Text;
use leadkey_store::clock::since_1970;
use serde::Serialize;

use super::account::{Account, Moment};
use super::{Allowance, Budgets, READ, Units, WRITE};

#[derive(Debug, Serialize)]
pub struct Usage {
    /// How many tenants have an account now.
    pub tenants_tracked: usize,
    /// The costliest first.
    pub tenants: Vec<TenantUsage>,
}

#[derive(Debug, Serialize)]
pub struct TenantUsage {
    pub tenant: Text,
    pub tier: Option<Text>,
    pub budget: Allowance,
    /// Since the account was opened, as in `methods`.
    #[serde(flatten)]
    pub cost: Cost,
    /// These two include the rest of the fleet where the tenant has a cap.
    pub today: Cost,
    pub this_month: Cost,
    /// This sidecar's part of the tenant's rates.
    pub read_share: f64,
    pub write_share: f64,
    pub methods: BTreeMap<Text, MethodUsage>,
}

#[derive(Debug, Serialize)]
pub struct MethodUsage {
    /// Calls that went to the store. Cache hits are not among them.
    pub calls: u64,
    /// In shadow mode, the calls that would have been.
    pub refused: u64,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Debug, Serialize)]
pub struct Cost {
    pub read_units: f64,
    pub write_units: f64,
    pub dollars: f64,
}

impl Budgets {
    /// One tenant's usage, or that of the `top` costliest. Takes time in proportion to the number of tenants.
    pub fn usage(&self, tenant: Option<&str>, top: usize) -> Usage {
        let rules = self.rules.load_full();
        let moment = self.moment(&rules);
        let accounts: Vec<_> = match tenant {
            Some(tenant) => self.accounts.find(tenant).into_iter().collect(),
            None => self.accounts.all().collect(),
        };
        let tenants = accounts.iter().filter(|account| account.shared_name().is_none());
        let dollars = |account: &Account| {
            account.lock(&moment).history.iter().map(|used| rules.settings.prices.dollars(used.units)).sum::<f64>()
        };
        let mut ranked: Vec<_> = tenants.map(|account| (dollars(account), account)).collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.name.cmp(&b.1.name)));
        let tenants = ranked.iter().take(top).map(|(_, account)| self.usage_of(account, &moment)).collect();
        Usage { tenants_tracked: self.accounts.tenants(), tenants }
    }

    fn usage_of(&self, account: &Account, moment: &Moment) -> TenantUsage {
        let cost = |units: Units| Cost {
            read_units: units[READ],
            write_units: units[WRITE],
            dollars: moment.rules.settings.prices.dollars(units),
        };
        let names = self.method_names.lock();
        let mut state = account.lock(moment);
        state.spend.roll(since_1970());
        let [today, this_month] = state.spend.0.map(|period| cost(period.total()));
        let methods = state.history.iter().filter_map(|used| {
            let usage = MethodUsage { calls: used.calls, refused: used.refused, cost: cost(used.units) };
            Some((names.get(used.method as usize)?.clone(), usage))
        });
        TenantUsage {
            tenant: account.name.clone(),
            tier: state.tier.name.clone(),
            budget: Allowance::from(&*state.limits),
            cost: cost([READ, WRITE].map(|side| state.history.iter().fold(0.0, |sum, used| sum + used.units[side]))),
            today,
            this_month,
            read_share: state.share(READ),
            write_share: state.share(WRITE),
            methods: methods.collect(),
        }
    }
}
