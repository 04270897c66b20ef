//! Single values: their proto types, and their stored and logical forms.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use leadkey_store::{Kind, Number, Text, Value};

use super::time::{self, TimeFormat};
use super::wrong_kind;
use crate::codec::from_float;
use crate::fault::{Fault, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct Scalar {
    pub proto: Proto,
    pub storage: Storage,
    /// Inside a wrapper message, such as `google.protobuf.Int64Value`.
    pub wrapped: bool,
    /// A time keeps the digits that its form would drop. A request names another writer's key by them.
    pub is_exact: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Proto {
    Integer(Integer),
    Float,
    Double,
    Bool,
    String,
    Bytes,
    /// A string field that holds an exact number.
    Decimal,
    Enum(Arc<EnumType>),
    /// Logically seconds since 1970, as is `Date`.
    Timestamp,
    Date,
    /// Logically seconds.
    Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Integer {
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Storage {
    /// The logical form itself.
    Logical,
    /// A number as decimal text, or an enum's spelling.
    Text,
    Formatted(Arc<TimeFormat>),
    /// A whole count of seconds (0 places) or milliseconds (3).
    Epoch {
        places: i16,
    },
    /// A bool as 1 or 0.
    Bit,
}

#[derive(Debug, PartialEq)]
pub struct EnumType {
    pub name: Text,
    /// Each value's number, proto name and stored spelling.
    pub values: Vec<(i32, Text, Text)>,
    pub zero_is_unspecified: bool,
}

impl Integer {
    pub fn range(self) -> RangeInclusive<i128> {
        match self {
            Self::Int32 | Self::Sint32 | Self::Sfixed32 => i32::MIN.into()..=i32::MAX.into(),
            Self::Int64 | Self::Sint64 | Self::Sfixed64 => i64::MIN.into()..=i64::MAX.into(),
            Self::Uint32 | Self::Fixed32 => 0..=u32::MAX.into(),
            Self::Uint64 | Self::Fixed64 => 0..=u64::MAX.into(),
        }
    }

    pub fn fit(self, number: Number) -> Option<i128> {
        number.to_i128().filter(|value| self.range().contains(value))
    }

    pub(crate) fn misfit(self) -> String {
        format!("is not a whole number from {} to {}", self.range().start(), self.range().end())
    }
}

impl Scalar {
    pub fn plain(proto: Proto) -> Self {
        Self { proto, storage: Storage::Logical, wrapped: false, is_exact: false }
    }

    pub fn kind(&self) -> Kind {
        match (&self.storage, &self.proto) {
            (Storage::Text | Storage::Formatted(_), _) | (_, Proto::String) => Kind::S,
            (Storage::Logical, Proto::Bool) => Kind::Bool,
            (_, Proto::Bytes) => Kind::B,
            _ => Kind::N,
        }
    }

    /// Whether the store's own comparisons give the logical answer.
    pub fn compares_as_stored(&self) -> bool {
        (self.storage == Storage::Logical && !self.is_a_float()) || matches!(self.proto, Proto::Enum(_) | Proto::Bool)
    }

    pub(crate) fn is_a_float(&self) -> bool {
        matches!(self.proto, Proto::Float | Proto::Double)
    }

    /// `None` where the value is no float, or needs no rounding.
    pub(super) fn nearest_float(&self, logical: &Value) -> Option<Value> {
        let number = logical.as_number()?;
        let nearest = match self.proto {
            Proto::Float => from_float(number.to_f32()?),
            Proto::Double if number.parts().1 >= 10u128.pow(f64::DIGITS) => from_float(number.to_f64()),
            _ => return None,
        };
        nearest.ok().map(Value::N)
    }

    pub(super) fn nearest_floats(&self, list: &[Value]) -> Option<Value> {
        let nearest = |value: &Value| self.nearest_float(value).unwrap_or_else(|| value.clone());
        self.is_a_float().then(|| Value::L(list.iter().map(nearest).collect()))
    }

    /// Whether storing a value can drop its finer part.
    pub fn rounds(&self) -> bool {
        matches!(self.storage, Storage::Formatted(_) | Storage::Epoch { .. })
    }

    /// A stored value as Leadkey would write what a read shows of it.
    pub fn rewritten(&self, stored: &Value) -> Result<Value> {
        self.store(self.shown(stored)?)
    }

    /// The logical value that a read shows. A float has its nearest value, and a time its whole nanoseconds.
    pub fn shown(&self, stored: &Value) -> Result<Value> {
        let logical = self.load(stored)?;
        let time = logical.as_number().filter(|_| self.has_nanoseconds()).and_then(time::split_seconds);
        let time = time.map(|(seconds, nanos)| Value::N(time::join_seconds(seconds, nanos.into())));
        Ok(time.or_else(|| self.nearest_float(&logical)).unwrap_or_else(|| logical.into_owned()))
    }

    pub(crate) fn has_nanoseconds(&self) -> bool {
        matches!(self.proto, Proto::Timestamp | Proto::Duration)
    }

    /// Whether the proto default is a value in its own right, as zero and false are and the empty string is not.
    pub fn has_zero(&self) -> bool {
        matches!(self.proto, Proto::Integer(_) | Proto::Float | Proto::Double | Proto::Bool | Proto::Enum(_))
    }

    pub fn default(&self) -> Value {
        match self.proto {
            Proto::String => Value::S(Text::const_new("")),
            Proto::Bytes => Value::B(Default::default()),
            Proto::Bool => Value::Bool(false),
            _ => Value::N(Number::ZERO),
        }
    }

    /// Stored to logical.
    #[inline]
    pub fn load<'a>(&self, stored: &'a Value) -> Result<Cow<'a, Value>> {
        if stored.kind() != self.kind() {
            return Err(wrong_kind(stored, self.kind()));
        }
        if matches!(self.storage, Storage::Logical) {
            return Ok(Cow::Borrowed(stored));
        }
        if matches!(self.storage, Storage::Bit) {
            return match stored.as_number().and_then(Number::to_i128) {
                Some(bit @ (0 | 1)) => Ok(Cow::Owned(Value::Bool(bit == 1))),
                _ => Err(Fault::stored("is neither 1 nor 0")),
            };
        }
        self.decode_number(stored).map(|number| Cow::Owned(Value::N(number)))
    }

    fn decode_number(&self, stored: &Value) -> Result<Number> {
        let text = stored.as_text().unwrap_or_default();
        match (&self.storage, &self.proto) {
            (Storage::Text, Proto::Enum(known)) => known
                .values
                .iter()
                .find(|(_, _, spelling)| spelling == text)
                .map(|(number, ..)| i64::from(*number).into())
                .ok_or_else(|| Fault::stored(format_args!("is not a value of {}", known.name))),
            (Storage::Formatted(format), _) => {
                let is_whole_day =
                    |time: &Number| time.to_i128().is_some_and(|it| it % i128::from(time::DAY_SECONDS) == 0);
                let other = || time::parse_iso(text).filter(|time| self.proto != Proto::Date || is_whole_day(time));
                let time = format.parse(text).or_else(other);
                time.ok_or_else(|| Fault::stored(format_args!("is not a time in the form `{format}`")))
            }
            (Storage::Epoch { places }, _) => {
                let (negative, coefficient, exponent) = stored.as_number().unwrap_or_default().parts();
                Number::from_parts(negative, coefficient, (exponent - places).into()).map_err(Fault::stored)
            }
            _ => text.parse().map_err(Fault::stored),
        }
    }

    /// Logical to stored. Refuses what the proto type could not read back; times lose what their format cannot hold.
    pub fn store(&self, logical: Value) -> Result<Value> {
        let number = match logical {
            Value::N(number) => number,
            Value::Bool(flag) if self.storage == Storage::Bit => return Ok(i64::from(flag).into()),
            _ => return Ok(logical),
        };
        self.check_range(number).map_err(Fault::request)?;
        Ok(match (&self.storage, &self.proto) {
            (Storage::Logical | Storage::Bit, _) => logical,
            (Storage::Text, Proto::Enum(known)) => known
                .values
                .iter()
                .find(|(value, ..)| Number::from(i64::from(*value)) == number)
                .map(|(_, _, spelling)| Value::S(spelling.clone()))
                .ok_or_else(|| Fault::request(format_args!("is not a value of {}", known.name)))?,
            (Storage::Text, _) => Value::S(number.to_text()),
            (Storage::Formatted(format), _) if self.is_exact => {
                let with = |count| format.print_with(time::Digits::Exactly(count), number);
                Value::S(with(6).or_else(|| with(9)).unwrap_or_default())
            }
            (Storage::Epoch { places }, _) if self.is_exact => {
                let (negative, coefficient, exponent) = number.parts();
                Value::N(Number::from_parts(negative, coefficient, (exponent + places).into()).map_err(Fault::request)?)
            }
            (Storage::Formatted(format), _) => Value::S(
                format.print(number).ok_or_else(|| Fault::request(format_args!("does not fit the form `{format}`")))?,
            ),
            (Storage::Epoch { places }, _) => {
                Value::N(Number::from_i128(number.floor_scaled(*places).unwrap_or_default()).map_err(Fault::request)?)
            }
        })
    }

    pub(crate) fn check_range(&self, number: Number) -> std::result::Result<(), String> {
        let within = |range: RangeInclusive<i128>| number.floor_scaled(0).is_some_and(|whole| range.contains(&whole));
        match self.proto {
            Proto::Integer(integer) if integer.fit(number).is_none() => Err(integer.misfit()),
            Proto::Enum(_) if Integer::Int32.fit(number).is_none() => Err(Integer::Int32.misfit()),
            Proto::Float if number.magnitude() >= 38 && !number.to_text().parse().is_ok_and(f32::is_finite) => {
                Err("is too large for a float".into())
            }
            Proto::Timestamp | Proto::Date if !within(time::TIMES) => Err("is outside the years 1 to 9999".into()),
            Proto::Duration if !within(time::DURATIONS) => Err("is longer than 10,000 years".into()),
            _ => Ok(()),
        }
    }
}
