//! Items that fit an entity's key templates, and may not be that entity's.

use leadkey_planner::stored::Stored;
use leadkey_schema::Entity;
use leadkey_schema::template::{Form, Template};
use leadkey_store::{Item, Value};

use super::Problem;
use super::finding::quoted;

/// The characters that people put between the parts of a key, and seldom inside one.
const DELIMITERS: [char; 3] = ['#', '|', ':'];

/// Why an item that resembles the entity is not one of its items.
pub fn mismatch(stored: &Stored<'_, '_>) -> (Problem, String) {
    if stored.is_shadowed() {
        return (Problem::Unrepairable, "its former key reads as a present one, so no method shows it".into());
    }
    let (entity, item, key) = (stored.entity, stored.item, stored.form());
    let mut record = item.clone();
    for template in key.templates() {
        fill_from_key(entity, template, &mut record);
    }
    let shard = key.shard(entity, &record).or(key.stored_shard(item));
    let made = match key.render(entity, &record, shard) {
        Ok(made) => made,
        Err(fault) => {
            return (Problem::WrongTableKey, format!("its fields make no key, so no method shows it: {fault}"));
        }
    };
    let differing = Vec::from_iter(made.iter().filter(|(attribute, key)| item.get(attribute) != Some(key)));
    let Some((attribute, key)) = differing.first() else {
        return (Problem::WrongTableKey, "its fields do not make its key, so no method shows it".into());
    };
    if differing.iter().all(|(attribute, key)| item.get(attribute).is_some_and(|held| goes_on_from(held, key))) {
        let detail = format!(
            "its `{attribute}` goes on after {}, so it seems to be of an entity that the schema lacks",
            quoted(key)
        );
        return (Problem::NoEntity, detail);
    }
    (Problem::WrongTableKey, format!("its fields make `{attribute}` {}, so no method shows it", quoted(key)))
}

/// Gives the record the values that only its key has.
fn fill_from_key(entity: &Entity, template: &Template, record: &mut Item) {
    let Some(key) = record.get(&template.attribute).cloned() else { return };
    let Some(spans) = template.matches(&key) else { return };
    for (at, slot) in template.slots.iter().enumerate().filter(|(_, slot)| slot.reads_back()) {
        if let Some(field) = slot.field.map(|field| &entity.fields[field])
            && record.get(&field.attribute).is_none()
            && let Ok(Some(value)) = template.read(&key, &spans, at)
        {
            record.insert(field.attribute.clone(), value);
        }
    }
}

fn goes_on_from(held: &Value, made: &Value) -> bool {
    let rest = held.as_text().zip(made.as_text()).and_then(|(held, made)| held.strip_prefix(made));
    rest.is_some_and(|rest| rest.starts_with(DELIMITERS))
}

/// Why the item may be of an entity that the schema lacks, as `ORDER#1#ITEM#1` may beside `ORDER#{id}`: a part of its
/// key holds the delimiter, and no attribute confirms that value.
pub fn doubt(stored: &Stored<'_, '_>) -> Option<String> {
    let (entity, item) = (stored.entity, stored.item);
    for template in stored.form().templates() {
        let key = item.get(&template.attribute)?;
        let (spans, mut before) = (template.matches(key)?, &template.prefix);
        for (slot, span) in template.slots.iter().zip(spans) {
            let delimiter = before.chars().next_back().filter(|last| DELIMITERS.contains(last));
            before = &slot.suffix;
            if let Some(delimiter) = delimiter
                && slot.form == Form::Text
                && slot.field.is_some_and(|field| item.get(&entity.fields[field].attribute).is_none())
                && key.as_text()?.get(span)?.contains(delimiter)
            {
                return Some(format!("`{}` has more parts than `{}`", template.attribute, template.source));
            }
        }
    }
    None
}
