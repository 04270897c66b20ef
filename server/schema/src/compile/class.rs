//! The types of expressions: what may be compared with, added to or assigned to what.

use std::fmt;
use std::sync::Arc;

use leadkey_store::Kind;

use crate::types::{EnumType, Json, MessageId, Proto, Type};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Class {
    Text,
    Number,
    Bool,
    Bytes,
    Time,
    Date,
    Duration,
    Enum(Arc<EnumType>),
    List(Box<Class>),
    Map(Proto, Box<Class>),
    Message(MessageId),
    Json(Json),
}

impl Class {
    /// A value of free-form data, whose type is known only once it is read.
    pub const ANY: Self = Self::Json(Json::Value);

    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Scalar(scalar) => match &scalar.proto {
                Proto::Integer(_) | Proto::Float | Proto::Double | Proto::Decimal => Self::Number,
                Proto::Bool => Self::Bool,
                Proto::String => Self::Text,
                Proto::Bytes => Self::Bytes,
                Proto::Enum(values) => Self::Enum(values.clone()),
                Proto::Timestamp => Self::Time,
                Proto::Date => Self::Date,
                Proto::Duration => Self::Duration,
            },
            Type::Set(member) => Self::List(Box::new(Self::of(&Type::Scalar(member.clone())))),
            Type::List(element) => Self::List(Box::new(Self::of(element))),
            Type::Map(key, element) => Self::Map(key.clone(), Box::new(Self::of(element))),
            Type::Message(id) => Self::Message(*id),
            Type::Json(json) => Self::Json(*json),
        }
    }

    /// The type of the JSON value that can stand for it.
    pub fn json_kind(&self) -> Option<Kind> {
        match self {
            Self::Text => Some(Kind::S),
            Self::Number | Self::Time | Self::Duration => Some(Kind::N),
            Self::Bool => Some(Kind::Bool),
            Self::List(_) => Some(Kind::L),
            _ => None,
        }
    }

    pub fn is_ordered(&self) -> bool {
        matches!(
            self,
            Self::Text
                | Self::Number
                | Self::Bytes
                | Self::Time
                | Self::Date
                | Self::Duration
                | Self::Json(Json::Value)
        )
    }

    pub fn is_single(&self) -> bool {
        self.is_ordered() || matches!(self, Self::Bool | Self::Enum(_))
    }
}

impl fmt::Display for Class {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Text => "text",
            Self::Number => "a number",
            Self::Bool => "a boolean",
            Self::Bytes => "bytes",
            Self::Time => "a time",
            Self::Date => "a date",
            Self::Duration => "a duration",
            Self::Enum(values) => return write!(out, "a value of {}", values.name),
            Self::List(element) => return write!(out, "a list, each element {element}"),
            Self::Map(..) => "a map",
            Self::Message(_) => "a message of its type",
            Self::Json(_) => "free-form data",
        })
    }
}
