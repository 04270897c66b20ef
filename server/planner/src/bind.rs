//! From a request to the items that it names.

use std::borrow::Cow;

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::expr::{Bindings, EACH, Expr, Predicate};
use leadkey_schema::template::fold;
use leadkey_schema::types::Type;
use leadkey_schema::{Binding, Entity, Hoisted, Step, Tenancy, check_tenant, tenant_of};
use leadkey_store::{IndexDefinition, Item, Segment, Value};

use crate::Invocation;

const MAX_COPIED_MB: usize = 64;

/// The record that holds just the bound fields.
pub fn record(entity: &Entity, bound: &[Binding], bindings: &Bindings<'_>) -> Result<Item> {
    let mut record = Item::new();
    for binding in bound {
        let field = &entity.fields[binding.field];
        let value = match binding.given(field, bindings)? {
            Some(value) => Some(value.into_owned()),
            None => match binding.required(field, bindings) {
                Err(_) if may_be_empty(entity, binding.field) => None,
                value => value?,
            },
        };
        if let Some(value) = value {
            record.insert(field.attribute.clone(), value);
        }
    }
    Ok(record)
}

/// A key that holds the field without `or_empty` still refuses it, when it is made.
fn may_be_empty(entity: &Entity, field: usize) -> bool {
    let mut slots = entity.indexes.iter().chain([&entity.key]).flat_map(|key| key.slots());
    slots.any(|slot| slot.field == Some(field) && slot.or_empty) && entity.key_value(field, &Item::new()).is_none()
}

/// The one tenant whose items a cross-tenant call asks for, by its key or its bound conditions. It is held to the same
/// rules as a token's.
pub fn named_tenant<'a>(
    call: &Invocation<'_>,
    entity: &Entity,
    key_fields: &'a Item,
    conditions: &[&'a Predicate],
) -> Result<Option<Cow<'a, str>>> {
    let (true, Tenancy::Owned(field)) = (call.method.access.cross_tenant, entity.tenancy) else { return Ok(None) };
    let compared = || conditions.iter().find_map(|it| tenant_of(it.bounds(field).equal?));
    let named = entity.owner(key_fields).or_else(compared);
    let refusal = |why| Error::bad_request(&entity.fields[field].name, format_args!("is not a tenant: {why}"));
    named.as_deref().map_or(Ok(()), check_tenant).map(|()| named).map_err(refusal)
}

/// What `$each` is for each of the step's items: a step without `for_each` has one.
pub fn elements(call: &Invocation<'_>, step: &Step) -> Result<Vec<Item>> {
    let Some(list) = &step.for_each else { return Ok(vec![Item::new()]) };
    let mut elements = match (list.get(call.request), &list.ty) {
        (Some(Value::L(elements)), _) => elements.clone(),
        (Some(set), Type::Set(_)) => leadkey_schema::types::members(set),
        _ => Vec::new(),
    };
    let most = step.most_elements();
    if elements.len() > most as usize {
        return Err(Error::bad_request(&list.name, format_args!("has more than {most} elements")));
    }
    if elements.len() > 1 && shared_bytes(call, step) * elements.len() > MAX_COPIED_MB << 20 {
        let problem = format_args!("would repeat more than {MAX_COPIED_MB} MB of the request's other values");
        return Err(Error::bad_request(&list.name, problem));
    }
    for hoisted in &step.hoisted {
        elements.iter_mut().try_for_each(|element| inherit(call, hoisted, element))?;
    }
    Ok(elements.into_iter().map(|element| Item::from_iter([(EACH, element)])).collect())
}

/// Gives an element the request's value of a field that both have, as AIP-233 and AIP-234 ask of batches.
fn inherit(call: &Invocation<'_>, hoisted: &Hoisted, element: &mut Value) -> Result<()> {
    let Hoisted { in_element, in_request, is_tested } = hoisted;
    let (Value::M(fields), [Segment::Name(name)]) = (element, &in_element.path.nested[..]) else { return Ok(()) };
    // An empty mask is no mask.
    let is_set = |value: &&Value| !matches!(value, Value::M(message) if message.is_empty());
    match (fields.get(name).filter(is_set), in_request.get(call.request).filter(is_set)) {
        (None, Some(shared)) => fields.insert(name.clone(), shared.clone()),
        (Some(own), shared) if Some(own) != shared && (shared.is_some() || *is_tested) => {
            return Err(Error::bad_request(
                &in_element.name,
                format_args!("differs from the request's `{}`", in_request.name),
            ));
        }
        _ => {}
    }
    Ok(())
}

/// Refuses a request that gives a field of the key twice, with two values.
pub fn check_repeated_key(step: &Step, entity: &Entity, key_record: &Item, bindings: &Bindings<'_>) -> Result<()> {
    for repeated in &step.repeated_key {
        let field = &entity.fields[repeated.field];
        let Some(given) = repeated.given(field, bindings)? else { continue };
        let agrees = match (&*given, key_record.get(&field.attribute)) {
            (Value::S(given), Some(Value::S(used))) if entity.key.folds(repeated.field) => fold(given) == fold(used),
            // The key itself is refused for that.
            (_, Some(used)) if used.size() == 0 => true,
            (given, used) => Some(given) == used,
        };
        if !agrees {
            let name = |binding: &Binding| {
                binding.value.source().and_then(Expr::place).map(|it| it.name.clone()).unwrap_or_default()
            };
            let used = step.key.iter().find(|binding| binding.field == repeated.field).map(name).unwrap_or_default();
            return Err(Error::bad_request(
                &name(repeated),
                format_args!("differs from `{used}`, which picks the item"),
            ));
        }
    }
    Ok(())
}

/// The memory of the request's values that each element of a step gets a copy of.
fn shared_bytes(call: &Invocation<'_>, step: &Step) -> usize {
    let mut bytes = 0;
    let mut weigh = |leaf: &Expr| {
        if let Expr::Request(place) = leaf {
            bytes += place.get(call.request).map_or(0, |value| value.size() + value.count() * size_of::<Value>());
        }
    };
    step.leaves(&mut |leaf| weigh(leaf));
    step.values.iter().for_each(|binding| binding.value.leaves(&mut |leaf| weigh(leaf)));
    step.hoisted.iter().for_each(|hoisted| weigh(&Expr::Request(hoisted.in_request.clone())));
    bytes
}

/// The same for an item that is missing, expired, deleted or another tenant's.
pub fn not_found(entity: &Entity) -> Error {
    Error::new(Reason::NotFound, format!("there is no such {}", entity.name))
        .with_metadata("entity", entity.name.as_str())
}

pub fn wrong_dimensions(field: &str, given: Option<&Value>, index: &IndexDefinition) -> Error {
    let (given, needed) =
        (given.and_then(Value::length).unwrap_or(0), index.vector.as_ref().map_or(0, |it| it.dimensions));
    Error::bad_request(field, format_args!("has {given} numbers, and must have {needed}"))
}
