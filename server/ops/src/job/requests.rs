//! A job's requests: each is paced, counted, and repeated through throttles and outages.
//!
//! Even one of unknown outcome is repeated, so a job's writes must be conditional, or harmless when applied twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use leadkey_store::limits::BATCH_GET_KEYS;
use leadkey_store::{Capacity, Error, Item, ItemKey, Metered, Page, Result, Scan, Text, Write};

use super::Job;
use super::backoff::{Backoff, retry};

/// Enough requests to fill the engine's commits, and to hide the round trips to DynamoDB.
const AT_ONCE: usize = 64;

/// The outcomes of `work`, in no order, or its first error.
pub async fn each_at_once<T, E>(
    work: impl IntoIterator<Item: Future<Output = std::result::Result<T, E>>>,
) -> std::result::Result<Vec<T>, E> {
    stream::iter(work).buffer_unordered(AT_ONCE).try_collect().await
}

impl Job<'_> {
    pub(crate) async fn read_rate(&self, table: &Text) -> Result<f64> {
        Ok(self.meter(table).await?.read.units_per_second())
    }

    pub(crate) async fn write_rate(&self, table: &Text) -> Result<f64> {
        Ok(self.meter(table).await?.write.units_per_second())
    }

    pub(super) async fn scan(&self, scan: &Scan, units: f64) -> Result<Page> {
        let estimate = Capacity::of(&scan.table, None, units, 0.0);
        retry(|| self.attempt(&estimate, self.store.scan(scan))).await
    }

    /// Those of the items that exist, read consistently.
    pub(crate) async fn get_all(&self, keys: impl Iterator<Item = &ItemKey>) -> Result<HashMap<ItemKey, Item>> {
        let mut by_table = BTreeMap::<_, Vec<_>>::new();
        for ItemKey { table, key } in HashSet::<&ItemKey>::from_iter(keys) {
            by_table.entry(table).or_default().push(key.clone());
        }
        let mut found = HashMap::new();
        for (table, keys) in by_table {
            let names = Vec::from_iter(keys.iter().take(1).flat_map(Item::iter).map(|(name, _)| name));
            let most = BATCH_GET_KEYS.min(self.read_rate(table).await? as usize);
            let batches = each_at_once(keys.chunks(most).map(|keys| self.get_batch(table, keys))).await?;
            let keyed = |item: Item| (ItemKey { table: table.clone(), key: item.select(names.iter().copied()) }, item);
            found.extend(batches.into_iter().flatten().map(keyed));
        }
        Ok(found)
    }

    pub(crate) async fn get(&self, key: &ItemKey) -> Result<Option<Item>> {
        let estimate = Capacity::of(&key.table, None, 1.0, 0.0);
        retry(|| self.attempt(&estimate, self.store.get(key, true))).await
    }

    /// `units` is what it is expected to cost, indexes included.
    pub(crate) async fn write(&self, write: Write, units: f64) -> Result<()> {
        let (estimate, write) = (Capacity::of(&write.target.table, None, 0.0, units), Arc::new(write));
        retry(|| self.attempt(&estimate, self.store.write(write.clone()))).await.map(drop)
    }

    pub(crate) async fn transact(&self, writes: Arc<[Write]>) -> Result<()> {
        let (mut estimate, token) = (Capacity::default(), format!("{:032x}", fastrand::u128(..)));
        writes.iter().for_each(|write| estimate.add(&write.target.table, None, 0.0, 2.0));
        retry(|| self.attempt(&estimate, self.store.transact(writes.clone(), &token))).await
    }

    pub(crate) async fn put_batch(&self, table: &Text, items: &[Item], units_each: f64) -> Result<()> {
        until_processed(items, async |items| {
            let estimate = Capacity::of(table, None, 0.0, units_each * items.len() as f64);
            self.attempt(&estimate, self.store.batch_put(table, items)).await
        })
        .await
    }

    async fn get_batch(&self, table: &Text, keys: &[Item]) -> Result<Vec<Item>> {
        let mut found = Vec::new();
        let get = async |keys: &[Item]| {
            let estimate = Capacity::of(table, None, keys.len() as f64, 0.0);
            let batch = self.attempt(&estimate, self.store.batch_get(table, keys, true)).await?;
            found.extend(batch.items);
            Ok(batch.unprocessed)
        };
        until_processed(keys, get).await.map(|()| found)
    }

    /// An error reports no capacity, so it keeps its estimate.
    async fn attempt<T>(&self, estimate: &Capacity, request: impl Future<Output = Result<Metered<T>>>) -> Result<T> {
        for charge in estimate.charges() {
            let meter = self.meter(&charge.table).await?;
            meter.read.reserve(charge.read_units).await;
            meter.write.reserve(charge.write_units).await;
        }
        let answer = request.await;
        let used = answer.as_ref().map_or(estimate, |answer| &answer.capacity);
        for expected in estimate.charges() {
            let meter = self.meter(&expected.table).await?;
            let on_table = || used.charges().iter().filter(|charge| charge.table == expected.table);
            meter.read.charge(on_table().map(|charge| charge.read_units).sum::<f64>() - expected.read_units);
            meter.write.charge(on_table().map(|charge| charge.write_units).sum::<f64>() - expected.write_units);
        }
        let is_billed = matches!(answer, Ok(_) | Err(Error::ConditionFailed(_)));
        self.advance(|progress| {
            progress.read_units += if is_billed { used.read_units() } else { 0.0 };
            progress.write_units += if is_billed { used.write_units() } else { 0.0 };
        });
        answer.map(|answer| answer.value)
    }
}

/// `send` gives back what is left to send.
async fn until_processed(batch: &[Item], mut send: impl AsyncFnMut(&[Item]) -> Result<Vec<Item>>) -> Result<()> {
    let mut unprocessed: Option<Vec<Item>> = None;
    let mut backoff = Backoff::default();
    loop {
        let pending = unprocessed.as_deref().unwrap_or(batch);
        let failure = match send(pending).await {
            Ok(left) if left.is_empty() => return Ok(()),
            Ok(left) => {
                if left.len() < pending.len() {
                    backoff = Backoff::default();
                }
                unprocessed = Some(left);
                Error::Throttled { reason: "items stay unprocessed".into() }
            }
            Err(error) => error,
        };
        backoff.after(failure).await?;
    }
}
