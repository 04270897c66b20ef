//! What a call has learnt of the stored items.

use foldhash::HashMap;
use leadkey_store::{Item, ItemKey};

use crate::guard::Address;

#[derive(Default)]
pub struct Items {
    known: HashMap<ItemKey, (Address, Option<Item>)>,
    /// The addresses of the last snapshot or failed commit. What is known of them was all true at one instant.
    together: Vec<ItemKey>,
}

impl Items {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// `None` where the address has not been read, and `Some(None)` where it has no item.
    pub fn get(&self, address: &Address) -> Option<Option<&Item>> {
        self.known.get(address.key()).map(|(_, item)| item.as_ref())
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.known.values().map(|(address, _)| address)
    }

    /// Notes an item that was read by itself.
    pub fn insert(&mut self, address: Address, item: Option<Item>) {
        self.together.retain(|key| key != address.key());
        self.known.insert(address.key().clone(), (address, item));
    }

    pub fn remove(&mut self, address: &Address) -> Option<Item> {
        self.known.remove(address.key())?.1
    }

    /// Notes items that were read at one instant.
    pub fn insert_snapshot(&mut self, addresses: Vec<Address>, items: Vec<Option<Item>>) {
        self.insert_failure(&addresses, items.into_iter().enumerate().collect());
    }

    /// Notes a commit that failed. The store returned the items whose conditions did not hold, each by its position.
    /// At that instant the others were as the plan took them to be.
    pub fn insert_failure(&mut self, addresses: &[Address], failures: Vec<(usize, Option<Item>)>) {
        for (at, item) in failures {
            if let Some(address) = addresses.get(at) {
                self.known.insert(address.key().clone(), (address.clone(), item));
            }
        }
        self.together = addresses.iter().map(|address| address.key().clone()).collect();
    }

    pub(crate) fn is_of_last_instant(&self, address: &Address) -> bool {
        self.together.contains(address.key())
    }
}
