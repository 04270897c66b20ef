//! Values that a request can give twice, as Google's batch requests give `parent`. The two must agree, or one of them
//! would be dropped.

use super::masks::zero_is_a_value;
use super::methods::MethodCompiler;
use super::subjects::Subject;
use crate::expr::Expr;
use crate::types::Field;
use crate::{Binding, Hoisted, Step, Verb};

impl MethodCompiler<'_> {
    /// The steps have all their other bindings.
    pub fn bind_repeats(&mut self, steps: &mut [Step], subjects: &[Subject<'_>]) {
        for (at, subject) in subjects.iter().enumerate() {
            let (hoisted, repeated) =
                (self.hoisted(&steps[at], subject, steps), self.repeated_key(&steps[at], subject, steps));
            steps[at].hoisted.extend(hoisted);
            steps[at].repeated_key = repeated;
        }
        for step in steps {
            step.hoisted
                .iter()
                .flat_map(|it| [&it.in_request, &it.in_element])
                .for_each(|it| self.coverage.consume(it));
            step.repeated_key.iter().for_each(|it| self.coverage.consume_copied(&it.value));
        }
    }

    /// Fields that the step takes from its element, and that the request has too. Where a step uses the request's
    /// field, that has a meaning of its own.
    fn hoisted(&self, step: &Step, subject: &Subject<'_>, steps: &[Step]) -> Vec<Hoisted> {
        let hoisted = |field: &Field| {
            let (of_element, of_request) =
                (subject.inputs.in_element(&field.name)?, subject.inputs.in_request(&field.name)?);
            let (in_element, in_request) = (of_element.place()?.clone(), of_request.place()?.clone());
            // A dry run is of the whole call or of none of it.
            if field.name == "validate_only" && step.verb != Verb::Get && in_element.ty == in_request.ty {
                return Some(Hoisted { in_element, in_request, is_tested: true });
            }
            let is_free = !steps.iter().any(|step| takes(step, &of_request))
                && !self.coverage.ignores(&of_request)
                && !self.coverage.is_settled(&in_request);
            // An element that says false or 0 would look as if it said nothing. In a key, that is what it means.
            let is_key = step.key.iter().any(|binding| binding.value.source() == Some(&of_element));
            let can_be_unset = in_element.presence || is_key || !zero_is_a_value(&in_element);
            let is_tested = self.coverage.is_used(&in_request.name);
            let is_hoisted = is_free && can_be_unset && in_element.ty == in_request.ty && takes(step, &of_element);
            is_hoisted.then_some(Hoisted { in_element, in_request, is_tested })
        };
        self.request_fields().iter().filter(|field| field.scalar().is_some()).filter_map(hoisted).collect()
    }

    /// Request fields that nothing uses, and that say again what a field of the step's key is.
    fn repeated_key(&self, step: &Step, subject: &Subject<'_>, steps: &[Step]) -> Vec<Binding> {
        let (inputs, mut repeated) = (&subject.inputs, Vec::new());
        for Binding { field, value } in &step.key {
            let Some(source) = value.source() else { continue };
            // The element's `parent`, beside the request's.
            if let Expr::Request(place) = source
                && !inputs.is_the_element()
                && let Some(twin) = inputs.in_element(&place.name).filter(|twin| self.is_idle(twin))
                && twin.place().is_some_and(|twin| twin.ty == place.ty && !self.coverage.is_settled(twin))
            {
                repeated.extend(inputs.bind(*field, twin).ok());
            }
            // The entity's own field, where one outside it gives the key. A create may be of a copy under a new key, but
            // not under a key that the request gives for another step.
            let is_about_holder = match step.verb {
                Verb::Create => steps.iter().any(|other| other.entity != step.entity && takes(other, source)),
                verb => verb == Verb::Delete || !step.values.is_empty(),
            };
            if is_about_holder
                && !inputs.holds(source)
                && let Some(own) = inputs.in_holder(&inputs.entity.fields[*field].name).filter(|own| self.is_idle(own))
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

/// Whether the step uses the request field in a key, an expression or a value.
fn takes(step: &Step, source: &Expr) -> bool {
    let mut found = step.values.iter().any(|binding| binding.value.source() == Some(source));
    step.leaves(&mut |leaf| found |= leaf == source);
    found
}
