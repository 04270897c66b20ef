//! Writes, transactions and batches, and the order of their refusals: `docs/writes.md`.

use std::collections::BTreeMap;

use super::expression::Scope;
use super::values::Editor;
use super::{
    Context, ETAG_PREFIX, Expected, Item, ItemKey, NO_VERSION, OLDEST_EXPIRY, OMIT_SUFFIX, Unspecified, forms,
};
use crate::schema::expression::{Condition, Operand, Place, Test};
use crate::schema::{AllowMissing, Form, Operation, Step};
use crate::site::TENANT_NAMES;
use crate::value::{Map, NOW, Name, Value};

/// Where several refusals apply, the lowest is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Request,
    Missing,
    Stale,
    /// By the position of the write in the call.
    Step(usize, Stage),
    Unique,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// The key holds an item that is not the caller's, and so cannot be tested.
    Taken,
    Condition,
    Values,
    Exists,
}

/// What one step does for one element.
#[derive(Default)]
struct Effect {
    refusals: Vec<(Rank, Name)>,
    /// Refusals that the manual allows but does not demand.
    allowed: Vec<Name>,
    /// The manual leaves open whether its refusal is its own, or that of the whole batch.
    may_fail_batch: bool,
    /// For the response and for later steps.
    item: Option<Map>,
    /// The item that a write is addressed to, even if it changes nothing.
    target: Option<ItemKey>,
    change: Option<(ItemKey, Option<Item>)>,
}

impl Context<'_> {
    pub(super) fn write(self) -> Result<Expected, Unspecified> {
        if self.lacks_scope_for_apply() {
            return Ok(Expected::refusal("NOT_ALLOWED"));
        }
        let (nothing, mut earlier) = (Map::new(), BTreeMap::new());
        let mut effects = Vec::new();
        for (index, step) in self.method.steps.iter().enumerate() {
            let elements = self.elements(step.for_each);
            if elements.is_empty() {
                return Err(Unspecified);
            }
            for element in elements {
                let scope = Scope { context: self, step, element, item: &nothing, earlier: &earlier };
                let effect = run(scope, effects.len())?;
                earlier.extend(step.name.map(|name| (name, effect.item.clone().unwrap_or_default())));
                effects.push((index, effect));
            }
        }
        let keys = Vec::from_iter(effects.iter().flat_map(|(_, effect)| &effect.target));
        if keys.iter().enumerate().any(|(index, key)| keys[..index].contains(key)) {
            let is_only_fault = effects.iter().all(|(_, it)| it.refusals.is_empty() && it.allowed.is_empty());
            let is_specified = self.method.form == Form::Transact && is_only_fault;
            return if is_specified { Ok(Expected::refusal("BAD_REQUEST")) } else { Err(Unspecified) };
        }
        self.claim_unique_values(&mut effects)?;
        if self.method.form == Form::Batch { self.each_alone(effects) } else { Ok(self.all_or_nothing(effects)) }
    }

    /// Only a value from the request needs the scope of its target.
    fn lacks_scope_for_apply(&self) -> bool {
        let mut actions = self.method.steps.iter().flat_map(|step| step.apply.iter().map(move |action| (step, action)));
        actions.any(|(step, action)| {
            let target = self.schema.entity(step.entity).field(action.target.field());
            let mut operands = action.value.iter().flat_map(Operand::parts);
            target.is_some_and(|field| !self.call.caller.may_write(field))
                && operands.any(|operand| matches!(operand, Operand::Request(_)))
        })
    }

    fn claim_unique_values(&self, effects: &mut [(usize, Effect)]) -> Result<(), Unspecified> {
        let changes = Vec::from_iter(effects.iter().flat_map(|(_, effect)| effect.change.clone()));
        for (_, effect) in effects {
            let Some((key, Some(item))) = &effect.change else { continue };
            let Some(email) = item.fields.get("email") else { continue };
            let holds = |other: &ItemKey, item: &Item| {
                other != key && other.0 == key.0 && item.is_live() && item.fields.get("email") == Some(email)
            };
            let holder = self.model.items.iter().find(|(other, item)| holds(other, item)).map(|(other, _)| other);
            let has_rival = changes.iter().any(|(other, item)| item.as_ref().is_some_and(|item| holds(other, item)));
            let holder_changes = changes.iter().any(|(other, _)| Some(other) == holder);
            if holder.is_none() && !has_rival {
                // The manual does not say whether two items that have expired on arrival can share a value.
                let shares = |(other, item): &(ItemKey, Option<Item>)| {
                    other != key && item.as_ref().is_some_and(|item| item.fields.get("email") == Some(email))
                };
                if !item.is_live() && changes.iter().any(shares) {
                    return Err(Unspecified);
                }
                continue;
            }
            // The order of a batch is open, and so is whether a value can change hands inside one transaction.
            let is_race = self.method.form == Form::Batch && (has_rival || holder_changes);
            if is_race || (holder_changes && !has_rival) || !item.is_live() {
                return Err(Unspecified);
            }
            effect.refusals.push((Rank::Unique, "NOT_UNIQUE"));
        }
        Ok(())
    }

    fn all_or_nothing(&self, effects: Vec<(usize, Effect)>) -> Expected {
        let mut refusals = first(&Vec::from_iter(effects.iter().flat_map(|(_, effect)| effect.refusals.clone())));
        let is_refused = !refusals.is_empty();
        refusals.extend(effects.iter().flat_map(|(_, effect)| &effect.allowed));
        refusals.dedup();
        if is_refused {
            return Expected { refusals, ..Expected::default() };
        }
        let (mut items, mut changes) = (vec![Vec::new(); self.method.steps.len()], Vec::new());
        for (step, effect) in effects {
            items[step].extend(effect.item.map(|item| self.show(self.method.steps[step].entity, &item)));
            changes.extend(effect.change);
        }
        Expected { refusals, response: Some(Value::Map(self.respond(&items))), changes }
    }

    fn each_alone(&self, effects: Vec<(usize, Effect)>) -> Result<Expected, Unspecified> {
        let (mut items, mut statuses) = (vec![Vec::new(); self.method.steps.len()], Vec::new());
        let mut expected = Expected::default();
        for (step, effect) in effects {
            let reasons = first(&effect.refusals);
            if !effect.allowed.is_empty() || reasons.len() > 1 {
                return Err(Unspecified);
            }
            if effect.may_fail_batch {
                expected.refusals.push("BAD_REQUEST");
            }
            statuses.push(Value::text(reasons.first().unwrap_or(&"OK")));
            match effect.item {
                Some(item) if reasons.is_empty() => {
                    items[step].push(self.show(self.method.steps[step].entity, &item));
                    expected.changes.extend(effect.change);
                }
                _ => items[step].push(Value::Map(Map::new())),
            }
        }
        let mut response = self.respond(&items);
        response.insert("statuses", Value::List(statuses));
        Ok(Expected { response: Some(Value::Map(response)), ..expected })
    }
}

/// The reasons of the lowest rank.
fn first(refusals: &[(Rank, Name)]) -> Vec<Name> {
    let lowest = refusals.iter().map(|(rank, _)| *rank).min();
    let mut reasons = Vec::from_iter(refusals.iter().filter(|it| Some(it.0) == lowest).map(|(_, reason)| *reason));
    reasons.sort();
    reasons.dedup();
    reasons
}

fn run(scope: Scope, position: usize) -> Result<Effect, Unspecified> {
    let (step, mut effect) = (scope.step, Effect::default());
    let unfilled = step.condition.as_ref().filter(|condition| scope.lacks_argument(condition));
    if unfilled.is_some_and(tests_the_request_alone) {
        // Such a test can settle the condition without the comparison that lacks its value.
        return Err(Unspecified);
    }
    effect.may_fail_batch = scope.has_conflict() || unfilled.is_some();
    let (Some(given), false) = (scope.key(), effect.may_fail_batch) else {
        effect.refusals.push((Rank::Request, "BAD_REQUEST"));
        return Ok(effect);
    };
    let Context { model, schema, .. } = scope.context;
    let key = model.locate(schema, given.clone());
    let live = model.live(&key);
    effect.target = step.operation.writes().then(|| key.clone());
    if live.is_none() && allows_missing(scope) {
        return Ok(effect);
    }
    // A create judges its condition and values as if the item were new, and only then finds that it exists.
    let before = live.filter(|_| step.operation != Operation::Create);
    let scope = Scope { item: before.map_or(scope.item, |item| &item.fields), ..scope };
    let holds = step.condition.as_ref().map_or(Ok(true), |condition| scope.holds(condition))?;
    let etags = Vec::from_iter(step.etags.iter().flat_map(|path| scope.given(path)));

    let is_taken = step.operation.can_create() && model.is_taken(schema, &given)?;
    if is_taken && step.operation != Operation::Create {
        effect.refusals.push((Rank::Step(position, Stage::Taken), "ALREADY_EXISTS"));
    }
    let is_missing = before.is_none()
        && !is_taken
        && match step.operation {
            Operation::Check if holds => !step.condition.as_ref().is_some_and(|it| asks_for_absence(step, it, false)),
            Operation::Check => step.error.is_none(),
            operation => !operation.can_create() || !etags.is_empty(),
        };
    if is_missing {
        effect.refusals.push((Rank::Missing, "NOT_FOUND"));
    }
    if before.is_some() && !etags.iter().all(|etag| is_current(etag, scope.item)) {
        effect.refusals.push((Rank::Stale, "STALE_ETAG"));
    }
    if !holds {
        effect.refusals.push((Rank::Step(position, Stage::Condition), step.error.unwrap_or("CONDITION_FAILED")));
    }
    if !step.operation.writes() {
        effect.item = before.map(|item| item.fields.clone());
        return Ok(effect);
    }
    if step.operation == Operation::Create && (is_taken || live.is_some()) {
        effect.refusals.push((Rank::Step(position, Stage::Exists), "ALREADY_EXISTS"));
    }

    let mut editor = Editor::new(scope, before, &given);
    if !editor.take_values(etags.iter().any(|etag| etag.as_text().ends_with(OMIT_SUFFIX)))? {
        effect.refusals.push((Rank::Request, "BAD_REQUEST"));
    }
    editor.apply()?;
    effect.refusals.extend(editor.refusals.iter().map(|reason| (Rank::Step(position, Stage::Values), *reason)));
    effect.allowed = editor.allowed;

    let mut after = editor.item;
    if step.operation == Operation::Delete && !schema.entity(step.entity).has("delete_time") {
        effect.item = Some(scope.item.clone());
        effect.change = Some((key, None));
    } else {
        fill(scope, &key, before.is_none(), position, &mut after.fields);
        for (name, path) in step.kept_times(schema) {
            if let Some(time) = scope.given(&path) {
                after.fields.insert(name, time.clone());
                editor.touches.push((Place::Field(name), forms::Touch::Assigned));
            }
        }
        after.forms = forms::after_write(schema, step.entity, before, &after.fields, &editor.touches)?;
        if forms::overfills_a_set(&after.forms, &after.fields) {
            effect.refusals.push((Rank::Step(position, Stage::Values), "BAD_REQUEST"));
        }
        effect.item = Some(after.fields.clone());
        effect.change = Some((key, Some(after)));
    }
    Ok(effect)
}

fn allows_missing(scope: Scope) -> bool {
    match &scope.step.allow_missing {
        AllowMissing::Never => false,
        AllowMissing::Always => true,
        AllowMissing::Given(path) => scope.given(path).is_some(),
    }
}

fn tests_the_request_alone(condition: &Condition) -> bool {
    match condition {
        Condition::Test(..) => !condition.operands().iter().any(|operand| matches!(operand, Operand::Stored(_))),
        Condition::Not(inner) => tests_the_request_alone(inner),
        Condition::And(both) | Condition::Or(both) => both.iter().any(tests_the_request_alone),
    }
}

fn is_current(expected: &Value, item: &Map) -> bool {
    match expected {
        Value::Text(etag) => etag.trim_end_matches(OMIT_SUFFIX) == item.get("etag").map_or("none", Value::as_text),
        Value::Int(NO_VERSION) => !item.contains_key("version"),
        version => version.as_int() == item.get("version").map_or(0, Value::as_int),
    }
}

/// Whether a key field's existence is tested in the negative.
fn asks_for_absence(step: &Step, condition: &Condition, negated: bool) -> bool {
    match condition {
        Condition::Not(inner) => asks_for_absence(step, inner, !negated),
        Condition::And(both) | Condition::Or(both) => both.iter().any(|it| asks_for_absence(step, it, negated)),
        Condition::Test(test, operands) => {
            let is_key =
                matches!(operands[0], Operand::Stored(Place::Field(name)) if step.entity.keys().contains(&name));
            is_key && *test == if negated { Test::Exists } else { Test::NotExists }
        }
    }
}

/// Sets the fields that have a role.
fn fill(scope: Scope, key: &ItemKey, is_new: bool, position: usize, fields: &mut Map) {
    let Context { model, schema, call, .. } = scope.context;
    // A version goes on over an expired or soft-deleted item.
    let version = model.items.get(key).and_then(|item| item.fields.get("version")).map_or(0, Value::as_int);
    let mut filled = vec![
        ("etag", Value::Text(format!("{ETAG_PREFIX}{}.{position}", call.id))),
        ("version", Value::Int(version + 1)),
        ("update_time", Value::Time(*NOW)),
        ("tenant", Value::text(TENANT_NAMES[key.0])),
    ];
    if is_new {
        filled.extend([("create_time", Value::Time(*NOW)), ("generated_id", Value::text(schema.id_format))]);
    }
    if scope.step.operation == Operation::Delete {
        filled.push(("delete_time", Value::Time(*NOW)));
    }
    // DynamoDB would ignore so old an expiry, so the present is stored for it.
    let is_too_old = |time: &Value| *time < Value::Time(*NOW - OLDEST_EXPIRY);
    if fields.get("expire_time").is_some_and(|time| is_too_old(time) && scope.item.get("expire_time") != Some(time)) {
        filled.push(("expire_time", Value::Time(*NOW)));
    }
    fields.extend(filled.into_iter().filter(|(name, _)| schema.entity(scope.step.entity).has(name)));
}
