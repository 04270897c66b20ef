//! Which of the request's values each step stores.
//!
//! A create or a put stores all that it finds. An update may be meant for another item, such as a parent's counter, so
//! it stores a value only where that is the one reading. Otherwise the schema must say, with `from`.

use leadkey_store::Comparison;

use super::coverage::is_inside;
use super::ensure;
use super::inputs::NONE;
use super::methods::MethodCompiler;
use super::steps::in_step;
use super::subjects::{Subject, describe};
use crate::expr::{Expr, Predicate};
use crate::problem::{Checked, Issue};
use crate::types::{Field, Role};
use crate::{Entity, Step, Verb};

/// A field of the entity, and where the request has a value for it.
type Offer = (usize, Expr);

/// A method's steps, each with what it could store.
struct Offers<'m, 'a> {
    steps: &'m [Step],
    subjects: &'m [Subject<'a>],
    offers: Vec<Vec<Offer>>,
    require: &'m Predicate,
    /// Which steps are on the entity that the request itself is.
    is_the_request: Vec<bool>,
}

impl<'a> MethodCompiler<'a> {
    pub fn bind_values(&mut self, steps: &mut [Step], subjects: &[Subject<'a>]) {
        let mut all = Offers {
            offers: steps.iter().zip(subjects).map(|(step, subject)| self.offers(step, subject)).collect(),
            is_the_request: subjects.iter().map(|subject| self.is_the_request(subject)).collect(),
            steps,
            subjects,
            require: &self.access.require,
        };
        all.leave_to_owners();
        let is_discarded = Vec::from_iter((0..steps.len()).map(|at| all.discards_entity(at)));
        let checks = Vec::from_iter((0..steps.len()).map(|at| all.check_one_reading(at)));
        for (at, (offers, check)) in all.offers.into_iter().zip(checks).enumerate() {
            self.part(in_step(at), |method| {
                check?;
                if is_discarded[at] {
                    method.consume_entity(&subjects[at]);
                }
                method.store(&mut steps[at], &subjects[at], offers)
            });
        }
    }

    /// Whether the request is a value of the step's entity, and the step takes its fields from there.
    pub fn is_the_request(&self, subject: &Subject<'_>) -> bool {
        subject.inputs.holder.is_none() && subject.inputs.entity.message == self.request
    }

    fn offers(&self, step: &Step, subject: &Subject<'_>) -> Vec<Offer> {
        if !step.verb.stores() || subject.declared.from == NONE {
            return Vec::new();
        }
        let entity = subject.inputs.entity;
        let is_open = |(at, field): &(usize, &Field)| {
            !step.apply.iter().any(|clause| clause.target.field == *at && clause.target.path.nested.is_empty())
                && !entity.key.fields.contains(at)
                && matches!(field.role, Role::Unspecified | Role::ExpireTime | Role::GeneratedId)
        };
        let open = entity.fields.iter().enumerate().filter(is_open);
        let found = open.filter_map(|(at, _)| Some((at, subject.inputs.value(at)?)));
        // An update whose condition says that a loose field already has the value need not store it.
        let is_loose = subject.inputs.holder.is_none() && !step.takes_whole_entity;
        let is_stored_already = |(at, source): &Offer| {
            is_loose && matches!(step.verb, Verb::Update { .. }) && equates(&step.condition, *at, source)
        };
        found.filter(|offer| !self.coverage.ignores(&offer.1) && !is_stored_already(offer)).collect()
    }

    fn store(&mut self, step: &mut Step, subject: &Subject<'_>, offers: Vec<Offer>) -> Checked<()> {
        let (entity, earlier, has_offers) = (subject.inputs.entity, self.issues.len(), !offers.is_empty());
        for (field, source) in offers {
            self.coverage.consume_copied(&source);
            step.values.extend(self.recover(subject.inputs.bind(field, source)));
        }
        // A step that had nothing to leave to another takes the whole entity.
        let has_fields = entity.fields.iter().enumerate().any(|(at, field)| {
            !entity.key.fields.contains(&at)
                && field.role == Role::Unspecified
                && !step.apply.iter().any(|it| it.target.field == at)
        });
        if step.verb.stores() && (has_offers || !has_fields) {
            self.consume_entity(subject);
        }
        let Verb::Update { upsert } = step.verb else { return Ok(()) };
        step.mask = self.mask(step, subject)?;
        let takes_values = !step.values.is_empty() || !step.kept_times.is_empty();
        let changes = marks_writes(entity) || takes_values || !step.apply.is_empty();
        let name = &entity.name;
        ensure!(upsert || changes || self.issues.len() > earlier, "the update of `{name}` changes nothing", "add `apply`, or request fields named like the entity's", near "update");
        Ok(())
    }

    /// Callers send back whole items, so the fields that Leadkey fills or `apply` sets are no mistake in one. Its etag
    /// and version still need a step to guard.
    fn consume_entity(&mut self, subject: &Subject<'_>) {
        if !subject.inputs.holds_entity() && !self.is_the_request(subject) {
            return;
        }
        for field in subject.inputs.entity.fields.iter().filter(|it| !matches!(it.role, Role::Etag | Role::Version)) {
            let inputs = &subject.inputs;
            let given =
                if inputs.holds_entity() { inputs.in_holder(&field.name) } else { inputs.in_request(&field.name) };
            given.iter().for_each(|given| self.coverage.excuse(given));
        }
    }
}

impl Offers<'_, '_> {
    /// Whether the step must work out for itself which values are its own.
    fn infers(&self, at: usize) -> bool {
        matches!(self.steps[at].verb, Verb::Update { .. }) && !self.subjects[at].claims_inputs(&self.steps[at])
    }

    /// The other steps whose item a value describes, rather than this step's.
    fn owners<'s>(&'s self, at: usize, value: &'s Expr) -> impl Iterator<Item = usize> + 's {
        let (step, subject) = (&self.steps[at], &self.subjects[at]);
        let is_owner = move |other: &usize| {
            let (their_step, theirs) = (&self.steps[*other], &self.subjects[*other]);
            let is_of_request = matches!(value, Expr::Request(_));
            if theirs.claims_inputs(their_step) && self.is_offered(*other, value) {
                return true;
            }
            if their_step.entity != step.entity {
                let is_loose = is_of_request && subject.inputs.holder.is_none();
                return is_loose && self.is_the_request[*other] && their_step.for_each.is_none();
            }
            let sees_value = their_step.for_each == step.for_each || (is_of_request && their_step.for_each.is_none());
            let is_meant = theirs.claims_inputs(their_step) || (theirs.is_on_own_item && !subject.is_on_own_item);
            sees_value && is_meant && theirs.has_inputs_of(subject) && theirs.key != subject.key
        };
        (0..self.steps.len()).filter(move |other| *other != at).filter(is_owner)
    }

    /// A delete needs only the key of its entity. The other fields are no mistake, unless a step that creates an item
    /// lacks one of their names, as an archive might.
    fn discards_entity(&self, at: usize) -> bool {
        let deleted = &self.subjects[at].inputs.entity.fields;
        let lacks_one = |other: usize| {
            let (step, entity) = (&self.steps[other], self.subjects[other].inputs.entity);
            let is_given = |field: usize| {
                entity.key.fields.contains(&field)
                    || self.offers[other].iter().any(|(offered, _)| *offered == field)
                    || step.apply.iter().any(|clause| clause.target.field == field)
            };
            let mut open =
                entity.fields.iter().enumerate().filter(|(at, it)| it.role == Role::Unspecified && !is_given(*at));
            step.verb.may_create() && open.any(|(_, field)| deleted.iter().any(|its| its.name == field.name))
        };
        self.steps[at].verb == Verb::Delete && !(0..self.steps.len()).any(lacks_one)
    }

    fn is_offered(&self, at: usize, value: &Expr) -> bool {
        self.offers[at].iter().any(|(_, offered)| offered == value)
    }

    /// An update that has its own `apply` leaves a value to the step that stores the item which the value describes.
    fn leave_to_owners(&mut self) {
        let kept = |at: usize| {
            let mut offers = self.offers[at].clone();
            if self.infers(at) && !self.steps[at].apply.is_empty() {
                offers.retain(|(_, value)| !self.owners(at, value).any(|owner| self.steps[owner].verb.stores()));
            }
            offers
        };
        self.offers = (0..self.steps.len()).map(kept).collect();
    }

    fn check_one_reading(&self, at: usize) -> Checked<()> {
        if !self.infers(at) {
            return Ok(());
        }
        let mut offers = self.offers[at].iter();
        let Some((value, doubt)) = offers.find_map(|(_, value)| Some((value, self.doubt(at, value)?))) else {
            return Ok(());
        };
        let inputs = &self.subjects[at].inputs;
        let message = format!(
            "this update of `{}` may or may not be meant to store `{}`, {doubt}",
            inputs.entity.name,
            value.as_path()
        );
        let mut hint = format!(
            "add `from: \"{}\"` to store the request's values here, or `from: \"none\"` to change only what `apply` sets",
            inputs.as_option()
        );
        if self.offers[at].len() > 1
            && inputs.holder.is_none()
            && let Some(place) = value.place()
        {
            hint += &format!("; or `ignore: \"{}\"` to the pattern, so that no step stores it by name", place.name);
        }
        Err(Issue::new(message, hint).near("update"))
    }

    /// Why the step's storing a value is only one of two readings.
    fn doubt(&self, at: usize, value: &Expr) -> Option<String> {
        let (step, subject) = (&self.steps[at], &self.subjects[at]);
        let (has_apply, is_loose) = (!step.apply.is_empty(), subject.inputs.holder.is_none());
        let other = |test: &dyn Fn(usize) -> bool| {
            (0..self.steps.len()).find(|other| *other != at && test(*other)).map(|other| describe(other, self.steps))
        };
        if let Some(owner) = self.owners(at, value).find(|owner| has_apply || self.steps[*owner].verb.stores()) {
            return Some(format!("which describes the item of {}", describe(owner, self.steps)));
        }
        if is_loose && step.key.iter().any(|binding| uses(&binding.value, value)) {
            return Some("which picks its item".into());
        }
        // With no values, an update of an entity that has an etag, version or update time would still touch its item.
        let may_only_touch = is_loose && !self.is_the_request[at] && marks_writes(subject.inputs.entity);
        if (has_apply || may_only_touch || !subject.is_on_own_item)
            && let Some(other) = other(&|other| self.is_offered(other, value))
        {
            return Some(format!("which {other} stores too"));
        }
        if has_apply
            && let Some(other) = other(&|other| self.offers[other].iter().any(|(_, outer)| encloses(outer, value)))
        {
            return Some(format!("which is part of what {other} stores"));
        }
        if has_apply && subject.inputs.is_inside_element() {
            return Some("beside what its `apply` sets".into());
        }
        if is_loose && has_apply && self.is_operand(at, value) {
            return Some("which its `apply` or `condition` uses".into());
        }
        if is_loose && has_apply && !self.is_the_request[at] && tests(self.require, value) {
            return Some("which `require` uses".into());
        }
        let is_tested = |other: usize| tests(&self.steps[other].condition, value);
        let user = other(&|other| is_loose && (is_tested(other) || (has_apply && self.is_operand(other, value))))?;
        Some(format!("which {user} uses"))
    }

    /// Whether an expression that the schema wrote for the step uses the value. Binding a key by name is no such use.
    fn is_operand(&self, at: usize, value: &Expr) -> bool {
        let (step, mut found) = (&self.steps[at], false);
        step.leaves(&mut |leaf| found |= leaf == value);
        found
            && !step.key.iter().any(|binding| {
                self.subjects[at].inputs.key(binding.field).as_ref() == Some(value) && binding.value == *value
            })
    }
}

fn encloses(outer: &Expr, inner: &Expr) -> bool {
    outer.place().zip(inner.place()).is_some_and(|(outer, inner)| is_inside(&inner.name, &outer.name))
}

fn marks_writes(entity: &Entity) -> bool {
    entity.fields.iter().any(Field::changes_on_every_write)
}

/// Whether the condition holds only where the whole field equals the value.
fn equates(condition: &Predicate, field: usize, value: &Expr) -> bool {
    condition.conjuncts().iter().any(|part| {
        matches!(part, Predicate::Compare(Expr::Field(place), Comparison::Equal, other)
            if place.field == field && place.path.nested.is_empty() && other.source() == Some(value))
    })
}

fn tests(condition: &Predicate, value: &Expr) -> bool {
    let mut found = false;
    condition.leaves(&mut |leaf| found |= leaf == value);
    found
}

fn uses(expression: &Expr, value: &Expr) -> bool {
    let mut found = false;
    expression.leaves(&mut |leaf| found |= leaf == value);
    found
}
