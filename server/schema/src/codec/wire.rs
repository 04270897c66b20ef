//! The protobuf wire format.

use std::borrow::Cow;

use prost::encoding::{WireType, decode_key, decode_varint, encode_varint, encoded_len_varint};

use crate::fault::{Fault, Result};

/// One field's payload.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    Bytes(&'a [u8]),
}

pub(crate) fn malformed() -> Fault {
    Fault::request("is not valid protobuf for its type")
}

impl<'a> Wire<'a> {
    pub fn read(wire_type: WireType, input: &mut &'a [u8]) -> Result<Self> {
        let take = |length: usize, input: &mut &'a [u8]| input.split_off(..length).ok_or_else(malformed);
        let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        Ok(match wire_type {
            WireType::Varint => Self::Varint(decode_varint(input).map_err(|_| malformed())?),
            WireType::ThirtyTwoBit => Self::Fixed32(little_endian(take(4, input)?) as u32),
            WireType::SixtyFourBit => Self::Fixed64(little_endian(take(8, input)?)),
            WireType::LengthDelimited => {
                let length = decode_varint(input).ok().and_then(|length| length.try_into().ok());
                Self::Bytes(take(length.ok_or_else(malformed)?, input)?)
            }
            WireType::StartGroup | WireType::EndGroup => return Err(malformed()),
        })
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(malformed()) }
    }

    pub fn text(self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Fault::request("is not valid UTF-8"))
    }

    pub fn zero(wire_type: WireType) -> Self {
        match wire_type {
            WireType::Varint => Self::Varint(0),
            WireType::ThirtyTwoBit => Self::Fixed32(0),
            WireType::SixtyFourBit => Self::Fixed64(0),
            _ => Self::Bytes(&[]),
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Varint(0) | Self::Fixed32(0) | Self::Fixed64(0) | Self::Bytes([]))
    }

    #[inline]
    pub fn write(self, number: u32, out: &mut Vec<u8>) {
        let wire_type = match self {
            Self::Varint(_) => WireType::Varint,
            Self::Fixed32(_) => WireType::ThirtyTwoBit,
            Self::Fixed64(_) => WireType::SixtyFourBit,
            Self::Bytes(_) => WireType::LengthDelimited,
        };
        write_key(number, wire_type, out);
        self.write_payload(out);
    }

    #[inline]
    pub fn write_payload(self, out: &mut Vec<u8>) {
        match self {
            Self::Varint(value) => write_varint(value, out),
            Self::Fixed32(value) => out.extend(value.to_le_bytes()),
            Self::Fixed64(value) => out.extend(value.to_le_bytes()),
            Self::Bytes(bytes) => {
                write_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
        }
    }
}

#[inline]
fn write_key(number: u32, wire_type: WireType, out: &mut Vec<u8>) {
    write_varint(u64::from(number) << 3 | wire_type as u64, out);
}

/// Most keys and lengths take one byte, for which prost's general loop is several times slower.
#[inline]
fn write_varint(value: u64, out: &mut Vec<u8>) {
    if value < 0x80 { out.push(value as u8) } else { encode_varint(value, out) }
}

/// Each field of an encoded message, with its number. Callers stop at the first error.
pub(crate) fn fields(mut input: &[u8]) -> impl Iterator<Item = Result<(u32, Wire<'_>)>> {
    std::iter::from_fn(move || {
        (!input.is_empty()).then(|| {
            let (number, wire_type) = decode_key(&mut input).map_err(|_| malformed())?;
            Ok((number, Wire::read(wire_type, &mut input)?))
        })
    })
}

/// Fields 1 to `N` of a small message, such as a map entry or a timestamp.
pub(crate) fn first_fields<const N: usize>(input: &[u8]) -> Result<[Option<Wire<'_>>; N]> {
    let mut found = [None; N];
    for field in fields(input) {
        let (number, wire) = field?;
        if let Some(slot) = found.get_mut(number as usize - 1) {
            *slot = Some(wire);
        }
    }
    Ok(found)
}

/// The key and the value of a map's entry, where the value is a message: its occurrences merge.
pub(crate) fn message_entry(input: &[u8]) -> Result<(Option<Wire<'_>>, Cow<'_, [u8]>)> {
    let (mut key, mut value) = (None, Cow::default());
    for field in fields(input) {
        match field? {
            (1, wire) => key = Some(wire),
            (2, wire) => merge(&mut value, wire.bytes()?),
            _ => {}
        }
    }
    Ok((key, value))
}

/// Occurrences of a message merge, which is what decoding them end to end does.
pub(crate) fn merge<'a>(message: &mut Cow<'a, [u8]>, more: &'a [u8]) {
    if message.is_empty() { *message = more.into() } else { message.to_mut().extend(more) }
}

/// Writes a string, bytes or already encoded message field.
pub fn write_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    Wire::Bytes(bytes).write(number, out);
}

/// Writes a message field whose length is not known beforehand.
pub fn write_nested(number: u32, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    // Two bytes hold the length of a typical item, so its body is not moved.
    const RESERVED: usize = 2;
    write_key(number, WireType::LengthDelimited, out);
    let start = out.len();
    out.extend([0; RESERVED]);
    body(out)?;
    let length = (out.len() - start - RESERVED) as u64;
    let mut prefix = [0; 10];
    encode_varint(length, &mut prefix.as_mut_slice());
    match &prefix[..encoded_len_varint(length)] {
        prefix if prefix.len() == RESERVED => out[start..start + RESERVED].copy_from_slice(prefix),
        prefix => drop(out.splice(start..start + RESERVED, prefix.iter().copied())),
    }
    Ok(())
}

impl crate::Score {
    pub fn write(self, score: f64, out: &mut Vec<u8>) {
        let wire =
            if self.is_double { Wire::Fixed64(score.to_bits()) } else { Wire::Fixed32((score as f32).to_bits()) };
        wire.write(self.number, out);
    }
}
