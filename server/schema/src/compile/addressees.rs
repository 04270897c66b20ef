//! Which steps a request's values and etag are meant for, where it is about one item and the method touches others.

use std::collections::{BTreeMap, BTreeSet};

use super::expressions::Scope;
use super::inputs::Inputs;
use super::methods::Planner;
use crate::expr::Expr;
use crate::problem::{Checked, Issue};
use crate::types::Role;
use crate::{Binding, Step, Verb};

/// What a step must leave to another.
#[derive(Clone, Copy)]
pub(super) struct Withheld {
    pub values: bool,
    /// The etag or version inside the request's entity.
    pub entitys_etag: bool,
    /// The request's own field of that name.
    pub requests_etag: bool,
}

#[derive(Default)]
struct Addressing<'a> {
    /// The request's value of the step's entity.
    whole: Option<Expr>,
    /// The step has that value's name.
    is_named: bool,
    key: BTreeMap<usize, &'a Expr>,
    /// The key fields that it does not take from the request by their names.
    elsewhere: BTreeSet<usize>,
}

impl Planner<'_> {
    /// `None` for a get, which mostly takes nothing.
    pub fn withheld_from(&self, step: &Step, steps: &[Step]) -> Option<Withheld> {
        let rivals = || steps.iter().filter(|other| self.outranks(other, step, steps));
        if step.verb == Verb::Get {
            // It guards the item that the request is about, where the writes are to others.
            let guards = steps.iter().any(|other| other.verb.writes() && self.outranks(step, other, steps));
            return guards.then(|| Withheld {
                values: true,
                entitys_etag: false,
                requests_etag: !self.is_the_request(step),
            });
        }
        let takes_etag = |step: &Step| !matches!(step.verb, Verb::Create | Verb::Get);
        let stores = |step: &Step| matches!(step.verb, Verb::Create | Verb::Put | Verb::Update { .. });
        Some(Withheld {
            values: rivals().any(|rival| stores(rival) || !step.apply.is_empty()),
            entitys_etag: rivals().next().is_some(),
            requests_etag: rivals().any(|rival| takes_etag(rival) || self.is_the_request(rival)),
        })
    }

    /// Whether the request is about the first step's item, and the second is on another.
    fn outranks(&self, first: &Step, second: &Step, steps: &[Step]) -> bool {
        let [one, other] = [first, second].map(|step| self.addressing(step, steps));
        let is_closer = one.elsewhere.is_subset(&other.elsewhere) && one.elsewhere != other.elsewhere;
        first.for_each == second.for_each
            && match first.entity == second.entity {
                true => {
                    one.whole == other.whole && one.key != other.key && !other.is_named && (one.is_named || is_closer)
                }
                false => other.whole.is_none() && second.for_each.is_none() && self.is_the_request(first),
            }
    }

    /// An update that has an `apply` may well not be meant to store a field that it shares a name with.
    pub fn check_values_have_one_home(&self, step: &Step, steps: &[Step]) -> Checked<()> {
        let schema = &self.compiler.schema;
        let entity = &schema[step.entity];
        let has_apply = step.apply.iter().any(|clause| entity.fields[clause.target.field].role == Role::None);
        let makers = || steps.iter().filter(|other| matches!(other.verb, Verb::Create | Verb::Put));
        for value in step.values.iter().filter(|_| has_apply && matches!(step.verb, Verb::Update { .. })) {
            let shares = |other: &&Step| other.values.iter().any(|its| its.value.source() == value.value.source());
            if let Some(other) = makers().find(shares) {
                let (name, made, updated) =
                    (&entity.fields[value.field].name, &schema[other.entity].name, &entity.name);
                let issue = Issue::new(
                    format!("the request's `{name}` would be stored in the `{made}` and in the `{updated}`"),
                    format!("write `SET {name} = :{name}` in the `apply` of each step that is to store it"),
                );
                return Err(issue.near("update"));
            }
        }
        Ok(())
    }

    fn addressing<'a>(&self, step: &'a Step, steps: &'a [Step]) -> Addressing<'a> {
        let entity = &self.compiler.schema[step.entity];
        let scope = Scope { item: Some(&entity.fields), for_each: step.for_each.as_ref(), ..self.scope() };
        let Ok(inputs) = Inputs::new(scope, entity, &step.name) else { return Addressing::default() };
        let key = BTreeMap::from_iter(step.key.iter().map(|binding| (binding.field, origin(binding, step, steps))));
        let is_given = |field: &usize| inputs.find(*field).is_some_and(|given| key[field].source() == Some(&given));
        Addressing {
            whole: inputs.whole().cloned(),
            is_named: inputs.whole().and_then(Expr::place).is_some_and(|place| place.name == step.name),
            elsewhere: key.keys().copied().filter(|field| !is_given(field)).collect(),
            key,
        }
    }

    fn is_the_request(&self, step: &Step) -> bool {
        self.compiler.schema[step.entity].descriptor == self.descriptor.input()
    }
}

/// Looks through `id = @earlier.id` to where that step had its `id` from.
fn origin<'a>(binding: &'a Binding, step: &Step, steps: &'a [Step]) -> &'a Expr {
    let earlier = match binding.value.source() {
        Some(Expr::Step(from, place)) if place.field == binding.field => steps.get(*from),
        _ => None,
    };
    let earlier = earlier.filter(|earlier| earlier.entity == step.entity);
    let its = earlier.and_then(|earlier| earlier.key.iter().find(|its| its.field == binding.field));
    its.map_or(&binding.value, |its| origin(its, step, steps))
}
