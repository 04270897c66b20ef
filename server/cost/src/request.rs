//! A made-up request for a method that writes.

use std::cell::Cell;
use std::collections::HashMap;

use leadkey_schema::expr::{Edit, Expr, Place};
use leadkey_schema::types::{Field, MessageId, Role, Type};
use leadkey_schema::{Mask, Method, Operation, Schema, Step, Verb};
use leadkey_store::{Item, Segment, Text, Value};

use super::Typicals;
use super::values::{ID_BYTES, Maker, settable};

/// What a field of the request holds, where that is not just any value.
enum Fill {
    Nothing,
    Value(Value),
    /// A value that no other field or element has.
    Key,
    Elements(u32),
}

/// By the attributes that lead to the field, through any list.
type Fills = HashMap<Vec<Text>, Fill>;

/// `sets` has the fields that a write to an existing item changes; `None` is all that it can.
pub fn request(schema: &Schema, method: &Method, typicals: &Typicals, elements: u32, sets: Option<&[String]>) -> Item {
    let (mut fills, mut distinct, steps) = (Fills::new(), Vec::new(), method.operation.steps());
    for (step, typical) in steps.iter().filter_map(|step| Some((step, typicals.get(&step.entity)?))) {
        let entity = &schema[step.entity];
        let mut give = |source: &Expr, field: &Field, value: Option<&Value>| {
            let converted = source
                .source()
                .and_then(Expr::place)
                .zip(value)
                .and_then(|(place, value)| convert(field, value, place));
            fills.extend(path(step, source).map(|path| (path, converted.map_or(Fill::Nothing, Fill::Value))));
        };
        for (binding, field) in step.values.iter().map(|binding| (binding, &entity.fields[binding.field])) {
            let changes = !field.immutable && sets.is_none_or(|names| names.iter().any(|name| field.name == name));
            let record = match step.verb {
                // Each element needs a unique value of its own.
                _ if step.for_each.is_some()
                    && entity.unique.contains(&binding.field)
                    && (changes || step.verb == Verb::Create) =>
                {
                    distinct.extend(path(step, &binding.value));
                    continue;
                }
                _ if changes || step.verb == Verb::Create => Some(&typical.new),
                Verb::Put => Some(&typical.old),
                _ => None,
            };
            give(&binding.value, field, record.and_then(|record| record.get(&field.attribute)));
        }
        for clause in step.apply.iter().filter(|clause| clause.target.path.nested.is_empty()) {
            let field = &entity.fields[clause.target.field];
            if let (Edit::Set(source @ (Expr::Request(_) | Expr::Each(_))), Some(value)) =
                (&clause.edit, typical.new.get(&field.attribute))
                && source.place().is_some_and(|place| place.ty == field.ty)
            {
                give(source, field, Some(value));
            }
        }
    }
    fills.extend(distinct.into_iter().map(|path| (path, Fill::Key)));
    for step in steps {
        let entity = &schema[step.entity];
        for binding in &step.key {
            let first_shard = entity.key.shards.as_ref().map(|shards| shards.first);
            let fill = match entity.fields[binding.field].role {
                Role::Tenant => Fill::Value(super::typical::TENANT.into()),
                Role::Shard => first_shard.map_or(Fill::Key, |shard| Fill::Value(i64::from(shard).into())),
                _ => Fill::Key,
            };
            fills.extend(path(step, &binding.value).map(|path| (path, fill)));
        }
        // The stored item's etag is not known here, and a supplied one costs nothing. An absent one would be encoded.
        for binding in &step.expected {
            let fill = if entity.etag == Some(binding.field) { Fill::Value("".into()) } else { Fill::Nothing };
            fills.extend(path(step, &binding.value).map(|path| (path, fill)));
        }
        if let Mask::Given(mask) = &step.mask {
            fills.extend(path(step, mask).map(|path| (path, Fill::Nothing)));
        }
        // A value that the request can give twice is given once, so that the two cannot differ.
        fills.extend(step.repeated_key.iter().filter_map(|it| Some((path(step, &it.value)?, Fill::Nothing))));
        fills.extend(step.for_each.iter().map(|list| (attributes(list), Fill::Elements(elements))));
    }
    if let Operation::Write(writes) = &method.operation {
        fills.extend(writes.validate_only.iter().map(|flag| (attributes(flag), Fill::Nothing)));
    }
    message(Maker { messages: &schema.messages, seed: 1 }, method.request, &[], &fills, &Cell::new(0))
}

/// A stored value as a request field of perhaps another type holds it.
fn convert(field: &Field, stored: &Value, place: &Place) -> Option<Value> {
    match field.ty.load(stored).ok()?.into_owned() {
        _ if place.ty == field.ty => Some(stored.clone()),
        Value::N(number) if place.ty.scalar().is_some_and(|it| it.proto == leadkey_schema::types::Proto::String) => {
            Some(Value::S(number.to_text()))
        }
        logical => place.ty.store(logical).ok()?,
    }
}

fn attributes(place: &Place) -> Vec<Text> {
    let nested = place
        .path
        .nested
        .iter()
        .filter_map(|segment| if let Segment::Name(name) = segment { Some(name) } else { None });
    [&place.path.attribute].into_iter().chain(nested).cloned().collect()
}

fn path(step: &Step, value: &Expr) -> Option<Vec<Text>> {
    match value.source()? {
        Expr::Each(place) => {
            Some(attributes(step.for_each.as_ref()?).into_iter().chain(attributes(place).into_iter().skip(1)).collect())
        }
        request => request.place().map(attributes),
    }
}

/// `keys` counts the parts of keys, so that no two are alike.
fn message(maker: Maker<'_>, id: MessageId, outer: &[Text], fills: &Fills, keys: &Cell<usize>) -> Item {
    let fresh = || maker.seeded(keys.replace(keys.get() + 1) + 1);
    let member = |field: &Field| {
        let path = [outer, std::slice::from_ref(&field.attribute)].concat();
        let one = |ty: &Type, maker: Maker<'_>| match ty {
            Type::Message(id) if fills.keys().any(|other| other.starts_with(&path)) => {
                Some(Value::M(message(maker, *id, &path, fills, keys)))
            }
            _ => maker.value(ty, ID_BYTES),
        };
        let value = match (fills.get(&path), &field.ty) {
            (Some(Fill::Nothing), _) => None,
            (Some(Fill::Value(value)), _) => Some(value.clone()),
            (Some(Fill::Elements(count)), ty) => {
                let seeds = (0..*count as usize).map(|_| fresh());
                match ty {
                    Type::List(element) => Some(Value::L(seeds.filter_map(|maker| one(element, maker)).collect())),
                    _ => {
                        let members =
                            seeds.filter_map(|maker| Some(ty.load(&maker.value(ty, ID_BYTES)?).ok()?.into_owned()));
                        ty.store(Value::L(
                            members.flat_map(|it| if let Value::L(list) = it { list } else { Vec::new() }).collect(),
                        ))
                        .ok()?
                    }
                }
            }
            (Some(Fill::Key), ty) => one(ty, fresh()),
            (None, ty) => one(ty, maker),
        };
        Some((field.attribute.clone(), value?))
    };
    settable(&maker.messages[id].fields).filter_map(member).collect()
}
