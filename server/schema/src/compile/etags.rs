//! Which step each etag or version in a request guards. One that could guard two items must be placed with `etag`.

use super::class::Class;
use super::ensure;
use super::expressions::Namespace;
use super::inputs::NONE;
use super::methods::MethodCompiler;
use super::steps::in_step;
use super::subjects::{Subject, describe};
use crate::expr::Expr;
use crate::problem::{Checked, Issue};
use crate::types::Type;
use crate::{Step, Verb};

/// A request field as the expected value of a step's etag or version.
#[derive(Clone)]
struct Guard {
    step: usize,
    field: usize,
    source: Expr,
    /// Whether the request field is part of a value of the step's entity.
    is_inside: bool,
}

impl<'a> MethodCompiler<'a> {
    /// The steps have their values.
    pub fn bind_etags(&mut self, steps: &mut [Step], subjects: &[Subject<'a>]) {
        if steps.iter().all(|step| step.verb == Verb::Get) {
            return;
        }
        let (mut guards, mut candidates) = (Vec::new(), Vec::new());
        for (at, (step, subject)) in steps.iter().zip(subjects).enumerate() {
            guards.extend(self.part(in_step(at), |it| it.declared_guards(at, step, subject)).unwrap_or_default());
            if subject.declared.etag.is_empty() {
                candidates.extend(self.candidates(at, step, subject));
            }
        }
        candidates.retain(|it| guards.iter().all(|guard| guard.source != it.source));
        while let Some(source) = candidates.first().map(|first| first.source.clone()) {
            let mut rivals = Vec::from_iter(candidates.extract_if(.., |it| it.source == source));
            let creates = Vec::from_iter(rivals.extract_if(.., |it| steps[it.step].verb == Verb::Create));
            if rivals.is_empty() {
                // A caller may create an item from a copy of another, which has an etag.
                creates.iter().filter(|it| it.is_inside).for_each(|it| self.coverage.excuse(&it.source));
                continue;
            }
            let at = rivals[0].step;
            guards.extend(self.part(in_step(at), |_| only_reading(rivals, steps, subjects)));
        }
        for Guard { step, field, source, .. } in guards {
            self.note(&source);
            steps[step].expected.extend(self.part(in_step(step), |_| subjects[step].inputs.bind(field, source)));
        }
    }

    /// What the step's `etag` names, or else the request's `STEP_etag`.
    fn declared_guards(&self, at: usize, step: &Step, subject: &Subject<'_>) -> Checked<Vec<Guard>> {
        let (inputs, entity) = (&subject.inputs, subject.inputs.entity);
        let guard = |field, source| Guard { step: at, field, source, is_inside: false };
        let roles = || entity.etag.into_iter().chain(entity.version);
        let path = match subject.declared.etag.as_str() {
            _ if step.verb == Verb::Create => return Ok(Vec::new()),
            NONE => return Ok(Vec::new()),
            "" => {
                let named = |field: usize| inputs.loose(&format!("{}_{}", step.name, entity.fields[field].name));
                let found = roles().filter_map(|field| Some(guard(field, named(field)?)));
                return Ok(found.filter(|it| !self.coverage.ignores_etag(&it.source)).collect());
            }
            path => path,
        };
        let namespace = Namespace { for_each: step.for_each.as_ref(), ..self.namespace() };
        let source = namespace.request_path(path).map_err(|issue| issue.near(path))?;
        let class = source.place().map(|place| Class::of(&place.ty));
        let field = if class == Some(Class::Text) { entity.etag.or(entity.version) } else { entity.version };
        let name = &entity.name;
        let Some(field) = field else {
            let message = format!("`{name}` has no ETAG or VERSION that `{path}` could give");
            return Err(Issue::new(message, "name a string for an ETAG, or an integer for a VERSION").near(path));
        };
        ensure!(!self.coverage.ignores_etag(&source), "`{path}` is both an etag and ignored", "take it out of `ignore`", near path);
        // An item's etag and version come from one read, so naming either takes both.
        let parent = path.rsplit_once('.').and_then(|(parent, _)| namespace.request_path(parent).ok());
        let sibling = roles().filter(|other| *other != field).find_map(|other| {
            let name = &entity.fields[other].name;
            let sibling = match &parent {
                Some(parent) => inputs.inside(parent, name),
                None if path.trim_start_matches(':') == entity.fields[field].name => inputs.in_request(name),
                None => None,
            };
            Some(guard(other, sibling.filter(|sibling| !self.coverage.ignores_etag(sibling))?))
        });
        Ok([guard(field, source)].into_iter().chain(sibling).collect())
    }

    /// The request fields that could guard the step: inside its entity, or loose and named like its etag or version.
    fn candidates(&self, at: usize, step: &Step, subject: &Subject<'_>) -> Vec<Guard> {
        let (inputs, entity, mut found) = (&subject.inputs, subject.inputs.entity, Vec::<Guard>::new());
        for field in entity.etag.into_iter().chain(entity.version) {
            let name = &entity.fields[field].name;
            let alias = if entity.etag == Some(field) { inputs.loose("etag") } else { None };
            for source in [inputs.in_holder(name), inputs.loose(name).or(alias)].into_iter().flatten() {
                let enclosing = self.enclosing_entity(&source, step, subject);
                // One etag cannot be that of every element, and the etag in one entity is never another's.
                let fits = matches!(source, Expr::Each(_)) || step.for_each.is_none();
                let is_inside = enclosing == Some(entity.message);
                let is_new = found.iter().all(|guard| guard.source != source);
                let is_excusable = step.verb == Verb::Create && is_inside;
                if (fits || is_excusable)
                    && is_new
                    && (is_inside || enclosing.is_none())
                    && !self.coverage.ignores_etag(&source)
                {
                    found.push(Guard { step: at, field, source, is_inside });
                }
            }
        }
        found
    }

    /// The entity's message, if the request field is the etag or version of a value of an entity.
    fn enclosing_entity(&self, source: &Expr, step: &Step, subject: &Subject<'_>) -> Option<crate::types::MessageId> {
        let place = source.place()?;
        let name = place.name.rsplit('.').next()?;
        let message = match source {
            _ if subject.inputs.holds(source) => subject.inputs.holder.as_ref()?.place()?.ty.message()?,
            Expr::Each(_) => step.for_each.as_ref().map(|list| &list.ty).and_then(Type::message)?,
            _ => self.request,
        };
        let entity = self.compiler.schema.entities.iter().find(|entity| entity.message == message)?;
        entity.etag.into_iter().chain(entity.version).any(|field| entity.fields[field].name == name).then_some(message)
    }
}

/// The guard on the one item that the request field can be meant for. No rival is a create.
fn only_reading(mut rivals: Vec<Guard>, steps: &[Step], subjects: &[Subject<'_>]) -> Checked<Guard> {
    // A loose etag is for an item that the method writes or checks, where it has one.
    if !rivals[0].is_inside && rivals.iter().any(|it| steps[it.step].verb != Verb::Get) {
        rivals.retain(|it| steps[it.step].verb != Verb::Get);
    }
    let first = &subjects[rivals[0].step];
    let has_one_subject = rivals.iter().all(|it| subjects[it.step].has_inputs_of(first));
    let is_claimed = rivals.iter().any(|it| subjects[it.step].claims_inputs(&steps[it.step]));
    let is_meant = |guard: &&Guard| {
        let (step, subject) = (&steps[guard.step], &subjects[guard.step]);
        match rivals.len() {
            1 => !guard.is_inside || subject.is_on_own_item || subject.claims_inputs(step) || !step.values.is_empty(),
            _ if is_claimed => subject.claims_inputs(step),
            _ => subject.is_on_own_item,
        }
    };
    let meant = Vec::from_iter(rivals.iter().filter(is_meant));
    let is_one_item = |one: &Guard, other: &Guard| {
        subjects[one.step].key == subjects[other.step].key && steps[one.step].for_each == steps[other.step].for_each
    };
    // Steps on one item see it as it was before the call, so any of them can check its etag.
    if let Some(last) = meant.last().filter(|last| has_one_subject && meant.iter().all(|it| is_one_item(it, last))) {
        return Ok((*meant.iter().find(|it| steps[it.step].verb.writes()).unwrap_or(last)).clone());
    }
    let source = &rivals[0].source;
    let (path, name) = (source.as_path(), source.place().map_or("", |place| &place.name));
    let choices = Vec::from_iter(rivals.iter().map(|it| describe(it.step, steps))).join(" or ");
    Err(Issue::new(
        format!("`{path}` may or may not be meant to guard {choices}"),
        format!(
            "add `ignore: \"{name}\"` to the pattern if it guards no item, or `etag: \"{path}\"` to the step whose item it does"
        ),
    ))
}
