//! An item as stored: its billed size, then its attributes in name order.

use bytes::Bytes;
use fjall::Slice;
use leadkey_store::{Item, ItemBuilder, Number, Result, Text, Value, limits};

use super::bytes::{Reader, put_bytes, put_number};

mod tag {
    pub const S: u8 = 0;
    pub const N: u8 = 1;
    pub const B: u8 = 2;
    pub const FALSE: u8 = 3;
    pub const TRUE: u8 = 4;
    pub const NULL: u8 = 5;
    pub const L: u8 = 6;
    pub const M: u8 = 7;
    pub const SS: u8 = 8;
    pub const NS: u8 = 9;
    pub const BS: u8 = 10;
}

/// Makes every exponent of a number positive.
const EXPONENT_BIAS: i64 = 167;

pub fn encode(item: &Item) -> Slice {
    encode_sized(item, item.size()).into()
}

pub(super) fn encode_sized(item: &Item, size: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(size + 8 * item.len() + 8);
    put_number(&mut out, size as u64);
    put_map(&mut out, item);
    out
}

pub fn decode(row: &[u8]) -> Result<Item> {
    let mut reader = Reader(row);
    reader.number().and_then(|_| map(&mut reader, 1)).ok_or_else(|| super::undecodable("an item"))
}

/// The size that DynamoDB bills, without decoding the item.
pub fn size(row: &[u8]) -> usize {
    Reader(row).number().unwrap_or_default().min(u32::MAX.into()) as usize
}

fn put_map(out: &mut Vec<u8>, map: &Item) {
    put_number(out, map.len() as u64);
    for (name, value) in map.iter() {
        put_bytes(out, name.as_bytes());
        put_value(out, value);
    }
}

fn put_value(out: &mut Vec<u8>, value: &Value) {
    fn tagged(out: &mut Vec<u8>, tag: u8) -> &mut Vec<u8> {
        out.push(tag);
        out
    }
    fn put_all<T>(out: &mut Vec<u8>, members: impl ExactSizeIterator<Item = T>, put: impl Fn(&mut Vec<u8>, T)) {
        put_number(out, members.len() as u64);
        members.for_each(|member| put(out, member));
    }
    match value {
        Value::S(text) => put_bytes(tagged(out, tag::S), text.as_bytes()),
        Value::N(number) => put_decimal(tagged(out, tag::N), number),
        Value::B(bytes) => put_bytes(tagged(out, tag::B), bytes),
        Value::Bool(flag) => out.push(if *flag { tag::TRUE } else { tag::FALSE }),
        Value::Null => out.push(tag::NULL),
        Value::L(list) => put_all(tagged(out, tag::L), list.iter(), put_value),
        Value::M(map) => put_map(tagged(out, tag::M), map),
        Value::Ss(set) => put_all(tagged(out, tag::SS), set.iter().map(|text| text.as_bytes()), put_bytes),
        Value::Ns(set) => put_all(tagged(out, tag::NS), set.iter(), put_decimal),
        Value::Bs(set) => put_all(tagged(out, tag::BS), set.iter().map(|bytes| &bytes[..]), put_bytes),
    }
}

fn put_decimal(out: &mut Vec<u8>, number: &Number) {
    let (negative, coefficient, exponent) = number.parts();
    put_number(out, ((i64::from(exponent) + EXPONENT_BIAS) as u64) << 1 | u64::from(negative));
    put_number(out, coefficient as u64);
    put_number(out, (coefficient >> 64) as u64);
}

fn map(reader: &mut Reader<'_>, level: usize) -> Option<Item> {
    let count = reader.count()?;
    // An item becomes a record, which often gains the tenant from its key.
    let mut map = ItemBuilder::with_capacity(trusted(count) + usize::from(level == 1));
    for _ in 0..count {
        map.push(text(reader)?, value(reader, level)?);
    }
    Some(map.finish())
}

fn value(reader: &mut Reader<'_>, level: usize) -> Option<Value> {
    if level > limits::NESTING {
        return None;
    }
    Some(match reader.byte()? {
        tag::S => Value::S(text(reader)?),
        tag::N => Value::N(decimal(reader)?),
        tag::B => Value::B(binary(reader)?),
        tag::FALSE => Value::Bool(false),
        tag::TRUE => Value::Bool(true),
        tag::NULL => Value::Null,
        tag::L => Value::L(all(reader, |reader| value(reader, level + 1))?),
        tag::M => Value::M(map(reader, level + 1)?),
        tag::SS => Value::Ss(all(reader, text)?.into_iter().collect()),
        tag::NS => Value::Ns(all(reader, decimal)?.into_iter().collect()),
        tag::BS => Value::Bs(all(reader, binary)?.into_iter().collect()),
        _ => return None,
    })
}

fn all<'a, T>(reader: &mut Reader<'a>, one: impl Fn(&mut Reader<'a>) -> Option<T>) -> Option<Vec<T>> {
    let count = reader.count()?;
    let mut members = Vec::with_capacity(trusted(count));
    for _ in 0..count {
        members.push(one(reader)?);
    }
    Some(members)
}

/// How much of a count to allocate for. Damaged counts could each claim all that remains, at every level.
fn trusted(count: usize) -> usize {
    count.min(limits::VECTOR_DIMENSIONS as usize)
}

#[inline]
fn text(reader: &mut Reader<'_>) -> Option<Text> {
    Text::from_utf8(reader.bytes()?).ok()
}

fn binary(reader: &mut Reader<'_>) -> Option<Bytes> {
    reader.bytes().map(Bytes::copy_from_slice)
}

fn decimal(reader: &mut Reader<'_>) -> Option<Number> {
    let (scale, low, high) = (reader.number()?, reader.number()?, reader.number()?);
    Number::from_parts(scale & 1 == 1, u128::from(high) << 64 | u128::from(low), (scale >> 1) as i64 - EXPONENT_BIAS)
        .ok()
}
