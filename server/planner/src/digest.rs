//! Digests of values. Receipts and unique markers store them, so they never change.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use leadkey_store::Text;

/// Bytes that are equal exactly when the values are, for hashing and for binding tokens.
pub fn canonical(values: &impl serde::Serialize) -> Vec<u8> {
    // Items and text always serialize.
    serde_json::to_vec(values).unwrap_or_default()
}

pub fn of(values: &impl serde::Serialize) -> Text {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, &canonical(values))).into()
}
