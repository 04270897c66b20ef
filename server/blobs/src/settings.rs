//! The `[large]` section.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

/// A day more than DynamoDB's point-in-time recovery can go back.
const DYNAMODB_RETENTION: Duration = Duration::from_hours(36 * 24);
const HOUR: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub bucket: Option<String>,
    pub prefix: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    #[serde(deserialize_with = "leadkey_store::duration::positive")]
    pub retention: Option<Duration>,
    #[serde(deserialize_with = "leadkey_store::duration::positive")]
    pub collect_interval: Option<Duration>,
    pub collect_read_units_per_second: Option<NonZeroU32>,
    pub in_flight_mb: Option<NonZeroU32>,
    pub tenant_in_flight_mb: Option<NonZeroU32>,
}

/// When objects are collected.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// How long an object is kept after it is first seen without its item.
    pub retention: Duration,
    /// No orphan is deleted, however long ago it was marked.
    pub only_marks: bool,
    pub interval: Duration,
    pub read_units_per_second: u32,
}

impl Settings {
    /// `history` is the embedded engine's, and `None` on DynamoDB.
    pub fn timing(&self, history: Option<Duration>) -> Result<Timing, String> {
        let retention = self.retention.unwrap_or(history.map_or(DYNAMODB_RETENTION, |history| history + HOUR));
        if history.is_some_and(|history| retention < history) {
            return Err("large.retention is shorter than backend.history, so a restore could lack objects".into());
        }
        let (interval, units) = if history.is_some() { (HOUR, 2000) } else { (24 * HOUR, 100) };
        Ok(Timing {
            retention,
            only_marks: false,
            interval: self.collect_interval.unwrap_or(interval),
            read_units_per_second: self.collect_read_units_per_second.map_or(units, NonZeroU32::get),
        })
    }

    /// The first key that is set, of those that only S3 has.
    pub fn first_key_of_s3(&self) -> Option<&'static str> {
        let keys = [
            ("bucket", &self.bucket),
            ("prefix", &self.prefix),
            ("endpoint", &self.endpoint),
            ("region", &self.region),
        ];
        keys.into_iter().find_map(|(key, value)| value.is_some().then_some(key))
    }

    /// The bytes of large values that all calls, and one tenant's calls, may hold at once.
    pub fn bytes_in_flight(&self) -> (usize, usize) {
        let bytes = |mb: NonZeroU32| (mb.get() as usize) << 20;
        let all = self.in_flight_mb.map_or(128 << 20, bytes);
        (all, self.tenant_in_flight_mb.map_or(all / 2, bytes).min(all))
    }
}

impl Timing {
    /// The collector leaves a younger object alone, as its item may still be on the way.
    pub(crate) fn grace(self) -> Duration {
        self.retention.min(HOUR)
    }

    /// How long after an upload began its item may still be sent.
    pub fn write_window(self) -> Duration {
        self.grace() / 2
    }
}
