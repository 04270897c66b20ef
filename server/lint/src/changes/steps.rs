//! Whether gets and writes still act on the same items, with the same values and on the same conditions.

use leadkey_schema::expr::Expr;
use leadkey_schema::{Mask, Operation, Step, Verb};

use super::calls::Calls;
use super::terms::{Reader, Term};
use super::{BEHAVIOUR, BREAKS, successor};

impl<'a> Calls<'a> {
    pub fn steps(&mut self, before: &'a [Step], now: &'a [Step]) {
        let (old, new) = self.readers();
        // `places` has, for each old step, its place among the new.
        let (mut unmatched, mut places) = (Vec::from_iter(0..now.len()), Vec::new());
        for was in before {
            let entity = self.comparison.successors[was.entity.0];
            let is_alike = |at: &usize| {
                let is = &now[*at];
                Some(is.entity) == entity
                    && (is.verb == was.verb
                        || is.verb == Verb::Update { upsert: true } && matches!(was.verb, Verb::Update { .. }))
            };
            let keys = |reader: Reader<'a>, step: &'a Step| {
                reader.item(&reader.schema()[step.entity]).each(step.for_each.as_ref()).bindings(&step.key)
            };
            let has_its_key =
                |at: &usize| is_alike(at) && keys(new, &now[*at]).iter().all(|term| term.is_among(&keys(old, was)));
            match unmatched.iter().position(has_its_key).or_else(|| unmatched.iter().position(is_alike)) {
                Some(at) => {
                    self.step(was, &now[unmatched[at]]);
                    places.push(unmatched.remove(at));
                }
                None => {
                    return self.breaks(
                        "pattern",
                        format!("no longer {} `{}`", does(was.verb), old.schema()[was.entity].name),
                    );
                }
            }
        }
        let is_sent = |step: &Step| {
            step.for_each.as_ref().is_none_or(|list| new.value(&Expr::Request(list.clone())).new_input.is_none())
        };
        // A step over a list that old callers do not send is not taken for them.
        self.outcomes(&places, |at| is_sent(&now[at]));
        for step in unmatched.into_iter().map(|at| &now[at]).filter(|step| is_sent(step)) {
            let entity = &new.schema()[step.entity];
            let reader = new.item(entity).each(step.for_each.as_ref());
            let mut terms = reader.bindings(&step.key);
            terms.extend(step.apply.iter().map(|clause| reader.clause(clause)));
            let what = format!("now also {} `{}`", does(step.verb), entity.name);
            let is_read_alone = matches!(self.is.operation, Operation::GetTogether(_));
            match terms.iter().find(|term| term.new_input.is_some()) {
                Some(term) => self.added("pattern", term, ""),
                None if is_read_alone => {}
                None if step.verb.may_create() && step.condition.conjuncts().is_empty() => {
                    self.note(BEHAVIOUR, "pattern", what, "each call costs more")
                }
                None => self.breaks("pattern", format!("{what}, and fails where that does")),
            }
        }
    }

    /// Whether each part of the response still tells of the steps that it did, in their order.
    fn outcomes(&mut self, places: &[usize], is_taken: impl Fn(usize) -> bool) {
        let (was, is) = (&self.was.response, &self.is.response);
        let statuses = (0..self.is.operation.steps().len()).filter(|at| is_taken(*at));
        if was.statuses.is_some() && !statuses.take(places.len()).eq(places.iter().copied()) {
            self.breaks("pattern", "now gives its statuses in another order".into());
        }
        for before in &was.outputs {
            let now = is.outputs.iter().find(|now| (now.number, now.member) == (before.number, before.member));
            let steps = now.map(|now| now.steps.iter().copied().filter(|at| is_taken(*at)));
            if steps.is_some_and(|steps| !steps.eq(before.steps.iter().map(|at| places[*at]))) {
                let name = &self.comparison.old.schema[before.entity].name;
                self.breaks("returns", format!("now returns the `{name}` of other steps, or in another order"));
            }
        }
    }

    fn step(&mut self, was: &'a Step, is: &'a Step) {
        let (old, new) = self.readers();
        let (old_entity, entity) = (&old.schema()[was.entity], &new.schema()[is.entity]);
        let (old, new) =
            (old.item(old_entity).each(was.for_each.as_ref()), new.item(entity).each(is.for_each.as_ref()));
        let (mut before, mut now) = (old.bindings(&was.key), new.bindings(&is.key));
        if was.verb == Verb::Get {
            before.extend(old.filtering().terms(&was.condition));
            now.extend(new.filtering().terms(&is.condition));
        } else {
            self.conditions("condition", &old.terms(&was.condition), &new.terms(&is.condition));
        }
        self.choice(&before, &now);

        let inputs =
            |reader: Reader<'a>, step: &Step| reader.bindings(&[&step.values[..], &step.expected[..]].concat());
        let taken = inputs(new, is);
        if let Some(term) = inputs(old, was).iter().find(|term| !term.is_among(&taken)) {
            self.breaks("pattern", format!("no longer takes `{}` from the request", term.shown));
        }
        if is.mask == Mask::All {
            let is_stored = |field: usize| {
                (0..old_entity.fields.len()).any(|at| successor(&old_entity.fields, &entity.fields, at) == Some(field))
            };
            for field in is.values.iter().filter(|it| !is_stored(it.field)).map(|it| &entity.fields[it.field]) {
                let what = format!("replaces the new `{}`, so callers with old stubs would clear it", field.name);
                let hint = "`ignore` the field here until its callers have new stubs, and set it with an `update`";
                self.note(BREAKS, "pattern", what, hint);
            }
        }
        let clauses =
            |reader: Reader<'a>, step: &Step| Vec::from_iter(step.apply.iter().map(|clause| reader.clause(clause)));
        let (before, now) = (clauses(old, was), clauses(new, is));
        let is_filled =
            |at: usize| entity.fields[is.apply[at].target.field].role != leadkey_schema::types::Role::Unspecified;
        let added = Vec::from_iter(
            now.iter()
                .enumerate()
                .filter(|(at, term)| !term.is_among(&before) && (term.new_input.is_some() || !is_filled(*at))),
        );
        match (added.iter().find(|(_, term)| term.new_input.is_some()), before.iter().find(|term| !term.is_among(&now)))
        {
            (Some((_, term)), _) => self.added("apply", term, ""),
            (None, Some(term)) => self.breaks("apply", format!("no longer does `{}`", term.shown)),
            (None, None) => added.iter().for_each(|(_, term)| {
                self.note(BEHAVIOUR, "apply", format!("now also does `{}`", term.shown), "make sure that this is meant")
            }),
        }
        if was.error != is.error && !was.condition.conjuncts().is_empty() && !is.condition.conjuncts().is_empty() {
            let reason = was.error.as_deref().unwrap_or("CONDITION_FAILED");
            self.note(
                BREAKS,
                "error",
                format!("no longer fails with `{reason}`"),
                "callers act on the reason: keep it",
            );
        }
        if was.consistent && !is.consistent {
            self.breaks("pattern", "is no longer consistent".into());
        }
        if is.most_elements() < was.most_elements() {
            self.breaks("limit", format!("now refuses more than {} elements", is.most_elements()));
        }
        let allows_missing =
            |reader: Reader<'a>, step: &Step| step.allow_missing.as_ref().map(|flag| reader.value(flag));
        match (allows_missing(old, was), allows_missing(new, is)) {
            (before, now) if before.as_ref().map(Term::identity) == now.as_ref().map(Term::identity) => {}
            (None, Some(flag)) if flag.new_input.is_some() => {}
            (_, Some(_)) if matches!(is.allow_missing, Some(Expr::Constant(_))) => self.note(
                BEHAVIOUR,
                "allow_missing",
                format!("now succeeds where the item of `{}` is missing", entity.name),
                "callers who relied on NOT_FOUND no longer get it",
            ),
            _ => self.breaks("pattern", "has changed when a missing item is NOT_FOUND".into()),
        }
        match (was.kept_times.is_empty(), is.kept_times.is_empty()) {
            (false, true) => self.breaks("keep_times", "no longer stores the request's times".into()),
            (true, false) => self.note(
                BEHAVIOUR,
                "keep_times",
                "now stores the request's times".into(),
                "a caller who writes back what it read keeps the old update time",
            ),
            _ => {}
        }
        if was.verb != is.verb {
            self.note(
                BEHAVIOUR,
                "upsert",
                format!("now creates an item of `{}` that is missing", entity.name),
                "callers who relied on NOT_FOUND no longer get it",
            );
        }
    }
}

fn does(verb: Verb) -> &'static str {
    match verb {
        Verb::Get => "reads",
        Verb::Check { .. } => "checks",
        Verb::Create => "creates",
        Verb::Put => "puts",
        Verb::Update { upsert: true } => "upserts",
        Verb::Update { .. } => "updates",
        Verb::Delete => "deletes",
    }
}
