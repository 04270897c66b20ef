//! The map that stands for a large value in its attribute. Callers give only text and bytes, so cannot forge one.

use bytes::Bytes;
use leadkey_store::{Item, Value};

use crate::{Error, Reference, Result};

const SIZE: &str = "size";
const SHA256: &str = "sha256";
const ZSTD: &str = "zstd";
const OBJECT: &str = "object";
const COMPRESSED: &str = "compressed";

/// A SHA-256.
pub type Digest = [u8; 32];

#[derive(Debug, Clone, PartialEq)]
pub struct Packed {
    /// Of the value itself, as is the digest.
    pub size: usize,
    pub digest: Digest,
    pub body: Body,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    Zstd(Bytes),
    Object { reference: Reference, compressed: bool },
}

impl Packed {
    /// `None` for a value that is stored as it is.
    pub fn of(stored: &Value) -> Result<Option<Self>> {
        let Value::M(map) = stored else { return Ok(None) };
        Self::read(map).map(Some).ok_or(Error::Damaged("is a map, but not that of a large value"))
    }

    fn read(map: &Item) -> Option<Self> {
        let body = match (map.get(ZSTD), map.get(OBJECT), map.get(COMPRESSED)) {
            (Some(Value::B(frame)), None, None) => Body::Zstd(frame.clone()),
            (None, Some(Value::S(name)), Some(Value::Bool(compressed))) => {
                Body::Object { reference: Reference::parse(name)?, compressed: *compressed }
            }
            _ => return None,
        };
        let Value::B(digest) = map.get(SHA256)? else { return None };
        let size = map.get(SIZE)?.as_number()?.to_i128()?.try_into().ok()?;
        Some(Self { size, digest: digest[..].try_into().ok()?, body })
    }

    pub fn to_value(&self) -> Value {
        let mut map = Item::from_iter([
            (SIZE, Value::N((self.size as u64).into())),
            (SHA256, Value::B(Bytes::copy_from_slice(&self.digest))),
        ]);
        match &self.body {
            Body::Zstd(frame) => map.insert(ZSTD, Value::B(frame.clone())),
            Body::Object { reference, compressed } => {
                map.insert(OBJECT, reference.as_str().into());
                map.insert(COMPRESSED, Value::Bool(*compressed));
            }
        }
        Value::M(map)
    }
}

impl Reference {
    /// Whether a stored value names this object, however the rest of it reads.
    pub fn is_named_by(&self, stored: &Value) -> bool {
        matches!(stored, Value::M(map) if map.get(OBJECT).and_then(Value::as_text) == Some(self.as_str()))
    }
}
