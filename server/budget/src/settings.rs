//! The `[budget]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use leadkey_schema::check_tenant;
use leadkey_store::Text;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Report what would be refused, and refuse nothing. Each budget can say otherwise.
    pub shadow: bool,
    /// Where spend toward daily and monthly caps is kept. Default: `leadkey-spend.jsonl`.
    pub state_file: Option<PathBuf>,
    /// The most tenants that may owe, or have spend toward a cap, at once.
    pub max_tenants: Option<usize>,
    pub prices: Prices,
    pub call: CallLimits,
    /// For each tenant, and each caller that has none.
    pub tenant: Budget,
    /// Over `tenant`, for tenants whose tokens name the tier.
    pub tiers: BTreeMap<Text, Budget>,
    /// Over the tier, for one tenant.
    pub overrides: BTreeMap<Text, Budget>,
    /// For all tenants together, by `package.Service/Method`.
    pub methods: BTreeMap<Text, Budget>,
    /// For all tenants together, by the schema's table name. A table's indexes count toward it.
    pub tables: BTreeMap<Text, Budget>,
    /// For all tenants together, by `table/index`.
    pub indexes: BTreeMap<Text, Budget>,
    /// For everything.
    pub total: Budget,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub read_units_per_second: Option<Amount>,
    pub write_units_per_second: Option<Amount>,
    /// How many seconds of unused budget can be saved up.
    pub burst_seconds: Option<Amount>,
    pub daily: Cap,
    pub monthly: Cap,
    /// A tenant's calls at the store at once. Default: one for each 32 units a second, from 8 to 1,024.
    pub max_unsettled_reads: Option<u32>,
    pub max_unsettled_writes: Option<u32>,
    /// A tenant's reads, and its writes, that may wait to be admitted.
    pub max_waiting: Option<u32>,
    /// A tenant's open watches on each sidecar.
    pub max_streams: Option<u32>,
    pub shadow: Option<bool>,
}

/// For a calendar day or month in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cap {
    pub read_units: Option<Amount>,
    pub write_units: Option<Amount>,
    pub dollars: Option<Amount>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CallLimits {
    pub max_read_units: Amount,
    pub max_write_units: Option<Amount>,
}

/// Dollars. The defaults are DynamoDB's on-demand prices in us-east-1.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    pub million_read_units: Amount,
    pub million_write_units: Amount,
}

/// A number from zero up. TOML's `inf` lifts a limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Amount(pub f64);

impl Amount {
    /// Beyond any real use, and finite so that arithmetic on it stays defined.
    pub const UNLIMITED: Self = Self(1e15);
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        (*self != Self::UNLIMITED).then_some(self.0).serialize(output)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match f64::deserialize(input)? {
            amount if amount >= 0.0 => Ok(Self(amount.min(Self::UNLIMITED.0))),
            amount => Err(D::Error::custom(format!("expected a number from zero up, found {amount}"))),
        }
    }
}

impl Default for CallLimits {
    fn default() -> Self {
        Self { max_read_units: Amount(3000.0), max_write_units: None }
    }
}

impl Default for Prices {
    fn default() -> Self {
        Self { million_read_units: Amount(0.125), million_write_units: Amount(0.625) }
    }
}

impl Prices {
    pub(super) fn dollars(&self, [read, write]: super::Units) -> f64 {
        (read * self.million_read_units.0 + write * self.million_write_units.0) / 1e6
    }
}

impl Settings {
    /// Finds what is wrong with the values, without opening anything.
    pub fn check(&self) -> Result<(), String> {
        for tenant in self.overrides.keys() {
            check_tenant(tenant).map_err(|why| format!("budget.overrides.{tenant:?}: {why}"))?;
        }
        if self.max_tenants == Some(0) {
            return Err("budget.max_tenants must be above zero".into());
        }
        if self.call.max_read_units.0 < 1.0 || self.call.max_write_units.is_some_and(|most| most.0 < 1.0) {
            return Err("budget.call: a call needs at least one unit".into());
        }
        for (name, budget) in self.per_tenant().chain(self.shared()) {
            if [budget.max_unsettled_reads, budget.max_unsettled_writes].contains(&Some(0)) {
                return Err(format!("budget.{name}: max_unsettled_reads and max_unsettled_writes must be above zero"));
            }
            if budget.burst_seconds.is_some_and(|burst| burst.0 < 0.01) {
                return Err(format!("budget.{name}.burst_seconds must be at least 0.01"));
            }
        }
        let queues = |budget: &Budget| {
            budget.max_unsettled_reads.or(budget.max_unsettled_writes).or(budget.max_waiting).or(budget.max_streams)
        };
        match self.shared().find(|(_, budget)| queues(budget).is_some()) {
            Some((name, _)) => {
                Err(format!("budget.{name}: only tenants have max_unsettled_*, max_waiting and max_streams"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn has_caps(&self) -> bool {
        self.per_tenant().chain(self.shared()).any(|(_, budget)| budget.has_caps())
    }

    fn per_tenant(&self) -> impl Iterator<Item = (String, &Budget)> {
        let named = sections("tiers", &self.tiers).chain(sections("overrides", &self.overrides));
        named.chain([("tenant".into(), &self.tenant)])
    }

    /// The budgets that all tenants draw on, by the names that refusals give them.
    pub(super) fn shared(&self) -> impl Iterator<Item = (String, &Budget)> {
        sections("methods", &self.methods)
            .chain(sections("tables", &self.tables))
            .chain(sections("indexes", &self.indexes))
            .chain([("total".into(), &self.total)])
    }
}

fn sections<'a>(kind: &'a str, budgets: &'a BTreeMap<Text, Budget>) -> impl Iterator<Item = (String, &'a Budget)> {
    budgets.iter().map(move |(name, budget)| (format!("{kind}.{name}"), budget))
}

impl Budget {
    pub(super) fn has_caps(&self) -> bool {
        [self.daily, self.monthly] != [Cap::default(); 2]
    }

    /// This budget, with each unset limit taken from `base`.
    pub(super) fn over(&self, base: &Self) -> Self {
        let cap = |own: Cap, base: Cap| Cap {
            read_units: own.read_units.or(base.read_units),
            write_units: own.write_units.or(base.write_units),
            dollars: own.dollars.or(base.dollars),
        };
        Self {
            read_units_per_second: self.read_units_per_second.or(base.read_units_per_second),
            write_units_per_second: self.write_units_per_second.or(base.write_units_per_second),
            burst_seconds: self.burst_seconds.or(base.burst_seconds),
            daily: cap(self.daily, base.daily),
            monthly: cap(self.monthly, base.monthly),
            max_unsettled_reads: self.max_unsettled_reads.or(base.max_unsettled_reads),
            max_unsettled_writes: self.max_unsettled_writes.or(base.max_unsettled_writes),
            max_waiting: self.max_waiting.or(base.max_waiting),
            max_streams: self.max_streams.or(base.max_streams),
            shadow: self.shadow.or(base.shadow),
        }
    }
}
