//! What a store is asked, and what it answers. Table names are the deployed ones.

use serde::{Deserialize, Serialize};

use crate::{Action, Condition, Item, Text, Value};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ItemKey {
    pub table: Text,
    /// Exactly the table's key attributes.
    pub key: Item,
}

#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct Write {
    pub target: ItemKey,
    pub change: Change,
    pub condition: Option<Condition>,
}

#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub enum Change {
    /// The whole item, key attributes included.
    Put(Item),
    /// At least one action. Creates the item unless the condition forbids that.
    Update(Vec<Action>),
    Delete,
    /// Only in a transaction, and only with a condition.
    Check,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub table: Text,
    pub index: Option<Text>,
    /// Every partition key attribute, and any leading run of sort key attributes.
    pub equal: Item,
    /// On the first sort key attribute that `equal` leaves out.
    pub range: Option<SortRange>,
    pub descending: bool,
    pub consistent: bool,
    pub limit: u32,
    /// The table key and index key of the item to resume after.
    pub after: Option<Item>,
}

/// Both ends are inclusive, at least one is set, and `from` is not above `to`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SortRange {
    pub attribute: Text,
    pub from: Option<Value>,
    pub to: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub table: Text,
    pub index: Option<Text>,
    /// This scan reads part `segment` of `segments`; 0 of 1 is everything.
    pub segment: u32,
    pub segments: u32,
    pub consistent: bool,
    pub limit: u32,
    /// As in [`Query`].
    pub after: Option<Item>,
}

/// Items as the table or index projects them, up to the limit or 1 MB.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub items: Vec<Item>,
    /// Where to resume. Only its absence means the end.
    pub last: Option<Item>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// The items that exist, in no order.
    pub items: Vec<Item>,
    /// Keys to ask for again.
    pub unprocessed: Vec<Item>,
}
