//! Finds the template that the values of a key attribute were made from.

use std::borrow::Cow;

use leadkey_store::{Item, KeyAttribute, Kind, Value};

use super::columns::{Column, Spelling};
use super::names::{Names, words};
use super::shapes::Shape;

/// What ends a label inside a segment, as in `user_42`.
const JOINERS: [char; 5] = ['_', '-', ':', '/', '='];
/// Words that do not say what a key holds.
const GENERIC: [&str; 10] = ["pk", "sk", "hk", "rk", "hash", "range", "partitionkey", "sortkey", "hashkey", "rangekey"];

#[derive(Clone)]
pub enum Part {
    Literal(String),
    Field { column: usize, spelling: Spelling, may_be_empty: bool },
}

pub type Template = Vec<Part>;

pub fn columns_of(template: &Template) -> impl Iterator<Item = usize> + '_ {
    template.iter().filter_map(|part| if let Part::Field { column, .. } = part { Some(*column) } else { None })
}

/// Whether the attribute is named for being a key, such as `GSI1PK`, rather than for what it holds.
pub fn is_generic(attribute: &str) -> bool {
    let name = words(attribute).concat().replace(|found: char| found.is_ascii_digit(), "");
    GENERIC.contains(&&*name)
        || name.starts_with("gsi")
        || name.starts_with("lsi")
        || words(attribute).last().is_some_and(|word| word == "pk" || word == "sk")
}

/// The delimiter that every one of these keys has. A colon is one only after a word, and never inside a time or a URL.
pub fn delimiter(texts: &[&str]) -> Option<char> {
    let has_colons = |text: &&str| {
        let is_clock =
            text.as_bytes().windows(3).any(|it| it[0].is_ascii_digit() && it[1] == b':' && it[2].is_ascii_digit());
        text.split_once(':').is_some_and(|(first, rest)| is_word(first) && !rest.starts_with('/')) && !is_clock
    };
    if texts.is_empty() {
        return None;
    }
    let strong = ['#', '|'].into_iter().find(|delimiter| texts.iter().all(|text| text.contains(*delimiter)));
    strong.or_else(|| texts.iter().all(has_colons).then_some(':'))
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
    let is_uuid = text.len() == 36 && label.len() == 9 && text.matches('-').count() == 4;
    if is_word(label.trim_end_matches(JOINERS)) && !is_uuid { label } else { "" }
}

/// Explains the keys of one entity, adding a column for each value that nothing else holds.
pub struct Explainer<'a, 'e> {
    pub rows: &'e [&'a Item],
    pub columns: Vec<Column<'a>>,
    pub names: Names,
    /// What a short label stands for.
    pub expand: &'e dyn Fn(&str) -> String,
    /// Whether a suffix of the partition key looked like a shard.
    pub has_shard: bool,
}

/// The key attribute that is being explained.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub attribute: &'a KeyAttribute,
    pub alias: &'a str,
    pub is_partition: bool,
    pub is_table_key: bool,
}

impl<'a> Explainer<'a, '_> {
    /// The attribute as a field of its own.
    pub fn whole(&mut self, Target { attribute, alias, .. }: Target<'a>) -> Template {
        let column =
            self.columns.iter().position(|column| column.attribute == Some(&attribute.name)).unwrap_or_else(|| {
                let name = self.names.take(if alias.is_empty() { &attribute.name } else { alias });
                let mut column = Column::stored(name, &attribute.name, self.rows);
                if column.shape == Shape::Free(None) {
                    column.shape = Shape::of_kind(attribute.kind);
                }
                self.columns.push(column);
                self.columns.len() - 1
            });
        vec![Part::Field { column, spelling: Spelling::Given, may_be_empty: false }]
    }

    pub fn template(&mut self, target: Target<'a>) -> Template {
        let name = &target.attribute.name;
        let keys = Vec::from_iter(
            self.rows.iter().enumerate().filter_map(|(row, item)| Some((row, item.get(name)?.as_text()?))),
        );
        let texts = Vec::from_iter(keys.iter().map(|(_, text)| *text));
        let is_a_field = self.columns.iter().any(|column| column.attribute == Some(name));
        if target.attribute.kind != Kind::S || keys.is_empty() || is_a_field {
            return self.whole(target);
        }
        let may_be_sharded = target.is_table_key && target.is_partition && delimiter(&texts).is_none();
        let sharding = if may_be_sharded { shard_joiner(name, &texts) } else { None };
        self.has_shard |= sharding.is_some();
        let delimiter = delimiter(&texts).or(sharding);
        // Where a model has facets, one attribute holds different things whatever it is called.
        if delimiter.is_none() && !is_generic(name) && target.alias.is_empty() {
            return self.whole(target);
        }
        if let Some(part) = self.known(&keys, "", target) {
            return vec![part];
        }
        // Where some keys have more delimiters than others, the last part takes them.
        let count =
            delimiter.and_then(|delimiter| texts.iter().map(|text| text.split(delimiter).count()).min()).unwrap_or(1);
        let split = |text: &'a str| delimiter.map_or(vec![text], |delimiter| text.splitn(count, delimiter).collect());
        let segments = Vec::from_iter(texts.iter().map(|text| split(text)));
        let is_one_key =
            texts.iter().all(|text| Some(text) == texts.first()) && !texts.iter().any(|text| text.starts_with('$'));
        let (mut template, mut label, mut fields) = (Template::new(), "", 0);
        for at in 0..count {
            let segment = Vec::from_iter(
                keys.iter().zip(&segments).filter_map(|((row, _), parts)| Some((*row, *parts.get(at)?))),
            );
            if at > 0
                && let Some(delimiter) = delimiter
            {
                template.push(Part::Literal(delimiter.into()));
            }
            let constant =
                segment.first().map(|(_, first)| *first).filter(|first| segment.iter().all(|(_, text)| text == first));
            let known = self.known(&segment, label, target);
            match constant.filter(|text| {
                sharding.is_none()
                    && is_literal(text, label, target.is_partition && (count == 1 || (at > 0 && is_one_key)))
            }) {
                // A word that an attribute holds too is that attribute's value, unless it leads the partition key.
                Some(text) if known.is_none() || (at == 0 && count > 1 && target.is_partition && is_capitals(text)) => {
                    let own_label = leading_label(text);
                    match self.known(&strip(&segment, own_label), own_label, target) {
                        Some(part) if !own_label.is_empty() => template.extend([Part::Literal(own_label.into()), part]),
                        _ => template.push(Part::Literal(text.into())),
                    }
                    label = if text.chars().all(|found| found.is_alphabetic() || found == '_') && own_label != text {
                        text
                    } else {
                        ""
                    };
                    continue;
                }
                _ => {}
            }
            let may_have_label = known.is_none() && label.is_empty() && sharding.is_none();
            let own_label = if may_have_label { common_label(&segment).unwrap_or_default() } else { "" };
            let (segment, label) =
                (strip(&segment, own_label), if own_label.is_empty() { std::mem::take(&mut label) } else { own_label });
            template.push(Part::Literal(own_label.into()));
            match known.or_else(|| self.known(&segment, label, target)) {
                Some(part) => template.push(part),
                None if count == 1 && own_label.is_empty() && target.is_table_key => return self.whole(target),
                None => template.push(self.add(&segment, label, target, fields, count)),
            }
            fields += 1;
        }
        template
    }

    /// A column that gives the text already.
    fn known(&self, texts: &[(usize, &str)], label: &str, target: Target<'_>) -> Option<Part> {
        let explaining =
            |(column, it): (usize, &Column<'_>)| Some((column, it.explains(texts, label, target.is_table_key)?));
        let best = self.columns.iter().enumerate().filter_map(explaining).min_by_key(|(at, spelling)| {
            (*spelling == Spelling::Lower, !words(&self.columns[*at].name).concat().starts_with(&words(label).concat()))
        });
        best.map(|(column, spelling)| Part::Field {
            column,
            spelling,
            may_be_empty: texts.iter().any(|(_, text)| text.is_empty()),
        })
    }

    /// A new column for the key's field number `position`.
    fn add(
        &mut self,
        texts: &[(usize, &str)],
        label: &str,
        target: Target<'_>,
        position: usize,
        segments: usize,
    ) -> Part {
        let mut values = vec![None; self.rows.len()];
        for (row, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
            values[*row] = Some(Cow::Owned(Value::from(*text)));
        }
        let mut column = Column::new(String::new(), None, label.into(), values);
        if !column.shape.is_text() {
            column.shape = Shape::Text;
        }
        let attribute = &target.attribute.name;
        let title = [target.alias, attribute]
            .into_iter()
            .find(|title| !title.is_empty() && !is_generic(title))
            .unwrap_or_default();
        let titled = title
            .split(['#', '|'])
            .nth(position)
            .filter(|part| !part.is_empty() && (!label.is_empty() || title.contains(['#', '|'])));
        column.name = self.names.take(&match (titled, &column.shape) {
            (Some(title), _) => title.into(),
            (None, Shape::Time(super::shapes::DATE)) => "date".into(),
            (None, Shape::Time(_)) => "time".into(),
            _ if words(label).last().is_some_and(|word| word.ends_with("id")) => label.into(),
            _ if !label.is_empty() => format!("{} id", (self.expand)(label)),
            _ if segments == 1 => attribute.to_string(),
            _ => format!("{attribute} {}", position + 1),
        });
        self.columns.push(column);
        Part::Field {
            column: self.columns.len() - 1,
            spelling: Spelling::Given,
            may_be_empty: texts.iter().any(|(_, text)| text.is_empty()),
        }
    }
}

/// Whether text that is the same in every sampled key is part of the design, and not a value that the sample has one of.
fn is_literal(text: &str, label_before: &str, is_likely_a_value: bool) -> bool {
    let is_version = text.strip_prefix(['v', 'V']).is_some_and(|rest| rest.parse::<u8>().is_ok());
    let could_be = text.is_empty() || is_word(text) || is_version || text.starts_with('$');
    could_be
        && !text.contains(['{', '}'])
        && (text.is_empty() || is_capitals(text) || (label_before.is_empty() && !is_likely_a_value))
}

fn common_label<'t>(texts: &[(usize, &'t str)]) -> Option<&'t str> {
    let label = leading_label(texts.first()?.1);
    (!label.is_empty() && texts.iter().all(|(_, text)| text.starts_with(label))).then_some(label)
}

fn strip<'t>(texts: &[(usize, &'t str)], label: &str) -> Vec<(usize, &'t str)> {
    texts.iter().map(|(row, text)| (*row, text.strip_prefix(label).unwrap_or(text))).collect()
}

/// What joins a small number to each key, as in `acme-7`, where the same few names come before it.
fn shard_joiner(attribute: &str, texts: &[&str]) -> Option<char> {
    JOINERS.into_iter().find(|joiner| {
        let head = |text: &&'_ str| {
            text.split_once(*joiner)
                .filter(|(head, tail)| !head.is_empty() && tail.parse::<u8>().is_ok())
                .map(|(head, _)| head.to_owned())
        };
        let heads = texts.iter().map(head).collect::<Option<std::collections::HashSet<_>>>();
        let keys = std::collections::HashSet::<&&str>::from_iter(texts).len();
        heads.is_some_and(|heads| words(attribute).contains(&"shard".into()) || (2..=keys / 2).contains(&heads.len()))
    })
}
