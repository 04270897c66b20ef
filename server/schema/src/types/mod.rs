//! How each proto field is stored.
//!
//! A value has two forms, both a [`Value`]. The *stored* form is what the table holds, and what requests decode to.
//! The *logical* form is what expressions compute on: every number, enum and time is an exact number there.

mod scalar;
mod time;

use std::borrow::Cow;
use std::ops::Index;

use leadkey_store::{Item, Kind, Text, Value};

pub use self::scalar::{EnumType, Integer, Proto, Scalar, Storage};
pub use self::time::{DAY_SECONDS, Digits, LAST_SECOND, TimeFormat, join_seconds, split_seconds};
use crate::Former;
use crate::fault::{Fault, Result};
pub use crate::options::{Empty, IdFormat, Role};

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Scalar(Scalar),
    Message(MessageId),
    Json(Json),
    List(Box<Type>),
    Set(Scalar),
    Map(Proto, Box<Type>),
}

/// The well-known types that hold free-form data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Json {
    Value,
    Struct,
    List,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageId(pub(crate) usize);

/// Every message that is stored or requested. Messages refer to each other by id, since they may recurse.
#[derive(Debug, Clone, Default)]
pub struct Messages(pub(crate) Vec<Message>);

#[derive(Debug, Clone, Default)]
pub struct Message {
    pub name: Text,
    /// In order of field number.
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: Text,
    pub number: u32,
    /// Where a record holds the value. For a `key_only` field this is a name that is never stored.
    pub attribute: Text,
    pub ty: Type,
    /// Whether unset differs from the default value.
    pub presence: bool,
    pub oneof: Option<i32>,
    pub role: Role,
    pub key_only: bool,
    pub immutable: bool,
    /// Marked `debug_redact`.
    pub redacted: bool,
    pub read_scopes: ScopeSet,
    pub write_scopes: ScopeSet,
    /// Whether `write_scopes` is only the default, which is `read_scopes`.
    pub write_scopes_implied: bool,
    /// Of a version: the schema accepts that it can start again.
    pub may_repeat: bool,
    pub large: Option<Large>,
    /// Never unspecified.
    pub empty: Empty,
    /// Of a generated id. Never unspecified.
    pub id_format: IdFormat,
    /// A new value is stored as JSON text.
    pub as_json: bool,
    /// Of an entity's own field: it, or a field inside it, is stored as JSON text.
    pub holds_json: bool,
    /// Of an entity's own field: a record holds its attribute exactly as it is stored, as a key or a large value needs.
    pub is_verbatim: bool,
    /// Only an entity's own field has one.
    pub formerly: Option<Box<Former<Self>>>,
}

/// How a field keeps values that can be large. Its attribute holds the value, or a map that stands for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Large {
    pub max_bytes: usize,
    pub compress: bool,
    pub offload_above: Option<usize>,
}

impl Large {
    /// The most that an entity's large fields may hold together, so that any item fits in a response.
    pub const ENTITY_BYTES: usize = 60 << 20;
}

/// Some of the schema's field scopes, as bits in the order of `Schema::field_scopes`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ScopeSet(pub u64);

impl ScopeSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);

    pub fn covers(self, needed: Self) -> bool {
        needed.0 & !self.0 == 0
    }

    /// `all` is the schema's `field_scopes`.
    pub fn names(self, all: &[Text]) -> impl Iterator<Item = &Text> {
        all.iter().enumerate().filter(move |(bit, _)| self.covers(Self(1 << bit))).map(|(_, name)| name)
    }

    pub fn first_lacking(self, needed: Self, names: &[Text]) -> Option<&Text> {
        names.get((needed.0 & !self.0).trailing_zeros() as usize)
    }
}

impl std::ops::BitOr for ScopeSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Index<MessageId> for Messages {
    type Output = Message;

    fn index(&self, id: MessageId) -> &Message {
        &self.0[id.0]
    }
}

impl Messages {
    /// Every field at any depth inside a value of this type.
    pub fn fields_inside(&self, ty: &Type) -> Vec<&Field> {
        let (mut seen, mut pending, mut fields) = (Vec::new(), Vec::from_iter(ty.message()), Vec::new());
        while let Some(id) = pending.pop() {
            if !seen.contains(&id) {
                seen.push(id);
                fields.extend(&self[id].fields);
                pending.extend(self[id].fields.iter().filter_map(|field| field.ty.message()));
            }
        }
        fields
    }
}

impl Message {
    pub fn field(&self, name: &str) -> Option<(usize, &Field)> {
        self.fields.iter().enumerate().find(|(_, field)| field.name == name)
    }
}

impl Field {
    /// The other members of its oneof, which setting it clears.
    pub fn rivals<'a>(&'a self, fields: &'a [Self]) -> impl Iterator<Item = (usize, &'a Self)> {
        let is_rival = |other: &Self| self.oneof.is_some() && other.oneof == self.oneof && other.number != self.number;
        fields.iter().enumerate().filter(move |(_, other)| is_rival(other))
    }

    /// Whether another member of its oneof has a value, as other writers can leave beside this one's.
    pub fn has_rival_in(&self, fields: &[Self], item: &Item) -> bool {
        self.rivals(fields).any(|(_, other)| item.get(&other.attribute).is_some_and(|held| *held != Value::Null))
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        self.ty.scalar()
    }

    /// The type of its attribute; `None` where any will do.
    pub fn stored_kind(&self) -> Option<Kind> {
        if self.as_json { Some(Kind::S) } else { self.ty.kind() }
    }

    pub fn changes_on_every_write(&self) -> bool {
        matches!(self.role, Role::Etag | Role::Version | Role::UpdateTime)
    }

    pub fn is_unset(&self, stored: &Value) -> bool {
        self.ty.is_unset(stored, self.presence)
    }

    /// Whether every caller may read and write the field at any time.
    pub fn is_unguarded(&self) -> bool {
        !self.immutable && (self.read_scopes | self.write_scopes) == ScopeSet::NONE
    }

    /// What is stored for the default value: zero and false are, so that other readers of the table find them.
    pub fn stored_default(&self) -> Option<Value> {
        let scalar = self.scalar().filter(|_| !self.presence)?;
        let is_set = match &scalar.proto {
            Proto::Enum(values) => !values.zero_is_unspecified,
            _ => scalar.has_zero(),
        };
        is_set.then(|| scalar.store(scalar.default()).ok())?
    }

    /// What a new item or message holds where the field is given no value.
    pub fn when_new(&self) -> Option<Value> {
        self.stored_default().or_else(|| match self.empty {
            Empty::Store => self.empty_value(),
            Empty::Null => Some(Value::Null),
            Empty::Omit | Empty::Unspecified => None,
        })
    }

    /// What the field holds once it is cleared. Other code may rely on an attribute that is there, so that one stays.
    pub fn when_cleared(&self, held: Option<&Value>) -> Option<Value> {
        self.stored_default().or_else(|| match held? {
            Value::Null if !matches!(self.ty, Type::Json(Json::Value)) => Some(Value::Null),
            _ => self.empty_value().or((self.empty == Empty::Null && self.presence).then_some(Value::Null)),
        })
    }

    fn empty_value(&self) -> Option<Value> {
        self.ty.empty_value().filter(|_| !self.presence)
    }
}

impl Type {
    pub fn scalar(&self) -> Option<&Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    /// The message that this is, or is a list or map of.
    pub fn message(&self) -> Option<MessageId> {
        match self {
            Self::Message(id) => Some(*id),
            Self::List(element) | Self::Map(_, element) => element.message(),
            _ => None,
        }
    }

    /// The stored type; `None` where any will do.
    pub fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Scalar(scalar) => scalar.kind(),
            Self::Message(_) | Self::Map(..) | Self::Json(Json::Struct) => Kind::M,
            Self::List(_) | Self::Json(Json::List) => Kind::L,
            Self::Set(member) if member.kind() == Kind::S => Kind::Ss,
            Self::Set(member) if member.kind() == Kind::N => Kind::Ns,
            Self::Set(_) => Kind::Bs,
            Self::Json(Json::Value) => return None,
        })
    }

    /// Whether a proto value has only one stored form, so that writing it cannot respell what is there.
    pub fn has_one_spelling(&self) -> bool {
        match self {
            Self::Scalar(scalar) | Self::Set(scalar) => scalar.compares_as_stored(),
            Self::List(element) | Self::Map(_, element) => element.has_one_spelling(),
            Self::Message(_) | Self::Json(_) => false,
        }
    }

    /// Whether the value is no value: empty text, bytes, lists and maps, and an enum's zero, are none unless their field
    /// tells them from none.
    #[inline]
    pub fn is_unset(&self, stored: &Value, has_presence: bool) -> bool {
        !has_presence && (stored.is_empty() || self.is_unspecified(stored, has_presence))
    }

    /// Whether it is the zero of an enum, under a name that says so. That is never stored, as no other code knows it.
    pub fn is_unspecified(&self, stored: &Value, has_presence: bool) -> bool {
        match self.scalar().map(|scalar| &scalar.proto) {
            Some(Proto::Enum(values)) if values.zero_is_unspecified && !has_presence => {
                self.load(stored).is_ok_and(|value| *value == self.default())
            }
            _ => false,
        }
    }

    /// Of the types whose default is empty, and can be stored.
    pub fn empty_value(&self) -> Option<Value> {
        Some(self.default()).filter(|value| value.is_empty() && self.kind() == Some(value.kind()))
    }

    /// A logical value as a read shows it. A sum, or another writer's number, can have more digits than a float holds.
    pub fn as_read<'a>(&self, logical: Cow<'a, Value>) -> Cow<'a, Value> {
        let rounded = match (self, &*logical) {
            (Self::Scalar(scalar), value) => scalar.nearest_float(value),
            (Self::List(element), Value::L(list)) => element.scalar().and_then(|scalar| scalar.nearest_floats(list)),
            (Self::Set(member), Value::L(list)) => member.nearest_floats(list),
            _ => None,
        };
        rounded.map_or(logical, Cow::Owned)
    }

    /// The logical form of an absent value.
    pub fn default(&self) -> Value {
        match self {
            Self::Scalar(scalar) => scalar.default(),
            Self::List(_) | Self::Set(_) | Self::Json(Json::List) => Value::L(Vec::new()),
            Self::Message(_) | Self::Map(..) | Self::Json(Json::Struct) => Value::M(Default::default()),
            Self::Json(Json::Value) => Value::Null,
        }
    }

    /// Stored to logical. A set becomes a list; messages and free-form data stay as they are.
    pub fn load<'a>(&self, stored: &'a Value) -> Result<Cow<'a, Value>> {
        let owned = |ty: &Self, value| ty.load(value).map(Cow::into_owned);
        Ok(Cow::Owned(match (self, stored) {
            (_, Value::Null) => self.default(),
            (Self::Scalar(scalar), _) => return scalar.load(stored),
            (Self::List(element), Value::L(list)) => {
                Value::L(list.iter().map(|value| owned(element, value)).collect::<Result<_>>()?)
            }
            (Self::Map(_, element), Value::M(map)) => Value::M(
                map.iter().map(|(key, value)| Ok((key.clone(), owned(element, value)?))).collect::<Result<_>>()?,
            ),
            _ if self.kind().is_some_and(|kind| kind != stored.kind()) => return Err(self.mismatch(stored)),
            (Self::Set(member), _) => Value::L(
                members(stored).iter().map(|value| member.load(value).map(Cow::into_owned)).collect::<Result<_>>()?,
            ),
            _ => return Ok(Cow::Borrowed(stored)),
        }))
    }

    /// Logical to stored. `None` is an empty set, which DynamoDB cannot hold.
    pub fn store(&self, logical: Value) -> Result<Option<Value>> {
        let element = |ty: &Self, value| Ok(ty.store(value)?.unwrap_or(Value::Null));
        Ok(Some(match (self, logical) {
            (Self::Scalar(scalar), value) => scalar.store(value)?,
            (Self::List(ty), Value::L(list)) => {
                Value::L(list.into_iter().map(|value| element(ty, value)).collect::<Result<_>>()?)
            }
            (Self::Map(_, ty), Value::M(map)) => {
                Value::M(map.into_iter().map(|(key, value)| Ok((key, element(ty, value)?))).collect::<Result<_>>()?)
            }
            (Self::Set(member), Value::L(list)) => {
                return Ok(set_of(list.into_iter().map(|value| member.store(value)).collect::<Result<_>>()?));
            }
            (_, value) => value,
        }))
    }

    pub(crate) fn mismatch(&self, stored: &Value) -> Fault {
        wrong_kind(stored, self.kind().unwrap_or(Kind::M))
    }
}

fn wrong_kind(stored: &Value, expected: Kind) -> Fault {
    Fault::stored(format_args!("is stored as {}, where the schema has {expected}", stored.kind()))
}

/// The members of a set, in order.
pub fn members(set: &Value) -> Vec<Value> {
    match set {
        Value::Ss(set) => set.iter().cloned().map(Value::S).collect(),
        Value::Ns(set) => set.iter().copied().map(Value::N).collect(),
        Value::Bs(set) => set.iter().cloned().map(Value::B).collect(),
        _ => Vec::new(),
    }
}

/// The set of stored scalars of one type; `None` if there are none.
pub(crate) fn set_of(members: Vec<Value>) -> Option<Value> {
    let kind = members.first()?.kind();
    let members = members.into_iter();
    Some(match kind {
        Kind::S => Value::Ss(members.filter_map(|member| member.as_text().map(Text::from)).collect()),
        Kind::N => Value::Ns(members.filter_map(|member| member.as_number()).collect()),
        _ => Value::Bs(members.filter_map(|member| if let Value::B(b) = member { Some(b) } else { None }).collect()),
    })
}
