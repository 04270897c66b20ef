//! The other keys under which an item with the same fields may be stored.

use std::sync::Arc;

use leadkey_store::{Item, Value};

use crate::expr::{Bindings, NO_ITEM};
use crate::template::{Sigma, Slot};
use crate::types::{Digits, Scalar, Storage};
use crate::{Binding, Entity, Key};

/// What Python, JavaScript, Java, .NET and Go write.
const FRACTIONS: [Digits; 6] = [
    Digits::Exactly(0),
    Digits::Exactly(3),
    Digits::Exactly(6),
    Digits::Exactly(7),
    Digits::Exactly(9),
    Digits::Fewest,
];

#[derive(Debug, Clone, Default)]
pub(crate) struct Spellings {
    /// With each other choice of sigma. That of Leadkey 0.1.0 comes first.
    sigmas: Vec<Key>,
    /// With each length of fraction, for the times whose form leaves that open.
    fractions: Vec<Key>,
    /// The same, for the times that are finer than their form.
    finer: Vec<Key>,
    /// The fields that can be finer than their form.
    pub finer_fields: Vec<usize>,
}

/// A key, and the record to make it from.
pub struct Spelling<'a> {
    pub key: &'a Key,
    pub record: Item,
}

impl Key {
    pub(crate) fn find_spellings(&mut self) {
        let with_fractions = |applies: fn(&Slot) -> bool| {
            let varies = |slot: &Slot| {
                applies(slot) && matches!(&slot.scalar.storage, Storage::Formatted(it) if it.reads_any_fraction())
            };
            let respell = |slot: &mut Slot, digits| match &slot.scalar.storage {
                Storage::Formatted(format) if varies(slot) => {
                    slot.scalar.storage = Storage::Formatted(Arc::new(format.with_digits(digits)))
                }
                _ => {}
            };
            let fractions = FRACTIONS.into_iter().filter(|_| self.slots().any(varies));
            Vec::from_iter(fractions.map(|digits| self.with_slots(|slot| respell(slot, digits))))
        };
        let sigmas = [Sigma::Released, Sigma::AlwaysMedial, Sigma::AlwaysFinal]
            .into_iter()
            .filter(|_| self.slots().any(|slot| slot.lower));
        self.spellings = Spellings {
            sigmas: sigmas.map(|sigma| self.with_slots(|slot| slot.sigma = sigma)).collect(),
            fractions: with_fractions(|slot| slot.width().is_none() && !slot.can_be_finer()),
            finer: with_fractions(Slot::can_be_finer),
            finer_fields: self.slots().filter(|slot| slot.can_be_finer()).filter_map(|slot| slot.field).collect(),
        };
    }

    fn with_slots(&self, change: impl Fn(&mut Slot)) -> Self {
        let mut key = self.clone();
        key.partition.iter_mut().chain(&mut key.sort).flat_map(|template| &mut template.slots).for_each(change);
        key
    }

    /// Whether any item can have another key than the one that Leadkey would give it.
    pub fn has_spellings(&self) -> bool {
        let Spellings { sigmas, fractions, finer_fields, .. } = &self.spellings;
        !sigmas.is_empty() || !fractions.is_empty() || !finer_fields.is_empty()
    }

    /// Whether one of its attributes is a time in epoch seconds or milliseconds.
    pub fn has_epoch_attribute(&self) -> bool {
        self.slots().any(|slot| slot.can_be_finer() && matches!(slot.scalar.storage, Storage::Epoch { .. }))
    }

    /// The key with each length of fraction in the default format. A get does not try these, but one range spans them.
    pub fn range_spellings(&self) -> &[Self] {
        &self.spellings.finer
    }

    /// The key with each other choice of sigma, if any of these values has one. That of Leadkey 0.1.0 comes first.
    pub fn sigma_spellings<'v>(&self, mut values: impl Iterator<Item = &'v Value>) -> &[Self] {
        let has_sigma = |value: &Value| value.as_text().is_some_and(|text| text.contains(['Σ', 'σ', 'ς']));
        if !self.spellings.sigmas.is_empty() && values.any(has_sigma) { &self.spellings.sigmas } else { &[] }
    }

    /// The key with each length of fraction that can hold the record's times.
    pub fn fraction_spellings<'a>(
        &'a self,
        entity: &'a Entity,
        record: &'a Item,
    ) -> impl Iterator<Item = Spelling<'a>> {
        self.spellings.fractions.iter().filter_map(|key| key.spelling(entity, record))
    }

    /// Where the request's times are finer than their form: the keys that hold them exactly.
    pub fn finer_spellings(
        &self,
        entity: &Entity,
        record: &Item,
        bound: &[Binding],
        bindings: &Bindings<'_>,
    ) -> Vec<Spelling<'_>> {
        let finer_value = |binding: &Binding| {
            let field = &entity.fields[binding.field];
            let (scalar, source) = (field.scalar()?, &binding.value);
            let given = match source.place().zip(source.stored(bindings, NO_ITEM)) {
                Some((place, stored)) => place.ty.load(stored).ok()?,
                None => source.evaluate(bindings, NO_ITEM).ok()?,
            };
            let is_finer = scalar.load(record.get(&field.attribute)?).ok()? != given;
            let exact = is_finer.then(|| Scalar { is_exact: true, ..scalar.clone() }.store(given.into_owned()))?;
            Some((&field.attribute, exact.ok()?))
        };
        let mut exact = None;
        for (attribute, value) in
            bound.iter().filter(|it| self.spellings.finer_fields.contains(&it.field)).filter_map(finer_value)
        {
            exact.get_or_insert_with(|| record.clone()).insert(attribute.clone(), value);
        }
        match (exact, &self.spellings.finer[..]) {
            (None, _) => Vec::new(),
            (Some(record), []) => vec![Spelling { key: self, record }],
            (Some(record), keys) => keys.iter().filter_map(|key| key.spelling(entity, &record)).collect(),
        }
    }

    /// A lone `{field}` is the record's value as it stands, so the record's times are respelt too.
    fn spelling(&self, entity: &Entity, record: &Item) -> Option<Spelling<'_>> {
        let mut record = record.clone();
        for slot in self.slots().filter(|slot| matches!(slot.scalar.storage, Storage::Formatted(_))) {
            if let Some(time) = record.get_mut(&entity.fields[slot.field?].attribute) {
                *time = slot.scalar.rewritten(time).ok()?;
            }
        }
        Some(Spelling { key: self, record })
    }
}
