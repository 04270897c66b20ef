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
}

impl Finding {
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
        Self { level: Level::Note, name: "not-compared", problem }
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self { level: Level::Error, name: "invalid-schema", problem }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = ["error", "step", "warning", "note"][self.level as usize];
        let message = format!("{level}[{}]: {}", self.name, self.problem.message);
        Problem { message, ..self.problem.clone() }.fmt(out)
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("level", &self.level)?;
        map.serialize_entry("name", self.name)?;
        map.serialize_entry("file", &self.problem.file)?;
        map.serialize_entry("line", &self.problem.line)?;
        map.serialize_entry("column", &self.problem.column)?;
        map.serialize_entry("message", &self.problem.message)?;
        map.serialize_entry("hint", &self.problem.hint)?;
        map.end()
    }
}
