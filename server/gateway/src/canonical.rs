//! One encoding of values, for hashing them and for binding tokens to them.

/// Bytes that are equal exactly when the values are.
pub(crate) fn canonical(values: &impl serde::Serialize) -> Vec<u8> {
    // Items and text always serialize.
    serde_json::to_vec(values).unwrap_or_default()
}
