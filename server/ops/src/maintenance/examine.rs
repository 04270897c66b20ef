//! What one item shows by itself.

use leadkey_blobs::Packed;
use leadkey_planner::stored::{Claim, IndexKeys, Stored};
use leadkey_schema::check_tenant;
use leadkey_schema::template::Template;
use leadkey_schema::types::ScopeSet;
use leadkey_schema::{Entity, Fault, Key, MOVED_AWAY, Schema};
use leadkey_store::{Condition, Item, ItemKey, Number, TableDefinition, Text, Value, Write};

use super::compare::is_declared;
use super::finding::quoted;
use super::{Finding, Maintenance, Problem, Tally, identity};

pub struct Examiner<'a> {
    maintenance: &'a Maintenance<'a>,
    declared: usize,
    pub table: &'a TableDefinition,
    pub deployed: &'a Text,
    pub now: Number,
}

#[derive(Default)]
pub struct Examined<'a> {
    pub findings: Vec<Finding>,
    /// Puts its index keys right, if it is still as it was read.
    pub repair: Option<Write>,
    /// The markers that it should have.
    pub claims: Vec<Claim<'a>>,
    /// Why it should not be given those that it lacks.
    pub doubt: Option<Finding>,
    /// Where it is live, and a response can be made of it.
    pub record: Option<Item>,
}

/// What ends the examination of an item, with its detail.
type Blocker = (Problem, String);

impl<'a> Examiner<'a> {
    pub fn new(maintenance: &'a Maintenance<'a>, (declared, deployed): &'a (usize, Text), now: Number) -> Self {
        let table = &maintenance.schema.tables[*declared].definition;
        Self { maintenance, declared: *declared, table, deployed, now }
    }

    pub fn schema(&self) -> &'a Schema {
        self.maintenance.schema
    }

    /// Whether its items are among those to examine.
    pub fn is_named(&self, entity: &Entity) -> bool {
        self.maintenance.entities.is_empty() || self.maintenance.entities.contains(&entity.id)
    }

    /// Without a marker only its table key says what an item is, and an undeclared entity's can fit that too. `why`
    /// gives any sign of that.
    pub fn in_doubt(&self, entity: &Entity, why: impl FnOnce() -> Option<String>) -> Option<String> {
        if !entity.marker.is_empty() || self.maintenance.replaces_foreign_keys {
            return None;
        }
        Some(format!("{}, so it may be another kind of item; if not, use `backfill --replace-foreign-keys`", why()?))
    }

    pub fn key_of(&self, item: &Item) -> ItemKey {
        ItemKey { table: self.deployed.clone(), key: self.table.key.of(item) }
    }

    /// The item's faults, and what would repair them.
    pub fn examine(&self, item: &Item, tally: &mut Tally) -> Examined<'a> {
        self.examine_as(self.resembled(item).as_ref(), item, tally)
    }

    pub fn resembled<'i>(&self, item: &'i Item) -> Option<Stored<'a, 'i>> {
        Stored::resembled(self.maintenance.schema, self.declared, item)
    }

    /// `stored` is the item as the entity that it resembles.
    pub fn examine_as(&self, stored: Option<&Stored<'a, '_>>, item: &Item, tally: &mut Tally) -> Examined<'a> {
        let (mut examined, named) = (Examined::default(), &self.maintenance.entities);
        let mut blocker = None;
        match stored {
            _ if item.get(MOVED_AWAY).is_some() => {
                blocker = Some((Problem::FormerForm, "a backfill left it behind as it moved an item".into()));
            }
            None if !named.is_empty() => tally.undeclared += 1,
            None => blocker = Some((Problem::NoEntity, "its key, marker and tenant fit no entity".into())),
            Some(stored) if !self.is_named(stored.entity) => tally.others += 1,
            Some(stored) if stored.is_misfiled() => blocker = Some(identity::mismatch(stored)),
            Some(stored) if !stored.entity.is_live(item, self.now) => tally.dead += 1,
            Some(stored) => {
                *tally.entities.entry(stored.entity.name.clone()).or_default() += 1;
                blocker = self.examine_live(stored, &mut examined).err();
            }
        }
        if let Some((problem, detail)) = blocker {
            let entity = stored.map(|stored| stored.entity.name.clone());
            examined.findings.push(Finding::new(problem, self.key_of(item), entity, detail));
        }
        examined
    }

    /// Whether the item, as it is now, holds the claim's value. One that cannot be read may.
    pub fn holds(&self, claim: &Claim<'_>, item: Option<&Item>) -> bool {
        let stored = item.and_then(|item| Stored::identify(self.maintenance.schema, self.declared, item));
        stored.filter(|stored| stored.entity.is_live(stored.item, self.now)).is_some_and(|stored| {
            let claims = stored.record().ok().and_then(|record| self.claims(&stored, &record).ok());
            claims.is_none_or(|claims| claims.iter().any(|its| its.marker == claim.marker))
        })
    }

    pub fn claims(&self, stored: &Stored<'a, '_>, record: &Item) -> leadkey_error::Result<Vec<Claim<'a>>> {
        stored.claims(record, self.deployed, self.maintenance.names, self.maintenance.tenant)
    }

    fn examine_live(&self, stored: &Stored<'a, '_>, examined: &mut Examined<'a>) -> Result<(), Blocker> {
        let (entity, item) = (stored.entity, stored.item);
        if entity.tenant().is_some() {
            let owner =
                stored.owner().ok_or((Problem::NoTenant, "it has no tenant, so it belongs to nobody".into()))?;
            check_tenant(owner).map_err(|why| (Problem::NoTenant, why))?;
        }
        // An item that cannot be read stays out of indexes, where it would fail every list that met it.
        let record = match self.readable_record(stored) {
            Ok(record) => record,
            Err((attribute, detail)) => {
                examined.findings.push(self.finding(stored, Problem::WrongType, attribute, detail));
                return Ok(());
            }
        };
        if stored.present_key() != Ok(None) || !stored.former_fields().is_empty() {
            let detail = "it has its key or a field as `formerly` gives it";
            examined.findings.push(self.finding(stored, Problem::FormerForm, "", detail.into()));
            return self.plan_repair(stored, &record, examined);
        }
        for (problem, detail) in unlisted_shard(entity, item).into_iter().chain(self.undeclared_indexes(entity, item)) {
            examined.findings.push(self.finding(stored, problem, "", detail));
        }
        let planned = self.plan_repair(stored, &record, examined);
        examined.record = Some(record);
        planned
    }

    /// Finds the index keys and markers that the item should have.
    fn plan_repair(&self, stored: &Stored<'a, '_>, record: &Item, examined: &mut Examined<'a>) -> Result<(), Blocker> {
        let (entity, item) = (stored.entity, stored.item);
        let unrepairable = |error: leadkey_error::Error| (Problem::Unrepairable, error.message().to_owned());
        examined.claims = self.claims(stored, record).map_err(unrepairable)?;
        let doubt = self.in_doubt(entity, || identity::doubt(stored));
        if !examined.claims.is_empty() {
            examined.doubt = doubt.clone().map(|detail| self.finding(stored, Problem::DoubtfulEntity, "", detail));
        }
        let Some(keys) = stored.index_keys(record, self.now, fastrand::u32(..)).map_err(unrepairable)? else {
            return Ok(());
        };
        let mut changed = entity.indexes.iter().flat_map(Key::templates).filter(|it| keys.get(&it.attribute).is_some());
        if let Some(template) = changed.find(|template| is_only_copy(entity, template, item, record)) {
            let (attribute, source) = (&template.attribute, &template.source);
            let detail = format!(
                "`{attribute}` does not fit `{source}` or the item's other keys, and no attribute holds its value"
            );
            return Err((Problem::Unrepairable, detail));
        }
        let is_foreign = |template: &&Template| {
            let (held, is_wrong) = (item.get(&template.attribute), keys.get(&template.attribute).is_some());
            let forms = entity.indexes.iter().flat_map(Key::forms).flat_map(Key::templates);
            let mut own = forms.filter(|it| it.attribute == template.attribute);
            is_wrong && held.is_some_and(|held| *held != Value::Null && own.all(|it| it.matches(held).is_none()))
        };
        let foreign = || {
            let template = entity.indexes.iter().flat_map(Key::templates).find(is_foreign)?;
            Some(format!("`{}` does not fit `{}`", template.attribute, template.source))
        };
        if let Some(detail) = self.in_doubt(entity, foreign) {
            examined.claims.clear();
            return Err((Problem::ForeignIndexKey, detail));
        }
        if let Some(detail) = doubt {
            examined.claims.clear();
            return Err((Problem::DoubtfulEntity, detail));
        }
        examined.findings.extend(entity.indexes.iter().filter_map(|key| self.index_problem(stored, key, &keys)));
        let (change, conditions) = keys.into_update();
        examined.repair = Some(Write { target: self.key_of(item), change, condition: Condition::all(conditions) });
        Ok(())
    }

    /// `attribute` is empty where the finding is of the whole item.
    pub fn finding(
        &self,
        stored: &Stored<'_, '_>,
        problem: Problem,
        attribute: impl Into<Text>,
        detail: String,
    ) -> Finding {
        let finding = Finding::new(problem, self.key_of(stored.item), Some(stored.entity.name.clone()), detail);
        Finding { attribute: Some(attribute.into()).filter(|name| !name.is_empty()), ..finding }
    }

    /// The record, if a response could be made of it; or else the attribute that is at fault, and why.
    fn readable_record(&self, stored: &Stored<'_, '_>) -> Result<Item, (Text, String)> {
        let blamed = |fault: Fault| {
            let name = fault.field().split(['.', '[']).next();
            let field = stored.entity.fields.iter().find(|field| Some(&*field.name) == name && !field.key_only);
            (field.map(|field| field.attribute.clone()).unwrap_or_default(), fault.to_string())
        };
        let record = stored.record().map_err(blamed)?;
        let mut packed = Vec::new();
        for (at, field, _) in stored.entity.large_fields() {
            let value = record.get(&field.attribute).map_or(Ok(None), Packed::of);
            let checked = value.and_then(|value| value.map(|value| value.check_size(field)).transpose());
            let checked = checked.map_err(|problem| (field.attribute.clone(), format!("`{}` {problem}", field.name)));
            packed.extend(checked?.map(|()| at));
        }
        let (messages, is_plain) = (&self.maintenance.schema.messages, |at| !packed.contains(&at));
        let encoded = messages.encode_some(stored.entity.message, &record, ScopeSet::ALL, is_plain, &mut Vec::new());
        encoded.map_err(blamed)?;
        for index in stored.entity.indexes.iter().filter_map(|key| self.table.indexes.get(key.index?)) {
            if let Some(vector) = &index.vector
                && record.get(&vector.attribute).is_some_and(|value| !vector.accepts(value))
            {
                let (attribute, dimensions) = (&vector.attribute, vector.dimensions);
                let detail = format!("`{attribute}` is not the {dimensions} floats that index `{}` takes", index.name);
                return Err((attribute.clone(), detail));
            }
        }
        Ok(record)
    }

    /// It is counted under the first attribute that is not right.
    fn index_problem(&self, stored: &Stored<'_, '_>, key: &Key, keys: &IndexKeys<'_>) -> Option<Finding> {
        let (mut problem, mut first, mut differences) = (Problem::MissingIndexKey, None, Vec::new());
        for Template { attribute, .. } in key.templates() {
            let (held, Some(wanted)) = (stored.item.get(attribute), keys.get(attribute)) else { continue };
            if held.is_some() {
                problem = Problem::WrongIndexKey;
            }
            first.get_or_insert(attribute);
            let [held, wanted] = [held, wanted].map(|value| value.map_or("absent".into(), quoted));
            differences.push(format!("`{attribute}` is {held} and should be {wanted}"));
        }
        let (index, first) = (&self.table.indexes.get(key.index?)?.name, first?);
        Some(self.finding(stored, problem, first.clone(), format!("for index `{index}`, {}", differences.join("; "))))
    }

    /// Indexes that hold the item by attributes which no write of its entity keeps up.
    fn undeclared_indexes(&self, entity: &Entity, item: &Item) -> impl Iterator<Item = (Problem, String)> {
        let is_kept_up = |attribute: &Text| is_declared(entity, attribute);
        let strays = self.table.indexes.iter().enumerate().filter(move |(at, index)| {
            entity.key_in(Some(*at)).is_none() && index.holds(item) && !index.key.names().all(is_kept_up)
        });
        strays.map(|(_, index)| {
            (Problem::UndeclaredIndex, format!("it is in index `{}`, for which its entity has no key", index.name))
        })
    }
}

fn unlisted_shard(entity: &Entity, item: &Item) -> Option<(Problem, String)> {
    let (listed, shard) = (entity.key.shards.as_ref()?.all(), entity.key.stored_shard(item)?);
    let detail = || format!("it is on shard {shard}, and lists read shards {} to {}", listed.start, listed.end - 1);
    (!listed.contains(&shard)).then(|| (Problem::UnlistedShard, detail()))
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
