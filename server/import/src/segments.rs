//! Cuts keys into segments, and finds the field that each segment holds.

use super::columns::{Column, Fit, Naming, Spelling, Texts};
use super::conventions::UPDATE_TIMES;
use super::syntax::{JOINERS, common_prefix, leading_label};

/// The start of what is left of each row's key.
pub struct Segment<'t> {
    pub texts: Vec<(usize, &'t str)>,
    /// The character after it; `None` at the end of the key.
    pub delimiter: Option<char>,
    pub held: Option<Held<'t>>,
}

/// A column that gives a segment's text.
pub struct Held<'t> {
    /// The segment's own literal text before the value, as in `user_42`.
    pub prefix: &'t str,
    pub column: usize,
    pub fit: Fit,
    /// Another column that gives the text as well.
    pub rival: Option<usize>,
}

/// Looks for columns in one key.
pub struct Search<'s, 'a> {
    pub columns: &'s [Column<'a>],
    /// The segment before, where that is a label.
    pub label: &'s str,
    pub is_table_key: bool,
}

impl Search<'_, '_> {
    /// A segment ends at the delimiter, unless a column's value says otherwise. Where only some keys have another
    /// delimiter, it takes all that is left.
    pub fn next_segment<'t>(&self, rests: &Texts<'t>, delimiter: Option<char>) -> Segment<'t> {
        let delimiter = delimiter.filter(|delimiter| rests.iter().all(|(_, rest)| rest.contains(*delimiter)));
        let head = |rest: &'t str| delimiter.and_then(|it| rest.split(it).next()).unwrap_or(rest);
        let usual = self.segment(rests.iter().map(|(row, rest)| (*row, head(rest))).collect(), delimiter);
        if usual.held.as_ref().is_some_and(|held| held.fit.outliers == 0) {
            return usual;
        }
        self.ending_with_a_value(rests, &usual).unwrap_or(usual)
    }

    fn segment<'t>(&self, texts: Vec<(usize, &'t str)>, delimiter: Option<char>) -> Segment<'t> {
        let found = prefixes(&texts).into_iter().filter_map(|prefix| self.after(prefix, &texts));
        let held = found.min_by_key(|held| held.fit.outliers);
        Segment { texts, delimiter, held }
    }

    /// The best column for what follows `prefix`.
    pub fn after<'t>(&self, prefix: &'t str, texts: &Texts<'t>) -> Option<Held<'t>> {
        let (values, label) = (strip(texts, prefix), if prefix.is_empty() { self.label } else { prefix });
        let is_usual = prefix.is_empty() || prefix == leading_label(texts.first()?.1);
        let mut fits = Vec::new();
        for (at, column) in self.columns.iter().enumerate() {
            // In one key, any text can be made out to be a prefix and a value.
            let is_credible = |fit: &Fit| is_usual || fit.varies || fit.naming == Naming::Same;
            fits.extend(column.explains(&values, label, self.is_table_key).filter(is_credible).map(|fit| (at, fit)));
        }
        let rank = |fit: &Fit| (fit.outliers, fit.naming != Naming::Same, fit.spelling == Spelling::Lower, fit.naming);
        // Until an item is updated its two times are equal, and keys more often hold the first.
        fits.sort_by_key(|(at, fit)| (rank(fit), UPDATE_TIMES.has(&self.columns[*at].name)));
        let (column, fit) = *fits.first()?;
        let rival = fits.get(1).filter(|(_, other)| rank(other) == rank(&fit)).map(|(at, _)| *at);
        Some(Held { prefix, column, fit, rival })
    }

    /// A segment that ends where a column's value does: one that holds the delimiter, as `C#` does, or that other
    /// punctuation follows.
    fn ending_with_a_value<'t>(&self, rests: &Texts<'t>, usual: &Segment<'t>) -> Option<Segment<'t>> {
        for prefix in prefixes(&usual.texts) {
            for column in self.columns {
                for spelling in column.spellings(0) {
                    let Some(cut) = cut_after(rests, prefix, column, spelling) else { continue };
                    let segment = self.segment(cut.texts, cut.delimiter);
                    let is_sure = |held: &Held<'_>| held.fit.varies || held.fit.naming == Naming::Same;
                    if segment.held.as_ref().is_some_and(is_sure)
                        && (segment.delimiter == usual.delimiter || reads_back(&segment, rests))
                    {
                        return Some(segment);
                    }
                }
            }
        }
        None
    }
}

impl<'t> Segment<'t> {
    /// The text, where every row has the same.
    pub fn constant(&self) -> Option<&'t str> {
        let first = self.texts.first()?.1;
        self.texts.iter().all(|(_, text)| *text == first).then_some(first)
    }

    /// What is left of each key after the segment and its delimiter.
    pub fn rests(&self, rests: &Texts<'t>) -> Vec<(usize, &'t str)> {
        let skipped = self.delimiter.map_or(0, char::len_utf8);
        let after = |((row, rest), (_, text)): (&(usize, &'t str), &(usize, &str))| {
            (*row, rest.get(text.len() + skipped..).unwrap_or_default())
        };
        rests.iter().zip(&self.texts).map(after).collect()
    }
}

pub fn strip<'t>(texts: &Texts<'t>, prefix: &str) -> Vec<(usize, &'t str)> {
    texts.iter().map(|(row, text)| (*row, text.strip_prefix(prefix).unwrap_or(text))).collect()
}

/// The texts that could be a label in front of each value, from the shortest.
fn prefixes<'t>(texts: &Texts<'t>) -> Vec<&'t str> {
    const MOST: usize = 8;
    let common = common_prefix(texts.iter().map(|(_, text)| *text));
    let common = common.split(['{', '}']).next().unwrap_or_default();
    let mut prefixes = vec![""];
    prefixes.extend(common.match_indices(JOINERS).take(MOST).map(|(at, _)| &common[..=at]));
    prefixes.extend(common.split(|found: char| !found.is_alphabetic()).next().filter(|letters| !letters.is_empty()));
    prefixes
}

/// Each key up to the end of the column's value, if all go on with the same punctuation or all end there.
fn cut_after<'t>(rests: &Texts<'t>, prefix: &str, column: &Column<'_>, spelling: Spelling) -> Option<Segment<'t>> {
    let (mut texts, mut delimiter) = (Vec::new(), None);
    for (row, rest) in rests {
        let written = column.value(*row).map_or(Some("".into()), |value| spelling.write(value))?;
        let after = rest.strip_prefix(prefix)?.strip_prefix(&*written)?;
        let next = after.chars().next();
        if *delimiter.get_or_insert(next) != next || next.is_some_and(|it| it.is_alphanumeric() || "{}".contains(it)) {
            return None;
        }
        texts.push((*row, &rest[..rest.len() - after.len()]));
    }
    Some(Segment { texts, delimiter: delimiter?, held: None })
}

/// Whether a template would find the end of the value again: it lacks the delimiter, or only digits follow.
fn reads_back(segment: &Segment<'_>, rests: &Texts<'_>) -> bool {
    let (Some(delimiter), Some(held)) = (segment.delimiter, &segment.held) else { return true };
    strip(&segment.texts, held.prefix).iter().all(|(_, value)| !value.contains(delimiter))
        || segment.rests(rests).iter().all(|(_, rest)| rest.parse::<u64>().is_ok())
}
