//! Exact decimal numbers, wide enough for the doubles that the generator uses and for their sums.

use std::fmt;
use std::ops::{Add, Neg};

const PLACES: usize = 26;
const ONE: i128 = 10_i128.pow(PLACES as u32);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal(i128);

impl Decimal {
    /// Reads digits with an optional sign and point. Anything else is the largest number, which no model expects.
    pub fn parse(text: &str) -> Self {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        Self(format!("{whole}{fraction:0<PLACES$.PLACES$}").parse().unwrap_or(i128::MAX))
    }

    /// The shortest decimal that reads back as `double`.
    pub fn from_f64(double: f64) -> Self {
        Self::parse(&double.to_string())
    }

    pub fn to_f64(self) -> f64 {
        self.to_string().parse().expect("a decimal is a valid double")
    }

    pub fn rounded(self) -> Self {
        Self::from_f64(self.to_f64())
    }
}

impl Add for Decimal {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let digits = format!("{sign}{}.{:0PLACES$}", (self.0 / ONE).abs(), (self.0 % ONE).abs());
        out.write_str(digits.trim_end_matches('0').trim_end_matches('.'))
    }
}
