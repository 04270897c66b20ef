//! Which item a request is about, where a method has steps on several.

use std::collections::BTreeMap;

use super::inputs::{Inputs, NONE};
use crate::expr::Expr;
use crate::types::Role;
use crate::{Binding, Step, options};

/// What a step is bound to in the request.
pub(super) struct Subject<'a> {
    pub inputs: Inputs<'a>,
    pub declared: options::Write,
    /// The key fields that `where` gives.
    pub written_key: Vec<usize>,
    /// Where each field of its key comes from.
    pub key: BTreeMap<usize, Expr>,
    /// Whether its item is the one whose key comes with the request's values. A key field that every step on the entity
    /// binds alike tells none of them apart, and does not count.
    pub is_on_own_item: bool,
}

impl<'a> Subject<'a> {
    pub fn new(inputs: Inputs<'a>, declared: options::Write, written_key: Vec<usize>) -> Self {
        Self { inputs, declared, written_key, key: BTreeMap::new(), is_on_own_item: false }
    }

    /// Fills in `key` and `is_on_own_item`, once all the steps are known.
    pub fn compare_keys(subjects: &mut [Self], steps: &[Step]) {
        for (subject, step) in subjects.iter_mut().zip(steps) {
            subject.key = step.key.iter().map(|it| (it.field, origin(it, step, steps).clone())).collect();
        }
        for at in 0..subjects.len() {
            let subject = &subjects[at];
            let peers = || subjects.iter().filter(|other| subject.has_inputs_of(other));
            let is_own = |(field, value): (&usize, &Expr)| {
                let (inputs, source) = (&subject.inputs, value.source());
                // With `id` beside `book.id`, and a step on each, neither is more the request's item than the other.
                let inside = inputs.in_holder(&inputs.entity.fields[*field].name);
                let takes_inside =
                    |peer: &Self| inside.is_some() && peer.key.get(field).and_then(Expr::source) == inside.as_ref();
                let is_contested = source != inside.as_ref() && peers().any(takes_inside);
                inputs.entity.fields[*field].role == Role::Tenant
                    || (source.is_some() && source == inputs.key(*field).as_ref() && !is_contested)
                    || peers().all(|peer| peer.key.get(field) == Some(value))
            };
            subjects[at].is_on_own_item = subject.key.iter().all(is_own);
        }
    }

    /// Whether the two steps would find one entity's fields in the same place.
    pub fn has_inputs_of(&self, other: &Self) -> bool {
        self.inputs.entity.id == other.inputs.entity.id && self.inputs.holder == other.inputs.holder
    }

    /// Whether the schema says that these inputs are the step's, by `from` or by the step's name.
    pub fn claims_inputs(&self, step: &Step) -> bool {
        match self.declared.from.as_str() {
            "" => self.inputs.holder_is_named(&step.name),
            from => from != NONE,
        }
    }
}

/// How an error names a step.
pub(super) fn describe(at: usize, steps: &[Step]) -> String {
    match steps[at].name.as_str() {
        "" => format!("step {}", at + 1),
        name => format!("step `{name}`"),
    }
}

/// Looks through `id = @earlier.id` to where that step had its `id` from.
fn origin<'a>(binding: &'a Binding, step: &Step, steps: &'a [Step]) -> &'a Expr {
    if let Expr::Step(from, place) = &binding.value
        && place.field == binding.field
        && let Some(earlier) = steps.get(*from).filter(|earlier| earlier.entity == step.entity)
        && let Some(its) = earlier.key.iter().find(|its| its.field == binding.field)
    {
        return origin(its, step, steps);
    }
    &binding.value
}
