//! One thing that `leadkey check` has to say.

use std::fmt;
use std::path::Path;

use leadkey_schema::Problem;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The schema does not load, or the change is not safe.
    Error,
    /// The change is safe once a command has run.
    Step,
    Warning,
    /// The change is safe, and alters something that a reviewer should see.
    Note,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub level: Level,
    pub problem: Problem,
    /// The kind of finding, which never changes between releases.
    pub name: &'static str,
    /// The entity, method or table that a change is about.
    pub subject: Option<String>,
}

impl Finding {
    pub(crate) fn new(level: Level, name: &'static str, problem: Problem) -> Self {
        Self { level, problem, name, subject: None }
    }

    /// The name by which it is accepted, such as `orphans-items:Product`.
    pub fn full_name(&self) -> String {
        self.subject.as_ref().map_or_else(|| self.name.into(), |subject| format!("{}:{subject}", self.name))
    }

    pub fn accept(&mut self) {
        (self.level, self.problem.hint) = (Level::Note, "accepted".into());
    }

    /// For a file that the old schema and the new one both resolve to.
    pub fn not_compared(file: &Path) -> Self {
        let problem = Problem {
            file: file.display().to_string(),
            line: 0,
            column: 0,
            message: "both schemas read this file, so no change in it is seen".into(),
            source_line: String::new(),
            hint: "if it has changed, give --against a whole checkout, or name its old folder with --against-include"
                .into(),
        };
        Self::new(Level::Note, "not-compared", problem)
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self::new(Level::Error, "invalid-schema", problem)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = ["error", "step", "warning", "note"][self.level as usize];
        let name = if self.level == Level::Error { self.full_name() } else { self.name.into() };
        let message = format!("{level}[{name}]: {}", self.problem.message);
        Problem { message, ..self.problem.clone() }.fmt(out)
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("level", &self.level)?;
        map.serialize_entry("name", self.name)?;
        map.serialize_entry("subject", &self.subject)?;
        map.serialize_entry("file", &self.problem.file)?;
        map.serialize_entry("line", &self.problem.line)?;
        map.serialize_entry("column", &self.problem.column)?;
        map.serialize_entry("message", &self.problem.message)?;
        map.serialize_entry("hint", &self.problem.hint)?;
        map.end()
    }
}
