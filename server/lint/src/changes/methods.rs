//! Whether each call that works today is still allowed, and still answered as freshly.

use std::collections::{BTreeSet, HashMap};

use leadkey_schema::expr::Expr;
use leadkey_schema::{Method, Operation, Verb};
use leadkey_store::Text;

use super::calls::{Calls, Change};
use super::terms::Reader;
use super::{At, BEHAVIOUR, BREAKS, Comparison, Subject, Version, successor};
use crate::listed;
use crate::site::Site;

impl Comparison<'_> {
    pub(super) fn methods(&mut self) {
        let (old, new) = (self.old.schema, self.new.schema);
        let by_name = HashMap::<&Text, &Method>::from_iter(new.methods.iter().map(|method| (&method.name, method)));
        for was in &old.methods {
            let table = was.operation.entities().first().map(|id| self.old.deployed(old[*id].table));
            self.subject = Subject { name: was.descriptor.name().into(), table, entity: None };
            let Some(is) = by_name.get(&was.name).copied() else {
                let hint = "a call names its package, service and method: keep all three until no caller uses it";
                self.report(BREAKS, At::Old(Site::method(was)), format!("method `{}` is gone", was.name), hint);
                continue;
            };
            let is_understood = self.message(&was.descriptor.input(), &is.descriptor.input());
            self.message(&was.descriptor.output(), &is.descriptor.output());
            let mut calls = Calls { comparison: self, was, is, changes: Vec::new() };
            calls.access();
            calls.limits();
            calls.omissions();
            // Otherwise every use of a lost field would be reported again.
            if is_understood {
                calls.requirements();
                calls.optional_inputs();
                calls.operation();
            }
            for Change { kind, near, what, hint } in calls.changes {
                self.report(
                    kind,
                    At::New(Site::method(is).near(near)),
                    format!("`{}` {what}", is.descriptor.name()),
                    hint,
                );
            }
        }
    }
}

fn needed(version: Version<'_>, method: &Method) -> Vec<Text> {
    method.access.scopes.iter().chain(version.scopes(method.access.field_scopes)).cloned().collect()
}

impl Calls<'_> {
    fn access(&mut self) {
        let (before, now) = (needed(self.comparison.old, self.was), needed(self.comparison.new, self.is));
        let only_in = |these: &[Text], those: &[Text]| listed(these.iter().filter(|scope| !those.contains(scope)));
        let (added, dropped) = (only_in(&now, &before), only_in(&before, &now));
        if !added.is_empty() {
            self.note(BREAKS, "scopes", format!("now needs {added}"), "issue the scope to its callers first");
        }
        if !dropped.is_empty() {
            self.note(BEHAVIOUR, "scopes", format!("no longer needs {dropped}"), "make sure that this is meant");
        }
        match (self.was.access.cross_tenant, self.is.access.cross_tenant) {
            (true, false) => self.breaks("pattern", "no longer reaches other tenants' items".into()),
            (false, true) => self.note(
                super::EXPOSES,
                "cross_tenant",
                "now reaches every tenant's items".into(),
                "add a method for that, with a scope of its own",
            ),
            _ => {}
        }
    }

    fn requirements(&mut self) {
        let (old, new) = self.readers();
        self.conditions("require", &old.terms(&self.was.access.require), &new.terms(&self.is.access.require));
    }

    /// `optional` is not on the wire, but decides what a field that is not sent means.
    fn optional_inputs(&mut self) {
        let (_, new) = self.readers();
        let mut changed = BTreeSet::new();
        // Old callers do not send a zero or empty text, and may leave out what was optional.
        let mut look = |reader: Reader<'_>, leaf: &Expr, needs_zero: bool, takes_unset: bool| {
            let Some((was, is)) = reader.old_input(leaf).zip(leaf.place()).filter(|(_, is)| is.ty.scalar().is_some())
            else {
                return;
            };
            if (is.presence && !was.presence && needs_zero) || (was.presence && !is.presence && takes_unset) {
                changed.insert((is.name.clone(), is.presence));
            }
        };
        let has_zero =
            |leaf: &Expr| leaf.place().and_then(|place| place.ty.scalar()).is_some_and(|scalar| scalar.has_zero());
        self.is.access.require.leaves(&mut |leaf| look(new, leaf, true, false));
        for selection in self.is.operation.selections() {
            selection
                .partition
                .iter()
                .for_each(|it| it.value.leaves(&mut |leaf| look(new, leaf, has_zero(leaf), false)));
            [&selection.sort, &selection.filter]
                .iter()
                .for_each(|it| it.leaves(&mut |leaf| look(new, leaf, true, true)));
        }
        for step in self.is.operation.steps() {
            let reader = new.each(step.for_each.as_ref());
            let is_key = |leaf: &Expr| step.key.iter().any(|binding| binding.value.source() == Some(leaf));
            step.leaves(&mut |leaf| {
                look(reader, leaf, has_zero(leaf) || !is_key(leaf), step.verb == Verb::Get && !is_key(leaf))
            });
            step.values
                .iter()
                .for_each(|binding| look(reader, &binding.value, false, matches!(step.verb, Verb::Update { .. })));
        }
        for (name, is_optional) in changed {
            let what = match is_optional {
                true => format!("now takes a `{name}` that is zero or empty for one that is not given"),
                false => format!("no longer tells a `{name}` that is not given from one that is zero or empty"),
            };
            self.note(BREAKS, "pattern", what, "keep the field as it was, with or without `optional`");
        }
    }

    fn omissions(&mut self) {
        let (old, new) = (self.comparison.old.schema, self.comparison.new.schema);
        for was in self.was.response.outputs.iter().map(|output| &old[output.entity]) {
            let Some(is) = self.comparison.successors[was.id.0].map(|id| &new[id]) else { continue };
            for at in (0..was.fields.len()).filter(|at| !self.was.response.omits(was.id, *at)) {
                if successor(&was.fields, &is.fields, at).is_some_and(|now| self.is.response.omits(is.id, now)) {
                    self.breaks("omit", format!("no longer returns `{}`", was.fields[at].name));
                }
            }
        }
    }

    fn limits(&mut self) {
        let (was, is) = (self.was, self.is);
        let is_lower =
            |before: Option<u32>, now: Option<u32>| now.is_some_and(|now| before.is_none_or(|before| now < before));
        // A list with pages stops at its cap, and gives a token.
        if is_lower(was.max_read_units, is.max_read_units) && is.response.next_page_token.is_none() {
            self.breaks("max_read_units", "has a lower `max_read_units`, and refuses the calls above it".into());
        }
        if is_lower(was.max_write_units, is.max_write_units) {
            self.breaks("max_write_units", "has a lower `max_write_units`, and refuses the calls above it".into());
        }
        if let Some(cache) = is.cache.filter(|now| {
            was.cache.is_none_or(|before| now.max_age > before.max_age || now.lifetime() > before.lifetime())
        }) {
            let what = format!("may now give an answer that is {:?} old", cache.lifetime());
            self.note(BEHAVIOUR, "cache", what, "a caller who needs a newer one sends `cache-control`");
        }
        if let (Operation::Write(before), Operation::Write(now)) = (&was.operation, &is.operation)
            && now.requires_idempotency_key
            && !before.requires_idempotency_key
        {
            self.note(
                BREAKS,
                "idempotency_level",
                "now requires an `idempotency-key`".into(),
                "have its callers send one first: any write takes it",
            );
        }
    }
}
