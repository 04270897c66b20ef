//! Whether an entity would take for its own the items of one that its schema does not know.

use std::collections::HashSet;

use leadkey_schema::template::{Form, Slot, Template};
use leadkey_schema::{Entity, Key, Restraint, Tenancy};

use super::{At, Comparison, EXPOSES, Relation, forms};
use crate::site::Site;

impl Comparison<'_> {
    /// `was` is an entity that the new schema lacks.
    pub(super) fn claims(&mut self, was: &Entity) {
        let (old, new) = (self.old, self.new);
        for is in new.schema.entities.iter().filter(|is| new.deployed(is.table) == old.deployed(was.table)) {
            // A schema that has both never stores an item under a key that the better match would take.
            let is_known = self.successors.contains(&Some(is.id));
            let is_outranked = is_known && literal_bytes(is) > literal_bytes(was);
            if is_outranked || !is.marker.iter().all(|marker| was.marker.contains(marker)) || !can_share_a_key(was, is)
            {
                continue;
            }
            let shown =
                |entity: &Entity| Vec::from_iter(entity.key.templates().map(|it| it.source.clone())).join("` / `");
            let message = format!(
                "`{}` (`{}`) would take for its own the items of `{}` (`{}`), which its schema does not have",
                is.name,
                shown(is),
                was.name,
                shown(was)
            );
            let report = |this: &mut Self| {
                let hint = "declare both entities, or give their keys different literal text at the start";
                this.report(EXPOSES, At::New(Site::key(new.schema, is, &is.key)), message, hint);
            };
            match self.relation {
                Relation::Versions => self.restrained_by(Restraint::Creation, report),
                Relation::Neighbours => report(self),
            }
        }
    }
}

fn literal_bytes(entity: &Entity) -> usize {
    entity.key.templates().map(Template::literal_bytes).sum()
}

fn can_share_a_key(a: &Entity, b: &Entity) -> bool {
    let overlap = |own: &Key, its: &Key| {
        own.templates().zip(its.templates()).all(|(own, its)| intersect(&pattern(a, own), &pattern(b, its)))
    };
    forms::of_key(&a.key).any(|own| forms::of_key(&b.key).any(|its| overlap(own, its)))
}

/// The keys of a template are a regular language, of these in a row.
#[derive(Clone, Copy)]
enum Atom {
    One(Class),
    Repeated(Class),
}

#[derive(Clone, Copy)]
enum Class {
    Literal(char),
    Numeral,
    AnyBut([Option<char>; 2]),
}

fn pattern(entity: &Entity, template: &Template) -> Vec<Atom> {
    let literals = |text: &str| Vec::from_iter(text.chars().map(|character| Atom::One(Class::Literal(character))));
    let mut atoms = literals(&template.prefix);
    for (at, slot) in template.slots.iter().enumerate() {
        let class = class_of(entity, slot, at + 1 == template.slots.len());
        atoms.extend((!slot.or_empty).then_some(Atom::One(class)));
        atoms.push(Atom::Repeated(class));
        atoms.extend(literals(&slot.suffix));
    }
    atoms
}

/// Only the last part of a key, and a time, can hold the character that follows it. No tenant holds `#`.
fn class_of(entity: &Entity, slot: &Slot, is_last: bool) -> Class {
    let delimiter = slot.suffix.chars().next().filter(|_| !is_last && slot.form != Form::Time);
    let is_tenant = slot.field.is_some_and(|field| entity.tenancy == Tenancy::Owned(field));
    match slot.form {
        Form::Integer | Form::Padded(_) | Form::Plain => Class::Numeral,
        _ => Class::AnyBut([delimiter, is_tenant.then_some('#')]),
    }
}

impl Class {
    fn meets(self, other: Self) -> bool {
        match (self, other) {
            (Self::Literal(own), Self::Literal(its)) => own == its,
            (Self::Literal(own), Self::Numeral) => own.is_ascii_digit() || "-~.".contains(own),
            (Self::Literal(own), Self::AnyBut(excluded)) => !excluded.contains(&Some(own)),
            (_, Self::Literal(_)) => other.meets(self),
            _ => true,
        }
    }
}

/// Whether some text fits both, found by walking the two side by side.
fn intersect(a: &[Atom], b: &[Atom]) -> bool {
    let consume = |atoms: &[Atom], at: usize| match atoms.get(at)? {
        Atom::One(class) => Some((*class, at + 1)),
        Atom::Repeated(class) => Some((*class, at)),
    };
    let can_skip = |atoms: &[Atom], at: usize| matches!(atoms.get(at), Some(Atom::Repeated(_)));
    let (mut seen, mut open) = (HashSet::new(), vec![(0, 0)]);
    while let Some((i, j)) = open.pop() {
        if !seen.insert((i, j)) {
            continue;
        }
        open.extend(can_skip(a, i).then_some((i + 1, j)));
        open.extend(can_skip(b, j).then_some((i, j + 1)));
        let both = consume(a, i).zip(consume(b, j)).filter(|((own, _), (its, _))| own.meets(*its));
        open.extend(both.map(|((_, i), (_, j))| (i, j)));
    }
    seen.contains(&(a.len(), b.len()))
}
