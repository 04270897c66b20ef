//! Where each step of a write takes its key, values, mask and etag from, whether declared or inferred.

use leadkey_schema::expr::Expr;
use leadkey_schema::{Binding, Entity, Mask, Method, Operation, Schema, Step};
use leadkey_store::Value;
use serde::Serialize;

use crate::declared;

#[derive(Debug, Serialize)]
pub struct StepBindings {
    /// Such as `update Book`, with any name and `for_each`.
    pub step: String,
    /// Each is `field = source`.
    pub key: Vec<String>,
    pub values: Vec<String>,
    pub mask: Option<String>,
    pub etag: Vec<String>,
    /// Whether some calls can send the step without reading its item.
    pub may_go_blind: bool,
}

/// Empty for a method that does not write.
pub fn bindings(schema: &Schema, method: &Method) -> Vec<StepBindings> {
    let Operation::Write(writes) = &method.operation else { return Vec::new() };
    let of_step = |(step, (verb, _)): (&Step, (String, _))| {
        let entity = &schema[step.entity];
        let list = |bindings: &[Binding]| {
            let line =
                |it: &Binding| format!("{} = {}", entity.fields[it.field].name, source(&it.value, &writes.steps));
            // The policy says that the tenant is the caller's.
            Vec::from_iter(bindings.iter().filter(|it| it.value != Expr::Tenant).map(line))
        };
        let name = if step.name.is_empty() { String::new() } else { format!("{}: ", step.name) };
        let each = step.for_each.as_ref().map(|list| format!(", for each of :{}", list.name)).unwrap_or_default();
        StepBindings {
            step: format!("{name}{verb} {}{each}", entity.name),
            key: list(&step.key),
            values: [list(&step.values), list(&step.kept_times)].concat(),
            mask: mask(step, entity),
            etag: list(&step.expected),
            may_go_blind: (step.may_go_blind && !entity.is_moving()) || step.verb == leadkey_schema::Verb::Create,
        }
    };
    writes.steps.iter().zip(declared::steps(method)).map(of_step).collect()
}

fn mask(step: &Step, entity: &Entity) -> Option<String> {
    if step.values.is_empty() || step.verb == leadkey_schema::Verb::Create {
        return None;
    }
    Some(match &step.mask {
        Mask::All => "every field".into(),
        Mask::Given(mask) => match step.hoisted.iter().find(|it| Some(&it.in_element) == mask.place()) {
            Some(hoisted) => format!("{}, or else :{}", mask.as_path(), hoisted.in_request.name),
            None => mask.as_path(),
        },
        Mask::Populated { always } if always.is_empty() => "the populated fields".into(),
        Mask::Populated { always } => {
            let names = Vec::from_iter(always.iter().map(|field| entity.fields[*field].name.as_str()));
            format!("the populated fields, and {} even if false, 0 or empty", names.join(", "))
        }
    })
}

fn source(value: &Expr, steps: &[Step]) -> String {
    match value {
        _ if value.source().is_some() => value.as_path(),
        Expr::Step(step, place) => format!("@{}.{}", steps[*step].name, place.name),
        Expr::Claim(path, _) => format!("$claims.{path}"),
        Expr::Tenant => "$tenant".into(),
        Expr::Now => "$now".into(),
        Expr::Constant(Value::S(text)) => format!("{text:?}"),
        Expr::Constant(Value::N(number)) => number.to_string(),
        _ => "what `where` computes".into(),
    }
}
