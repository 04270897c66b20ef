//! Recognising the ids that Leadkey can generate.

use leadkey_schema::types::IdFormat;

/// `None` for any other text, such as a UUID in capitals.
pub fn id_format(id: &str) -> Option<IdFormat> {
    let is_ulid_digit = |byte: u8| byte.is_ascii_digit() || (byte.is_ascii_uppercase() && !b"ILOU".contains(&byte));
    if id.len() == 26 && id.starts_with('0') && id.bytes().all(is_ulid_digit) {
        return Some(IdFormat::Ulid);
    }
    let is_uuid = id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'));
    match id.as_bytes().get(14) {
        Some(b'4') if is_uuid => Some(IdFormat::UuidV4),
        Some(b'7') if is_uuid => Some(IdFormat::UuidV7),
        _ => None,
    }
}
