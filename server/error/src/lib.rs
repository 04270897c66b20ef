//! Why a call was refused, in the form that callers receive.

use std::fmt;
use std::time::Duration;

use leadkey_schema::{Blame, Fault};
use leadkey_store::Text;

pub type Result<T> = std::result::Result<T, Error>;

/// The `reason` of `google.rpc.ErrorInfo`. These names are permanent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reason {
    BadToken,
    NotAllowed,
    BadRequest,
    BadPageToken,
    BadResumeToken,
    ChangesGone,
    IdempotencyKeyReused,
    NotFound,
    AlreadyExists,
    NotUnique,
    ConditionFailed,
    StaleEtag,
    Conflict,
    OverBudget,
    Throttled,
    BackendUnavailable,
    Overloaded,
    Resume,
    SchemaPending,
    OutcomeUnknown,
    BadStoredItem,
}

impl Reason {
    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// The `google.rpc.Code`.
    pub fn code(self) -> i32 {
        self.describe().1
    }

    fn describe(self) -> (&'static str, i32) {
        const UNKNOWN: i32 = 2;
        const INVALID_ARGUMENT: i32 = 3;
        const NOT_FOUND: i32 = 5;
        const ALREADY_EXISTS: i32 = 6;
        const PERMISSION_DENIED: i32 = 7;
        const RESOURCE_EXHAUSTED: i32 = 8;
        const FAILED_PRECONDITION: i32 = 9;
        const ABORTED: i32 = 10;
        const OUT_OF_RANGE: i32 = 11;
        const UNAVAILABLE: i32 = 14;
        const DATA_LOSS: i32 = 15;
        const UNAUTHENTICATED: i32 = 16;
        match self {
            Self::BadToken => ("BAD_TOKEN", UNAUTHENTICATED),
            Self::NotAllowed => ("NOT_ALLOWED", PERMISSION_DENIED),
            Self::BadRequest => ("BAD_REQUEST", INVALID_ARGUMENT),
            Self::BadPageToken => ("BAD_PAGE_TOKEN", INVALID_ARGUMENT),
            Self::BadResumeToken => ("BAD_RESUME_TOKEN", INVALID_ARGUMENT),
            Self::ChangesGone => ("CHANGES_GONE", OUT_OF_RANGE),
            Self::IdempotencyKeyReused => ("IDEMPOTENCY_KEY_REUSED", INVALID_ARGUMENT),
            Self::NotFound => ("NOT_FOUND", NOT_FOUND),
            Self::AlreadyExists => ("ALREADY_EXISTS", ALREADY_EXISTS),
            Self::NotUnique => ("NOT_UNIQUE", ALREADY_EXISTS),
            Self::ConditionFailed => ("CONDITION_FAILED", FAILED_PRECONDITION),
            Self::StaleEtag => ("STALE_ETAG", ABORTED),
            Self::Conflict => ("CONFLICT", ABORTED),
            Self::OverBudget => ("OVER_BUDGET", RESOURCE_EXHAUSTED),
            Self::Throttled => ("THROTTLED", RESOURCE_EXHAUSTED),
            Self::BackendUnavailable => ("BACKEND_UNAVAILABLE", UNAVAILABLE),
            Self::Overloaded => ("OVERLOADED", UNAVAILABLE),
            Self::Resume => ("RESUME", UNAVAILABLE),
            Self::SchemaPending => ("SCHEMA_PENDING", UNAVAILABLE),
            Self::OutcomeUnknown => ("OUTCOME_UNKNOWN", UNKNOWN),
            Self::BadStoredItem => ("BAD_STORED_ITEM", DATA_LOSS),
        }
    }
}

/// A refusal. Its text reaches the caller, so it never holds a stored value or backend detail.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    reason: Reason,
    declared_reason: Option<Text>,
    message: String,
    field: Option<String>,
    budget: Option<Text>,
    retry_after: Option<Duration>,
    metadata: Vec<(&'static str, String)>,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            reason,
            declared_reason: None,
            message: message.into(),
            field: None,
            budget: None,
            retry_after: None,
            metadata: Vec::new(),
        }))
    }

    /// `problem` completes a sentence that starts with the name of a request field or of metadata.
    pub fn bad_request(field: &str, problem: impl fmt::Display) -> Self {
        Fault::request(problem).within(field).into()
    }

    /// `why` says what is held back, and what it waits for.
    pub fn schema_pending(why: impl fmt::Display) -> Self {
        let message = format!("{why}; `leadkey status` shows what to do");
        Self::new(Reason::SchemaPending, message).with_retry_after(Duration::from_secs(1))
    }

    /// Replaces the reason's name with a pattern's own `error`.
    pub fn declared_as(mut self, name: Option<&Text>) -> Self {
        self.0.declared_reason = name.cloned();
        self
    }

    pub fn with_field(mut self, field: impl Into<String>) -> Self {
        self.0.field = Some(field.into());
        self
    }

    /// Names the budget that ran out, such as `tenant.read_units_per_second`.
    pub fn with_budget(mut self, budget: impl Into<Text>) -> Self {
        self.0.budget = Some(budget.into());
        self
    }

    /// Tells the caller that the same call may be sent again after this long.
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    pub fn with_metadata(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.0.metadata.push((key, value.into()));
        self
    }

    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    pub fn reason_name(&self) -> &str {
        self.0.declared_reason.as_deref().unwrap_or(self.0.reason.name())
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The message without the caller's text: a mask's paths, and what follows the first name of a field's path, which
    /// can be a map's key.
    pub fn loggable(&self) -> String {
        let Details { message, field, .. } = &*self.0;
        match field.as_deref().and_then(|path| Some((path, path.split_once(['.', '['])?.0))) {
            Some((path, top)) => message.replace(path, top),
            None if field.as_deref() == Some("update_mask") => "`update_mask` does not fit the method".into(),
            None => message.clone(),
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The request field or metadata at fault.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    pub fn budget(&self) -> Option<&str> {
        self.0.budget.as_deref()
    }

    pub fn metadata(&self) -> &[(&'static str, String)] {
        &self.0.metadata
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let (reason, lead) = match fault.blame() {
            Blame::Request => (Reason::BadRequest, ""),
            Blame::StoredItem => (Reason::BadStoredItem, "in a stored item, "),
            Blame::Caller => (Reason::NotAllowed, ""),
        };
        let error = Self::new(reason, format!("{lead}{fault}"));
        if fault.field().is_empty() { error } else { error.with_field(fault.field()) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.reason_name(), self.message())
    }
}

impl std::error::Error for Error {}
