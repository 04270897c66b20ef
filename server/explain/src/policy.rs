//! The rules that one caller's call of one method is held to, in words.

use std::collections::BTreeSet;

use leadkey_auth::Caller;
use leadkey_budget::Allowances;
use leadkey_schema::types::Type;
use leadkey_schema::{Entity, Method, Operation, Schema, Tenancy};
use serde::Serialize;
use serde_json::{Value, json};

use crate::declared;

#[derive(Debug, Serialize)]
pub struct Rule {
    pub name: &'static str,
    pub text: String,
}

pub fn rules(schema: &Schema, method: &Method, caller: &Caller, allowances: &Allowances) -> Vec<Rule> {
    let entities = BTreeSet::from_iter(method.operation.entities().into_iter().map(|id| id.0));
    let entities = || entities.iter().map(|at| &schema.entities[*at]);
    let scope =
        |scope: &str| format!("`{scope}`{}", if caller.has_scope(scope) { "" } else { ", which the caller lacks" });
    let mut rules = Vec::new();
    let mut add = |name, texts: Vec<String>| rules.extend(texts.into_iter().map(|text| Rule { name, text }));
    add("tenant", entities().map(|entity| tenancy(method, entity)).collect());
    add("scope", method.access.scopes.iter().map(|name| scope(name)).collect());
    add("require", declared::requirements(method).iter().map(|text| format!("`{text}`")).collect());
    add("hidden", hidden_fields(schema, method, caller));
    let omitted = method.response.omitted.iter().map(|(entity, at)| &schema[*entity].fields[*at].name);
    add("omit", BTreeSet::from_iter(omitted).iter().map(|name| format!("`{name}` is left out")).collect());
    add("large", entities().flat_map(large_fields).collect());
    add("absent", entities().flat_map(absence).collect());
    let steps = declared::steps(method);
    add("filter", steps.iter().filter_map(|(_, step)| filter(method, step)).collect());
    add("condition", steps.iter().filter_map(|(_, step)| condition(step)).collect());
    match &method.operation {
        Operation::Write(writes) if writes.requires_idempotency_key => {
            add("repeats", vec!["needs an `idempotency-key`, whose receipt is written with the change".into()]);
        }
        Operation::Write(_) | Operation::Watch(_) => {}
        _ => add("cache", vec![caching(method)]),
    }
    add("budget", budgets(allowances));
    rules
}

fn tenancy(method: &Method, entity: &Entity) -> String {
    let how = match entity.tenancy {
        Tenancy::Shared => "is shared by all tenants".into(),
        _ if method.access.cross_tenant => "is reached across tenants, and the call is audited".into(),
        Tenancy::Owned(field) if entity.key.forms().all(|key| key.partition_holds(field)) => {
            "has the caller's tenant in its partition key".into()
        }
        Tenancy::Owned(field) => format!("must have the caller's tenant in `{}`", entity.fields[field].name),
    };
    format!("{} {how}", entity.name)
}

fn hidden_fields(schema: &Schema, method: &Method, caller: &Caller) -> Vec<String> {
    let returned = method.response.outputs.iter().map(|output| Type::Message(schema[output.entity].message));
    let hidden = returned.flat_map(|ty| schema.messages.fields_inside(&ty)).filter_map(|field| {
        let lacking = field.read_scopes.names(&schema.field_scopes).find(|scope| !caller.has_scope(scope))?;
        Some(format!("`{}` is left out, as the caller lacks `{lacking}`", field.name))
    });
    BTreeSet::from_iter(hidden).into_iter().collect()
}

fn large_fields(entity: &Entity) -> impl Iterator<Item = String> {
    entity.large_fields().map(|(_, field, large)| {
        let compressed = if large.compress { ", compressed" } else { "" };
        let offloaded = large.offload_above.map(|bytes| format!(", as an object above {bytes}")).unwrap_or_default();
        format!("`{}` of {} holds up to {} bytes{compressed}{offloaded}", field.name, entity.name, large.max_bytes)
    })
}

fn absence(entity: &Entity) -> impl Iterator<Item = String> {
    let rule = move |(field, state): (Option<usize>, &str)| {
        Some(format!("{} counts as absent once `{}` {state}", entity.name, entity.fields[field?].name))
    };
    [(entity.expire_time, "has passed"), (entity.delete_time, "is set")].into_iter().filter_map(rule)
}

fn filter(method: &Method, step: &Value) -> Option<String> {
    let place = match method.operation {
        Operation::Search(_) => "applied by the index before the closest are chosen",
        _ => "checked by Leadkey on each item that the backend returns",
    };
    Some(format!("`{}`, {place}", step["filter"].as_str()?))
}

fn condition(step: &Value) -> Option<String> {
    let (entity, error) = (step["entity"].as_str()?, step["error"].as_str().unwrap_or("CONDITION_FAILED"));
    Some(format!("`{}` on {entity}, else {error}", step["condition"].as_str()?))
}

fn caching(method: &Method) -> String {
    match method.cache {
        None => "never cached".into(),
        Some(cache) if cache.stale_if_error.is_zero() => format!("an answer serves for {:?}", cache.max_age),
        Some(cache) => format!(
            "an answer serves for {:?}, and {:?} longer while the backend fails",
            cache.max_age, cache.stale_if_error
        ),
    }
}

fn budgets(allowances: &Allowances) -> Vec<String> {
    let call = json!({"max_read_units": allowances.max_read_units, "max_write_units": allowances.max_write_units});
    let named = allowances.budgets.iter().map(|(name, limits)| (name.as_str(), json!(limits)));
    let lines = [("call", call)].into_iter().chain(named).map(|(name, limits)| (name, settings("", &limits)));
    lines.filter(|(_, set)| !set.is_empty()).map(|(name, set)| format!("{name}: {}", set.join(", "))).collect()
}

/// The limits that are in force, as the configuration would write them.
fn settings(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Object(inner) => {
            let within = |key: &str| if name.is_empty() { key.into() } else { format!("{name}.{key}") };
            inner.iter().flat_map(|(key, value)| settings(&within(key), value)).collect()
        }
        Value::Number(amount) => vec![format!("`{name} = {}`", amount.as_f64().unwrap_or_default())],
        Value::Bool(true) => vec![format!("`{name} = true`")],
        _ => Vec::new(),
    }
}
