//! Dollars, as in us-east-1 unless the traffic file says otherwise.

use leadkey_budget as budget;
use leadkey_budget::Amount;
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overrides {
    standard: Class<Option<Amount>>,
    infrequent_access: Class<Option<Amount>>,
    recovery_gb_month: Option<Amount>,
    million_stream_reads: Option<Amount>,
    million_object_puts: Option<Amount>,
    million_object_gets: Option<Amount>,
    object_gb_month: Option<Amount>,
}

/// The prices of one table class.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Class<T = f64> {
    pub million_read_units: T,
    pub million_write_units: T,
    pub read_unit_hour: T,
    pub write_unit_hour: T,
    pub gb_month: T,
    pub vector_write_gb: T,
    pub vector_search_gb: T,
}

#[derive(Clone, Copy, Serialize)]
pub struct Prices {
    pub standard: Class,
    pub infrequent_access: Class,
    pub recovery_gb_month: f64,
    pub million_stream_reads: f64,
    pub million_object_puts: f64,
    pub million_object_gets: f64,
    pub object_gb_month: f64,
}

impl Overrides {
    /// `budget` has the prices that the configuration gives its spending caps.
    pub fn over(&self, budget: &budget::Prices) -> Prices {
        let standard = Class {
            million_read_units: budget.million_read_units.0,
            million_write_units: budget.million_write_units.0,
            read_unit_hour: 0.00013,
            write_unit_hour: 0.00065,
            gb_month: 0.25,
            vector_write_gb: 0.52,
            vector_search_gb: 0.002,
        };
        let infrequent_access = Class {
            million_read_units: 0.155,
            million_write_units: 0.78,
            read_unit_hour: 0.000_162_5,
            write_unit_hour: 0.000_812_5,
            gb_month: 0.10,
            vector_write_gb: 0.65,
            vector_search_gb: 0.0025,
        };
        Prices {
            standard: self.standard.or(standard),
            infrequent_access: self.infrequent_access.or(infrequent_access),
            recovery_gb_month: or(self.recovery_gb_month, 0.20),
            million_stream_reads: or(self.million_stream_reads, 0.20),
            million_object_puts: or(self.million_object_puts, 5.0),
            million_object_gets: or(self.million_object_gets, 0.40),
            object_gb_month: or(self.object_gb_month, 0.023),
        }
    }
}

impl Class<Option<Amount>> {
    fn or(&self, usual: Class) -> Class {
        Class {
            million_read_units: or(self.million_read_units, usual.million_read_units),
            million_write_units: or(self.million_write_units, usual.million_write_units),
            read_unit_hour: or(self.read_unit_hour, usual.read_unit_hour),
            write_unit_hour: or(self.write_unit_hour, usual.write_unit_hour),
            gb_month: or(self.gb_month, usual.gb_month),
            vector_write_gb: or(self.vector_write_gb, usual.vector_write_gb),
            vector_search_gb: or(self.vector_search_gb, usual.vector_search_gb),
        }
    }
}

fn or(given: Option<Amount>, usual: f64) -> f64 {
    given.map_or(usual, |amount| amount.0)
}
