//! Items, and paths into them.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Text, Value};

/// Named values: an item, its key, or a nested map. Kept sorted by name, so equal items compare equal.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Item(Vec<(Text, Value)>);

impl Item {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        // Most names differ in length, so on a typical item a scan beats a search.
        if self.0.len() <= 24 {
            return self
                .0
                .iter()
                .find(|(held, _)| held.len() == name.len() && order(held, name).is_eq())
                .map(|(_, value)| value);
        }
        self.position(name).ok().map(|at| &self.0[at].1)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.position(name).ok().map(|at| &mut self.0[at].1)
    }

    pub fn insert(&mut self, name: impl Into<Text>, value: Value) {
        let name = name.into();
        match self.position(&name) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (name, value)),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.position(name).ok().map(|at| self.0.remove(at).1)
    }

    /// Attributes in name order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Text, &Value)> {
        self.0.iter().map(|(name, value)| (name, value))
    }

    /// A copy that can take a few more attributes without moving, as a record takes the fields of its key.
    pub fn clone_with_room(&self) -> Self {
        let mut attributes = Vec::with_capacity(self.len() + 4);
        attributes.extend_from_slice(&self.0);
        Self(attributes)
    }

    /// A copy of those named attributes that the item has.
    pub fn select<'a>(&self, names: impl IntoIterator<Item = &'a Text>) -> Self {
        names.into_iter().filter_map(|name| Some((name.clone(), self.get(name)?.clone()))).collect()
    }

    pub fn at(&self, path: &Path) -> Option<&Value> {
        path.nested.iter().try_fold(self.get(&path.attribute)?, |value, segment| match (value, segment) {
            (Value::M(map), Segment::Name(name)) => map.get(name),
            (Value::L(list), Segment::Index(index)) => list.get(*index),
            _ => None,
        })
    }

    /// Bytes that count toward the item limit and capacity.
    pub fn size(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.size()).sum()
    }

    /// How many values it holds at any depth, which with its size tells the memory that it takes.
    pub fn values_within(&self) -> usize {
        self.iter().map(|(_, value)| value.count()).sum()
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(held, _)| order(held, name))
    }
}

/// Names are short and mostly differ at once, so a loop beats a call to `memcmp`.
#[inline]
fn order(a: &str, b: &str) -> Ordering {
    a.bytes().cmp(b.bytes())
}

/// Of two values with one name, the later stays.
impl From<Vec<(Text, Value)>> for Item {
    fn from(mut attributes: Vec<(Text, Value)>) -> Self {
        if !attributes.is_sorted_by(|a, b| order(&a.0, &b.0).is_lt()) {
            attributes.reverse();
            attributes.sort_by(|a, b| order(&a.0, &b.0));
            attributes.dedup_by(|a, b| a.0 == b.0);
        }
        Self(attributes)
    }
}

impl<Name: Into<Text>> FromIterator<(Name, Value)> for Item {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(attributes: I) -> Self {
        attributes.into_iter().map(|(name, value)| (name.into(), value)).collect::<Vec<_>>().into()
    }
}

impl IntoIterator for Item {
    type Item = (Text, Value);
    type IntoIter = std::vec::IntoIter<(Text, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}

/// An attribute, or a value nested in one. Names are never parsed, so they may hold dots.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Path {
    pub attribute: Text,
    #[serde(with = "crate::json::small_list")]
    pub nested: SmallVec<[Segment; 1]>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Segment {
    Name(Text),
    Index(usize),
}

impl Path {
    pub fn new(attribute: impl Into<Text>) -> Self {
        Self { attribute: attribute.into(), nested: SmallVec::new() }
    }

    pub fn join(mut self, segment: Segment) -> Self {
        self.nested.push(segment);
        self
    }

    pub fn parent(&self) -> Option<Self> {
        let (_, nested) = self.nested.split_last()?;
        Some(Self { attribute: self.attribute.clone(), nested: nested.into() })
    }

    /// Whether the paths are equal, or one lies inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.attribute == other.attribute && self.nested.iter().zip(&other.nested).all(|(a, b)| a == b)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.attribute)?;
        self.nested.iter().try_for_each(|segment| match segment {
            Segment::Name(name) => write!(out, ".{name}"),
            Segment::Index(index) => write!(out, "[{index}]"),
        })
    }
}
