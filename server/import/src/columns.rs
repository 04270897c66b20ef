//! The fields of an entity while it is being drafted, each with its value in every sampled item.

use std::borrow::Cow;
use std::collections::HashSet;

use leadkey_store::{Item, Text, Value};

use super::names::words;
use super::shapes::Shape;

pub struct Column<'a> {
    pub name: String,
    /// `None` for a value that is only inside keys.
    pub attribute: Option<&'a Text>,
    /// The literal text that came before it in a key.
    pub label: String,
    pub shape: Shape,
    pub values: Vec<Option<Cow<'a, Value>>>,
}

/// How a value is written inside a key.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Given,
    Lower,
    Plain,
    Padded(usize),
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

    fn writes(self, value: &Value, text: &str) -> bool {
        match (self, value) {
            (Self::Given, Value::S(held)) => held == text,
            (Self::Lower, Value::S(held)) => held.chars().flat_map(char::to_lowercase).eq(text.chars()),
            (Self::Plain, Value::N(number)) => number.to_text() == text,
            (Self::Padded(width), Value::N(number)) => number
                .to_i128()
                .is_some_and(|whole| whole >= 0 && text.len() == width && format!("{whole:0width$}") == text),
            _ => false,
        }
    }
}

impl<'a> Column<'a> {
    pub fn stored(name: String, attribute: &'a Text, rows: &[&'a Item]) -> Self {
        let values = Vec::from_iter(
            rows.iter().map(|item| item.get(attribute).filter(|it| **it != Value::Null).map(Cow::Borrowed)),
        );
        Self::new(name, Some(attribute), String::new(), values)
    }

    pub fn new(name: String, attribute: Option<&'a Text>, label: String, values: Vec<Option<Cow<'a, Value>>>) -> Self {
        let shape = Shape::of(&Vec::from_iter(values.iter().flatten().map(|value| &**value)));
        Self { name, attribute, label, shape, values }
    }

    /// How the column gives this text in each row, if it does, and that is unlikely to be chance. A table key stands in
    /// for an attribute that is missing.
    pub fn explains(&self, texts: &[(usize, &str)], label: &str, is_table_key: bool) -> Option<Spelling> {
        let width = texts.first()?.1.len();
        let spellings = match self.shape {
            Shape::Text => vec![Spelling::Given, Spelling::Lower],
            Shape::Time(_) => vec![Spelling::Given],
            Shape::Integer if (1..=38).contains(&width) => vec![Spelling::Plain, Spelling::Padded(width)],
            Shape::Integer | Shape::Decimal => vec![Spelling::Plain],
            _ => return None,
        };
        let value = |row: usize| self.values.get(row)?.as_deref();
        let fits = |spelling: &Spelling| {
            let may_lack = |text: &str| text.is_empty() || (is_table_key && *spelling != Spelling::Lower);
            texts
                .iter()
                .all(|(row, text)| value(*row).map_or_else(|| may_lack(text), |value| spelling.writes(value, text)))
        };
        let spelling = spellings.into_iter().find(fits)?;
        let matched = HashSet::<&str>::from_iter(
            texts.iter().filter(|(row, text)| value(*row).is_some() && !text.is_empty()).map(|(_, text)| *text),
        );
        let is_named = !label.is_empty()
            && (self.label == label || words(&self.name).concat().starts_with(&words(label).concat()));
        // Two ids from keys are often equal in a small sample, so one value proves less for them.
        let is_telling = |text: &&str| text.len() >= if self.attribute.is_some() { 3 } else { 8 };
        (matched.len() > 1 || matched.iter().any(|text| is_named || is_telling(text))).then_some(spelling)
    }
}
