//! What the keys of an item say of its kind.

use leadkey_store::{Item, TableDefinition, Text, Value};

use super::syntax::{delimiter, is_capitals, is_generic, is_word, leading_label};

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Clone)]
pub struct Signature<'a> {
    /// Capitals where a label is expected, for the partition key and the sort key.
    pub labels: [Vec<&'a str>; 2],
    /// One for each segment: other words, which may be labels or values.
    pub hints: [Vec<&'a str>; 2],
}

impl<'a> Signature<'a> {
    /// A word that an attribute holds is a value, unless that attribute is one of the `markers`.
    pub fn of(table: &TableDefinition, item: &'a Item, markers: &[&Text]) -> Self {
        let is_a_key =
            |name: &Text| table.key.has(name) || table.indexes.iter().any(|it| it.key.has(name) && is_generic(name));
        let is_held = |word: &str| {
            item.iter().any(|(name, value)| {
                value.as_text().is_some_and(|text| is_spelt(text, word)) && !markers.contains(&name) && !is_a_key(name)
            })
        };
        let mut signature = Self::default();
        for (at, attribute) in table.key.names().enumerate().take(2) {
            let text = item.get(attribute).and_then(Value::as_text).unwrap_or_default();
            let segments =
                delimiter(attribute, &[text]).map_or(vec![text], |delimiter| text.split(delimiter).collect());
            // An attribute with a name of its own, such as `country`, holds a value unless it is composite.
            let may_have_labels = segments.len() > 1 || is_generic(attribute);
            let mut follows_label = false;
            for (position, segment) in segments.iter().enumerate() {
                let word = if is_word(segment) { *segment } else { leading_label(segment) };
                let word = if word.is_empty() || !may_have_labels || is_held(segment) { "" } else { word };
                let is_lone_partition = at == 0 && segments.len() == 1 && word == *segment;
                // A last word may name a kind, as `PROFILE` does, or be a value, as `PAID` is.
                let is_last = position > 0 && position + 1 == segments.len() && word == *segment;
                if is_capitals(word) && !follows_label && !is_lone_partition && !is_last {
                    signature.labels[at].push(word);
                }
                let is_hint = is_capitals(word) || !(follows_label || is_lone_partition);
                signature.hints[at].push(if is_hint { word } else { "" });
                follows_label = !follows_label && !word.is_empty() && word == *segment;
            }
        }
        signature
    }

    /// The words that are most likely to be labels: those in capitals, and the first of each key.
    pub fn leading_words(&self) -> Vec<&'a str> {
        let of_key = |at: usize| self.hints[at].first().into_iter().chain(&self.labels[at]).copied();
        of_key(0).chain(of_key(1)).collect()
    }
}

/// Whether a value gives this segment of a key. One such as `C#` is cut short at its delimiter.
fn is_spelt(value: &str, segment: &str) -> bool {
    let cut = value.split_once('#').filter(|(_, rest)| rest.is_empty() || rest.starts_with(' '));
    cut.map_or(value, |(first, _)| first).eq_ignore_ascii_case(segment)
}
