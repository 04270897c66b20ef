//! The engine's own rows: the head, sizes, transaction tokens and the change log.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leadkey_store::Result;

use super::bytes::{Reader, put_bytes, put_number};
use super::{SpaceId, undecodable};

/// No count or size grows this far, and one that did could overflow a sum.
const COUNTS_BELOW: u64 = 1 << 56;
/// The year 10,000, which a date cannot be written in.
const TIMES_BELOW: u64 = 253_402_300_800_000_000;

/// Times are stored as microseconds since the Unix epoch.
pub fn is_a_time(micros: u64) -> bool {
    micros < TIMES_BELOW
}

/// History starts on a whole second, so that the time shown for its start can be restored to.
pub fn whole_second(micros: u64) -> u64 {
    micros - micros % 1_000_000
}

pub fn time_of(micros: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros)
}

/// Where the database stands. Every commit rewrites it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Head {
    /// Counts commits without a gap, which is how a lost one is noticed.
    pub commit: u64,
    /// Of the last commit. It never goes back, even when the clock does.
    pub time: u64,
    /// The log holds the changes numbered `first_change..next_change`, which are all since `history_from`.
    pub first_change: u64,
    pub next_change: u64,
    pub history_from: u64,
    pub last_space: SpaceId,
    /// Random, and drawn anew by a restore, so that no feed cursor outlives the history that it points into.
    pub lineage: u64,
    /// No change from this number on has an erased image. It is not stored, but found on opening.
    pub erased_before: u64,
}

impl Head {
    pub fn encode(&self) -> Vec<u8> {
        let Self { commit, time, first_change, next_change, history_from, last_space, lineage, .. } = *self;
        numbers([commit, time, first_change, next_change, history_from, last_space.into(), lineage])
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let read = || {
            let [commit, time, first_change, next_change, history_from, last_space, lineage] =
                read_numbers(&mut Reader(row))?;
            let last_space = last_space.try_into().ok()?;
            Some(Self { commit, time, first_change, next_change, history_from, last_space, lineage, erased_before: 0 })
        };
        read().filter(Self::is_possible).ok_or_else(|| undecodable("the head row"))
    }

    fn is_possible(&self) -> bool {
        self.commit.max(self.next_change) < COUNTS_BELOW
            && self.first_change <= self.next_change
            && is_a_time(self.time.max(self.history_from))
            && self.last_space < SpaceId::MAX / 2
    }
}

/// Sizes are kept for this many equal ranges of the hash.
pub const SLOTS: usize = 64;

/// The items and billed bytes in each slot of a table or index.
#[derive(Clone)]
pub struct Sizes {
    pub items: [u64; SLOTS],
    pub bytes: [u64; SLOTS],
}

impl Sizes {
    pub const EMPTY: Self = Self { items: [0; SLOTS], bytes: [0; SLOTS] };

    /// Counts the replacement of a row. `None` is no row.
    pub fn replace(&mut self, hash: u32, old: Option<usize>, new: Option<usize>) {
        let slot = (hash >> (32 - SLOTS.ilog2())) as usize;
        self.items[slot] = (self.items[slot] + u64::from(new.is_some())).saturating_sub(u64::from(old.is_some()));
        self.bytes[slot] = (self.bytes[slot] + new.unwrap_or(0) as u64).saturating_sub(old.unwrap_or(0) as u64);
    }

    pub fn encode(&self) -> Vec<u8> {
        numbers(self.items.into_iter().chain(self.bytes))
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut reader = Reader(row);
        let is_possible = |slots: &[u64; SLOTS]| slots.iter().all(|count| *count < COUNTS_BELOW);
        let mut slots = || read_numbers(&mut reader).filter(is_possible).ok_or_else(|| undecodable("a size row"));
        Ok(Self { items: slots()?, bytes: slots()? })
    }
}

/// A transaction that was applied under a client's token.
pub struct Token {
    pub time: u64,
    /// A hash of the writes.
    pub fingerprint: u64,
    /// What each write was billed on.
    pub sizes: Vec<u64>,
}

impl Token {
    const LIFETIME_MICROS: u64 = 600_000_000;

    pub fn is_live(&self, now: u64) -> bool {
        now.saturating_sub(self.time) < Self::LIFETIME_MICROS
    }

    pub fn encode(&self) -> Vec<u8> {
        numbers([self.time, self.fingerprint].into_iter().chain(self.sizes.iter().copied()))
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut reader = Reader(row);
        let [time, fingerprint] = read_numbers(&mut reader).ok_or_else(|| undecodable("a token row"))?;
        Ok(Self { time, fingerprint, sizes: std::iter::from_fn(|| reader.number()).collect() })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Write = 0,
    Expiry = 1,
    Restore = 2,
}

/// One change to one item. The images are encoded items.
pub struct LogRecord<'a> {
    /// Never before that of an earlier record.
    pub time: u64,
    /// What the clock read, which is earlier where it has stepped back.
    pub clock: u64,
    pub table: SpaceId,
    pub cause: Cause,
    /// How many later records belong to the same transaction.
    pub following: u64,
    pub old: Option<&'a [u8]>,
    pub new: Option<&'a [u8]>,
}

impl<'a> LogRecord<'a> {
    const NO_TABLE: SpaceId = 0;

    /// With no image left it is of no table, and only keeps its place in the log.
    pub fn without(mut self, old: bool, new: bool) -> Self {
        if old {
            self.old = None;
        }
        if new {
            self.new = None;
        }
        if self.old.is_none() && self.new.is_none() {
            self.table = Self::NO_TABLE;
        }
        self
    }

    pub fn is_erased(&self) -> bool {
        self.table == Self::NO_TABLE
    }

    pub fn encode(&self) -> Vec<u8> {
        let images = [self.old.unwrap_or_default(), self.new.unwrap_or_default()];
        let mut out = Vec::with_capacity(32 + images[0].len() + images[1].len());
        for number in [self.time, self.table.into(), self.cause as u64, self.following] {
            put_number(&mut out, number);
        }
        images.into_iter().for_each(|image| put_bytes(&mut out, image));
        if self.clock != self.time {
            put_number(&mut out, self.clock);
        }
        out
    }

    pub fn decode(row: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(row);
        let mut read = || {
            let [time, table, cause, following] = read_numbers(&mut reader)?;
            let cause =
                [Cause::Write, Cause::Expiry, Cause::Restore].into_iter().find(|known| *known as u64 == cause)?;
            let [old, new] =
                [reader.bytes()?, reader.bytes()?].map(|image| Some(image).filter(|image| !image.is_empty()));
            let (table, clock) = (table.try_into().ok()?, if reader.0.is_empty() { time } else { reader.number()? });
            is_a_time(time).then_some(Self { time, clock, table, cause, following, old, new })
        };
        read().ok_or_else(|| undecodable("a record of the change log"))
    }
}

fn numbers(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    numbers.into_iter().for_each(|number| put_number(&mut out, number));
    out
}

fn read_numbers<const N: usize>(reader: &mut Reader<'_>) -> Option<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = reader.number()?;
    }
    Some(numbers)
}
