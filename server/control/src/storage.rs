//! The control table's items. Each table has three partitions, so that IAM can tell who may write what:
//!
//! | Partition | Sort key | Holds |
//! |---|---|---|
//! | `state#TABLE#ID` | `head` | The version, the count of joins and the record |
//! | | `lease#NAME#LAYOUT` | A lease |
//! | `schemas#TABLE#ID` | `LAYOUT#PART` | A layout's files, compressed. They are never changed. |
//! | `orders#TABLE#ID` | By the order | An order. Only commands write these. |

use std::sync::Arc;
use std::time::Duration;

use leadkey_schema::{CONTROL_KEY, CONTROL_TTL};
use leadkey_store::clock::since_1970;
use leadkey_store::{
    Action, Change, Comparison, Condition, Error as StoreError, Item, ItemKey, Path, Query, SortRange, Term, Value,
    Write,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::lease::Lease;
use crate::orders::Order;
use crate::record::{FORMAT, Record, Snapshot};
use crate::{Control, Error, Hosting, Layout, Result, Table};

const STATE: &str = "state";
const SCHEMAS: &str = "schemas";
const ORDERS: &str = "orders";
const DATA: &str = "data";
const PART_BYTES: usize = 300 << 10;
/// Only tidies up: a lease is dead long before.
const LEASE_LIFETIME: Duration = Duration::from_hours(7 * 24);
const ATTEMPTS: u32 = 6;

impl Control {
    /// The cheapest read there is, and it may lag.
    pub(crate) async fn latest_version(&self, table: &Table) -> Result<u64> {
        let head = self.store.get(&self.key(STATE, table, "head"), false).await?.value;
        Ok(head.map_or(0, |head| number(&head, "version")))
    }

    /// Without the leases. The head comes first, so that the rest is at least as new.
    pub(crate) async fn read(&self, table: &Table) -> Result<Snapshot> {
        let key = self.key(STATE, table, "head");
        let Some(head) = retried(|| self.store.get(&key, true)).await?.value else { return Ok(Snapshot::default()) };
        if number(&head, "format") > FORMAT.into() {
            return Err(Error::Unreadable(format!("a record of `{}` that a later release wrote", table.name)));
        }
        let (orders, now) = (self.query(ORDERS, table, "").await?, since_1970().as_secs());
        let is_current = |order: &&Item| order.get(CONTROL_TTL).is_none() || number(order, CONTROL_TTL) > now;
        Ok(Snapshot {
            version: number(&head, "version"),
            joins: number(&head, "joins"),
            record: if head.get(DATA).is_some() { parse(&head)? } else { Record::default() },
            orders: orders.iter().filter(is_current).map(parse::<Order>).collect::<Result<_>>()?,
            leases: Vec::new(),
        })
    }

    pub(crate) async fn read_with_leases(&self, table: &Table) -> Result<Snapshot> {
        let snapshot = self.read(table).await?;
        let leases = self.query(STATE, table, "lease#").await?.iter().map(parse).collect::<Result<_>>()?;
        Ok(Snapshot { leases, ..snapshot })
    }

    /// False if anything has changed, or a lease has been taken, since `seen`.
    pub(crate) async fn replace_record(&self, table: &Table, seen: &Snapshot, record: &Record) -> Result<bool> {
        let set = |attribute: &str, value| Action::Set(Path::new(attribute), Term::Value(value));
        let actions = vec![increment("version"), set(DATA, json(record)), set("format", i64::from(FORMAT).into())];
        let unchanged = Condition::And(vec![has_number("version", seen.version), has_number("joins", seen.joins)]);
        self.write(self.key(STATE, table, "head"), Change::Update(actions), Some(unchanged)).await
    }

    /// Comes after the lease is written. False if the record or the orders have changed since `seen`.
    pub(crate) async fn count_join(&self, table: &Table, seen: &Snapshot) -> Result<bool> {
        let change = Change::Update(vec![increment("joins")]);
        self.write(self.key(STATE, table, "head"), change, Some(has_number("version", seen.version))).await
    }

    /// Also makes a new version, so that every sidecar reads the table's orders again and renews its lease.
    pub(crate) async fn give(&self, table: &Table, orders: &[Order], lifetime: Option<Duration>) -> Result<()> {
        let announce = Write {
            target: self.key(STATE, table, "head"),
            change: Change::Update(vec![increment("version")]),
            condition: None,
        };
        let put = |order: &Order| {
            let target = self.key(ORDERS, table, &order.key());
            Write { change: item(&target, json(order), lifetime), target, condition: None }
        };
        let mut batches = Vec::from_iter(orders.chunks(leadkey_store::limits::TRANSACTION_ACTIONS - 1));
        batches.extend(orders.is_empty().then_some(&[][..]));
        for batch in batches {
            let writes = Arc::<[Write]>::from_iter(batch.iter().map(put).chain([announce.clone()]));
            retried(async || self.store.transact(writes.clone(), &format!("{:x}", fastrand::u128(..))).await).await?;
        }
        Ok(())
    }

    pub(crate) async fn take_lease(&self, table: &Table, lease: &Lease) -> Result<()> {
        self.put_lease(table, lease, None).await.map(drop)
    }

    pub(crate) async fn renew_lease(&self, table: &Table, lease: &Lease) -> Result<()> {
        let is_held = self.put_lease(table, lease, Some(Condition::Exists(Path::new(DATA)))).await?;
        if is_held { Ok(()) } else { Err(Error::Evicted) }
    }

    pub(crate) async fn release_lease(&self, table: &Table, lease: &Lease) -> Result<()> {
        self.write(self.lease_key(table, lease), Change::Delete, None).await.map(drop)
    }

    /// False if its holder has renewed it since it was read.
    pub(crate) async fn evict_lease(&self, table: &Table, lease: &Lease) -> Result<bool> {
        let unchanged = [Condition::Missing(Path::new(DATA)), has_number("renewed", lease.renewed)];
        self.write(self.lease_key(table, lease), Change::Delete, Some(Condition::Or(unchanged.into()))).await
    }

    pub(crate) async fn save_layout(&self, table: &Table, layout: &Layout) -> Result<()> {
        for (at, part) in layout.pack().chunks(PART_BYTES).enumerate() {
            let key = self.key(SCHEMAS, table, &format!("{}#{at:04}", layout.id));
            let change = item(&key, Value::B(bytes::Bytes::copy_from_slice(part)), None);
            self.write(key, change, None).await?;
        }
        Ok(())
    }

    pub(crate) async fn packed_layout(&self, table: &Table, id: &str) -> Result<Vec<u8>> {
        let parts = self.query(SCHEMAS, table, &format!("{id}#")).await?;
        let bytes =
            parts.iter().filter_map(|part| if let Value::B(bytes) = part.get(DATA)? { Some(bytes) } else { None });
        Ok(bytes.flatten().copied().collect())
    }

    /// False too where that cannot be told, which only costs a backfill.
    pub(crate) async fn is_empty(&self, table: &Table) -> bool {
        !table.is_per_tenant && retried(|| self.items.is_empty(&table.name)).await.unwrap_or(false)
    }

    async fn put_lease(&self, table: &Table, lease: &Lease, condition: Option<Condition>) -> Result<bool> {
        let key = self.lease_key(table, lease);
        let mut change = item(&key, json(lease), (self.hosting == Hosting::DynamoDb).then_some(LEASE_LIFETIME));
        if let Change::Put(item) = &mut change {
            item.insert("renewed", whole(lease.renewed));
        }
        self.write(key, change, condition).await
    }

    /// Whether the condition held. Every write here can be repeated.
    async fn write(&self, target: ItemKey, change: Change, condition: Option<Condition>) -> Result<bool> {
        let write = Arc::new(Write { target, change, condition });
        match retried(|| self.store.write(write.clone())).await {
            Err(StoreError::ConditionFailed(_)) => Ok(false),
            written => Ok(written.map(|_| true)?),
        }
    }

    async fn query(&self, partition: &str, table: &Table, prefix: &str) -> Result<Vec<Item>> {
        let range = (!prefix.is_empty()).then(|| SortRange {
            attribute: CONTROL_KEY[1].into(),
            from: Some(prefix.into()),
            to: Some(format!("{prefix}{}", char::MAX).as_str().into()),
        });
        let mut query = Query {
            table: self.name.clone(),
            index: None,
            equal: self.key(partition, table, "").key.select([&CONTROL_KEY[0].into()]),
            range,
            descending: false,
            consistent: true,
            limit: 1000,
            after: None,
        };
        let mut items = Vec::new();
        loop {
            let page = retried(|| self.store.query(&query)).await?.value;
            items.extend(page.items);
            query.after = page.last;
            if query.after.is_none() {
                return Ok(items);
            }
        }
    }

    fn lease_key(&self, table: &Table, lease: &Lease) -> ItemKey {
        self.key(STATE, table, &format!("lease#{}#{}", lease.holder.name, lease.layout))
    }

    fn key(&self, partition: &str, table: &Table, sort: &str) -> ItemKey {
        let values = [format!("{partition}#{}#{}", table.name, table.id), sort.into()];
        let key = CONTROL_KEY
            .into_iter()
            .zip(values)
            .map(|(name, value)| (leadkey_store::Text::from(name), Value::S(value.into())));
        ItemKey { table: self.name.clone(), key: key.collect() }
    }
}

async fn retried<T, F: Future<Output = leadkey_store::Result<T>>>(request: impl Fn() -> F) -> leadkey_store::Result<T> {
    for attempt in 1..ATTEMPTS {
        match request().await {
            Err(
                StoreError::Conflict
                | StoreError::Throttled { .. }
                | StoreError::Unavailable(_)
                | StoreError::Unknown(_),
            ) => back_off(attempt).await,
            outcome => return outcome,
        }
    }
    request().await
}

pub(crate) async fn back_off(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(20 << attempt.min(6)).mul_f64(fastrand::f64())).await;
}

fn item(key: &ItemKey, data: Value, lifetime: Option<Duration>) -> Change {
    let mut item = key.key.clone();
    item.insert(DATA, data);
    if let Some(lifetime) = lifetime {
        item.insert(CONTROL_TTL, whole((since_1970() + lifetime).as_secs()));
    }
    Change::Put(item)
}

fn json(value: &impl Serialize) -> Value {
    Value::S(serde_json::to_string(value).unwrap_or_default().into())
}

fn parse<T: DeserializeOwned>(item: &Item) -> Result<T> {
    serde_json::from_str(item.get(DATA).and_then(Value::as_text).unwrap_or_default()).map_err(|error| {
        let key = CONTROL_KEY.map(|name| item.get(name).and_then(Value::as_text).unwrap_or_default());
        Error::Unreadable(format!("an item that Leadkey did not write, at {key:?}: {error}"))
    })
}

fn whole(number: u64) -> Value {
    i64::try_from(number).unwrap_or(i64::MAX).into()
}

fn number(item: &Item, attribute: &str) -> u64 {
    item.get(attribute).and_then(|value| value.as_number()?.to_i128()?.try_into().ok()).unwrap_or(0)
}

fn increment(attribute: &str) -> Action {
    Action::Add(Path::new(attribute), whole(1))
}

/// A counter that is missing is zero.
fn has_number(attribute: &str, number: u64) -> Condition {
    match number {
        0 => Condition::Missing(Path::new(attribute)),
        _ => Condition::compare(Path::new(attribute), Comparison::Equal, whole(number)),
    }
}
