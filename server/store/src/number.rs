//! Exact decimal numbers with DynamoDB's range.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::str::FromStr;

use crate::Text;

const MAX_DIGITS: u32 = 38;
const MAGNITUDES: std::ops::RangeInclusive<i64> = -130..=125;

/// Up to 38 significant digits, which fit a `u128`, so no operation allocates.
///
/// The coefficient never ends in zero, so equal numbers have equal fields.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(Rust, packed(8))]
pub struct Number {
    coefficient: u128,
    exponent: i16,
    negative: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("is not a decimal number")]
    Malformed,
    #[error("has more than 38 significant digits")]
    TooPrecise,
    #[error("is outside the range 1e-130 to 9.99e125")]
    OutOfRange,
}

impl Number {
    pub const ZERO: Self = Self { coefficient: 0, exponent: 0, negative: false };

    /// The number `coefficient * 10^exponent`.
    pub fn from_parts(negative: bool, mut coefficient: u128, mut exponent: i64) -> Result<Self, NumberError> {
        if coefficient == 0 {
            return Ok(Self::ZERO);
        }
        while coefficient.is_multiple_of(10) {
            coefficient /= 10;
            exponent = exponent.saturating_add(1);
        }
        let digits = coefficient.ilog10() + 1;
        if digits > MAX_DIGITS {
            return Err(NumberError::TooPrecise);
        }
        if !MAGNITUDES.contains(&exponent.saturating_add(i64::from(digits) - 1)) {
            return Err(NumberError::OutOfRange);
        }
        Ok(Self { coefficient, exponent: exponent as i16, negative })
    }

    /// The sign, coefficient and exponent that [`Self::from_parts`] takes.
    pub fn parts(self) -> (bool, u128, i16) {
        (self.negative, self.coefficient, self.exponent)
    }

    pub fn from_i128(value: i128) -> Result<Self, NumberError> {
        Self::from_parts(value < 0, value.unsigned_abs(), 0)
    }

    /// `None` for a fraction or a number too large.
    pub fn to_i128(self) -> Option<i128> {
        if self.exponent < 0 { None } else { self.floor_scaled(0) }
    }

    /// The largest integer not above `self * 10^places`.
    pub fn floor_scaled(self, places: i16) -> Option<i128> {
        let signed = if self.negative { -(self.coefficient as i128) } else { self.coefficient as i128 };
        let exponent = self.exponent + places;
        match 10i128.checked_pow(u32::from(exponent.unsigned_abs())) {
            power if exponent >= 0 => signed.checked_mul(power?),
            Some(power) => Some(signed.div_euclid(power)),
            None => Some(-i128::from(self.negative)),
        }
    }

    pub fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    pub fn negated(self) -> Self {
        Self { negative: !self.negative && !self.is_zero(), ..self }
    }

    /// The exact sum. Like DynamoDB, this refuses to round.
    pub fn checked_add(self, other: Self) -> Result<Self, NumberError> {
        if self.is_zero() || other.is_zero() {
            return Ok(if self.is_zero() { other } else { self });
        }
        let (high, low) = if self.exponent >= other.exponent { (self, other) } else { (other, self) };
        // Whatever overflows here is over 38 digits long after the sum too, as `low` ends in a non-zero digit.
        let aligned = 10u128
            .checked_pow((high.exponent - low.exponent) as u32)
            .and_then(|power| power.checked_mul(high.coefficient))
            .ok_or(NumberError::TooPrecise)?;
        let (negative, coefficient) = if high.negative == low.negative {
            (high.negative, aligned.checked_add(low.coefficient).ok_or(NumberError::TooPrecise)?)
        } else {
            (if aligned >= low.coefficient { high.negative } else { low.negative }, aligned.abs_diff(low.coefficient))
        };
        Self::from_parts(negative, coefficient, low.exponent.into())
    }

    pub fn checked_sub(self, other: Self) -> Result<Self, NumberError> {
        self.checked_add(other.negated())
    }

    /// The count of significant digits; 0 for zero.
    pub fn digits(self) -> u32 {
        { self.coefficient }.checked_ilog10().map_or(0, |log| log + 1)
    }

    /// The power of ten of the leading digit.
    pub fn magnitude(self) -> i32 {
        i32::from(self.exponent) + self.digits() as i32 - 1
    }

    /// Bytes that DynamoDB bills: digits pair up outward from the decimal point.
    pub fn size(self) -> usize {
        if self.is_zero() {
            return 1;
        }
        let pairs = self.magnitude().div_euclid(2) - i32::from(self.exponent).div_euclid(2) + 1;
        1 + pairs as usize + usize::from(self.negative)
    }

    pub fn to_text(self) -> Text {
        compact_str::format_compact!("{self}")
    }

    /// The nearest double. Every number is within a double's range.
    pub fn to_f64(self) -> f64 {
        const POWERS: [f64; 23] = [
            1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
            1e19, 1e20, 1e21, 1e22,
        ];
        match POWERS.get(usize::from(self.exponent.unsigned_abs())) {
            // Both operands are exact, so the one operation rounds correctly.
            Some(power) if self.coefficient < 1 << f64::MANTISSA_DIGITS => {
                let signed = self.coefficient as i64 as f64 * if self.negative { -1.0 } else { 1.0 };
                if self.exponent < 0 { signed / power } else { signed * power }
            }
            _ => self.parsed(),
        }
    }

    /// The nearest float; `None` for a number beyond a float's range.
    pub fn to_f32(self) -> Option<f32> {
        const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
        let double = self.to_f64();
        // Rounding twice goes wrong only where the double lies halfway between two floats.
        let may_be_halfway = double.to_bits().trailing_zeros() == DROPPED_BITS - 1 || !(double as f32).is_normal();
        Some(if may_be_halfway { self.parsed() } else { double as f32 }).filter(|float| float.is_finite())
    }

    pub fn is_within_f32(self) -> bool {
        // A number has at most 38 digits, and a float reaches 3e38.
        self.exponent <= 0 || self.to_f32().is_some()
    }

    fn parsed<F: FromStr + Default>(self) -> F {
        let (negative, coefficient, exponent) = self.parts();
        let sign = if negative { "-" } else { "" };
        compact_str::format_compact!("{sign}{coefficient}e{exponent}").parse().unwrap_or_default()
    }

    fn cmp_absolute(self, other: Self) -> Ordering {
        let widened = |number: Self| number.coefficient * 10u128.pow(MAX_DIGITS - number.digits());
        (!self.is_zero())
            .cmp(&!other.is_zero())
            .then_with(|| self.magnitude().cmp(&other.magnitude()))
            .then_with(|| widened(self).cmp(&widened(other)))
    }

    fn from_64_bits(negative: bool, mut coefficient: u64) -> Self {
        let mut exponent = 0;
        while coefficient != 0 && coefficient.is_multiple_of(10) {
            coefficient /= 10;
            exponent += 1;
        }
        Self { coefficient: coefficient.into(), exponent, negative }
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self::from_64_bits(value < 0, value.unsigned_abs())
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Self {
        Self::from_64_bits(false, value)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.negative, other.negative) {
            (false, false) => self.cmp_absolute(*other),
            (true, true) => other.cmp_absolute(*self),
            (negative, other_negative) => other_negative.cmp(&negative),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Self, NumberError> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, parse_exponent(exponent)?),
            None => (text, 0),
        };
        let (negative, unsigned) = split_sign(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if whole.len() + fraction.len() == 0 || !digits().all(|byte| byte.is_ascii_digit()) {
            return Err(NumberError::Malformed);
        }
        let trailing_zeros = digits().rev().take_while(|&byte| byte == b'0').count();
        let coefficient = digits()
            .take(whole.len() + fraction.len() - trailing_zeros)
            .try_fold(0u128, |sum, byte| sum.checked_mul(10)?.checked_add(u128::from(byte - b'0')))
            .ok_or(NumberError::TooPrecise)?;
        Self::from_parts(negative, coefficient, exponent.saturating_add(trailing_zeros as i64 - fraction.len() as i64))
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn parse_exponent(text: &str) -> Result<i64, NumberError> {
    let (_, digits) = split_sign(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(NumberError::Malformed);
    }
    text.parse().map_err(|_| NumberError::OutOfRange)
}

/// Plain decimal with no exponent, as DynamoDB returns numbers.
impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.negative {
            out.write_char('-')?;
        }
        let (coefficient, places) = (self.coefficient, usize::from(self.exponent.unsigned_abs()));
        if self.exponent >= 0 {
            return write!(out, "{coefficient}{:0<places$}", "");
        }
        match 10u128.checked_pow(places as u32) {
            Some(power) => write!(out, "{}.{:0places$}", coefficient / power, coefficient % power),
            None => write!(out, "0.{coefficient:0places$}"),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Number {
        text.parse().unwrap()
    }

    #[test]
    fn prints_normalised() {
        for (given, printed) in
            [("1.20", "1.2"), ("-0.0", "0"), ("+1e3", "1000"), (".05", "0.05"), ("007.", "7"), ("-12E-4", "-0.0012")]
        {
            assert_eq!(number(given).to_string(), printed);
        }
        assert_eq!(number(&number("1e-130").to_string()), number("1e-130"));
    }

    #[test]
    fn refuses_what_dynamodb_refuses() {
        for text in ["", "-", ".", "1e", "1e+", "0x1", "1 ", "NaN", "1.2.3", "--1"] {
            assert_eq!(text.parse::<Number>(), Err(NumberError::Malformed), "{text}");
        }
        for text in ["1e126", "1e-131", "1e999999999", "1e99999999999999999999"] {
            assert_eq!(text.parse::<Number>(), Err(NumberError::OutOfRange), "{text}");
        }
        assert_eq!("1".repeat(39).parse::<Number>(), Err(NumberError::TooPrecise));
    }

    #[test]
    fn sizes_follow_digit_pairs() {
        let sizes = [("0", 1), ("12", 2), ("100", 2), ("123", 3), ("1010", 3), ("1.5", 3), ("100.5", 4)];
        for (text, size) in sizes.into_iter().chain([("0.15", 2), ("-42", 3), ("1E125", 2), ("110", 3), ("0.012", 3)]) {
            assert_eq!(number(text).size(), size, "{text}");
        }
    }

    #[test]
    fn adds_exactly_at_the_edge_of_precision() {
        let nines = number(&"9".repeat(38));
        assert_eq!(nines.checked_add(number("1")), Ok(number("1e38")));
        assert_eq!(number("1.8e38").checked_sub(nines), Ok(number(&format!("8{}1", "0".repeat(36)))));
        assert_eq!(number("1e38").checked_add(number("1")), Err(NumberError::TooPrecise));
        assert_eq!(number("9e125").checked_add(number("9e125")), Err(NumberError::OutOfRange));
    }

    #[test]
    fn floats_are_the_nearest() {
        let mut rng = fastrand::Rng::with_seed(2);
        let random = (0..20_000).map(|_| format!("{}e{}", rng.i64(..) >> rng.u32(0..64), rng.i32(-60..30)));
        // These round to a double that is halfway between two floats.
        let halfway = ["1.00000005960464477539062500001", "7.038531e-26", "16777217.000000001"];
        for text in random.chain(halfway.map(String::from)) {
            assert_eq!(number(&text).to_f64(), text.parse::<f64>().unwrap(), "{text}");
            assert_eq!(number(&text).to_f32(), text.parse::<f32>().ok().filter(|float| float.is_finite()), "{text}");
        }
    }

    #[test]
    fn order_and_sums_agree_with_integers() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut thousandths = || i128::from(rng.i64(..) >> rng.u32(0..64)) * 10i128.pow(rng.u32(0..6));
        for _ in 0..20_000 {
            let (a, b) = (thousandths(), thousandths());
            let (x, y) = (number(&format!("{a}e-3")), number(&format!("{b}e-3")));
            assert_eq!(x.cmp(&y), a.cmp(&b));
            assert_eq!(x.checked_add(y).unwrap().floor_scaled(3), Some(a + b));
            assert_eq!(x.floor_scaled(0), Some(a.div_euclid(1000)));
            assert_eq!(number(&x.to_string()), x);
        }
    }
}
