//! Items, and paths into them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Text, Value};

/// Named values: an item, its key, or a nested map. Kept sorted by name, so equal items compare equal.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Item(Vec<Attribute>);

#[derive(Clone, PartialEq, Eq)]
struct Attribute {
    /// The start of the name, so that finding an attribute compares integers.
    head: u64,
    name: Text,
    value: Value,
}

impl Item {
    /// The memory that an attribute takes, apart from what its name and value point to.
    pub const ATTRIBUTE_BYTES: usize = size_of::<Attribute>();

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
        // On a typical item a scan beats a search.
        if self.0.len() <= 24 {
            let head = head(name);
            let is_it = |it: &&Attribute| {
                it.head == head && it.name.len() == name.len() && (name.len() <= HEAD_BYTES || it.name == name)
            };
            return self.0.iter().find(is_it).map(|it| &it.value);
        }
        self.position(name).ok().map(|at| &self.0[at].value)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.position(name).ok().map(|at| &mut self.0[at].value)
    }

    pub fn insert(&mut self, name: impl Into<Text>, value: Value) {
        let name = name.into();
        match self.position(&name) {
            Ok(at) => self.0[at].value = value,
            Err(at) => self.0.insert(at, Attribute::new(name, value)),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.position(name).ok().map(|at| self.0.remove(at).value)
    }

    /// Attributes in name order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Text, &Value)> {
        self.0.iter().map(|it| (&it.name, &it.value))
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
        let head = head(name);
        self.0.binary_search_by(|it| it.head.cmp(&head).then_with(|| it.name.as_str().cmp(name)))
    }
}

impl Attribute {
    #[inline]
    fn new(name: Text, value: Value) -> Self {
        Self { head: head(&name), name, value }
    }

    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head).then_with(|| self.name.cmp(&other.name))
    }
}

/// The engine stores a transaction's hash with its token, so the hash depends on nothing but the contents.
impl Hash for Attribute {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.value).hash(state);
    }
}

const HEAD_BYTES: usize = 8;

/// A name's first bytes, padded with zeros. Where two heads differ, they order as their names do.
#[inline]
fn head(name: &str) -> u64 {
    let bytes = name.as_bytes();
    if let Some(first) = bytes.first_chunk::<HEAD_BYTES>() {
        return u64::from_be_bytes(*first);
    }
    // Two loads that may overlap are quicker than a copy of unknown length.
    if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        let [first, last] = [first, last].map(|half| u64::from(u32::from_be_bytes(*half)));
        return first << 32 | last << (8 * (HEAD_BYTES - bytes.len()));
    }
    bytes.iter().rev().fold(0, |head, byte| head >> 8 | u64::from(*byte) << 56)
}

/// Gathers an item's attributes in any order, and sorts them once. Of two values with one name, the later stays.
#[derive(Default)]
pub struct ItemBuilder(Vec<Attribute>);

impl ItemBuilder {
    pub fn with_capacity(attributes: usize) -> Self {
        Self(Vec::with_capacity(attributes))
    }

    #[inline]
    pub fn push(&mut self, name: Text, value: Value) {
        self.0.push(Attribute::new(name, value));
    }

    pub fn finish(mut self) -> Item {
        if !self.0.is_sorted_by(|a, b| a.order(b).is_lt()) {
            self.0.reverse();
            self.0.sort_by(Attribute::order);
            self.0.dedup_by(|a, b| a.name == b.name);
        }
        Item(self.0)
    }
}

impl From<Vec<(Text, Value)>> for Item {
    fn from(attributes: Vec<(Text, Value)>) -> Self {
        attributes.into_iter().collect()
    }
}

impl<Name: Into<Text>> FromIterator<(Name, Value)> for Item {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(attributes: I) -> Self {
        ItemBuilder(attributes.into_iter().map(|(name, it)| Attribute::new(name.into(), it)).collect()).finish()
    }
}

/// An item's attributes in name order.
pub struct IntoIter(std::vec::IntoIter<Attribute>);

impl Iterator for IntoIter {
    type Item = (Text, Value);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|it| (it.name, it.value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl IntoIterator for Item {
    type Item = (Text, Value);
    type IntoIter = IntoIter;

    fn into_iter(self) -> IntoIter {
        IntoIter(self.0.into_iter())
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
