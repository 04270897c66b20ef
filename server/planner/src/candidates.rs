//! The addresses at which an item with given key fields may be stored. Most keys have one spelling, and so one.

use leadkey_error::Result;
use leadkey_schema::expr::Bindings;
use leadkey_schema::{Entity, Spelling, Step, Verb};
use leadkey_store::Item;

use crate::guard::{Address, Standing};
use crate::{Invocation, Items};

/// The item is at the first of these that has a live one: `before`, `home`, then `after`.
pub struct Candidates {
    /// The key that Leadkey 0.1.0 made, and those that hold a time more finely than Leadkey writes it.
    before: Vec<Address>,
    /// Where a new item goes.
    pub home: Address,
    after: Vec<Address>,
}

impl Candidates {
    pub(crate) fn only(home: Address) -> Self {
        Self { before: Vec::new(), home, after: Vec::new() }
    }

    /// `record` has the step's key fields, with their times rounded.
    pub fn of(
        call: &Invocation<'_>,
        step: &Step,
        bindings: &Bindings<'_>,
        record: &Item,
        shard: Option<u32>,
    ) -> Result<Self> {
        let (entity, key) = (&call.schema[step.entity], &call.schema[step.entity].key);
        let mut candidates = Self::only(Address::of(call, entity, key, record, shard)?);
        if !key.has_spellings() {
            return Ok(candidates);
        }
        let address =
            |Spelling { key, record }| Address::of(call, entity, key, &record, key.shard(entity, &record).or(shard));
        // A create makes the rounded key, whatever finer ones there are.
        let mut finer = if step.verb == Verb::Create {
            Vec::new()
        } else {
            key.finer_spellings(entity, record, &step.key, bindings)
        };
        // Other code may keep several items in one tick. Once one of them is gone, its time must not name another.
        if step.verb.writes()
            && !step.verb.may_create()
            && key.has_epoch_attribute()
            && let Some(exact) = finer.pop()
        {
            return address(exact).map(Self::only);
        }
        let sigmas = key.sigma_spellings(record.iter().map(|(_, value)| value));
        let mut sigmas = sigmas.iter().map(|key| Spelling { key, record: record.clone() });
        for address in sigmas.next().into_iter().chain(finer).flat_map(address) {
            if !candidates.has(&address) {
                candidates.before.push(address);
            }
        }
        for address in sigmas.chain(key.fraction_spellings(entity, record)).flat_map(address) {
            if !candidates.has(&address) {
                candidates.after.push(address);
            }
        }
        Ok(candidates)
    }

    fn has(&self, address: &Address) -> bool {
        self.iter().any(|known| known.key() == address.key())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Address> {
        self.before.iter().chain([&self.home]).chain(&self.after)
    }

    /// Those to read first. The others are read only if none of these has the item.
    pub fn likely(&self) -> impl Iterator<Item = &Address> {
        self.before.iter().chain([&self.home])
    }

    pub fn unlikely(&self) -> &[Address] {
        &self.after
    }

    /// The address that a write acts on, and those that must be read before that is known. A create does not read its
    /// own, since its condition sees to that one.
    pub(crate) fn choose(
        self,
        call: &Invocation<'_>,
        entity: &Entity,
        items: &Items,
        creates: bool,
    ) -> (Address, Vec<Address>) {
        if self.before.is_empty() && (self.after.is_empty() || (!creates && items.get(&self.home).is_none())) {
            return (self.home, Vec::new());
        }
        let is_unread = |address: &&Address| items.get(address).is_none() && !(creates && **address == self.home);
        let has_it = |address: &Address| {
            let standing = items.get(address).flatten().map(|item| address.inspect(call, entity, &mut item.clone()));
            standing.is_some_and(|standing| standing.is_err() || standing.is_ok_and(|it| it == Standing::Live))
        };
        match self.iter().find(|address| is_unread(address) || has_it(address)) {
            Some(first) if is_unread(&first) => (first.clone(), self.iter().filter(is_unread).cloned().collect()),
            found => (found.unwrap_or(&self.home).clone(), Vec::new()),
        }
    }
}
