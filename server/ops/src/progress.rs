//! How far a long job has got.

use std::fmt;

#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// Such as "loading `shop`".
    pub doing: String,
    pub items: u64,
    pub total: Option<u64>,
    pub read_units: f64,
    pub write_units: f64,
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { doing, items, total, read_units, write_units } = self;
        let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
        write!(out, "{doing}: {items}{total} items, {read_units:.0} read and {write_units:.0} write units")
    }
}
