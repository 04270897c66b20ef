//! Whether an old caller's request still does the same thing.

use leadkey_schema::template::Slot;
use leadkey_schema::{List, Method, Operation, Search, Selection, Watch};

use super::terms::{Reader, Term};
use super::{BEHAVIOUR, BREAKS, Comparison, Kind};
use crate::is_always_set;

/// One method, before and after.
pub(super) struct Calls<'a> {
    pub comparison: &'a Comparison<'a>,
    pub was: &'a Method,
    pub is: &'a Method,
    pub changes: Vec<Change>,
}

pub(super) struct Change {
    pub kind: Kind,
    /// The option to point at.
    pub near: &'static str,
    /// The rest of a sentence about the method.
    pub what: String,
    pub hint: &'static str,
}

impl<'a> Calls<'a> {
    pub fn note(&mut self, kind: Kind, near: &'static str, what: String, hint: &'static str) {
        self.changes.push(Change { kind, near, what, hint });
    }

    pub fn breaks(&mut self, near: &'static str, what: String) {
        self.note(BREAKS, near, what, "keep this method as it was, and add another that callers can move to");
    }

    /// A term that is new. It breaks callers anyway; one that needs a new input says so.
    pub fn added(&mut self, near: &'static str, term: &Term, effect: &str) {
        match &term.new_input {
            Some(input) => self.note(
                BREAKS,
                near,
                format!("now depends on `{input}`, which its callers do not send"),
                "only a filter or a sort range can do without a field, and only if it is `optional`; otherwise add a method",
            ),
            None => self.breaks(near, format!("{effect} `{}`", term.shown)),
        }
    }

    pub fn readers(&self) -> (Reader<'a>, Reader<'a>) {
        let methods = Some((self.was, self.is));
        (Reader::old(self.comparison, methods), Reader::new(self.comparison, methods))
    }

    /// Of what must hold for a call to go through.
    pub fn conditions(&mut self, near: &'static str, before: &[Term], now: &[Term]) {
        let stricter = Vec::from_iter(now.iter().filter(|term| !before.iter().any(|old| old.implies(term))));
        stricter.iter().for_each(|term| self.added(near, term, "now refuses a call unless"));
        for term in before.iter().filter(|term| stricter.is_empty() && !now.iter().any(|new| new.implies(term))) {
            self.note(
                BEHAVIOUR,
                near,
                format!("no longer insists on `{}`", term.shown),
                "make sure that this is meant",
            );
        }
    }

    /// Of what decides which items a call is about.
    pub fn choice(&mut self, before: &[Term], now: &[Term]) {
        match (now.iter().find(|term| !term.is_among(before)), before.iter().find(|term| !term.is_among(now))) {
            (Some(term), _) => self.added("pattern", term, "now picks its items by"),
            (None, Some(term)) => self.breaks("pattern", format!("no longer picks its items by `{}`", term.shown)),
            (None, None) => {}
        }
    }

    pub fn operation(&mut self) {
        use std::slice::from_ref;
        match (&self.was.operation, &self.is.operation) {
            (Operation::Get(before), Operation::Get(now)) => self.steps(from_ref(before), from_ref(now)),
            (Operation::GetTogether(before), Operation::GetTogether(now)) => self.steps(before, now),
            (Operation::Write(before), Operation::Write(now)) if before.independent == now.independent => {
                self.steps(&before.steps, &now.steps)
            }
            (Operation::List(before), Operation::List(now)) if before.scan == now.scan => self.list(before, now),
            (Operation::Search(before), Operation::Search(now)) => self.search(before, now),
            (Operation::Watch(before), Operation::Watch(now)) => self.watch(before, now),
            _ => self.breaks("pattern", "is now another kind of operation".into()),
        }
    }

    /// Each entity's selection before and after.
    fn selections(&mut self, before: &'a [Selection], now: &'a [Selection]) -> Vec<(&'a Selection, &'a Selection)> {
        let mut pairs = Vec::new();
        for was in before {
            match now.iter().find(|is| Some(is.entity) == self.comparison.successors[was.entity.0]) {
                Some(is) => pairs.push((was, is)),
                None => {
                    self.breaks("entity", format!("no longer reads `{}`", self.comparison.old.schema[was.entity].name))
                }
            }
        }
        for is in now.iter().filter(|is| pairs.iter().all(|(_, kept)| kept.entity != is.entity)) {
            let what = format!("now also reads `{}`", self.comparison.new.schema[is.entity].name);
            self.note(BEHAVIOUR, "entity", what, "old callers cannot read those items, and must skip them");
        }
        pairs
    }

    /// An index holds only the items that have each field of its key.
    fn membership(&mut self, before: (Option<usize>, &Selection), now: (Option<usize>, &Selection)) {
        let (old, new) = self.readers();
        let (before, now) = (needed(old, before.0, before.1), needed(new, now.0, now.1));
        if let Some(term) = now.iter().find(|term| !term.is_among(&before)) {
            self.breaks("index", format!("now leaves out the items that have no `{}`", term.shown));
        }
    }

    fn watch(&mut self, before: &'a Watch, now: &'a Watch) {
        let (old, new) = self.readers();
        for (was, is) in self.selections(&before.selections, &now.selections) {
            self.choice(&selected(old, None, was), &selected(new, None, is));
        }
    }

    fn search(&mut self, before: &'a Search, now: &'a Search) {
        let (old, new) = self.readers();
        for (was, is) in self.selections(std::slice::from_ref(&before.selection), std::slice::from_ref(&now.selection))
        {
            self.choice(&selected(old, Some(before.index), was), &selected(new, Some(now.index), is));
            self.membership((Some(before.index), was), (Some(now.index), is));
        }
        let measure = |reader: Reader<'a>, search: &Search| {
            let vector = reader.schema().table_of(&reader.schema()[search.selection.entity]).indexes[search.index]
                .vector
                .as_ref();
            vector.map(|vector| (&vector.attribute, vector.dimensions, vector.distance))
        };
        if measure(old, before) != measure(new, now) {
            self.breaks("index", "now compares other vectors, or by another distance".into());
        }
        if now.limit < before.limit {
            self.breaks("limit", format!("now gives at most {} results", now.limit));
        }
    }

    fn list(&mut self, before: &'a List, now: &'a List) {
        let (old, new) = self.readers();
        let index_name = |reader: Reader<'a>, list: &List| {
            list.index.map(|at| &reader.schema().tables[list.table].definition.indexes[at].name)
        };
        let has_moved = index_name(old, before) != index_name(new, now);
        for (was, is) in self.selections(&before.selections, &now.selections) {
            self.choice(&selected(old, before.index, was), &selected(new, now.index, is));
            if has_moved {
                self.membership((before.index, was), (now.index, is));
            }
            let is_reordered = match has_moved {
                _ if before.scan => false,
                true => !order(new, now, is).starts_with(&order(old, before, was)),
                false => before.descending != now.descending,
            };
            if is_reordered {
                self.breaks("pattern", "now gives its items in another order".into());
            }
        }
        let is_global = |reader: Reader<'a>, list: &List| {
            list.index.is_some_and(|at| !reader.schema().tables[list.table].definition.indexes[at].local)
        };
        if before.consistent && !now.consistent {
            self.breaks("pattern", "is no longer consistent".into());
        } else if is_global(new, now) && !is_global(old, before) {
            self.note(
                BEHAVIOUR,
                "index",
                "now reads a global index, which lags".into(),
                "`leadkey-session` no longer shows callers their own writes",
            );
        }
        // An old caller without a page token takes the first page for the whole list.
        if before.page_token.is_none() && now.largest_page() < before.largest_page() {
            self.breaks(
                "pattern",
                format!("now stops after {} items, and its callers cannot ask for more", now.largest_page()),
            );
        }
    }
}

/// All that an item must meet to be taken, whether a key, an index's `when` or a filter sees to it.
fn selected(reader: Reader<'_>, index: Option<usize>, selection: &Selection) -> Vec<Term> {
    let entity = &reader.schema()[selection.entity];
    let (reader, when) = (reader.item(entity).filtering(), entity.key_in(index).map(|key| &key.when));
    let tests = [&selection.sort, &selection.filter].into_iter().chain(when).flat_map(|test| reader.terms(test));
    reader.bindings(&selection.partition).into_iter().chain(tests).collect()
}

/// The fields that an item may lack, and must have to be in the index, beyond those that the call gives.
fn needed(reader: Reader<'_>, index: Option<usize>, selection: &Selection) -> Vec<Term> {
    let entity = &reader.schema()[selection.entity];
    let slots = entity.key_in(index).into_iter().flat_map(|key| key.slots()).filter(|slot| !slot.or_empty);
    let fields = slots.filter_map(|slot| slot.field).filter(|at| !is_always_set(entity, *at) && !selection.fixes(*at));
    fields.map(|at| reader.field(Some(entity), at)).collect()
}

/// Each sort field that decides the order, with how it is written and whether it is reversed.
fn order(reader: Reader<'_>, list: &List, selection: &Selection) -> Vec<(String, [bool; 3])> {
    let entity = &reader.schema()[selection.entity];
    let slots = entity.key_in(list.index).into_iter().flat_map(|key| &key.sort).flat_map(|template| &template.slots);
    let open = slots.filter_map(|slot| Some((slot, slot.field?))).filter(|(_, at)| !selection.fixes(*at));
    let form = |slot: &Slot| [slot.sorts(), slot.lower, slot.descending != list.descending];
    open.map(|(slot, at)| (reader.field(Some(entity), at).identity(), form(slot))).collect()
}
