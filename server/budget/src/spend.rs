//! What an account has spent in the current day and month, in UTC.

use std::time::Duration;

use chrono::{DateTime, Datelike, Months};
use serde::{Deserialize, Serialize};

use super::account::Refusal;
use super::rules::Limits;
use super::{READ, Units, WRITE};

const DAY_SECONDS: u64 = 86_400;
const CAP_NAMES: [[&str; 3]; 2] = [
    ["daily.read_units", "daily.write_units", "daily.dollars"],
    ["monthly.read_units", "monthly.write_units", "monthly.dollars"],
];

/// The day, then the month.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Spend(pub [Period; 2]);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Period {
    /// In seconds since the epoch.
    pub ends: u64,
    /// Through this sidecar.
    pub own: Units,
    /// Through the rest of the fleet, as last heard.
    pub others: Units,
}

impl Period {
    pub fn total(&self) -> Units {
        [READ, WRITE].map(|side| self.own[side] + self.others[side])
    }
}

impl Spend {
    /// Starts each period afresh once it has ended. A clock that steps back does not reopen a period. If it steps
    /// back by more than a day, it was wrong before, so the period keeps its spend and ends when the present one does.
    pub fn roll(&mut self, now: Duration) {
        let (now, [day, month]) = (now.as_secs(), &mut self.0);
        let day_ends = || (now / DAY_SECONDS + 1) * DAY_SECONDS;
        let month_ends = || month_end(now).unwrap_or(u64::MAX);
        if day.ends > now + 2 * DAY_SECONDS {
            (day.ends, month.ends) = (day_ends(), month_ends());
        }
        if now >= day.ends {
            *day = Period { ends: day_ends(), ..Period::default() };
        }
        if now >= month.ends {
            *month = Period { ends: month_ends(), ..Period::default() };
        }
    }

    pub fn add(&mut self, units: Units) {
        for period in &mut self.0 {
            period.own = [READ, WRITE].map(|side| period.own[side] + units[side]);
        }
    }

    pub fn is_zero(&self) -> bool {
        self.0.iter().all(|period| period.total() == [0.0; 2])
    }

    /// The cap that bars a call which needs these sides. The month comes first, as it is the longer wait.
    pub fn exhausted(&self, limits: &Limits, needs: [bool; 2], now: Duration) -> Option<Refusal> {
        let mut periods = self.0.iter().zip(limits.caps.as_ref()?).zip(CAP_NAMES).rev();
        periods.find_map(|((period, cap), names)| {
            let total = period.total();
            let measures = [
                (if needs[READ] { cap.read_units } else { None }, total[READ]),
                (if needs[WRITE] { cap.write_units } else { None }, total[WRITE]),
                (cap.dollars, limits.prices.dollars(total)),
            ];
            let (_, limit) =
                measures.iter().zip(names).find(|((cap, spent), _)| cap.is_some_and(|it| *spent >= it.0))?;
            Some(Refusal::Spent { limit, retry_after: Some(Duration::from_secs(period.ends).saturating_sub(now)) })
        })
    }
}

fn month_end(now: u64) -> Option<u64> {
    let first = DateTime::from_timestamp(now.try_into().ok()?, 0)?.date_naive().with_day(1)?;
    first.checked_add_months(Months::new(1))?.and_hms_opt(0, 0, 0)?.and_utc().timestamp().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Duration {
        Duration::from_secs(DateTime::parse_from_rfc3339(time).unwrap().timestamp() as u64)
    }

    #[test]
    fn days_and_months_start_afresh_at_midnight_utc_and_outlast_no_wrong_clock() {
        let mut spend = Spend::default();
        let mut add_one_at = |time| {
            spend.roll(at(time));
            spend.add([1.0, 0.0]);
            spend.0.map(|period| period.own[READ])
        };
        assert_eq!(add_one_at("2028-02-28T23:59:59Z"), [1.0, 1.0]);
        assert_eq!(add_one_at("2028-02-29T00:00:00Z"), [1.0, 2.0]);
        assert_eq!(add_one_at("2028-02-29T23:59:59Z"), [2.0, 3.0]);
        assert_eq!(add_one_at("2028-03-01T00:00:00Z"), [1.0, 1.0]);
        assert_eq!(add_one_at("2028-02-29T23:59:58Z"), [2.0, 2.0]);
        assert_eq!(add_one_at("2028-12-31T12:00:00Z"), [1.0, 1.0]);
        assert_eq!(add_one_at("2031-06-01T12:00:00Z"), [1.0, 1.0]);
        assert_eq!(add_one_at("2028-12-30T12:00:00Z"), [2.0, 2.0]);
        assert_eq!(add_one_at("2028-12-31T12:00:00Z"), [1.0, 3.0]);
        assert_eq!(spend.0[1].ends, at("2029-01-01T00:00:00Z").as_secs());
    }
}
