//! The fields of an entity while it is being drafted, each with its value in every sampled item.

use std::borrow::Cow;
use std::collections::HashSet;

use leadkey_store::{Item, Text, Value};

use super::blanks::{Blanks, Presence};
use super::names::words;
use super::roles::Role;
use super::shapes::Shape;

pub struct Column<'a> {
    pub name: String,
    /// `None` for a value that is only inside keys.
    pub attribute: Option<&'a Text>,
    /// The literal text that came before it in a key.
    pub label: String,
    pub shape: Shape,
    pub role: Option<Role>,
    pub blanks: Blanks,
    /// `None` where the attribute is absent or `NULL`.
    pub values: Vec<Option<Cow<'a, Value>>>,
}

/// Some text of a key in each row that has the key, with the row's number.
pub type Texts<'t> = [(usize, &'t str)];

/// How a value is written inside a key.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Given,
    Lower,
    Plain,
    Padded(usize),
}

/// How well a column accounts for some text of a key.
#[derive(Clone, Copy)]
pub struct Fit {
    pub spelling: Spelling,
    /// Rows in which it does not.
    pub outliers: usize,
    pub naming: Naming,
    /// Whether the text differs between rows.
    pub varies: bool,
}

/// How a key's label agrees with a column's name, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    Same,
    Start,
    Unrelated,
}

impl Spelling {
    pub fn modifier(self) -> String {
        match self {
            Self::Given => String::new(),
            Self::Lower => "|lower".into(),
            Self::Plain => "|plain".into(),
            Self::Padded(width) => format!("|pad:{width}"),
        }
    }

    pub fn write(self, value: &Value) -> Option<Cow<'_, str>> {
        Some(match (self, value) {
            (Self::Given, Value::S(text)) => text.as_str().into(),
            (Self::Given, Value::Bool(flag)) => if *flag { "true" } else { "false" }.into(),
            (Self::Lower, Value::S(text)) => text.as_str().to_lowercase().into(),
            (Self::Plain, Value::N(number)) => number.to_string().into(),
            (Self::Padded(width), Value::N(number)) => {
                let digits = format!("{:0width$}", number.to_i128().filter(|whole| *whole >= 0)?);
                (digits.len() == width).then_some(digits)?.into()
            }
            _ => return None,
        })
    }
}

impl<'a> Column<'a> {
    pub fn stored(name: String, attribute: &'a Text, rows: &[&'a Item]) -> Self {
        let held = Vec::from_iter(rows.iter().filter_map(|item| item.get(attribute)));
        let values = rows.iter().map(|item| item.get(attribute).filter(|it| **it != Value::Null).map(Cow::Borrowed));
        let (column, blanks) =
            (Self::key_only(name, String::new(), values.collect()), Blanks::count(&held, rows.len()));
        Self { attribute: Some(attribute), shape: column.shape.fitting(blanks), blanks, ..column }
    }

    pub fn key_only(name: String, label: String, values: Vec<Option<Cow<'a, Value>>>) -> Self {
        let shape = Shape::of(&Vec::from_iter(values.iter().flatten().map(|value| &**value)));
        Self { name, attribute: None, label, shape, role: None, blanks: Blanks::default(), values }
    }

    pub fn value(&self, row: usize) -> Option<&Value> {
        self.values.get(row)?.as_deref()
    }

    /// The values of the rows that have one.
    pub fn present(&self) -> Vec<&Value> {
        self.values.iter().flatten().map(|value| &**value).collect()
    }

    pub fn presence(&self, is_in_table_key: bool) -> Presence {
        match self.role {
            // A plain 0 is no condition.
            Some(Role::Version) => {
                let can_be_zero =
                    self.values.iter().any(|value| value.as_deref().is_none_or(|it| *it == Value::from(0)));
                Presence { is_optional: can_be_zero, empty: None }
            }
            None | Some(Role::ExpireTime) if self.attribute.is_some() && !is_in_table_key => {
                self.blanks.presence(&self.shape)
            }
            None if self.blanks.empty > 0 => Presence { is_optional: false, ..self.blanks.presence(&self.shape) },
            _ => Presence::default(),
        }
    }

    /// How a key could hold its values. `width` is that of the text to explain.
    pub fn spellings(&self, width: usize) -> Vec<Spelling> {
        match self.shape {
            // A key cannot give back a value that it has lower-cased.
            Shape::Text | Shape::Time(_) if self.attribute.is_some() => vec![Spelling::Given, Spelling::Lower],
            Shape::Text | Shape::Time(_) | Shape::Bool => vec![Spelling::Given],
            Shape::Integer if (1..=38).contains(&width) => vec![Spelling::Plain, Spelling::Padded(width)],
            Shape::Integer | Shape::Decimal => vec![Spelling::Plain],
            _ => Vec::new(),
        }
    }

    /// How the column gives this text in each row, if it does, and that is unlikely to be chance. A table key stands in
    /// for an attribute that is missing, and a few index keys may be stale.
    pub fn explains(&self, texts: &Texts<'_>, label: &str, is_table_key: bool) -> Option<Fit> {
        let first = texts.first()?.1;
        let may_be_stale = !is_table_key && texts.iter().any(|(_, text)| *text != first);
        // Most columns fail at once, so the rows are counted only while few of them do.
        let outliers = |spelling: Spelling| {
            let mut outliers = 0;
            for (seen, (row, text)) in texts.iter().enumerate() {
                let fits = match self.value(*row) {
                    Some(value) => spelling.write(value).is_some_and(|written| written == *text),
                    None => text.is_empty() || (is_table_key && spelling != Spelling::Lower),
                };
                outliers += usize::from(!fits);
                if outliers > 0 && (!may_be_stale || 4 * outliers > texts.len() || outliers > 20 + seen / 2) {
                    return None;
                }
            }
            Some((outliers, spelling))
        };
        let (outliers, spelling) =
            self.spellings(first.len()).into_iter().filter_map(outliers).min_by_key(|it| it.0)?;
        let held = texts.iter().filter(|(row, text)| self.value(*row).is_some() && !text.is_empty());
        let (matched, naming) = (HashSet::<&str>::from_iter(held.map(|(_, text)| *text)), self.naming(label));
        // Two ids from keys are often equal in a small sample, so one value proves less for them.
        let telling_length = if self.attribute.is_some() { 3 } else { 8 };
        let is_convincing = match matched.iter().next() {
            None => naming == Naming::Same && texts.iter().all(|(_, text)| text.is_empty()),
            Some(text) => matched.len() > 1 || naming != Naming::Unrelated || text.len() >= telling_length,
        };
        is_convincing.then_some(Fit { spelling, outliers, naming, varies: matched.len() > 1 })
    }

    fn naming(&self, label: &str) -> Naming {
        let (name, spelt) = (words(&self.name).concat(), words(label).concat());
        if spelt.is_empty() {
            Naming::Unrelated
        } else if name == spelt {
            Naming::Same
        } else if self.label == label || name.starts_with(&spelt) {
            Naming::Start
        } else {
            Naming::Unrelated
        }
    }
}
