//! Keys as reports and logs may show them: without the values of fields that have `debug_redact` or `read_scopes`.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use leadkey_store::{Item, Text, Value};

use crate::expr::Expr;
use crate::template::{Slot, Template};
use crate::types::ScopeSet;
use crate::{Entity, EntityId, Key, Operation, Schema, Step};

pub struct Redaction {
    schema: Arc<Schema>,
    tables: HashSet<Text>,
    /// Fields that are marked, or that some method fills from one of these.
    fields: HashSet<(EntityId, usize)>,
}

impl Redaction {
    pub fn new(schema: Arc<Schema>) -> Self {
        let mut fields = HashSet::new();
        for entity in &schema.entities {
            let marked =
                entity.fields.iter().enumerate().filter(|(_, it)| it.redacted || it.read_scopes != ScopeSet::NONE);
            fields.extend(marked.map(|(at, _)| (entity.id, at)));
        }
        let mut copies = HashMap::<_, Vec<_>>::new();
        for operation in schema.methods.iter().map(|method| &method.operation) {
            for (entity, field, value) in assignments(operation) {
                value.leaves(&mut |leaf| {
                    let is_marked = leaf.place().is_some_and(|it| it.redacted || it.read_scopes != ScopeSet::NONE);
                    fields.extend(is_marked.then_some((entity, field)));
                    let source = match (leaf, operation) {
                        (Expr::Field(place), _) => (entity, place.field),
                        (Expr::Step(at, place), Operation::Write(writes)) => (writes.steps[*at].entity, place.field),
                        _ => return,
                    };
                    copies.entry(source).or_default().push((entity, field));
                });
            }
        }
        let mut unvisited = Vec::from_iter(fields.iter().copied());
        while let Some(secret) = unvisited.pop() {
            unvisited.extend(copies.remove(&secret).into_iter().flatten().filter(|copy| fields.insert(*copy)));
        }
        Self { tables: schema.table_definitions().into_iter().map(|table| table.name).collect(), schema, fields }
    }

    /// `table` is the schema's name for it.
    pub fn key(&self, table: &str, key: &Item) -> Item {
        key.iter().map(|(attribute, value)| (attribute.clone(), self.attribute(table, attribute, value))).collect()
    }

    fn attribute(&self, table: &str, attribute: &Text, value: &Value) -> Value {
        // Such as a table that a reload has taken away: nothing says what its keys hold.
        if !self.tables.contains(table) {
            return Value::S(redacted(value).into());
        }
        let table_of = |entity: &Entity| &self.schema.tables[entity.table];
        let is_secret = |entity: &Entity, field: usize| self.fields.contains(&(entity.id, field));
        let (mut has_secrets, mut is_known, mut spans) = (false, false, Vec::new());
        for entity in &self.schema.entities {
            // A marker's key is a plain digest of the unique value, against which guesses could be checked.
            let is_marker = table_of(entity).uniques.as_deref() == Some(table);
            if is_marker && entity.unique.iter().any(|field| is_secret(entity, *field)) {
                return Value::S(redacted(value).into());
            }
            if table_of(entity).definition.name != table {
                continue;
            }
            if entity.fields.iter().enumerate().any(|(at, it)| it.attribute == attribute && is_secret(entity, at)) {
                return Value::S(redacted(value).into());
            }
            for template in templates(entity).filter(|template| template.attribute == attribute) {
                let hides = |slot: &Slot| slot.field.is_some_and(|field| is_secret(entity, field));
                has_secrets |= template.slots.iter().any(hides);
                let Some(matched) = template.matches(value) else { continue };
                is_known = true;
                spans.extend(template.slots.iter().zip(matched).filter(|(slot, _)| hides(slot)).map(|(_, span)| span));
            }
        }
        match spans.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) {
            Some(span) => without(value, span),
            // Other code may have written the same secret in another layout.
            None if has_secrets && !is_known => Value::S(redacted(value).into()),
            None => value.clone(),
        }
    }
}

/// Stands for a secret. Within one process, equal secrets get equal text, so that keys can still be told apart.
pub fn redacted(secret: impl Hash) -> String {
    static KEYED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("[redacted {:08x}]", KEYED.hash_one(secret) as u32)
}

fn without(key: &Value, span: Range<usize>) -> Value {
    let Some(text) = key.as_text() else { return Value::S(redacted(key).into()) };
    let mut text = text.to_owned();
    text.replace_range(span.clone(), &redacted(&text[span]));
    Value::S(text.into())
}

fn templates(entity: &Entity) -> impl Iterator<Item = &Template> {
    std::iter::once(&entity.key).chain(&entity.indexes).flat_map(Key::forms).flat_map(Key::templates)
}

/// Each field that the operation gives a value, and that value.
fn assignments(operation: &Operation) -> Vec<(EntityId, usize, &Expr)> {
    fn of_step(step: &Step) -> impl Iterator<Item = (EntityId, usize, &Expr)> {
        let bound = step.key.iter().chain(&step.values).map(|binding| (binding.field, &binding.value));
        let applied = step.apply.iter().filter_map(|clause| Some((clause.target.field, clause.operand()?)));
        bound.chain(applied).map(|(field, value)| (step.entity, field, value))
    }
    match operation {
        Operation::Get(step) => of_step(step).collect(),
        Operation::GetTogether(steps) => steps.iter().flat_map(of_step).collect(),
        Operation::Write(writes) => writes.steps.iter().flat_map(of_step).collect(),
        Operation::List(list) => list.selections.iter().flat_map(of_selection).collect(),
        Operation::Search(search) => of_selection(&search.selection).collect(),
        Operation::Watch(_) => Vec::new(),
    }
}

fn of_selection(selection: &crate::Selection) -> impl Iterator<Item = (EntityId, usize, &Expr)> {
    selection.partition.iter().map(|binding| (selection.entity, binding.field, &binding.value))
}
