//! A plan that needs nothing more: what to send to the store, and where the response's items come from.

use leadkey_store::{Change, Condition, Item, Write, condition_fits};

use crate::guard::Address;

pub struct Commit {
    pub actions: Vec<Action>,
    /// The address of each instance, and what the response has of its item.
    pub items: Vec<(Address, Returned)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Returned {
    /// The response has no place for the item, or a `check` found none.
    Nothing,
    /// The item after the step, or the one that it removes.
    Record(Item),
    /// The store's reply to the commit has the item.
    ByStore,
}

/// All that a commit does to one item.
#[derive(Debug, Clone)]
pub struct Action {
    pub address: Address,
    pub change: Change,
    pub conditions: Vec<Condition>,
    /// Conditions on fields that only the response shows, most telling first. Those that fit join the others.
    pub(crate) unchanged: Vec<Condition>,
}

impl Action {
    pub(crate) fn new(address: Address, change: Change, conditions: Vec<Condition>) -> Self {
        Self { address, change, conditions, unchanged: Vec::new() }
    }

    /// Whether the store takes these only as a transaction, which doubles their cost.
    pub fn need_transaction<'a>(actions: impl IntoIterator<Item = &'a Self>) -> bool {
        let mut actions = actions.into_iter();
        actions.next().is_some_and(|first| first.change == Change::Check || actions.next().is_some())
    }

    pub fn into_write(self) -> Write {
        Write { target: self.address.key().clone(), change: self.change, condition: Condition::all(self.conditions) }
    }

    /// Whether the store would accept it, where this is the item at its address.
    pub fn holds(&self, stored: Option<&Item>) -> bool {
        self.conditions.iter().all(|condition| condition.holds(stored.unwrap_or(&Item::new())))
    }

    /// The item that the store would leave.
    pub fn outcome(&self, stored: Option<&Item>) -> leadkey_store::Result<Option<Item>> {
        Ok(match &self.change {
            Change::Put(item) => Some(item.clone()),
            Change::Update(updates) => Some(leadkey_store::apply(updates, stored.unwrap_or(&self.address.key().key))?),
            Change::Check => stored.cloned(),
            Change::Delete => None,
        })
    }

    /// DynamoDB takes one action for an item, so checks on it join its write.
    pub(crate) fn join(&mut self, other: Self) {
        if self.change == Change::Check {
            (self.address, self.change) = (other.address, other.change);
        }
        for (own, more) in [(&mut self.conditions, other.conditions), (&mut self.unchanged, other.unchanged)] {
            let new = Vec::from_iter(more.into_iter().filter(|condition| !own.contains(condition)));
            own.extend(new);
        }
    }

    /// Takes as many of the conditions for the response as DynamoDB's limits on one expression allow.
    pub(crate) fn settle_conditions(&mut self) {
        if self.unchanged.is_empty() {
            return;
        }
        let required = self.conditions.len();
        self.conditions.append(&mut self.unchanged);
        let mut all = Condition::And(std::mem::take(&mut self.conditions));
        loop {
            let fits = condition_fits(&all);
            let Condition::And(conditions) = &mut all else { return };
            if fits || conditions.len() == required {
                self.conditions = std::mem::take(conditions);
                return;
            }
            conditions.truncate(required.max(conditions.len() * 7 / 8));
        }
    }
}
