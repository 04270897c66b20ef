//! An item in a change, with its entity and owner.

use leadkey_error::{Error, Result};
use leadkey_schema::{EntityId, Fit, Schema};
use leadkey_store::{Item, Text};

/// An item as it was before or after a change.
pub struct Image {
    pub entity: EntityId,
    owner: Option<Text>,
    record: Item,
    /// Why its keys could not be read back.
    fault: Option<Error>,
}

impl Image {
    /// `None` for an item of no entity.
    pub fn new(schema: &Schema, table: usize, mut item: Item) -> Option<Self> {
        let mut entities = schema.entities.iter().filter(|entity| entity.table == table);
        let (entity, recognized) = entities.find_map(|entity| Some((entity, schema.recognize(entity, &item)?)))?;
        let fault = match entity.hydrate(schema, &mut item, &recognized) {
            Ok(Fit::Misfiled) => return None,
            fit => fit.err().map(Error::from),
        };
        Some(Self { entity: entity.id, owner: recognized.owner, record: item, fault })
    }

    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// The topic that carries it: its tenant's id, or the empty string for a shared item.
    pub fn topic(&self) -> &str {
        self.owner().unwrap_or_default()
    }

    /// The record, unless it belongs to another than `owner`. With no owner, it is given whoever it belongs to.
    /// Ownership is checked first, so that not even a fault in another tenant's item can show.
    pub fn record_for(&self, owner: Option<&str>) -> Result<Option<&Item>> {
        if owner.is_some() && self.owner() != owner {
            return Ok(None);
        }
        self.fault.clone().map_or(Ok(Some(&self.record)), Err)
    }
}
