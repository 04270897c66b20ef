//! What goes wrong with a value while a call runs.

use std::fmt;

pub type Result<T> = std::result::Result<T, Fault>;

/// Names a field and what is wrong with it. It never quotes a value, which the caller may not be allowed to see.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault(Box<Details>);

#[derive(Debug, Clone, PartialEq)]
struct Details {
    blame: Blame,
    field: String,
    problem: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Request,
    StoredItem,
    /// The caller's token lacks a scope, a claim or a tenant.
    Caller,
}

impl Fault {
    fn new(blame: Blame, problem: impl fmt::Display) -> Self {
        Self(Box::new(Details { blame, field: String::new(), problem: problem.to_string() }))
    }

    /// `problem` completes a sentence that starts with the field's name.
    pub fn request(problem: impl fmt::Display) -> Self {
        Self::new(Blame::Request, problem)
    }

    pub fn stored(problem: impl fmt::Display) -> Self {
        Self::new(Blame::StoredItem, problem)
    }

    pub fn caller(problem: impl fmt::Display) -> Self {
        Self::new(Blame::Caller, problem)
    }

    /// Puts `name` in front of the field's path.
    pub fn within(mut self, name: &str) -> Self {
        let field = &mut self.0.field;
        let separator = if field.is_empty() || field.starts_with('[') { "" } else { "." };
        *field = format!("{name}{separator}{field}");
        self
    }

    pub fn blame(&self) -> Blame {
        self.0.blame
    }

    pub fn field(&self) -> &str {
        &self.0.field
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field() {
            "" => write!(out, "the request {}", self.0.problem),
            field => write!(out, "`{field}` {}", self.0.problem),
        }
    }
}

impl std::error::Error for Fault {}
