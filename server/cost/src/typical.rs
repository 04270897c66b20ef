//! A made-up item of an entity, of the size that the traffic file gives.

use std::collections::{HashMap, HashSet};

use leadkey_schema::expr::{Bindings, Edit, Expr, NO_ITEM, Predicate};
use leadkey_schema::template::Form;
use leadkey_schema::types::{Proto, Role};
use leadkey_schema::{Entity, Method, Schema};
use leadkey_store::{IndexDefinition, Item, Number, TableDefinition, Text, Value};

use super::values::{ID_BYTES, Maker, satisfy, settable};

pub const TENANT: &str = "tenant";
/// Makes up the size that the fields do not.
const FILLER: &str = "\u{1}";
/// Left to the filler, so that a write which lengthens a number or appends to a list does not outgrow the size.
const SLACK_BYTES: usize = 48;
const ULID_BYTES: usize = 26;

pub struct Typical {
    pub bytes: usize,
    pub count: f64,
    /// Records of a stored item, and of one in which all that can differ does.
    pub old: Item,
    pub new: Item,
    /// The stored form of `old`.
    pub item: Item,
    /// The fields that are kept as objects, and their sizes.
    pub objects: Vec<(usize, usize)>,
    /// The share of the items that an index stores, where that is not all.
    pub indexed: HashMap<Text, f64>,
}

impl Typical {
    /// `sizes` has a place for each field. `methods` are the entity's.
    pub fn new(
        schema: &Schema,
        entity: &Entity,
        methods: &[&Method],
        bytes: usize,
        count: f64,
        sizes: &[Option<usize>],
    ) -> Result<Self, String> {
        let (table, maker) = (schema.table_of(entity), Maker { messages: &schema.messages, seed: 0 });
        let short = short_fields(entity, methods);
        let is_free = |at: &usize| {
            let field = &entity.fields[*at];
            let is_index_key = table.typed_attributes().any(|key| key.name == field.attribute);
            sizes[*at].is_none()
                && field.role == Role::Unspecified
                && !short.contains(at)
                && !is_index_key
                && maker.can_grow(&field.ty)
        };
        let is_settable = |at: &usize| settable(&entity.fields).any(|field| field.number == entity.fields[*at].number);
        let free = Vec::from_iter((0..entity.fields.len()).filter(is_free).filter(is_settable));
        let record = |seed, each| {
            let size = |at: usize| sizes[at].unwrap_or(if free.contains(&at) { each } else { ID_BYTES });
            record(table, entity, maker.seeded(seed), size)
        };
        let smallest = stored(entity, &record(0, 1), None)?;
        let least = table.billed_size(&smallest, smallest.size());
        if least > bytes + SLACK_BYTES && sizes.iter().any(Option::is_some) {
            return Err(format!("its keys and `fields` come to about {least} bytes, which is more than its `size`"));
        }
        let each = 1 + bytes.saturating_sub(least + SLACK_BYTES) / free.len().max(1);
        let mut typical = Self {
            bytes,
            count,
            old: record(0, each),
            new: record(1, each),
            item: Item::new(),
            objects: Vec::new(),
            indexed: HashMap::new(),
        };
        typical.item = typical.filled(table, stored(entity, &typical.old, None)?);
        Ok(typical)
    }

    /// The stored item at a key, in a state that meets a condition.
    pub fn at(&self, schema: &Schema, entity: &Entity, key: &Item, condition: &Predicate) -> Option<Item> {
        let mut in_key = key.clone();
        let recognized = entity.match_key(key)?;
        entity.hydrate(schema, &mut in_key, &recognized).ok()?;
        // A lower-cased field is not read back, but must still agree with the key.
        for template in recognized.form(entity).templates() {
            let value = key.get(&template.attribute)?;
            let spans = template.matches(value)?;
            for (at, slot) in template.slots.iter().enumerate().filter(|(_, slot)| !slot.reads_back()) {
                let attribute = entity.fields[slot.field?].attribute.clone();
                in_key.insert(attribute, template.read(value, &spans, at).ok()?.unwrap_or(Value::Null));
            }
        }
        let mut record = self.old.clone();
        satisfy(condition, &mut record);
        let record = record.into_iter().chain(in_key).collect();
        Some(self.filled(schema.table_of(entity), stored(entity, &record, Some(key)).ok()?))
    }

    /// The item, brought up to the typical size.
    pub fn filled(&self, table: &TableDefinition, mut item: Item) -> Item {
        item.remove(FILLER);
        if let Some(lacking) = self.bytes.checked_sub(table.billed_size(&item, item.size()) + FILLER.len()) {
            item.insert(FILLER, Value::B(vec![0; lacking].into()));
        }
        item
    }

    /// The bytes of its entry in an index, or of the item itself.
    pub fn bytes_in(&self, table: &TableDefinition, index: Option<&IndexDefinition>) -> usize {
        let entry = |index| {
            Item::from_iter(table.projected(index, &self.item).map(|(name, value)| (name.clone(), value.clone())))
        };
        index.map(entry).map_or(self.bytes, |entry| table.billed_size(&entry, entry.size()).min(self.bytes))
    }
}

/// Fields that keys, conditions and constants are made of, which are not where an item's bulk is.
fn short_fields(entity: &Entity, methods: &[&Method]) -> HashSet<usize> {
    let steps = || methods.iter().flat_map(|method| method.operation.steps()).filter(|step| step.entity == entity.id);
    let tests = entity.indexes.iter().map(|key| &key.when).chain(steps().map(|step| &step.condition));
    let compared =
        tests.flat_map(Predicate::places).map(|place| place.field).filter(|at| entity.fields[*at].scalar().is_some());
    let constants = steps()
        .flat_map(|step| &step.apply)
        .filter(|it| matches!(it.edit, Edit::Set(Expr::Constant(_) | Expr::Claim(..))));
    let in_keys = entity.indexes.iter().chain([&entity.key]).flat_map(|key| &key.fields).chain(&entity.unique).copied();
    in_keys.chain(compared).chain(constants.map(|clause| clause.target.field)).collect()
}

/// A record that is in every index that it can be in.
fn record(table: &TableDefinition, entity: &Entity, maker: Maker<'_>, size: impl Fn(usize) -> usize) -> Item {
    let mut record = Item::new();
    for field in settable(&entity.fields) {
        let at = entity.fields.iter().position(|other| other.number == field.number).unwrap_or_default();
        let maker = maker.seeded(if field.immutable { 0 } else { maker.seed });
        let vector =
            table.indexes.iter().filter_map(|index| index.vector.as_ref()).find(|it| it.attribute == field.attribute);
        let value = match (field.role, vector, field.scalar().map(|scalar| &scalar.proto)) {
            (Role::DeleteTime | Role::Shard, ..) => None,
            (Role::Tenant, ..) => Some(TENANT.into()),
            (Role::Etag | Role::GeneratedId, ..) => maker.value(&field.ty, ULID_BYTES),
            (_, Some(vector), _) => Some(Value::L(vec![(maker.seed as i64 + 1).into(); vector.dimensions as usize])),
            // A stored count is well above what a request takes from it, and has room to grow in any padded key.
            (_, _, Some(Proto::Integer(_))) if maker.seed == 0 => {
                let slots = entity
                    .indexes
                    .iter()
                    .chain([&entity.key])
                    .flat_map(|key| key.slots())
                    .filter(|slot| slot.field == Some(at));
                let digits = slots
                    .filter_map(|slot| if let Form::Padded(width) = slot.form { Some(width) } else { None })
                    .fold(4, usize::min);
                maker.seeded(4 * 10usize.pow(digits as u32 - 1)).value(&field.ty, 0)
            }
            _ => maker.value(&field.ty, size(at)).filter(|_| size(at) > 0),
        };
        value.into_iter().for_each(|value| record.insert(field.attribute.clone(), value));
    }
    entity.indexes.iter().for_each(|key| satisfy(&key.when, &mut record));
    record
}

/// A record with its keys and markers, and without what is only in them.
fn stored(entity: &Entity, record: &Item, table_key: Option<&Item>) -> Result<Item, String> {
    let bindings = Bindings {
        request: NO_ITEM,
        each: NO_ITEM,
        tenant: Some(TENANT),
        claims: NO_ITEM,
        now: Number::ZERO,
        steps: &[],
    };
    let is_member = |key: &&leadkey_schema::Key| {
        key.is_complete(entity, record) && key.when.holds(&bindings, record).unwrap_or(false)
    };
    let mut item = Item::from_iter(record.clone().into_iter().chain(entity.marker.iter().cloned()));
    entity.fields.iter().filter(|field| field.key_only).for_each(|field| drop(item.remove(&field.attribute)));
    for key in entity.indexes.iter().filter(is_member).chain([&entity.key]) {
        let shard = key.shard(entity, record).or(key.shards.as_ref().map(|shards| shards.first));
        let rendered =
            key.render(entity, record, shard).map_err(|fault| format!("no item of these sizes has a key: {fault}"))?;
        item = item.into_iter().chain(rendered).collect();
    }
    Ok(item.into_iter().chain(table_key.cloned().unwrap_or_default()).collect())
}
