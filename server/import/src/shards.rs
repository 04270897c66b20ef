//! Recognises a write shard at the end of a partition key, as in `acme-7`.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use leadkey_store::Value;

use super::columns::{Column, Spelling, Texts};
use super::conventions::SHARDS;
use super::syntax::{delimiter, is_uuid};

const JOINERS: [char; 7] = ['-', '_', '.', ':', '/', '#', '|'];

pub struct Sharding<'t> {
    /// Each key without its shard.
    pub heads: Vec<(usize, &'t str)>,
    pub joiner: char,
    /// From the lowest shard in the sample to the highest.
    pub seen: RangeInclusive<u8>,
}

pub fn find<'t>(attribute: &str, keys: &Texts<'t>, columns: &[Column<'_>]) -> Option<Sharding<'t>> {
    let joiner = keys.first()?.1.trim_end_matches(|found: char| found.is_ascii_digit()).chars().next_back()?;
    let (mut heads, mut numbers) = (Vec::new(), Vec::new());
    for (row, key) in keys {
        let (head, tail) = key.rsplit_once(joiner).filter(|(head, _)| !head.is_empty() && JOINERS.contains(&joiner))?;
        numbers.push(tail.parse::<u8>().ok().filter(|number| number.to_string() == tail)?);
        heads.push((*row, head));
    }
    // Where an attribute holds the number, alone or with what comes before it, the number is data.
    let ends_keys = |column: &Column<'_>| {
        keys.iter().zip(&numbers).all(|((row, key), number)| {
            let held = column.value(*row).and_then(|it| Spelling::Lower.write(it).or(Spelling::Plain.write(it)));
            held.is_some_and(|held| key.to_lowercase().ends_with(&*held) && held.ends_with(&number.to_string()))
        })
    };
    if columns.iter().any(|column| !SHARDS.has_a_word_of(&column.name) && ends_keys(column)) {
        return None;
    }
    let seen = *numbers.iter().min()?..=*numbers.iter().max()?;
    is_likely(attribute, keys, &heads, joiner, columns).then_some(Sharding { heads, joiner, seen })
}

fn is_likely(attribute: &str, keys: &Texts<'_>, heads: &Texts<'_>, joiner: char, columns: &[Column<'_>]) -> bool {
    let before = Vec::from_iter(heads.iter().map(|(row, head)| (*row, head.rsplit(['#', '|']).next().unwrap_or(head))));
    if SHARDS.has_a_word_of(attribute) || before.iter().all(|(_, text)| SHARDS.has_last_word_of(text)) {
        return true;
    }
    // After a delimiter, a number is most often an id.
    if ['#', '|'].contains(&joiner) {
        return false;
    }
    let is_a_value = |column: &Column<'_>| {
        before.iter().all(|(row, text)| column.value(*row).and_then(Value::as_text) == Some(text))
    };
    let ends_in_uuid = |text: &str| text.get(text.len().saturating_sub(36)..).is_some_and(is_uuid);
    let distinct = |texts: &Texts<'_>| HashSet::<&str>::from_iter(texts.iter().map(|(_, text)| *text)).len();
    let is_plain = delimiter(attribute, &Vec::from_iter(keys.iter().map(|(_, key)| *key))).is_none();
    before.iter().all(|(_, text)| ends_in_uuid(text))
        || (distinct(&before) > 1 && columns.iter().any(is_a_value))
        || ((2..=distinct(keys) / 2).contains(&distinct(&before)) && (is_plain || distinct(heads) == distinct(&before)))
}
