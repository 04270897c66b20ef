//! How an operator's command fails.

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the deployed tables do not match the schema or the configuration:\n  {}", .0.join("\n  "))]
    Mismatch(Vec<String>),
    #[error("cannot {action}: {cause}")]
    Store { action: String, cause: leadkey_store::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Unwritable { path: PathBuf, cause: std::io::Error },
    #[error("cannot load the export in {}: {problem}", path.display())]
    BadExport { path: PathBuf, problem: String },
    #[error("{}:{line}: {problem}", path.display())]
    BadItem { path: PathBuf, line: usize, problem: String },
    #[error(transparent)]
    Objects(#[from] leadkey_blobs::Error),
    #[error("everything is copied but {count} large values. The first: {first}")]
    ObjectsLeftOut { count: u64, first: String },
    #[error(
        "table `{0}` has an attribute with `{{{{resolve:` in its name, which CloudFormation would replace with a parameter or a secret"
    )]
    DynamicReference(leadkey_store::Text),
    #[error("table `{table}` cannot be printed so that it stays as it is: {problem}")]
    WouldHarm { table: leadkey_store::Text, problem: String },
    #[error("cannot resume from {}: {problem}", path.display())]
    BadCheckpoint { path: PathBuf, problem: &'static str },
}

impl Error {
    pub(crate) fn store(action: impl Display) -> impl FnOnce(leadkey_store::Error) -> Self {
        move |cause| Self::Store { action: action.to_string(), cause }
    }

    pub(crate) fn would_harm(table: &str, problem: impl Into<String>) -> Self {
        Self::WouldHarm { table: table.into(), problem: problem.into() }
    }

    pub(crate) fn unwritable(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Unwritable { path: path.into(), cause }
    }
}
