//! A store that notes each request, as DynamoDB would receive it, and passes it on.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use leadkey_catalog::TableNames;
use leadkey_dynamodb::WireRequest;
use leadkey_gateway::Gateway;
use leadkey_store::{
    Batch, Capacity, Error, Hits, Item, ItemKey, Metered, Page, Query, Result, Scan, Search, Store, TableDefinition,
    Write,
};
use parking_lot::Mutex;
use serde::Serialize;

use crate::footprint::{Footprint, Touched};

#[derive(Debug, Clone, Serialize)]
pub struct Exchange {
    /// 1 for what is sent before any answer, and so whatever is stored. Otherwise one more than the last answer's.
    pub round: usize,
    #[serde(flatten)]
    pub wire: WireRequest,
    #[serde(flatten)]
    pub footprint: Footprint,
    /// Absent where the call gave up waiting.
    pub answer: Option<Answer>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Answer {
    /// Such as `3 items` or `a condition failed`.
    pub summary: String,
    /// A failure reports none.
    pub billed: Option<Capacity>,
}

pub struct Recorder {
    inner: Arc<dyn Store>,
    names: TableNames,
    definitions: Vec<TableDefinition>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    exchanges: Vec<Exchange>,
    last_round_answered: usize,
}

impl Recorder {
    pub fn over(gateway: &Gateway) -> Arc<Self> {
        let parts = gateway.parts();
        let (names, definitions) = (parts.tables.clone(), parts.schema.table_definitions());
        Arc::new(Self { inner: parts.store.clone(), names, definitions, log: Mutex::default() })
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.log.lock().exchanges.clone()
    }

    async fn record<'a, T>(
        &'a self,
        footprint: Footprint,
        ask: impl Fn(&'a dyn Store) -> BoxFuture<'a, Result<Metered<T>>>,
        summary: impl FnOnce(&T) -> String,
    ) -> Result<Metered<T>> {
        let round = self.log.lock().last_round_answered + 1;
        // Lets the requests that start with this one take their round before a quick store answers it.
        tokio::task::yield_now().await;
        let wire = WireRequest::of(&ask).await;
        let wire = wire.ok_or_else(|| Error::Invalid("the AWS SDK cannot build the request".into()))?;
        let at = {
            let exchanges = &mut self.log.lock().exchanges;
            exchanges.push(Exchange { round, wire, footprint, answer: None });
            exchanges.len() - 1
        };
        let result = ask(&*self.inner).await;
        let answer = match &result {
            Ok(Metered { value, capacity }) => Answer { summary: summary(value), billed: Some(capacity.clone()) },
            Err(error) => Answer { summary: error.to_string(), billed: None },
        };
        let mut log = self.log.lock();
        log.last_round_answered = log.last_round_answered.max(round);
        log.exchanges[at].answer = Some(answer);
        result
    }

    fn footprint_of(&self, writes: &[Write], transactional: bool) -> Footprint {
        let mut footprint = Footprint::default();
        for write in writes {
            let deployed = &write.target.table;
            if let Some(table) = self.definitions.iter().find(|table| table.name == self.names.logical(deployed)) {
                footprint.add_write(&TableDefinition { name: deployed.clone(), ..table.clone() }, write, transactional);
            }
        }
        footprint
    }
}

#[async_trait]
impl Store for Recorder {
    async fn get(&self, key: &ItemKey, consistent: bool) -> Result<Metered<Option<Item>>> {
        let footprint = Footprint::of_reads([Touched::new("get", &key.table, None, &key.key)], consistent);
        self.record(footprint, |store| store.get(key, consistent), |item| items(item.iter().count())).await
    }

    async fn batch_get(&self, table: &str, keys: &[Item], consistent: bool) -> Result<Metered<Batch>> {
        let footprint = Footprint::of_reads(keys.iter().map(|key| Touched::new("get", table, None, key)), consistent);
        self.record(footprint, |store| store.batch_get(table, keys, consistent), |got| items(got.items.len())).await
    }

    async fn transact_get(&self, keys: &[ItemKey]) -> Result<Metered<Vec<Option<Item>>>> {
        let footprint = Footprint::of_reads_together(keys);
        self.record(footprint, |store| store.transact_get(keys), |got| items(got.iter().flatten().count())).await
    }

    async fn query(&self, query: &Query) -> Result<Metered<Page>> {
        let touched = Touched::new("query", &query.table, query.index.as_ref(), &query.equal);
        let footprint = Footprint::of_reads([Touched { range: query.range.clone(), ..touched }], query.consistent);
        self.record(footprint, |store| store.query(query), page).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Metered<Page>> {
        let touched = Touched::new("scan", &scan.table, scan.index.as_ref(), &Item::new());
        self.record(Footprint::of_reads([touched], scan.consistent), |store| store.scan(scan), page).await
    }

    async fn search(&self, search: &Search) -> Result<Metered<Hits>> {
        let touched = Touched::new("search", &search.table, Some(&search.index), &search.equal);
        self.record(Footprint::of_search(touched), |store| store.search(search), |hits| items(hits.items.len())).await
    }

    async fn write(&self, write: Arc<Write>) -> Result<Metered<Option<Item>>> {
        let footprint = self.footprint_of(std::slice::from_ref(&write), false);
        self.record(footprint, |store| store.write(write.clone()), applied).await
    }

    async fn transact(&self, writes: Arc<[Write]>, token: &str) -> Result<Metered<()>> {
        self.record(self.footprint_of(&writes, true), |store| store.transact(writes.clone(), token), applied).await
    }

    async fn batch_put(&self, table: &str, items: &[Item]) -> Result<Metered<Vec<Item>>> {
        // No method makes one.
        self.record(Footprint::default(), |store| store.batch_put(table, items), applied).await
    }
}

pub fn items(count: usize) -> String {
    match count {
        0 => "no item".into(),
        1 => "1 item".into(),
        _ => format!("{count} items"),
    }
}

fn page(page: &Page) -> String {
    items(page.items.len()) + if page.last.is_some() { ", and there may be more" } else { "" }
}

fn applied<T>(_: &T) -> String {
    "applied".into()
}
