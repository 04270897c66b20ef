//! Times as text, and as exact seconds since 1970.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, FixedOffset, Utc};
use leadkey_store::{Number, Text};

pub const DAY_SECONDS: i64 = 86_400;
/// Of the year 9999.
pub const LAST_SECOND: i64 = 253_402_300_799;
pub(super) const TIMES: RangeInclusive<i128> = -62_135_596_800..=LAST_SECOND as i128;
pub(super) const DURATIONS: RangeInclusive<i128> = -315_576_000_000..=315_576_000_000;
const NANOS: i128 = 1_000_000_000;
const RFC_3339: &str = "%Y-%m-%dT%H:%M:%S%.6fZ";
const DATE: &str = "%Y-%m-%d";
/// 2000 to 2068, in seconds: these read back from any format that has a year.
const TWO_DIGIT_YEARS: RangeInclusive<i128> = 946_684_800..=3_124_223_999;

pub fn join_seconds(seconds: i64, nanos: i64) -> Number {
    // At most 29 digits, so always in range.
    let total = i128::from(seconds) * NANOS + i128::from(nanos);
    Number::from_parts(total < 0, total.unsigned_abs(), -9).unwrap_or_default()
}

/// Whole seconds, rounded down, and the nanoseconds after them.
pub fn split_seconds(seconds: Number) -> Option<(i64, u32)> {
    let total = seconds.floor_scaled(9)?;
    Some((total.div_euclid(NANOS).try_into().ok()?, total.rem_euclid(NANOS) as u32))
}

/// How many digits another writer gives the fraction of a second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Digits {
    Exactly(usize),
    /// No trailing zeros.
    Fewest,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TimeFormat {
    source: String,
    items: Vec<Item<'static>>,
    /// The length of every time in this form, where that is constant.
    pub width: Option<usize>,
    /// Whether text order is time order, within one zone. Fractions of varying length may be out of order in a second.
    pub sorts: bool,
    pub has_zone: bool,
    /// The text of any time with its digits as zeros, where times differ in nothing else.
    outline: Option<Text>,
    /// One of our own, in which every time is known to read back.
    is_standard: bool,
    /// What comes before and after the fraction, in a format that reads fractions of any length.
    around_fraction: Option<Arc<[TimeFormat; 2]>>,
    /// In place of the format's own fraction.
    digits: Option<Digits>,
}

impl TimeFormat {
    pub fn rfc_3339() -> Arc<Self> {
        static FORMAT: LazyLock<Arc<TimeFormat>> = LazyLock::new(|| Arc::new(TimeFormat::unchecked(RFC_3339)));
        FORMAT.clone()
    }

    pub fn date() -> Arc<Self> {
        Arc::new(Self::unchecked(DATE))
    }

    /// `None` for a format that is not strftime, or whose text cannot be read back.
    pub fn new(source: &str) -> Option<Self> {
        let format = Self::unchecked(source);
        let mut times = samples().filter(|time| TWO_DIGIT_YEARS.contains(&time.floor_scaled(0).unwrap_or_default()));
        times.all(|time| format.print(time).is_some()).then_some(format)
    }

    fn unchecked(source: &str) -> Self {
        let items = StrftimeItems::new(source).parse_to_owned().unwrap_or_default();
        let has_zone = ["%z", "%:z", "%::z", "%:::z", "%#z", "%+"].iter().any(|zone| source.contains(zone));
        let is_standard = [RFC_3339, DATE].contains(&source);
        let expanded = source.replace("%+", "%Y-%m-%dT%H:%M:%S%.f%:z");
        let halves = expanded.split_once(if source == RFC_3339 { "%.6f" } else { "%.f" });
        let mut format = Self {
            source: source.into(),
            items,
            width: None,
            sorts: false,
            outline: None,
            has_zone,
            is_standard,
            around_fraction: halves.map(|(before, after)| Arc::new([before, after].map(Self::unchecked))),
            digits: None,
        };
        let samples: Vec<Text> = samples().filter_map(|time| format.write(time)).collect();
        format.width = samples.first().map(Text::len).filter(|width| samples.iter().all(|text| text.len() == *width));
        format.outline = samples.first().map(|text| outline(text));
        format.outline.take_if(|first| samples.iter().any(|text| outline(text) != *first));
        format.sorts = match format.around_fraction.as_deref() {
            Some([seconds, _]) => seconds.sorts && seconds.tells_seconds(),
            None => format.width.is_some() && samples.is_sorted(),
        };
        format
    }

    /// Times of every size in this form.
    pub(crate) fn examples(&self) -> impl Iterator<Item = Text> {
        samples().filter_map(|time| self.print(time))
    }

    fn tells_seconds(&self) -> bool {
        let [first, next] = [0, 1].map(|step| self.write((*TWO_DIGIT_YEARS.start() as i64 + step).into()));
        first != next
    }

    /// Whether other writers' times in this form can have fractions of any length.
    pub fn reads_any_fraction(&self) -> bool {
        self.around_fraction.is_some()
    }

    /// The form with another fraction. It refuses a time that it would have to round.
    pub fn with_digits(&self, digits: Digits) -> Self {
        Self { digits: Some(digits), ..self.clone() }
    }

    /// Where fractions vary: text that no spelling of this time or a later one sorts before, and the text that every
    /// spelling of this second starts with.
    pub fn starts(&self, time: Number) -> Option<[Text; 2]> {
        let [seconds, _] = self.around_fraction.as_deref()?;
        let second = seconds.print(time)?;
        Some([second.clone() + &fraction(time, Digits::Fewest)?, second])
    }

    /// Whether mirroring each digit reverses the order. A name or a space where a digit may be would keep its place.
    pub fn reverses(&self) -> bool {
        self.sorts && self.outline.is_some()
    }

    /// `None` for a time that would read back as another, such as 1950 with a two-digit year, or that lacks the shape
    /// on which keys rely, such as the year 999 without padding.
    pub fn print(&self, seconds: Number) -> Option<Text> {
        if let Some(digits) = self.digits {
            return self.print_with(digits, seconds);
        }
        let text = self.write(seconds)?;
        let reads_back = || {
            let read = self.parse(&text)?;
            let lost = seconds.checked_sub(read).ok()?.floor_scaled(0)?;
            Some((0..366 * i128::from(DAY_SECONDS)).contains(&lost) && self.write(read)? == text)
        };
        let keeps_shape = || {
            self.width.is_none_or(|width| text.len() == width)
                && self.outline.as_ref().is_none_or(|usual| outline(&text) == usual)
        };
        (self.is_standard || (keeps_shape() && reads_back()?)).then_some(text)
    }

    pub(super) fn print_with(&self, digits: Digits, seconds: Number) -> Option<Text> {
        let [before, after] = self.around_fraction.as_deref()?;
        Some(before.write(seconds)? + &fraction(seconds, digits)? + &after.write(seconds)?)
    }

    fn write(&self, seconds: Number) -> Option<Text> {
        let (seconds, nanos) = split_seconds(seconds)?;
        let mut text = Text::default();
        DateTime::<Utc>::from_timestamp(seconds, nanos)?
            .format_with_items(self.items.iter())
            .write_to(&mut text)
            .ok()?;
        Some(text)
    }

    /// The default format reads any RFC 3339 time.
    pub fn parse(&self, text: &str) -> Option<Number> {
        if self.source == RFC_3339 {
            return DateTime::parse_from_rfc3339(text).ok().map(seconds_of);
        }
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.items.iter()).ok()?;
        complete(parsed)
    }
}

/// With its point. `None` where the time has more digits.
fn fraction(time: Number, digits: Digits) -> Option<String> {
    let all = format!("{:09}", split_seconds(time)?.1);
    let needed = all.trim_end_matches('0').len();
    match if let Digits::Exactly(count) = digits { count } else { needed } {
        count if count < needed => None,
        0 => Some(String::new()),
        count => Some(format!(".{}", &all[..count])),
    }
}

/// Any of the usual spellings of ISO 8601: a date, perhaps with a time to the minute or finer, and perhaps with a zone.
pub(super) fn parse_iso(text: &str) -> Option<Number> {
    let (text, mut parsed) = (text.to_ascii_uppercase(), Parsed::new());
    // Java names the zone after its offset, and Go and Ruby may do so too.
    let mut rest = text.split('[').next()?.trim_end_matches(" UTC");
    let mut read = |format| {
        let mut tried = parsed.clone();
        let Ok(after) = parse_and_remainder(&mut tried, rest, StrftimeItems::new(format)) else { return false };
        (parsed, rest) = (tried, after);
        true
    };
    if text.find('-') != Some(4) || !read("%Y-%m-%d") {
        return None;
    }
    if read("T%H:%M") || read(" %H:%M") {
        read(":%S%.f");
        read("%#z");
    }
    let lacks_offset = text.contains('[') && parsed.offset().is_none();
    if rest.is_empty() && !lacks_offset { complete(parsed) } else { None }
}

/// What the text left out is the start of its period, in UTC.
fn complete(mut parsed: Parsed) -> Option<Number> {
    if parsed.timestamp().is_none() {
        // Each setter refuses to replace a value that the text gave.
        if parsed.to_naive_date().is_err() {
            let _ = (parsed.set_month(1), parsed.set_day(1));
        }
        if parsed.hour_mod_12().is_none() {
            let _ = parsed.set_hour(0);
        }
        let _ = (parsed.set_minute(0), parsed.set_offset(0));
    }
    parsed.to_datetime().ok().map(seconds_of)
}

fn seconds_of(time: DateTime<FixedOffset>) -> Number {
    join_seconds(time.timestamp(), time.timestamp_subsec_nanos().into())
}

fn outline(text: &str) -> Text {
    text.chars().map(|character| if character.is_ascii_digit() { '0' } else { character }).collect()
}

/// Rising times. Steps of every size from a nanosecond to decades carry each of a format's parts over.
fn samples() -> impl Iterator<Item = Number> {
    let steps = std::iter::successors(Some(0), |step| Some(step + step / 3 + 1));
    steps.take_while(|step| *step < 40 * 365 * i128::from(DAY_SECONDS) * NANOS).scan(
        946_684_799 * NANOS,
        |nanos, step| {
            *nanos += step;
            Some(join_seconds((*nanos / NANOS) as i64, (*nanos % NANOS) as i64))
        },
    )
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.source)
    }
}
