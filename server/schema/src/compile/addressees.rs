//! Which steps a request's values and etag are meant for, where it is about one item and the method touches others.

use super::expressions::Scope;
use super::inputs::Inputs;
use super::methods::Planner;
use crate::expr::Expr;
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

impl Planner<'_> {
    pub fn withheld_from(&self, step: &Step, steps: &[Step]) -> Withheld {
        let (whole, is_meant) = self.addressing(step);
        let is_rival = |other: &&Step| {
            other.for_each == step.for_each
                && match other.entity == step.entity {
                    true => !is_meant && self.addressing(other) == (whole.clone(), true),
                    false => whole.is_none() && step.for_each.is_none() && self.is_the_request(other),
                }
        };
        let rivals = || steps.iter().filter(is_rival);
        Withheld {
            values: rivals().any(|rival| matches!(rival.verb, Verb::Create | Verb::Put | Verb::Update { .. })),
            entitys_etag: rivals().next().is_some(),
            requests_etag: rivals().any(|rival| takes_etag(rival) || self.is_the_request(rival)),
        }
    }

    /// The request's value of the step's entity, and whether the step is named for it or has the key that it gives.
    fn addressing(&self, step: &Step) -> (Option<Expr>, bool) {
        let entity = &self.compiler.schema[step.entity];
        let scope = Scope { item: Some(&entity.fields), for_each: step.for_each.as_ref(), ..self.scope() };
        let Ok(inputs) = Inputs::new(scope, entity, &step.name) else { return (None, true) };
        let is_given = |key: &Binding| {
            key.value == Expr::Tenant || inputs.find(key.field).is_some_and(|given| key.value.source() == Some(&given))
        };
        let is_named = inputs.whole().and_then(Expr::place).is_some_and(|place| place.name == step.name);
        (inputs.whole().cloned(), is_named || step.key.iter().all(is_given))
    }

    fn is_the_request(&self, step: &Step) -> bool {
        self.compiler.schema[step.entity].descriptor == self.descriptor.input()
    }
}

pub(super) fn takes_etag(step: &Step) -> bool {
    !matches!(step.verb, Verb::Create | Verb::Get)
}
