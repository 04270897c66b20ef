//! The forms in which times are stored.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use leadkey_schema::types::{Proto, Scalar, Storage, TimeFormat};
use leadkey_store::{Number, Value};

pub const DATE: &str = "%Y-%m-%d";
/// In order of length, but for the last, which has 0, 3, 6 or 9 digits as the time needs.
const SECONDS: [&str; 6] = ["", ":%S", ":%S%.3f", ":%S%.6f", ":%S%.9f", ":%S%.f"];
const ZONES: [&str; 4] = ["Z", "", "%:z", "%z"];
/// The years 2001 to 2286, in seconds. A number outside them is more likely a count or a duration.
const LIKELY: Range<i128> = 1_000_000_000..10_000_000_000;

static FORMATS: LazyLock<Vec<(String, Scalar)>> = LazyLock::new(|| {
    let mut formats = vec![DATE.to_owned(), "%Y%m%dT%H%M%SZ".to_owned()];
    for separator in ["T", " "] {
        for seconds in SECONDS {
            formats.extend(ZONES.map(|zone| format!("{DATE}{separator}%H:%M{seconds}{zone}")));
        }
    }
    let with_scalar = |format: String| {
        let storage = Storage::Formatted(Arc::new(TimeFormat::new(&format)?));
        Some((format, Scalar { storage, ..Scalar::plain(Proto::Timestamp) }))
    };
    formats.into_iter().filter_map(with_scalar).collect()
});

#[derive(Clone, Copy, PartialEq)]
pub enum Epoch {
    Seconds,
    Millis,
    /// Seconds with a fraction.
    Exact,
}

impl Epoch {
    /// The unit in which every one of these numbers is a likely time.
    pub fn of(numbers: &[Number]) -> Option<Self> {
        let are_likely =
            |places| numbers.iter().all(|it| it.floor_scaled(places).is_some_and(|it| LIKELY.contains(&it)));
        let have_places = |places: i16| numbers.iter().all(|number| number.parts().2 >= -places);
        if numbers.is_empty() {
            None
        } else if are_likely(0) && have_places(0) {
            Some(Self::Seconds)
        } else if are_likely(0) && have_places(9) {
            Some(Self::Exact)
        } else if are_likely(-3) && have_places(0) {
            Some(Self::Millis)
        } else {
            None
        }
    }

    pub fn encoding(self) -> &'static str {
        match self {
            Self::Seconds => "EPOCH_SECONDS",
            Self::Millis => "EPOCH_MILLIS",
            Self::Exact => "NUMBER",
        }
    }
}

/// The format in which every value reads, and is written back the same.
pub fn exact_format(values: &[&Value]) -> Option<&'static str> {
    first_format(values, |again, value| again == value)
}

/// The shortest format that holds every value, where they differ only in how many digits their fractions have. Go, for
/// one, drops a fraction's last zeros.
pub fn format_but_for_precision(values: &[&Value]) -> Option<&'static str> {
    let format = first_format(values, |again, value| without_last_zeros(again) == without_last_zeros(value))?;
    // Other code may not read as many digits as it never writes. .NET writes seven, which no format does.
    let (_, scalar) = FORMATS.iter().find(|(its, _)| its == format)?;
    let exact = values.iter().filter(|value| rewritten(scalar, value).as_ref() == Some(**value)).count();
    (10 * exact >= values.len()).then_some(format)
}

/// Whether every value is a time of day on a date, in whichever spelling and zone.
pub fn are_times(values: &[&Value]) -> bool {
    let is_time =
        |value: &&Value| value.size() > DATE.len() + 2 && FORMATS.iter().any(|(_, it)| it.load(value).is_ok());
    start_with_years(values) && values.iter().all(is_time)
}

/// Whether the text order of times in this format is their order.
pub fn sorts(format: &str) -> bool {
    TimeFormat::new(format).is_some_and(|format| format.sorts)
}

fn first_format(values: &[&Value], is_same: impl Fn(&str, &str) -> bool) -> Option<&'static str> {
    if !start_with_years(values) {
        return None;
    }
    let survives = |scalar: &Scalar, value: &Value| {
        let again = rewritten(scalar, value);
        again.as_ref().and_then(Value::as_text).zip(value.as_text()).is_some_and(|(a, b)| is_same(a, b))
    };
    let (format, _) = FORMATS.iter().find(|(_, scalar)| values.iter().all(|value| survives(scalar, value)))?;
    Some(format)
}

fn rewritten(scalar: &Scalar, value: &Value) -> Option<Value> {
    scalar.store(scalar.load(value).ok()?.into_owned()).ok()
}

/// A quick test, which spares most text the formats.
fn start_with_years(values: &[&Value]) -> bool {
    let year = |value: &Value| value.as_text()?.get(..4)?.parse::<u16>().ok();
    !values.is_empty() && values.iter().all(|value| year(value).is_some())
}

fn without_last_zeros(time: &str) -> String {
    let Some((start, rest)) = time.split_once('.') else { return time.into() };
    let zone = rest.trim_start_matches(|found: char| found.is_ascii_digit());
    match rest[..rest.len() - zone.len()].trim_end_matches('0') {
        "" => format!("{start}{zone}"),
        fraction => format!("{start}.{fraction}{zone}"),
    }
}
