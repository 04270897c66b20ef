//! For commands that work on stored items: whose an item is, and which index keys and unique markers a write would
//! give it. The code that evaluates a write decides all of it.

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::expr::{Bindings, Expr, NO_ITEM};
use leadkey_schema::types::{Role, ScopeSet};
use leadkey_schema::{Binding, Entity, Fault, Fit, Recognized, Schema, Spelling};
use leadkey_store::{Change, Condition, Item, ItemKey, Number, Path, Text, Value, Write, validate_key};

use crate::draft::{Base, Draft, Halt};
use crate::guard::{housekeeping_key, is_owned_by};
use crate::overlay::Overlay;
use crate::unique::{OWNER, as_read, held, marker_id, marker_item};
use crate::{Tables, bind};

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

    /// Whether a get by the fields of its `record` looks at its key.
    pub fn is_reachable(&self, record: &Item) -> bool {
        let (schema, entity, key) = (self.schema, self.entity, &self.entity.key);
        let given = |field: &usize| {
            let value = entity.fields[*field].ty.load(record.get(&entity.fields[*field].attribute)?).ok()?;
            Some(Binding { field: *field, value: Expr::Constant(entity.fields[*field].ty.as_read(value).into_owned()) })
        };
        let (bound, bindings) =
            (Vec::from_iter(key.fields.iter().chain(&entity.shard).filter_map(given)), self.bindings(Number::ZERO));
        let Ok(asked) = bind::record(entity, &bound, &bindings) else { return false };
        let released = key.released_spelling(asked.iter().map(|(_, value)| value));
        let own = [key].into_iter().chain(released).map(|key| Spelling { key, record: asked.clone() });
        let others = key.finer_spellings(entity, &asked, &bound, &bindings);
        let stored = schema.table_of(entity).key.of(self.item);
        own.chain(others).chain(key.fraction_spellings(entity, &asked)).any(|Spelling { key: spelling, record }| {
            let shard = spelling.shard(entity, &record).or(key.stored_shard(self.item));
            schema.address(entity, spelling, &record, shard).is_ok_and(|(made, _)| made == stored)
        })
    }

    /// The item that a `create` would store, given what a read shows of its `record`. It has the stored etag, version
    /// and times, or none, and stays on its random shards.
    pub fn rebuilt(&self, record: &Item, now: Number) -> Result<Item> {
        let (schema, entity, messages) = (self.schema, self.entity, &self.schema.messages);
        let is_packed = |at: usize| entity.fields[at].large.is_some();
        let mut shown = Vec::new();
        messages.encode_some(entity.message, record, ScopeSet::ALL, |at| !is_packed(at), &mut shown)?;
        let given = messages.decode(entity.message, &shown)?;

        let mut draft = Draft::new(entity, schema.table_of(entity), Base::Vacant(None), Item::new());
        for (at, field) in entity.fields.iter().enumerate() {
            let held = record.get(&field.attribute).filter(|held| **held != Value::Null);
            let value = match (field.role, field.scalar()) {
                (Role::Etag | Role::Version | Role::Tenant, _) => held.cloned(),
                _ if is_packed(at) => held.filter(|held| !field.is_unset(held)).cloned().or_else(|| field.when_new()),
                // A request may hold a key's time more finely than it is stored.
                (_, Some(scalar)) if let Some(value) = given.get(&field.attribute) => Some(scalar.rewritten(value)?),
                _ => Overlay::new(schema, ScopeSet::ALL).fresh(field, given.get(&field.attribute))?,
            };
            draft.assign(at, value);
        }
        let table_shard = entity.key.stored_shard(self.item);
        for key in &entity.indexes {
            let first = key.shards.as_ref().map_or(0, |shards| shards.first);
            let random = key.stored_shard(self.item).unwrap_or(0).saturating_sub(first);
            draft.place(key, &self.bindings(now), table_shard, random).map_err(refusal)?;
        }
        let key = entity.key.render(entity, &draft.after, entity.key.shard(entity, &draft.after).or(table_shard))?;
        for (attribute, value) in draft.spell(messages).map_err(refusal)? {
            draft.put(attribute, value);
        }
        Ok(draft.into_item(&key))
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
