//! What is wrong with a schema, and where.

use std::fmt;

/// Placing a problem takes a pass over its file, and nobody reads more than this at once.
pub(crate) const MAX_PROBLEMS: usize = 100;
/// Of a line that is printed with a problem.
const MAX_LINE_BYTES: usize = 1000;

pub(crate) type Checked<T> = Result<T, Issue>;

/// A problem before it has a position.
#[derive(Debug)]
pub(crate) struct Issue {
    pub message: String,
    pub hint: String,
    /// Text to point at, inside the declaration that has the problem.
    pub near: Option<String>,
    /// Which of a method's steps that text is in.
    pub step: Option<usize>,
}

impl Issue {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into(), near: None, step: None }
    }

    /// A name that is not among `known`, with the nearest one as the hint.
    pub fn unknown<S: AsRef<str>>(message: impl Into<String>, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<String> = known.into_iter().map(|known| known.as_ref().to_owned()).collect();
        let distance = |known: &&String| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
        let hint = match known.iter().min_by_key(distance) {
            Some(nearest) if distance(&nearest) <= (name.len() / 3).max(1) => format!("did you mean `{nearest}`?"),
            Some(_) => format!("choose from: {}", known[..known.len().min(20)].join(", ")),
            None => "none is declared".to_owned(),
        };
        Self::new(message, hint)
    }

    /// The first, and so the most exact, text given stays.
    pub fn near(mut self, text: &str) -> Self {
        self.near.get_or_insert_with(|| text.to_owned());
        self
    }
}

pub(crate) fn refuse<T>(message: impl Into<String>, hint: impl Into<String>) -> Checked<T> {
    Err(Issue::new(message, hint))
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub file: String,
    /// From 1; 0 where the problem is with the file as a whole.
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub source_line: String,
    pub hint: String,
}

/// The problems found, in order of position. The search ends soon after the hundredth.
#[derive(Clone, PartialEq)]
pub struct Problems(pub Vec<Problem>);

impl Problem {
    pub(crate) fn at(file: &str, source: &str, offset: Option<usize>, message: String, hint: String) -> Self {
        let Some((before, after)) = offset.map(|offset| source.split_at(source.floor_char_boundary(offset))) else {
            return Self { file: file.into(), line: 0, column: 0, message, source_line: String::new(), hint };
        };
        let line_start = before.rsplit('\n').next().unwrap_or_default();
        Self {
            file: file.into(),
            line: before.matches('\n').count() + 1,
            column: line_start.chars().count() + 1,
            message,
            source_line: [line_start, after.lines().next().unwrap_or_default()].concat().replace('\t', " "),
            hint,
        }
    }
}

impl From<Vec<Problem>> for Problems {
    fn from(mut problems: Vec<Problem>) -> Self {
        problems.sort();
        problems.dedup();
        Self(problems)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, message, source_line, hint } = self;
        if *line == 0 {
            return write!(out, "{file}: {message}\n  hint: {hint}");
        }
        if source_line.len() > MAX_LINE_BYTES {
            return write!(out, "{file}:{line}:{column}: {message}\n  hint: {hint}");
        }
        let (margin, indent) = (" ".repeat(line.to_string().len()), " ".repeat(column - 1));
        write!(
            out,
            "{file}:{line}:{column}: {message}\n  {line} | {source_line}\n  {margin} | {indent}^\n  hint: {hint}"
        )
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            1 => write!(out, "the schema has 1 problem"),
            0..=MAX_PROBLEMS => write!(out, "the schema has {} problems", self.0.len()),
            _ => write!(out, "the schema has more than {MAX_PROBLEMS} problems"),
        }?;
        self.0.iter().take(MAX_PROBLEMS).try_for_each(|problem| write!(out, "\n\n{problem}"))
    }
}

impl fmt::Debug for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Problems {}
