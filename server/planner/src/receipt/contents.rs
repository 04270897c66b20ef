//! What a receipt holds of its call's items. It outlives them, so only a repeat of the call can read it: the key is made
//! from the idempotency key and the request, neither of which is stored.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use leadkey_store::{Item, Text, Value};

use crate::digest::canonical;

pub const CONTENTS: &str = "contents";
/// Earlier releases stored these in its place: the items in the clear, and the response in the clear or sealed.
pub const ITEMS: &str = "items";
pub const RESPONSE: &str = "response";
pub const SEALED: &str = "sealed";

/// GCM-SIV needs no fresh nonce: a repeated one shows only whether two attempts of one call stored the same bytes.
const NONCE: [u8; NONCE_LEN] = [0; NONCE_LEN];

/// An item of the response: its step, key, owner and fingerprint.
pub type Listed = (usize, Item, Option<Text>, Text);

pub struct Contents {
    pub(super) items: Vec<Listed>,
    /// `None` where it was too large.
    pub response: Option<Kept>,
}

/// A response as a receipt holds it.
pub enum Kept {
    Plain(Vec<u8>),
    /// With the deployment's secret too, since an idempotency key and a request can be easy to guess.
    Sealed(Vec<u8>),
}

pub struct CallKey(LessSafeKey);

impl CallKey {
    /// `None` only if the cipher stops taking keys of a digest's length.
    pub fn new(idempotency_key: &str, request: &str) -> Option<Self> {
        let secret = digest(&SHA256, &canonical(&("receipt contents", idempotency_key, request)));
        Some(Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, secret.as_ref()).ok()?)))
    }

    /// The items as a line of JSON, and then any sealed response. `id` is the receipt's.
    pub fn encrypt(&self, id: &Item, items: &[Listed], sealed: &[u8]) -> Option<Value> {
        let mut bytes = [&canonical(&items)[..], b"\n", sealed].concat();
        let (nonce, id) = (Nonce::assume_unique_for_key(NONCE), Aad::from(canonical(id)));
        self.0.seal_in_place_append_tag(nonce, id, &mut bytes).ok()?;
        Some(Value::B(bytes.into()))
    }

    /// `None` where the receipt's contents were erased or altered.
    pub fn decrypt(&self, id: &Item, stored: &Item) -> Option<Contents> {
        let Some(Value::B(encrypted)) = stored.get(CONTENTS) else { return in_the_clear(stored) };
        let mut bytes = encrypted.to_vec();
        let plain =
            self.0.open_in_place(Nonce::assume_unique_for_key(NONCE), Aad::from(canonical(id)), &mut bytes).ok()?;
        let mut parts = plain.splitn(2, |byte| *byte == b'\n');
        let (items, sealed) = (serde_json::from_slice(parts.next()?).ok()?, parts.next()?);
        Some(Contents { items, response: (!sealed.is_empty()).then(|| Kept::Sealed(sealed.to_vec())) })
    }
}

/// The contents of a receipt of an earlier release.
fn in_the_clear(stored: &Item) -> Option<Contents> {
    let response = match (stored.get(RESPONSE), stored.get(SEALED)) {
        (Some(Value::B(response)), _) => Some(Kept::Plain(response.to_vec())),
        (_, Some(Value::S(sealed))) => BASE64_URL_SAFE_NO_PAD.decode(sealed.as_str()).ok().map(Kept::Sealed),
        _ => None,
    };
    Some(Contents { items: items_in_the_clear(stored)?, response })
}

pub fn items_in_the_clear(stored: &Item) -> Option<Vec<Listed>> {
    let Value::L(items) = stored.get(ITEMS)? else { return None };
    let listed = |item: &Value| {
        let Value::L(parts) = item else { return None };
        let [Value::N(step), Value::M(key), owner, fingerprint] = &parts[..] else { return None };
        let step = usize::try_from(step.to_i128()?).ok()?;
        Some((step, key.clone(), owner.as_text().map(Text::from), fingerprint.as_text().unwrap_or_default().into()))
    };
    Some(items.iter().filter_map(listed).collect())
}
