//! Row keys. Their byte order is DynamoDB's key order, and distinct tuples never share an encoding.

use leadkey_store::{Item, KeySchema, Number, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::SpaceId;

pub type Key = Vec<u8>;

/// Space 0 holds the engine's own rows, each kind under one letter.
const ERASED: &[u8] = b"\0\0\0\0e";
pub const HEAD: &[u8] = b"\0\0\0\0h";
pub const TOKENS: &[u8] = b"\0\0\0\0k";
pub const SIZES: &[u8] = b"\0\0\0\0s";
pub const TABLES: &[u8] = b"\0\0\0\0t";

const SPACE_BYTES: usize = size_of::<SpaceId>();
const PLACE_BYTES: usize = SPACE_BYTES + size_of::<u32>();

pub fn system(kind: &[u8], id: SpaceId) -> Key {
    [kind, &id.to_be_bytes()].concat()
}

pub fn token(token: &str) -> Key {
    [TOKENS, token.as_bytes()].concat()
}

/// The mark of an image that was erased from the change log.
pub fn erased(change: u64, is_new: bool) -> Key {
    [ERASED, &change.to_be_bytes(), &[is_new.into()]].concat()
}

pub fn erased_change(mark: &[u8]) -> Option<u64> {
    mark.strip_prefix(ERASED)?.first_chunk().copied().map(u64::from_be_bytes)
}

/// The space, the hash of the partition key, and the partition key: the prefix of one item collection.
pub fn collection(space: SpaceId, schema: &KeySchema, item: &Item) -> Key {
    let mut key = Vec::with_capacity(128);
    key.extend_from_slice(&space.to_be_bytes());
    key.resize(PLACE_BYTES, 0);
    schema.partition.iter().filter_map(|attribute| item.get(&attribute.name)).for_each(|value| push(&mut key, value));
    let hash = (xxh3_64(&key[PLACE_BYTES..]) >> 32) as u32;
    key[SPACE_BYTES..PLACE_BYTES].copy_from_slice(&hash.to_be_bytes());
    key
}

/// The collection and as many leading sort attributes as `item` has: with all of them, a table's row key.
pub fn row(space: SpaceId, schema: &KeySchema, item: &Item) -> Key {
    let mut key = collection(space, schema, item);
    schema.sort.iter().map_while(|attribute| item.get(&attribute.name)).for_each(|value| push(&mut key, value));
    key
}

/// Index keys need not be unique, so the item's own key follows.
pub fn index_row(space: SpaceId, schema: &KeySchema, item: &Item, table_row: &[u8]) -> Key {
    let mut key = row(space, schema, item);
    key.extend_from_slice(without_space(table_row));
    key
}

/// The key in the table's space of the item that a row in one collection of a vector index stands for.
pub fn indexed_item(table: SpaceId, collection: &[u8], index_row: &[u8]) -> Key {
    [&table.to_be_bytes(), index_row.get(collection.len()..).unwrap_or_default()].concat()
}

pub fn expiry_row(space: SpaceId, epoch_seconds: u64, table_row: &[u8]) -> Key {
    [&space.to_be_bytes()[..], &epoch_seconds.to_be_bytes(), without_space(table_row)].concat()
}

/// The key in the table's space of the item that an expiry row stands for.
pub fn expiring_item(table: SpaceId, expiry_row: &[u8]) -> Key {
    [&table.to_be_bytes(), without_space(expiry_row).get(size_of::<u64>()..).unwrap_or_default()].concat()
}

/// Where the hashes from `hash` on begin. With 2^32, that is the end of the space.
pub fn place(space: SpaceId, hash: u64) -> Key {
    ((u64::from(space) << 32) + hash).to_be_bytes().into()
}

/// The hash of the partition key of a table's or an index's row.
pub fn hash(row: &[u8]) -> u32 {
    without_space(row).first_chunk().copied().map_or(0, u32::from_be_bytes)
}

/// The least key above all that start with `prefix`.
pub fn after_all(mut prefix: Key) -> Key {
    while prefix.pop_if(|byte| *byte == u8::MAX).is_some() {}
    if let Some(last) = prefix.last_mut() {
        *last += 1;
    }
    prefix
}

/// The least key above `key`.
pub fn next(key: &[u8]) -> Key {
    [key, &[0]].concat()
}

pub fn push(key: &mut Key, value: &Value) {
    match value {
        Value::S(text) => push_bytes(key, text.as_bytes()),
        Value::B(bytes) => push_bytes(key, bytes),
        Value::N(number) => push_number(key, *number),
        // Validation has refused every other type.
        _ => {}
    }
}

fn push_bytes(key: &mut Key, mut bytes: &[u8]) {
    while let Some(run) = memchr::memchr(0, bytes).and_then(|zero| bytes.split_off(..=zero)) {
        key.extend_from_slice(run);
        key.push(0xff);
    }
    key.extend_from_slice(bytes);
    key.extend_from_slice(&[0, 0]);
}

fn push_number(key: &mut Key, number: Number) {
    let (negative, coefficient, _) = number.parts();
    if number.is_zero() {
        return key.push(2);
    }
    let (magnitude, digits) = ((number.magnitude() + 130) as u8, coefficient * 10u128.pow(38 - number.digits()));
    key.extend_from_slice(&if negative { [1, !magnitude] } else { [3, magnitude] });
    key.extend_from_slice(&if negative { !digits } else { digits }.to_be_bytes());
}

fn without_space(key: &[u8]) -> &[u8] {
    key.get(SPACE_BYTES..).unwrap_or_default()
}
