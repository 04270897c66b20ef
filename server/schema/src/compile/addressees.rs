//! Which steps a request's values and etag are meant for, where it is about one item and the method touches others.

use std::collections::BTreeSet;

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
struct Addressing {
    /// The request's value of the step's entity.
    whole: Option<Expr>,
    /// The step has that value's name.
    is_named: bool,
    /// The key fields that it does not take from the request by their names.
    elsewhere: BTreeSet<usize>,
}

impl Addressing {
    fn outranks(&self, other: &Self) -> bool {
        let is_closer = self.elsewhere.is_subset(&other.elsewhere) && self.elsewhere != other.elsewhere;
        let is_named_for_another_item = self.is_named && !other.elsewhere.is_subset(&self.elsewhere);
        self.whole == other.whole && !other.is_named && (is_closer || is_named_for_another_item)
    }
}

impl Planner<'_> {
    pub fn withheld_from(&self, step: &Step, steps: &[Step]) -> Withheld {
        let own = self.addressing(step);
        let is_rival = |other: &&Step| {
            other.for_each == step.for_each
                && other.verb != Verb::Get
                && match other.entity == step.entity {
                    true => self.addressing(other).outranks(&own),
                    false => own.whole.is_none() && step.for_each.is_none() && self.is_the_request(other),
                }
        };
        let rivals = || steps.iter().filter(is_rival);
        let values = rivals().any(|rival| matches!(rival.verb, Verb::Create | Verb::Put | Verb::Update { .. }));
        let takes_values = step.verb == Verb::Put || (matches!(step.verb, Verb::Update { .. }) && !values);
        Withheld {
            values,
            entitys_etag: rivals().next().is_some() && (!takes_values || rivals().any(takes_etag)),
            requests_etag: rivals().any(|rival| takes_etag(rival) || self.is_the_request(rival)),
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

    fn addressing(&self, step: &Step) -> Addressing {
        let entity = &self.compiler.schema[step.entity];
        let scope = Scope { item: Some(&entity.fields), for_each: step.for_each.as_ref(), ..self.scope() };
        let Ok(inputs) = Inputs::new(scope, entity, &step.name) else { return Addressing::default() };
        let is_given = |key: &&Binding| inputs.find(key.field).is_some_and(|given| key.value.source() == Some(&given));
        Addressing {
            whole: inputs.whole().cloned(),
            is_named: inputs.whole().and_then(Expr::place).is_some_and(|place| place.name == step.name),
            elsewhere: step.key.iter().filter(|key| !is_given(key)).map(|key| key.field).collect(),
        }
    }

    fn is_the_request(&self, step: &Step) -> bool {
        self.compiler.schema[step.entity].descriptor == self.descriptor.input()
    }
}

pub(super) fn takes_etag(step: &Step) -> bool {
    !matches!(step.verb, Verb::Create | Verb::Get)
}
