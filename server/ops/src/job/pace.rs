//! Keeping a job's use of one table inside a rate.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use leadkey_store::settings::{Throughput, Units};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

/// A scan, and a tenant's deletes, may all fall on one partition. These leave most of its reads, and half its writes.
const MOST_BY_DEFAULT: Units = Units { read: 1000, write: 500 };
/// By default a job takes one part in this many of a table's provisioned or maximum units.
const SHARES: u32 = 4;

/// Units a second on each table. `None` is the default.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub read: Option<Rate>,
    pub write: Option<Rate>,
}

/// `None` is unlimited.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Rate(pub Option<NonZeroU32>);

#[derive(Debug, Serialize)]
pub struct TableLimits {
    pub read_units_per_second: Rate,
    pub write_units_per_second: Rate,
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let units = (text != "unlimited").then(|| text.parse());
        units.transpose().map(Self).or(Err("give a whole number above 0, or `unlimited`"))
    }
}

pub struct Meter {
    pub read: Pace,
    pub write: Pace,
}

impl Meter {
    /// `capacity` is that of the table, then of each global index. Without it the default is unlimited.
    pub fn new(limits: Limits, capacity: Option<&[Throughput]>) -> Self {
        let by_default = |sharers: usize, kind: fn(Units) -> u32| {
            let Some(capacity) = capacity else { return Rate(None) };
            let caps = capacity.iter().take(sharers).map(|it| kind(it.provisioned.unwrap_or(it.maximum)));
            let shares = caps.filter(|cap| *cap > 0).map(|cap| cap.div_ceil(SHARES));
            Rate(NonZeroU32::new(shares.fold(kind(MOST_BY_DEFAULT), u32::min)))
        };
        Self {
            read: Pace::new(limits.read.unwrap_or_else(|| by_default(1, |units| units.read))),
            // An index that is throttled throttles the table's writes.
            write: Pace::new(limits.write.unwrap_or_else(|| by_default(usize::MAX, |units| units.write))),
        }
    }

    pub fn limits(&self) -> TableLimits {
        TableLimits { read_units_per_second: self.read.rate, write_units_per_second: self.write.rate }
    }
}

/// A bucket that holds one second's units. A request pays its estimate first, and the difference once it is known.
pub struct Pace {
    rate: Rate,
    /// The units in hand, or owed, and when that was.
    balance: Mutex<(f64, Instant)>,
}

impl Pace {
    fn new(rate: Rate) -> Self {
        Self { rate, balance: Mutex::new((f64::INFINITY, Instant::now())) }
    }

    pub fn units_per_second(&self) -> f64 {
        self.rate.0.map_or(f64::INFINITY, |rate| rate.get().into())
    }

    pub async fn reserve(&self, units: f64) {
        let wait = self.charge(units);
        if units > 0.0 && !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }

    /// Gives the time until the balance is paid. Negative units are a refund.
    pub fn charge(&self, units: f64) -> Duration {
        let rate = self.units_per_second();
        if rate.is_infinite() {
            return Duration::ZERO;
        }
        let (balance, at) = &mut *self.balance.lock();
        let earned = std::mem::replace(at, Instant::now()).elapsed().as_secs_f64() * rate;
        *balance = (*balance + earned).min(rate) - units;
        Duration::try_from_secs_f64(-*balance / rate).unwrap_or_default()
    }
}
