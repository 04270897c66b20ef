//! Writes, transactions and batches, with DynamoDB's conditions and billing.

use std::borrow::Cow;
use std::sync::Arc;

use leadkey_store::{Capacity, Change, Error, Item, Metered, Result, Write, capacity, limits};
use leadkey_store::{apply, validate_batch, validate_item, validate_write};

use super::{Commit, Replacement, Stored};
use crate::catalog::Table;
use crate::format::{Cause, Token, key};
use crate::partitions::Access;
use crate::read::check_transaction_size;

impl Commit<'_> {
    pub fn write(&mut self, write: &Write) -> Result<Metered<Option<Item>>> {
        let writes = std::slice::from_ref(write);
        let mut replacements = self.look_up(writes, false)?;
        let capacity = self.carry_out(writes, &mut replacements, false)?;
        let returned = replacements.pop().and_then(|replacement| match write.change {
            Change::Update(_) => replacement.after,
            Change::Delete => replacement.before,
            Change::Put(_) | Change::Check => None,
        });
        Ok(Metered { value: returned.map(|stored| stored.item.into_owned()), capacity })
    }

    /// `fingerprint` is a hash of the writes.
    pub fn transact(&mut self, writes: &[Write], token: &str, fingerprint: u64) -> Result<Metered<()>> {
        let most = limits::TRANSACTION_TOKEN_CHARACTERS;
        if !(1..=most).contains(&token.chars().count()) {
            return Err(Error::Invalid(format!("a transaction's token must be 1 to {most} characters")));
        }
        validate_batch(writes.iter().map(|write| &write.target), limits::TRANSACTION_ACTIONS)?;
        let mut replacements = self.look_up(writes, true)?;
        let token_key = key::token(token);
        let earlier = self.get(&token_key)?.map(|row| Token::decode(&row)).transpose()?;
        let capacity = match earlier.filter(|earlier| earlier.is_live(self.head.time)) {
            Some(earlier) if earlier.fingerprint == fingerprint => replay(&replacements, &earlier.sizes),
            Some(_) => return Err(Error::Invalid("the token was used for a different transaction".into())),
            None => {
                let capacity = self.carry_out(writes, &mut replacements, true)?;
                let sizes = replacements.iter().map(|each| each.size() as u64).collect();
                self.set(token_key, Some(Token { time: self.head.time, fingerprint, sizes }.encode().into()));
                capacity
            }
        };
        Ok(Metered { value: (), capacity })
    }

    pub fn batch_put(&mut self, name: &str, items: Vec<Item>) -> Result<Metered<Vec<Item>>> {
        let table = self.catalog.table(name)?.clone();
        items.iter().try_for_each(|item| validate_item(&table.definition, item))?;
        validate_batch(items.iter().map(|item| table.definition.key.of(item)), limits::BATCH_PUT_ITEMS)?;
        let (count, mut unprocessed, mut capacity) = (items.len(), Vec::new(), Capacity::default());
        for item in items {
            match self.put(&table, &item) {
                Ok(cost) => capacity.merge(&cost),
                // An error means that nothing was applied, so only a batch that failed whole is one.
                Err(error) if unprocessed.len() + 1 == count => return Err(error),
                Err(_) => unprocessed.push(item),
            }
        }
        Ok(Metered { value: unprocessed, capacity })
    }

    /// The item with the key of `item` as it stands, and so far no successor.
    pub fn current<'a>(&self, table: &Arc<Table>, item: &Item) -> Result<Replacement<'a>> {
        let key = key::row(table.record.space, &table.definition.key, item);
        let before = self.get(&key)?.map(Stored::decode).transpose()?;
        Ok(Replacement { table: table.clone(), key, before, after: None })
    }

    fn put(&mut self, table: &Arc<Table>, item: &Item) -> Result<Capacity> {
        let after = Some(Stored::new(Cow::Borrowed(item)));
        let replacement = Replacement { after, ..self.admitted(table, item)? };
        self.replace(std::slice::from_ref(&replacement), Cause::Write, 1.0)?;
        Ok(cost(&replacement, false))
    }

    fn admitted<'a>(&self, table: &Arc<Table>, item: &Item) -> Result<Replacement<'a>> {
        let current = self.current(table, item)?;
        table.partitions.admit(Access::Write, key::hash(&current.key), &table.definition.key, item)?;
        Ok(current)
    }

    fn look_up<'a>(&self, writes: &[Write], transactional: bool) -> Result<Vec<Replacement<'a>>> {
        let look_up = |write: &Write| {
            let table = self.catalog.table(&write.target.table)?;
            validate_write(&table.definition, write, transactional)?;
            self.admitted(table, &write.target.key)
        };
        writes.iter().map(look_up).collect()
    }

    fn carry_out<'a>(
        &mut self,
        writes: &'a [Write],
        replacements: &mut [Replacement<'a>],
        transactional: bool,
    ) -> Result<Capacity> {
        let rate = if transactional { 2.0 } else { 1.0 };
        let failed = failed_conditions(writes, replacements);
        if !failed.is_empty() {
            // DynamoDB bills a failed condition, though the error does not say so.
            for each in replacements {
                each.table.partitions.charge(
                    Access::Write,
                    key::hash(&each.key),
                    rate * capacity::write_units(each.size()),
                );
            }
            return Err(Error::ConditionFailed(failed));
        }
        let (mut capacity, mut bytes) = (Capacity::default(), 0);
        for (write, replacement) in writes.iter().zip(&mut *replacements) {
            replacement.after = outcome(write, replacement)?;
            bytes += replacement.size();
            check_transaction_size(bytes)?;
            capacity.merge(&cost(replacement, transactional));
        }
        self.replace(replacements, Cause::Write, rate)?;
        Ok(capacity)
    }
}

fn failed_conditions(writes: &[Write], replacements: &[Replacement<'_>]) -> Vec<(usize, Option<Item>)> {
    let failure = |(position, (write, replacement)): (usize, (&Write, &Replacement<'_>))| {
        let [before, _] = replacement.items();
        let holds = write.condition.as_ref()?.holds(before.unwrap_or(&Item::new()));
        (!holds).then(|| (position, before.cloned()))
    };
    writes.iter().zip(replacements).enumerate().filter_map(failure).collect()
}

/// The item that a write leaves.
fn outcome<'a>(write: &'a Write, current: &Replacement<'a>) -> Result<Option<Stored<'a>>> {
    Ok(match &write.change {
        Change::Put(item) => Some(Stored::new(Cow::Borrowed(item))),
        Change::Update(actions) => {
            let [before, _] = current.items();
            let item = apply(actions, before.unwrap_or(&write.target.key))?;
            validate_item(&current.table.definition, &item)?;
            Some(Stored::new(Cow::Owned(item)))
        }
        Change::Delete => None,
        Change::Check => current.before.clone(),
    })
}

fn cost(replacement: &Replacement<'_>, transactional: bool) -> Capacity {
    let [before, after] = replacement.items();
    capacity::of_write(&replacement.table.definition, before, after, transactional)
}

/// A repeated transaction is billed as a transactional read of the items as it first met them.
fn replay(replacements: &[Replacement<'_>], sizes: &[u64]) -> Capacity {
    let mut capacity = Capacity::default();
    for (each, size) in replacements.iter().zip(sizes) {
        let units = 2.0 * capacity::read_units(*size as usize, true);
        each.table.partitions.charge(Access::Read, key::hash(&each.key), units);
        capacity.add(&each.table.definition.name, None, units, 0.0);
    }
    capacity
}
