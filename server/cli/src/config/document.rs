//! A TOML file with the environment laid over it, where every value remembers where it came from.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Error, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::wording::reword;

const PREFIX: &str = "LEADKEY_";
const SEPARATOR: &str = "__";

pub struct Document<'a> {
    name: &'a str,
    text: &'a str,
    variables: Vec<Variable>,
}

/// Such as `LEADKEY_BUDGET__TENANT__READ_UNITS_PER_SECOND=500`.
struct Variable {
    name: String,
    value: String,
    /// Set once the value has been refused as the number, flag or list that it looks like.
    is_text: bool,
}

/// Why a document was refused, and the offset of the value at fault.
pub struct Problem {
    pub message: String,
    pub at: Option<usize>,
}

impl From<toml::de::Error> for Problem {
    fn from(error: toml::de::Error) -> Self {
        Self { message: reword(error.message()), at: error.span().filter(|span| span.end > 0).map(|span| span.start) }
    }
}

pub fn read<T: DeserializeOwned>(value: Spanned<DeValue<'_>>) -> Result<T, Problem> {
    Ok(T::deserialize(ValueDeserializer::from(value))?)
}

impl<'a> Document<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, text, variables: Vec::new() }
    }

    /// A name without the separator is not a setting: Kubernetes sets `LEADKEY_PORT` for a Service called leadkey.
    pub fn with_environment(mut self) -> Result<Self> {
        for (name, value) in std::env::vars_os() {
            let Some(name) = name.to_str().filter(|name| name.starts_with(PREFIX) && name.contains(SEPARATOR)) else {
                continue;
            };
            let Ok(value) = value.into_string() else { bail!("{name} is not UTF-8") };
            self.variables.push(Variable { name: name.into(), value, is_text: false });
        }
        // A table before its members, and the elements of a list in order.
        self.variables.sort_by_cached_key(|variable| Vec::from_iter(variable.keys().map(|key| format!("{key:0>8}"))));
        Ok(self)
    }

    pub fn interpret<T>(mut self, interpret: impl Fn(DeTable<'_>) -> Result<T, Problem>) -> Result<T> {
        let mut first_problems = Vec::new();
        loop {
            let problem = match self.merged().and_then(&interpret) {
                Ok(interpreted) => return Ok(interpreted),
                Err(problem) => problem,
            };
            match self.variable_at(problem.at).and_then(|number| self.variables.get_mut(number)) {
                Some(variable) if !variable.is_text => {
                    variable.is_text = true;
                    first_problems.push(problem);
                }
                _ => {
                    return Err(
                        self.locate(first_problems.into_iter().find(|it| it.at == problem.at).unwrap_or(problem))
                    );
                }
            }
        }
    }

    fn merged(&self) -> Result<DeTable<'_>, Problem> {
        let mut root = Spanned::new(0..0, DeValue::Table(DeTable::parse(self.text)?.into_inner()));
        for (number, variable) in self.variables.iter().enumerate() {
            // Variables stand at offsets beyond the end of the file.
            let at = self.text.len() + 1 + number;
            let refused = |message: &str| Problem { message: message.into(), at: Some(at) };
            variable.set(&mut root, at..at + 1).map_err(refused)?;
        }
        match root.into_inner() {
            DeValue::Table(table) => Ok(table),
            _ => Err(Problem { message: format!("{PREFIX}{SEPARATOR} names no setting"), at: None }),
        }
    }

    fn variable_at(&self, at: Option<usize>) -> Option<usize> {
        at?.checked_sub(self.text.len() + 1)
    }

    /// The line itself is left out, since it may hold a password.
    fn locate(&self, Problem { message, at }: Problem) -> Error {
        let variable = self.variable_at(at).and_then(|number| self.variables.get(number));
        match (variable, at.and_then(|at| self.text.get(..at))) {
            (Some(variable), _) => anyhow!("the environment variable {}: {message}", variable.name),
            (None, Some(before)) => {
                let line = before.matches('\n').count();
                // What a copy from a web page or a word processor brings, and an editor does not show.
                let is_pasted =
                    self.text.lines().nth(line).is_some_and(|text| text.contains(['\u{a0}', '\u{201c}', '\u{2018}']));
                let cause = if is_pasted { "; the line has a non-breaking space or a curly quote" } else { "" };
                anyhow!("{}:{}: {message}{cause}", self.name, line + 1)
            }
            (None, None) => anyhow!("{}: {message}", self.name),
        }
    }
}

impl Variable {
    /// A part that has a lower-case letter is a name of the user's, such as a table's, and keeps its case.
    fn keys(&self) -> impl Iterator<Item = String> {
        let parts = self.name[PREFIX.len()..].split(SEPARATOR).filter(|part| !part.is_empty());
        parts.map(|part| if part.contains(char::is_lowercase) { part.into() } else { part.to_lowercase() })
    }

    fn set<'a>(&'a self, mut place: &mut Spanned<DeValue<'a>>, span: Range<usize>) -> Result<(), &'static str> {
        let empty = || Spanned::new(span.clone(), DeValue::Table(DeTable::new()));
        for key in self.keys() {
            if key == "0" && place.get_ref().as_table().is_some_and(DeTable::is_empty) {
                *place.get_mut() = DeValue::Array(Default::default());
            }
            place = match place.get_mut() {
                DeValue::Table(table) => table.entry(Spanned::new(span.clone(), key.into())).or_insert_with(empty),
                DeValue::Array(list) => {
                    let index = key.parse::<usize>().or(Err("a list's elements are named by number"))?;
                    if index == list.len() {
                        list.push(empty());
                    }
                    list.get_mut(index).ok_or("a list's elements are numbered from 0, with no gap")?
                }
                _ => return Err("it names a member of a setting that has none"),
            };
        }
        let typed = if self.is_text { None } else { DeValue::parse(&self.value).ok().map(Spanned::into_inner) };
        *place = respan(typed.unwrap_or(DeValue::String(Cow::Borrowed(&self.value))), &span);
        Ok(())
    }
}

fn respan<'a>(value: DeValue<'a>, span: &Range<usize>) -> Spanned<DeValue<'a>> {
    let value = match value {
        DeValue::Array(list) => {
            DeValue::Array(list.into_iter().map(|element| respan(element.into_inner(), span)).collect())
        }
        DeValue::Table(table) => DeValue::Table(
            (table.into_iter())
                .map(|(key, member)| (Spanned::new(span.clone(), key.into_inner()), respan(member.into_inner(), span)))
                .collect(),
        ),
        scalar => scalar,
    };
    Spanned::new(span.clone(), value)
}
