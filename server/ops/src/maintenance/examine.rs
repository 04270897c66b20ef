//! What one item shows by itself.

use leadkey_blobs::Packed;
use leadkey_planner::stored::{Claim, IndexKeys, Stored};
use leadkey_schema::check_tenant;
use leadkey_schema::template::Template;
use leadkey_schema::types::ScopeSet;
use leadkey_schema::{Entity, Key};
use leadkey_store::clock::now;
use leadkey_store::{Condition, Item, ItemKey, Number, TableDefinition, Text, Value, Write};

use super::finding::quoted;
use super::{Finding, Maintenance, Problem, Tally};

pub struct Examiner<'a> {
    maintenance: &'a Maintenance<'a>,
    declared: usize,
    pub table: &'a TableDefinition,
    pub deployed: &'a Text,
    now: Number,
}

#[derive(Default)]
pub struct Examined<'a> {
    pub findings: Vec<Finding>,
    /// Puts its index keys right, if it is still as it was read.
    pub repair: Option<Write>,
    /// The markers that it should have.
    pub claims: Vec<Claim<'a>>,
}

/// What has been found so far.
type Found = Vec<(Problem, String)>;

impl<'a> Examiner<'a> {
    pub fn new(maintenance: &'a Maintenance<'a>, (declared, deployed): &'a (usize, Text)) -> Self {
        Self {
            maintenance,
            declared: *declared,
            table: &maintenance.schema.tables[*declared].definition,
            deployed,
            now: now(),
        }
    }

    pub fn key_of(&self, item: &Item) -> ItemKey {
        ItemKey { table: self.deployed.clone(), key: self.table.key.of(item) }
    }

    pub fn examine(&self, item: &Item, tally: &mut Tally) -> Examined<'a> {
        let (mut examined, mut found) = (Examined::default(), Found::new());
        let stored = Stored::identify(self.maintenance.schema, self.declared, item);
        match &stored {
            None => found.push((Problem::NoEntity, "its key, marker and tenant fit no entity".into())),
            Some(stored) if !stored.entity.is_live(item, self.now) => tally.dead += 1,
            Some(stored) => {
                *tally.entities.entry(stored.entity.name.clone()).or_default() += 1;
                if let Err(blocker) = self.examine_live(stored, &mut examined, &mut found) {
                    found.push(blocker);
                }
            }
        }
        let entity = stored.map(|stored| &stored.entity.name);
        let finding = |(problem, detail)| Finding { problem, item: self.key_of(item), entity: entity.cloned(), detail };
        Examined { findings: found.into_iter().map(finding).collect(), ..examined }
    }

    /// Whether the item, as it is now, holds the claim's value. One that cannot be read may.
    pub fn holds(&self, claim: &Claim<'_>, item: Option<&Item>) -> bool {
        let stored = item.and_then(|item| Stored::identify(self.maintenance.schema, self.declared, item));
        stored.filter(|stored| stored.entity.is_live(stored.item, self.now)).is_some_and(|stored| {
            let claims = stored.record().ok().and_then(|record| self.claims(&stored, &record).ok());
            claims.is_none_or(|claims| claims.iter().any(|its| its.marker == claim.marker))
        })
    }

    fn claims(&self, stored: &Stored<'a, '_>, record: &Item) -> leadkey_error::Result<Vec<Claim<'a>>> {
        stored.claims(record, self.deployed, self.maintenance.names, self.maintenance.tenant)
    }

    fn examine_live(
        &self,
        stored: &Stored<'a, '_>,
        examined: &mut Examined<'a>,
        found: &mut Found,
    ) -> Result<(), (Problem, String)> {
        let (entity, item) = (stored.entity, stored.item);
        if entity.tenant().is_some() {
            let owner =
                stored.owner().ok_or((Problem::NoTenant, "it has no tenant, so it belongs to nobody".into()))?;
            check_tenant(owner).map_err(|why| (Problem::NoTenant, why))?;
        }
        // An item that cannot be read stays out of indexes, where it would fail every list that met it.
        let record = self.readable_record(stored).map_err(|detail| (Problem::WrongType, detail))?;
        found.extend(table_key_problem(entity, item, &record));
        found.extend(self.undeclared_indexes(entity, item));
        let unrepairable = |error: leadkey_error::Error| (Problem::Unrepairable, error.message().to_owned());
        examined.claims = self.claims(stored, &record).map_err(unrepairable)?;
        let Some(keys) = stored.index_keys(&record, self.now, fastrand::u32(..)).map_err(unrepairable)? else {
            return Ok(());
        };
        let mut changed = entity.indexes.iter().flat_map(Key::templates).filter(|it| keys.get(&it.attribute).is_some());
        if let Some(template) = changed.find(|template| is_only_copy(entity, template, item, &record)) {
            let (attribute, source) = (&template.attribute, &template.source);
            let detail = format!(
                "`{attribute}` does not fit `{source}` or the item's other keys, and no attribute holds its value"
            );
            return Err((Problem::Unrepairable, detail));
        }
        let is_foreign = |template: &&Template| {
            let (held, is_wrong) = (item.get(&template.attribute), keys.get(&template.attribute).is_some());
            is_wrong && held.is_some_and(|held| *held != Value::Null && template.matches(held).is_none())
        };
        // Without a marker only its table key says what the item is, and an undeclared entity's can fit that too.
        let is_in_doubt = entity.marker.is_empty() && !self.maintenance.replaces_foreign_keys;
        if is_in_doubt && let Some(template) = entity.indexes.iter().flat_map(Key::templates).find(is_foreign) {
            let (attribute, source) = (&template.attribute, &template.source);
            let detail = format!(
                "`{attribute}` does not fit `{source}`, so it may be another kind of item; if not, use `backfill --replace-foreign-keys`"
            );
            examined.claims.clear();
            return Err((Problem::ForeignIndexKey, detail));
        }
        found.extend(entity.indexes.iter().filter_map(|key| self.index_problem(key, item, &keys)));
        let (change, conditions) = keys.into_update();
        examined.repair = Some(Write { target: self.key_of(item), change, condition: Condition::all(conditions) });
        Ok(())
    }

    /// The record, if a response could be made of it.
    fn readable_record(&self, stored: &Stored<'_, '_>) -> Result<Item, String> {
        let record = stored.record().map_err(|fault| fault.to_string())?;
        let mut packed = Vec::new();
        for (at, field, _) in stored.entity.large_fields() {
            let value = record.get(&field.attribute).map_or(Ok(None), Packed::of);
            let checked = value.and_then(|value| value.map(|value| value.check_size(field)).transpose());
            packed.extend(checked.map_err(|problem| format!("`{}` {problem}", field.name))?.map(|()| at));
        }
        let (messages, is_plain) = (&self.maintenance.schema.messages, |at| !packed.contains(&at));
        let encoded = messages.encode_some(stored.entity.message, &record, ScopeSet::ALL, is_plain, &mut Vec::new());
        encoded.map_err(|fault| fault.to_string())?;
        for index in stored.entity.indexes.iter().filter_map(|key| self.table.indexes.get(key.index?)) {
            if let Some(vector) = &index.vector
                && record.get(&vector.attribute).is_some_and(|value| !vector.accepts(value))
            {
                let (attribute, dimensions) = (&vector.attribute, vector.dimensions);
                return Err(format!("`{attribute}` is not the {dimensions} floats that index `{}` takes", index.name));
            }
        }
        Ok(record)
    }

    fn index_problem(&self, key: &Key, item: &Item, keys: &IndexKeys<'_>) -> Option<(Problem, String)> {
        let mut problem = Problem::MissingIndexKey;
        let differences = key.templates().filter_map(|Template { attribute, .. }| {
            let (held, wanted) = (item.get(attribute).map(quoted), keys.get(attribute)?.map(quoted));
            problem = if held.is_some() { Problem::WrongIndexKey } else { problem };
            let [held, wanted] = [held, wanted].map(|value| value.unwrap_or_else(|| "absent".into()));
            Some(format!("`{attribute}` is {held} and should be {wanted}"))
        });
        let differences = Vec::from_iter(differences).join("; ");
        let index = &self.table.indexes.get(key.index?)?.name;
        (!differences.is_empty()).then(|| (problem, format!("for index `{index}`, {differences}")))
    }

    /// Indexes that hold the item by attributes which no write of its entity keeps up.
    fn undeclared_indexes(&self, entity: &Entity, item: &Item) -> impl Iterator<Item = (Problem, String)> {
        let is_kept_up = |attribute: &Text| {
            entity.fields.iter().any(|field| field.attribute == attribute)
                || entity.marker.iter().any(|(marker, _)| marker == attribute)
                || entity
                    .indexes
                    .iter()
                    .chain([&entity.key])
                    .flat_map(Key::templates)
                    .any(|it| it.attribute == attribute)
        };
        let strays = self.table.indexes.iter().enumerate().filter(move |(at, index)| {
            entity.key_in(Some(*at)).is_none() && index.holds(item) && !index.key.names().all(is_kept_up)
        });
        strays.map(|(_, index)| {
            (Problem::UndeclaredIndex, format!("it is in index `{}`, for which its entity has no key", index.name))
        })
    }
}

fn table_key_problem(entity: &Entity, item: &Item, record: &Item) -> Option<(Problem, String)> {
    let (key, stored_shard) = (&entity.key, entity.key.stored_shard(item));
    if let Some((shards, shard)) =
        key.shards.as_ref().zip(stored_shard).filter(|(shards, shard)| !shards.all().contains(shard))
    {
        let (first, last) = (shards.first, shards.all().end - 1);
        return Some((
            Problem::UnlistedShard,
            format!("it is on shard {shard}, and lists read shards {first} to {last}"),
        ));
    }
    // A key that folds a field's case cannot be made again without the field's attribute.
    let rendered = key
        .is_complete(entity, record)
        .then(|| key.render(entity, record, key.shard(entity, record).or(stored_shard)))?;
    let detail = match rendered {
        Ok(rendered) => {
            let (attribute, value) = rendered.iter().find(|(attribute, value)| item.get(attribute) != Some(value))?;
            format!("its fields make `{attribute}` {}, so no get of them finds it", quoted(value))
        }
        Err(fault) => fault.to_string(),
    };
    Some((Problem::WrongTableKey, detail))
}

/// Whether the stored key holds a `key_only` value that the record does not have, and so that a repair would lose.
fn is_only_copy(entity: &Entity, template: &Template, item: &Item, record: &Item) -> bool {
    let Some(key) = item.get(&template.attribute).filter(|key| **key != Value::Null) else { return false };
    template.slots.iter().enumerate().filter(|(_, slot)| slot.reads_back()).any(|(at, slot)| {
        let Some(field) =
            slot.field.filter(|field| entity.fields[*field].key_only && !entity.key.fields.contains(field))
        else {
            return false;
        };
        let held = template.matches(key).and_then(|spans| template.read(key, &spans, at).ok());
        held.is_none_or(|held| held.is_some() && held.as_ref() != record.get(&entity.fields[field].attribute))
    })
}
