//! Which steps a request's values and etag are meant for, where it is about one item and the method touches others.

use std::collections::{BTreeMap, BTreeSet};

use super::expressions::Scope;
use super::inputs::Inputs;
use super::methods::Planner;
use crate::expr::{Clause, Expr};
use crate::problem::{Checked, Issue};
use crate::types::Role;
use crate::{Binding, Step, Verb};

/// What a step must leave to another.
#[derive(Clone, Copy, Default)]
pub(super) struct Withheld {
    pub requests_values: bool,
    /// Those of the element of its `for_each`.
    pub elements_values: bool,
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

impl Withheld {
    pub fn has(self, source: &Expr) -> bool {
        if matches!(source, Expr::Each(_)) { self.elements_values } else { self.requests_values }
    }
}

impl Planner<'_> {
    /// `None` for a get, which mostly takes nothing.
    pub fn withheld_from(&self, step: &Step, steps: &[Step]) -> Option<Withheld> {
        let beside = || steps.iter().filter(|other| other.for_each == step.for_each);
        if step.verb == Verb::Get {
            // It guards the item that the request is about, where the writes are to others.
            let guards = beside().any(|other| other.verb.writes() && self.outranks(step, other, steps));
            return guards.then(|| Withheld { requests_etag: !self.is_the_request(step), ..Withheld::default() });
        }
        let rivals = || beside().filter(|other| self.outranks(other, step, steps));
        let takes_etag = |step: &Step| !matches!(step.verb, Verb::Create | Verb::Get);
        let elements_values = rivals().any(|rival| rival.verb.stores() || !step.apply.is_empty());
        let is_outranked = steps.iter().any(|other| self.outranks(other, step, steps));
        Some(Withheld {
            requests_values: elements_values || (is_outranked && !step.apply.is_empty()),
            elements_values,
            entitys_etag: rivals().any(|rival| rival.verb != Verb::Create),
            requests_etag: rivals().any(|rival| takes_etag(rival) || self.is_the_request(rival)),
        })
    }

    /// Whether the request is about the first step's item, and the second is on another.
    fn outranks(&self, first: &Step, second: &Step, steps: &[Step]) -> bool {
        let [one, other] = [first, second].map(|step| self.addressing(step, steps));
        if first.entity != second.entity {
            return other.whole.is_none() && first.for_each.is_none() && self.is_the_request(first);
        }
        let is_closer = one.elsewhere.is_subset(&other.elsewhere) && one.elsewhere != other.elsewhere;
        (first.for_each.is_none() || first.for_each == second.for_each)
            && one.whole == other.whole
            && one.key != other.key
            && !other.is_named
            && (one.is_named || is_closer)
    }

    /// An update that has an `apply` may or may not be meant to store the request's values. Where the other steps
    /// leave that open, either guess could lose data.
    pub fn check_values_have_one_home(&self, step: &Step, steps: &[Step]) -> Checked<()> {
        let (schema, own) = (&self.compiler.schema, self.addressing(step, steps));
        let entity = &schema[step.entity];
        let has_apply = step.apply.iter().any(|clause| entity.fields[clause.target.field].role == Role::None);
        if !has_apply || !matches!(step.verb, Verb::Update { .. }) || own.is_named {
            return Ok(());
        }
        let others = || steps.iter().filter(|other| !std::ptr::eq(*other, step));
        let whole = own.whole.as_ref().filter(|whole| matches!(whole, Expr::Request(_))).and_then(Expr::place);
        for value in &step.values {
            let (name, source) = (&entity.fields[value.field].name, value.value.source());
            let shares = |other: &&Step| {
                let sets =
                    |it: &Clause| it.target.field == value.field && it.operand().and_then(Expr::source) == source;
                (other.for_each == step.for_each || matches!(source, Some(Expr::Request(_))))
                    && (other.values.iter().any(|its| its.value.source() == source)
                        || (other.entity == step.entity
                            && other.apply.iter().any(sets)
                            && !self.outranks(step, other, steps)))
            };
            let Some(other) = others().find(shares) else { continue };
            let (made, updated) = (&schema[other.entity].name, &entity.name);
            let given = format!("{}{name}", if matches!(source, Some(Expr::Each(_))) { "$each." } else { ":" });
            let hint = match whole {
                Some(whole) => format!("name the step that is to store it `{}`", whole.name),
                None => format!("write `SET {name} = {given}` in the `apply` of each step that is to store it"),
            };
            let message = format!("the request's `{name}` would be stored in the `{made}` and in the `{updated}`");
            return Err(Issue::new(message, hint).near("update"));
        }
        // As in a move: the old item is deleted, and the new one would be made without its values.
        let rivals = || others().filter(|other| other.entity == step.entity && self.outranks(other, step, steps));
        let has_no_home = rivals().next().is_some()
            && !rivals().any(|rival| rival.verb.stores() || self.addressing(rival, steps).is_named);
        if step.verb.may_create() && has_no_home && (own.whole.is_some() || self.is_the_request(step)) {
            let message = format!("no step stores the request's `{}`, though this one can create one", entity.name);
            let hint = "hold it in a request field named like the step that it is for, or take only its key";
            return Err(Issue::new(message, hint).near("update"));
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
