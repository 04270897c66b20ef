//! What is wrong with an item.

use std::fmt;

use leadkey_store::{ItemKey, Text, Value};
use serde::{Deserialize, Serialize};

use super::Severity;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    #[serde(flatten)]
    pub item: ItemKey,
    pub entity: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribute: Option<Text>,
    pub detail: String,
    /// Of a difference: whether Leadkey's own writes can have left it.
    #[serde(skip)]
    pub(super) may_be_ours: bool,
}

impl Finding {
    pub(super) fn new(problem: Problem, item: ItemKey, entity: Option<Text>, detail: String) -> Self {
        Self { problem, item, entity, attribute: None, detail, may_be_ours: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    NoEntity,
    NoTenant,
    WrongType,
    WrongTableKey,
    Unreachable,
    UnlistedShard,
    MissingIndexKey,
    WrongIndexKey,
    ForeignIndexKey,
    DoubtfulEntity,
    UndeclaredIndex,
    MissingMarker,
    /// It has the key or a field as `formerly` gives it.
    FormerForm,
    Duplicate,
    /// Its form, index keys or markers are not right, and `backfill` cannot make them so.
    Unrepairable,
    // From here on the item is sound, and a `create` would store it otherwise.
    OtherKey,
    OtherType,
    OtherEmpty,
    OtherSpelling,
    OtherPrecision,
    OtherValue,
    OtherIdFormat,
    AddedAttribute,
    RoundedNumber,
    CreateRefused,
    UndeclaredKey,
    UndeclaredAttribute,
    ReformattedJson,
}

impl Problem {
    pub fn is_difference(self) -> bool {
        self > Self::Unrepairable
    }

    /// Before the entity's other items are considered. A table that only Leadkey writes can have any warning or note,
    /// as after a field is added or removed.
    pub(super) fn severity(self) -> Severity {
        match self {
            Self::OtherIdFormat
            | Self::AddedAttribute
            | Self::RoundedNumber
            | Self::CreateRefused
            | Self::UndeclaredKey => Severity::Warning,
            Self::UndeclaredAttribute | Self::ReformattedJson => Severity::Note,
            _ => Severity::Error,
        }
    }

    pub fn is_repairable(self) -> bool {
        matches!(self, Self::MissingIndexKey | Self::WrongIndexKey | Self::MissingMarker | Self::FormerForm)
    }

    /// Whether it keeps `backfill` from finishing an item.
    pub(super) fn blocks_repair(self) -> bool {
        matches!(
            self,
            Self::NoTenant
                | Self::WrongType
                | Self::ForeignIndexKey
                | Self::DoubtfulEntity
                | Self::Duplicate
                | Self::Unrepairable
        )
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
        write!(out, "{}: {entity} {}: ", self.problem, Located(&self.item))?;
        if let Some(attribute) = self.attribute.as_ref().filter(|_| self.problem.is_difference()) {
            write!(out, "`{}`: ", attribute.escape_debug())?;
        }
        out.write_str(&self.detail)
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
