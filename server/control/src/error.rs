//! How work on the control table fails.

use std::fmt;

use leadkey_lint::changes::Break;
use leadkey_store::{Error as StoreError, Text};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the control table `{0}` does not exist: run `leadkey table apply --own`")]
    Missing(Text),
    /// Trying again may help.
    #[error("the control table cannot be reached: {0}")]
    Unreachable(String),
    #[error("the control table cannot be used: {0}; `leadkey table iam` prints the policy that it needs")]
    Failed(String),
    #[error("the control table holds {0}")]
    Unreadable(String),
    #[error("{}", Breaks(.0))]
    Refused(Vec<Break>),
    #[error("the sidecar's lease was evicted")]
    Evicted,
    /// What was asked for cannot be done, or not yet.
    #[error("{0}")]
    Impossible(String),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NoSuchTable(table) => Self::Missing(table),
            StoreError::Failed(cause) | StoreError::Invalid(cause) => Self::Failed(cause),
            passing => Self::Unreachable(passing.to_string()),
        }
    }
}

struct Breaks<'a>(&'a [Break]);

impl fmt::Display for Breaks<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "the schema does not fit what is deployed:")?;
        for Break { name, message, hint, .. } in self.0 {
            writeln!(out, "  {name}: {message} ({hint})")?;
        }
        write!(out, "If you mean the change, run `leadkey status --accept NAME` with this schema.")
    }
}
