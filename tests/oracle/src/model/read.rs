//! Gets and queries: `docs/reads.md`, and the indexes of `docs/keys.md`.

use std::collections::BTreeMap;

use super::expression::Scope;
use super::{Context, Expected, ItemKey, Unspecified};
use crate::schema::expression::{Condition, Operand};
use crate::schema::{Index, Operation};
use crate::value::{Map, Value};

impl Context<'_> {
    /// The response of a paged query has all its pages.
    pub(super) fn read(self) -> Result<Expected, Unspecified> {
        let (nothing, earlier) = (Map::new(), BTreeMap::new());
        let (mut items, mut keys) = (Vec::new(), Vec::new());
        for step in &self.method.steps {
            let mut found = Vec::new();
            for element in self.elements(step.for_each) {
                let scope = Scope { context: self, step, element, item: &nothing, earlier: &earlier };
                let Some(key) = scope.key().filter(|_| !scope.has_conflict()) else {
                    return Ok(Expected::refusal("BAD_REQUEST"));
                };
                let key = self.model.locate(self.schema, key);
                let candidates = match step.operation {
                    Operation::Query => partition(scope, &key),
                    _ => Vec::from_iter(self.model.live(&key).map(|item| &item.fields)),
                };
                for item in candidates {
                    let scope = Scope { item, ..scope };
                    if is_in_range(scope)? && passes(scope, step.condition.as_ref())? {
                        found.push(self.show(step.entity, item));
                    }
                }
                if keys.contains(&key) {
                    return Err(Unspecified);
                }
                keys.push(key);
            }
            if step.query.descending {
                found.reverse();
            }
            if !self.method.request.has("page_token") {
                found.truncate(step.query.limit.unwrap_or(usize::MAX));
            }
            items.push(found);
        }
        if self.method.outputs[0].field.is_none() && items[self.method.outputs[0].steps[0]].is_empty() {
            return Ok(Expected::refusal("NOT_FOUND"));
        }
        // Such a method should not load. If it does, a get that is not returned can only mean that its item is required.
        if items.len() > self.method.outputs.len() && items.iter().any(Vec::is_empty) {
            return Ok(Expected::refusal("NOT_FOUND"));
        }
        Ok(Expected { response: Some(Value::Map(self.respond(&items))), ..Expected::default() })
    }
}

/// The live items of a query's partition, in key order.
fn partition<'a>(scope: Scope<'a>, (tenant, entity, values): &ItemKey) -> Vec<&'a Map> {
    let all = scope.context.model.items.iter();
    let live = all.filter(|(key, item)| key.0 == *tenant && key.1 == *entity && item.is_live());
    let mut items = Vec::from_iter(live.map(|(_, item)| &item.fields));
    items.retain(|item| item.get(scope.step.keys[0].field) == values.first());
    if scope.step.query.index.is_some() {
        // The indexes have the id as it is spelled, even where the table has it in lower case.
        items.sort_by_key(|item| (item.get("shelf_id"), item.get("id")));
    }
    if scope.step.query.index == Some(Index::ByOwner) {
        items.retain(|item| !scope.context.schema.sparse || item.contains_key("admin"));
        items.sort_by_key(|item| item.get("seq").map_or(0, Value::as_int));
    }
    items
}

/// A range on a key with `|lower` ignores case.
fn is_in_range(scope: Scope) -> Result<bool, Unspecified> {
    let query = &scope.step.query;
    let (Some(Condition::Test(test, operands)), None, true) =
        (&query.range, query.index, scope.context.schema.lower_ids)
    else {
        return passes(scope, query.range.as_ref());
    };
    let lowered = operands.iter().map(|operand| match scope.value(operand) {
        Some(text) => Operand::Literal(Value::Text(text.as_text().to_lowercase())),
        None => operand.clone(),
    });
    passes(scope, Some(&Condition::Test(*test, lowered.collect())))
}

/// A comparison with an unset request field is dropped. The generator puts those only under a top `AND`.
fn passes(scope: Scope, filter: Option<&Condition>) -> Result<bool, Unspecified> {
    match filter {
        None => Ok(true),
        Some(filter) if !scope.lacks_argument(filter) => scope.holds(filter),
        Some(Condition::Test(..)) => Ok(true),
        Some(Condition::And(both)) => Ok(passes(scope, Some(&both[0]))? && passes(scope, Some(&both[1]))?),
        Some(_) => Err(Unspecified),
    }
}
