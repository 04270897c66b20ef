//! How an update tells which of its values to store.

use super::ensure;
use super::expressions::Namespace;
use super::inputs::NONE;
use super::methods::MethodCompiler;
use super::steps::in_step;
use super::subjects::{Subject, describe};
use crate::expr::{Expr, Place};
use crate::problem::{Checked, Issue};
use crate::types::{Proto, Type};
use crate::{Binding, Hoisted, Mask, Step};

const CONVENTIONAL: &str = "update_mask";

impl MethodCompiler<'_> {
    /// For an update that has its values.
    pub fn mask(&mut self, step: &mut Step, subject: &Subject<'_>) -> Checked<Mask> {
        let declared = subject.declared.mask.as_str();
        if step.values.is_empty() {
            ensure!(declared.is_empty(), "the update takes no values from the request, so `mask` has no effect", "remove it", near "mask");
            return Ok(Mask::Populated { always: Vec::new() });
        }
        let given = match declared {
            "*" => return Ok(Mask::All),
            NONE => return Ok(Mask::Populated { always: Vec::new() }),
            "" => self.conventional_mask(step, subject),
            "$each.update_mask" if subject.inputs.in_element(CONVENTIONAL).is_some() => self.usual_mask(step, subject),
            path => {
                let namespace = Namespace { for_each: step.for_each.as_ref(), ..self.namespace() };
                Some(namespace.request_path(path).map_err(|issue| issue.near(path))?)
            }
        };
        let Some(given) = given else { return self.without_mask(step) };
        let field_mask = self.compiler.message_ids.get("google.protobuf.FieldMask").map(|id| Type::Message(*id));
        self.coverage.consume_copied(&given);
        if let Some(Place { name, .. }) = given.place().filter(|place| Some(&place.ty) != field_mask.as_ref()) {
            let message = format!("the request's `{name}` has the wrong type for a mask");
            return Err(Issue::new(message, "make it a google.protobuf.FieldMask"));
        }
        Ok(Mask::Given(Box::new(given)))
    }

    /// A mask names the fields of one entity, so an `update_mask` that several updates could take must be placed.
    pub fn check_shared_masks(&mut self, steps: &[Step], subjects: &[Subject<'_>]) {
        let takes = |step: &Step, mask: &Expr| {
            let is_hoisted =
                step.hoisted.iter().any(|it| matches!(mask, Expr::Request(place) if it.in_request == *place));
            is_hoisted || matches!(&step.mask, Mask::Given(own) if **own == *mask)
        };
        for (at, step) in steps.iter().enumerate().filter(|(at, _)| subjects[*at].declared.mask.is_empty()) {
            let Mask::Given(own) = &step.mask else { continue };
            let hoisted = step.hoisted.iter().map(|it| Expr::Request(it.in_request.clone()));
            let rival =
                |mask: Expr| Some(((0..steps.len()).find(|other| *other != at && takes(&steps[*other], &mask))?, mask));
            if let Some((other, mask)) = hoisted.chain([(**own).clone()]).find_map(rival) {
                let message =
                    format!("`{}` could be the mask of this update or of {}", mask.as_path(), describe(other, steps));
                let hint = format!(
                    "add `mask: \"{}\"` to use it here, or `mask: \"none\"` to store the populated fields",
                    own.as_path()
                );
                self.issues.push(in_step(at)(Issue::new(message, hint).near("update")));
            }
        }
    }

    fn conventional_mask(&mut self, step: &mut Step, subject: &Subject<'_>) -> Option<Expr> {
        let own = subject.inputs.loose(&format!("{}_{CONVENTIONAL}", step.name));
        own.filter(|own| !self.coverage.ignores(own)).or_else(|| self.usual_mask(step, subject))
    }

    /// The element's `update_mask`, for which the request's may stand in.
    fn usual_mask(&mut self, step: &mut Step, subject: &Subject<'_>) -> Option<Expr> {
        let usable = |found: Option<Expr>| found.filter(|found| !self.coverage.ignores(found));
        match (usable(subject.inputs.in_element(CONVENTIONAL)), usable(subject.inputs.in_request(CONVENTIONAL))) {
            (Some(Expr::Each(in_element)), Some(Expr::Request(in_request))) if in_element.ty == in_request.ty => {
                self.coverage.consume(&in_request);
                step.hoisted.push(Hoisted { in_element: in_element.clone(), in_request, is_tested: false });
                Some(Expr::Each(in_element))
            }
            (in_element, in_request) => in_element.or(in_request),
        }
    }

    /// A plain proto3 field that is false or 0 looks like one that was left out. A whole entity with no mask changes its
    /// populated fields, as AIP-134 has it. For loose fields there is no convention, so the schema must leave no doubt.
    fn without_mask(&self, step: &Step) -> Checked<Mask> {
        if step.takes_whole_entity {
            return Ok(Mask::Populated { always: Vec::new() });
        }
        let mut always = Vec::new();
        for Binding { field, value } in &step.values {
            let Some(source) = value.source() else { continue };
            let Some(place) = source.place().filter(|place| !place.presence) else { continue };
            let mut is_tested = false;
            step.condition.leaves(&mut |leaf| is_tested |= leaf == source);
            let is_the_only_change = step.values.len() == 1 && step.apply.is_empty() && step.kept_times.is_empty();
            if is_the_only_change || (is_tested && zero_is_a_value(place)) {
                always.push(*field);
            } else if zero_is_a_value(place) {
                let message =
                    format!("the update cannot tell a `{}` that is false or 0 from one that is left out", place.name);
                let hint = "add `mask: \"*\"` to store every field, or `mask: \"none\"` to store the populated ones; or make the field `optional`, or add an `update_mask`";
                return Err(Issue::new(message, hint).near("update"));
            }
        }
        Ok(Mask::Populated { always })
    }
}

pub(super) fn zero_is_a_value(place: &Place) -> bool {
    place.ty.scalar().is_some_and(|scalar| match &scalar.proto {
        Proto::Enum(values) => !values.zero_is_unspecified,
        _ => scalar.has_zero(),
    })
}
