//! Turns any text into identifiers and string literals, so that none of it can become syntax.

use std::collections::HashSet;
use std::fmt::Write;

const LONGEST: usize = 60;

/// The identifiers of one scope.
#[derive(Clone)]
pub struct Names {
    /// Without case or underscores, since protobuf refuses two fields with one JSON name.
    taken: HashSet<String>,
    are_types: bool,
}

impl Names {
    /// Keeps clear of the words that mean something in a request, in an expression, or as a package.
    pub fn fields() -> Self {
        let reserved = "pagesize pagetoken nextpagetoken updatemask validateonly allowmissing google leadkey and or not in between true false";
        Self { taken: reserved.split(' ').map(Into::into).collect(), are_types: false }
    }

    pub fn types() -> Self {
        Self { taken: HashSet::new(), are_types: true }
    }

    pub fn take(&mut self, wanted: &str) -> String {
        let (mut stem, separator) = if self.are_types { (camel(wanted), "") } else { (snake(wanted), "_") };
        if !stem.starts_with(|first: char| first.is_ascii_alphabetic()) {
            stem = if self.are_types { format!("Item{stem}") } else { snake(&format!("field {stem}")) };
        }
        // A map field declares a nested type with this ending, which would hide ours.
        if self.are_types && stem.ends_with("Entry") {
            stem += "Item";
        }
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}{separator}{number}")));
        names.find(|name| self.taken.insert(name.replace('_', "").to_lowercase())).unwrap_or(stem)
    }
}

/// The ASCII words of a name in any convention, in lower case: `DeviceID` is `device` and `id`.
pub fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for run in name.split(|found: char| !found.is_ascii_alphanumeric()).map(str::as_bytes) {
        for (at, byte) in run.iter().enumerate() {
            let is_hump = at > 0
                && byte.is_ascii_uppercase()
                && (!run[at - 1].is_ascii_uppercase() || run.get(at + 1).is_some_and(u8::is_ascii_lowercase));
            match words.last_mut() {
                Some(word) if at > 0 && !is_hump => word.push(byte.to_ascii_lowercase().into()),
                _ => words.push(char::from(byte.to_ascii_lowercase()).into()),
            }
        }
    }
    words
}

pub fn snake(name: &str) -> String {
    format!("{:.LONGEST$}", words(name).join("_")).trim_end_matches('_').into()
}

pub fn camel(name: &str) -> String {
    let capitalised = words(name).into_iter().map(|word| word[..1].to_uppercase() + &word[1..]);
    format!("{:.*}", 2 * LONGEST, String::from_iter(capitalised))
}

pub fn is_package(name: &str) -> bool {
    let is_identifier = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphabetic())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    name.split('.').all(|part| is_identifier(part) && !matches!(part, "google" | "leadkey"))
}

/// A string literal. All that is not plainly visible is escaped, so it is safe inside a comment too.
pub fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for found in text.chars() {
        match found {
            '"' | '\\' => literal.extend(['\\', found]),
            ' '..='~' => literal.push(found),
            _ if found.is_alphanumeric() => literal.push(found),
            _ => found
                .encode_utf8(&mut [0; 4])
                .bytes()
                .for_each(|byte| write!(literal, "\\{byte:03o}").unwrap_or_default()),
        }
    }
    literal + "\""
}

/// Someone's text in a sentence.
pub fn shown(text: &str) -> String {
    quoted(&format!("{text:.80}"))
}
