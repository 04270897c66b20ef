//! Protobuf message types, with the field options that the generator uses.

use std::sync::Arc;

use crate::decimal::Decimal;
use crate::value::{Map, Name, Value};

/// The values of the one enum, by number. Zero is written as empty text.
pub const STATES: [&str; 3] = ["", "OPEN", "CLOSED"];

/// A field with one of these names has the role of that name, and Leadkey fills it.
pub const FILLED: [Name; 7] =
    ["etag", "version", "create_time", "update_time", "delete_time", "tenant", "generated_id"];

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Text,
    Int32,
    Int64,
    Bool,
    Double,
    Enum,
    Time,
    Struct,
    Mask,
    Status,
    Message(Arc<Message>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Label {
    Plain,
    Optional,
    /// A member of the message's only `oneof`.
    Oneof,
    List,
    Set,
    /// With text keys.
    Map,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Guard {
    Open,
    Immutable,
    /// `write_scopes` alone.
    ReadOnly,
    /// `read_scopes` alone.
    Hidden,
    /// `read_scopes` and `anyone_writes`.
    WriteOnly,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Storage {
    Usual,
    /// Under another attribute name.
    Renamed,
    /// A number with `encoding: STRING`.
    AsText,
    /// A `bool` or a time with `encoding: NUMBER`.
    AsNumber,
    /// A message, `Struct`, list or map with `encoding: JSON`.
    AsJson,
    KeyOnly,
}

/// What a new item holds for a field with no value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Empty {
    Store,
    Omit,
    Null,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: Name,
    pub number: u32,
    pub kind: Type,
    pub label: Label,
    pub guard: Guard,
    pub storage: Storage,
    pub empty: Option<Empty>,
    /// In a request: the entity's field that this one is compared with or stored in.
    pub like: Name,
}

impl Field {
    pub fn new(name: Name, kind: Type, label: Label) -> Self {
        Self { name, number: 0, kind, label, guard: Guard::Open, storage: Storage::Usual, empty: None, like: name }
    }

    pub fn plain(name: Name, kind: Type) -> Self {
        Self::new(name, kind, Label::Plain)
    }

    /// A request field that can hold this field's value.
    pub fn in_request(&self, name: Name) -> Self {
        let label = match self.label {
            Label::Oneof => Label::Optional,
            Label::Set => Label::List,
            label => label,
        };
        Self { like: self.name, ..Self::new(name, self.kind.clone(), label) }
    }

    /// What the field reads as when it is not sent. A field that can be unset has no default.
    pub fn default(&self) -> Option<Value> {
        match (self.label, &self.kind) {
            (Label::List | Label::Set, _) => Some(Value::List(Vec::new())),
            (Label::Map, _) => Some(Value::Map(Map::new())),
            (Label::Optional | Label::Oneof, _) => None,
            (_, Type::Text | Type::Enum) => Some(Value::text("")),
            (_, Type::Int32 | Type::Int64) => Some(Value::Int(0)),
            (_, Type::Bool) => Some(Value::Bool(false)),
            (_, Type::Double) => Some(Value::Double(Decimal::default())),
            _ => None,
        }
    }

    /// Sets the field in a message, which holds no defaults.
    pub fn set(&self, message: &mut Map, value: Value) {
        if self.default().as_ref() == Some(&value) {
            message.remove(self.name);
        } else {
            message.insert(self.name, value);
        }
    }

    pub fn message(&self) -> Option<&Arc<Message>> {
        if let Type::Message(message) = &self.kind { Some(message) } else { None }
    }

    pub fn is_repeated(&self) -> bool {
        matches!(self.label, Label::List | Label::Set)
    }

    pub fn has_role(&self) -> bool {
        FILLED.contains(&self.name) || self.name == "expire_time"
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self.guard, Guard::Hidden | Guard::WriteOnly)
    }

    pub fn attribute(&self) -> String {
        match self.storage {
            Storage::Renamed => format!("The {}.1", self.name),
            _ if self.name == "expire_time" => "ttl".into(),
            _ => self.name.into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub name: String,
    pub fields: Vec<Field>,
}

impl Message {
    /// Numbers the fields in order.
    pub fn new(name: impl Into<String>, mut fields: Vec<Field>) -> Arc<Self> {
        for (field, number) in fields.iter_mut().zip(1..) {
            field.number = number;
        }
        Arc::new(Self { name: name.into(), fields })
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    /// The field that a path of field names leads to.
    pub fn field_at(&self, path: &[Name]) -> Option<&Field> {
        let (first, rest) = path.split_first()?;
        let field = self.field(first)?;
        if rest.is_empty() { Some(field) } else { field.message()?.field_at(rest) }
    }

    /// The same type without the fields of this name, at any depth.
    pub fn without(&self, name: &str) -> Arc<Self> {
        let mut message = self.clone();
        message.fields.retain(|field| field.name != name);
        for field in &mut message.fields {
            if let Type::Message(inner) = &mut field.kind {
                *inner = inner.without(name);
            }
        }
        Arc::new(message)
    }
}
