//! How packing, opening and collecting fail.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The value cannot be stored. The text completes a sentence that starts with the field's name.
    #[error("{0}")]
    Unfit(String),
    /// What is stored cannot be read. The text is as above.
    #[error("{0}")]
    Damaged(&'static str),
    #[error("refers to an object that does not exist")]
    Missing,
    #[error(
        "the objects in {place} belong to {owner}, and `{table}` is another table. Give this deployment a \
         `large.prefix` of its own, or, if `{table}` replaces that table, run `leadkey objects adopt`"
    )]
    NotOwner { place: String, owner: String, table: String },
    #[error(
        "{place} cannot hold the objects of both a shared `{table}` table and tenants' own: give this deployment a \
         `large.prefix`, or on the engine a directory, of its own, and move the items with `export` and `load`"
    )]
    OtherLayout { place: String, table: String },
    #[error("table `{0}` does not exist")]
    NoTable(String),
    /// Trying again may help.
    #[error("{0}")]
    Unavailable(String),
    /// Trying again will not help until an operator acts.
    #[error("{0}")]
    Failed(String),
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error as Cause;
        let text = error.to_string();
        match error {
            // S3 answers 404 for a bucket too, and that says nothing of the object.
            Cause::NotFound { .. } if text.contains("NoSuchBucket") => Self::Failed(text),
            Cause::NotFound { .. } => Self::Missing,
            Cause::PermissionDenied { .. } | Cause::Unauthenticated { .. } => Self::Failed(text),
            _ => Self::Unavailable(text),
        }
    }
}

impl From<leadkey_store::Error> for Error {
    fn from(error: leadkey_store::Error) -> Self {
        use leadkey_store::Error as Cause;
        match error {
            Cause::NoSuchTable(table) => Self::NoTable(table.into()),
            Cause::Invalid(_) | Cause::Failed(_) => Self::Failed(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

/// `None` for an object that does not exist.
pub(crate) fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Missing) => Ok(None),
        outcome => outcome.map(Some),
    }
}
