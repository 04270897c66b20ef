//! Finds the template that the values of a key attribute were made from.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use leadkey_store::{Item, KeyAttribute, Kind, Value};

use super::columns::{Column, Naming, Spelling, Texts};
use super::conventions::OWN_ITEM;
use super::markers::Marks;
use super::names::{Names, shown, words};
use super::roles::Role;
use super::segments::{Held, Search, Segment, strip};
use super::shapes::Shape;
use super::syntax::{delimiter, is_capitals, is_generic, is_word, leading_label};
use super::{shards, times};

#[derive(Clone)]
pub enum Part {
    Literal(String),
    Field { column: usize, spelling: Spelling, may_be_empty: bool },
    Shard { column: usize },
}

pub type Template = Vec<Part>;

impl Part {
    pub fn column(&self) -> Option<usize> {
        match self {
            Self::Literal(_) => None,
            Self::Field { column, .. } | Self::Shard { column } => Some(*column),
        }
    }

    fn whole(column: usize) -> Self {
        Self::Field { column, spelling: Spelling::Given, may_be_empty: false }
    }
}

/// Explains the keys of one entity, adding a column for each value that nothing else holds.
pub struct Explainer<'a, 'e> {
    pub rows: &'e [&'a Item],
    pub marks: &'e Marks<'a>,
    /// See [`Library::composes_keys`](super::conventions::Library::composes_keys).
    pub has_composed_keys: bool,
    /// What a short label stands for.
    pub expand: &'e dyn Fn(&str) -> String,
    pub columns: Vec<Column<'a>>,
    pub names: Names,
    /// The shards that the table's partition keys end in.
    pub shards: Option<RangeInclusive<u8>>,
    pub decisions: Vec<String>,
}

/// The key attribute that is being explained.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub attribute: &'a KeyAttribute,
    pub alias: &'a str,
    pub is_partition: bool,
    pub is_table_key: bool,
    pub may_be_sharded: bool,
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
                self.push(column)
            });
        vec![Part::whole(column)]
    }

    pub fn template(&mut self, target: Target<'a>) -> Template {
        let name = &target.attribute.name;
        if self.columns.iter().any(|column| column.attribute == Some(name)) {
            return self.whole(target);
        }
        if target.attribute.kind != Kind::S {
            return self.copy(target).unwrap_or_else(|| self.whole(target));
        }
        let keys = self.rows.iter().enumerate().filter_map(|(row, item)| Some((row, item.get(name)?.as_text()?)));
        let keys = Vec::from_iter(keys);
        if target.may_be_sharded
            && let Some(sharding) = shards::find(name, &keys, &self.columns)
        {
            let mut template = self.parts(&sharding.heads, target, true);
            let shard = Column::key_only(self.names.take("shard"), String::new(), vec![None; self.rows.len()]);
            let column = self.push(Column { shape: Shape::Integer, role: Some(Role::Shard), ..shard });
            template.extend([Part::Literal(sharding.joiner.into()), Part::Shard { column }]);
            self.shards = Some(sharding.seen);
            return template;
        }
        // Where a model has facets, one attribute holds different things whatever it is called.
        let is_composite = is_generic(name)
            || !target.alias.is_empty()
            || self.has_composed_keys
            || delimiter_of(name, &keys).is_some();
        if keys.is_empty() || !is_composite {
            return self.whole(target);
        }
        let mut template = self.parts(&keys, target, false);
        self.fold_case(&mut template, &keys, target);
        template
    }

    /// A number or binary key, named for being one, that repeats an attribute.
    fn copy(&mut self, target: Target<'a>) -> Option<Template> {
        let name = &target.attribute.name;
        let repeats = |column: &Column<'_>| {
            let mut keys = self.rows.iter().enumerate().filter_map(|(row, item)| Some((row, item.get(name)?)));
            column.shape != Shape::Free(None) && keys.all(|(row, key)| column.value(row) == Some(key))
        };
        let mut copies = (0..self.columns.len()).filter(|at| repeats(&self.columns[*at]));
        let column = copies.next().filter(|_| is_generic(name) && !self.rows.is_empty())?;
        if let Some(rival) = copies.next() {
            self.note_rival(column, rival, target);
        }
        Some(vec![Part::whole(column)])
    }

    /// `goes_on` says that these texts are only the start of their keys.
    fn parts(&mut self, keys: &Texts<'a>, target: Target<'a>, goes_on: bool) -> Template {
        let search = Search { columns: &self.columns, label: "", is_table_key: target.is_table_key };
        if let Some(held) = search.after("", keys).filter(|held| held.fit.outliers == 0) {
            return vec![self.accept(&held, keys, target)];
        }
        let delimiter = delimiter_of(&target.attribute.name, keys);
        let is_one_key = keys.iter().all(|(_, key)| *key == keys[0].1 && !key.starts_with('$'));
        let (mut template, mut rests, mut label, mut fields) = (Template::new(), keys.to_vec(), "", 0);
        loop {
            let search = Search { columns: &self.columns, label, is_table_key: target.is_table_key };
            let segment = search.next_segment(&rests, delimiter);
            let (is_first, is_alone) = (template.is_empty(), template.is_empty() && segment.delimiter.is_none());
            let is_likely_a_value = target.is_partition && (is_alone || (!is_first && is_one_key));
            let leads_partition = target.is_partition && is_first && !is_alone;
            if let Some(text) = self.literal(&segment, label, is_likely_a_value, leads_partition) {
                if !label.is_empty() && is_capitals(text) && !OWN_ITEM.has(text) && !self.has_composed_keys {
                    self.decisions.push(format!(
                        "{} always has {} after {}, so that is drafted as constant text. If it is a value, make it a `key_only` field.",
                        shown(&target.attribute.name),
                        shown(text),
                        shown(label)
                    ));
                }
                template.push(Part::Literal(text.into()));
                let is_label = text.chars().all(|it| it.is_alphabetic() || it == '_') && leading_label(text) != text;
                label = if is_label { text } else { "" };
            } else {
                let prefix = match &segment.held {
                    Some(held) => held.prefix,
                    None if label.is_empty() => common_label(&segment.texts),
                    None => "",
                };
                let values = strip(&segment.texts, prefix);
                let is_whole = is_alone && !goes_on && prefix.is_empty();
                let part = match &segment.held {
                    Some(held) => self.accept(held, &values, target),
                    None if is_whole && target.is_table_key => return self.whole(target),
                    None => self.add(&values, if prefix.is_empty() { label } else { prefix }, target, fields, is_whole),
                };
                template.extend([Part::Literal(prefix.into()), part]);
                (label, fields) = ("", fields + 1);
            }
            let Some(delimiter) = segment.delimiter else { return template };
            template.push(Part::Literal(delimiter.into()));
            rests = segment.rests(&rests);
        }
    }

    /// The segment's text, if it is part of the design, and not a value that the sample has one of.
    fn literal(
        &self,
        segment: &Segment<'a>,
        label: &str,
        is_likely_a_value: bool,
        leads_partition: bool,
    ) -> Option<&'a str> {
        let text = segment.constant().filter(|text| !text.contains(['{', '}']))?;
        let kind = Vec::from_iter(self.marks.iter().map(|(_, value)| value.to_lowercase())).join("_");
        let is_version = text.strip_prefix(['v', 'V']).is_some_and(|rest| rest.parse::<u8>().is_ok());
        let is_literal = match &segment.held {
            _ if text.is_empty() => segment.held.is_none(),
            _ if self.has_composed_keys && (text.starts_with('$') || text.to_lowercase() == kind) => true,
            // A word that an attribute holds too is that attribute's value, unless it leads the partition key.
            Some(held) => held.prefix.is_empty() && leads_partition && is_capitals(text),
            None if self.has_composed_keys => !text.contains('_'),
            None if is_capitals(text) => true,
            None => (is_word(text) || is_version || text.starts_with('$')) && label.is_empty() && !is_likely_a_value,
        };
        is_literal.then_some(text)
    }

    /// The part for a column that gives the `values`, noting what the sample leaves open about it.
    fn accept(&mut self, held: &Held<'_>, values: &Texts<'_>, target: Target<'_>) -> Part {
        let column = &self.columns[held.column];
        if let Some(rival) = held.rival {
            self.note_rival(held.column, rival, target);
        } else if !held.fit.varies
            && held.fit.naming == Naming::Unrelated
            && column.attribute.is_some()
            && values.iter().all(|(_, text)| is_word(text))
        {
            self.decisions.push(format!(
                "{} is drafted with `{}`, which has one value in the sample. If that text of the key is constant, write it out.",
                shown(&target.attribute.name),
                column.name
            ));
        }
        Part::Field { column: held.column, spelling: held.fit.spelling, may_be_empty: has_empty(values) }
    }

    fn note_rival(&mut self, column: usize, rival: usize, target: Target<'_>) {
        let (key, name, rival) = (shown(&target.attribute.name), &self.columns[column].name, &self.columns[rival].name);
        self.decisions.push(format!(
            "{key} is drafted with `{name}`, but `{rival}` is the same in every sampled item. Check which the key is made from."
        ));
    }

    /// Values that happen to be in lower case do not show that their key is lower-cased, but its library or its other
    /// parts may.
    fn fold_case(&mut self, template: &mut Template, keys: &Texts<'_>, target: Target<'_>) {
        let has_lower_part = template.iter().any(|part| matches!(part, Part::Field { spelling: Spelling::Lower, .. }));
        let is_composed = self.has_composed_keys && !keys.iter().any(|(_, key)| key.contains(char::is_uppercase));
        if !is_composed && !has_lower_part {
            return;
        }
        for part in template {
            let Part::Field { column, spelling: spelling @ Spelling::Given, .. } = part else { continue };
            let column = &self.columns[*column];
            let is_lower = |(row, _): &(usize, &str)| match column.value(*row).and_then(Value::as_text) {
                Some(text) => !text.contains(char::is_uppercase),
                None => !target.is_table_key,
            };
            let is_stored_text =
                column.attribute.is_some_and(|it| *it != target.attribute.name) && column.shape == Shape::Text;
            if is_stored_text && keys.iter().all(is_lower) {
                *spelling = Spelling::Lower;
                if !is_composed {
                    let (key, name) = (shown(&target.attribute.name), &column.name);
                    self.decisions.push(format!(
                        "No sampled `{name}` has a capital. It is drafted with `|lower` in {key}, like another part of that key."
                    ));
                }
            }
        }
    }

    /// A new column for the key's field number `position`.
    fn add(&mut self, texts: &Texts<'_>, label: &str, target: Target<'_>, position: usize, is_whole: bool) -> Part {
        let mut values = vec![None; self.rows.len()];
        for (row, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
            values[*row] = Some(Cow::Owned(Value::from(*text)));
        }
        let mut column = Column::key_only(String::new(), label.into(), values);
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
            (None, Shape::Time(times::DATE)) => "date".into(),
            (None, Shape::Time(_)) => "time".into(),
            _ if words(label).last().is_some_and(|word| word.ends_with("id")) => label.into(),
            _ if !label.is_empty() => format!("{} id", (self.expand)(label)),
            _ if is_whole => attribute.to_string(),
            _ => format!("{attribute} {}", position + 1),
        });
        Part::Field { column: self.push(column), spelling: Spelling::Given, may_be_empty: has_empty(texts) }
    }

    fn push(&mut self, column: Column<'a>) -> usize {
        self.columns.push(column);
        self.columns.len() - 1
    }
}

fn delimiter_of(attribute: &str, keys: &Texts<'_>) -> Option<char> {
    delimiter(attribute, &Vec::from_iter(keys.iter().map(|(_, key)| *key)))
}

fn has_empty(texts: &Texts<'_>) -> bool {
    texts.iter().any(|(_, text)| text.is_empty())
}

/// The label that starts every one of these texts, or nothing.
fn common_label<'t>(texts: &Texts<'t>) -> &'t str {
    let label = texts.first().map_or("", |(_, text)| leading_label(text));
    if texts.iter().all(|(_, text)| text.starts_with(label)) { label } else { "" }
}
