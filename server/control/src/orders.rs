//! What operators have said of a table. Sidecars read these, and their role cannot write them.

use std::collections::{BTreeMap, BTreeSet};

use leadkey_store::Text;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Of one break, from one recorded layout.
    Accepted(String),
    /// A build's token.
    Finished(String),
    /// `ended` is in microseconds since 1970.
    Erasure { tenant: Text, ended: Option<u64> },
}

#[derive(Debug, Clone, Default)]
pub struct Orders {
    pub accepted: BTreeSet<String>,
    pub finished: BTreeSet<String>,
    pub erasures: BTreeMap<Text, Option<u64>>,
}

impl Order {
    /// A later order with the same key replaces it.
    pub fn key(&self) -> String {
        match self {
            Self::Accepted(key) => format!("accepted#{key}"),
            Self::Finished(token) => format!("finished#{token}"),
            Self::Erasure { tenant, .. } => format!("erasure#{tenant}"),
        }
    }
}

impl FromIterator<Order> for Orders {
    fn from_iter<T: IntoIterator<Item = Order>>(all: T) -> Self {
        let mut orders = Self::default();
        for order in all {
            match order {
                Order::Accepted(key) => drop(orders.accepted.insert(key)),
                Order::Finished(token) => drop(orders.finished.insert(token)),
                Order::Erasure { tenant, ended } => drop(orders.erasures.insert(tenant, ended)),
            }
        }
        orders
    }
}
