//! What a month costs.

use std::ops::Add;

use leadkey_store::Text;
use serde::Serialize;

use super::prices::{Class, Prices};

/// For 30 days.
#[derive(Serialize)]
pub struct Bill {
    pub methods: Vec<MethodCost>,
    /// What belongs to no one method.
    pub other: Vec<OtherCost>,
    pub total: Dollars,
    /// What each table and global index would need to have provisioned.
    pub capacity: Vec<Provision>,
    /// The methods that the traffic file leaves out.
    pub unpriced: Vec<Text>,
    pub prices: Prices,
}

#[derive(Serialize)]
pub struct MethodCost {
    pub method: Text,
    pub calls: f64,
    pub cache_hits: f64,
    /// Of a call that the cache does not answer.
    pub per_call: Units,
    pub per_month: Units,
    pub dollars: Dollars,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Units {
    pub read_units: f64,
    pub write_units: f64,
    /// The part of `write_units` that goes to indexes.
    pub index_write_units: f64,
    /// The part of `write_units` that goes to receipts and unique markers.
    pub housekeeping_write_units: f64,
    pub vector_write_bytes: f64,
    pub vector_search_bytes: f64,
    pub object_puts: f64,
    pub object_gets: f64,
}

#[derive(Serialize)]
pub struct OtherCost {
    pub item: String,
    pub quantity: f64,
    pub unit: &'static str,
    pub dollars: Dollars,
}

#[derive(Serialize)]
pub struct Provision {
    pub table: Text,
    pub index: Option<Text>,
    pub read_units: f64,
    pub write_units: f64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Dollars {
    pub on_demand: f64,
    pub provisioned: f64,
    pub on_demand_infrequent_access: f64,
    pub provisioned_infrequent_access: f64,
}

impl Dollars {
    /// `price` is told the class, and whether capacity is provisioned.
    pub(super) fn under(prices: &Prices, price: impl Fn(&Class, bool) -> f64) -> Self {
        Self {
            on_demand: price(&prices.standard, false),
            provisioned: price(&prices.standard, true),
            on_demand_infrequent_access: price(&prices.infrequent_access, false),
            provisioned_infrequent_access: price(&prices.infrequent_access, true),
        }
    }

    pub fn all(self) -> [f64; 4] {
        [self.on_demand, self.provisioned, self.on_demand_infrequent_access, self.provisioned_infrequent_access]
    }
}

impl Add for Dollars {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let ([a, b, c, d], [e, f, g, h]) = (self.all(), other.all());
        Self {
            on_demand: a + e,
            provisioned: b + f,
            on_demand_infrequent_access: c + g,
            provisioned_infrequent_access: d + h,
        }
    }
}

impl Units {
    pub(super) fn times(self, calls: f64) -> Self {
        Self {
            read_units: calls * self.read_units,
            write_units: calls * self.write_units,
            index_write_units: calls * self.index_write_units,
            housekeeping_write_units: calls * self.housekeeping_write_units,
            vector_write_bytes: calls * self.vector_write_bytes,
            vector_search_bytes: calls * self.vector_search_bytes,
            object_puts: calls * self.object_puts,
            object_gets: calls * self.object_gets,
        }
    }
}
