//! What is wrong with an item.

use std::fmt;

use leadkey_store::{ItemKey, Text, Value};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    #[serde(flatten)]
    pub item: ItemKey,
    pub entity: Option<Text>,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    NoEntity,
    NoTenant,
    WrongType,
    WrongTableKey,
    UnlistedShard,
    MissingIndexKey,
    WrongIndexKey,
    ForeignIndexKey,
    UndeclaredIndex,
    MissingMarker,
    Duplicate,
    /// Its index keys or markers are not right, and `backfill` cannot make them so.
    Unrepairable,
}

impl Problem {
    pub fn is_repairable(self) -> bool {
        matches!(self, Self::MissingIndexKey | Self::WrongIndexKey | Self::MissingMarker)
    }

    /// Whether it keeps `backfill` from finishing an item.
    pub(super) fn blocks_repair(self) -> bool {
        matches!(self, Self::NoTenant | Self::WrongType | Self::ForeignIndexKey | Self::Duplicate | Self::Unrepairable)
    }
}

/// The name that JSON has for it.
impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entity = self.entity.as_deref().unwrap_or("item");
        write!(out, "{}: {entity} {}: {}", self.problem, Located(&self.item), self.detail)
    }
}

/// An item's key and table, for people.
pub struct Located<'a>(pub &'a ItemKey);

impl fmt::Display for Located<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = Vec::from_iter(self.0.key.iter().map(|(name, value)| format!("{name}={}", quoted(value))));
        write!(out, "{} in `{}`", parts.join(" "), self.0.table)
    }
}

/// Escaped, so that stored text cannot pass for output or steer a terminal.
pub fn quoted(value: &Value) -> String {
    match value {
        Value::S(text) => format!("{text:?}"),
        Value::N(number) => number.to_string(),
        other => serde_json::json!(other).to_string().escape_debug().to_string().replace("\\\"", "\""),
    }
}
