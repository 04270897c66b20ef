//! How people write keys: delimiters, labels and ids.

use super::conventions::GENERIC_KEYS;
use super::names::words;

/// What ends a label inside a segment, as in `user_42`.
pub const JOINERS: [char; 5] = ['_', '-', ':', '/', '='];

/// Whether the attribute is named for being a key, such as `GSI1PK`, rather than for what it holds.
pub fn is_generic(attribute: &str) -> bool {
    let name = words(attribute).concat().replace(|found: char| found.is_ascii_digit(), "");
    GENERIC_KEYS.has(&name)
        || name.starts_with("gsi")
        || name.starts_with("lsi")
        || name.strip_prefix("gs").or(name.strip_prefix("ls")).is_some_and(|rest| GENERIC_KEYS.has(rest))
        || words(attribute).last().is_some_and(|word| word == "pk" || word == "sk")
}

/// The delimiter that every one of these keys of the attribute has. A colon is one only after a word, and never inside
/// a time or a URL.
pub fn delimiter(attribute: &str, texts: &[&str]) -> Option<char> {
    // An attribute with a name of its own can hold prose, such as `C#` or `Issue #3`.
    let may_be_prose = !is_generic(attribute);
    let divides = |delimiter: char, text: &str| {
        let Some((first, rest)) = text.split_once(delimiter) else { return false };
        let is_prose = may_be_prose && (rest.is_empty() || rest.starts_with(' ') || first.ends_with(' '));
        let is_clock = |it: &[u8]| it[0].is_ascii_digit() && it[1] == b':' && it[2].is_ascii_digit();
        !is_prose
            && (delimiter != ':'
                || (is_word(first) && !rest.starts_with('/') && !text.as_bytes().windows(3).any(is_clock)))
    };
    ['#', '|', ':']
        .into_iter()
        .find(|delimiter| !texts.is_empty() && texts.iter().all(|text| divides(*delimiter, text)))
}

pub fn is_word(text: &str) -> bool {
    text.contains(char::is_alphabetic) && text.chars().all(|found| found.is_alphabetic() || "_-$".contains(found))
}

pub fn is_capitals(text: &str) -> bool {
    is_word(text.trim_end_matches(JOINERS)) && text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)
}

/// The `user_` of `user_42`, or nothing.
pub fn leading_label(text: &str) -> &str {
    let label = text.find(JOINERS).map_or("", |end| &text[..=end]);
    let starts_with_uuid = text.get(..36).is_some_and(is_uuid);
    if is_word(label.trim_end_matches(JOINERS)) && !starts_with_uuid { label } else { "" }
}

pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|it| it == '-' || it.is_ascii_hexdigit())
}

/// Whether a label stands for a name, as `sh` does for `Shipment`.
pub fn abbreviates(label: &str, name: &str) -> bool {
    let (name, label) = (name.to_lowercase(), label.to_lowercase());
    let mut letters = name.chars();
    label.len() <= 3
        && name.chars().next() == label.chars().next()
        && label.chars().all(|wanted| letters.any(|found| found == wanted))
}

/// The text that all of these start with.
pub fn common_prefix<'t>(mut texts: impl Iterator<Item = &'t str>) -> &'t str {
    let first = texts.next().unwrap_or_default();
    texts.fold(first, |prefix, text| {
        let shared = prefix.chars().zip(text.chars()).take_while(|(a, b)| a == b);
        &prefix[..shared.map(|(found, _)| found.len_utf8()).sum()]
    })
}
