//! Vector indexes, and searching them.

use serde::{Deserialize, Serialize};

use crate::{Item, KeyAttribute, Number, Text, Value};

/// What makes an index a vector index.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Vector {
    /// Holds a list of numbers, which the index keeps as 32-bit floats.
    pub attribute: Text,
    pub dimensions: u32,
    pub distance: Distance,
    /// The attributes that a search may compare.
    pub filters: Vec<KeyAttribute>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distance {
    /// From 0 to 2, and lower is closer.
    Cosine,
    /// Lower is closer.
    Euclidean,
    /// Higher is closer.
    DotProduct,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub table: Text,
    pub index: Text,
    pub vector: Vec<f32>,
    /// The index's partition attribute, and any of its filters.
    pub equal: Item,
    pub top_k: u32,
    /// The attributes wanted, all of which the index must project.
    pub attributes: Vec<Text>,
    /// A store that can will stop once it has examined more than this, and then gives no hits.
    pub most_bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hits {
    /// Each with its score, the closest first.
    pub items: Vec<(Item, f64)>,
    /// What the search is billed on.
    pub bytes: u64,
}

impl Distance {
    pub const ALL: [Self; 3] = [Self::Cosine, Self::Euclidean, Self::DotProduct];

    /// DynamoDB's name for the function.
    pub fn name(self) -> &'static str {
        ["COSINE", "EUCLIDEAN", "DOT_PRODUCT"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|distance| distance.name() == name)
    }
}

impl Vector {
    /// `None` unless the value is a list of as many numbers as there are dimensions, each within a float's range.
    pub fn floats(&self, value: &Value) -> Option<Vec<f32>> {
        self.elements(value)?.iter().map(|element| element.as_number()?.to_f32()).collect()
    }

    /// Whether the value has [`floats`](Self::floats), without converting them.
    pub fn accepts(&self, value: &Value) -> bool {
        let is_float = |element: &Value| element.as_number().is_some_and(Number::is_within_f32);
        self.elements(value).is_some_and(|elements| elements.iter().all(is_float))
    }

    fn elements<'a>(&self, value: &'a Value) -> Option<&'a [Value]> {
        let Value::L(list) = value else { return None };
        (list.len() == self.dimensions as usize).then_some(list)
    }

    /// Whether the item has a vector, and no filter of the wrong type.
    pub fn fits(&self, item: &Item) -> bool {
        item.get(&self.attribute).is_some_and(|value| self.accepts(value)) && self.misfit_filter(item).is_none()
    }

    pub fn misfit_filter(&self, item: &Item) -> Option<&KeyAttribute> {
        self.filters.iter().find(|filter| item.get(&filter.name).is_some_and(|value| value.kind() != filter.kind))
    }

    /// What a vector is billed as, whatever its numbers.
    pub fn bytes(&self) -> usize {
        self.dimensions as usize * size_of::<f32>()
    }
}
