//! Many gets, in as few requests as the call's cap allows.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashMapExt};
use leadkey_error::Result;
use leadkey_planner::guard::Address;
use leadkey_store::capacity::read_units;
use leadkey_store::{Error as StoreError, Item, ItemKey, Text, limits};

use super::Handle;
use super::retry::Resend;

/// How many requests in a row may return no item before the call counts as throttled.
const FRUITLESS_ROUNDS: u32 = 5;

impl Handle<'_> {
    /// Each address's item, in the order asked. With `within_cap`, refuses to go on once the call's cap is spent.
    pub async fn get_many(
        &self,
        addresses: &[&Address],
        consistent: bool,
        within_cap: bool,
    ) -> Result<Vec<Option<Item>>> {
        let mut first_asked = HashMap::<&ItemKey, usize>::with_capacity(addresses.len());
        let mut pending: Vec<(&Text, Vec<Item>)> = Vec::new();
        for (at, address) in addresses.iter().enumerate() {
            let Entry::Vacant(entry) = first_asked.entry(address.key()) else { continue };
            entry.insert(at);
            let ItemKey { table, key } = address.key();
            match pending.iter_mut().find(|(name, _)| *name == table) {
                Some((_, keys)) => keys.push(key.clone()),
                None => pending.push((table, vec![key.clone()])),
            }
        }
        let mut found = vec![None; addresses.len()];
        for (table, keys) in pending {
            let names: Vec<Text> =
                keys.first().into_iter().flat_map(Item::iter).map(|(name, _)| name.clone()).collect();
            for item in self.get_from(table, keys, consistent, within_cap).await? {
                if let Some(at) = first_asked.get(&ItemKey { table: table.clone(), key: item.select(&names) }) {
                    found[*at] = Some(item);
                }
            }
        }
        for (at, address) in addresses.iter().enumerate() {
            if let Some(first) = first_asked.get(address.key()).filter(|first| **first < at) {
                found[at] = found[*first].clone();
            }
        }
        Ok(found)
    }

    async fn get_from(
        &self,
        table: &Text,
        mut keys: Vec<Item>,
        consistent: bool,
        within_cap: bool,
    ) -> Result<Vec<Item>> {
        let (route, mut items, mut fruitless) = (self.context.route(), Vec::new(), 0);
        while !keys.is_empty() {
            let mut affordable = limits::BATCH_GET_KEYS;
            if within_cap {
                self.afford_reads(keys.len() as f64 * read_units(0, consistent))?;
                affordable = ((self.read_units_left() / read_units(route.item_bytes(), consistent)) as usize)
                    .clamp(1, affordable);
            }
            let asked = keys.split_off(keys.len().saturating_sub(affordable));
            let partitions = || asked.iter().filter_map(|key| self.partition(table, None, key)).collect();
            let batch =
                self.attempt(Resend::Freely, partitions, || self.store().batch_get(table, &asked, consistent)).await;
            let batch = batch.map_err(|error| self.refusal(error))?;
            if let Some(mean) = batch.items.iter().map(Item::size).sum::<usize>().checked_div(batch.items.len()) {
                route.learn_item_bytes(mean);
            }
            items.extend(batch.items);
            if !batch.unprocessed.is_empty() {
                fruitless = if batch.unprocessed.len() < asked.len() { 0 } else { fruitless + 1 };
                if fruitless >= FRUITLESS_ROUNDS || !self.pause(fruitless).await {
                    return Err(self.refusal(StoreError::Throttled { reason: "UnprocessedKeys".into() }));
                }
                route.record_retry("unprocessed");
                keys.extend(batch.unprocessed);
            }
        }
        Ok(items)
    }
}
