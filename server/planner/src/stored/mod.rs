//! For commands that work on stored items: whose an item is, and which index keys and unique markers a write would
//! give it. The code that evaluates a write decides all of it.

mod former;
mod rebuild;

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::expr::{Bindings, NO_ITEM};
use leadkey_schema::{Entity, Fault, Fit, Key, Recognized, Schema};
use leadkey_store::{Change, Condition, Item, ItemKey, Number, Path, Text, Value, Write, validate_key};

use crate::Tables;
use crate::draft::{Base, Draft, Halt};
use crate::guard::{housekeeping_key, is_owned_by};
use crate::unique::{OWNER, as_read, held, marker_id, marker_item};

/// An item of one of the schema's entities.
pub struct Stored<'s, 'i> {
    schema: &'s Schema,
    pub entity: &'s Entity,
    pub item: &'i Item,
    recognized: Recognized,
}

/// The index attributes that are not as the item's fields make them.
pub struct IndexKeys<'a>(Draft<'a>);

/// A unique value that an item holds.
pub struct Claim<'s> {
    schema: &'s Schema,
    pub entity: &'s Entity,
    field: usize,
    pub item: ItemKey,
    pub marker: ItemKey,
}

impl<'s, 'i> Stored<'s, 'i> {
    /// `table` is among the schema's tables. An item whose fields do not make its key is no entity's.
    pub fn identify(schema: &'s Schema, table: usize, item: &'i Item) -> Option<Self> {
        Self::resembled(schema, table, item).filter(|stored| !stored.is_misfiled())
    }

    /// Goes by the key and markers alone, which say whose an item is even if it is misfiled.
    pub fn resembled(schema: &'s Schema, table: usize, item: &'i Item) -> Option<Self> {
        let mut entities = schema.entities.iter().filter(|entity| entity.table == table);
        entities.find_map(|entity| Some(Self { schema, entity, item, recognized: schema.recognize(entity, item)? }))
    }

    pub fn owner(&self) -> Option<&str> {
        self.recognized.owner.as_deref()
    }

    /// The form of its entity's key whose templates it fits.
    pub fn form(&self) -> &'s Key {
        self.recognized.form(self.entity)
    }

    /// Live or not.
    pub fn belongs_to(&self, tenant: &str) -> bool {
        is_owned_by(&self.recognized, tenant)
    }

    pub fn record(&self) -> std::result::Result<Item, Fault> {
        let mut record = self.item.clone();
        self.entity.hydrate(self.schema, &mut record, &self.recognized).map(|_| record)
    }

    /// Whether its fields make another key than the one that it has.
    pub fn is_misfiled(&self) -> bool {
        self.entity.hydrate(self.schema, &mut self.item.clone(), &self.recognized) == Ok(Fit::Misfiled)
    }

    fn bindings(&self, now: Number) -> Bindings<'_> {
        Bindings { request: NO_ITEM, each: NO_ITEM, tenant: self.owner(), claims: NO_ITEM, now, steps: &[] }
    }

    /// Conditions that hold while the item is of this entity and owner, and no more or less live.
    pub fn while_standing(&self) -> Vec<Condition> {
        self.draft(Item::new()).conditions()
    }

    /// `None` where all are right. `random` picks a shard where nothing else does.
    pub fn index_keys(&self, record: &Item, now: Number, random: u32) -> Result<Option<IndexKeys<'_>>> {
        if self.entity.indexes.is_empty() {
            return Ok(None);
        }
        let (mut draft, table_shard) = (self.draft(record.clone()), self.entity.key.stored_shard(self.item));
        for key in &self.entity.indexes {
            draft.place(key, &self.bindings(now), table_shard, random).map_err(refusal)?;
        }
        let version = self.entity.version.map(|field| self.entity.fields[field].attribute.as_str());
        draft
            .written
            .retain(|attribute| self.item.get(attribute) != draft.after.get(attribute) && version != Some(attribute));
        draft.used.extend(&draft.written);
        Ok(if draft.written.is_empty() { None } else { Some(IndexKeys(draft)) })
    }

    /// `deployed` is the item's table, and `tenant` whose that is, where each has its own.
    pub fn claims(
        &self,
        record: &Item,
        deployed: &Text,
        names: &dyn Tables,
        tenant: Option<&str>,
    ) -> Result<Vec<Claim<'s>>> {
        let (schema, entity, mut claims) = (self.schema, self.entity, Vec::new());
        let table = &schema.tables[entity.table];
        for field in entity.unique.iter().copied() {
            let Some(value) = held(entity, field, record)? else { continue };
            let marker = ItemKey {
                table: names.deployed(table.uniques.as_deref().unwrap_or_default(), self.owner().or(tenant))?,
                key: housekeeping_key(self.owner(), &marker_id(entity, field, &value)),
            };
            let item = ItemKey { table: deployed.clone(), key: table.definition.key.of(self.item) };
            claims.push(Claim { schema, entity, field, item, marker });
        }
        Ok(claims)
    }

    fn draft(&self, record: Item) -> Draft<'_> {
        let mut draft = Draft::new(self.entity, self.schema.table_of(self.entity), Base::Stored(self.item), record);
        draft.use_standing(self.entity.rivals.iter().map(|rival| &self.schema[*rival]));
        draft.use_identity(self.schema);
        draft
    }
}

fn refusal(halt: Halt) -> Error {
    match halt {
        Halt::Refused(error) => error,
        Halt::NeedsRead | Halt::NeedsPacking => {
            Error::new(Reason::BadStoredItem, "its index keys need a value that it lacks")
        }
    }
}

impl IndexKeys<'_> {
    /// `Some` where the attribute is wrong, with what it should be.
    pub fn get(&self, attribute: &str) -> Option<Option<&Value>> {
        self.0.written.contains(attribute).then(|| self.0.after.get(attribute))
    }

    /// Conditioned on every value that the keys were made from. It leaves the etag, version and update time alone.
    pub fn into_update(self) -> (Change, Vec<Condition>) {
        let conditions = self.0.conditions();
        (self.0.into_update(Vec::new()), conditions)
    }
}

impl Claim<'_> {
    pub fn field_name(&self) -> &str {
        &self.entity.fields[self.field].name
    }

    /// The item that a stored marker names.
    pub fn holder(&self, marker: Option<&Item>) -> Option<ItemKey> {
        let Value::M(key) = marker?.get(OWNER)? else { return None };
        let is_key = validate_key(&self.schema.table_of(self.entity).key, key).is_ok();
        is_key.then(|| ItemKey { table: self.item.table.clone(), key: key.clone() })
    }

    /// Writes the marker, if what is there is still `marker`.
    pub fn put_over(&self, marker: Option<&Item>) -> Write {
        let condition = match marker.and_then(|marker| marker.get(OWNER)) {
            Some(holder) => Condition::equals(Path::new(OWNER), holder.clone()),
            None => Condition::Missing(Path::new(OWNER)),
        };
        let change = Change::Put(marker_item(&self.marker.key, &self.item.key));
        Write { target: self.marker.clone(), change, condition: Some(condition) }
    }

    /// Checks that an item which was read, and did not hold the value, has not taken it up since.
    pub fn while_released(&self, holder: ItemKey, item: Option<&Item>) -> Write {
        let conditions = as_read(self.schema, self.entity, self.field, item);
        Write { target: holder, change: Change::Check, condition: Condition::all(conditions) }
    }
}
