//! DynamoDB's ten attribute types.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Item, Number};

/// A string that needs no allocation up to 24 bytes, which covers most names and ids.
pub type Text = compact_str::CompactString;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Value {
    S(Text),
    N(Number),
    B(Bytes),
    Bool(bool),
    Null,
    L(Vec<Value>),
    M(Item),
    Ss(BTreeSet<Text>),
    Ns(BTreeSet<Number>),
    Bs(BTreeSet<Bytes>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    S,
    N,
    B,
    Bool,
    Null,
    L,
    M,
    Ss,
    Ns,
    Bs,
}

impl Kind {
    pub const ALL: [Self; 10] =
        [Self::S, Self::N, Self::B, Self::Bool, Self::Null, Self::L, Self::M, Self::Ss, Self::Ns, Self::Bs];

    /// DynamoDB's name for the type.
    pub fn name(self) -> &'static str {
        ["S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl Value {
    pub fn kind(&self) -> Kind {
        match self {
            Self::S(_) => Kind::S,
            Self::N(_) => Kind::N,
            Self::B(_) => Kind::B,
            Self::Bool(_) => Kind::Bool,
            Self::Null => Kind::Null,
            Self::L(_) => Kind::L,
            Self::M(_) => Kind::M,
            Self::Ss(_) => Kind::Ss,
            Self::Ns(_) => Kind::Ns,
            Self::Bs(_) => Kind::Bs,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::S(text) = self { Some(text) } else { None }
    }

    pub fn as_number(&self) -> Option<Number> {
        if let Self::N(number) = self { Some(*number) } else { None }
    }

    /// Bytes that count toward the item limit and capacity.
    #[inline]
    pub fn size(&self) -> usize {
        // Text is by far the most common, and this much can be inlined.
        if let Self::S(text) = self { text.len() } else { self.size_of_any() }
    }

    fn size_of_any(&self) -> usize {
        match self {
            Self::S(text) => text.len(),
            Self::N(number) => number.size(),
            Self::B(bytes) => bytes.len(),
            Self::Bool(_) | Self::Null => 1,
            Self::L(list) => 3 + list.len() + list.iter().map(Self::size).sum::<usize>(),
            Self::M(map) => 3 + map.len() + map.size(),
            Self::Ss(set) => set.iter().map(Text::len).sum(),
            Self::Ns(set) => set.iter().map(|number| number.size()).sum(),
            Self::Bs(set) => set.iter().map(Bytes::len).sum(),
        }
    }

    /// Itself, and the values that it holds at any depth.
    pub fn count(&self) -> usize {
        1 + match self {
            Self::L(list) => list.iter().map(Self::count).sum(),
            Self::M(map) => map.values_within(),
            Self::Ss(_) | Self::Ns(_) | Self::Bs(_) => self.length().unwrap_or(0),
            _ => 0,
        }
    }

    /// Levels of nesting, counting this value as the first.
    pub fn depth(&self) -> usize {
        1 + match self {
            Self::L(list) => list.iter().map(Self::depth).max().unwrap_or(0),
            Self::M(map) => map.iter().map(|(_, value)| value.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Whether it is text, bytes, a list or a map with nothing in it.
    #[inline]
    pub fn is_empty(&self) -> bool {
        match self {
            Self::S(text) => text.is_empty(),
            Self::B(bytes) => bytes.is_empty(),
            Self::L(list) => list.is_empty(),
            Self::M(map) => map.is_empty(),
            _ => false,
        }
    }

    /// What `size()` gives in an expression, for the types that have one.
    pub fn length(&self) -> Option<usize> {
        match self {
            // DynamoDB measures strings in UTF-16 units here, though it bills UTF-8 bytes.
            Self::S(text) => Some(text.encode_utf16().count()),
            Self::B(bytes) => Some(bytes.len()),
            Self::L(list) => Some(list.len()),
            Self::M(map) => Some(map.len()),
            Self::Ss(set) => Some(set.len()),
            Self::Ns(set) => Some(set.len()),
            Self::Bs(set) => Some(set.len()),
            Self::N(_) | Self::Bool(_) | Self::Null => None,
        }
    }

    /// Key order. Only strings, numbers and binaries have one, each among its own type.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::S(a), Self::S(b)) => Some(a.cmp(b)),
            (Self::N(a), Self::N(b)) => Some(a.cmp(b)),
            (Self::B(a), Self::B(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    pub fn begins_with(&self, prefix: &Self) -> bool {
        match (self, prefix) {
            (Self::S(text), Self::S(prefix)) => text.starts_with(prefix.as_str()),
            (Self::B(bytes), Self::B(prefix)) => bytes.starts_with(prefix),
            _ => false,
        }
    }

    /// A substring, or a member of a list or set.
    pub fn contains(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::S(text), Self::S(part)) => text.contains(part.as_str()),
            (Self::B(bytes), Self::B(part)) => memchr::memmem::find(bytes, part).is_some(),
            (Self::L(list), _) => list.contains(part),
            (Self::Ss(set), Self::S(member)) => set.contains(member),
            (Self::Ns(set), Self::N(member)) => set.contains(member),
            (Self::Bs(set), Self::B(member)) => set.contains(member),
            _ => false,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::S(text.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::N(number.into())
    }
}
