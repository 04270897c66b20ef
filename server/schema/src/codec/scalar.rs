//! Scalars on the wire.

use std::fmt::LowerExp;

use bytes::Bytes;
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};
use compact_str::format_compact;
use leadkey_store::{Number, Value};
use prost::encoding::WireType;

use super::wire::{Wire, first_fields, malformed, write_nested};
use crate::fault::{Fault, Result};
use crate::types::{Integer, Proto, Scalar, join_seconds, split_seconds};

impl Proto {
    pub(super) fn wire_type(&self) -> WireType {
        match self {
            Self::Float | Self::Integer(Integer::Fixed32 | Integer::Sfixed32) => WireType::ThirtyTwoBit,
            Self::Double | Self::Integer(Integer::Fixed64 | Integer::Sfixed64) => WireType::SixtyFourBit,
            Self::Integer(_) | Self::Bool | Self::Enum(_) => WireType::Varint,
            _ => WireType::LengthDelimited,
        }
    }

    /// The logical value of a payload; an absent payload is the default.
    pub(super) fn decode(&self, wire: Option<Wire<'_>>) -> Result<Value> {
        let wire = wire.unwrap_or(Wire::zero(self.wire_type()));
        Ok(Value::N(match (self, wire) {
            (Self::String, _) => return Ok(Value::S(wire.text()?.into())),
            (Self::Bytes, _) => return Ok(Value::B(Bytes::copy_from_slice(wire.bytes()?))),
            (Self::Bool, Wire::Varint(bits)) => return Ok(Value::Bool(bits != 0)),
            (Self::Integer(integer), _) => decode_integer(*integer, wire)?,
            (Self::Enum(_), _) => decode_integer(Integer::Int32, wire)?,
            (Self::Float, Wire::Fixed32(bits)) => from_float(f32::from_bits(bits))?,
            (Self::Double, Wire::Fixed64(bits)) => from_float(f64::from_bits(bits))?,
            (Self::Decimal, _) => wire.text()?.parse().map_err(Fault::request)?,
            (Self::Timestamp | Self::Duration, _) => {
                let [seconds, nanos] = integers(wire)?;
                let least = if *self == Self::Duration { -999_999_999 } else { 0 };
                if !(least..=999_999_999).contains(&nanos) {
                    return Err(Fault::request("has `nanos` out of range"));
                }
                join_seconds(seconds, nanos)
            }
            (Self::Date, _) => {
                let [year, month, day] = integers(wire)?;
                let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32);
                let date = date.ok_or_else(|| Fault::request("is not a whole date"))?;
                date.and_time(NaiveTime::MIN).and_utc().timestamp().into()
            }
            _ => return Err(malformed()),
        }))
    }

    /// Writes a logical value as a field, or with no `number` as one element of a packed field.
    #[inline]
    pub(super) fn encode(&self, logical: &Value, field: Slot, out: &mut Vec<u8>) -> Result<()> {
        let wire = match logical {
            Value::S(text) => Wire::Bytes(text.as_bytes()),
            Value::B(bytes) => Wire::Bytes(bytes),
            Value::Bool(flag) => Wire::Varint((*flag).into()),
            _ => return self.encode_number(logical.as_number().unwrap_or_default(), field, out),
        };
        field.write(wire, out);
        Ok(())
    }

    fn encode_number(&self, number: Number, field: Slot, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Integer(integer) => field.write(encode_integer(*integer, number)?, out),
            Self::Enum(_) => field.write(encode_integer(Integer::Int32, number)?, out),
            Self::Float => {
                let float = number.to_f32().ok_or_else(|| Fault::stored("is too large for a float"))?;
                field.write(Wire::Fixed32(float.to_bits()), out)
            }
            Self::Double => field.write(Wire::Fixed64(number.to_f64().to_bits()), out),
            Self::Timestamp | Self::Date | Self::Duration => return self.encode_time(number, field, out),
            _ => field.write(Wire::Bytes(number.to_text().as_bytes()), out),
        }
        Ok(())
    }

    fn encode_time(&self, time: Number, field: Slot, out: &mut Vec<u8>) -> Result<()> {
        Scalar::plain(self.clone()).check_range(time).map_err(Fault::stored)?;
        let (seconds, nanos) = split_seconds(time).unwrap_or_default();
        let parts = match self {
            Self::Date => {
                let date = DateTime::from_timestamp(seconds, 0).unwrap_or_default();
                [date.year().into(), date.month().into(), date.day().into()]
            }
            Self::Duration if seconds < 0 && nanos > 0 => [seconds + 1, i64::from(nanos) - 1_000_000_000, 0],
            _ => [seconds, nanos.into(), 0],
        };
        let (Slot::Always(number) | Slot::UnlessDefault(number)) = field else { return Err(malformed()) };
        write_nested(number, out, |out| {
            (1..)
                .zip(parts)
                .for_each(|(number, part)| Slot::UnlessDefault(number).write(Wire::Varint(part as u64), out));
            Ok(())
        })
    }
}

/// Where a scalar goes in its message.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Always(u32),
    UnlessDefault(u32),
    Packed,
}

impl Slot {
    #[inline]
    fn write(self, wire: Wire<'_>, out: &mut Vec<u8>) {
        match self {
            Self::UnlessDefault(_) if wire.is_zero() => {}
            Self::Always(number) | Self::UnlessDefault(number) => wire.write(number, out),
            Self::Packed => wire.write_payload(out),
        }
    }
}

impl Scalar {
    pub(super) fn wire_type(&self) -> WireType {
        if self.wrapped { WireType::LengthDelimited } else { self.proto.wire_type() }
    }

    /// A payload to the stored form.
    pub(super) fn decode(&self, wire: Option<Wire<'_>>) -> Result<Value> {
        let payload = match wire {
            Some(wrapper) if self.wrapped => first_fields::<1>(wrapper.bytes()?)?[0],
            _ => wire,
        };
        self.store(self.proto.decode(payload)?)
    }

    #[inline]
    pub(super) fn encode(&self, stored: &Value, field: Slot, out: &mut Vec<u8>) -> Result<()> {
        let logical =
            if matches!(stored, Value::Null) { std::borrow::Cow::Owned(self.default()) } else { self.load(stored)? };
        match field {
            Slot::Always(number) if self.wrapped => {
                write_nested(number, out, |out| self.proto.encode(&logical, Slot::UnlessDefault(1), out))
            }
            _ => self.proto.encode(&logical, field, out),
        }
    }
}

fn integers<const N: usize>(message: Wire<'_>) -> Result<[i64; N]> {
    let mut values = [0; N];
    for (value, field) in values.iter_mut().zip(first_fields::<N>(message.bytes()?)?) {
        match field {
            Some(Wire::Varint(bits)) => *value = bits as i64,
            Some(_) => return Err(malformed()),
            None => {}
        }
    }
    Ok(values)
}

fn decode_integer(integer: Integer, wire: Wire<'_>) -> Result<Number> {
    let unzigzag = |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64);
    Ok(match (integer, wire) {
        (Integer::Int32, Wire::Varint(bits)) => i64::from(bits as i32).into(),
        (Integer::Uint32, Wire::Varint(bits)) => u64::from(bits as u32).into(),
        (Integer::Sint32, Wire::Varint(bits)) => unzigzag((bits as u32).into()).into(),
        (Integer::Sint64, Wire::Varint(bits)) => unzigzag(bits).into(),
        (Integer::Int64, Wire::Varint(bits)) | (Integer::Sfixed64, Wire::Fixed64(bits)) => (bits as i64).into(),
        (Integer::Uint64, Wire::Varint(bits)) | (Integer::Fixed64, Wire::Fixed64(bits)) => bits.into(),
        (Integer::Fixed32, Wire::Fixed32(bits)) => u64::from(bits).into(),
        (Integer::Sfixed32, Wire::Fixed32(bits)) => i64::from(bits as i32).into(),
        _ => return Err(malformed()),
    })
}

fn encode_integer(integer: Integer, number: Number) -> Result<Wire<'static>> {
    let value = integer.fit(number).ok_or_else(|| Fault::stored(integer.misfit()))?;
    Ok(match integer {
        Integer::Sint32 | Integer::Sint64 => Wire::Varint(((value << 1) ^ (value >> 127)) as u64),
        Integer::Fixed32 | Integer::Sfixed32 => Wire::Fixed32(value as u32),
        Integer::Fixed64 | Integer::Sfixed64 => Wire::Fixed64(value as u64),
        _ => Wire::Varint(value as u64),
    })
}

/// The shortest decimal that reads back as the same float.
pub(crate) fn from_float(value: impl LowerExp) -> Result<Number> {
    format_compact!("{value:e}").parse().map_err(Fault::request)
}
