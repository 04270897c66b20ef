//! Whether the keys that are stored are those that the new templates would give.

use leadkey_schema::template::{Form, Slot, Template};
use leadkey_schema::types::{Proto, Storage};
use leadkey_schema::{Entity, Key, Part, Restraint, Shards};

use super::forms::{Match, of_key};
use super::terms::Reader;
use super::{
    At, BACKFILL, BEHAVIOUR, Comparison, ORPHANS, STALE_INDEX, Structure, Upkeep, backfill, stored, successor,
};
use crate::listed;
use crate::site::Site;

/// The literal text of an entity's table key.
pub fn literals(entity: &Entity) -> Vec<&str> {
    entity.key.templates().flat_map(pieces).collect()
}

fn pieces(template: &Template) -> impl Iterator<Item = &str> {
    [template.prefix.as_str()].into_iter().chain(template.slots.iter().map(|slot| slot.suffix.as_str()))
}

/// Whether a field's value can still be read from an index key that was written for it.
pub fn still_holds(was: &Entity, is: &Entity, field: usize) -> bool {
    let always_written = was.indexes.iter().filter(|key| key.when.conjuncts().is_empty()).flat_map(Key::templates);
    let is_kept = |old: &Template| {
        let mut templates = is.indexes.iter().flat_map(Key::templates);
        templates.any(|new| new.attribute == old.attribute && template_difference((was, old), (is, new)).is_none())
    };
    always_written
        .filter(|template| template.slots.iter().any(|slot| slot.field == Some(field) && slot.reads_back()))
        .any(is_kept)
}

impl<'a> Comparison<'a> {
    pub(super) fn table_key(&mut self, was: &Entity, is: &Entity) {
        let change = |old: &Key, new: &Key| difference((was, old), (is, new), is_hashed(new));
        let matched = Match::new(of_key(&was.key), of_key(&is.key), |old, new| change(old, new).is_none());
        self.moves((was, Part::Key(None)), (is, Part::Key(None)), &matched);
        let Some(change) = change(&was.key, &is.key).filter(|_| matched.present.is_none()) else { return };
        let report = |this: &mut Self| {
            let message = format!("the stored items of `{}` can no longer be found: {change}", is.name);
            let hint = "keep the key, or give the old one as `formerly`";
            this.report(ORPHANS, At::New(Site::key(this.new.schema, is, &is.key)), message, hint);
        };
        match restraint_for((was, &was.key), (is, &is.key), &matched) {
            Some(restraint) => self.restrained_by(restraint, report),
            None => report(self),
        }
    }

    pub(super) fn index_keys(&mut self, was: &Entity, is: &Entity) {
        let (old, new) = (self.old.schema, self.new.schema);
        let is_rewritten = |template: &Template| {
            let mut earlier =
                was.indexes.iter().flat_map(Key::templates).filter(|it| it.attribute == template.attribute);
            earlier.any(|earlier| template_difference((was, earlier), (is, template)).is_some())
        };
        let replaces = is.marker.is_empty() && is.indexes.iter().flat_map(Key::templates).any(is_rewritten);
        let run = backfill(self.new, is, if replaces { " --replace-foreign-keys" } else { "" });
        let (old_table, table) = (old.table_of(was), new.table_of(is));
        for (key, index) in is.indexes.iter().filter_map(|key| Some((key, key.index?))) {
            let (name, index_name) = (&is.name, &table.indexes[index].name);
            let old_index = old_table.indexes.iter().position(|index| index.name == index_name);
            let readers =
                Vec::from_iter(self.new_methods[is.id.0].iter().copied().filter(|method| {
                    self.kept.contains(method.name.as_str()) && method.operation.index() == Some(index)
                }));
            let before = old_index.and_then(|index| was.key_in(Some(index)));
            let reads = |old: &Key, new: &Key| self.index_change((was, old), (is, new), is_hashed(new)).is_none();
            let matched = Match::new(before.into_iter().flat_map(of_key), of_key(key), reads);
            let change = |finds_by_hash| match before {
                Some(_) if matched.present.is_some() => None,
                Some(before) => self.index_change((was, before), (is, key), finds_by_hash),
                None if key.templates().all(|template| is_stored_already(template, was, is)) => None,
                None => Some("they have no keys for it".into()),
            };
            // A query that reads every shard does not care which one an item is on.
            let by = key.shards.as_ref().and_then(|shards| shards.by);
            let mut selections = self.new_methods[is.id.0].iter().filter(|it| it.operation.index() == Some(index));
            let finds_by_hash = selections.any(|method| {
                method.operation.selections().iter().any(|it| it.entity == is.id && by.is_some_and(|by| it.fixes(by)))
            });
            let (is_noticed, change) = (change(finds_by_hash).is_some(), change(by.is_some()));
            let restraint = before.and_then(|before| restraint_for((was, before), (is, key), &matched));
            let upkeep = match old_index.filter(|_| before.is_some()) {
                Some(index) if change.is_none() => Upkeep::Same(Structure::Index(was.id, index)),
                Some(index) if !is_noticed && !readers.is_empty() => Upkeep::Same(Structure::Index(was.id, index)),
                None if change.is_none() => Upkeep::Implicit,
                _ if restraint.is_some() => Upkeep::Absent,
                _ => self.neglect(was),
            };
            self.upkeep.push((Structure::Index(is.id, index), upkeep));
            self.moves((was, Part::Key(old_index)), (is, Part::Key(Some(index))), &matched);
            let Some(change) = change else { continue };
            restraint.into_iter().for_each(|restraint| self.restrained_by(restraint, |_| {}));
            let at = At::New(Site::key(new, is, key));
            let message =
                format!("the stored items of `{name}` are not where index `{index_name}` now expects them: {change}");
            if readers.is_empty() || !is_noticed {
                self.report(
                    BACKFILL,
                    at,
                    message,
                    format!("run {run} after the rollout, before a new method relies on the index"),
                );
            } else {
                let readers = listed(readers.iter().map(|method| method.descriptor.name()));
                let hint = format!(
                    "give the old key as `formerly`; or first roll out the key on an index that nothing reads, run {run}, and then move {readers} to it"
                );
                self.report(STALE_INDEX, at, format!("{message}; until they are, {readers} would be pending"), hint);
            }
        }
        for index_name in was.indexes.iter().filter_map(|key| Some(&old_table.indexes[key.index?].name)) {
            let index = table.indexes.iter().position(|index| index.name == index_name);
            if index.is_some() && is.key_in(index).is_none() {
                let message = format!("`{}` has left index `{index_name}`, and its stored items stay there", is.name);
                let hint = "their keys no longer follow their fields, and queries of the index pay to skip them";
                self.report(BEHAVIOUR, At::New(Site::message(&is.descriptor)), message, hint);
            }
        }
    }

    fn index_change(&self, was: (&Entity, &Key), is: (&Entity, &Key), finds_by_hash: bool) -> Option<String> {
        difference(was, is, finds_by_hash)
            .or_else(|| {
                let mut slots = was.1.slots().zip(is.1.slots());
                let (_, slot) = slots.find(|(old, new)| takes_unset(is.0, new) && !takes_unset(was.0, old))?;
                Some(format!("those without `{}` are not in it", slot.name))
            })
            .or_else(|| {
                // Queries check `when` on each item, so a narrower one needs no repair.
                let before = Reader::old(self, None).item(was.0).terms(&was.1.when);
                let now = Reader::new(self, None).item(is.0).terms(&is.1.when);
                let dropped = before.iter().find(|term| !now.iter().any(|other| other.implies(term)))?;
                Some(format!("only those where `{}` are in it", dropped.shown))
            })
    }
}

fn is_hashed(key: &Key) -> bool {
    key.shards.as_ref().is_some_and(|shards| shards.by.is_some())
}

/// What would keep the old schema's writes where the new key finds them.
fn restraint_for((was, old): (&Entity, &Key), (is, new): (&Entity, &Key), matched: &Match) -> Option<Restraint> {
    if matched.is_behind() {
        return Some(Restraint::Former(Part::Key(old.index)));
    }
    let has_same_parts = |(old, new): (&Template, &Template)| {
        pieces(old).eq(pieces(new))
            && old.slots.iter().zip(&new.slots).all(|(old, new)| is_alike((was, old), (is, new)))
    };
    if !old.templates().zip(new.templates()).all(has_same_parts) {
        return None;
    }
    match old.shards.as_ref().zip(new.shards.as_ref()).filter(|(old, new)| old.all() != new.all()) {
        Some((own, its)) => {
            let is_among = own.first <= its.first && its.all().end <= own.all().end;
            (own.by.is_none() && its.by.is_none() && is_among).then(|| Restraint::Shards(old.index, its.all()))
        }
        // The new schema has a narrower type for some part, and the other way round nothing differs.
        None => {
            let is_narrower = difference((was, old), (is, new), is_hashed(new)).is_some()
                && difference((is, new), (was, old), is_hashed(old)).is_none()
                && old.slots().zip(new.slots()).all(|(old, new)| old.scalar.storage == new.scalar.storage);
            is_narrower.then_some(Restraint::Values(is.id))
        }
    }
}

/// Whether an item that lacks the slot's attribute still gets a key.
fn takes_unset(entity: &Entity, slot: &Slot) -> bool {
    slot.or_empty || slot.field.is_none_or(|at| !entity.fields[at].presence && slot.scalar.has_zero())
}

/// Whether old writes filled the template's attribute as it would, so that DynamoDB builds the index by itself.
fn is_stored_already(template: &Template, was: &Entity, is: &Entity) -> bool {
    let mut old_templates = was
        .key
        .templates()
        .chain(was.indexes.iter().filter(|key| key.when.conjuncts().is_empty()).flat_map(Key::templates));
    let field = template.whole().and_then(|slot| slot.field);
    old_templates
        .any(|old| old.attribute == template.attribute && template_difference((was, old), (is, template)).is_none())
        || field.is_some_and(|field| is.fields[field].attribute == template.attribute)
        || was.marker.iter().any(|(attribute, _)| *attribute == template.attribute)
}

fn difference((was, old): (&Entity, &Key), (is, new): (&Entity, &Key), finds_by_hash: bool) -> Option<String> {
    if (old.partition.len(), old.sort.len()) != (new.partition.len(), new.sort.len()) {
        return Some("the key has other attributes".into());
    }
    let mut templates = old.templates().zip(new.templates());
    templates.find_map(|(old, new)| template_difference((was, old), (is, new))).or_else(|| {
        let (old, new) = old.shards.as_ref().zip(new.shards.as_ref())?;
        let is_same_hash =
            old.all() == new.all() && old.by.and_then(|by| successor(&was.fields, &is.fields, by)) == new.by;
        let keeps_all = new.first <= old.first && old.all().end <= new.all().end;
        let shown = |entity: &Entity, shards: &Shards| {
            let how = shards.by.map_or("at random".into(), |by| format!("by `{}`", entity.fields[by].name));
            format!("shards {} to {} {how}", shards.first, shards.all().end - 1)
        };
        (!keeps_all || (finds_by_hash && !is_same_hash))
            .then(|| format!("they lie on {}, not on {}", shown(was, old), shown(is, new)))
    })
}

fn is_alike((was, old): (&Entity, &Slot), (is, new): (&Entity, &Slot)) -> bool {
    old.field.map(|field| successor(&was.fields, &is.fields, field)) == new.field.map(Some)
        && (form(old), old.lower, old.descending) == (form(new), new.lower, new.descending)
        && (new.or_empty || !old.or_empty)
}

fn template_difference((was, old): (&Entity, &Template), (is, new): (&Entity, &Template)) -> Option<String> {
    let is_alike = |(old, new): (&Slot, &Slot)| is_alike((was, old), (is, new));
    let slots = || old.slots.iter().zip(&new.slots);
    let (attribute, from, to) = (&new.attribute, &old.source, &new.source);
    let has_same_parts = pieces(old).eq(pieces(new)) && slots().all(is_alike);
    if !has_same_parts && from != to {
        return Some(format!("`{attribute}` was `{from}`, and is now `{to}`"));
    }
    slots().find_map(|(old, new)| {
        let change = spelling_change(old, new)
            .or_else(|| (!is_alike((old, new))).then(|| "has another type or meaning".into()))?;
        Some(format!("`{}` in `{to}` {change}", new.name))
    })
}

/// Text is the same alone in a key as inside one.
fn form(slot: &Slot) -> &Form {
    if slot.form == Form::Whole && slot.scalar.proto == Proto::String { &Form::Text } else { &slot.form }
}

/// Reading an old value is not enough in a key: it must be written the same.
fn spelling_change(old: &Slot, new: &Slot) -> Option<String> {
    let is_written_as_number = matches!(old.form, Form::Integer | Form::Padded(_) | Form::Plain);
    let is_time = |slot: &Slot| matches!(slot.scalar.storage, Storage::Formatted(_) | Storage::Epoch { .. });
    if old.scalar.storage != new.scalar.storage && (is_time(old) || is_time(new)) && new.scalar.proto != Proto::String {
        return Some(format!(
            "was written as {}, and is now {}",
            stored::shown(&old.scalar),
            stored::shown(&new.scalar)
        ));
    }
    let mut read_as = new.scalar.clone();
    if is_written_as_number && !is_time(old) && !matches!(old.scalar.proto, Proto::Enum(_)) {
        read_as.storage = old.scalar.storage.clone();
    }
    stored::scalar_change(&old.scalar, &read_as, true)
}
