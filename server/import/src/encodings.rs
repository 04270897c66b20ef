//! Values that stand for another type: times and booleans as numbers, and JSON as text.

use std::collections::{BTreeSet, HashSet};

use leadkey_store::{Number, TableDefinition, Value};

use super::columns::Column;
use super::conventions::{CREATE_TIMES, EXPIRIES, FLAG_PREFIXES, FLAGS, TIMES, UPDATE_TIMES};
use super::entity::Entity;
use super::shapes::Shape;
use super::times::{self, Epoch};

/// With fewer values than this, zeros and ones say nothing by themselves.
const LEAST_FOR_A_FLAG: usize = 10;

impl Entity<'_> {
    /// This comes after the keys are explained, since a field in a key must keep the very text that it has.
    pub fn refine_shapes(&mut self, table: &TableDefinition) {
        let in_keys = HashSet::<usize>::from_iter(self.keys().flat_map(|key| key.columns()));
        for (at, column) in self.columns.iter_mut().enumerate().filter(|(_, column)| column.role.is_none()) {
            let is_index_key = column.attribute.is_some_and(|name| table.indexes.iter().any(|it| it.key.has(name)));
            if let Some(epoch) = epoch(column) {
                column.shape = Shape::Epoch(epoch);
            } else if !in_keys.contains(&at) && !is_index_key {
                refine(column, &mut self.decisions);
            }
        }
    }
}

fn epoch(column: &Column<'_>) -> Option<Epoch> {
    let name = &column.name;
    let is_named = TIMES.has_last_word_of(name)
        || EXPIRIES.has_a_word_of(name)
        || CREATE_TIMES.has(name)
        || UPDATE_TIMES.has(name);
    if !is_named || !matches!(column.shape, Shape::Integer | Shape::Decimal) {
        return None;
    }
    Epoch::of(&Vec::from_iter(column.present().into_iter().filter_map(Value::as_number)))
}

fn refine(column: &mut Column<'_>, decisions: &mut Vec<String>) {
    let (name, values) = (&column.name, column.present());
    match column.shape {
        Shape::Integer if values.iter().all(|value| [Value::from(0), Value::from(1)].contains(value)) => {
            if FLAG_PREFIXES.has_first_word_of(name) || FLAGS.has_last_word_of(name) {
                decisions.push(format!(
                    "`{name}` is always 0 or 1, so it is drafted as a `bool` that is stored as a number. If it can be another number, make it an `int64`."
                ));
                column.shape = Shape::Flag;
            } else if values.len() >= LEAST_FOR_A_FLAG && values.iter().any(|it| *it != values[0]) {
                decisions.push(format!(
                    "`{name}` is always 0 or 1. If it is a boolean, make it a `bool` with `encoding: NUMBER`."
                ));
            }
        }
        Shape::Text => {
            if let Some(shape) = json_shape(&values) {
                column.shape = shape;
            } else if let Some(format) = times::format_but_for_precision(&values) {
                column.shape = Shape::Time(format);
            } else if times::are_times(&values) {
                decisions.push(format!(
                    "`{name}` holds times, but in no one `time_format`, or in zones other than UTC, so it is left as text. As a Timestamp it would be written in one form, in UTC."
                ));
            }
        }
        Shape::Free(None) => {
            let kinds = BTreeSet::from_iter(values.iter().map(|value| value.kind().name()));
            decisions.push(match Vec::from_iter(kinds).join(" and ").as_str() {
                "" => format!("`{name}` has no value in the sample, so it is a free-form Value. Give it its type."),
                kinds => format!("`{name}` is stored as {kinds}, so is a free-form Value. Give it one type if that reads them all, or repair the items first."),
            });
        }
        _ => {}
    }
}

/// Where every value is the JSON text of an object or an array that free-form data can hold.
fn json_shape(values: &[&Value]) -> Option<Shape> {
    let mut kinds = HashSet::new();
    for value in values {
        let text = value.as_text().filter(|text| text.starts_with(['{', '[']))?;
        kinds.insert(leadkey_schema::parse_json(text).filter(is_held_exactly)?.kind());
    }
    let first = *kinds.iter().next()?;
    Some(Shape::Json((kinds.len() == 1).then_some(first)))
}

/// Free-form data holds numbers as doubles, and has no empty names.
fn is_held_exactly(value: &Value) -> bool {
    match value {
        Value::N(number) => number.to_f64().to_string().parse().is_ok_and(|again: Number| again == *number),
        Value::L(list) => list.iter().all(is_held_exactly),
        Value::M(map) => map.iter().all(|(name, value)| !name.is_empty() && is_held_exactly(value)),
        _ => true,
    }
}
