//! The settings, resolved into the limits of each account.

use std::sync::Arc;

use foldhash::HashMap;
use leadkey_store::Text;

use super::Units;
use super::settings::{Amount, Budget, Cap, Prices, Settings};

/// What one DynamoDB partition serves.
const DEFAULT_TENANT_RATE: Units = [3000.0, 1000.0];

pub(super) struct Rules {
    pub settings: Settings,
    /// Rises with each reload, which tells accounts to look their limits up again.
    pub generation: u64,
    tenant: Arc<Limits>,
    tiers: HashMap<Text, Arc<Limits>>,
    shared: HashMap<String, Arc<Limits>>,
    unlimited: Arc<Limits>,
}

pub(super) struct Limits {
    pub rate: Units,
    pub burst_seconds: f64,
    /// Daily, then monthly.
    pub caps: Option<[Cap; 2]>,
    pub prices: Prices,
    pub max_unsettled: [u32; 2],
    pub max_waiting: usize,
    pub max_streams: u32,
    pub shadow: bool,
}

impl Rules {
    pub fn new(settings: &Settings, generation: u64) -> Result<Self, String> {
        settings.check()?;
        let for_tenant = |budget: &Budget| Limits::new(&budget.over(&settings.tenant), DEFAULT_TENANT_RATE, settings);
        let for_all = |budget: &Budget| Limits::new(budget, [Amount::UNLIMITED.0; 2], settings);
        let shared = settings.shared().filter(|(_, budget)| **budget != Budget::default());
        Ok(Self {
            settings: settings.clone(),
            generation,
            tenant: for_tenant(&Budget::default()),
            tiers: settings.tiers.iter().map(|(name, budget)| (name.clone(), for_tenant(budget))).collect(),
            shared: shared.map(|(name, budget)| (name, for_all(budget))).collect(),
            unlimited: for_all(&Budget::default()),
        })
    }

    pub fn of_tenant(&self, tenant: &str, tier: Option<&str>) -> Arc<Limits> {
        let settings = &self.settings;
        let Some(own) = settings.overrides.get(tenant) else {
            return tier.and_then(|tier| self.tiers.get(tier)).unwrap_or(&self.tenant).clone();
        };
        let tier = tier.and_then(|tier| settings.tiers.get(tier)).copied().unwrap_or_default();
        Limits::new(&own.over(&tier).over(&settings.tenant), DEFAULT_TENANT_RATE, settings)
    }

    pub fn of_shared(&self, name: &str) -> Arc<Limits> {
        self.shared.get(name).unwrap_or(&self.unlimited).clone()
    }

    pub fn limits_shared(&self, name: &str) -> bool {
        self.shared.contains_key(name)
    }

    pub fn has_shared(&self) -> bool {
        !self.shared.is_empty()
    }
}

impl Limits {
    fn new(budget: &Budget, [read, write]: Units, settings: &Settings) -> Arc<Self> {
        let read = budget.read_units_per_second.map_or(read, |rate| rate.0);
        let write = budget.write_units_per_second.map_or(write, |rate| rate.0);
        // Enough calls at once to spend the whole rate, a unit at a time, where each takes 30 ms.
        let unsettled = |rate: f64| (rate / 32.0).ceil().clamp(8.0, 1024.0) as u32;
        Arc::new(Self {
            rate: [read, write],
            burst_seconds: budget.burst_seconds.map_or(1.0, |burst| burst.0),
            caps: budget.has_caps().then_some([budget.daily, budget.monthly]),
            prices: settings.prices,
            max_unsettled: [
                budget.max_unsettled_reads.unwrap_or(unsettled(read)),
                budget.max_unsettled_writes.unwrap_or(unsettled(write)),
            ],
            max_waiting: budget.max_waiting.unwrap_or(1024) as usize,
            max_streams: budget.max_streams.unwrap_or(1024),
            shadow: budget.shadow.unwrap_or(settings.shadow),
        })
    }
}
