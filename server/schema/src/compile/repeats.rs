//! Values that a request can give twice, as Google's batch requests give `parent`. The two must agree, or one of them
//! would be dropped.

use super::masks::zero_is_a_value;
use super::methods::MethodCompiler;
use super::steps::in_step;
use super::subjects::Subject;
use crate::expr::Expr;
use crate::problem::{Checked, Issue};
use crate::types::{Field, Role};
use crate::{Binding, Hoisted, Step, Verb};

impl MethodCompiler<'_> {
    /// The steps have all their other bindings.
    pub fn bind_repeats(&mut self, steps: &mut [Step], subjects: &[Subject<'_>]) {
        for (at, subject) in subjects.iter().enumerate() {
            for field in self.request_fields().iter().filter(|field| field.scalar().is_some()) {
                let hoisted = self.part(in_step(at), |method| method.hoisted(field, &steps[at], subject, steps));
                steps[at].hoisted.extend(hoisted.flatten());
            }
            steps[at].repeated_key = self.repeated_key(&steps[at], subject, steps);
        }
        for step in steps {
            step.hoisted
                .iter()
                .flat_map(|it| [&it.in_request, &it.in_element])
                .for_each(|it| self.coverage.consume(it));
            step.repeated_key.iter().for_each(|it| self.coverage.consume_copied(&it.value));
        }
    }

    /// Pairs a field of the request with the element's of that name, where they are one value.
    fn hoisted(&self, field: &Field, step: &Step, subject: &Subject<'_>, steps: &[Step]) -> Checked<Option<Hoisted>> {
        let (Some(of_element), Some(of_request)) =
            (subject.inputs.in_element(&field.name), subject.inputs.in_request(&field.name))
        else {
            return Ok(None);
        };
        let (Some(in_element), Some(in_request)) = (of_element.place().cloned(), of_request.place().cloned()) else {
            return Ok(None);
        };
        if in_element.ty != in_request.ty {
            return Ok(None);
        }
        // A dry run is of the whole call or of none of it.
        if field.name == "validate_only" && step.verb != Verb::Get {
            return Ok(Some(Hoisted { in_element, in_request, is_tested: true }));
        }
        let key = step.key.iter().find(|binding| binding.value.source() == Some(&of_element));
        let can_be_shared = match key {
            Some(key) => differs_without(step, subject, key),
            // An element that says false or 0 would look as if it said nothing.
            None => takes(step, &of_element) && (in_element.presence || !zero_is_a_value(&in_element)),
        };
        if !can_be_shared || self.coverage.ignores(&of_request) {
            return Ok(None);
        }
        if !steps.iter().any(|step| takes(step, &of_request)) {
            let is_tested = self.coverage.is_used(&in_request.name);
            return Ok((!self.coverage.is_settled(&in_request)).then_some(Hoisted {
                in_element,
                in_request,
                is_tested,
            }));
        }
        // Another step acts on the request's, perhaps to authorize this one.
        if key.is_some_and(|key| !subject.written_key.contains(&key.field)) {
            let name = &field.name;
            return Err(Issue::new(
                format!("each element's `{name}` may or may not have to be the request's, which another step uses"),
                format!("add `where: \"{name} = :{name}\"` if it must, or `where: \"{name} = $each.{name}\"` if it may differ"),
            )
            .near("for_each"));
        }
        Ok(None)
    }

    /// Request fields that say again what a field of the step's key is.
    fn repeated_key(&self, step: &Step, subject: &Subject<'_>, steps: &[Step]) -> Vec<Binding> {
        let (inputs, mut repeated) = (&subject.inputs, Vec::new());
        let is_key_of = |other: &Step, source: &Expr| other.key.iter().any(|key| key.value.source() == Some(source));
        for Binding { field, value } in &step.key {
            let Some(source) = value.source() else { continue };
            let name = &inputs.entity.fields[*field].name;
            // The element's `parent`, beside the request's.
            if let Expr::Request(place) = source
                && (place.name == name || place.name == "parent")
                && !inputs.is_the_element()
                && let Some(twin) = inputs.in_element(&place.name).filter(|twin| self.is_idle(twin))
                && twin.place().is_some_and(|twin| twin.ty == place.ty && !self.coverage.is_settled(twin))
            {
                repeated.extend(inputs.bind(*field, twin).ok());
            }
            // The entity's own field, where one outside it gives the key. A create may be of a copy under a new key, but
            // not under a key that the request gives for another step.
            let is_about_holder = match step.verb {
                Verb::Create => steps.iter().any(|other| other.entity != step.entity && is_key_of(other, source)),
                verb => verb == Verb::Delete || !step.values.is_empty(),
            };
            if is_about_holder
                && !inputs.holds(source)
                && let Some(own) = inputs.in_holder(name).filter(|own| !self.coverage.ignores(own))
                && (self.is_idle(&own) || !subject.written_key.contains(field))
                && !steps.iter().any(|other| other.entity == step.entity && is_key_of(other, &own))
            {
                repeated.extend(inputs.bind(*field, own).ok());
            }
        }
        repeated
    }

    fn is_idle(&self, source: &Expr) -> bool {
        source.place().is_some_and(|place| !self.coverage.is_used(&place.name)) && !self.coverage.ignores(source)
    }
}

/// Whether the step's elements would still be different items if they all had one value of this key field.
fn differs_without(step: &Step, subject: &Subject<'_>, shared: &Binding) -> bool {
    let entity = subject.inputs.entity;
    let is_generated = |field: &usize| entity.fields[*field].role == Role::GeneratedId;
    step.key.iter().any(|other| other.field != shared.field && matches!(other.value.source(), Some(Expr::Each(_))))
        || (step.verb.may_create() && entity.key.fields.iter().any(is_generated))
}

/// Whether the step uses the request field in a key, an expression or a value.
fn takes(step: &Step, source: &Expr) -> bool {
    let mut found = step.values.iter().any(|binding| binding.value.source() == Some(source));
    step.leaves(&mut |leaf| found |= leaf == source);
    found
}
