//! Which steps a request's values are meant for, where it is about one item and the method touches others.
//!
//! An update that has an `apply` may or may not be meant to store them. Where the other steps leave that open, either
//! guess could lose data, so the method is refused.

use std::collections::{BTreeMap, BTreeSet};

use super::expressions::Scope;
use super::inputs::Inputs;
use super::methods::Planner;
use crate::expr::{Clause, Expr};
use crate::problem::{Checked, Issue};
use crate::types::Role;
use crate::{Binding, Step, Verb};

/// A field, and where the request has a value for it.
pub(super) type Source = (usize, Expr);

/// The values that a step must leave to another.
#[derive(Clone, Copy)]
pub(super) struct Withheld {
    of_request: bool,
    of_element: bool,
}

#[derive(Default)]
struct Addressing<'a> {
    /// The request field that has a value of the step's entity, or a list of them.
    holder: Option<String>,
    is_named: bool,
    key: BTreeMap<usize, &'a Expr>,
    /// The key fields that it does not take from the request by their names.
    elsewhere: BTreeSet<usize>,
}

impl Withheld {
    pub fn has(self, source: &Expr) -> bool {
        if matches!(source, Expr::Each(_)) { self.of_element } else { self.of_request }
    }
}

impl<'p> Planner<'p> {
    pub fn withheld_from(&self, step: &Step, steps: &[Step]) -> Withheld {
        let rivals = || steps.iter().filter(|other| self.outranks(other, step, steps));
        let has_apply = !step.apply.is_empty();
        let of_element = rivals().any(|rival| rival.for_each == step.for_each && (rival.verb.stores() || has_apply));
        Withheld { of_request: of_element || (has_apply && rivals().next().is_some()), of_element }
    }

    /// Whether the request is about the first step's item, and the second is on another.
    pub fn outranks(&self, first: &Step, second: &Step, steps: &[Step]) -> bool {
        let [one, other] = [first, second].map(|step| self.addressing(step, steps));
        if first.entity != second.entity {
            return other.holder.is_none() && first.for_each.is_none() && self.is_the_request(first);
        }
        let is_closer = one.elsewhere.is_subset(&other.elsewhere) && one.elsewhere != other.elsewhere;
        let are_comparable = first.for_each.is_none() || first.for_each == second.for_each;
        one.holder == other.holder
            && one.key != other.key
            && !other.is_named
            && (one.is_named || (is_closer && are_comparable))
    }

    /// Refuses a value that this step and another would both store, unless the schema has said so.
    pub fn check_values_have_one_home(&self, step: &Step, steps: &[Step]) -> Checked<()> {
        let (schema, own) = (&self.compiler.schema, self.addressing(step, steps));
        let entity = &schema[step.entity];
        let has_apply = step.apply.iter().any(|clause| entity.fields[clause.target.field].role == Role::None);
        if !has_apply || !matches!(step.verb, Verb::Update { .. }) || own.is_named {
            return Ok(());
        }
        for (field, source) in step.values.iter().filter_map(|value| Some((value.field, value.value.source()?))) {
            let shares = |other: &&Step| {
                let is_a_copy = || other.entity != step.entity || self.outranks(step, other, steps);
                !std::ptr::eq(*other, step) && (takes(other, source) || (sets(other, source) && !is_a_copy()))
            };
            let Some(other) = steps.iter().find(shares) else { continue };
            let (name, made, updated) = (&entity.fields[field].name, &schema[other.entity].name, &entity.name);
            let hint = match own.holder {
                Some(holder) => format!("name the step that is to store it `{holder}`"),
                None => format!(
                    "write `SET {name} = {}` in the `apply` of each step that is to store it, or put the entity in a request field",
                    spelt(name, source)
                ),
            };
            let message = format!("the request's `{name}` would be stored in the `{made}` and in the `{updated}`");
            return Err(Issue::new(message, hint).near("update"));
        }
        Ok(())
    }

    /// Refuses a value that this step has left to one that does not store it, unless the schema has said whose it is.
    pub fn check_values_have_a_home(&self, step: &Step, withheld: &[Source], steps: &[Step]) -> Checked<()> {
        let is_claimed = steps.iter().any(|other| {
            self.outranks(other, step, steps) && (other.entity != step.entity || self.addressing(other, steps).is_named)
        });
        let is_stored = |source| steps.iter().any(|other| takes(other, source) || sets(other, source));
        let Some((field, source)) = withheld.iter().find(|(_, source)| !is_claimed && !is_stored(source)) else {
            return Ok(());
        };
        let name = &self.compiler.schema[step.entity].fields[*field].name;
        let hint = match self.addressing(step, steps).holder {
            Some(holder) => format!("name the step whose item the request holds `{holder}`"),
            None => {
                format!("write `SET {name} = {}` in its `apply`, or take a request without it", spelt(name, source))
            }
        };
        let message = format!("no step stores the request's `{name}`, and this update of another item may be meant to");
        Err(Issue::new(message, hint).near("update"))
    }

    pub fn inputs_of<'a>(&self, step: &'a Step) -> Checked<Inputs<'a>>
    where
        'p: 'a,
    {
        let entity = &self.compiler.schema[step.entity];
        let scope = Scope { item: Some(&entity.fields), for_each: step.for_each.as_ref(), ..self.scope() };
        Inputs::new(scope, entity, &step.name)
    }

    fn addressing<'a>(&self, step: &'a Step, steps: &'a [Step]) -> Addressing<'a> {
        let Ok(inputs) = self.inputs_of(step) else { return Addressing::default() };
        let key = BTreeMap::from_iter(step.key.iter().map(|binding| (binding.field, origin(binding, step, steps))));
        let is_given = |field: &usize| inputs.find(*field).is_some_and(|given| key[field].source() == Some(&given));
        let holder = inputs.whole().and_then(Expr::place).map(|place| place.name.to_string());
        Addressing {
            is_named: holder.as_deref() == Some(&step.name),
            holder,
            elsewhere: key.keys().copied().filter(|field| !is_given(field)).collect(),
            key,
        }
    }

    pub fn is_the_request(&self, step: &Step) -> bool {
        self.compiler.schema[step.entity].descriptor == self.descriptor.input()
    }
}

fn takes(step: &Step, source: &Expr) -> bool {
    step.values.iter().any(|value| value.value.source() == Some(source))
}

fn sets(step: &Step, source: &Expr) -> bool {
    step.apply.iter().filter_map(Clause::operand).any(|operand| operand.source() == Some(source))
}

fn spelt(name: &str, source: &Expr) -> String {
    format!("{}{name}", if matches!(source, Expr::Each(_)) { "$each." } else { ":" })
}

/// Looks through `id = @earlier.id` to where that step had its `id` from.
fn origin<'a>(binding: &'a Binding, step: &Step, steps: &'a [Step]) -> &'a Expr {
    let earlier = match &binding.value {
        Expr::Step(from, place) if place.field == binding.field => steps.get(*from),
        _ => None,
    };
    let earlier = earlier.filter(|earlier| earlier.entity == step.entity);
    let its = earlier.and_then(|earlier| earlier.key.iter().find(|its| its.field == binding.field));
    its.map_or(&binding.value, |its| origin(its, step, steps))
}
