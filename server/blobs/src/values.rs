//! From a value to its stored form, and back.

use std::cell::RefCell;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use leadkey_schema::types::{Field, Large};
use leadkey_store::{Kind, Value, limits};
use metrics::counter;
use zstd::bulk::{Compressor, Decompressor};

use crate::{Body, Digest, Error, Home, Objects, Packed, Reference, Result, off_thread};

/// What a compressed value's map takes beside the zstd frame.
const MAP_BYTES: usize = 60;
/// Shorter values seldom gain what their map would take.
const LEAST_COMPRESSED_BYTES: usize = 256;

thread_local! {
    // Setting a context up takes longer than a small value does.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A value in the form that its attribute takes.
pub struct Packing {
    pub stored: Value,
    pub digest: Digest,
    /// Must be in place before the item is written.
    pub upload: Option<Upload>,
}

pub struct Upload {
    pub reference: Reference,
    pub body: Bytes,
}

/// Whether a value of this size is stored as it is, with nothing to work out.
pub fn stays_plain(large: Large, bytes: usize) -> Result<bool> {
    if bytes > large.max_bytes {
        return Err(Error::Unfit(format!("has {bytes} bytes, and its `max_size` is {}", large.max_bytes)));
    }
    let is_compressed = large.compress && bytes >= LEAST_COMPRESSED_BYTES;
    Ok(!is_compressed && bytes <= large.offload_above.unwrap_or(limits::ITEM_BYTES))
}

/// The bytes of text or of bytes.
pub fn plain_bytes(value: &Value) -> Option<&[u8]> {
    match value {
        Value::S(text) => Some(text.as_bytes()),
        Value::B(bytes) => Some(bytes),
        _ => None,
    }
}

/// Whether two stored forms are of one value.
pub fn holds_same(one: &Value, other: &Value) -> bool {
    let is_of = |packed: &Packed, plain| {
        plain_bytes(plain).is_some_and(|plain| plain.len() == packed.size && sha256(plain) == packed.digest)
    };
    match (Packed::of(one), Packed::of(other)) {
        (Ok(Some(one)), Ok(Some(other))) => (one.size, one.digest) == (other.size, other.digest),
        (Ok(Some(packed)), Ok(None)) => is_of(&packed, other),
        (Ok(None), Ok(Some(packed))) => is_of(&packed, one),
        _ => one == other,
    }
}

/// Packs a field's value for an item of `table`, which is the schema's name for it. Writes nothing.
pub async fn pack(field: &Field, large: Large, table: &str, plain: Bytes) -> Result<Packing> {
    let (size, source) = (plain.len(), plain.clone());
    let compresses = !stays_plain(large, size)? && large.compress;
    let (digest, frame) = off_thread(effort(size, compresses), move || {
        (sha256(&source), compresses.then(|| compress(&source)).flatten())
    })
    .await;
    let kept = frame.as_ref().unwrap_or(&plain).clone();
    let packed = |body| Packed { size, digest, body }.to_value();
    let (form, stored, upload) = if large.offload_above.is_some_and(|threshold| kept.len() > threshold) {
        let reference = Reference::random(table)?;
        let stored = packed(Body::Object { reference: reference.clone(), compressed: frame.is_some() });
        ("object", stored, Some(Upload { reference, body: kept.clone() }))
    } else if kept.len() > limits::ITEM_BYTES {
        let problem =
            format!("takes {} bytes to store, more than an item holds, and has no `offload_above`", kept.len());
        return Err(Error::Unfit(problem));
    } else if let Some(frame) = frame {
        ("compressed", packed(Body::Zstd(frame)), None)
    } else if is_text(field) {
        ("plain", str::from_utf8(&plain).map_err(|_| Error::Unfit("is not valid UTF-8".into()))?.into(), None)
    } else {
        ("plain", Value::B(plain), None)
    };
    counter!("leadkey_large_given_bytes_total", "form" => form).increment(size as u64);
    counter!("leadkey_large_stored_bytes_total", "form" => form).increment(kept.len() as u64);
    Ok(Packing { stored, digest, upload })
}

impl Packed {
    /// Refuses a size that the field does not allow, before any memory is set aside for it.
    pub fn check_size(&self, field: &Field) -> Result<()> {
        let fits = field.large.is_some_and(|large| self.size <= large.max_bytes);
        if fits { Ok(()) } else { Err(Error::Damaged("is larger than its `max_size`")) }
    }
}

/// The value itself, checked against its size and digest.
pub async fn open(field: &Field, packed: &Packed, home: &Home, objects: Option<&Objects>) -> Result<Bytes> {
    packed.check_size(field)?;
    let kept = match &packed.body {
        Body::Zstd(frame) => frame.clone(),
        Body::Object { reference, .. } => Objects::needed(objects)?.bucket.read(home, reference, packed.size).await?,
    };
    unpack(packed, kept, is_text(field)).await
}

/// `kept` is the frame in the item, or the body of the object.
pub(crate) async fn unpack(packed: &Packed, kept: Bytes, is_text: bool) -> Result<Bytes> {
    let (size, expected) = (packed.size, packed.digest);
    let compressed = !matches!(packed.body, Body::Object { compressed: false, .. });
    off_thread(effort(size, compressed), move || {
        let plain = if compressed { decompress(&kept, size)? } else { kept };
        if plain.len() != size || sha256(&plain) != expected {
            return Err(Error::Damaged("does not match its size and checksum"));
        }
        if is_text && str::from_utf8(&plain).is_err() {
            return Err(Error::Damaged("is not valid UTF-8"));
        }
        Ok(plain)
    })
    .await
}

/// In the bytes that zstd gets through in the same time. A hash alone is about eight times as quick.
fn effort(size: usize, with_zstd: bool) -> usize {
    if with_zstd { size } else { size / 8 }
}

/// `None` where the frame and its map would be no smaller than the value.
fn compress(plain: &[u8]) -> Option<Bytes> {
    let mut frame = Vec::with_capacity(plain.len().checked_sub(MAP_BYTES)?);
    COMPRESSOR.with_borrow_mut(|zstd| zstd.compress_to_buffer(plain, &mut frame)).ok()?;
    Some(frame.into_boxed_slice().into())
}

/// Never gives, nor allocates, more than `size`, whatever the frame says of itself.
fn decompress(frame: &[u8], size: usize) -> Result<Bytes> {
    let mut plain = Vec::with_capacity(size);
    let done = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(frame, &mut plain));
    done.map(|_| plain.into()).map_err(|_| Error::Damaged("does not decompress to its size"))
}

fn sha256(bytes: &[u8]) -> Digest {
    digest(&SHA256, bytes).as_ref().try_into().unwrap_or_default()
}

fn is_text(field: &Field) -> bool {
    field.ty.kind() == Some(Kind::S)
}
