//! Large values. Compressing and uploading one takes time, so the planner only asks for its stored form.

use leadkey_error::Result;
use leadkey_schema::{Entity, EntityId};
use leadkey_store::{Item, ItemKey, Value};

/// A value for a `large` field.
pub struct LargeValue<'a> {
    pub entity: &'a Entity,
    pub field: usize,
    pub item: &'a ItemKey,
    /// The item's record, which says whose it is.
    pub record: &'a Item,
    pub value: &'a Value,
    /// Where the value is a copy of a packed one: the entity, field and record that hold that.
    pub copy_of: Option<(EntityId, usize, &'a Item)>,
}

pub trait Packer {
    /// The stored form of the value. `None` where that has yet to be worked out, which ends in [`crate::Next::Pack`].
    fn packed(&mut self, value: LargeValue<'_>) -> Result<Option<Value>>;

    /// Whether two stored forms are of one value.
    fn holds_same(&self, one: &Value, other: &Value) -> bool;
}

/// Stores every value as it is.
pub struct Unpacked;

impl Packer for Unpacked {
    fn packed(&mut self, large: LargeValue<'_>) -> Result<Option<Value>> {
        Ok(Some(large.value.clone()))
    }

    fn holds_same(&self, one: &Value, other: &Value) -> bool {
        one == other
    }
}
