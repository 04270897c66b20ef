//! The addresses at which an item with given key fields may be stored. Most keys have one spelling, and so one.

use leadkey_error::{Error, Result};
use leadkey_schema::expr::Bindings;
use leadkey_schema::{Entity, Key, Spelling, Step, Verb};
use leadkey_store::Item;

use crate::guard::{Address, Standing};
use crate::{Invocation, Items};

/// The item is at the first of these that has a live one: `former`, `before`, `home`, then `after`.
pub struct Candidates {
    /// By the earlier form of a key that is moving. An item moves from these to the others, and never back.
    former: Vec<Address>,
    /// The `home` of that form.
    former_home: Option<Address>,
    /// The key that Leadkey 0.1.0 made, and those that hold a time more finely than Leadkey writes it.
    before: Vec<Address>,
    /// Where a new item goes, unless the earlier form is still the one to write.
    pub home: Address,
    after: Vec<Address>,
}

/// Where a write acts.
pub(crate) struct Choice {
    pub address: Address,
    /// Those that must be read before the address is certain.
    pub unread: Vec<Address>,
    /// Where a moving item was not found, the other addresses that it could have. The outcome rests on them too.
    pub vacant: Vec<Address>,
}

impl Choice {
    fn of(address: &Address) -> Self {
        Self { address: address.clone(), unread: Vec::new(), vacant: Vec::new() }
    }
}

impl Candidates {
    pub(crate) fn only(home: Address) -> Self {
        Self { former: Vec::new(), former_home: None, before: Vec::new(), home, after: Vec::new() }
    }

    /// `record` has the step's key fields, with their times rounded.
    pub fn of(
        call: &Invocation<'_>,
        step: &Step,
        bindings: &Bindings<'_>,
        record: &Item,
        shard: Option<u32>,
    ) -> Result<Self> {
        let entity = &call.schema[step.entity];
        let present = Self::of_form(call, step, &entity.key, bindings, record, shard);
        let Some(former) = entity.key.moving_from() else { return present };
        match (present, Self::of_form(call, step, former, bindings, record, former.shard(entity, record))) {
            (Ok(present), Ok(earlier)) => {
                let former = earlier.iter().filter(|address| !present.has(address)).cloned().collect();
                Ok(Self { former, former_home: Some(earlier.home), ..present })
            }
            (Ok(_), Err(_)) if step.verb.may_create() && entity.key.written().is_former => Err(Error::schema_pending(
                format_args!("a sidecar of another schema is live, and has no key for this `{}`", entity.name),
            )),
            // An item that cannot move can still be read, changed and deleted.
            (Err(_), Ok(earlier)) if !step.verb.may_create() => Ok(earlier),
            (present, _) => present,
        }
    }

    fn of_form(
        call: &Invocation<'_>,
        step: &Step,
        key: &Key,
        bindings: &Bindings<'_>,
        record: &Item,
        shard: Option<u32>,
    ) -> Result<Self> {
        let entity = &call.schema[step.entity];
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
        self.former.iter().chain(&self.before).chain([&self.home]).chain(&self.after)
    }

    /// These are read before any other, and all are then read consistently, so that a move cannot hide the item.
    pub fn former(&self) -> &[Address] {
        &self.former
    }

    /// Those to read next. The others are read only if none of these has the item.
    pub fn likely(&self) -> impl Iterator<Item = &Address> {
        self.before.iter().chain([&self.home])
    }

    pub fn unlikely(&self) -> &[Address] {
        &self.after
    }

    /// A create does not read its own address, since its condition sees to that one. While the key is moving, it reads
    /// none.
    pub(crate) fn choose(self, call: &Invocation<'_>, entity: &Entity, items: &Items, creates: bool) -> Choice {
        let is_moving = !self.former.is_empty();
        if !is_moving
            && self.before.is_empty()
            && (self.after.is_empty() || (!creates && items.get(&self.home).is_none()))
        {
            return Choice { address: self.home, unread: Vec::new(), vacant: Vec::new() };
        }
        let is_unread =
            |address: &&Address| items.get(address).is_none() && !(creates && (is_moving || **address == self.home));
        let standing = |address: &Address| {
            items.get(address).flatten().map(|item| address.inspect(call, entity, &mut item.clone()))
        };
        let has_it = |address: &Address| matches!(standing(address), Some(Err(_) | Ok(Standing::Live)));
        match self.iter().find(|address| is_unread(address) || has_it(address)) {
            Some(first) if is_unread(&first) => {
                let is_former = self.former.contains(first);
                let unread = self.iter().filter(is_unread).filter(|it| self.former.contains(it) == is_former);
                Choice { unread: unread.cloned().collect(), ..Choice::of(first) }
            }
            Some(found) => Choice::of(found),
            None if is_moving => {
                // A dead item is replaced where it is, so that no item ever has both keys.
                let is_dead = |address: &&Address| matches!(standing(address), Some(Ok(Standing::Dead)));
                let dead = self.former_home.iter().chain([&self.home]).find(is_dead);
                let written = self.former_home.as_ref().filter(|_| entity.key.written().is_former);
                let address = dead.or(written).unwrap_or(&self.home);
                let vacant = self.iter().filter(|other| other.key() != address.key()).cloned().collect();
                Choice { vacant, ..Choice::of(address) }
            }
            None => Choice::of(&self.home),
        }
    }
}
